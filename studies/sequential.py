"""Twenty dependent outputs, matched one at a time without their joint density."""

from argparse import Namespace

import numpy as np
from scipy import stats

import pde_dci as dci
from pde_dci.cli import study
from pde_dci.consistent import log_ratio
from pde_dci.report import Check, Panel, Plot, Report, Series, Table

# Q = Aλ with λ ~ N(0, I), so that neighbouring outputs have correlation 0.7.
SENSORS = np.arange(20)
PREDICTED = 0.7 ** np.abs(SENSORS[:, None] - SENSORS)
A = np.linalg.cholesky(PREDICTED)
# The answer is the initial distribution times a function of each output: that has the least KL.
COVARIANCE = np.linalg.inv(np.linalg.inv(PREDICTED) + 0.3 * np.eye(20))
MEAN = COVARIANCE @ (0.3 * np.sin(SENSORS / 3))
OBSERVED = [stats.norm(m, s) for m, s in zip(MEAN, np.sqrt(np.diag(COVARIANCE)), strict=True)]


def build_report(options: Namespace) -> Report:
    runs = dci.run(lambda x: x @ A.T, [stats.norm()] * 20, 20_000, options.seed)
    q = runs.outputs
    joint = stats.multivariate_normal(MEAN, COVARIANCE)
    factors = [log_ratio(column, f, stats.norm()) for column, f in zip(q.T, OBSERVED, strict=True)]
    ratios = {
        "joint KDE": np.exp(log_ratio(q, joint, dci.KDE(q))),
        "plain product": np.exp(np.sum(factors, axis=0)),
        "sequential": dci.update_sequentially(runs, OBSERVED).ratio,
    }
    rows: list[list] = []
    curves, order = [], np.argsort(q, axis=0)
    expected = np.transpose(
        [f.cdf(np.sort(column)) for column, f in zip(q.T, OBSERVED, strict=True)]
    )
    for method, ratio in ratios.items():
        weights = ratio / ratio.sum()
        distances = np.abs(np.cumsum(weights[order], axis=0) - expected).max(axis=0)
        error = np.abs(weights @ runs.parameters - np.linalg.solve(A, MEAN)).max()
        rows.append([method, distances.max(), error, ratio.mean()])
        curves.append(Series(method, SENSORS + 1, distances))
    columns = ["method", "largest_mismatch", "largest_error_of_a_mean", "mean_ratio"]
    panel = Panel("output", "Kolmogorov distance", curves, y_scale="log")
    return Report(
        "Sequential updates",
        [Table("methods", "Twenty outputs, 20,000 runs", columns, rows)],
        [Plot("mismatch", "Distance of each weighted output from the observed one", [panel])],
        [Check("Every marginal is matched", rows[-1][1] < 0.025, f"Within {rows[-1][1]:.3f}.")],
    )


study(build_report, __doc__)
