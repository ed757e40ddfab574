"""The gain from focused sampling on the quintic's singular push-forward density, at equal cost."""

from argparse import Namespace

import numpy as np

import pde_dci as dci
from pde_dci import benchmarks, parallel
from pde_dci.cli import study
from pde_dci.densities.copula import CopulaDensity
from pde_dci.report import Check, Panel, Plot, Report, Series, Table

SAMPLE_COUNT, REPLICATE_COUNT = 10_000, 20
PROBLEM = benchmarks.quintic()
# Outputs at equally spaced quantiles, so that a mean relative error is an L¹ error.
PARAMETERS = np.linspace(-1, 1, 4000)
OUTPUTS = PARAMETERS[:, None] ** 5
IS_NEAR_SINGULARITY = np.abs(PARAMETERS) < 0.1


def compute_relative_errors(seed: int) -> dict[str, np.ndarray]:
    unfocused = dci.run(PROBLEM.model, PROBLEM.initial, SAMPLE_COUNT, seed)
    focused = dci.run_focused(PROBLEM.model, PROBLEM.initial, SAMPLE_COUNT, seed)
    assert focused.weights is not None and PROBLEM.predicted is not None
    estimates: dict[str, dci.Density] = {
        "plain, Scott KDE": dci.KDE(unfocused.outputs),
        "plain, adaptive": CopulaDensity(
            unfocused.outputs, np.full(SAMPLE_COUNT, 1 / SAMPLE_COUNT)
        ),
        "focused, adaptive": CopulaDensity(focused.outputs, focused.weights),
    }
    exact_log_density = PROBLEM.predicted.logpdf(OUTPUTS)
    return {
        name: np.abs(np.expm1(f.logpdf(OUTPUTS) - exact_log_density))
        for name, f in estimates.items()
    }


def build_report(options: Namespace) -> Report:
    seeds = range(options.seed, options.seed + REPLICATE_COUNT)
    replicates = parallel.ordered_map(compute_relative_errors, seeds, label="Replicates")
    errors = {
        method: np.mean([replicate[method] for replicate in replicates], axis=0)
        for method in replicates[0]
    }
    rows = [
        [method, error[IS_NEAR_SINGULARITY].mean(), error.mean()]
        for method, error in errors.items()
    ]
    table = Table("gain", "Relative L¹ error of the density", ["method", "near", "overall"], rows)
    gain = table["near"][1] / table["near"][2]
    magnitudes = OUTPUTS[2005::10, 0]
    curves = [Series(method, magnitudes, e[2005::10], "line") for method, e in errors.items()]
    return Report(
        "Focused sampling on the quintic",
        [table],
        [Plot("gain", table.title, [Panel("|q|", "mean relative error", curves, "log", "log")])],
        [
            Check(
                "Focusing reduces the error near the singularity",
                gain > 1.5,
                f"{gain:.1f} times less error",
            )
        ],
    )


study(build_report, __doc__)
