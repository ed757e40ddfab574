"""The conductivity in Darcy's equation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import override

import numpy as np
from numpy.typing import ArrayLike

from pde_dci._errors import Argument, ArgumentError
from pde_dci._types import Array
from pde_dci.linear.box import Box
from pde_dci.linear.equation import Field, Known, values_of
from pde_dci.linear.laplace import Poisson

_SIDES = {"left": (0, 0), "right": (0, -1), "bottom": (1, 0), "top": (1, -1)}  # (axis, index)
_GRID_SHAPES = {1: (1025, 1), 2: (97, 97)}
_LAPLACIAN_LENGTH = 0.05  # Relative to the shortest side: makes Δu comparable with ∇u.
_INFLOW = Argument("inflow")


@dataclass(frozen=True)
class Darcy(Poisson):
    """∇·(f ∇u) = source on an interval or a rectangle.

    Given u, this is a transport equation for f along the streamlines. A streamline that ends at an
    extremum of u needs no boundary value of f; one that crosses the domain needs f at one end.

    Attributes:
        boundary: u on the boundary: a number, or a function from (n, d) points to (n,) values.
        source: The right-hand side, in the same form.
        inflow: f on the boundary where the flow enters, or else where it leaves: a dict from
            "left", "right", "bottom" or "top" to a number or a function, or one function that is
            NaN wherever f is unknown.

    Raises:
        ValueError: If `inflow` has another form.

    >>> equation = Darcy(boundary=lambda x: 1 - x[:, 0], source=0.0, inflow={"left": 2.0})
    """

    source: Known
    inflow: Mapping[str, Known] | Callable[[Array], ArrayLike] | None = None

    dimensions = (1, 2)
    obstacle = (
        "∇u and Δu are both too near zero there, or its streamline starts where f is not given "
        "(see inflow)"
    )

    def __post_init__(self) -> None:
        is_by_side = isinstance(self.inflow, Mapping) and set(self.inflow) <= set(_SIDES)
        if not (is_by_side or self.inflow is None or callable(self.inflow)):
            raise ArgumentError(
                t"{_INFLOW} must be a function, or map sides ({', '.join(_SIDES)}) to values of "
                t"f, not {self.inflow!r}."
            )

    @override
    def coefficient(self, field: Field, points: Array) -> Array:
        # Deferred, since no other equation needs these slow imports.
        from scipy.ndimage import map_coordinates

        from pde_dci.linear.equations.transport import solve_transport

        box, shape = field.box, _GRID_SHAPES[field.box.dimension]
        nodes = box.grid([np.linspace(0, 1, size) for size in shape[: box.dimension]])
        source = values_of(self.source, nodes, "source").reshape(shape)
        inflow = self._evaluate_inflow(box, nodes.reshape(*shape, -1))
        u, v = field.u(nodes).reshape(-1, *shape), field.v(nodes).reshape(-1, *shape)
        gradients, spacings = np.zeros((len(u), 2, *shape)), np.ones(2)
        for axis, width in enumerate(box.widths):
            gradients[:, axis] = field.slope(nodes, axis).reshape(u.shape)
            spacings[axis] = width / (shape[axis] - 1)
        draws = zip(u, gradients, v, strict=True)
        solutions = (solve_transport(*draw, source, inflow, spacings) for draw in draws)
        indices = np.pad(box.unit(points), [(0, 0), (0, 2 - box.dimension)]) * np.subtract(shape, 1)
        return np.array([map_coordinates(f, indices.T, order=1, mode="nearest") for f in solutions])

    @override
    def divisor(self, field: Field, points: Array) -> Array:
        gradient = [field.slope(points, axis) for axis in range(field.box.dimension)]
        scaled_laplacian = _LAPLACIAN_LENGTH * field.box.widths.min() * field.v(points)
        return np.linalg.norm([*gradient, scaled_laplacian], axis=0)

    def _evaluate_inflow(self, box: Box, nodes: Array) -> Array:
        """f at the (nx, ny, d) nodes, with NaN where it is not prescribed."""
        inflow = np.full(nodes.shape[:2], np.nan)
        sides = list(_SIDES)[: 2 * box.dimension]
        by_side = dict.fromkeys(sides, self.inflow) if callable(self.inflow) else self.inflow or {}
        for side, function in by_side.items():
            if side not in sides:
                raise ArgumentError(t"An interval has no {side} side. Set {_INFLOW} left or right.")
            axis, index = _SIDES[side]
            values = values_of(function, nodes.swapaxes(0, axis)[index], "inflow", finite=False)
            if (values <= 0).any() or np.isinf(values).any():
                raise ArgumentError(t"{_INFLOW} must be finite and positive on the {side} side.")
            np.copyto(inflow.swapaxes(0, axis)[index], values, where=~np.isnan(values))
        return inflow
