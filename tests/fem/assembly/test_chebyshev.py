import numpy as np
import pytest
from scipy import sparse
from ufl import cos, cosh, exp, ln, sin, sqrt

from pde_dci import fem
from pde_dci.fem.assembly.ball_arithmetic import bound_modulus
from pde_dci.fem.assembly.chebyshev import ChebyshevLoad, minimize_axes
from pde_dci.fem.forms.formulas import Formula, expand_scalar
from pde_dci.fem.forms.integrals import extract_integrals
from pde_dci.fem.forms.points import create_quadrature

SOURCES = {
    "waves": (lambda x, y, p: sin(3 * p * x) * cos(p * y), True),
    "slanted": (lambda x, y, p: cosh(p * x - y) ** 2, True),
    "rational": (lambda x, y, p: 1 / (3 + p * x) + (4 + p * y) ** -2, True),
    "roots": (lambda x, y, p: sqrt(3 + p * x) * ln(4 + p + y) + (2 + x) ** p, True),
    "spike": (lambda x, y, p: 1 + exp(-1e4 * (x - p) ** 2), False),
    "pole": (lambda x, y, p: 1 + 1e-9 / (1e-6 + (x - p) ** 2), False),
    "kink": (lambda x, y, p: abs(x - p), False),
    "decaying": (lambda x, y, p: exp(-(30 + p) * x), False),
}


@pytest.mark.parametrize("name", SOURCES)
def test_loads_are_exact_and_smooth_ones_skip_the_points(create_mesh, name):
    source, is_smooth = SOURCES[name]
    mesh = create_mesh(14)
    (p,) = fem.parameters(mesh, "p")
    points, weights = create_quadrature(extract_integrals(1 * mesh.dx(degree=4))[0], mesh)
    expression = minimize_axes(expand_scalar(source(*mesh.x, p)), points, {p})
    matrix = sparse.random_array(
        (40, len(points)), density=0.01, rng=0, format="csr"
    ) @ sparse.diags_array(weights)
    direct_counts = []

    def assemble_directly(values):
        direct_counts.append(values[p].size)
        return matrix @ expression(values)

    values = {p: np.random.default_rng(0).uniform(0, 1, (1, 50))}
    loads = ChebyshevLoad(expression, matrix, assemble_directly)(values)
    assert np.all(
        abs(loads - matrix @ expression(values)) <= 1e-12 * (matrix @ abs(expression(values)))
    )
    assert sum(direct_counts) == (0 if is_smooth else 50)


@pytest.mark.parametrize("name", sorted(SOURCES.keys() - {"kink"}))
def test_balls_bound_a_formula_on_its_discs(name):
    mesh = fem.unit_square(1)
    formula = Formula(expand_scalar(SOURCES[name][0](*mesh.x, *fem.parameters(mesh, "p"))))
    rng = np.random.default_rng(0)
    centers, radii = rng.uniform(0, 1, (2, len(formula.leaves), 500))
    radii *= 10 ** rng.uniform(-3, 0.5, 500)
    circles = centers[:, None] + radii[:, None] * np.exp(
        2j * np.pi * rng.random((len(radii), 200, 1))
    )
    bounds = bound_modulus(formula, list(zip(centers, radii, strict=True)))
    is_bounded = np.isfinite(bounds)
    assert is_bounded.sum() > 100
    assert np.all(abs(formula(circles)).max(axis=0)[is_bounded] <= bounds[is_bounded] * (1 + 1e-12))
