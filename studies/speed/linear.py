"""The linear method against pCN and a dense Gaussian process, and its cost up to 10^6 points."""

import harness  # isort: skip

import resource
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from harness import Comparison, time_call
from scipy import fft, interpolate, linalg, sparse, stats

import pde_dci as dci
from pde_dci import linear
from pde_dci._types import Array
from pde_dci.linear.inference.solution import compute_lift
from pde_dci.linear.spectral.chebyshev import evaluate_on_box
from pde_dci.report import Check

NOISE = 0.01
JOB = "2-D Schrödinger, 10^4 points"
SQUARE = linear.Box.of([(0, 1), (0, 1)])
GRID = SQUARE.centres([40, 40])


def compute_boundary(points: Array) -> Array:
    x, y = points.T
    return 3 + x * y**2 + 2 * y * np.sin(2 * np.pi * x) + x * np.cos(3 * np.pi * y)


def compute_truth(points: Array) -> Array:
    x, y = points.T
    return 2 * x * (x - 1) * y * (y - 1) * (2 + np.sin(3 * np.pi * x) * np.sin(np.pi * y))


EQUATION = linear.Schrodinger(compute_boundary, domain=[(0, 1), (0, 1)])
evaluate_lift = partial(evaluate_on_box, compute_lift(EQUATION, SQUARE), SQUARE)


def build_solver(cells: int) -> tuple[Array, Callable[[Array], Array]]:
    """Interior nodes, and f -> u - g̃ there: five-point differences, by banded Cholesky."""
    nodes = SQUARE.grid([np.arange(1, cells) / cells] * 2)
    bands, lift = np.zeros((cells, len(nodes)), order="F"), evaluate_lift(nodes)
    bands[0], bands[[1, -1]] = 2 * cells**2, -(cells**2) / 2
    bands[1, cells - 2 :: cells - 1] = 0

    def solve_forward(f: Array) -> Array:
        matrix = bands.copy(order="F")
        matrix[0] += f
        return linalg.lapack.dpbsv(matrix, -f * lift, lower=True, overwrite_ab=True)[1]

    return nodes, solve_forward


def simulate_measurements(n: int, seed: int = 0) -> tuple[Array, Array]:
    rng, axis = np.random.default_rng(seed), np.linspace(0, 1, 201)
    x, (nodes, solve_forward) = rng.random((n, 2)), build_solver(200)
    w = np.pad(solve_forward(compute_truth(nodes)).reshape(199, 199), 1)
    u = evaluate_lift(x) + interpolate.RectBivariateSpline(axis, axis, w).ev(*x.T)
    return x, u + NOISE * rng.standard_normal(n)


def compute_rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


def compute_fit_error(x: Array, y: Array, **options: Any) -> float:
    return compute_rms(
        linear.fit(EQUATION, x, y, NOISE, **options).mean(GRID) - compute_truth(GRID)
    )


def compute_pcn_error(x: Array, y: Array) -> float:
    """The error after 10^4 steps, with a series prior on f whose scale is the RMS of the truth."""
    cells, system = 32, EQUATION.singular_system(64)
    nodes, solve_forward = build_solver(cells)
    prior_std = compute_rms(compute_truth(GRID)) * np.arange(1, 65) ** -1.5
    modes = system.right(nodes) * prior_std
    hat_functions = [
        sparse.csr_array(np.maximum(1 - np.abs(cells * z[:, None] - np.arange(1, cells)), 0))
        for z in x.T
    ]
    rows, columns = np.indices((cells - 1, cells - 1)).reshape(2, -1)
    observation_matrix = hat_functions[0][:, rows] * hat_functions[1][:, columns]

    def evaluate_model(weights: Array) -> Array:
        return np.array([observation_matrix @ solve_forward(modes @ row) for row in weights])

    posterior = dci.Posterior(
        evaluate_model, stats.norm(np.zeros(64), 1), y - evaluate_lift(x), noise=NOISE
    )
    start = np.zeros((1, 64))
    chains = dci.sample(posterior, 10_000, 0, method="pcn", chains=1, warmup=2000, start=start)
    return compute_rms(system.right(GRID) * prior_std @ chains.mean - compute_truth(GRID))


def solve_dense_gp(
    kernel: Callable[[Array, Array], Array], x: Array, y: Array, noise: float
) -> Array:
    """The weights of a Gaussian process with given hyperparameters, from half its matrix."""
    matrix = np.zeros((len(x), len(x)))
    for start in range(0, len(x), 100):
        matrix[start : start + 100, : start + 100] = kernel(
            x[start : start + 100], x[: start + 100]
        )
    matrix.flat[:: len(x) + 1] += noise**2
    factor = linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, y, check_finite=False)


