"""Finite-element solves, with their set-up, beside DOLFINx loops with their fastest solver."""

import runpy
from collections.abc import Callable
from functools import partial
from typing import Any

import dolfinx
import meshio
import numpy as np
import ufl
from baselines import bracket
from forms import build_graded_forms, build_heat_equation, create_unstructured_square
from loops import DIRECT_SOLVERS, LinearForms, build_linear_loop, build_linear_model, make_factories
from scipy import linalg, spatial
from scipy.sparse.linalg import eigsh
from ufl import dot, exp, grad

import pde_dci as dci
from features import (
    TimingCase,
    apply_until_timeout,
    describe_difference,
    make_error_comparator,
    register_job,
)
from pde_dci import fem, fields


def sample_parameters(sample_count: int, dimension: int) -> np.ndarray:
    return np.random.default_rng(1).lognormal(0, 0.3, (sample_count, dimension))


def make_batch_case(
    model_factory: Callable[[], Any], loop_factory: Callable[[], Any], rows: np.ndarray
) -> TimingCase:
    def run_peer() -> np.ndarray:
        solve = loop_factory()
        # The first solve includes the ordering, whose cost must not be extrapolated.
        first_outputs = solve(rows[0])
        other_outputs = apply_until_timeout(lambda row: [solve(row[0])], rows[1:])
        return np.vstack([first_outputs, other_outputs])

    return TimingCase(lambda: dci.evaluate(model_factory(), rows), run_peer, describe_difference)


def load_example_model() -> fem.PDEModel:
    return runpy.run_path(str(bracket.MESH_PATH.with_suffix(".py")))["model"]


@register_job("Elasticity on a Gmsh mesh, solves", "DOLFINx, CHOLMOD", 1000)
def prepare_elasticity(sample_count: int) -> TimingCase:
    def build_loop() -> Any:
        solve = bracket.build_solver()[0]
        return lambda row: solve(row[None])

    return make_batch_case(
        load_example_model, build_loop, sample_parameters(sample_count, 2) * [200, 70]
    )


@register_job("field_statistics on that mesh, solves", "DOLFINx, CHOLMOD", 300)
def prepare_statistics(sample_count: int) -> TimingCase:
    rows = sample_parameters(sample_count, 2) * [200, 70]

    def run_package(rows: np.ndarray = rows) -> list[Any]:
        statistics = fem.field_statistics(load_example_model(), dci.Runs(rows, rows))
        return [abs(field.x.array).max() for field in statistics.values()]

    def run_peer() -> tuple[int, list[Any]]:
        solve, u = bracket.build_solver()
        solutions = apply_until_timeout(lambda row: (solve(row), [u.x.array.copy()])[1], rows)
        return len(solutions), [abs(solutions.mean(axis=0)).max(), solutions.std(axis=0).max()]

    def compare_statistics(_: object, peer_result: tuple[int, list[Any]]) -> str:
        solve_count, expected = peer_result
        return describe_difference(run_package(rows[:solve_count]), expected)

    return TimingCase(run_package, run_peer, compare_statistics)


@register_job("Nonlinear, 5 time steps, solves", "DOLFINx, LU", [3, 30, 300])
def prepare_transient(sample_count: int) -> TimingCase:
    factory = partial(build_heat_equation, 5, True)
    return make_batch_case(
        factory, partial(factory, DIRECT_SOLVERS["LU"]), sample_parameters(sample_count, 2)
    )


@register_job("100 solves in 3-D, unknowns", "DOLFINx, CG with ICC", 3000)
def prepare_cube(unknowns: int) -> TimingCase:
    def build_forms() -> LinearForms:
        forms = build_graded_forms(round(unknowns ** (1 / 3)) - 1, 3)
        top_integral = forms.u * forms.u.function_space.mesh.ds("top")
        return forms._replace(outputs=[*forms.outputs, top_integral])

    model_factory, loop_factory = make_factories(build_forms)
    # At all three sizes this is faster than the direct solvers and multigrid.
    solver = {"ksp_type": "cg", "ksp_rtol": 1e-10, "pc_type": "icc"}
    return make_batch_case(model_factory, partial(loop_factory, solver), sample_parameters(100, 2))


