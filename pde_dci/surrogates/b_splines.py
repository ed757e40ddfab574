"""Tensor products of B-splines that interpolate values on a grid.

SciPy computes the coefficients. Evaluation is hand-written because it is 3 to 4 times faster than
SciPy's `NdBSpline`. Reference: de Boor, A Practical Guide to Splines (2001).
"""

import numpy as np
from scipy.interpolate import make_interp_spline

from pde_dci._jit import compile_kernel
from pde_dci._types import Array, Indices

_BLOCK_SIZE = 128  # Points per pass of the compiled loop.


class TensorSpline:
    """The spline through (m, …, m, k) values at (d, m) nodes."""

    def __init__(self, nodes: Array, values: Array, degree: int) -> None:
        (d, node_count), knots = nodes.shape, []
        for axis, t in enumerate(nodes):
            axis_spline = make_interp_spline(t, values, degree, axis=axis, check_finite=False)
            knots.append(axis_spline.t)
            values = np.moveaxis(axis_spline.c, 0, axis)
        self.knots, self.degree = np.array(knots), degree
        self.coefficients = np.array(values.reshape(node_count**d, -1).T, order="C")
        # A lookup table: the knot interval in which each equal bucket of an axis starts.
        bucket_starts = np.linspace(
            nodes[:, 0], nodes[:, -1], 4 * node_count, endpoint=False, axis=1
        )
        starts = [t.searchsorted(x, "right") - 1 for t, x in zip(knots, bucket_starts, strict=True)]
        self.intervals = np.array(starts)

    def __call__(self, t: Array) -> Array:
        """The (n, k) values at (n, d) points. The end pieces are extrapolated."""
        result = np.zeros((len(t), len(self.coefficients)))
        t = np.ascontiguousarray(t)
        _add_terms(t, result, self.knots, self.intervals, self.coefficients, self.degree)
        return result


@compile_kernel(fastmath={"contract"})
def _add_terms(
    t: Array, result: Array, knots: Array, intervals: Indices, coefficients: Array, degree: int
) -> None:
    d, order, bucket_count = t.shape[1], degree + 1, intervals.shape[1]
    node_count = knots.shape[1] - order
    basis, knot_offsets = np.empty((d, order, _BLOCK_SIZE)), np.empty((2 * degree, _BLOCK_SIZE))
    corner, weight = np.empty(_BLOCK_SIZE, np.int64), np.empty(_BLOCK_SIZE)
    for start in range(0, len(t), _BLOCK_SIZE):
        block_size = min(_BLOCK_SIZE, len(t) - start)
        for j in range(block_size):
            corner[j] = 0
        for axis in range(d):
            low, scale = knots[axis, 0], bucket_count / (knots[axis, -1] - knots[axis, 0])
            for j in range(block_size):
                x = t[start + j, axis]
                i = intervals[axis, int(min(max((x - low) * scale, 0.0), bucket_count - 1.0))]
                while i < node_count - 1 and x >= knots[axis, i + 1]:
                    i += 1
                corner[j] = corner[j] * node_count + i - degree
                for r in range(2 * degree):
                    knot_offsets[r, j] = knots[axis, i - degree + 1 + r] - x
                basis[axis, 0, j] = 1.0
            for level in range(1, order):  # The Cox–de Boor recurrence.
                for j in range(block_size):
                    basis[axis, level, j] = 0.0
                for r in range(level - 1, -1, -1):
                    for j in range(block_size):
                        left, right = (
                            knot_offsets[degree + r - level, j],
                            knot_offsets[degree + r, j],
                        )
                        ratio = basis[axis, r, j] / (right - left)
                        basis[axis, r + 1, j] -= left * ratio
                        basis[axis, r, j] = right * ratio
        # Each line along the last axis adds `order` neighbouring coefficients.
        for line in range(order ** (d - 1)):
            for j in range(block_size):
                weight[j] = 1.0
            digits, offset = line, 0
            for axis in range(d - 1):
                digits, r = divmod(digits, order)
                offset = (offset + r) * node_count
                for j in range(block_size):
                    weight[j] *= basis[axis, r, j]
            last = basis[d - 1]
            for k in range(len(coefficients)):
                c = coefficients[k, offset:]
                for j in range(block_size):
                    index = np.uint64(corner[j])
                    total = last[0, j] * c[index] + last[1, j] * c[index + np.uint64(1)]
                    if degree > 1:
                        total += last[2, j] * c[index + np.uint64(2)]
                    if degree > 2:
                        total += last[3, j] * c[index + np.uint64(3)]
                    result[start + j, k] += weight[j] * total
