"""A data-consistent update and a Bayesian posterior, from the same densities on the quintic."""

from argparse import Namespace

import numpy as np
from scipy import stats

import pde_dci as dci
from pde_dci import benchmarks
from pde_dci.cli import study
from pde_dci.report import Check, Panel, Plot, Report, Series, Table


def build_report(options: Namespace) -> Report:
    problem = benchmarks.quintic("II")
    observed = problem.observed
    runs = dci.run(problem.model, problem.initial, 100_000, options.seed)
    # The likelihood is the observed density: one measurement, at its mean, with the same noise.
    posterior = dci.Posterior(problem.model, problem.initial, [observed.mean()], observed.std())
    draws = {
        "update": dci.update(runs, observed).resample(40_000, options.seed)[:, 0],
        "posterior": dci.sample(posterior, 10_000, options.seed).pooled[:, 0],
    }
    rows = [
        [name, x.mean(), (x**5).mean(), stats.kstest(x**5, observed.cdf).statistic]
        for name, x in draws.items()
    ]
    table = Table("comparison", "The two answers", ["answer", "lambda", "q", "mismatch"], rows)

    def compute_histograms(power: int, edges: np.ndarray) -> list[Series]:
        heights = {k: np.histogram(x**power, edges, density=True)[0] for k, x in draws.items()}
        return [Series(name, edges, height, "steps") for name, height in heights.items()]

    q = np.linspace(-0.2, 0.7, 61)
    panels = [
        Panel("λ", "density", compute_histograms(1, np.linspace(-1, 1, 81))),
        Panel(
            "q",
            "density",
            [*compute_histograms(5, q), Series("observed", q, observed.pdf(q), "dashed")],
        ),
    ]
    update_mismatch, posterior_mismatch = table["mismatch"]
    detail = f"Kolmogorov distance {update_mismatch:.3f} for the update, "
    detail += f"{posterior_mismatch:.3f} for the posterior."
    is_distinct = update_mismatch < 0.02 < posterior_mismatch
    return Report(
        "Two questions",
        [table],
        [Plot("comparison", "The parameter, and its push-forward", panels)],
        [Check("Only the update reproduces the observed density", is_distinct, detail)],
    )


study(build_report, __doc__)
