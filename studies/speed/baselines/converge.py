"""`python -m baselines.converge SAMPLES`: `pde-dci converge examples/bracket.py`, under MPI."""

import sys

import numpy as np
from mpi4py import MPI

from baselines import chaos
from baselines.bracket import build_solver

comm, solve = MPI.COMM_WORLD, build_solver()[0]


def evaluate_model(z: np.ndarray) -> np.ndarray:
    local_rows = np.array_split([200, 70] * np.exp(z * [0.1, 0.15]), comm.size)[comm.rank]
    return np.concatenate(comm.allgather(solve(local_rows)))


def evaluate_observed_density(q: np.ndarray) -> np.ndarray:
    return np.exp(-(((q - 0.26) / 0.008) ** 2) / 2) / (0.008 * np.sqrt(2 * np.pi))


expansion = chaos.project_model(evaluate_model, 5, 20)
if comm.rank == 0:
    from baselines import reports

    z, levels = np.random.default_rng(0).normal(size=(int(sys.argv[1]), 2)), range(1, 6)
    table = chaos.measure_convergence([expansion(z, n) for n in levels], evaluate_observed_density)
    figures = {}
    for name, panels in [
        ("map", [["map_error"]]),
        ("updated", [["updated_error"]]),
        ("pushforward", [[f"L{p}" for p in range(1, 6)], ["pushforward_error"]]),
    ]:
        figures[name], grid = reports.create_figure(1, len(panels))
        for axes, columns in zip(grid, panels, strict=True):
            for column in columns:
                axes.semilogy(levels[:-1], table[column][:-1], "o-", label=column)
            axes.set(xlabel="degree", ylabel="error")
            axes.legend()
    reports.save_report({"convergence": table}, figures)
