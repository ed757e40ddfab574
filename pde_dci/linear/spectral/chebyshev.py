"""Tensor Chebyshev polynomials on the unit box, which represent every function of the method.

The last d axes of an array run over nodes or coefficients; leading axes are batch axes. Unlike
`numpy.polynomial`, whose recurrences take one pass over the points per degree, these functions
reduce evaluation and summation to matrix products on cache-sized blocks.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pde_dci._blocks import split_range
from pde_dci._types import Array, Indices
from pde_dci.linear.box import Box

_VALUES_PER_BLOCK = 2**18  # Keeps the polynomials of a block of points in cache.
_SMALL_SERIES_COUNT = 4  # For up to this many series, tensor products of polynomials are slower.


def compute_nodes(size: int) -> Array:
    """Chebyshev–Lobatto points, ascending from 0 to 1."""
    return (1 - np.cos(np.linspace(0, np.pi, size))) / 2


def tabulate_polynomials(x: Array, size: int) -> Array:
    """T_k(2x - 1) for k < size, of shape (size, *x.shape)."""
    table = np.empty((max(size, 2), *x.shape))
    table[0], table[1] = 1, 2 * x - 1
    k = 1
    while k + 1 < size:  # T_(k+j) = 2 T_k T_j - T_(k-j) doubles the degree in each pass.
        step = min(k, size - k - 1)
        rows = np.multiply(table[1 : step + 1], 2 * table[k], out=table[k + 1 : k + step + 1])
        rows -= table[k - step : k][::-1]
        k += step
    return table[:size]


@lru_cache(8)
def build_analysis_matrix(size: int) -> Array:
    """The matrix that maps nodal values to coefficients."""
    matrix = tabulate_polynomials(compute_nodes(size), size) * (2 / (size - 1))
    matrix[[0, -1]] /= 2
    matrix[:, [0, -1]] /= 2
    return matrix


def build_synthesis_matrix(node_count: int, size: int) -> Array:
    """The matrix that maps `size` coefficients to the values at `node_count` nodes."""
    return tabulate_polynomials(compute_nodes(node_count), size).T


@lru_cache(8)
def build_derivative_matrix(size: int) -> Array:
    """The differentiation matrix for nodal values (Trefethen, Spectral Methods in MATLAB)."""
    x, signs = compute_nodes(size), (-1.0) ** np.arange(size)
    signs[[0, -1]] *= 2
    matrix = np.outer(signs, 1 / signs) / (x[:, None] - x + np.eye(size))
    return matrix - np.diag(matrix.sum(axis=1))


def differentiate_values(values: Array, box: Box, axis: int) -> Array:
    """The derivative of nodal values along one axis of the box."""
    trailing_count = box.dimension - 1 - axis
    matrix = build_derivative_matrix(values.shape[-1 - trailing_count]) / box.widths[axis]
    return transform_axes(values, [matrix, *[None] * trailing_count])


def transform_axes(array: Array, matrices: Sequence[Array | None]) -> Array:
    """Apply one matrix to each of the last axes; None skips an axis."""
    for axis, matrix in enumerate(matrices, start=array.ndim - len(matrices)):
        if matrix is not None:
            before, size, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
            if after:
                array = matrix @ array.reshape(-1, size, math.prod(after))
            else:
                array = array.reshape(-1, size) @ matrix.T
            array = array.reshape(*before, len(matrix), *after)
    return array


def compute_coefficients(values: Array, dimension: int) -> Array:
    """The Chebyshev coefficients of nodal values."""
    return transform_axes(values, list(map(build_analysis_matrix, values.shape[-dimension:])))


def evaluate_on_box(series: Array, box: Box, points: Array) -> Array:
    """One series at (m, d) points of the box."""
    return evaluate_series(series[None, None], box.unit(points)[None])[0, 0]


def interpolate_values(values: Array, points: Array) -> Array:
    """Like `evaluate_series`, from nodal values. Sum factorisation on a grid is 3x as fast."""
    batch_count, series_count, *shape = values.shape
    is_grid_useful = batch_count == 1 and series_count > _SMALL_SERIES_COUNT and len(shape) > 1
    if is_grid_useful and (grid := _detect_grid(points[0])):
        axes, indices = grid
        matrices = [
            tabulate_polynomials(x, size).T @ build_analysis_matrix(size)
            for x, size in zip(axes, shape, strict=True)
        ]
        return transform_axes(values, matrices).reshape(1, series_count, -1).take(indices, axis=2)
    return evaluate_series(compute_coefficients(values, len(shape)), points)


def _detect_grid(points: Array) -> tuple[Sequence[Array], Indices] | None:
    """The axes of a grid of which the points fill at least a quarter, and their flat indices."""
    axes, indices = zip(*(np.unique(x, return_inverse=True) for x in points.T), strict=True)
    shape = [len(axis) for axis in axes]
    if math.prod(shape) > 4 * len(points):
        return None
    return axes, np.asarray(np.ravel_multi_index(indices, shape))


def evaluate_series(series: Array, points: Array) -> Array:
    """Evaluate b batches of c series, (b, c, ...), at (b, m, d) points. The result is (b, c, m)."""
    batch_count, series_count, *shape = series.shape
    product_axes = len(shape) if series_count > _SMALL_SERIES_COUNT else 1
    product_size = math.prod(shape[-product_axes:])
    values_per_point = batch_count * (sum(shape) + product_size + series[0].size // product_size)
    result = np.empty((batch_count, series_count, points.shape[1]))
    for block in _split_points(points.shape[1], values_per_point):
        tables = _tabulate_axes(points[:, block], shape)
        products = _multiply_tables(tables[-product_axes:]).swapaxes(0, 1)
        sums = series.reshape(batch_count, -1, product_size) @ products
        for table in tables[:-product_axes][::-1]:
            sums = sums.reshape(batch_count, -1, len(table), sums.shape[-1])
            sums = np.einsum("bckm,kbm->bcm", sums, table)
        result[..., block] = sums
    return result


def compute_moments(points: Array, weights: Array, shape: Sequence[int]) -> Array:
    """Σ_i weight_i T_k(point_i), from (b, n, d) points and (b, n) weights, as (b, *shape)."""
    if len(shape) == 1:
        return _compute_moments_1d(points, weights, shape[0])
    total = np.zeros((len(points), math.prod(shape[:-1]), shape[-1]))
    for block in _split_points(points.shape[1], len(points) * sum(total.shape[1:])):
        tables = _tabulate_axes(points[:, block], shape)
        tables[-1] *= weights[:, block]
        total += _multiply_tables(tables[:-1]).swapaxes(0, 1) @ tables[-1].transpose(1, 2, 0)
    return total.reshape(-1, *shape)


def _compute_moments_1d(points: Array, weights: Array, size: int) -> Array:
    """With k = a s + j, the products T_(a s) T_j need only 2√size polynomials per point."""
    step = math.isqrt(size) + 1
    t_step = np.cos(step * np.arccos(2 * points[..., 0] - 1))
    sums = compute_moments(np.dstack([(t_step + 1) / 2, points]), weights, (step, step))
    for a in range(1, step):
        sums[:, a, 1:] = 2 * sums[:, a, 1:] - sums[:, a - 1, :0:-1]
    return sums.reshape(len(points), -1)[:, :size]


def _tabulate_axes(points: Array, shape: Sequence[int]) -> list[Array]:
    return [tabulate_polynomials(points[..., axis], size) for axis, size in enumerate(shape)]


def _multiply_tables(tables: Sequence[Array]) -> Array:
    product = tables[0]
    for table in tables[1:]:
        product = (product[:, None] * table).reshape(-1, *table.shape[1:])
    return product


def _split_points(point_count: int, values_per_point: int) -> list[slice]:
    return split_range(point_count, max(128, _VALUES_PER_BLOCK // values_per_point))
