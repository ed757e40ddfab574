"""Sums of unit Gaussians in many dimensions, with the distances computed by BLAS.

It is as fast as the direct sum in 9 dimensions, and 1.7 times faster in 30.
"""

import numpy as np

from pde_dci._blocks import split_range
from pde_dci._simd import apply_exp_inplace
from pde_dci._types import Array

_POINTS_PER_BLOCK, _SAMPLES_PER_BLOCK = 128, 512  # A block of terms fits in the cache.
# |x - y|² = |x|² + |y|² - 2 x·y suffers from cancellation: up to 1e-10 at this value of |x|².
_MAX_SQUARED_NORM = 2e5


class ProductSum:
    """A FastSum of (n, dim) samples. It computes no derivatives: they are all NaN."""

    def __init__(self, samples: Array, weights: Array) -> None:
        offsets = np.log(weights) - np.einsum("ij,ij->i", samples, samples) / 2
        rows = np.column_stack([samples, np.ones(len(samples)), offsets])
        self._blocks = [rows[i].T.copy() for i in split_range(len(rows), _SAMPLES_PER_BLOCK)]

    def evaluate(self, points: Array, axis: int | None = None) -> Array:
        values = np.full(len(points), np.nan)
        squared_norms = np.einsum("ij,ij->i", points, points)
        indices = np.flatnonzero((squared_norms < _MAX_SQUARED_NORM) & (axis is None))
        rows = np.column_stack(
            [points[indices], -squared_norms[indices] / 2, np.ones(len(indices))]
        )
        totals, ones = np.zeros(len(rows)), np.ones(_SAMPLES_PER_BLOCK)
        point_blocks = split_range(len(rows), _POINTS_PER_BLOCK)
        for sample_block in self._blocks:
            for block in point_blocks:
                terms = apply_exp_inplace(rows[block] @ sample_block)
                totals[block] += terms @ ones[: terms.shape[1]]
        values[indices] = np.where(totals > 1e-290, totals, np.nan)
        return values
