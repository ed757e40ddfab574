"""The complete L^p paper, start-up and figures included, in units of one SciPy KDE."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
import numpy as np
from scipy import stats

# The authors' scripts were measured at this many KDEs of 10⁴ samples at 10⁴ points.
AUTHORS_KDE_COUNT = 440
TARGET_KDE_COUNT = 9
SCRIPT = Path(__file__).parents[1] / "lp_paper.py"


def run_comparisons() -> Iterator[harness.Comparison]:
    samples = np.random.default_rng(0).normal(size=10**4)
    kde_seconds, _ = harness.time_call(lambda: stats.gaussian_kde(samples)(samples), repeats=5)
    with TemporaryDirectory() as output_directory:
        serial_seconds, parallel_seconds = (
            harness.time_call(
                partial(harness.run_python, SCRIPT, "--out", output_directory, ranks=ranks), 5
            )[0]
            for ranks in (1, 2)
        )
    yield harness.Comparison(
        "The whole paper",
        serial_seconds,
        f"the authors' scripts, as {AUTHORS_KDE_COUNT} SciPy KDEs",
        AUTHORS_KDE_COUNT * kde_seconds,
        AUTHORS_KDE_COUNT / TARGET_KDE_COUNT,
        f"takes as long as {serial_seconds / kde_seconds:.1f} SciPy KDEs",
    )
    yield harness.Comparison(
        "The whole paper on 2 ranks", parallel_seconds, "1 rank", serial_seconds, 1
    )


harness.run_speed_study("The L^p paper", run_comparisons)
