"""Regression, as the simplest equation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

import numpy as np

from pde_dci._types import Array
from pde_dci.linear.box import Box
from pde_dci.linear.equation import Equation, Field
from pde_dci.linear.spectral.modes import SingularSystem, build_cosine_modes, select_multi_indices


@dataclass(frozen=True)
class Direct(Equation):
    """u = f: the function itself is measured. Its singular functions are taken to be cosines.

    >>> Direct().singular_system(2).right([0.0]).round(3)
    array([[1.   , 1.414]])
    """

    local = True

    @override
    def apply(self, u: Array, box: Box) -> Array:
        return u

    @override
    def solve(self, v: Array, box: Box) -> Array:
        return v

    @override
    def given(self, box: Box, shape: Sequence[int]) -> Array:
        return np.zeros(shape)

    @override
    def coefficient(self, field: Field, points: Array) -> Array:
        return field.u(points)

    @override
    def spectrum(self, box: Box, count: int) -> SingularSystem:
        indices = select_multi_indices(
            count, box.dimension, lambda k: ((k / box.widths) ** 2).sum(axis=1), start=0
        )
        amplitudes = np.sqrt(np.prod(np.where(indices, 2, 1) / box.widths, axis=1))
        cosines = build_cosine_modes(np.pi * indices, 0, amplitudes)
        return SingularSystem(box, np.ones(count), cosines, cosines)
