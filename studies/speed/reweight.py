"""Optimal weights beside cvxopt's general solver, and at large sizes."""

import tracemalloc
from collections.abc import Iterator
from functools import partial

import harness
import numpy as np
from cvxopt import matrix, solvers, spmatrix
from scipy import stats

import pde_dci as dci
from pde_dci.report import Check


def build_kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.prod([1 - np.maximum.outer(a, b) for a, b in zip(first.T, second.T, strict=True)], 0)


def solve_with_cvxopt(gram: np.ndarray, load: np.ndarray) -> np.ndarray:
    """Weights that sum to n, the scale at which cvxopt's tolerances work best."""
    n = len(load)
    bounds = spmatrix(-1.0, range(n), range(n)), matrix(np.zeros(n))
    total = matrix(np.ones((1, n))), matrix(float(n))
    options = {"show_progress": False}
    solution = solvers.qp(matrix(gram / n), matrix(-load), *bounds, *total, options=options)
    return np.ravel(solution["x"]) / n


def measure_speeds() -> Iterator[harness.Comparison | Check]:
    rng = np.random.default_rng(0)
    for k, target in ((1, 100), (2, 2), (3, 2)):
        q, y = rng.normal(size=(2000, k)), rng.normal(0.5, 0.5, (2000, k))
        unit_q, unit_y = (((x - q.min(axis=0)) / np.ptp(q, axis=0)).clip(0, 1) for x in (q, y))
        gram, load = build_kernel(unit_q, unit_q), build_kernel(unit_q, unit_y).mean(axis=1)
        peer_seconds, general = harness.time_call(partial(solve_with_cvxopt, gram, load), 1)
        seconds, result = harness.time_call(partial(dci.reweight, dci.Runs(q, q), y, binned=False))
        gap = np.subtract(*(w @ gram @ w / 2 - load @ w for w in (result.weights, general)))
        job, accuracy = f"Unbinned, {k} output(s), 2,000 runs", f"objective differs by {gap:+.0e}"
        yield harness.Comparison(
            job, seconds, "cvxopt", peer_seconds, target, accuracy, bool(gap < 1e-12)
        )

    q = rng.normal(size=10**6)
    runs, sorting = dci.Runs(q, q), harness.time_call(partial(np.argsort, q), 5)[0]
    for name, binned in (("Default", True), ("Unbinned", False)):
        seconds, _ = harness.time_call(
            partial(dci.reweight, runs, stats.norm(0.5, 0.5), binned=binned), 5
        )
        yield harness.Comparison(
            f"{name}, 1 output, 10⁶ runs", seconds, "5 argsorts", 5 * sorting, 1
        )

    q = rng.normal(size=(10**5, 3))
    tracemalloc.start()
    seconds, _ = harness.time_call(
        lambda: dci.reweight(dci.Runs(q, q), [stats.norm(0.5, 0.5)] * 3), 1
    )
    max_megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    yield Check(
        "Default, 3 outputs, 10⁵ runs",
        max_megabytes < 1000,
        f"{max_megabytes:.0f} MB, {seconds:.2f} s",
    )


if __name__ == "__main__":
    harness.run_speed_study("Weighted empirical distributions", measure_speeds)
