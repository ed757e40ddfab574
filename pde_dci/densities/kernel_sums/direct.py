"""Sums of unit Gaussians term by term, in any dimension and at any distance.

The samples are stored in a k-d tree. A subtree is pruned when its total weight, located at the
nearest point of its bounding box, could not change the sum. Terms are scaled by the largest, so
the sum does not underflow.
"""

from math import factorial

import numpy as np

from pde_dci._jit import compile_kernel
from pde_dci._types import Array

_LEAF_SIZE = 256
_PRUNING_THRESHOLD = 29.0  # A subtree below exp(-29) of the largest term is pruned.
_LOG_ZERO = -1e300
_EXP_COEFFICIENTS = tuple(1 / factorial(k) for k in range(11, -1, -1))


class DirectSum:
    """ln Σ wᵢ exp(-|x - xᵢ|²/2) for (n, dim) samples.

    The result does not depend on the samples' order; `should_sort` lets more subtrees be pruned.
    """

    def __init__(self, samples: Array, weights: Array, should_sort: bool) -> None:
        sample_count, dim = samples.shape
        leaf_count = 1 << ((sample_count - 1) // _LEAF_SIZE).bit_length()
        size = -(-sample_count // (32 * leaf_count)) * 32  # No vectorised loop has a remainder.
        # Rows are coordinates, then log weights. The leaves are padded with zero weights.
        table = np.empty((dim + 1, leaf_count * size))
        table[:dim, :sample_count], table[:dim, sample_count:] = samples.T, samples[-1, :, None]
        table[dim, :sample_count], table[dim, sample_count:] = np.log(weights), _LOG_ZERO
        if should_sort:
            table = _partition_columns(leaf_count, table)
        blocks = table.reshape(dim + 1, leaf_count, size)
        self._leaves = np.ascontiguousarray(blocks.transpose(1, 0, 2))

        # Node i has children 2i and 2i + 1. The last upper bound is on the log of its weight.
        self._lower, self._upper = np.empty((2, 2 * leaf_count, dim + 1))
        self._lower[leaf_count:] = blocks.min(axis=2).T
        self._upper[leaf_count:] = blocks.max(axis=2).T
        self._upper[leaf_count:, dim] += np.log(size)
        for level in reversed(range(leaf_count.bit_length() - 1)):
            parents, children = slice(2**level, 2 << level), slice(2 << level, 4 << level)
            lower, upper = self._lower[children], self._upper[children]
            self._lower[parents] = np.minimum(lower[::2], lower[1::2])
            self._upper[parents] = np.maximum(upper[::2], upper[1::2])
            self._upper[parents, dim] += np.log(2)

    def evaluate_log(self, points: Array, with_gradient: bool = False) -> Array:
        """Return one row per point: ln S, followed by its gradient if `with_gradient`."""
        results = np.zeros((len(points), 1 + with_gradient * points.shape[1]))
        clipped = np.ascontiguousarray(points.clip(-1e100, 1e100))  # Squares must stay finite.
        _sum_terms(clipped, self._leaves, self._lower, self._upper, results)
        return results


def _partition_columns(leaf_count: int, table: Array) -> Array:
    """Bisect the columns recursively, each part along the coordinate of largest range."""
    dim = len(table) - 1
    if dim == 1:
        return table.take(np.argsort(table[0]), axis=1)
    for level in range(leaf_count.bit_length() - 1):
        parts = table.reshape(dim + 1, 2**level, -1)
        size = parts.shape[2]
        split_axes = np.ptp(parts[:dim, :, :: size // 16], axis=2).argmax(axis=0)
        order = np.argpartition(parts[split_axes, np.arange(2**level)], size // 2, axis=1)
        table = table.take((order + size * np.arange(2**level)[:, None]).ravel(), axis=1)
    return table


@compile_kernel(fastmath=True)
def _sum_terms(points: Array, leaves: Array, lower: Array, upper: Array, results: Array) -> None:
    dim, size = points.shape[1], leaves.shape[2]
    terms = np.empty(size)
    node_stack, bound_stack = np.empty(64, np.int64), np.empty(64)
    for i in range(len(points)):
        max_term, depth = _LOG_ZERO, 1
        node_stack[0], bound_stack[0] = 1, 0.0
        while depth:
            depth -= 1
            node = node_stack[depth]
            if bound_stack[depth] < max_term - _PRUNING_THRESHOLD:
                continue
            if node < len(leaves):
                first, second = upper[2 * node, dim], upper[2 * node + 1, dim]
                for a in range(dim):
                    x = points[i, a]
                    first -= max(lower[2 * node, a] - x, x - upper[2 * node, a], 0.0) ** 2 / 2
                    second -= (
                        max(lower[2 * node + 1, a] - x, x - upper[2 * node + 1, a], 0.0) ** 2 / 2
                    )
                # Visit the child with the larger bound first, so that more is pruned.
                is_second_larger = int(second > first)
                node_stack[depth], bound_stack[depth] = (
                    2 * node + 1 - is_second_larger,
                    min(first, second),
                )
                node_stack[depth + 1], bound_stack[depth + 1] = (
                    2 * node + is_second_larger,
                    max(first, second),
                )
                depth += 2
                continue

            leaf = node - len(leaves)
            for j in range(size):
                terms[j] = leaves[leaf, dim, j]
            for a in range(dim):
                x = points[i, a]
                for j in range(size):
                    terms[j] -= (leaves[leaf, a, j] - x) ** 2 / 2
            larger_count = 0
            for j in range(size):
                larger_count += terms[j] > max_term
            if larger_count:
                previous_max = max_term
                for j in range(size):
                    max_term = max(max_term, terms[j])
                for column in range(results.shape[1]):
                    results[i, column] *= np.exp(previous_max - max_term)

            # exp(t + 25) = exp((t + 25)/64)⁶⁴ on [-50, 0]: unlike a call to exp, this vectorises.
            # The sum is 10% slower with `_simd.compute_exp`, whose range is not needed.
            total = 0.0
            for j in range(size):
                t = max(terms[j] - max_term, -50.0) / 64 + 25 / 64
                value = 0.0
                for coefficient in _EXP_COEFFICIENTS:
                    value = value * t + coefficient
                for _ in range(6):
                    value *= value
                terms[j] = value
                total += value
            results[i, 0] += total
            for a in range(results.shape[1] - 1):
                x, total = points[i, a], 0.0
                for j in range(size):
                    total += terms[j] * (leaves[leaf, a, j] - x)
                results[i, a + 1] += total

        for column in range(1, results.shape[1]):
            results[i, column] /= results[i, 0]
        results[i, 0] = np.log(results[i, 0]) - 25 + max_term
