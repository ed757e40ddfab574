"""Heat flow in a cube of a million unknowns: each group of ranks solves one sample at a time.

The samples are solved once for each group size, to show that grouping changes no output.
"""

import time
from argparse import ArgumentParser, Namespace

import numpy as np
from ufl import cos, div, dot, exp, grad, pi, sin

import pde_dci as dci
from pde_dci import fem, parallel
from pde_dci.cli import study
from pde_dci.report import Check, Report, Table

PROBE = (0.5, 0.5, 0.5)


def build_cube_model(cells: int, ranks: int) -> fem.PDEModel:
    mesh = fem.unit_cube(cells, comm=parallel.group(ranks))
    (u, v), (x, y, z) = mesh.functions(), mesh.x
    tilt, height = fem.parameters(mesh, "tilt", "height")
    conductivity = exp(tilt * (x + y * z))
    exact_solution = height * sin(pi * x) * cos(y) * exp(z)

    # -∇·(k ∇u) = f, with f and the boundary values from a manufactured solution
    a = conductivity * dot(grad(u), grad(v)) * mesh.dx(degree=2)
    L = -div(conductivity * grad(exact_solution)) * v * mesh.dx(degree=2)
    outputs = {"centre": fem.probe(u, PROBE), "mean": fem.average(u, box=[(0.2, 0.7)] * 3)}
    return fem.PDEModel(
        a == L, u, dirichlet={"boundary": exact_solution}, outputs=outputs, solver="iterative"
    )


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--cells", type=int, default=100, help="cubes per side (100)")
    parser.add_argument("--samples", type=int, default=2, help="solves for each group size (2)")
    parser.add_argument(
        "--groups", type=int, nargs="+", metavar="RANKS", help="ranks per group (all, then 1)"
    )


def build_report(options: Namespace) -> Report:
    parameters = np.random.default_rng(options.seed).uniform([-1, 1], [1, 2], (options.samples, 2))
    exact_outputs = (
        parameters[:, 1] * np.sin(np.pi * PROBE[0]) * np.cos(PROBE[1]) * np.exp(PROBE[2])
    )
    records, results = [], []
    for ranks in options.groups or sorted({parallel.communicator().size, 1}, reverse=True):
        start_time = time.perf_counter()
        model = build_cube_model(options.cells, ranks)
        setup_end_time = time.perf_counter()
        results.append(dci.evaluate(model, parameters))
        records.append(
            {
                "ranks_a_group": model.comm.size,
                "unknowns": model.unknowns,
                "setup_seconds": setup_end_time - start_time,
                "solve_seconds": time.perf_counter() - setup_end_time,
                "error": abs(results[-1][:, 0] / exact_outputs - 1).max(),
                "change": abs(results[-1] / results[0] - 1).max(),
            }
        )
        del model  # Release this mesh before the next one is built.

    table = Table.from_records(
        "groups",
        "The same samples, in groups of each size",
        records,
        "The error is relative to the exact value at the centre; the change, to the first row.",
    )
    change = max(table["change"])
    check = Check(
        "Grouping changes no output", change < 1e-9, f"The largest change is {change:.1e}."
    )
    return Report("A large mesh", [table], checks=[check] if len(records) > 1 else [])


study(build_report, __doc__, add_options)
