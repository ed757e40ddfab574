"""The potential of a steady Schrödinger equation."""

from dataclasses import dataclass
from typing import override

from pde_dci._types import Array
from pde_dci.linear.equation import Field
from pde_dci.linear.laplace import Poisson


@dataclass(frozen=True)
class Schrodinger(Poisson):
    """½Δu = f u in a box of 1 to 3 dimensions, with u = `boundary` on its boundary.

    Attributes:
        boundary: A number, or a function from (n, d) points to (n,) values.

    >>> Schrodinger(boundary=1.0, domain=[(0, 1), (0, 1)]).singular_system(3).values.round(4)
    array([0.0507, 0.0203, 0.0203])
    """

    @override
    def coefficient(self, field: Field, points: Array) -> Array:
        return field.v(points) / (2 * field.u(points))
