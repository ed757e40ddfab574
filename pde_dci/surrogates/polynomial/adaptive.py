"""Dimension-adaptive sparse grids.

After Gerstner and Griebel, Computing 71 (2003), but a candidate's surplus is predicted from its
parents before it is solved, so no solves are spent on candidates that are then rejected.
"""

import warnings
from heapq import nlargest
from itertools import combinations, product
from statistics import fmean

import numpy as np

from pde_dci import _progress
from pde_dci._limits import (
    MAX_ADAPTIVE_BUDGET,
    MAX_MULTI_INDEX_ENTRIES,
    MAX_SPARSE_GRID_LEVEL,
    MIN_ADAPTIVE_VALIDATION_SOLVES,
)
from pde_dci._types import Array, Indices
from pde_dci._validation import require_positive, validate_integer
from pde_dci.core import Model
from pde_dci.distributions import DistributionLike, convert_distribution
from pde_dci.execution.store import StoreLike
from pde_dci.parallel import Comm
from pde_dci.surrogates.polynomial.expansion import Expansion
from pde_dci.surrogates.polynomial.sparse_grid import SparseGrid
from pde_dci.surrogates.solver import create_solver
from pde_dci.surrogates.validation_set import count_validation_solves

_DEFAULT_BUDGET = 5_000

type Term = tuple[tuple[int, int], ...]  # (parameter, degree) for each positive degree, in order.


