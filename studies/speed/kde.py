"""Time the Gaussian KDE beside KDEpy and SciPy. Needs the `speed` extra."""

import harness  # isort: skip

import tracemalloc
from collections.abc import Iterator

import numpy as np
from harness import Comparison, time_call
from KDEpy import FFTKDE
from scipy import stats

from pde_dci import KDE
from pde_dci.report import Check

SCIPY_POINT_COUNT = 200  # SciPy's cost is linear in the points, so its time is extrapolated.


def evaluate_with_kdepy(samples: np.ndarray) -> np.ndarray:
    bandwidth = samples.std(ddof=1) * len(samples) ** -0.2
    return np.interp(samples, *FFTKDE(bw=bandwidth).fit(samples).evaluate())


def compare_with_kdepy(samples: np.ndarray) -> Comparison:
    seconds, densities = time_call(lambda: KDE(samples).pdf(samples), repeats=15)
    peer_seconds, peer_densities = time_call(lambda: evaluate_with_kdepy(samples), repeats=7)
    test_indices = np.append(np.arange(SCIPY_POINT_COUNT), [samples.argmin(), samples.argmax()])
    exact = stats.gaussian_kde(samples)(samples[test_indices])
    error, peer_error = (
        np.abs(values[test_indices] / exact - 1).max() for values in (densities, peer_densities)
    )
    accuracy = f"relative error {error:.0e}; KDEpy's {peer_error:.0e}"
    job = "1-D, at its own 10⁶ samples"
    return Comparison(job, seconds, "KDEpy, np.interp", peer_seconds, 3, accuracy, error < 1e-9)


def compare_with_scipy(
    job: str, samples: np.ndarray, points: np.ndarray, target: float
) -> Comparison:
    seconds, densities = time_call(lambda: KDE(samples).pdf(points))
    fit_seconds, peer = time_call(lambda: stats.gaussian_kde(samples.T))
    evaluation_seconds, exact = time_call(lambda: peer(points[:SCIPY_POINT_COUNT].T), repeats=2)
    is_representable = exact > 1e-290
    error = np.abs(
        densities[:SCIPY_POINT_COUNT][is_representable] / exact[is_representable] - 1
    ).max()
    peer_seconds = fit_seconds + evaluation_seconds * len(points) / len(exact)
    accuracy = f"relative error {error:.0e}"
    return Comparison(job, seconds, "SciPy", peer_seconds, target, accuracy, error < 1e-8)


def check_memory(samples: np.ndarray) -> Check:
    tracemalloc.start()
    KDE(samples).pdf(samples)
    max_bytes = tracemalloc.get_traced_memory()[1] + samples.nbytes
    tracemalloc.stop()
    return Check(
        "1-D, 10⁷ samples in under 1 GB", max_bytes < 1e9, f"{max_bytes / 1e6:.0f} MB of arrays"
    )


def run_comparisons() -> Iterator[Comparison | Check]:
    rng = np.random.default_rng(0)
    yield compare_with_kdepy(rng.normal(size=10**6))
    yield check_memory(rng.normal(size=10**7))
    for dim, power, target in [
        (1, 2, 1),
        (1, 4, 2),
        (2, 5, 300),
        (3, 5, 50),
        (4, 4, 4),
        (20, 4, 4),
    ]:
        samples = rng.normal(size=(10**power, dim))
        yield compare_with_scipy(
            f"{dim}-D, at its own {10**power:,} samples", samples, samples, target
        )
    for dim, target in [(1, 300), (2, 300), (3, 50)]:
        samples = rng.standard_cauchy((10**5, dim))
        yield compare_with_scipy(
            f"{dim}-D, at its own 100,000 Cauchy samples", samples, samples, target
        )
    for dim in (1, 2):
        samples, points = rng.random((10**5, dim)), rng.uniform(-1, 2, (10**4, dim))
        yield compare_with_scipy(
            f"{dim}-D, 100,000 samples, 10,000 points far out", samples, points, 2
        )
        yield compare_with_scipy(f"{dim}-D, 100,000 samples, 10 points", samples, samples[:10], 2)


if __name__ == "__main__":
    harness.run_speed_study("Speed of the kernel density estimate", run_comparisons)
