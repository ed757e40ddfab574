"""The model of examples/bracket.py, as a DOLFINx loop."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import basix.ufl
import dolfinx
import meshio
import numpy as np
import ufl
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI
from ufl import div, grad, inner, sym

MESH_PATH = Path(__file__).parents[3] / "examples/bracket.msh"


def read_mesh(path: object, cell: str = "triangle", facet: str = "line") -> tuple[Any, Any, Any]:
    """A Gmsh mesh, with the tags of its cells and of its facets."""
    file = meshio.gmsh.read(path)
    dim, labels = 2 if cell == "triangle" else 3, file.cell_data_dict["gmsh:physical"]
    element = basix.ufl.element("Lagrange", cell.replace("tetra", "tetrahedron"), 1, shape=(dim,))
    cells, facets = (file.cells_dict[kind].astype(np.int64) for kind in (cell, facet))
    mesh = dolfinx.mesh.create_mesh(MPI.COMM_SELF, cells, ufl.Mesh(element), file.points[:, :dim])
    cell_tags = labels[cell][mesh.topology.original_cell_index].astype(np.int32)
    regions = dolfinx.mesh.meshtags(mesh, dim, np.arange(len(cell_tags), dtype=np.int32), cell_tags)
    mesh.topology.create_connectivity(dim - 1, dim)
    nodes, tags = dolfinx.io.distribute_entity_data(
        mesh, dim - 1, facets, labels[facet].astype(np.int32)
    )
    facet_nodes = dolfinx.graph.adjacencylist(nodes)
    return mesh, regions, dolfinx.mesh.meshtags_from_entities(mesh, dim - 1, facet_nodes, tags)


def build_solver() -> tuple[Callable[[np.ndarray], np.ndarray], Any]:
    """The map from rows of moduli to deflections, and the Function of the latest solution."""
    mesh, regions, boundaries = read_mesh(MESH_PATH)
    space = dolfinx.fem.functionspace(mesh, ("Lagrange", 2, (2,)))
    u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
    dx, hole = ufl.dx(mesh, subdomain_data=regions), ufl.ds(4, subdomain_data=boundaries)
    moduli = dolfinx.fem.Constant(mesh, np.ones(2))
    strain_energy = 1e9 / 1.3 * (inner(sym(grad(u)), sym(grad(v))) + 0.3 / 0.7 * div(u) * div(v))
    clamped_dofs = dolfinx.fem.locate_dofs_topological(space, 1, boundaries.find(3))
    problem = LinearProblem(
        moduli[0] * strain_energy * dx(1) + moduli[1] * strain_energy * dx(2),
        -2e6 * v[1] * hole,
        bcs=[dolfinx.fem.dirichletbc(np.zeros(2), clamped_dofs, space)],
        petsc_options_prefix="bracket_",
        petsc_options={
            "ksp_type": "preonly",
            "pc_type": "cholesky",
            "pc_factor_mat_solver_type": "cholmod",
        },
    )

    def compute_deflection(row: np.ndarray) -> float:
        moduli.value = row
        displacement: Any = problem.solve()
        return 1e3 * (problem.b.array @ displacement.x.array) / abs(problem.b.array.sum())

    return lambda rows: np.array([compute_deflection(row) for row in rows]), problem.u
