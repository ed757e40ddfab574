"""Sums of unit Gaussians on a line, by Taylor series in boxes.

This is the fast Gauss transform (Greengard and Strain, SIAM J. Sci. Stat. Comput. 12, 1991):
the samples of each box are reduced to their moments, which give one polynomial per neighbouring
box. Each box also has an error bound, which identifies the values that are too small to be
accurate.
"""

from functools import cache

import numpy as np

from pde_dci._jit import compile_kernel
from pde_dci._types import Array

_BOXES_PER_UNIT = 6
_TERM_COUNT = 10
_CUTOFF_BOXES = 60  # A kernel is truncated at 10 bandwidths.
_TOLERANCE = 1e-10
# Below this sum, the truncated tails could exceed the tolerance, as the weights sum to 1.
_MIN_ACCURATE_SUM = float(np.exp(-((_CUTOFF_BOXES / _BOXES_PER_UNIT) ** 2) / 2)) / _TOLERANCE


class TaylorSum:
    """A FastSum of those (n, 1) samples that lie from `lower` to `upper`."""

    cutoff_radius = _CUTOFF_BOXES / _BOXES_PER_UNIT

    @staticmethod
    def get_max_width(dim: int) -> float:
        """The length of the interval whose boxes take about 50 MB."""
        return 2**18 / _BOXES_PER_UNIT

    def __init__(self, samples: Array, weights: Array, lower: Array, upper: Array) -> None:
        self._origin = lower[0] - (_CUTOFF_BOXES + 1) / _BOXES_PER_UNIT
        box_count = int((upper[0] - lower[0]) * _BOXES_PER_UNIT) + 2 * _CUTOFF_BOXES + 4
        moments = np.zeros((box_count, _TERM_COUNT))
        _add_moments(samples.ravel(), weights, self._origin, moments)
        self._series = np.zeros((box_count, _TERM_COUNT + 1))
        _translate_moments(moments, _build_translation_matrix(), self._series.ravel())

    def evaluate(self, points: Array, axis: int | None = None) -> Array:
        values = points.ravel()  # In place: page faults on a new array cost as much as the sum.
        _evaluate_series(values, self._origin, self._series, axis is not None)
        return values


@cache
def _build_translation_matrix() -> Array:
    """Map a box's moments to each neighbour's coefficients and smallest accurate sum."""
    distances = np.arange(-_CUTOFF_BOXES, _CUTOFF_BOXES + 1) / _BOXES_PER_UNIT
    derivatives = [np.exp(-(distances**2) / 2), -distances * np.exp(-(distances**2) / 2)]
    for order in range(1, 2 * _TERM_COUNT - 2):
        derivatives.append(-distances * derivatives[order] - order * derivatives[order - 1])

    # g(gap + u - v) = Σ g⁽ʲ⁺ᵏ⁾(gap) uᵏ (-v)ʲ / (j! k!), with u and v in units of boxes.
    powers = np.arange(_TERM_COUNT)
    scales = 1 / np.cumprod(np.maximum(powers * float(_BOXES_PER_UNIT), 1))
    table = np.array(derivatives)[powers[:, None] + powers]
    table *= np.outer(scales * (-1.0) ** powers, scales)[:, :, None]

    corners = np.array([-0.5, 0.5])
    monomials = corners[:, None] ** powers
    exact = np.exp(
        -((distances + (corners - corners[:, None])[:, :, None] / _BOXES_PER_UNIT) ** 2) / 2
    )
    errors = np.abs(np.einsum("vj,uk,jkg->vug", monomials, monomials, table) - exact)
    bounds = np.zeros((_TERM_COUNT, 1, len(distances)))
    bounds[0, 0] = errors.max(axis=(0, 1)) / _TOLERANCE
    return np.concatenate([table, bounds], axis=1).transpose(0, 2, 1).reshape(_TERM_COUNT, -1)


@compile_kernel(fastmath={"contract"})
def _add_moments(samples: Array, weights: Array, origin: float, moments: Array) -> None:
    stride = np.uint64(len(weights) > 1)
    for i in range(len(samples)):
        position = (samples[i] - origin) * _BOXES_PER_UNIT
        if _CUTOFF_BOXES <= position < len(moments) - _CUTOFF_BOXES:
            box = np.uint64(position)
            v = position - np.floor(position) - 0.5
            square = v * v
            even = weights[np.uint64(i) * stride]
            odd = even * v
            for k in range(_TERM_COUNT // 2):
                moments[box, 2 * k] += even
                moments[box, 2 * k + 1] += odd
                even *= square
                odd *= square


@compile_kernel(fastmath={"contract"})
def _translate_moments(moments: Array, table: Array, series: Array) -> None:
    for box in range(len(moments)):
        if moments[box, 0] > 0:
            neighbor_series = series[(box - _CUTOFF_BOXES) * (_TERM_COUNT + 1) :]
            for j in range(table.shape[1]):
                total = 0.0
                for k in range(_TERM_COUNT):
                    total += moments[box, k] * table[k, j]
                neighbor_series[j] += total


@compile_kernel(fastmath={"contract"})
def _evaluate_series(
    points: Array, origin: float, series: Array, should_differentiate: bool
) -> None:
    for i in range(len(points)):
        position = (points[i] - origin) * _BOXES_PER_UNIT
        result = np.nan
        if 0 <= position < len(series):
            box = np.uint64(position)
            u = position - np.floor(position) - 0.5
            square = u * u
            even, odd = series[box, _TERM_COUNT - 2], series[box, _TERM_COUNT - 1]
            for k in range(2, _TERM_COUNT // 2 + 1):
                even = even * square + series[box, _TERM_COUNT - 2 * k]
                odd = odd * square + series[box, _TERM_COUNT - 2 * k + 1]
            if even + odd * u > series[box, _TERM_COUNT] + _MIN_ACCURATE_SUM:
                result = even + odd * u
                if should_differentiate:
                    result = 0.0
                    for k in range(_TERM_COUNT - 1, 0, -1):
                        result = result * u + k * _BOXES_PER_UNIT * series[box, k]
        points[i] = result
