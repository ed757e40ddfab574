"""The Gaussian kernel density estimate."""

from functools import cached_property
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from pde_dci._limits import MAX_KDE_DIMENSION, MAX_KDE_SAMPLES, MAX_KDE_TERMS
from pde_dci._types import Array, Indices, Seed
from pde_dci._validation import (
    validate_integer,
    validate_row_count,
    validate_rows,
    validate_weights,
)
from pde_dci.densities.covariance import center_rows, factorize_covariance
from pde_dci.densities.kernel_sums import selection
from pde_dci.densities.kernel_sums.direct import DirectSum
from pde_dci.densities.kernel_sums.interface import FastSum

_POINT_COUNT_TO_SORT = 200  # With fewer points, sorting the samples costs more than it saves.


class KDE:
    """A Gaussian kernel density estimate in any dimension.

    It is the estimate of `scipy.stats.gaussian_kde`, with rows as samples. The relative error is
    below 1e-9 in one dimension and 1e-8 in more, in tails and gaps too. Up to three dimensions
    the cost is linear in the numbers of samples and points. In more, `pdf`, `logpdf` and
    `gradient` raise ValueError if samples times points exceed 10¹². They also raise it for points
    that are not finite or do not have `dim` columns.

    Args:
        samples: (n, dim), or (n,) in one dimension.
        weights: (n,), non-negative; equal by default.
        bandwidth: "scott", "silverman", or the factor by which the samples' standard deviations
            are multiplied to give the kernel's.

    Attributes:
        dim: The number of columns.
        factor: The bandwidth factor in use.
        covariance: (dim, dim), of the kernel.

    Raises:
        ValueError: `samples` is not finite, has too few or too many rows, or has a constant or
            linearly dependent column; or `weights` or `bandwidth` is invalid.

    Reference: Scott, Multivariate Density Estimation (Wiley, 1992), chapter 6.

    >>> estimate = KDE([-1.0, 0.0, 1.0], bandwidth=0.5)
    >>> estimate.pdf([0.0, 1.0]).round(4)
    array([0.3379, 0.302 ])
    >>> estimate.logpdf(26.0).round(2)
    array([-1251.32])
    """

    def __init__(
        self,
        samples: ArrayLike,
        weights: ArrayLike | None = None,
        bandwidth: str | float = "scott",
    ) -> None:
        rows = validate_rows(samples, "samples")
        if not len(rows):
            raise ValueError("samples is empty. A density needs at least two samples.")
        validate_integer(len(rows), "The number of samples", maximum=MAX_KDE_SAMPLES)
        self.dim = validate_integer(
            rows.shape[1], "The samples' dimension", maximum=MAX_KDE_DIMENSION
        )
        if weights is not None:
            weights = validate_weights(weights, len(rows))
            if not weights.all():
                rows, weights = rows[weights > 0], weights[weights > 0]
        self._weights = np.array([1 / len(rows)]) if weights is None else weights
        effective_size = len(rows) if weights is None else 1 / float(weights @ weights)
        self.factor = _compute_bandwidth_factor(bandwidth, effective_size, self.dim)

        self._mean, centered = center_rows(rows, weights)
        names = [f"Column {j} of the samples" for j in range(self.dim)]
        cholesky = factorize_covariance(centered, self._mean, weights, names)
        if effective_size < 1 + 1e-12:
            raise ValueError("One sample has all the weight. A density needs at least two.")
        self._cholesky = cholesky * self.factor / np.sqrt(1 - 1 / effective_size)
        self.covariance = self._cholesky @ self._cholesky.T
        # Equilibrate the rows first, as the columns' units may differ by any factor.
        scales = np.diag(self._cholesky)
        self._whitener = (np.linalg.inv(self._cholesky / scales[:, None]) / scales).T
        self._log_normalizer = -np.log(np.sqrt(2 * np.pi) * scales).sum()
        self._samples = self._whiten_rows(centered)

    def pdf(self, points: ArrayLike) -> Array:
        """Return the density, (m,), at (m, dim) `points`."""
        rows = validate_rows(points, "points", self.dim)
        values, fallback_indices = self._evaluate_fast(rows)
        values *= np.exp(self._log_normalizer)
        if len(fallback_indices):
            log_sums = self._evaluate_directly(rows[fallback_indices])[:, 0]
            values[fallback_indices] = np.exp(log_sums + self._log_normalizer)
        return values

    def logpdf(self, points: ArrayLike) -> Array:
        """Return the log density, (m,), at (m, dim) `points`. It is finite everywhere."""
        rows = validate_rows(points, "points", self.dim)
        values, fallback_indices = self._evaluate_fast(rows)
        np.log(values, out=values)
        if len(fallback_indices):
            values[fallback_indices] = self._evaluate_directly(rows[fallback_indices])[:, 0]
        values += self._log_normalizer
        return values

    def gradient(self, points: ArrayLike) -> Array:
        """Return the gradient of the density, (m, dim), at (m, dim) `points`."""
        rows = validate_rows(points, "points", self.dim)
        gradients = np.empty_like(rows)
        for axis in range(self.dim):
            gradients[:, axis], fallback_indices = self._evaluate_fast(rows, axis)
        gradients *= np.exp(self._log_normalizer)
        if len(fallback_indices):
            results = self._evaluate_directly(rows[fallback_indices], with_gradient=True)
            densities = np.exp(results[:, :1] + self._log_normalizer)
            gradients[fallback_indices] = densities * results[:, 1:]
        return gradients @ self._whitener.T

    def sample(self, n: int, rng: Seed = None) -> Array:
        """Return (n, dim) points, drawn with the seed or Generator `rng`.

        Raises:
            ValueError: `n` is not an integer, is negative, or exceeds the limit.
        """
        n = validate_row_count(n, "n", self.dim, "dimensions", minimum=0)
        generator = np.random.default_rng(rng)
        probabilities = self._weights if len(self._weights) > 1 else None
        centers = self._samples[generator.choice(len(self._samples), n, p=probabilities)]
        return self._mean + (centers + generator.standard_normal(centers.shape)) @ self._cholesky.T

    def _whiten_rows(self, centered: Array) -> Array:
        """Transform to coordinates in which the kernel is a unit Gaussian, possibly in place."""
        if self.dim > 1:
            return centered @ self._whitener
        centered *= self._whitener[0, 0]
        return centered

    def _evaluate_fast(self, points: Array, axis: int | None = None) -> tuple[Array, Indices]:
        """Return the kernel sums, and the indices of the points that need the direct sum."""
        n, m = len(self._samples), len(points)
        if self.dim not in selection.LINEAR_METHOD_COSTS and n * m > MAX_KDE_TERMS:
            raise ValueError(
                f"In {self.dim} dimensions, {n:,} samples at {m:,} points exceed the limit of "
                f"{MAX_KDE_TERMS:.0e} terms. Use fewer of either."
            )
        if not selection.should_use_fast_sum(n, m, self.dim):
            return np.full(m, np.nan), np.arange(m)
        values = self._fast_sum.evaluate(self._whiten_rows(points - self._mean), axis)
        return values, np.flatnonzero(np.isnan(values))

    def _evaluate_directly(self, points: Array, with_gradient: bool = False) -> Array:
        method = self._sorted_sum if len(points) >= _POINT_COUNT_TO_SORT else self._unsorted_sum
        return method.evaluate_log(self._whiten_rows(points - self._mean), with_gradient)

    @cached_property
    def _fast_sum(self) -> FastSum:
        return selection.create_fast_sum(self._samples, self._weights)

    @cached_property
    def _sorted_sum(self) -> DirectSum:
        return DirectSum(self._samples, self._weights, should_sort=True)

    @cached_property
    def _unsorted_sum(self) -> DirectSum:
        return DirectSum(self._samples, self._weights, should_sort=False)


def _compute_bandwidth_factor(bandwidth: str | float, effective_size: float, dim: int) -> float:
    if isinstance(bandwidth, str) and bandwidth in ("scott", "silverman"):
        size = effective_size if bandwidth == "scott" else effective_size * (dim + 2) / 4
        return float(size ** (-1 / (dim + 4)))
    if isinstance(bandwidth, Real) and 1e-12 <= float(bandwidth) <= 1e12:
        return float(bandwidth)
    raise ValueError(
        f"bandwidth must be 'scott', 'silverman' or a factor from 1e-12 to 1e12, not {bandwidth!r}."
    )
