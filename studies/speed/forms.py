"""The problems that solves.py times. Most are `LinearForms`."""

import itertools
from collections.abc import Callable
from typing import Any

import basix.ufl
import dolfinx
import numpy as np
import ufl
from dolfinx.fem.petsc import LinearProblem, NonlinearProblem
from loops import PETSC_PREFIXES, LinearForms, PetscOptions, Solve, build_linear_loop
from mpi4py import MPI
from scipy import sparse, spatial
from ufl import cos, div, dot, exp, grad, inner, pi, sin, sym

from pde_dci import fem
from pde_dci.benchmarks.pde.aristoff_bangerth import POINTS, create_coefficient, create_mesh


def build_diffusion_loop(cells: int, options: PetscOptions) -> Solve:
    mesh = fem.unit_square(cells, regions={"box": lambda x: (abs(x - 0.5) < 0.1).all(axis=0)})
    (u, v), (x, y) = mesh.functions(), mesh.x
    parameters = lambda1, lambda2 = fem.parameters(mesh, "lambda1", "lambda2")
    conductivity = ufl.as_matrix([[exp(lambda1), 0], [0, exp(lambda2)]])
    flux = conductivity * grad(sin(lambda1 * pi * x) * cos(lambda2 * pi * y))
    a = dot(conductivity * grad(u), grad(v)) * ufl.dx
    L = -div(flux) * v * ufl.dx + dot(flux, mesh.normal) * v * ufl.ds
    return build_linear_loop(
        LinearForms(a, L, u, "left", parameters, [25 * u * mesh.dx("box")]), options
    )


def create_unstructured_square(cells_per_side: int) -> fem.Mesh:
    """An unstructured mesh of the unit square."""
    points = np.array(list(itertools.product(np.linspace(0, 1, cells_per_side + 1), repeat=2)))
    is_interior = (abs(points - 0.5) < 0.5 - 1e-9).all(axis=1)
    points[is_interior] += (
        np.random.default_rng(0).uniform(-0.35, 0.35, (is_interior.sum(), 2)) / cells_per_side
    )
    element = ufl.Mesh(basix.ufl.element("Lagrange", "triangle", 1, shape=(2,)))
    cells = spatial.Delaunay(points).simplices.astype(np.int64)
    mesh = dolfinx.mesh.create_mesh(MPI.COMM_SELF, cells, element, points)
    return fem.Mesh(
        mesh, boundaries={"bottom": lambda x: x[1] < 1e-9, "top": lambda x: x[1] > 1 - 1e-9}
    )


def create_region_measure(mesh: fem.Mesh, compute_labels: Callable[[np.ndarray], Any]) -> Any:
    """A measure whose subdomain i holds the cells whose midpoints have label i."""
    cells = np.arange(len(mesh.geometry.dofmaps[0]), dtype=np.int32)
    midpoints = dolfinx.mesh.compute_midpoints(mesh, mesh.topology.dim, cells)
    labels = compute_labels(midpoints).astype(np.int32)
    return ufl.dx(
        mesh, subdomain_data=dolfinx.mesh.meshtags(mesh, mesh.topology.dim, cells, labels)
    )


def build_inclusion_forms(cells_per_side: int) -> LinearForms:
    """Heat crosses a plate with four round inclusions, of different conductivities."""
    mesh = create_unstructured_square(cells_per_side)
    centres = np.array([[0.25, 0.3, 0], [0.7, 0.25, 0], [0.35, 0.72, 0], [0.76, 0.66, 0]])
    dx = create_region_measure(
        mesh, lambda x: (spatial.distance.cdist(x, centres) < 0.15) @ np.arange(1, 5)
    )
    u, v = mesh.functions()
    parameters = fem.parameters(mesh, "k1", "k2", "k3", "k4")
    a = sum(k * dot(grad(u), grad(v)) * dx(i) for i, k in enumerate([1, *parameters]))
    return LinearForms(
        a, v * mesh.ds("top"), u, "bottom", parameters, [u * mesh.ds("top"), u * dx(1)]
    )


def build_elastic_form(mesh: fem.Mesh, dx: Any, *names: str) -> Any:
    (u, v), moduli = mesh.functions(shape=(mesh.geometry.dim,)), fem.parameters(mesh, *names)
    strain_energy = inner(sym(grad(u)), sym(grad(v))) + 0.75 * div(u) * div(v)
    return sum(modulus * strain_energy * dx(i) for i, modulus in enumerate(moduli)), u, v, moduli


def build_laminate_forms(cells: int) -> LinearForms:
    """A cantilever of three layers, of different stiffnesses, under its weight."""
    mesh = fem.grid((4 * cells, cells, cells), [(0, 4), (0, 1), (0, 1)])
    dx = create_region_measure(mesh, lambda x: 3 * x[:, 2])
    a, u, v, parameters = build_elastic_form(mesh, dx, "lower", "middle", "upper")
    return LinearForms(a, -v[2] * dx, u, "left", parameters, [u[2] * mesh.ds("right")])


def build_grain_forms(cells_per_side: int) -> LinearForms:
    """A sheared elastic plate of six grains that meet at junctions, of different stiffnesses."""
    mesh = create_unstructured_square(cells_per_side)
    seeds = np.random.default_rng(1).uniform(0, [1, 1, 0], (6, 3))
    dx = create_region_measure(mesh, lambda x: spatial.distance.cdist(x, seeds).argmin(axis=1))
    a, u, v, parameters = build_elastic_form(mesh, dx, *"abcdef")
    return LinearForms(a, v[0] * mesh.ds("top"), u, "bottom", parameters, [u[0] * mesh.ds("top")])


