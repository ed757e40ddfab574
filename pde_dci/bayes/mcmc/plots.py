"""The plots in the report of Markov chains."""

from dataclasses import replace

import numpy as np

from pde_dci._types import Array, Indices
from pde_dci.bayes.posterior import Posterior
from pde_dci.report import Panel, Plot, Series

_PLOTTED_PARAMETERS = 6
_PLOTTED_CHAINS = 4
_PLOTTED_DATA = 400
_BAND_THRESHOLD = 50  # The intervals of more data than this are drawn as one band.


def plot_parameters(posterior: Posterior, draws: Array, ess: Array) -> list[Plot]:
    """Return the traces and marginals of the parameters with the lowest `ess`."""
    names, d = posterior.parameter_names, posterior.dimension
    indices = np.sort(np.argsort(ess, kind="stable")[:_PLOTTED_PARAMETERS])
    caption = "" if len(indices) == d else f"The {len(indices)} parameters that mixed slowest."
    prior_draws = np.reshape(posterior.prior.sample(20_000 if d < 100 else 1000, 0), (-1, d))
    traces = [_plot_trace(names[i], draws[:, :, i]) for i in indices]
    marginals = [_plot_marginal(names[i], draws[:, :, i], prior_draws[:, i]) for i in indices]
    column_count = min(len(indices), 3)
    return [
        Plot("traces", "Traces", traces, f"One colour per chain. {caption}", column_count),
        Plot("marginals", "Marginal distributions", marginals, caption, column_count),
    ]


def plot_predictions(data: Array, predictions: Array) -> Plot:
    """Return the plot of (k,) `data` in the intervals of (n, k) `predictions`."""
    low, median, high = np.quantile(predictions, [0.025, 0.5, 0.975], axis=0)
    coverage = np.mean((low <= data) & (data <= high))
    indices = np.arange(0, len(data), -(-len(data) // _PLOTTED_DATA))
    values = np.array([low, median, high, data])[:, indices]
    centered = [replace(s, label="") for s in _plot_intervals(indices + 1, *values - values[1])]
    panels = [
        Panel("datum", "value", _plot_intervals(indices + 1, *values)),
        Panel("datum", "value - predicted median", centered),
    ]
    caption = f"{coverage:.0%} of the data lie in their 95% intervals, which include the noise."
    return Plot("predictive", "Posterior predictive", panels, caption)


def _plot_trace(name: str, draws: Array) -> Panel:
    steps = np.arange(0, draws.shape[1], -(-draws.shape[1] // 300))
    lines = [Series("", steps, y, "line") for y in draws[:_PLOTTED_CHAINS, steps]]
    return Panel("draw", name, lines)


def _plot_marginal(name: str, draws: Array, prior_draws: Array) -> Panel:
    low, high = np.quantile(draws, [0.001, 0.999])
    margin = 0.05 * (high - low) or 1e-6 * abs(low) or 1.0
    edges = np.linspace(low - margin, high + margin, 41)
    series = [
        Series(label, edges, np.histogram(x, edges)[0] / (x.size * (edges[1] - edges[0])), "steps")
        for label, x in (("prior", prior_draws), ("posterior", draws))
    ]
    return Panel(name, "density", series)


def _plot_intervals(
    x: Indices, low: Array, median: Array, high: Array, data: Array
) -> list[Series]:
    if len(x) > _BAND_THRESHOLD:
        band = Series("predicted 95%", x, median, "line", band=(low, high))
        return [band, Series("data", x, data, "points")]
    gaps = np.full(len(x), np.nan)  # They break the lines: the data need not lie along any curve.
    return [
        Series("predicted 95%", x.repeat(3), np.column_stack([low, high, gaps]).ravel(), "line"),
        Series("data", x.repeat(2), np.column_stack([data, gaps]).ravel()),
    ]
