"""One Aristoff–Bangerth solve on a distributed mesh: its misfit, and files for ParaView."""

from argparse import ArgumentParser, Namespace

import numpy as np
from mpi4py import MPI

from pde_dci import Posterior, bayes, fem
from pde_dci.benchmarks.pde.aristoff_bangerth import (
    TRUTH,
    build_model,
    create_coefficient,
    create_mesh,
    load_measurements,
)
from pde_dci.cli import study
from pde_dci.report import Report, Table


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--cells", type=int, default=32, help="squares per side (32)")
    parser.add_argument("--degree", type=int, default=1, help="degree of the elements (1)")
    parser.add_argument("--theta", type=float, nargs="+", help="1 or 64 values (the true ones)")


def build_report(options: Namespace) -> Report:
    theta = np.exp(TRUTH) if options.theta is None else np.array(options.theta)
    if len(theta) not in (1, 64) or not theta.min() > 0:
        raise ValueError(f"--theta must be 1 or 64 positive values, not {theta.tolist()}.")
    mesh = create_mesh(options.cells, comm=MPI.COMM_WORLD)
    parameters = np.log(np.resize(theta, 64))
    model = build_model(mesh, options.degree)
    posterior = Posterior(model, bayes.Gaussian(parameters), load_measurements(), noise=0.05)
    record = {
        "unknowns": model.unknowns,
        "ranks": mesh.comm.size,
        "log_likelihood": posterior.log_likelihood(parameters)[0],
    }
    log_theta = create_coefficient(mesh)
    log_theta.x.array[:] = log_theta.modes @ parameters
    fields = {"u": model.solution(parameters), "log_theta": log_theta}
    path = fem.write_fields(options.out / "aristoff_bangerth.pvd", fields)
    table = Table.from_records("misfit", "The fit to the benchmark's data", [record])
    return Report("One Aristoff–Bangerth solve", [table], notes=[f"The fields are in {path}."])


study(build_report, __doc__, add_options)