def build_moving_source_forms(cells_per_side: int) -> LinearForms:
    """A narrow source that moves, so that the loads have no low-rank basis."""
    mesh = create_unstructured_square(cells_per_side)
    (u, v), (x, y) = mesh.functions(), mesh.x
    parameters = k, p, q = fem.parameters(mesh, "k", "p", "q")
    a = (1 + k * x) * dot(grad(u), grad(v)) * mesh.dx
    L = exp(-((x - p) ** 2 + (y - q) ** 2) / 0.02**2) * v * mesh.dx
    return LinearForms(a, L, u, "bottom", parameters, [u * mesh.ds("top")])


def build_inseparable_forms(cells_per_side: int) -> LinearForms:
    """A conductivity with no short affine expansion, so every sample is factorised."""
    mesh = create_unstructured_square(cells_per_side)
    (u, v), (x, y) = mesh.functions(), mesh.x
    parameters = k, p, q = fem.parameters(mesh, "k", "p", "q")
    a = (1 + 9 * k * exp(-((x - p) ** 2 + (y - q) ** 2) / 0.1**2)) * dot(grad(u), grad(v)) * mesh.dx
    return LinearForms(a, v * mesh.dx, u, "bottom", parameters, [u * mesh.ds("top")])


def build_graded_forms(cells: int, dim: int) -> LinearForms:
    """A square or a cube whose conductivity rises towards one edge, and which loses heat."""
    mesh = fem.grid(cells, [(0, 1)] * dim)
    (u, v), x = mesh.functions(), mesh.x
    parameters = k, c = fem.parameters(mesh, "k", "c")
    a = ((1 + k * x[0] * x[dim - 1]) * dot(grad(u), grad(v)) + c * u * v) * mesh.dx
    return LinearForms(a, exp(x[1]) * v * mesh.dx, u, "left", parameters, [u * mesh.dx])


def build_heat_equation(steps: int, nonlinear: bool, options: PetscOptions | None = None) -> Any:
    """Heat flow, steady if there are no steps. The model or, given `options`, the loop."""
    mesh = fem.unit_square(40)
    u, v = mesh.functions()
    parameters = k, power = fem.parameters(mesh, "k", "power")
    conductivity = k * (1 + u**2 if nonlinear else 1)
    a, L = conductivity * dot(grad(u), grad(v)) * mesh.dx, 10 * power * v * mesh.dx
    time = fem.Time(u, end=0.2, steps=steps or 1)
    if steps:
        a, L = a + u * v / time.dt * mesh.dx, L + time.previous * v / time.dt * mesh.dx
    if options is None:
        outputs = {"q": u * mesh.dx}
        return fem.PDEModel(
            a == L, u, dirichlet={"left": 0}, outputs=outputs, time=time if steps else None
        )

    dofs = dolfinx.fem.locate_dofs_topological(u.function_space, 1, mesh.facets("left"))
    settings: Any = {
        "bcs": [dolfinx.fem.dirichletbc(0.0, dofs, u.function_space)],
        "petsc_options_prefix": next(PETSC_PREFIXES),
        "petsc_options": {"ksp_type": "preonly", **options},
    }
    problem: Any
    if nonlinear:
        settings["petsc_options"] |= {"snes_rtol": 1e-10}
        problem = NonlinearProblem(a - L, u, **settings)
    else:
        problem = LinearProblem(
            ufl.replace(a, {u: ufl.TrialFunction(u.function_space)}), L, u=u, **settings
        )
    mean, load = dolfinx.fem.form([u * mesh.dx, L])

    def solve_sample(row: np.ndarray) -> list[Any]:
        for parameter, value in zip(parameters, row, strict=True):
            parameter.value = value
        u.x.array[:] = 0
        for step in range(steps or 1):
            time.previous.x.array[:] = u.x.array
            if nonlinear or not step:
                problem.solve()
            else:  # The factorisation is reused over the steps.
                problem.b.zeroEntries()
                dolfinx.fem.petsc.assemble_vector(problem.b, load)
                problem.b.array[dofs] = 0
                problem.solver.solve(problem.b, u.x.petsc_vec)
        return [dolfinx.fem.assemble_scalar(mean)]

    return solve_sample


def build_membrane_loop(options: PetscOptions) -> Solve:
    """The Aristoff–Bangerth model, with its probes as one sparse product."""
    mesh = create_mesh(32)
    (u, v), log_theta = mesh.functions(), create_coefficient(mesh)
    a = exp(log_theta) * dot(grad(u), grad(v)) * mesh.dx(degree=2)
    solve_sample = build_linear_loop(
        LinearForms(a, 10 * v * mesh.dx, u, "boundary", [], []), options
    )
    hat_values = np.maximum(
        0, 1 - 32 * abs(POINTS[:, None] - u.function_space.tabulate_dof_coordinates()[:, :2])
    )
    probes = sparse.csr_array(hat_values.prod(axis=2))

    def compute_deflections(row: np.ndarray) -> np.ndarray:
        log_theta.x.array[:] = log_theta.modes @ row
        solve_sample(row[:0])
        return probes @ u.x.array

    return compute_deflections