def measure_scaling() -> Iterator[Check]:
    x, y = simulate_measurements(10**6)
    sizes = [10**4, 10**5, 10**6]
    times, errors = zip(
        *(time_call(partial(compute_fit_error, x[:n], y[:n]), 2) for n in sizes), strict=True
    )
    rows = zip(sizes, times, errors, strict=True)
    detail = "; ".join(f"{n:,} points: {time:.3g} s, error {error:.2g}" for n, time, error in rows)
    yield Check("Cost is at most linear in n", max(np.diff(np.log10(times))) < 1.1, detail)
    max_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    yield Check(
        "10^6 points take under 2 GB",
        max_memory < 2,
        f"{max_memory:.2f} GB, for the entire process",
    )


def compare_with_pcn() -> Iterator[Comparison]:
    """Means over five datasets, since the error on one varies by a fifth."""
    datasets = [simulate_measurements(10**4, seed) for seed in range(5)]
    peer_seconds, peer_error = np.mean(
        [time_call(partial(compute_pcn_error, *data), 1) for data in datasets], axis=0
    )
    for name, prior in (("default", None), ("sine", linear.SingularSeries())):
        runs = [time_call(partial(compute_fit_error, *data, prior=prior), 5) for data in datasets]
        seconds, error = np.mean(runs, axis=0)
        accuracy = f"error {error:.2g}; peer {peer_error:.2g}"
        job, peer = f"{JOB}, {name} prior", "pCN, sine prior"
        yield Comparison(job, seconds, peer, peer_seconds, 100, accuracy, error <= peer_error)


def compare_with_dense_gp() -> Comparison:
    x, y = simulate_measurements(10**4)
    series = linear.SingularSeries()

    def compute_dense_error() -> float:
        system = EQUATION.singular_system(128)
        powers = np.arange(1, 129) ** (-(1 + learned.smoothness) / 2)  # type: ignore[operator]
        features = system.left(x) * system.values * learned.scale * powers
        weights = solve_dense_gp(lambda a, b: a @ b.T, features, y - evaluate_lift(x), NOISE)
        v = learned.scale * powers * (weights @ features)
        u = evaluate_lift(GRID) + system.left(GRID) @ (system.values * v)
        return compute_rms(system.right(GRID) @ v / (2 * u) - compute_truth(GRID))

    learned = linear.fit(EQUATION, x, y, NOISE, prior=series)
    seconds, error = time_call(lambda: compute_fit_error(x, y, prior=series), 10)
    peer_seconds, peer_error = time_call(compute_dense_error, 1)
    accuracy, peer = f"error {error:.2g}; peer {peer_error:.2g}", "dense GP, prior given"
    is_accurate = error < 1.02 * peer_error
    return Comparison(f"{JOB}, learned", seconds, peer, peer_seconds, 50, accuracy, is_accurate)


def evaluate_cosine_series(points: Array) -> Array:
    """A function of Sobolev smoothness 1 on the unit interval."""
    i, grid = np.arange(1.0, 4097), np.linspace(0, 1, 2**15 + 1)
    weights = np.pad(i**-1.5 * np.sign(np.sin(i**2)), (1, 0))
    return np.interp(points[:, 0], grid, fft.dct(weights, 1, n=len(grid)) / np.sqrt(2))


def measure_batches() -> Iterator[Comparison | Check]:
    rng, points = np.random.default_rng(0), np.linspace(0, 1, 1000)[:, None]
    x, expected = rng.random((10**4, 1)), evaluate_cosine_series(points)
    y = evaluate_cosine_series(x) + 0.1 * rng.standard_normal(len(x))
    full = linear.fit(linear.Direct(), x, y, 0.1, smoothness=1.5)
    prior = linear.Matern(full.length, scale=full.scale)

    def compute_kernel(a: Array, b: Array) -> Array:
        r = np.abs(a - b.T) * (np.sqrt(3) / full.length)
        return full.scale**2 * (1 + r) * np.exp(-r)

    def fit_batches(**options: Any) -> Array:
        return linear.fit(linear.Direct(), x, y, 0.1, 100, **options).mean(points)

    peer_seconds, mean = time_call(
        lambda: compute_kernel(points, x) @ solve_dense_gp(compute_kernel, x, y, 0.1), 1
    )
    peer_error = compute_rms(mean - expected)
    seconds, mean = time_call(lambda: fit_batches(smoothness=1.5, prior=prior), 20)
    ratio = compute_rms(mean - expected) / peer_error
    job, accuracy = "regression, 10^4 points in 100 batches", f"{ratio:.2f} times its error"
    yield Comparison(
        job, seconds, "dense GP, same prior", peer_seconds, 400, accuracy, ratio <= 1.5
    )
    seconds, mean = time_call(fit_batches, 10)
    ratio = compute_rms(mean - expected) / peer_error
    detail = (
        f"{seconds:.3g} s, {peer_seconds / seconds:.0f}x one dense fit; {ratio:.2f} times its error"
    )
    yield Check("100 batches that also learn their priors stay accurate", ratio <= 1.5, detail)


harness.run_speed_study(
    "The linear method",
    lambda: [*measure_scaling(), *compare_with_pcn(), compare_with_dense_gp(), *measure_batches()],
)
