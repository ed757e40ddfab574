"""Darcy flow through a log-normal permeability with 100 Karhunen–Loève modes.

From Butler and Dorio's talk "Consistent parameter distributions in high-dimensional spaces". The
talk gives no covariance, so this project chose one.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy import stats
from ufl import Coefficient, Form, dot, exp, grad, pi

import pde_dci as dci
from pde_dci import fem, fields
from pde_dci._limits import MAX_DARCY_LEVEL
from pde_dci._validation import validate_integer

SENSORS = ((0.0540, 0.5487), (0.8726, 0.8518), (0.3748, 0.0505))
# (mean, standard deviation). The first pair is the talk's, and this project chose the others.
OBSERVED_MOMENTS = ((0.7, 0.01), (0.12, 0.03), (0.48, 0.06))


def darcy(cells: int = 40, outputs: int = 1) -> dci.Problem:
    """Return the flow problem: 100 standard normal parameters, and local mean pressures as outputs.

    Args:
        cells: The number of bilinear elements per side of the unit square.
        outputs: The number of sensors, from 1 to 3.

    Raises:
        ValueError: A count is not an integer within its limits.

    >>> darcy(cells=20, outputs=3).model([0.0] * 100).round(3).tolist()
    [[0.714, 0.126, 0.477]]
    """
    outputs = validate_integer(outputs, "outputs", maximum=len(SENSORS))

    def refine_model(factor: float = 1, degree: int = 1, **options: Any) -> dci.Model:
        mesh = fem.unit_square(np.rint(cells * factor), shape="quadrilateral")
        return build_model(mesh, degree, outputs, **options)

    def build_mesh_sequence(levels: Sequence[int] = ()) -> dict[int, dci.Model]:
        cell_counts = levels or [max(2, cells // factor) for factor in (8, 4, 2, 1)]
        return {
            n: refine_model(validate_integer(n, "A level", maximum=MAX_DARCY_LEVEL) / cells)
            for n in cell_counts
        }

    observed = [stats.norm(*moments) for moments in OBSERVED_MOMENTS[:outputs]]
    return dci.Problem(
        build_model(fem.unit_square(cells, shape="quadrilateral"), outputs=outputs),
        expand_log_permeability().distribution,
        observed if outputs > 1 else observed[0],
        refine=refine_model,
        approximations=build_mesh_sequence,
    )


@cache
def expand_log_permeability() -> fields.Series:
    """The Karhunen–Loève series of ln K, which is independent of the mesh."""
    return fields.karhunen_loeve(fields.exponential(0.2, variance=4), [(0, 1)] * 2, modes=100)


def build_model(mesh: fem.Mesh, degree: int = 1, outputs: int = 1, **options: Any) -> fem.PDEModel:
    """The map from the coefficients of the modes to the first `outputs` pressures."""
    u, v = mesh.functions(degree)
    permeability = exp(fem.random_field(expand_log_permeability(), mesh, "mode", degree))

    # -∇·(K ∇u) = 0, u = 1 at the inlet, u = 0 at the outlet, and no flow through the other sides
    a = permeability * dot(grad(u), grad(v)) * mesh.dx(degree=2 * degree + 1)
    sensors = dict(list(build_sensor_forms(mesh, u).items())[:outputs])
    return fem.PDEModel(a == 0, u, dirichlet={"left": 1, "right": 0}, outputs=sensors, **options)


def build_sensor_forms(mesh: fem.Mesh, u: Coefficient) -> dict[str, Form]:
    """The pressure `u`, integrated against a narrow Gaussian about each sensor."""
    x, y = mesh.x
    return {
        f"q{i}": 100 / pi * exp(-100 * ((x - x0) ** 2 + (y - y0) ** 2)) * u * mesh.dx(degree=5)
        for i, (x0, y0) in enumerate(SENSORS, start=1)
    }
