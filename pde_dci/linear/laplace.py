"""The base class of equations whose linear operator is the Laplacian."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

import numpy as np

from pde_dci._types import Array
from pde_dci.linear.box import Box
from pde_dci.linear.equation import Equation, Known, evaluate_on_faces
from pde_dci.linear.spectral.laplacian import apply_laplacian, solve_poisson
from pde_dci.linear.spectral.modes import SingularSystem, build_cosine_modes, select_multi_indices


@dataclass(frozen=True)
class Poisson(Equation):
    """An equation with L = Δ, and u = `boundary` on the boundary."""

    boundary: Known

    @override
    def apply(self, u: Array, box: Box) -> Array:
        return apply_laplacian(u, box, box.dimension)

    @override
    def solve(self, v: Array, box: Box) -> Array:
        return solve_poisson(v, box)

    @override
    def given(self, box: Box, shape: Sequence[int]) -> Array:
        return evaluate_on_faces(self.boundary, box, shape, box.dimension)

    @override
    def spectrum(self, box: Box, count: int) -> SingularSystem:
        def compute_eigenvalues(indices: Array) -> Array:
            return np.sum((np.pi * indices / box.widths) ** 2, axis=1)

        indices = select_multi_indices(count, box.dimension, compute_eigenvalues, start=1)
        amplitude = np.sqrt(np.prod(2 / box.widths))
        right = build_cosine_modes(np.pi * indices, -np.pi / 2, amplitude)
        left = build_cosine_modes(np.pi * indices, -np.pi / 2, -amplitude)
        return SingularSystem(box, 1 / compute_eigenvalues(indices), right, left)
