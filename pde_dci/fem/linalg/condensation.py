"""Static condensation of the interiors of regions whose material one weight scales.

A row with entries from only one term is invariant under scaling of that term. Eliminating such rows
once leaves a small dense system on the interfaces, which is again an affine operator. Where it
applies, this is 3 to 6 times faster than solving without it.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from pde_dci._blocks import split_range
from pde_dci._types import Array
from pde_dci.fem.linalg.affine_operator import AffineOperator
from pde_dci.fem.linalg.factorization import Factorization
from pde_dci.fem.linalg.interface_system import InterfaceSystem, estimate_dense_cost

_MAX_STORED_VALUES = 2**25


def should_condense(operator: AffineOperator, full_cost: float) -> bool:
    """Return whether the interface system is much faster to solve than the full system."""
    size = int(np.sum(np.count_nonzero(operator.row_sizes, axis=0) > 1))
    fits = 0 < size < operator.size and operator.term_count * size**2 <= _MAX_STORED_VALUES
    return operator.is_symmetric and fits and estimate_dense_cost(size) < full_cost / 2


class CondensedSystem:
    """A symmetric affine operator, solved through its Schur complement on the interfaces.

    Args:
        typical_weights: Weights from the middle of their range.
    """

    def __init__(self, operator: AffineOperator, typical_weights: Array) -> None:
        has_entries = operator.row_sizes > 0
        is_interface = has_entries.sum(axis=0) > 1
        self._interface = np.flatnonzero(is_interface)[np.lexsort(has_entries[:, is_interface])]
        self._interior = np.flatnonzero(~is_interface)
        self._interior_terms = operator.row_sizes[:, self._interior].argmax(axis=0)
        size = len(self._interface)
        rows = sum(operator.matrices[1:], operator.matrices[0])[self._interior]
        self._coupling = sparse.csc_array(rows[:, self._interface])
        self._factorization = _factorize_interior(rows[:, self._interior])

        borders = sparse.vstack([matrix[self._interface] for matrix in operator.matrices], "csr")
        complements = borders[:, self._interface].toarray()
        interior_borders = borders[:, self._interior]
        for block in split_range(size, 32):
            responses = self._factorization.solve_system(self._coupling[:, block].toarray())
            complements[:, block] -= interior_borders @ responses
        complements = complements.reshape(operator.term_count, size, size)
        self.solver = InterfaceSystem((complements + complements.mT) / 2, typical_weights)

    def condense_loads(self, loads: Array) -> Array:
        """Return the loads on the interfaces that are equivalent to (size, m) loads on all rows."""
        return loads[self._interface] - self._coupling.T @ self._solve_interior(loads)

    def solve_system(self, weights: Array, loads: Array) -> Array:
        """Return the (size, n) solutions for (q, n) weights and (size, n) loads."""
        solutions = np.empty(loads.shape)
        interface_values = self.solver.solve_system(weights, self.condense_loads(loads))
        solutions[self._interface] = interface_values
        scaled_loads = loads[self._interior] / weights[self._interior_terms]
        remaining = scaled_loads - self._coupling @ interface_values
        solutions[self._interior] = self._factorization.solve_system(remaining)
        return solutions

    def make_output_function(
        self, load_basis: Array, output_matrix: Array
    ) -> Callable[[Array, Array], Array]:
        """Return a function from weights and load coefficients to outputs, with no interior solve.

        Args:
            load_basis: (size, m); a sample's load is this times its m coefficients.
            output_matrix: (size, k); the outputs are its products with the solution.
        """
        condensed_basis = self.condense_loads(load_basis)
        condensed_outputs = self.condense_loads(output_matrix)
        adjoints, interior_basis = self._solve_interior(output_matrix), load_basis[self._interior]
        masks = {q: self._interior_terms == q for q in np.unique(self._interior_terms)}
        local = [(q, adjoints[rows].T @ interior_basis[rows]) for q, rows in masks.items()]

        def compute_outputs(weights: Array, coefficients: Array) -> Array:
            interface_values = self.solver.solve_system(weights, condensed_basis @ coefficients)
            interior_outputs = sum(part @ coefficients / weights[q] for q, part in local)
            return condensed_outputs.T @ interface_values + interior_outputs

        return compute_outputs

    def _solve_interior(self, loads: Array) -> Array:
        return self._factorization.solve_system(loads[self._interior])


def _factorize_interior(matrix: sparse.csr_array) -> Factorization:
    size = matrix.shape[0]
    rows, columns = (
        (abs(matrix) + abs(matrix.T) + sparse.eye_array(size)).sorted_indices().nonzero()
    )
    factorization = Factorization(rows, columns.astype(np.int32), size)
    factorization.update_matrix(matrix[rows, columns])
    return factorization
