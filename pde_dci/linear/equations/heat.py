"""The absorption in a heat equation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

import numpy as np

from pde_dci._errors import Argument, ArgumentError
from pde_dci._types import Array
from pde_dci._validation import validate_rows
from pde_dci.linear.box import Box
from pde_dci.linear.equation import Equation, Known, evaluate_on_faces, values_of
from pde_dci.linear.spectral import chebyshev
from pde_dci.linear.spectral.laplacian import apply_laplacian, decompose_laplacian
from pde_dci.linear.spectral.modes import SingularSystem, build_cosine_modes, select_multi_indices


@dataclass(frozen=True)
class Heat(Equation):
    """∂u/∂t - D Δu = f u on an interval or a rectangle. Time is the last coordinate.

    Attributes:
        boundary: u on the boundary: a number, or a function of (n, d + 1) points in space and time.
        initial: u at the initial time, at (n, d) points in space. By default `boundary` gives it.
        diffusivity: D.

    Raises:
        ValueError: Unless `diffusivity` is a positive number.

    >>> Heat(boundary=1.0).singular_system(3).values.round(6)
    array([0.178545, 0.136036, 0.102774])
    """

    boundary: Known
    initial: Known | None = None
    diffusivity: float = 0.5

    dimensions = (2, 3)

    def __post_init__(self) -> None:
        if validate_rows(self.diffusivity, "diffusivity").size != 1 or not self.diffusivity > 0:
            raise ArgumentError(
                t"{Argument('diffusivity')} must be a positive number, not {self.diffusivity}."
            )

    @override
    def apply(self, u: Array, box: Box) -> Array:
        time_axis = box.dimension - 1
        laplacian = apply_laplacian(u, box, time_axis)
        return chebyshev.differentiate_values(u, box, time_axis) - self.diffusivity * laplacian

    @override
    def solve(self, v: Array, box: Box) -> Array:
        *space_shape, time_count = v.shape[-box.dimension :]
        forward, eigenvalues, backward = decompose_laplacian(space_shape, box.widths[:-1])
        # Each eigenvector of the Laplacian has an ordinary differential equation in time.
        derivative = chebyshev.build_derivative_matrix(time_count)[1:, 1:] / box.widths[-1]
        decay = self.diffusivity * eigenvalues.reshape(-1, 1, 1) * np.eye(time_count - 1)
        modal = chebyshev.transform_axes(v, [*forward, None])
        rhs = modal.reshape(-1, len(decay), time_count)[..., 1:].transpose(1, 2, 0)
        solutions = np.linalg.solve(derivative - decay, rhs).transpose(2, 0, 1)
        modal[..., 0], modal[..., 1:] = 0, solutions.reshape(modal[..., 1:].shape)
        return chebyshev.transform_axes(modal, [*backward, None])

    @override
    def given(self, box: Box, shape: Sequence[int]) -> Array:
        values = evaluate_on_faces(self.boundary, box, shape, box.dimension - 1)
        nodes = box.grid([*map(chebyshev.compute_nodes, shape[:-1]), np.zeros(1)])
        initial = (self.boundary, nodes) if self.initial is None else (self.initial, nodes[:, :-1])
        values[..., 0] = values_of(*initial, "initial value").reshape(shape[:-1])
        return values

    @override
    def spectrum(self, box: Box, count: int) -> SingularSystem:
        duration = box.widths[-1]

        def compute_rates(indices: Array) -> tuple[Array, Array]:
            """The decay rate μ, and the root of ν cos ν + μ sin ν that the last index selects."""
            wavenumbers = np.pi * indices[:, :-1] / box.widths[:-1]
            mu = duration * self.diffusivity * (wavenumbers**2).sum(axis=1)
            nu = np.pi * indices[:, -1]
            for _ in range(32):  # A contraction, with a factor of at most 1/π.
                nu = np.pi * indices[:, -1] - np.arctan2(nu, mu)
            return mu, nu

        indices = select_multi_indices(
            count, box.dimension, lambda k: np.hypot(*compute_rates(k)), start=1
        )
        mu, nu = compute_rates(indices)
        frequencies = np.column_stack([np.pi * indices[:, :-1], nu])
        amplitudes = np.sqrt(np.prod(2 / box.widths) / (1 - np.sin(2 * nu) / (2 * nu)))
        phases = np.full_like(frequencies, -np.pi / 2)
        left = build_cosine_modes(frequencies, phases, amplitudes)
        phases[:, -1] += np.arctan2(nu, mu)
        right = build_cosine_modes(frequencies, phases, amplitudes)
        return SingularSystem(box, duration / np.hypot(mu, nu), right, left)
