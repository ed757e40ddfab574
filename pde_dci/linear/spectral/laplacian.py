"""The Laplacian on a box with Dirichlet conditions, by Chebyshev collocation."""

from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np

from pde_dci._types import Array
from pde_dci.linear.box import Box
from pde_dci.linear.spectral.chebyshev import (
    build_derivative_matrix,
    differentiate_values,
    transform_axes,
)


def apply_laplacian(u: Array, box: Box, axis_count: int) -> Array:
    """The Laplacian of nodal values, in the first `axis_count` axes of the box."""
    terms = (
        differentiate_values(differentiate_values(u, box, axis), box, axis)
        for axis in range(axis_count)
    )
    return reduce(np.add, terms)


def solve_poisson(v: Array, box: Box) -> Array:
    """The nodal values of the solution of Δu = v that is zero on the boundary."""
    if box.dimension == 1:  # An inverse costs less than an eigendecomposition with so many nodes.
        return v @ _invert_second_derivative(v.shape[-1]).T * box.widths[0] ** 2
    forward, eigenvalues, backward = decompose_laplacian(v.shape[-box.dimension :], box.widths)
    return transform_axes(transform_axes(v, forward) / eigenvalues, backward)


def decompose_laplacian(
    shape: Sequence[int], widths: Array
) -> tuple[Sequence[Array], Array, Sequence[Array]]:
    """The matrices per axis into the eigenbasis, the eigenvalues, and the inverse matrices."""
    forward, eigenvalues, backward = zip(*map(_decompose_second_derivative, shape), strict=True)
    scaled = [values / width**2 for values, width in zip(eigenvalues, widths, strict=True)]
    return forward, reduce(np.add.outer, scaled), backward


def _build_interior_matrix(size: int) -> Array:
    derivative = build_derivative_matrix(size)
    return (derivative @ derivative)[1:-1, 1:-1]


@lru_cache(8)
def _invert_second_derivative(size: int) -> Array:
    return np.pad(np.linalg.inv(_build_interior_matrix(size)), 1)


@lru_cache(32)
def _decompose_second_derivative(size: int) -> tuple[Array, Array, Array]:
    eigenvalues, vectors = np.linalg.eig(_build_interior_matrix(size))
    forward = np.pad(np.linalg.inv(vectors.real), [(0, 0), (1, 1)])
    return forward, eigenvalues.real, np.pad(vectors.real, [(1, 1), (0, 0)])
