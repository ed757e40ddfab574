"""One diffusion solve on a distributed mesh: its errors, and its field for ParaView."""

from argparse import ArgumentParser, Namespace

import dolfinx
import numpy as np
import ufl
from mpi4py import MPI

from pde_dci import fem
from pde_dci.benchmarks.pde.diffusion import build_exact_solution, build_model, compute_exact_output
from pde_dci.cli import study
from pde_dci.report import Report, Table


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--cells", type=int, default=50, help="squares per side (50)")
    parser.add_argument("--degree", type=int, default=1, help="degree of the elements (1)")
    parser.add_argument("--lambda1", type=float, default=0.3, help="first parameter (0.3)")
    parser.add_argument("--lambda2", type=float, default=-0.2, help="second parameter (-0.2)")


def build_report(options: Namespace) -> Report:
    mesh = fem.unit_square(options.cells, comm=MPI.COMM_WORLD)
    parameters = np.array([[options.lambda1, options.lambda2]])
    model = build_model(mesh, options.degree)
    u = model.solution(parameters)

    exact_solution = build_exact_solution(
        mesh, *(dolfinx.fem.Constant(mesh, value) for value in parameters[0])
    )
    error, dx = u - exact_solution, mesh.dx(degree=2 * options.degree + 4)
    mean = fem.measure(fem.average(u, box=[(0.4, 0.6), (0.4, 0.6)])).item()
    record = {
        "unknowns": model.unknowns,
        "ranks": mesh.comm.size,
        "output": mean,
        "output_error": abs(mean - compute_exact_output(parameters).item()),
        "l2_error": np.sqrt(fem.measure(error**2 * dx).item()),
        "h1_error": np.sqrt(fem.measure(ufl.grad(error) ** 2 * dx).item()),
    }
    path = fem.write_fields(options.out / "diffusion.pvd", {"u": u})
    table = Table.from_records("errors", "Errors against the manufactured solution", [record])
    return Report("One diffusion solve", [table], notes=[f"The field is in {path}."])


study(build_report, __doc__, add_options)
