"""A conductivity on a disc, from noisy values of the potential at random points.

The problem of Giordano and Nickl, Inverse Problems (2020), with the truth, noise and prior of
the first author's public experiments.
"""

from functools import cache
from typing import Any

import dolfinx
import numpy as np
from ufl import dot, grad
from ufl.core.expr import Expr

import pde_dci as dci
from pde_dci import fem, fields
from pde_dci._limits import (
    MAX_CONDUCTIVITY_MEASUREMENTS,
    MAX_CONDUCTIVITY_RINGS,
    MIN_CONDUCTIVITY_RINGS,
)
from pde_dci._types import Array, Seed
from pde_dci._validation import require_positive, validate_integer
from pde_dci.parallel import shared_seed

RADIUS = np.pi**-0.5  # The area is 1.
FLOOR = 0.1


def conductivity(
    measurements: int = 1000,
    noise: float = 0.001,
    rng: Seed = 0,
    *,
    prior: fields.Series | None = None,
    rings: int = 10,
) -> dci.Posterior:
    """Return the posterior of F, where the conductivity is Φ(F) = 0.1 + 0.9 exp(F).

    Args:
        measurements: The number of points, which are uniform on the disc.
        noise: The standard deviation of each measurement.
        rng: The seed of the points and the noise.
        prior: The series of F; by default `build_laplacian_prior()`.
        rings: The resolution of the mesh. The data come from 48 rings and the true conductivity.

    Raises:
        ValueError: A count is not an integer within its limits, or `noise` is not positive.

    >>> posterior = conductivity(measurements=50)
    >>> posterior.dimension, posterior.data.shape
    (71, (50,))
    """
    size = validate_integer(measurements, "measurements", maximum=MAX_CONDUCTIVITY_MEASUREMENTS)
    require_positive(noise, "noise", "a positive standard deviation")
    rings = validate_integer(
        rings, "rings", minimum=MIN_CONDUCTIVITY_RINGS, maximum=MAX_CONDUCTIVITY_RINGS
    )
    generator = np.random.default_rng(shared_seed(rng))
    points = map_to_disc(*generator.random((2, size)))
    data = evaluate_true_potential(points) + noise * generator.normal(size=size)

    mesh, prior = fem.disc(rings, RADIUS), prior or build_laplacian_prior()
    f = apply_link(fem.random_field(prior, mesh, "mode", degree=2))
    return dci.Posterior(build_model(mesh, f, points), prior.distribution, data, noise)


def build_model(mesh: fem.Mesh, f: Expr, points: Array) -> fem.PDEModel:
    """The map from the parameters of the conductivity `f` to the potential at `points`."""
    u, v = mesh.functions(degree=2)
    # ∇·(f ∇u) = 1, with u = 0 on the boundary
    equation = f * dot(grad(u), grad(v)) * mesh.dx(degree=4) == -v * mesh.dx(degree=4)
    return fem.PDEModel(equation, u, dirichlet={"boundary": 0}, outputs={"u": fem.probe(u, points)})


def map_to_disc(area_fractions: Array, turns: Array) -> Array:
    """(n, 2) points, from their squared relative radii and their angles in turns."""
    # The factor 0.995 keeps the points inside a coarse mesh, which only approximates the circle.
    z = 0.995 * RADIUS * np.sqrt(area_fractions) * np.exp(2j * np.pi * turns)
    return np.column_stack([z.real, z.imag])


def apply_link(field: Any) -> Any:
    """Φ, of a UFL expression or an array."""
    return fem.positive(field, FLOOR)


@cache
def build_laplacian_prior(regularity: float = 1.25, modes: int = 71) -> fields.Series:
    """Variances λ^-regularity; by default for the 71 eigenvalues λ below 1000."""
    return fem.laplacian_series(fem.disc(24, RADIUS), modes, regularity)


def evaluate_true_conductivity(x: Any, y: Any) -> Any:
    """1 plus four Gaussian bumps, at UFL coordinates or arrays."""
    exponents = [(10 * x - a) ** 2 + (10 * y - b) ** 2 for a in (-2.5, 2.5) for b in (-2.5, 2.5)]
    return 1 + sum(fem.positive(-exponent) for exponent in exponents)


def evaluate_true_potential(points: Array) -> Array:
    return fem.measure(fem.probe(_solve_true_potential(), points))


@cache
def _solve_true_potential() -> dolfinx.fem.Function:
    mesh = fem.disc(48, RADIUS)
    (scale,) = fem.parameters(mesh, "scale")  # A PDEModel needs at least one parameter.
    f = scale * evaluate_true_conductivity(*mesh.x)
    return build_model(mesh, f, np.zeros((1, 2))).solution([1.0])
