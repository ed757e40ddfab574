"""The interface of an equation, which the built-in equations and a user's subclass implement."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike

from pde_dci._limits import MAX_SINGULAR_VALUES
from pde_dci._types import Array
from pde_dci._validation import validate_integer, validate_rows
from pde_dci.linear.box import Box
from pde_dci.linear.spectral.chebyshev import compute_nodes
from pde_dci.linear.spectral.modes import SingularSystem

# A number, or a function from (n, d) points to (n,) values.
type Known = float | Callable[[Array], ArrayLike]


class Field(Protocol):
    """Draws of u, v = Lu and ∂u/∂x_axis. Each method maps (m, d) points to (draws, m) values."""

    box: Box

    def u(self, points: Array) -> Array: ...

    def v(self, points: Array) -> Array: ...

    def slope(self, points: Array, axis: int) -> Array: ...


@dataclass(frozen=True)
class Equation(ABC):
    """An equation whose coefficient follows from v = Lu, where u = Kv + g̃ and L is linear.

    In an array of nodal values, the last d axes run over ascending Chebyshev–Lobatto nodes.

    Attributes:
        domain: One (low, high) pair per axis. By default the unit box.
        dimensions: The supported numbers of coordinates.
        local: Whether K acts pointwise, so that each subdomain is an independent problem.
        obstacle: Why f can be undetermined at a point, for use in messages.
    """

    domain: ArrayLike | None = field(default=None, kw_only=True)

    dimensions: ClassVar[Sequence[int]] = (1, 2, 3)
    local: ClassVar[bool] = False
    obstacle: ClassVar[str] = "u is too near zero there"

    @abstractmethod
    def apply(self, u: Array, box: Box) -> Array:
        """Return Lu, for nodal values `u` on `box`."""

    @abstractmethod
    def solve(self, v: Array, box: Box) -> Array:
        """Return Kv, which has zero boundary values, for nodal values `v` on `box`."""

    @abstractmethod
    def given(self, box: Box, shape: Sequence[int]) -> Array:
        """Return nodal values of this `shape` on `box`: u where prescribed, anything elsewhere."""

    def extend(self, u: Array, box: Box) -> Array:
        """Return the solution of Lg = 0 on `box` with the boundary values of the nodal `u`."""
        return u - self.solve(self.apply(u, box), box)

    def coefficient(self, field: Field, points: Array) -> Array:
        """Return f as (draws, m), with NaN where it is undefined. By default Lu = f u.

        Args:
            field: The draws, with methods `u(points)`, `v(points)` and `slope(points, axis)`.
            points: (m, d).
        """
        return field.v(points) / field.u(points)

    def divisor(self, field: Field, points: Array) -> Array:
        """Return the denominator of f, as (draws, m), for the draws `field` at `points`."""
        return field.u(points)

    def spectrum(self, box: Box, count: int) -> SingularSystem:
        """Return the first `count` terms of K's singular system on `box`.

        Raises:
            ValueError: Unless a subclass implements it.
        """
        raise ValueError(f"{type(self).__name__} has no singular system. Use another prior.")

    def box(self, dimension: int | None = None) -> Box:
        """Return the domain. The default one has this `dimension`, or the lowest supported.

        Raises:
            ValueError: If the domain is invalid, or its dimension is different or unsupported.
        """
        default = [(0, 1)] * (dimension or self.dimensions[0])
        box = Box.of(default if self.domain is None else self.domain)
        if dimension not in (None, box.dimension):
            raise ValueError(f"The points have {dimension} coordinates, but the domain is {box}.")
        if box.dimension not in self.dimensions:
            supported = " or ".join(map(str, self.dimensions))
            raise ValueError(
                f"{type(self).__name__} takes points with {supported} coordinates, one row per "
                f"point, not {box.dimension}."
            )
        return box

    def singular_system(self, count: int) -> SingularSystem:
        """Return the `count` largest singular values of K on the domain, with their functions.

        Raises:
            ValueError: If `count` is not from 1 to 10⁵, or the equation has no `spectrum`.
        """
        count = validate_integer(count, "count", maximum=MAX_SINGULAR_VALUES)
        return self.spectrum(self.box(), count)


def values_of(known: Known, points: Array, name: str, *, finite: bool = True) -> Array:
    """The (n,) values of a number or a user's function, which error messages call `name`."""
    result = known(points) if callable(known) else known
    values = validate_rows(result, f"The {name}", finite=False).ravel()
    if len(values) != 1 and not (callable(known) and len(values) == len(points)):
        origin = (
            f"For {len(points):,} points it returned" if callable(known) else "It is an array of"
        )
        raise ValueError(
            f"The {name} must be a number, or a function from (n, {points.shape[1]}) points to "
            f"(n,) values. {origin} {len(values):,} values."
        )
    if finite and not np.isfinite(values).all():
        location = points[np.isfinite(values).argmin()].tolist()
        raise ValueError(f"The {name} is NaN or infinite at {location}. Define it there.")
    return np.broadcast_to(values, len(points))


def evaluate_on_faces(boundary: Known, box: Box, shape: Sequence[int], axis_count: int) -> Array:
    """Nodal values: `boundary` on the faces normal to the first `axis_count` axes, else 0."""
    is_on_face = np.ones(shape, bool)
    is_on_face[(slice(1, -1),) * axis_count] = False
    points = box.grid([compute_nodes(size) for size in shape])
    values = np.zeros(shape)
    values[is_on_face] = values_of(boundary, points[is_on_face.ravel()], "boundary value")
    return values
