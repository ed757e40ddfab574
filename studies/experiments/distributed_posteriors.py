"""What splitting the data costs in accuracy and coverage, for fixed and learned length scales."""

import warnings
from itertools import product
from typing import Any

import numpy as np

from experiments.linear_truths import (
    NOISE,
    Truth,
    build_regression_truth,
    build_ripple_truth,
    build_schrodinger_truth,
    plot_with_truth,
    score_fit,
)
from pde_dci import linear, parallel
from pde_dci._types import Array, Seed
from pde_dci._validation import validate_integer
from pde_dci.report import Check, Panel, Plot, Report, Table

_FIXED, _LEARNED = "ripple, fixed prior", "ripple, learned prior"
_SPLITS = ("none", "random", "spatial", "smooth")


def compare_splits(
    n: int = 2000,
    batches: int = 20,
    replicates: int = 20,
    rng: Seed = 0,
    comm: parallel.Comm = None,
) -> Report:
    """Compare the three splits with the full posterior. The fits are distributed over the ranks."""
    seed = parallel.shared_seed(rng, comm)
    replicates = validate_integer(replicates, "replicates", maximum=10**5)
    n = validate_integer(n, "points", maximum=10**7)
    fixed = {"smoothness": 1.0, "prior": linear.Matern(length=0.5, scale=0.5)}
    settings: dict[str, tuple[Truth, float, dict[str, Any]]] = {
        _FIXED: (build_ripple_truth(), NOISE, fixed),
        _LEARNED: (build_ripple_truth(), NOISE, {}),
        "rough, learned prior": (build_regression_truth(1.0), NOISE, {}),
        "smooth, learned prior": (build_regression_truth(3.0), NOISE, {}),
        "Schrödinger, learned prior": (build_schrodinger_truth(2.0), 0.001, {}),
    }

    def fit_replicate(task: tuple[str, str, int], comm: parallel.Comm = None) -> linear.Fit:
        (truth, noise, options), split = settings[task[0]], task[1]
        generator = np.random.default_rng([seed, task[2]])
        x, y = truth.simulate_measurements(n, generator, noise)
        split_options: dict[str, Any] = (
            {} if split == "none" else {"batches": batches, "split": split}
        )
        # The random split with a learned prior is expected to warn.
        with warnings.catch_warnings(action="ignore", category=linear.RecoveryWarning):
            return linear.fit(
                truth.equation, x, y, noise, rng=generator, comm=comm, **split_options, **options
            )

    def score_replicate(task: tuple[str, str, int]) -> Array:
        return score_fit(
            fit_replicate(task), settings[task[0]][0].f, np.random.default_rng(task[2]), 100
        )

    tasks = list(product(settings, _SPLITS, range(replicates)))
    results = np.reshape(
        parallel.ordered_map(score_replicate, tasks, comm, "Fits"), (-1, replicates, 4)
    )
    records: dict[tuple[str, str], dict[str, Any]] = {}
    panels, x = [], np.linspace(0.3, 0.6, 300)[:, None]
    for (name, split), means in zip(product(settings, _SPLITS), results.mean(axis=1), strict=True):
        record = records[name, split] = {"case": name, "split": split}
        record |= zip(("error", "radius", "ball_coverage", "band_coverage"), means, strict=True)
        record["ratio"] = means[0] / records[name, "none"]["error"]
        if name in (_FIXED, _LEARNED):
            curves = plot_with_truth(fit_replicate((name, split, 0), comm), settings[name][0].f, x)
            panels.append(Panel("x", "f", curves, title=f"{name}: {split}"))

    def check_split(claim: str, case: str, split: str, should_be_accurate: bool) -> Check:
        ratio, bands = (records[case, split][key] for key in ("ratio", "band_coverage"))
        detail = f"{ratio:.2f} times the full error; the band covers {bands:.0%} of the truth"
        return Check(claim, (ratio < 1.5 and bands > 0.9) == should_be_accurate, detail)

    return Report(
        "Distributed posteriors",
        [
            Table.from_records(
                "splits", f"{n:,} points in {batches} batches", list(records.values())
            )
        ],
        [Plot("splits", "95% bands, and the truth in orange", panels, columns=4)],
        [
            check_split("With a fixed prior, a random split loses little", _FIXED, "random", True),
            check_split("With a learned prior, a random split fails", _LEARNED, "random", False),
            check_split("With a fixed prior, a spatial split loses little", _FIXED, "smooth", True),
            check_split(
                "With a learned prior, a spatial split loses little", _LEARNED, "smooth", True
            ),
        ],
        ["The ratio is the error over that of the full posterior. All are means of replicates."],
        seed=seed,
    )
