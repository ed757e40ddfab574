"""One Darcy solve on a distributed mesh: its outputs, and its fields for ParaView."""

from argparse import ArgumentParser, Namespace

import numpy as np
from mpi4py import MPI
from ufl import dot, exp, grad

from pde_dci import fem
from pde_dci.benchmarks.pde.darcy import build_model, build_sensor_forms, expand_log_permeability
from pde_dci.cli import study
from pde_dci.report import Report, Table


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--cells", type=int, default=160, help="squares per side (160)")


def build_report(options: Namespace) -> Report:
    mesh = fem.unit_square(options.cells, shape="quadrilateral", comm=MPI.COMM_WORLD)
    parameters = np.random.default_rng(options.seed).normal(size=100)
    model = build_model(mesh)
    u = model.solution(parameters)
    log_k = fem.random_field(expand_log_permeability(), mesh, "log_permeability")
    log_k.x.array[:] = log_k.modes @ parameters

    record = {"unknowns": model.unknowns, "ranks": mesh.comm.size}
    record |= {name: fem.measure(form).item() for name, form in build_sensor_forms(mesh, u).items()}
    # Under a unit pressure drop the flow equals the dissipation, which converges faster.
    record["flow"] = fem.measure(exp(log_k) * dot(grad(u), grad(u)) * mesh.dx(degree=3)).item()
    path = fem.write_fields(options.out / "darcy.pvd", {"pressure": u, "log_permeability": log_k})
    table = Table.from_records("outputs", "Outputs for one random permeability", [record])
    return Report("One Darcy solve", [table], notes=[f"The fields are in {path}."])


study(build_report, __doc__, add_options)
