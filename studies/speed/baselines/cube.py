"""`mpiexec python -m baselines.cube CELLS`: two solves of studies/large_mesh.py, distributed."""

import sys
from typing import Any

import dolfinx
import numpy as np
import ufl
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI
from ufl import cos, div, dot, exp, grad, pi, sin

mesh = dolfinx.mesh.create_unit_cube(MPI.COMM_WORLD, *[int(sys.argv[1])] * 3)  # type: ignore[arg-type]
space = dolfinx.fem.functionspace(mesh, ("Lagrange", 1))
u, v, (x, y, z) = ufl.TrialFunction(space), ufl.TestFunction(space), ufl.SpatialCoordinate(mesh)
row, boundary_values = dolfinx.fem.Constant(mesh, np.ones(2)), dolfinx.fem.Function(space)
conductivity, exact_solution = exp(row[0] * (x + y * z)), row[1] * sin(pi * x) * cos(y) * exp(z)
mesh.topology.create_connectivity(2, 3)
boundary_facets = dolfinx.mesh.exterior_facet_indices(mesh.topology)
# Up to a million unknowns, ILU is faster than multigrid, whose set-up is expensive.
problem = LinearProblem(
    conductivity * dot(grad(u), grad(v)) * ufl.dx(degree=2),
    -div(conductivity * grad(exact_solution)) * v * ufl.dx(degree=2),
    bcs=[
        dolfinx.fem.dirichletbc(
            boundary_values, dolfinx.fem.locate_dofs_topological(space, 2, boundary_facets)
        )
    ],
    petsc_options_prefix="cube_",
    petsc_options={"ksp_type": "cg", "ksp_rtol": 1e-10, "pc_type": "bjacobi"},
)
a, b, c = space.tabulate_dof_coordinates().T
for row.value in np.random.default_rng(0).uniform([-1, 1], [1, 2], (2, 2)):
    boundary_values.x.array[:] = row.value[1] * np.sin(np.pi * a) * np.cos(b) * np.exp(c)
    solution: Any = problem.solve()
    print(mesh.comm.allreduce(abs(solution.x.array - boundary_values.x.array).max(), MPI.MAX))
