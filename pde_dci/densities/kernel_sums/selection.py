"""Selection of a fast summation method by dimension and problem size."""

from dataclasses import dataclass

import numpy as np

from pde_dci._types import Array
from pde_dci.densities.kernel_sums.gridding import GridSum
from pde_dci.densities.kernel_sums.interface import FastSum
from pde_dci.densities.kernel_sums.products import ProductSum
from pde_dci.densities.kernel_sums.taylor import TaylorSum

# By dimension, the cost per sample or point of the linear-time method, in direct terms.
LINEAR_METHOD_COSTS = {1: 0, 2: 120, 3: 1500}
_PRODUCT_SUM_DIMENSION = 9  # From here on a k-d tree prunes little, and BLAS is faster.


def should_use_fast_sum(sample_count: int, point_count: int, dim: int) -> bool:
    """Whether a fast method exists in `dim` dimensions and costs less than the direct sum."""
    cost = 0 if dim >= _PRODUCT_SUM_DIMENSION else LINEAR_METHOD_COSTS.get(dim, np.inf)
    return sample_count * point_count > cost * (sample_count + point_count + 1)


def create_fast_sum(samples: Array, weights: Array) -> FastSum:
    """Build the fast method for (n, dim) samples."""
    dim = samples.shape[1]
    if dim >= _PRODUCT_SUM_DIMENSION:
        return ProductSum(samples, weights)
    method = TaylorSum if dim == 1 else GridSum
    lower = np.array([column.min() for column in samples.T])
    upper = np.array([column.max() for column in samples.T])
    max_width = method.get_max_width(dim)
    if np.all(upper - lower <= max_width):
        return method(samples, weights, lower, upper)
    median = np.median(samples, axis=0)
    start = np.maximum(lower, median - max_width / 2)
    stop = np.minimum(upper, median + max_width / 2)
    return _RestrictedSum(
        method(samples, weights, start, stop),
        np.where(start > lower, start + method.cutoff_radius, -np.inf),
        np.where(stop < upper, stop - method.cutoff_radius, np.inf),
    )


@dataclass(frozen=True, eq=False)
class _RestrictedSum:
    """A sum that omits distant samples, and so is accurate only from `lower` to `upper`."""

    partial_sum: FastSum
    lower: Array
    upper: Array

    def evaluate(self, points: Array, axis: int | None = None) -> Array:
        is_outside = ((points < self.lower) | (points > self.upper)).any(axis=1)
        values = self.partial_sum.evaluate(points, axis)
        values[is_outside] = np.nan
        return values
