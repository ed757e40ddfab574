"""The symbolic phase of a multifrontal factorisation, computed once per sparsity pattern.

A front is a dense matrix. It sums some columns of the sparse matrix and its children's update
matrices, eliminates those columns (its pivots), and passes the Schur complement to its parent. See
Liu, The multifrontal method for sparse matrix solution, SIAM Review 34 (1992).
"""

from dataclasses import dataclass

import numpy as np
from mpi4py import MPI
from scipy import sparse
from scipy.sparse import csgraph

from pde_dci._jit import compile_kernel
from pde_dci._simd import LANE_COUNT
from pde_dci._types import Indices
from pde_dci.fem.linalg.petsc import PETSc

# Above these, CHOLMOD is faster, because of its cache blocking and its smaller factor.
_MAX_FRONT_ROWS = 700
_MAX_FACTOR_VALUES = 2**26


@dataclass(frozen=True, eq=False)
class SymbolicFactor:
    """The fronts in postorder. Each is stored by columns, padded to a multiple of LANE_COUNT.

    Attributes:
        order: The unknowns in elimination order, in which the other attributes index them.
        table: One row per front: its counts of pivots, rows, padded rows, children and matrix
            entries, and the offsets of its rows and of its columns of the factor.
        rows: Each front's rows, pivots first.
        parent_rows: For each of `rows` after the pivots, its index among the parent's rows.
        source_indices, targets: Each entry's index in the matrix, and in its front.
        stack_size: The number of values in the stack of update matrices.
    """

    order: Indices
    table: Indices
    rows: Indices
    parent_rows: Indices
    source_indices: Indices
    targets: Indices
    stack_size: int


def factorize_symbolically(matrix: sparse.csr_array) -> SymbolicFactor | None:
    """Analyse a CSR matrix with a symmetric pattern. Return None if its fronts are too large."""
    size, arrays = matrix.shape[0], (matrix.indptr, matrix.indices, matrix.data)
    wrapped = PETSc.Mat().createAIJWithArrays(matrix.shape, arrays, comm=MPI.COMM_SELF)
    order = wrapped.getOrdering("amd")[0].getIndices().astype(int)
    lower = _extract_lower_triangle(matrix, order)
    parents, heights = np.full(size, size), np.ones(size, int)
    _find_tree(lower.indptr, lower.indices, parents, heights, np.full(size, -1))
    if heights.max() > _MAX_FRONT_ROWS or heights.sum() > _MAX_FACTOR_VALUES / 2:
        return None
    pivots, representatives = np.ones(size, int), np.arange(size)
    _merge_fronts(parents, pivots, heights, representatives)

    # Reversed, a depth-first order has each front just after the subtrees of its children.
    roots = np.flatnonzero(representatives == np.arange(size))
    representatives = np.append(representatives, size)
    edges = np.ones(len(roots)), (representatives[parents[roots]], roots)
    tree = sparse.csr_array(edges, (size + 1, size + 1))
    roots = csgraph.depth_first_order(tree, size, return_predecessors=False)[:0:-1]
    front_count, labels = len(roots), np.full(size + 1, len(roots))
    labels[roots] = np.arange(front_count)
    labels = labels[representatives]
    order = order[np.argsort(labels[:-1], kind="stable")]
    parents, pivots, heights = (labels[parents[roots]], pivots[roots], heights[roots])

    lower, front_of = _extract_lower_triangle(matrix, order), np.arange(front_count).repeat(pivots)
    starts, rows = heights.cumsum() - heights, np.empty(heights.sum(), np.int32)
    last_visit = np.full(front_count, -1)
    _list_rows(lower.indptr, lower.indices, front_of, parents, starts.copy(), rows, last_visit)
    keys = np.arange(front_count).repeat(heights) * size + rows

    def find_row_indices(fronts: Indices, global_rows: Indices) -> Indices:
        return np.searchsorted(keys, fronts * size + global_rows) - starts.take(fronts, mode="clip")

    lower, padded = lower.tocsc().tocoo(), -(-heights // LANE_COUNT) * LANE_COUNT
    fronts, panels = front_of[lower.col], pivots * padded
    targets = find_row_indices(fronts, lower.col) * padded[fronts]
    targets += find_row_indices(fronts, lower.row)
    children = np.bincount(parents, minlength=front_count + 1)[:-1]
    counts = pivots, heights, padded, children, np.bincount(fronts)
    table = np.column_stack([*counts, starts, panels.cumsum() - panels])
    update_sizes = (heights - pivots) * padded
    popped_sizes = np.bincount(parents, update_sizes, front_count + 1)[:-1]
    stack_size = np.cumsum(update_sizes - popped_sizes).max()
    parent_rows = find_row_indices(parents.repeat(heights), rows)
    parent_rows, sources, targets = (x.astype(np.int32) for x in (parent_rows, lower.data, targets))
    return SymbolicFactor(order, table, rows, parent_rows, sources, targets, int(stack_size))


def _extract_lower_triangle(matrix: sparse.csr_array, order: Indices) -> sparse.csr_array:
    """Return the reordered lower triangle, which holds each entry's index in the matrix."""
    inverse_order = np.empty(len(order), np.int32)
    inverse_order[order] = np.arange(len(order))
    rows, columns = inverse_order.repeat(np.diff(matrix.indptr)), inverse_order[matrix.indices]
    entries = np.flatnonzero(columns <= rows)
    return sparse.csr_array((entries, (rows[entries], columns[entries])), matrix.shape)


@compile_kernel
def _find_tree(
    starts: Indices, columns: Indices, parents: Indices, heights: Indices, last_visit: Indices
) -> None:
    """Find each column's parent in the elimination tree, and its entries in the factor."""
    for row in range(len(parents)):
        last_visit[row] = row
        for entry in range(starts[row], starts[row + 1]):
            node = columns[entry]
            while last_visit[node] != row:
                if parents[node] > row:
                    parents[node] = row
                heights[node] += 1
                last_visit[node] = row
                node = parents[node]


@compile_kernel
def _merge_fronts(
    parents: Indices, pivots: Indices, heights: Indices, representatives: Indices
) -> None:
    """Merge each front into its parent where the added zeros cost less than the update matrix."""

    def estimate_cycles(pivots: int, height: int) -> float:
        update_rows = height - pivots
        return 150 + update_rows**2 + 6 * pivots * height + (height**3 - update_rows**3) / 40

    for node in range(len(parents)):
        parent = parents[node]
        if parent < len(parents):
            unmerged = estimate_cycles(pivots[node], heights[node])
            unmerged += estimate_cycles(pivots[parent], heights[parent])
            merged = estimate_cycles(pivots[parent] + pivots[node], heights[parent] + pivots[node])
            if merged < unmerged:
                pivots[parent] += pivots[node]
                heights[parent] += pivots[node]
                representatives[node] = parent
    for node in range(len(parents) - 1, -1, -1):
        representatives[node] = representatives[representatives[node]]


@compile_kernel
def _list_rows(
    starts: Indices,
    columns: Indices,
    front_of: Indices,
    parents: Indices,
    ends: Indices,
    rows: Indices,
    last_visit: Indices,
) -> None:
    """Add each row to the fronts on the tree paths from its entries to its pivot front."""
    for row in range(len(front_of)):
        for entry in range(starts[row], starts[row + 1]):
            front = front_of[columns[entry]]
            while front <= front_of[row] and last_visit[front] != row:
                rows[ends[front]], last_visit[front] = row, row
                ends[front] += 1
                front = parents[front]
