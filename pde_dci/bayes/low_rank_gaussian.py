"""A Gaussian whose covariance differs from the identity only along some directions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pde_dci._types import Array
from pde_dci.distributions.gaussian import multiply_rows


@dataclass(frozen=True, eq=False)
class LowRankGaussian:
    """N(mean, S²), where S multiplies each of r orthonormal `directions`, (r, d), by its scale."""

    mean: Array
    directions: Array
    scales: Array

    @classmethod
    def from_mean(cls, mean: Array) -> LowRankGaussian:
        """Return N(mean, I)."""
        return cls(mean, np.empty((0, len(mean))), np.empty(0))

    @classmethod
    def from_factor(cls, mean: Array, factor: Array) -> LowRankGaussian:
        """Return N(mean, factor.T @ factor)."""
        _, scales, directions = np.linalg.svd(factor, full_matrices=False)
        return cls(mean, directions, np.maximum(scales, 1e-14))

    @property
    def log_volume(self) -> float:
        """ln det S."""
        return float(np.log(self.scales).sum())

    def apply_sqrt(self, rows: Array) -> Array:
        """Return S times each row."""
        return self._apply_power(rows, 1)

    def apply_inverse_sqrt(self, rows: Array) -> Array:
        """Return S⁻¹ times each row."""
        return self._apply_power(rows, -1)

    def _apply_power(self, rows: Array, power: int) -> Array:
        if self._dense_powers:
            return multiply_rows(rows, self._dense_powers[power])
        projections = multiply_rows(rows, self.directions.T)
        return rows + multiply_rows(projections * (self.scales**power - 1), self.directions)

    @cached_property
    def _dense_powers(self) -> dict[int, Array] | None:
        """S and S⁻¹ as matrices, unless the low-rank form is faster."""
        basis, (rank, d) = self.directions, self.directions.shape
        if d > 100 and 2 * rank < d:
            return None
        complement = 0 if rank == d else np.eye(d) - basis.T @ basis
        return {power: complement + basis.T * self.scales**power @ basis for power in (1, -1)}
