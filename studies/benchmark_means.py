"""Sample the Aristoff–Bangerth benchmark, and compare its posterior means with published ones."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

import pde_dci as dci
from pde_dci import benchmarks
from pde_dci.bayes import Chains
from pde_dci.bayes.mcmc import diagnostics
from pde_dci.cli import study
from pde_dci.cli.sample import add_chain_options
from pde_dci.report import Check, Heatmap, Panel, Plot, Report, Table

# The mean of θ by square, as quoted from the benchmark's paper. The other squares have heavy tails.
PUBLISHED_MEANS = {2: 0.97738, 3: 0.882007, 9: 0.0937215, 10: 0.1157992}
_Z_SCORE_TOLERANCE = 3.5


def compare_means(chains: Chains) -> Report:
    """The comparison with the published means, followed by the report of `chains` over ln θ."""
    squares, published = list(PUBLISHED_MEANS), list(PUBLISHED_MEANS.values())
    theta = np.exp(chains.draws[:, :, squares])
    means = theta.mean(axis=(0, 1))
    standard_errors = theta.std(axis=(0, 1), ddof=1) / np.sqrt(diagnostics.compute_mean_ess(theta))
    z_scores = (means - published) / standard_errors
    columns = ["square", "mean", "standard_error", "published", "gap"]
    rows = list(zip(squares, means, standard_errors, published, z_scores, strict=True))
    table = Table("means", "Posterior means of θ", columns, rows, "The gap is in standard errors.")

    largest_gap = float(abs(z_scores).max())
    detail = f"The largest gap is {largest_gap:.2f} standard errors; {_Z_SCORE_TOLERANCE} passes."
    check = Check("The published means", largest_gap <= _Z_SCORE_TOLERANCE, detail)
    x = (np.arange(8) + 0.5) / 8
    moments = {"mean of ln θ": chains.mean, "standard deviation of ln θ": chains.std}
    panels = [
        Panel("x", "y", [], heatmap=Heatmap(label, x, x, values.reshape(8, 8).T))
        for label, values in moments.items()
    ]
    comparison = Report("", [table], [Plot("field", "The coefficient", panels)], [check])
    return replace(comparison + chains.report(), title="The Aristoff–Bangerth benchmark")


def build_report(options: Namespace) -> Report:
    posterior = benchmarks.aristoff_bangerth()
    chains = dci.sample(
        posterior, options.draws, options.seed, chains=options.chains, store=options.store
    )
    return compare_means(chains)


if __name__ == "__main__":
    # Some squares make rare, long excursions, and need this many draws to resolve their tails.
    study(build_report, __doc__, lambda parser: add_chain_options(parser, draws=6000))
