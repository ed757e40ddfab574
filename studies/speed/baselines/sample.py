"""`python -m baselines.sample DRAWS`: the files and plots of `pde-dci sample`, by emcee."""

import sys

import emcee
import numpy as np

from baselines import bayes, reports

draws, rng = bayes.sample_ensemble(int(sys.argv[1])), np.random.default_rng(0)
pooled = draws.reshape(-1, 5)
(traces, lines), (marginals, bars) = reports.create_figure(2, 3), reports.create_figure(2, 3)
for i, shape in enumerate(bayes.SHAPES):
    lines[i].plot(draws[:4, :: 1 + draws.shape[1] // 300, i].T)
    lines[i].set(xlabel="draw", ylabel=f"u{i}")
    heights, edges = np.histogram(pooled[:, i], 40, density=True)
    bars[i].stairs(heights, edges, label="posterior")
    bars[i].stairs(
        *np.histogram(rng.gamma(shape, 1 / shape, 20_000), edges, density=True), label="prior"
    )
    bars[i].set(xlabel=f"u{i}", ylabel="density")
    bars[i].legend()
lines[5].remove()
bars[5].remove()

predicted = bayes.solve_rod(rng.choice(pooled, 400)) + rng.normal(0, bayes.NOISE_STD, (400, 12))
low, middle, high = np.quantile(predicted, [0.025, 0.5, 0.975], axis=0)
predictive, grid = reports.create_figure(1, 2)
for axes, centre in zip(grid, (0, middle), strict=True):
    axes.vlines(range(12), low - centre, high - centre, label="predicted 95%")
    axes.plot(bayes.DATA - centre, "o", label="data")
    axes.set(xlabel="datum", ylabel="value")
grid[0].legend()

table = {"mean": pooled.mean(axis=0), "std": pooled.std(axis=0)}
table |= {f"{p:.1%}": np.quantile(pooled, p, axis=0) for p in (0.025, 0.5, 0.975)}
table["ess"] = len(pooled) / emcee.autocorr.integrated_time(draws.swapaxes(0, 1), tol=0)
reports.save_report(
    {"posterior": table}, {"traces": traces, "marginals": marginals, "predictive": predictive}
)
np.savez(reports.OUTPUT_DIRECTORY / "draws.npz", draws=draws)
