"""Evaluation of an expansion at many points, in blocks that stay in cache.

The kernel is hand-written because it is faster than a product with the design matrix.
"""

from collections.abc import Callable

import numpy as np

from pde_dci._blocks import split_range
from pde_dci._jit import compile_kernel
from pde_dci._types import Array, Indices
from pde_dci.surrogates.spaces import Space, pack_factors

_BLOCK_SIZE = 128  # Points per pass of the compiled loop.
_BLOCK_VALUES = 2**17
_MAX_KERNEL_OUTPUTS = 32  # With more, a product with the design matrix is faster.


def create_evaluator(
    space: Space, indices: Indices, coefficients: Array
) -> Callable[[Array], Array]:
    """Return the map from (n, d) parameters to Σ coefficients[i] ψ_indices[i], (n, k)."""
    is_used = coefficients.any(axis=1)
    is_used[0] = True
    indices, coefficients = indices[is_used], coefficients[is_used]
    output_count = coefficients.shape[1]
    if output_count > _MAX_KERNEL_OUTPUTS:
        block_size = max(64, 4 * _BLOCK_VALUES // len(indices))

        def fill_block(parameters: Array, result: Array) -> None:
            np.matmul(space.design(parameters, indices), coefficients, out=result)

    else:
        block_size = max(1024, _BLOCK_VALUES // len(space.bases))
        warped_axes = [
            i for i, basis in enumerate(space.bases) if basis.warped and indices[:, i].any()
        ]
        arguments = _build_kernel_arguments(space, indices, coefficients)

        def fill_block(parameters: Array, result: Array) -> None:
            variables = np.array(space.to_variables(parameters), order="C")
            for i in warped_axes:
                variables[:, i] = space.bases[i].coordinate(variables[:, i])
            _sum_terms(variables, result, *arguments)

    def evaluate_expansion(parameters: Array) -> Array:
        result = np.empty((len(parameters), output_count))
        for block in split_range(len(parameters), block_size):
            fill_block(parameters[block], result[block])
        return result

    return evaluate_expansion


def _build_kernel_arguments(
    space: Space, indices: Indices, coefficients: Array
) -> tuple[np.ndarray, ...]:
    """Group the terms in fours that differ only in their last factor, and share the others.

    Row 0 of the kernel's table is 1, and row offsets[i] + n - 1 is ψ_n of variable i.
    """
    degrees = indices.max(axis=0)
    offsets = np.r_[1, 1 + np.cumsum(degrees)]
    recurrence = np.zeros((offsets[-1], 3))
    affine = np.tile([0.0, 1.0], (len(degrees), 1))
    for i, (basis, degree) in enumerate(zip(space.bases, degrees, strict=True)):
        a, b, divisor = basis.a[:degree], basis.b[:degree], basis.b[1 : degree + 1]
        previous = np.where(np.arange(degree) > 0, b, 0.0)
        recurrence[offsets[i] : offsets[i + 1]] = (
            np.c_[np.ones(degree), -a, -previous] / divisor[:, None]
        )
        if not basis.warped:
            affine[i] = basis.coordinate.shift, 1 / basis.coordinate.scale
    rows = pack_factors(indices, offsets[:-1] - 1, min_width=3)
    order = np.lexsort(rows.T[::-1])
    rows = rows[order]
    is_start = np.r_[True, (rows[1:, :-1] != rows[:-1, :-1]).any(axis=1)]
    slots = (np.arange(len(rows)) - np.flatnonzero(is_start)[np.cumsum(is_start) - 1]) % 4
    groups = np.cumsum(slots == 0) - 1
    last_factors = np.zeros((groups[-1] + 1, 4), np.int64)
    grouped = np.zeros((coefficients.shape[1], *last_factors.shape))
    last_factors[groups, slots], grouped[:, groups, slots] = rows[:, -1], coefficients[order].T
    arguments = affine, offsets, recurrence, rows[slots == 0, -2::-1], last_factors, grouped
    return tuple(np.array(part, order="C") for part in arguments)


@compile_kernel(fastmath={"contract"})
def _sum_terms(
    variables: Array,
    result: Array,
    affine: Array,
    offsets: Indices,
    recurrence: Array,
    shared_factors: Indices,
    last_factors: Indices,
    coefficients: Array,
) -> None:
    # Rows that start on a cache line are read twice as fast.
    memory = np.empty((len(recurrence) + 3) * _BLOCK_SIZE + 8)
    padding = (8 - memory.ctypes.data // 8 % 8) % 8
    table = memory[np.int64(padding) : np.int64(padding) + len(memory) - 8].reshape(-1, _BLOCK_SIZE)
    t, total, scratch_row = table[-1], table[-2], len(recurrence)
    for j in range(_BLOCK_SIZE):
        table[0, j] = 1.0
    for start in range(0, len(variables), _BLOCK_SIZE):
        point_count = min(_BLOCK_SIZE, len(variables) - start)
        for i in range(variables.shape[1]):
            shift, factor = affine[i, 0], affine[i, 1]
            for j in range(point_count):
                t[j] = (variables[start + j, i] - shift) * factor
            row_1, row_2 = 0, 0
            for row in range(offsets[i], offsets[i + 1]):
                alpha, beta, gamma = recurrence[row, 0], recurrence[row, 1], recurrence[row, 2]
                for j in range(point_count):
                    multiplier = alpha * t[j] + beta
                    table[row, j] = multiplier * table[row_1, j] + gamma * table[row_2, j]
                row_1, row_2 = row, row_1
        for k in range(len(coefficients)):
            for j in range(point_count):
                total[j] = 0.0
            for group in range(len(shared_factors)):
                row_1, row_2 = shared_factors[group, 0], shared_factors[group, 1]
                for f in range(2, shared_factors.shape[1]):
                    row = shared_factors[group, f]
                    if row > 0:
                        for j in range(point_count):
                            table[scratch_row, j] = table[row_2, j] * table[row, j]
                        row_2 = scratch_row
                a, b = last_factors[group, 0], last_factors[group, 1]
                c, d = last_factors[group, 2], last_factors[group, 3]
                w = coefficients[k, group]
                wa, wb, wc, wd = w[0], w[1], w[2], w[3]
                for j in range(point_count):
                    group_sum = (
                        wa * table[a, j] + wb * table[b, j] + wc * table[c, j] + wd * table[d, j]
                    )
                    total[j] += group_sum * table[row_1, j] * table[row_2, j]
            for j in range(point_count):
                result[start + j, k] = total[j]
