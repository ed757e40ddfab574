"""Anisotropic diffusion with a manufactured solution.

Section 8.2 of Butler, Wildey and Zhang, "L^p convergence of approximate maps and probability
densities for forward and inverse problems in uncertainty quantification".
"""

from typing import Any

import numpy as np
from scipy import stats
from ufl import as_matrix, cos, div, dot, exp, grad, pi, sin
from ufl.core.expr import Expr

import pde_dci as dci
from pde_dci import fem
from pde_dci._types import Array


def diffusion(cells: int = 50, degree: int = 1) -> dci.Problem:
    """Return the diffusion problem on the unit square: two parameters, one output, a closed form.

    Args:
        cells: The number of squares per side. Each is split into two triangles.
        degree: The degree of the Lagrange elements.

    Raises:
        ValueError: `cells` or `degree` is not an integer within its limits.

    >>> problem = diffusion(cells=20, degree=2)
    >>> problem.model([[0.3, -0.2]]).round(5), problem.exact([[0.3, -0.2]]).round(5)
    (array([[0.43085]]), array([[0.43085]]))
    """

    def refine_model(factor: float = 1, degree: int = degree, **options: Any) -> dci.Model:
        return build_model(fem.unit_square(np.rint(cells * factor)), degree, **options)

    model = build_model(fem.unit_square(cells), degree)
    initial = dci.Independent(lambda1=stats.norm(0, 0.1), lambda2=stats.norm(0, 0.1))
    return dci.Problem(model, initial, stats.norm(0.3, 0.1), compute_exact_output, refine_model)


def build_model(mesh: fem.Mesh, degree: int = 1, **options: Any) -> fem.PDEModel:
    """The mean of the finite-element solution over [0.4, 0.6]²."""
    u, v = mesh.functions(degree)
    lambda1, lambda2 = fem.parameters(mesh, "lambda1", "lambda2")
    conductivity = as_matrix([[exp(lambda1), 0], [0, exp(lambda2)]])
    flux = conductivity * grad(build_exact_solution(mesh, lambda1, lambda2))

    # -∇·(A ∇u) = f, u = 0 on the left; f and the other sides' fluxes are the exact solution's
    a = dot(conductivity * grad(u), grad(v)) * mesh.dx
    L = -div(flux) * v * mesh.dx + dot(flux, mesh.normal) * v * mesh.ds
    mean = fem.average(u, box=[(0.4, 0.6), (0.4, 0.6)])
    return fem.PDEModel(a == L, u, dirichlet={"left": 0}, outputs={"q": mean}, **options)


def build_exact_solution(mesh: fem.Mesh, lambda1: Expr, lambda2: Expr) -> Expr:
    x, y = mesh.x
    return sin(lambda1 * pi * x) * cos(lambda2 * pi * y)


def compute_exact_output(parameters: Array) -> Array:
    """The mean of the manufactured solution over [0.4, 0.6]², in a form without 0/0."""
    lambda1, lambda2 = np.atleast_2d(parameters).T
    x_mean = np.sin(np.pi * lambda1 / 2) * np.sinc(lambda1 / 10)
    y_mean = np.cos(np.pi * lambda2 / 2) * np.sinc(lambda2 / 10)
    return (x_mean * y_mean)[:, None]
