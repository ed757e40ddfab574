"""The rate of exponential growth or decay."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

import numpy as np

from pde_dci._types import Array
from pde_dci.linear.box import Box
from pde_dci.linear.equation import Equation, Known, values_of
from pde_dci.linear.spectral.chebyshev import build_derivative_matrix, differentiate_values
from pde_dci.linear.spectral.modes import SingularSystem, build_cosine_modes


@dataclass(frozen=True)
class Volterra(Equation):
    """u′ = f u on an interval, with u = `initial` at its lower end.

    >>> Volterra(initial=1.0).singular_system(2).values.round(4)
    array([0.6366, 0.2122])
    """

    initial: Known

    dimensions = (1,)

    @override
    def apply(self, u: Array, box: Box) -> Array:
        return differentiate_values(u, box, 0)

    @override
    def solve(self, v: Array, box: Box) -> Array:
        integral = np.pad(np.linalg.inv(build_derivative_matrix(v.shape[-1])[1:, 1:]), (1, 0))
        return v @ integral.T * box.widths[0]

    @override
    def given(self, box: Box, shape: Sequence[int]) -> Array:
        return np.full(shape, values_of(self.initial, box.low[None], "initial value")[0])

    @override
    def spectrum(self, box: Box, count: int) -> SingularSystem:
        frequencies = np.pi * (np.arange(count)[:, None] + 0.5)
        amplitude = np.sqrt(2 / box.widths[0])
        right = build_cosine_modes(frequencies, 0, amplitude)
        left = build_cosine_modes(frequencies, -np.pi / 2, amplitude)
        return SingularSystem(box, box.widths[0] / frequencies[:, 0], right, left)
