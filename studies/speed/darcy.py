"""Darcy solves with a 100-mode permeability, beside a loop written with DOLFINx alone.

The loop compiles its forms once and uses the fastest of PETSc's direct solvers. Both times include
the mesh, the set-up and the synthesis of each field, and exclude the shared eigenvalue problem.
"""

import harness

# isort: split

from collections.abc import Iterator
from functools import partial

import dolfinx
import numpy as np
import ufl
from dolfinx.fem.petsc import LinearProblem
from loops import PETSC_PREFIXES, Solve, compare_with_loop
from mpi4py import MPI
from ufl import dot, exp, grad, pi

from pde_dci.benchmarks.pde.darcy import SENSORS, darcy, expand_log_permeability


def build_loop(cells: int, options: dict[str, str]) -> Solve:
    shape = dolfinx.mesh.CellType.quadrilateral
    mesh = dolfinx.mesh.create_unit_square(MPI.COMM_SELF, cells, cells, shape)
    space = dolfinx.fem.functionspace(mesh, ("Lagrange", 1))
    nodes = space.tabulate_dof_coordinates()[:, :2]
    modes = expand_log_permeability().modes(nodes)
    u, field, v = dolfinx.fem.Function(space), dolfinx.fem.Function(space), ufl.TestFunction(space)
    boundary_dofs = (np.flatnonzero(np.isclose(nodes[:, 0], x)).astype(np.int32) for x in (1, 0))
    problem = LinearProblem(
        exp(field) * dot(grad(ufl.TrialFunction(space)), grad(v)) * ufl.dx(degree=3),
        ufl.ZeroBaseForm((v,)),  # type: ignore[arg-type]
        u=u,
        bcs=[
            dolfinx.fem.dirichletbc(float(i), dofs, space) for i, dofs in enumerate(boundary_dofs)
        ],
        petsc_options_prefix=next(PETSC_PREFIXES),
        petsc_options={"ksp_type": "preonly", **options},
    )
    # The output is linear, so the loop assembles it once as well.
    offset = ufl.SpatialCoordinate(mesh) - ufl.as_vector(SENSORS[0])
    sensor = dolfinx.fem.form(100 / pi * exp(-100 * dot(offset, offset)) * v * ufl.dx(degree=5))
    weights = dolfinx.fem.assemble_vector(sensor).array.copy()

    def solve_sample(row: np.ndarray) -> list[float]:
        field.x.array[:] = modes @ row
        problem.solve()
        return [weights @ u.x.array]

    return solve_sample


def run_comparisons() -> Iterator[harness.Comparison]:
    rows = np.random.default_rng(0).normal(size=(1000, 100))
    for cells, sample_count, stride, target in (
        (10, 1000, 1, 2),
        (40, 1000, 1, 3),
        (160, 200, 2, 2),
    ):
        yield compare_with_loop(
            f"{sample_count:,} Darcy solves, h = 1/{cells}",
            lambda cells=cells: darcy(cells).model,  # type: ignore[misc]
            partial(build_loop, cells),
            rows[:sample_count],
            target,
            stride,
        )


harness.run_speed_study("Darcy flow", run_comparisons)
