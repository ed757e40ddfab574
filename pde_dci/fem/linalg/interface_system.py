"""The dense system that static condensation leaves, solved for many samples at once.

Where only two regions are adjacent, one change of basis diagonalises both their matrices, so that
segment of the interfaces is solved exactly at any contrast. With a coarse space that couples the
segments, this preconditions conjugate gradients, whose iterations are matrix products over all
samples. That makes a campaign 1.2 to 1.5 times faster than a dense factorisation per sample.
"""

from contextlib import suppress
from itertools import pairwise

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from pde_dci._types import Array, Mask
from pde_dci.fem.errors import SINGULAR, SolveError
from pde_dci.fem.linalg.affine_operator import AffineOperator

_MAX_ITERATIONS = 100
_MAX_COARSE_MODES = 40


def estimate_dense_cost(size: int) -> float:
    """Return the estimated nanoseconds for one dense factorisation and solve."""
    return 3e4 + (0.009 * size + 1.5) * size**2


class InterfaceSystem:
    """A weighted sum of (q, size, size) symmetric matrices.

    Rows with entries from the same matrices should be adjacent.

    Args:
        typical_weights: Weights from the middle of their range.

    Attributes:
        factorization_count: The number of samples that needed a dense factorisation.
    """

    def __init__(self, matrices: Array, typical_weights: Array) -> None:
        self._operator, self.factorization_count = AffineOperator(list(matrices)), 0
        self._triangles = sparse.csr_array(np.triu(matrices).reshape(len(matrices), -1)).T
        self._diagonals = matrices.diagonal(axis1=1, axis2=2).copy()
        has_entries = self._operator.row_sizes > 0
        segment_starts = 1 + np.flatnonzero(np.diff(has_entries).any(axis=0))
        spans = [slice(*ends) for ends in pairwise([0, *segment_starts, self._operator.size])]
        self._can_iterate = False
        with suppress(ValueError):  # A term is not semi-definite.
            self._segments = [(span, _find_eigenbasis(matrices[:, span, span])) for span in spans]
            halves = (self._transform_rows(matrix).T for matrix in matrices)
            transformed = np.array([self._transform_rows(half) for half in halves])
            typical = np.tensordot(typical_weights, transformed, 1)
            self._build_preconditioner(transformed, has_entries, typical)
            self._can_iterate = True

    def _build_preconditioner(self, matrices: Array, has_entries: Mask, typical: Array) -> None:
        """Find the coarse space, and split each term into its diagonal and off-diagonal parts."""
        index_range = (0, min(_MAX_COARSE_MODES, len(typical)) - 1)
        roots = np.sqrt(typical.diagonal())[:, None]
        eigenvalues, modes = linalg.eigh(typical / roots / roots.T, subset_by_index=index_range)
        self._modes = modes[:, eigenvalues < 0.8] / roots
        self._coarse = self._modes.T @ matrices @ self._modes
        self._diagonal_terms = matrices.diagonal(axis1=1, axis2=2).T.copy()
        self._off_diagonals = []
        for term, rows in enumerate(has_entries):
            off_diagonal = matrices[term][np.ix_(rows, rows)]
            np.fill_diagonal(off_diagonal, 0)
            if abs(off_diagonal).max(initial=0) > 1e-13 * self._diagonal_terms[:, term].max():
                indices = slice(None) if rows.all() else rows.nonzero()[0]
                self._off_diagonals.append((term, indices, off_diagonal))

    def solve_system(self, weights: Array, loads: Array) -> Array:
        """Return the (size, n) solutions for (q, n) weights and (size, n) loads."""
        size, column_count = loads.shape
        solutions, is_accepted = np.empty(loads.shape), np.zeros(column_count, bool)
        if self._can_iterate and column_count * estimate_dense_cost(size) > 2e6:
            solutions = self._run_conjugate_gradients(weights, loads)
            is_accepted = self._operator.compute_error_ratios(weights, solutions, loads) <= 1
            if not is_accepted.all():  # At high contrast, the change of basis loses accuracy.
                products = np.einsum("qn,qin->in", weights, self._operator.apply_terms(solutions))
                solutions += self._run_conjugate_gradients(weights, loads - products)
                is_accepted = self._operator.compute_error_ratios(weights, solutions, loads) <= 1
        for sample in np.flatnonzero(~is_accepted):
            solutions[:, sample] = self._solve_directly(weights[:, sample], loads[:, sample])
        return solutions

    def _run_conjugate_gradients(self, weights: Array, loads: Array) -> Array:
        diagonals, residuals = self._diagonal_terms @ weights, self._transform_rows(loads)
        try:
            inverses = np.linalg.inv(np.tensordot(weights.T, self._coarse, 1))
        except linalg.LinAlgError:
            return np.full(loads.shape, np.nan)
        solutions, directions = np.zeros((2, *loads.shape))
        norms = targets = np.ones(loads.shape[1])
        for step in range(_MAX_ITERATIONS):
            preconditioned = residuals / diagonals
            if inverses.size:
                coarse_solutions = inverses @ (residuals.T @ self._modes)[..., None]
                preconditioned += self._modes @ coarse_solutions.T[0]
            previous_norms, norms = norms, np.einsum("in,in->n", preconditioned, residuals)
            targets = targets if step else 1e-29 * norms
            is_active = norms > targets
            if not is_active.any():
                break
            directions *= np.where(is_active, norms / previous_norms, 0)
            directions += preconditioned
            products = diagonals * directions
            for term, rows, off_diagonal in self._off_diagonals:
                products[rows] += weights[term] * (off_diagonal @ directions[rows])
            curvatures = np.einsum("in,in->n", directions, products)
            step_lengths = np.where(is_active, norms / curvatures, 0)
            solutions += step_lengths * directions
            residuals -= step_lengths * products
        return np.vstack([basis @ solutions[span] for span, basis in self._segments])

    def _transform_rows(self, loads: Array) -> Array:
        return np.vstack([basis.T @ loads[span] for span, basis in self._segments])

    def _solve_directly(self, weights: Array, load: Array) -> Array:
        self.factorization_count += 1
        matrix = (self._triangles @ weights).reshape(len(load), -1).T
        factor, info = lapack.dpotrf(matrix, lower=True, clean=False, overwrite_a=True)
        # A matrix that is indefinite or close to singular is left to the sparse solver.
        if info or not np.all(factor.diagonal() ** 2 > 1e-11 * weights @ self._diagonals):
            raise SolveError(SINGULAR)
        return lapack.dpotrs(factor, load, lower=True)[0]


def _find_eigenbasis(blocks: Array) -> Array:
    """Return a basis in which (q, m, m) blocks are diagonal, if only two of them are not zero."""
    scaled = [block / abs(block).max() for block in blocks if block.any()]
    return linalg.eigh(scaled[0], sum(scaled), check_finite=False)[1]