@register_job("100 solves, Matérn field, unstructured, unknowns", "DOLFINx, CHOLMOD", 3000)
def prepare_random_field(unknowns: int) -> TimingCase:
    series = fields.karhunen_loeve(fields.matern(0.3), [(0, 1), (0, 1)], 30)

    def build_forms() -> tuple[LinearForms, fem.Field]:
        mesh = create_unstructured_square(round(unknowns**0.5) - 1)
        (u, v), log_k = mesh.functions(), fem.random_field(series, mesh, "log_k")
        a = exp(log_k) * dot(grad(u), grad(v)) * mesh.dx(degree=2)
        return LinearForms(a, v * mesh.dx, u, "bottom", [], [u * mesh.ds("top")]), log_k

    def build_loop() -> Any:
        forms, log_k = build_forms()
        solve = build_linear_loop(forms, DIRECT_SOLVERS["CHOLMOD"])
        return lambda row: (np.dot(log_k.modes, row, out=log_k.x.array), solve(row[:0]))[1]

    rows = np.random.default_rng(1).normal(size=(100, 30))
    return make_batch_case(lambda: build_linear_model(build_forms()[0]), build_loop, rows)


@register_job("read_mesh, Gmsh tetrahedra, nodes", "meshio, DOLFINx", 3000)
def prepare_mesh_file(nodes: int) -> TimingCase:
    solid = spatial.Delaunay(np.random.default_rng(1).random((nodes, 3)))
    cells = {"triangle": solid.convex_hull, "tetra": solid.simplices}
    tags = [1 + (solid.points[connectivity[:, 0], 0] > 0.5) for connectivity in cells.values()]
    data = {"gmsh:physical": tags, "gmsh:geometrical": tags}
    meshio.gmsh.write("solid.msh", meshio.Mesh(solid.points, cells, {}, data), "2.2", False)

    def compute_volume(mesh: Any) -> list[Any]:
        return [dolfinx.fem.assemble_scalar(dolfinx.fem.form(1 * ufl.dx(mesh)))]

    return TimingCase(
        lambda: fem.read_mesh("solid.msh"),
        lambda: bracket.read_mesh("solid.msh", "tetra", "triangle")[0],
        lambda *meshes: describe_difference(*map(compute_volume, meshes)),
    )


@register_job("karhunen_loeve in 3-D, modes", "SciPy, Nyström", 30)
def prepare_karhunen_loeve(modes: int) -> TimingCase:
    box, node_count = [(0, 2), (0, 1), (0, 1)], round((8 * modes + 200) ** (1 / 3) / 1.26) + 3

    def run_nystrom(node_count: int = node_count) -> np.ndarray:
        (x, a), (y, b) = (np.polynomial.legendre.leggauss(n) for n in (2 * node_count, node_count))
        nodes = np.stack(np.meshgrid(x, y / 2, y / 2, indexing="ij"), axis=-1).reshape(-1, 3)
        roots = np.sqrt(np.einsum("i,j,k", a, b / 2, b / 2).ravel())
        matrix = np.exp(spatial.distance.cdist(nodes, nodes) / -0.4) * roots * roots[:, None]
        if len(nodes) > 20 * modes:
            return eigsh(matrix, modes)[0][::-1]
        return linalg.eigh(matrix, subset_by_index=(len(nodes) - modes, len(nodes) - 1))[0][::-1]

    def compare_errors(*eigenvalues: np.ndarray) -> str:
        """Against the peer's limit, extrapolated from finer rules. Its error is of order 4."""
        coarse, fine = run_nystrom(node_count + 3), run_nystrom(node_count + 5)
        limit = fine + (fine - coarse) / (((node_count + 5.5) / (node_count + 3.5)) ** 4 - 1)
        return make_error_comparator(lambda values: abs(values / limit - 1).max())(*eigenvalues)

    return TimingCase(
        lambda: fields.karhunen_loeve(fields.exponential(0.4), box, modes).variances,
        run_nystrom,
        compare_errors,
    )
