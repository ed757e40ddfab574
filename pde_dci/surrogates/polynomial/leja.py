"""Nested Leja nodes for one parameter, and their Newton polynomials.

Reference: Narayan and Jakeman, SIAM Journal on Scientific Computing 36 (2014).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from pde_dci._types import Array
from pde_dci.surrogates.bases.basis import Basis
from pde_dci.surrogates.bases.coordinate import Coordinate

CANDIDATE_COUNT = 129


@dataclass(frozen=True, eq=False)
class LejaSequence:
    """A sequence of nodes. Newton polynomial n has norm 1, and vanishes at the first n nodes.

    Attributes:
        nodes: The values of the parameter.
        to_surpluses: The lower triangular matrix from values at the nodes to Newton coefficients.
        to_orthonormal: The upper triangular one from those to orthonormal coefficients.
    """

    nodes: Array
    to_surpluses: Array
    to_orthonormal: Array


def build_leja_sequence(basis: Basis, level: int) -> LejaSequence:
    """Choose level + 1 of many Gauss nodes, each where √weight × |Newton polynomial| is largest.

    Gauss weights in place of the density keep the nodes off the bounds, where models often fail.
    """
    candidates, weights = replace(basis, coordinate=Coordinate()).gauss(CANDIDATE_COUNT)
    jacobi = basis.jacobi(level + 1)
    # A model often vanishes or has a kink at the centre, which would hide its other parameters.
    t = [basis.a[0] + 0.2 * basis.b[1]]
    scores = np.sqrt(weights)
    columns, norms = [np.eye(level + 1)[0]], []
    for _ in range(level):
        column = jacobi @ columns[-1] - t[-1] * columns[-1]
        norms.append(np.linalg.norm(column))
        columns.append(column / norms[-1])
        scores = scores * np.abs(candidates - t[-1]) / norms[-1]
        t.append(candidates[np.argmax(scores)])
    nodes = np.array(t)
    newton = np.cumprod(np.c_[np.ones(level + 1), (nodes[:, None] - nodes[:-1]) / norms], axis=1)
    to_surpluses = solve_triangular(newton, np.eye(level + 1), lower=True)
    return LejaSequence(
        basis.coordinate.apply_inverse(nodes), to_surpluses, np.column_stack(columns)
    )
