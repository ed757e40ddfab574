"""Polynomial chaos beside chaospy and OpenTURNS, and Gaussian processes beside scikit-learn."""

import harness  # isort: skip

import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import chaospy
import numpy as np
import openturns as ot
from harness import Comparison, time_call
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import LassoLarsCV

import pde_dci as dci
from pde_dci import benchmarks, surrogates
from pde_dci.report import Check

MILLION = 10**6


def check_agreement(values: np.ndarray, expected: Any, tolerance: float = 1e-9) -> tuple[str, bool]:
    difference = np.abs(np.ravel(values) - np.ravel(expected)).max() / np.abs(values).max()
    return f"differs by {difference:.0e}", bool(difference < tolerance)


def evaluate_in_blocks(polynomial: Any, points: np.ndarray, size: int) -> np.ndarray:
    """chaospy's evaluation, in blocks of `size` points, which is faster than one call."""
    blocks = np.array_split(points, -(-len(points) // size))
    return np.concatenate([polynomial(*block.T) for block in blocks])


def compare_evaluation(dimension: int, degree: int, point_count: int, target: float) -> Comparison:
    def evaluate_model(x: np.ndarray) -> np.ndarray:
        return np.exp(x @ np.linspace(1, 2, dimension))

    joint = chaospy.Iid(chaospy.Normal(0, 0.1), dimension)
    nodes, weights = surrogates.gauss_rule(joint, degree + 1)
    basis = chaospy.generate_expansion(degree, joint, normed=True)
    peer_surrogate = chaospy.fit_quadrature(basis, nodes.T, weights, evaluate_model(nodes))
    surrogate = dci.project(evaluate_model, joint, degree, degree + 1)
    points = np.random.default_rng(0).normal(0, 0.1, (point_count, dimension))
    seconds, values = time_call(lambda: surrogate(points), 15)
    peer_seconds, expected = time_call(lambda: peer_surrogate(*points.T))
    job = f"Evaluate {dimension} inputs, degree {degree}, at {point_count:,} points"
    return Comparison(
        job, seconds, "chaospy", peer_seconds, target, *check_agreement(values, expected)
    )


def build_legendre_basis(dimension: int) -> Any:
    return ot.OrthogonalProductPolynomialFactory([ot.LegendreFactory()] * dimension)


def compare_ten_inputs() -> Iterator[Comparison | Check]:
    """Least squares on the same 2,002 runs: all three libraries find the same 1,001 terms."""
    initial = dci.Independent(*[stats.uniform(-1, 2)] * 10)
    runs = dci.run(lambda x: np.exp(x @ (1 / np.arange(1, 11))), initial, 2002, rng=0)
    x, y = np.array(runs.parameters), np.array(runs.outputs)
    joint = chaospy.Iid(chaospy.Uniform(-1, 1), 10)
    joint_distribution = ot.JointDistribution([ot.Uniform(-1, 1)] * 10)

    def fit_with_chaospy() -> Any:
        basis = chaospy.generate_expansion(4, joint, normed=True)
        return basis, *chaospy.fit_regression(basis, x.T, y[:, 0], retall=1)

    def fit_with_openturns() -> Any:
        # Cholesky is its fastest way to solve this.
        algorithm = ot.LeastSquaresExpansion(
            x, y, joint_distribution, build_legendre_basis(10), 1001, "Cholesky"
        )
        algorithm.run()
        return algorithm.getResult()

    seconds, surrogate = time_call(lambda: surrogates.regress(runs, degree=4, sparse=False), 7)
    chaospy_seconds, (basis, polynomial, coefficients) = time_call(fit_with_chaospy, 1)
    ot_seconds, result = time_call(fit_with_openturns)
    metamodel, job = result.getMetaModel(), "Build 10 inputs, degree 4"
    points = initial.sample(MILLION, rng=1)
    test_points = points[:1000]
    accuracy = check_agreement(surrogate(test_points), polynomial(*test_points.T))
    yield Comparison(job, seconds, "chaospy", chaospy_seconds, 10, *accuracy)
    accuracy = check_agreement(surrogate(test_points), metamodel(test_points))
    yield Comparison(job, seconds, "OpenTURNS", ot_seconds, 2, *accuracy)

    # The peers' time is linear in the points, so it is extrapolated from a subset.
    seconds, values = time_call(lambda: surrogate(points))
    subset, job = points[: MILLION // 20], "Evaluate it at 1,000,000 points"
    sample = ot.Sample(subset)
    for peer, target, call in (
        ("chaospy", 10, lambda: evaluate_in_blocks(polynomial, subset, 25_000)),
        ("OpenTURNS", 2, lambda: metamodel(sample)),
    ):
        peer_seconds, expected = time_call(call, 1)
        accuracy = check_agreement(values[: len(subset)], expected)
        yield Comparison(
            job, seconds, f"{peer}, 20 × a twentieth", 20 * peer_seconds, target, *accuracy
        )
    tracemalloc.start()
    surrogate(points)
    max_megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    yield Check(
        "Evaluation's memory",
        max_megabytes < 30,
        f"{max_megabytes:.0f} MB, of which 8 MB is the result",
    )

    def compute_sobol_with_openturns() -> Any:
        indices = ot.FunctionalChaosSobolIndices(result)
        return [
            [f(i) for i in range(10)] for f in (indices.getSobolIndex, indices.getSobolTotalIndex)
        ]

    def compute_sobol_with_chaospy() -> Any:
        # The fast methods, from the coefficients; Sens_m and Sens_t work symbolically.
        methods = chaospy.FirstOrderSobol, chaospy.TotalOrderSobol
        return [method(basis, coefficients) for method in methods]

    seconds, indices = time_call(lambda: np.array([surrogate.sobol, surrogate.sobol_total]), 20)
    for peer, target, call in (
        ("chaospy", 10, compute_sobol_with_chaospy),
        ("OpenTURNS", 2, compute_sobol_with_openturns),
    ):
        peer_seconds, expected = time_call(call, 5)
        accuracy = check_agreement(indices, expected)
        yield Comparison("Its Sobol indices", seconds, peer, peer_seconds, target, *accuracy)


def check_borehole_solves() -> Check:
    """Each peer gets Sobol points, LARS, and the better of two degrees."""
    problem = benchmarks.borehole()
    low, high = np.transpose([m.ppf([0, 1]) for m in problem.initial.marginals])
    points = problem.initial.sample(10_000, rng=0)
    expected, standard = problem.model(points).ravel(), 2 * (points - low) / (high - low) - 1
    joint = chaospy.Iid(chaospy.Uniform(-1, 1), 8)
    basis = chaospy.generate_expansion(4, joint, normed=True)
    joint_distribution = ot.JointDistribution([ot.Uniform(-1, 1)] * 8)
    design = 2 * np.array(ot.SobolSequence(8).generate(1024)) - 1
    outputs = problem.model(low + (high - low) * (design + 1) / 2)
    columns, at_points = basis(*design.T).T, basis(*standard.T).T

    def fit_with_chaospy(n: int, terms: int) -> np.ndarray:
        # This is the fit that fit_regression makes with a scikit-learn model.
        lars = LassoLarsCV().fit(columns[:n, 1:terms], outputs[:n, 0])
        return lars.predict(at_points[:, 1:terms])

    def fit_with_openturns(n: int, terms: int) -> np.ndarray:
        selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
        strategies = (
            ot.FixedStrategy(build_legendre_basis(8), terms),
            ot.LeastSquaresStrategy(selection),
        )
        algorithm = ot.FunctionalChaosAlgorithm(
            design[:n], outputs[:n], joint_distribution, *strategies
        )
        algorithm.run()
        return np.array(algorithm.getResult().getMetaModel()(standard))

    def fit_adaptively(n: int, terms: int) -> np.ndarray:
        return surrogates.adapt(problem.model, problem.initial, budget=n)(points)

    def find_min_solves(method: Callable[[int, int], np.ndarray], min_size: int) -> float:
        sizes = np.geomspace(min_size, 16 * min_size, 25).round().astype(int)
        for n, terms in product(sizes, (165, 495)):
            error = np.linalg.norm(method(int(n), terms).ravel() - expected)
            if error <= 1e-3 * np.linalg.norm(expected):
                return n
        return np.inf

    solve_count = find_min_solves(fit_adaptively, 32)
    peer_counts = find_min_solves(fit_with_chaospy, 64), find_min_solves(fit_with_openturns, 64)
    detail = f"{solve_count} solves; chaospy {peer_counts[0]}, OpenTURNS {peer_counts[1]}"
    return Check("Borehole to a relative L² error of 1e-3", solve_count <= min(peer_counts), detail)


def compare_gaussian_process() -> Iterator[Comparison]:
    problem = benchmarks.borehole()
    runs = dci.run(problem.model, problem.initial, 200, rng=0)
    points = problem.initial.sample(100_000, rng=1)
    centre, scale = runs.parameters.mean(axis=0), runs.parameters.std(axis=0)
    kernel = kernels.ConstantKernel() * kernels.Matern(np.ones(8), nu=2.5)
    peer_surrogate = GaussianProcessRegressor(kernel, normalize_y=True)
    seconds, surrogate = time_call(lambda: surrogates.emulate(runs))
    peer_seconds, _ = time_call(
        lambda: peer_surrogate.fit((runs.parameters - centre) / scale, runs.outputs)
    )
    mean_seconds, values = time_call(lambda: surrogate(points))
    peer_mean_seconds, expected = time_call(
        lambda: peer_surrogate.predict((points - centre) / scale)
    )
    errors = [float(np.std(v.ravel() - problem.model(points).ravel())) for v in (values, expected)]
    accuracy = f"error {errors[0]:.2g}, against {errors[1]:.2g}", errors[0] <= 1.05 * errors[1]
    yield Comparison(
        "Fit a Gaussian process to 200 runs", seconds, "scikit-learn", peer_seconds, 2, *accuracy
    )
    yield Comparison(
        "Its mean at 100,000 points", mean_seconds, "scikit-learn", peer_mean_seconds, 2, *accuracy
    )


def run_comparisons() -> Iterator[Comparison | Check]:
    warnings.simplefilter("ignore")
    ot.TBB.SetThreadsNumber(1)
    yield compare_evaluation(2, 5, MILLION, 30)
    yield compare_evaluation(2, 5, 100, 2)
    yield compare_evaluation(3, 7, 100_000, 2)
    yield from compare_ten_inputs()
    yield check_borehole_solves()
    yield from compare_gaussian_process()


if __name__ == "__main__":
    harness.run_speed_study("Speed of surrogates", run_comparisons)
