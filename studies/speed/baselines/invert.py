"""`python -m baselines.invert RUNS MEASURED`: the files and plots of `pde-dci invert`."""

import sys

import numpy as np
import pandas as pd

from baselines import reports
from baselines.densities import compute_updated_weights, fit_kde

runs, measured = (pd.read_csv(path, engine="pyarrow") for path in sys.argv[1:])
prior = runs["share"].to_numpy() / runs["share"].sum()
weights = compute_updated_weights(
    runs[["q"]].to_numpy(), prior, fit_kde(measured[["q"]].to_numpy())
)
rng, parameters = np.random.default_rng(0), runs.drop(columns=["q", "share"])
initial, updated = (runs.iloc[rng.choice(len(runs), 50_000, p=w)] for w in (prior, weights))

outputs, [axes] = reports.create_figure(1, 1)
edges = np.linspace(runs["q"].quantile(0.005), runs["q"].quantile(0.995), 41)
for label, q, w in [
    ("predicted", runs, prior),
    ("updated", runs, weights),
    ("observed", measured, None),
]:
    axes.stairs(*np.histogram(q["q"], edges, weights=w, density=True), label=label)
axes.set(xlabel="q", ylabel="density")
axes.legend()

pairs, grid = reports.create_figure(4, 4)
for axes, (i, j) in zip(grid, np.ndindex(4, 4), strict=True):
    x, y = parameters.columns[[j, i]]
    for samples in (initial, updated):
        if i == j:
            axes.stairs(*np.histogram(samples[x], 50, density=True))
        elif j < i:
            axes.plot(samples[x][:700], samples[y][:700], ".", markersize=4, alpha=0.5)
    axes.set(xlabel=x, ylabel="density" if i == j else y)
    if j > i:
        axes.remove()

mean = weights @ parameters.to_numpy()
summary = {"parameter": parameters.columns, "mean": mean}
summary["std"] = np.sqrt(weights @ (parameters.to_numpy() - mean) ** 2)
summary |= {f"{p:.0%}": updated[parameters.columns].quantile(p) for p in (0.05, 0.5, 0.95)}
tables = {"parameters": summary, "diagnostics": {"ess": [1 / (weights @ weights)]}}
reports.save_report(tables, {"outputs": outputs, "parameters": pairs})
runs.assign(weight=weights).to_csv(reports.OUTPUT_DIRECTORY / "weights.csv", index=False)
updated[:1000].to_csv(reports.OUTPUT_DIRECTORY / "samples.csv", index=False)
