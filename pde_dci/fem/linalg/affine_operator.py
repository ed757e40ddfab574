"""An affine operator A(λ) = Σ θ_q(λ) A_q, and the acceptance test for a solution of A x = b.

Row i's backward error is |b - A x|_i / (|A| |x| + |b|)_i: the relative change in that row's entries
that would make x exact (Oettli and Prager, 1964). It is invariant under scaling of the
coefficients, unknowns and loads.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from pde_dci._types import Array, Mask
from pde_dci.fem._types import Matrix

# The limit on each row catches narrow features. A residual in all rows causes a larger error, so
# the limit on their mean is near that of a direct solver.
_MAX_ROW_ERROR = 1e-12
_MAX_MEAN_ERROR = 2e-15


class AffineOperator:
    """The matrices A_q, sparse or dense, stored for products with many vectors at once.

    Attributes:
        size: The number of rows.
        term_count: The number of matrices.
        row_sizes: (term_count, size) sums of the magnitudes of each row's entries.
        cost: The estimated nanoseconds to test one solution.
    """

    def __init__(self, matrices: Sequence[Matrix]) -> None:
        self.matrices = matrices
        self.size, self.term_count = matrices[0].shape[0], len(matrices)
        magnitudes = [abs(matrix) for matrix in matrices]
        self.row_sizes = np.array([matrix.sum(axis=1) for matrix in magnitudes])
        # The matrices side by side, without their empty columns.
        used_columns = [np.flatnonzero(matrix.sum(axis=0)) for matrix in magnitudes]
        parts = [matrix[:, columns] for matrix, columns in zip(matrices, used_columns, strict=True)]
        is_sparse = sparse.issparse(parts[0])
        self._stacked = sparse.hstack(parts, format="csr") if is_sparse else np.hstack(parts)
        self._magnitudes = abs(self._stacked)
        self._column_indices = np.concatenate(used_columns)
        ends = np.cumsum([len(columns) for columns in used_columns])
        self._spans = [slice(end - len(c), end) for c, end in zip(used_columns, ends, strict=True)]
        self._parts = list(zip(parts, used_columns, strict=True))
        self.is_symmetric = all(
            np.all(abs(matrix - matrix.T).sum(axis=1) <= 2e-15 * sizes)
            for matrix, sizes in zip(matrices, self.row_sizes, strict=True)
        )
        self.cost = self._stacked.size * (1 if is_sparse else 0.08) + 4 * self.size

    def apply_terms(self, vectors: Array, transpose: bool = False) -> Array:
        """Return (term_count, size, m): each matrix or its transpose times (size, m) vectors."""
        if transpose:
            return np.array([matrix.T @ vectors for matrix in self.matrices])
        return np.array([part @ vectors[columns] for part, columns in self._parts])

    def compute_error_ratios(self, weights: Array, solutions: Array, loads: Array) -> Array:
        """Return each column's backward error over its limit. A ratio up to 1 is accepted."""
        scaled = self._scale_vectors(weights, solutions)
        errors = self._stacked @ scaled
        errors -= loads
        sizes = self._magnitudes @ np.abs(scaled, out=scaled)
        sizes += abs(loads)
        sizes += np.finfo(float).smallest_subnormal
        errors /= sizes
        np.abs(errors, out=errors)
        means = np.full(self.size, 1 / self.size) @ errors
        ratios = np.maximum(errors.max(axis=0) / _MAX_ROW_ERROR, means / _MAX_MEAN_ERROR)
        # A row whose terms all vanish passes any solution, and only a full solve can reject it.
        return np.where(np.isnan(ratios) | self._has_empty_row(weights), np.inf, ratios)

    def _scale_vectors(self, weights: Array, vectors: Array) -> Array:
        scaled = vectors.take(self._column_indices, axis=0)
        for span, weight in zip(self._spans, weights, strict=True):
            scaled[span] *= weight
        return scaled

    def _has_empty_row(self, weights: Array) -> Mask | bool:
        return not weights.all() and ~(abs(weights.T) @ self.row_sizes).all(axis=1)
