import itertools

import basix.ufl
import dolfinx
import numpy as np
import pytest
import ufl
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI
from scipy import spatial

from pde_dci import fem


@pytest.fixture
def create_mesh():
    """Create an unstructured mesh of the unit square, with its left and right sides named."""

    def build_mesh(cells_per_side, **regions):
        points = np.array(list(itertools.product(np.linspace(0, 1, cells_per_side + 1), repeat=2)))
        is_interior = (abs(points - 0.5) < 0.49).all(axis=1)
        points[is_interior] += (
            np.random.default_rng(0).uniform(-0.3, 0.3, (is_interior.sum(), 2)) / cells_per_side
        )
        element = ufl.Mesh(basix.ufl.element("Lagrange", "triangle", 1, shape=(2,)))
        cells = spatial.Delaunay(points).simplices.astype(np.int64)
        mesh = dolfinx.mesh.create_mesh(MPI.COMM_SELF, cells, element, points)
        sides = {"left": lambda x: x[0] < 1e-9, "right": lambda x: x[0] > 1 - 1e-9}
        return fem.Mesh(mesh, regions, sides)

    return build_mesh


@pytest.fixture
def solve_with_dolfinx():
    """Solve with DOLFINx only, for forms in a Function u that is 0 on the left."""

    def solve_rows(a, L, u, symbols, outputs, rows):
        space = u.function_space
        dim, facets = space.mesh.topology.dim - 1, space.mesh.facets("left")
        dofs = dolfinx.fem.locate_dofs_topological(space, dim, facets)
        problem = LinearProblem(
            ufl.replace(a, {u: ufl.TrialFunction(space)}),
            L,
            u=u,
            bcs=[dolfinx.fem.dirichletbc(np.zeros(u.ufl_shape), dofs, space)],
            petsc_options_prefix="reference_",
            petsc_options={"ksp_type": "preonly", "pc_type": "lu"},
        )
        forms, results = dolfinx.fem.form(outputs), []
        for row in rows:
            for symbol, value in zip(symbols, row, strict=True):
                symbol.value = value
            problem.solve()
            results.append([dolfinx.fem.assemble_scalar(form) for form in forms])
        return np.array(results)

    return solve_rows
