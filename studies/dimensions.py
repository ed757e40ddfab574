"""The error of an update grows with the number of outputs, and not with that of parameters."""

from argparse import Namespace
from contextlib import suppress
from functools import partial

import numpy as np

import pde_dci as dci
from pde_dci import benchmarks, parallel
from pde_dci.cli import study
from pde_dci.consistent import log_ratio
from pde_dci.report import Check, Panel, Plot, Report, Series, Table

PARAMETERS, OUTPUTS = [1, 2, 5, 10, 20, 50, 100], [1, 2, 3, 4, 6, 8]
RUN_COUNT, REPLICATES = 5000, 5
METHODS = ["scott_kde", "joint", "sequential"]


def measure_errors(size: tuple[int, int], seed: int) -> list[float]:
    """Each method's L¹ error in the updated density; NaN where it rejects the problem."""
    problem = benchmarks.chi_square(*size)
    totals = np.full((REPLICATES, len(METHODS)), np.nan)
    for replicate, row in enumerate(totals):
        runs = dci.run(problem.model, problem.initial, RUN_COUNT, seed + replicate)
        exact = np.exp(log_ratio(runs.outputs, problem.observed, problem.predicted))
        estimates = [np.exp(log_ratio(runs.outputs, problem.observed, dci.KDE(runs.outputs)))]
        for method in (dci.update, dci.update_sequentially):
            estimates.append(np.full(RUN_COUNT, np.nan))
            with suppress(ValueError):
                estimates[-1] = method(runs, problem.observed).ratio
        row[:] = np.abs(estimates - exact).mean(axis=1)
    return totals.mean(axis=0).tolist()


def build_report(options: Namespace) -> Report:
    tables, panels = [], []
    for name, dimensions, sizes in [
        ("parameters", PARAMETERS, [(d, 1) for d in PARAMETERS]),
        ("outputs", OUTPUTS, [(5, k) for k in OUTPUTS]),
    ]:
        rows = parallel.ordered_map(
            partial(measure_errors, seed=options.seed), sizes, label=name.title()
        )
        labelled = [[dimension, *row] for dimension, row in zip(dimensions, rows, strict=True)]
        tables.append(Table(name, f"L¹ error by number of {name}", [name, *METHODS], labelled))
        curves = [Series(method, dimensions, tables[-1][method]) for method in METHODS]
        panels.append(Panel(name, "L¹ error", curves, "log", "log", y_limits=(0.005, 1)))
    low_dimensional, high_dimensional = (
        np.mean(tables[0]["joint"][:3]),
        np.mean(tables[0]["joint"][-3:]),
    )
    detail = f"{low_dimensional:.3f} with 1 to 5 parameters, {high_dimensional:.3f} with 20 to 100."
    is_constant = high_dimensional < 1.5 * low_dimensional
    return Report(
        "Dimension and the error of an update",
        tables,
        [Plot("dimensions", f"Error of the updated density from {RUN_COUNT:,} runs", panels)],
        [Check("The error does not grow with the parameters", is_constant, detail)],
    )


study(build_report, __doc__)
