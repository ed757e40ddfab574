"""A Gaussian field as a sum of modes with standard normal coefficients."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from pde_dci._limits import MAX_FIELD_VALUES, MAX_SCALING_MEASUREMENTS
from pde_dci._types import Array
from pde_dci._validation import validate_integer, validate_rows
from pde_dci.distributions import Independent

# A fraction of the box's width: a finer mesh of a curved domain extends slightly beyond the box.
_BOUNDS_TOLERANCE = 0.05


@dataclass(frozen=True, eq=False)
class Series:
    """F(x) = Σ ξ_j ψ_j(x), for m independent standard normal ξ.

    It belongs to no mesh: the same ξ give the same function wherever it is evaluated.

    Attributes:
        functions: The map from (n, dim) points to the (n, m) values of ψ.
        variances: (m,), descending. The eigenvalues of the covariance, before any cut-off.
        bounds: The (dim, 2) box around the domain.
        kept: The fraction of the integrated variance that the m modes retain. NaN if unknown.

    >>> line = Series(lambda x: np.hstack([x**0, x]), np.ones(2), np.array([[0, 1]]))
    >>> line.values([[1.0, 2.0]], [0.0, 0.5]).tolist()
    [[1.0, 2.0]]
    """

    functions: Callable[[Array], Array] = field(repr=False)
    variances: Array = field(repr=False)
    bounds: Array
    kept: float = np.nan

    def __len__(self) -> int:
        return len(self.variances)

    @property
    def distribution(self) -> Independent:
        """The distribution of ξ, for `Problem.initial` or the prior of a `Posterior`."""
        from scipy import stats

        return Independent(*[stats.norm()] * len(self))

    def modes(self, points: ArrayLike) -> Array:
        """Return ψ, (n, m), at (n, dim) `points`.

        Raises:
            ValueError: A point is outside `bounds` by over 5% of their width, `points` has the
                wrong shape, or the result would exceed 5 × 10⁸ values.
        """
        rows = validate_rows(points, "points", len(self.bounds))
        maximum = MAX_FIELD_VALUES // len(self)
        validate_integer(
            len(rows), f"With {len(self)} modes, the number of points", minimum=0, maximum=maximum
        )
        lower, upper = self.bounds.T
        is_outside = np.maximum(lower - rows, rows - upper) > _BOUNDS_TOLERANCE * (upper - lower)
        if is_outside.any():
            raise ValueError(
                f"The point {rows[is_outside.any(axis=1)][0].tolist()} is outside the field's "
                f"domain, {self.bounds.tolist()}. Check its units, or enlarge the domain."
            )
        return self.functions(rows)

    def values(self, parameters: ArrayLike, points: ArrayLike) -> Array:
        """Return F, (s, n), for (s, m) `parameters` at (n, dim) `points`.

        Raises:
            ValueError: As for `modes`, or `parameters` does not have m columns.
        """
        rows, modes = validate_rows(parameters, "parameters", len(self)), self.modes(points)
        maximum = MAX_FIELD_VALUES // max(len(modes), 1)
        validate_integer(
            len(rows), f"At {len(modes):,} points, the number of fields", minimum=0, maximum=maximum
        )
        return rows @ modes.T

    def times(self, factor: float | Callable[[Array], ArrayLike]) -> Series:
        """Return this field times `factor`: a number, or a function of (n, dim) points.

        The result's `modes` and `values` raise ValueError unless `factor` gives one finite value
        per point.
        """
        if not callable(factor):
            return replace(self.times(lambda points: factor), variances=factor**2 * self.variances)

        def evaluate_modes(points: Array) -> Array:
            values = validate_rows(factor(points), "The factor")
            if values.shape not in ((1, 1), (len(points), 1)):
                raise ValueError(f"The factor must give one value per point, not {values.shape}.")
            return values * self.functions(points)

        return replace(self, functions=evaluate_modes)

    def shrunk(self, measurements: int, regularity: float) -> Series:
        """Return this field divided by N^(dim / (4α + 4 + 2 dim)).

        With that scaling the posterior of a conductivity contracts at the optimal rate: Giordano
        and Nickl, Inverse Problems (2020).

        Args:
            measurements: N, the number of measurements.
            regularity: α.

        Raises:
            ValueError: `measurements` is not a positive integer, or `regularity` is not positive.
        """
        measurement_count = validate_integer(
            measurements, "measurements", maximum=MAX_SCALING_MEASUREMENTS
        )
        if not regularity > 0:
            raise ValueError(f"regularity must be positive, not {regularity}.")
        dim = len(self.bounds)
        return self.times(measurement_count ** (-dim / (4 * regularity + 4 + 2 * dim)))
