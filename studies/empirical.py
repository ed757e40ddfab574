"""Weighted empirical distributions on 1,000 Darcy runs: the comparison of Butler and Dorio."""

from argparse import ArgumentParser, Namespace

import numpy as np

import pde_dci as dci
from pde_dci import benchmarks
from pde_dci.cli import study
from pde_dci.report import Check, Panel, Plot, Report, Series, Table

RUN_COUNT, SEED_COUNT = 1000, 20
OUTPUT_GRID, MODE_GRID = np.linspace(0.3, 1.1, 20_001), np.linspace(-5, 5, 2001)


def compute_cdf(values: np.ndarray, weights: np.ndarray, grid: np.ndarray) -> np.ndarray:
    return np.cumsum(np.bincount(np.searchsorted(grid, values), weights, len(grid) + 1))[:-1]


def build_report(options: Namespace) -> Report:
    problem = benchmarks.darcy(options.cells)
    # Independent runs, twenty times as many, give the modes' reference distributions.
    reference_runs = dci.run(
        problem.model, problem.initial, RUN_COUNT * SEED_COUNT, options.seed + SEED_COUNT
    )
    reference = dci.update(reference_runs, problem.observed)
    modes = np.argsort(-np.abs(reference.mean().value))[:4]
    grids = [OUTPUT_GRID, *[MODE_GRID] * len(modes)]
    reference_cdfs = [problem.observed.cdf(OUTPUT_GRID)]
    reference_cdfs += [
        compute_cdf(reference_runs.parameters[:, m], reference.weights, MODE_GRID) for m in modes
    ]

    reductions = []
    for seed in range(options.seed, options.seed + SEED_COUNT):
        runs = dci.run(problem.model, problem.initial, RUN_COUNT, seed)
        weightings = {
            "unweighted": np.full(RUN_COUNT, 1 / RUN_COUNT),
            "default": dci.reweight(runs, problem.observed).weights,
            "unbinned": dci.reweight(runs, problem.observed, binned=False).weights,
        }
        columns = [runs.outputs[:, 0], *runs.parameters[:, modes].T]
        errors = np.array(
            [
                [np.linalg.norm(compute_cdf(x, w, grid) - cdf) for w in weightings.values()]
                for x, grid, cdf in zip(columns, grids, reference_cdfs, strict=True)
            ]
        )
        reductions.append(100 * (1 - errors[:, 1:] / errors[:, :1]))

    names = ["output", *(reference_runs.parameter_names[mode] for mode in modes)]
    rows = [[name, *row] for name, row in zip(names, np.median(reductions, axis=0), strict=True)]
    title = f"Percentage reduction of the L² error of the CDF, median of {SEED_COUNT} seeds"
    table = Table("cuts", title, ["quantity", "default", "unbinned"], rows)
    q = np.linspace(0.64, 0.76, 400)
    curves = [Series(k, q, compute_cdf(columns[0], w, q), "line") for k, w in weightings.items()]
    curves.append(Series("observed", q, problem.observed.cdf(q), "dashed"))
    checks = [
        Check(
            f"The output's error, {key}",
            table[key][0] >= minimum,
            f"Reduced by {table[key][0]:.2f}%.",
        )
        for key, minimum in (("default", 98), ("unbinned", 99))
    ]
    plot = Plot("output", "One seed's output", [Panel("q", "distribution function", curves)])
    return Report("Weighted empirical distributions", [table], [plot], checks)


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--cells", type=int, default=40, help="squares along a side (40)")


study(build_report, __doc__, add_options)
