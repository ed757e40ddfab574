"""Time the default update beside one built on SciPy's KDE, as in mud and BET."""

import harness  # isort: skip

from collections.abc import Iterator

import numpy as np
from harness import Comparison, time_call
from scipy import stats

import pde_dci as dci
from pde_dci._types import Array
from pde_dci.distributions import DistributionLike

RUN_COUNT = 10**5
TIMED_POINTS = 1000  # SciPy's cost is linear in the points, so its time is scaled up.


def compare_with_scipy(
    job: str, outputs: Array, observed: DistributionLike, target: float
) -> Comparison:
    runs = dci.Runs(outputs, outputs)
    seconds, _ = time_call(lambda: dci.update(runs, observed).weights, repeats=7)
    columns = runs.outputs.T
    peer_seconds = time_call(lambda: stats.gaussian_kde(columns)(columns[:, :TIMED_POINTS]), 2)[0]
    mismatch = dci.update(runs, observed).mismatch
    # This KDE equals SciPy's to 1e-8, so it gives the peer's accuracy without the wait.
    peer_mismatch = dci.update(runs, observed, dci.KDE(outputs)).mismatch
    accuracy = f"Kolmogorov distance {mismatch:.4f}; the KDE's {peer_mismatch:.4f}"
    peer_seconds *= RUN_COUNT / TIMED_POINTS
    return Comparison(job, seconds, "SciPy's KDE", peer_seconds, target, accuracy, mismatch < 0.01)


def measure_speeds() -> Iterator[Comparison]:
    rng = np.random.default_rng(0)
    z = rng.normal(size=(RUN_COUNT, 3))
    quintic = rng.uniform(-1, 1, RUN_COUNT) ** 5
    yield compare_with_scipy("One output, normal", z[:, 0], stats.norm(0.5, 0.5), 3000)
    yield compare_with_scipy("One output, λ⁵", quintic, stats.norm(0.25, 0.1), 3000)
    yield compare_with_scipy(
        "One output, log-normal", np.exp(2 * z[:, 0]), stats.lognorm(0.5, scale=0.3), 3000
    )

    marginals = [stats.norm(0.5, 0.5), stats.norm(-0.3, 0.4), stats.norm(0, 0.6)]
    slanted = stats.multivariate_normal([0.5, 0.5], [[0.25, 0.2], [0.2, 0.25]])
    curved = np.column_stack([z[:, 0], z[:, 0] ** 2 + z[:, 1]])
    yield compare_with_scipy("Two outputs, independent", z[:, :2], marginals[:2], 200)
    yield compare_with_scipy("Two outputs, curved, correlated data", curved, slanted, 200)
    yield compare_with_scipy("Three outputs, independent", z, marginals, 2)


if __name__ == "__main__":
    harness.run_speed_study("Speed of the default update on 100,000 runs", measure_speeds)
