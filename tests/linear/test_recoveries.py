"""Recoveries from data that DOLFINx computes independently of the package."""

import numpy as np
import pytest

from pde_dci import linear

pytest.importorskip("dolfinx")


def solve_with_dolfinx(domain, build_form, is_dirichlet, g, cells=48):
    """The nodes of quadratic elements, and the solution there.

    `build_form(x, u, v)` returns the weak form's two sides; u = g where `is_dirichlet(x)`.
    """
    import ufl
    from dolfinx import fem, mesh
    from mpi4py import MPI
    from scipy.sparse.linalg import spsolve

    if len(domain) == 1:
        grid = mesh.create_interval(MPI.COMM_SELF, 1000, domain[0])
    else:
        grid = mesh.create_rectangle(MPI.COMM_SELF, np.transpose(domain), [cells, cells])
    space = fem.functionspace(grid, ("Lagrange", 2))
    x = space.tabulate_dof_coordinates()[:, : len(domain)]
    a, load = build_form(
        ufl.SpatialCoordinate(grid), ufl.TrialFunction(space), ufl.TestFunction(space)
    )
    matrix = fem.assemble_matrix(fem.form(a * ufl.dx)).to_scipy().tocsr()
    is_free = ~is_dirichlet(np.isclose(x[..., None], domain))
    u = np.where(is_free, 0.0, g(x))
    rhs = (0 if load is None else fem.assemble_vector(fem.form(load * ufl.dx)).array) - matrix @ u
    u[is_free] = spsolve(matrix[is_free][:, is_free].tocsc(), rhs[is_free])
    return x, u


def is_on_any_side(is_on_side):
    return is_on_side.any(axis=(1, 2))


def assert_recovery(equation, x, u, f, noise, tolerance):
    """Over several data sets, the error is small and the 95% bands cover f."""
    points = equation.box(x.shape[1]).centres([100] if x.shape[1] == 1 else [12, 12])
    errors, is_covered, expected = [], [], f(points.T)
    for seed in range(6):
        rng = np.random.default_rng(seed)
        rows = rng.integers(len(x), size=4000)
        y = u[rows] + noise * rng.standard_normal(4000)
        fit = linear.fit(equation, x[rows], y, None if seed % 2 else noise)
        lower, upper = fit.band(points, n=100)
        errors.append(np.linalg.norm(fit.mean(points) - expected) / np.linalg.norm(expected))
        is_covered.append((lower <= expected) & (expected <= upper))
        assert fit.noise == pytest.approx(noise, rel=0.05)
    assert np.mean(errors) < tolerance
    assert np.mean(is_covered) > 0.85


def compute_oscillating_boundary(points):
    x, y = points.T
    return 3 + x * y**2 + 2 * y * np.sin(2 * np.pi * x) + x * np.cos(3 * np.pi * y)


def compute_bump(x):
    return 1 + 0.3 * x[0] + 1 / (1 + 8 * (x[0] - 0.6) ** 2 + 8 * (x[len(x) - 1] - 0.5) ** 2)


def multiply_gradients(u, v):
    import ufl

    return ufl.dot(ufl.grad(u), ufl.grad(v))


@pytest.mark.parametrize(
    ("domain", "g"),
    [
        ([(-1.0, 1.5)], lambda x: 2 + x[:, 0]),
        ([(0.0, 1.0), (0.0, 1.0)], compute_oscillating_boundary),
        ([(-0.5, 1.5), (0.0, 1.0)], lambda x: 2 + np.abs(x[:, 0] - 0.5)),
    ],
)
def test_schrodinger(domain, g):
    def build_form(x, u, v):
        return multiply_gradients(u, v) / 2 + compute_bump(x) * u * v, None

    data = solve_with_dolfinx(domain, build_form, is_on_any_side, g)
    assert_recovery(linear.Schrodinger(g, domain=domain), *data, compute_bump, 0.003, 0.05)


def test_heat():
    def build_form(x, u, v):
        return u.dx(1) * v + 0.3 * u.dx(0) * v.dx(0) - compute_bump(x) * u * v, None

    def compute_boundary(x):
        return 1 + x[:, 0] * (1 + x[:, 1])

    domain = [(0.0, 1.0), (0.0, 0.8)]
    data = solve_with_dolfinx(
        domain, build_form, lambda on: on[:, 0].any(axis=1) | on[:, 1, 0], compute_boundary
    )
    equation = linear.Heat(
        compute_boundary, initial=lambda x: 1 + x[:, 0], diffusivity=0.3, domain=domain
    )
    assert_recovery(equation, *data, compute_bump, 0.003, 0.03)


def test_volterra():
    def build_form(x, u, v):
        return (u.dx(0) - compute_bump(x) * u) * (v.dx(0) - compute_bump(x) * v), None

    data = solve_with_dolfinx([(0.0, 1.5)], build_form, lambda on: on[:, 0, 0], lambda x: 2.0)
    assert_recovery(linear.Volterra(2.0, domain=[(0, 1.5)]), *data, compute_bump, 0.02, 0.02)


@pytest.mark.parametrize(
    ("dimension", "source", "slope", "side"),
    [
        (1, 0.0, 1, "left"),
        (1, 0.5, -1, "left"),
        (1, -8.0, 0, None),
        (2, 8.0, 0, None),
        (2, 0.0, -1, "all"),
    ],
)
def test_darcy(dimension, source, slope, side):
    def build_form(x, u, v):
        return compute_bump(x) * multiply_gradients(u, v), -source * v if source else None

    def compute_boundary(x):
        return slope * x[:, 0]

    def compute_f(x):
        return compute_bump(x.T)

    inflow = {"left": {"left": compute_f}, "all": compute_f, None: None}[side]
    data = solve_with_dolfinx(
        [(0.0, 1.0)] * dimension, build_form, is_on_any_side, compute_boundary
    )
    assert_recovery(
        linear.Darcy(compute_boundary, source, inflow), *data, compute_bump, 0.001, 0.03
    )
