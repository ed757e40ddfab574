"""The error of the update's estimator, on problems whose exact update is known."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

import pde_dci as dci
from pde_dci.cli import study
from pde_dci.consistent import log_ratio
from pde_dci.report import Check, Report, Table
from tests.consistent.catalog import HALF_REACHED, HELD_OUT_CASES, SHAPES, TUNING_CASES
from tests.consistent.problems import Case, load_baseline_errors

type Row = list[str | float]


def measure_errors(cases: Mapping[str, Case], kind: str, seeds: range) -> Iterator[Row]:
    """Yield each case's mean error, that of the baseline, and the largest error."""
    baselines = load_baseline_errors()[kind]
    for name, case in cases.items():
        if name in baselines:
            errors = np.full(len(seeds), np.inf)
            for index, seed in enumerate(seeds):
                with suppress(dci.PredictabilityError):
                    errors[index] = case.measure_error(kind, seed)
            yield [name, errors.mean(), float(np.nanmean(baselines[name])), errors.max()]


def measure_distances(run_count: int, seeds: range) -> Iterator[Row]:
    """Yield each shape's largest distance with a KDE and by default, and its furthest E[r]."""
    for name, shape in SHAPES.items():
        scores = []
        for seed in seeds:
            runs = shape.draw_runs(run_count, seed)
            result = dci.update(runs, shape)
            ratios = np.exp(log_ratio(runs.outputs, shape, dci.KDE(runs.outputs)))
            distances = [shape.compute_distance(runs, w / w.sum()) for w in (ratios, result.ratio)]
            scores.append([*distances, abs(result.mean_ratio - 1)])
        yield [name, *np.max(scores, axis=0)]


def build_report(options: Namespace) -> Report:
    seeds, tables, checks = range(options.seed, options.seed + options.repeats), [], []
    for label, cases in (("tuning", TUNING_CASES), ("held_out", HELD_OUT_CASES)):
        for kind in ("density", "measurements"):
            title = f"Error of the parameters: {label.replace('_', '-')} problems, {kind}"
            rows = list(measure_errors(cases, kind, seeds))
            table = Table(f"{label}_{kind}", title, ["case", "mean", "baseline", "max"], rows)
            error, baseline = (np.exp(np.log(table[key]).mean()) for key in ("mean", "baseline"))
            detail = f"The geometric mean is {error:.4f}; the baseline's is {baseline:.4f}."
            tables.append(table)
            checks.append(Check(title, error < 1.05 * baseline, detail))

    rows = list(measure_distances(options.runs, seeds[:5]))
    title = f"Kolmogorov distance from the observed, with {options.runs:,} runs"
    table = Table("distances", title, ["shape", "scott_kde", "default", "mean_ratio_error"], rows)
    distance, limit = max(table["default"]), max(2.5 / np.sqrt(options.runs), 0.01)
    checks.append(Check("The outputs match", distance < limit, f"{distance:.4f}, for {limit:.3g}"))

    rows = []
    for name, shape in HALF_REACHED.items():
        result = dci.update(shape.draw_runs(options.runs, options.seed), shape, max_unreached=1)
        rows.append([name, result.mean_ratio, result.unreached])
    halves = Table("halves", "Where half is reached", ["shape", "mean_ratio", "unreached"], rows)
    return Report("Estimates of the ratio", [*tables, table, halves], checks=checks)


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--runs", type=int, default=10_000, help="runs for each shape (10,000)")
    parser.add_argument("--repeats", type=int, default=20, help="seeds for each problem (20)")


if __name__ == "__main__":
    study(build_report, __doc__, add_options)