def adapt(
    model: Model,
    initial: DistributionLike,
    tolerance: float | None = None,
    budget: int | None = None,
    *,
    comm: Comm = None,
    store: StoreLike = None,
) -> Expansion:
    """Refine a sparse grid in the parameters and interactions that contribute most.

    Args:
        model: A callable from (n, d) parameters to (n, k) outputs.
        initial: Independent parameters, or a multivariate normal.
        tolerance: Stop when each output's error is below this fraction of its standard deviation.
            By default 0.001, unless `budget` is given.
        budget: The largest number of solves, including those that measure the error. By default
            5,000, with a warning if the tolerance is not met.
        comm: The ranks that divide the solves; by default all.
        store: A directory in which solves are saved, so that the work can be resumed.

    Returns:
        The expansion, with its measured error.

    Raises:
        ModelError: A solve failed.
        ValueError: `initial` is of another kind, `tolerance` is not positive, or `budget` is below
            d + 9 or above its limit.

    >>> from scipy import stats
    >>> result = adapt(lambda x: np.exp(x[:, 0]) + x[:, 1], [stats.uniform()] * 6, 1e-6)
    >>> result.solves < 100, bool(abs(result.mean[0] - (np.e - 0.5)) < 1e-6)
    (True, True)
    """
    if tolerance is None:
        tolerance = 1e-3 if budget is None else 0.0
    else:
        require_positive(tolerance, "tolerance", "positive, such as 0.001")
    initial = convert_distribution(initial)
    grid = SparseGrid(create_solver(model, initial, comm, store), MAX_SPARSE_GRID_LEVEL)
    min_solves = grid.dimension + 1 + MIN_ADAPTIVE_VALIDATION_SOLVES
    limit = min(MAX_ADAPTIVE_BUDGET, MAX_MULTI_INDEX_ENTRIES // grid.dimension)
    max_solves = validate_integer(
        _DEFAULT_BUDGET if budget is None else budget,
        "The budget of solves",
        minimum=min_solves,
        maximum=limit,
    )

    def count_test_solves(term_count: int) -> int:
        # Stopping at the first low estimate needs a precise one. A small budget limits it.
        preferred_size = count_validation_solves(4 * term_count if tolerance else term_count)
        return min(preferred_size, MIN_ADAPTIVE_VALIDATION_SOLVES + (max_solves - min_solves) // 6)

    max_terms = next(n for n in range(max_solves, 0, -1) if n + count_test_solves(n) <= max_solves)

    index_set = _AdaptiveIndexSet(grid)
    batch: list[Term] = [(), *(((i, 1),) for i in range(grid.dimension))]
    while batch:
        with _progress.set_progress_callback(None):
            index_set.solve_terms(batch)
            term_count = len(index_set.values)
            batch = index_set.select_candidates(max(4, term_count // 8))[: max_terms - term_count]
            if tolerance or not batch:
                indices, values = np.array(index_set.indices), np.array(index_set.values)
                expansion = grid.build_expansion(indices, values, count_test_solves(term_count))
        _progress.report_progress("Solves", term_count, max_solves)
        if tolerance and _is_within_tolerance(expansion, tolerance):
            break
    else:
        if budget is None:
            warnings.warn(
                f"After {expansion.solves:,} solves the error is still above the tolerance. Give a "
                "larger budget, or use a spline if the model is not smooth.",
                stacklevel=2,
            )
    _progress.report_progress("Solves", expansion.solves, expansion.solves)
    return expansion


def _is_within_tolerance(expansion: Expansion, tolerance: float) -> bool:
    # The factor 1.5 allows for the sampling error of a small validation set.
    max_error = np.maximum(
        tolerance / 1.5 * np.sqrt(expansion.variance), 1e-14 * abs(expansion.mean)
    )
    return bool((expansion.error <= max_error).all())


class _AdaptiveIndexSet:
    """The terms solved so far, and the candidates: terms whose parents are all solved."""

    def __init__(self, grid: SparseGrid) -> None:
        self.grid = grid
        self.rows: dict[Term, int] = {}
        self.indices: list[Indices] = []
        self.values: list[Array] = []
        self.surpluses: list[Array] = []
        self.candidates: dict[Term, float] = {}
        self.log_sizes: dict[Term, float] = {}  # Of surpluses, relative to the outputs' scales.

    def solve_terms(self, batch: list[Term]) -> None:
        indices = np.zeros((len(batch), self.grid.dimension), np.int64)
        for row, term in zip(indices, batch, strict=True):
            for i, degree in term:
                row[i] = degree
            self.rows[term] = len(self.rows)
            self.candidates.pop(term, None)
        self.indices.extend(indices)
        self.values.extend(self.grid.solver(self.grid.get_points(indices)))
        surpluses = np.array([self._compute_surplus(term) for term in batch])
        self.surpluses.extend(surpluses)
        scales = np.linalg.norm(self.surpluses, axis=0) + 1e-14 * abs(self.values[0]) + 1e-300
        log_sizes = np.log((abs(surpluses) / scales).max(axis=1) + 1e-14)
        self.log_sizes.update(zip(batch, log_sizes.tolist(), strict=True))
        self.log_sizes[()] = 0.0
        for term in batch:
            for child in self._list_children(term):
                if child not in self.rows and child not in self.candidates:
                    self.candidates[child] = self._predict_log_size(child)

    def select_candidates(self, batch_size: int) -> list[Term]:
        """The candidates with the largest predictions, and the oldest, in case those fail."""
        oldest = list(self.candidates)[: batch_size // 8]
        largest = nlargest(
            batch_size - len(oldest), self.candidates, key=self.candidates.__getitem__
        )
        return list(dict.fromkeys(largest + oldest))

    def _compute_surplus(self, term: Term) -> Array:
        box = product(*([(i, n) for n in range(degree + 1)] for i, degree in term))
        values = [self.values[self.rows[tuple(pair for pair in t if pair[1])]] for t in box]
        result = np.array(values) - self.values[0]
        for i, n in term:
            result = self.grid.axes[i].to_surpluses[n, : n + 1] @ result.reshape(n + 1, -1)
        return result.ravel()

    def _list_children(self, term: Term) -> list[Term]:
        children = (_shift_degree(term, i, 1) for i in range(self.grid.dimension))
        return [
            child
            for child in children
            if all(
                n <= MAX_SPARSE_GRID_LEVEL and _shift_degree(child, i, -1) in self.rows
                for i, n in child
            )
        ]

    def _predict_log_size(self, term: Term) -> float:
        """The logarithm of the term's predicted relative surplus."""
        parents = [_shift_degree(term, i, -1) for i, _ in term]
        parent_sizes = [self.log_sizes[parent] for parent in parents]
        if len(term) == 1:
            ((i, degree),) = term
            decay = -1.0
            if degree > 2:
                decay = parent_sizes[0] - self.log_sizes[_shift_degree(parents[0], i, -1)]
            return parent_sizes[0] + min(max(decay, -2), 0)
        # For a separable function, two parents and their common parent determine the size.
        predictions = [
            parent_sizes[a]
            + parent_sizes[b]
            - self.log_sizes[_shift_degree(parents[a], term[b][0], -1)]
            for a, b in combinations(range(len(term)), 2)
        ]
        return (fmean(predictions) + min(parent_sizes) - 1) / 2 - 1e-3 * sum(n for _, n in term)


def _shift_degree(term: Term, parameter: int, step: int) -> Term:
    degrees = dict(term)
    degrees[parameter] = degrees.get(parameter, 0) + step
    return tuple(sorted(pair for pair in degrees.items() if pair[1]))
