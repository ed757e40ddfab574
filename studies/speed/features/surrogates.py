"""Surrogates, built and then evaluated. Errors are RMS, relative to the standard deviation."""

from collections.abc import Callable
from typing import Any

import chaospy
import numpy as np
import openturns as ot
from scipy import interpolate, linalg, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.preprocessing import PolynomialFeatures

import pde_dci as dci
from features import TimingCase, apply_until_timeout, describe_difference, register_job
from features.inputs import INITIAL, NARROW, evaluate_model
from pde_dci import surrogates

ot.TBB.SetThreadsNumber(1)
ot.Log.Show(ot.Log.NONE)
# Both peers have closed-form recurrences for these families, which is their fastest case.
CLASSICAL = [
    stats.uniform(0.5, 1.5),
    stats.beta(2, 5),
    stats.gamma(4),
    stats.uniform(),
    stats.norm(),
]
CHAOSPY = chaospy.J(
    chaospy.Uniform(0.5, 2),
    chaospy.Beta(2, 5),
    chaospy.Gamma(4),
    chaospy.Uniform(),
    chaospy.Normal(),
)
OPENTURNS = ot.JointDistribution(
    [ot.Uniform(0.5, 2), ot.Beta(2, 5, 0, 1), ot.Gamma(4, 1), ot.Uniform(0, 1), ot.Normal()]
)
POINTS = dci.Independent(*CLASSICAL).sample(2000, rng=3)


def make_accuracy_comparator(points: np.ndarray = POINTS) -> Callable[[Any, Any], str]:
    def format_errors(values: np.ndarray) -> str:
        values = values.reshape(len(values), -1)
        expected = evaluate_model(points[: len(values)])[:, : values.shape[1]]
        squares = np.mean((values - expected) ** 2, axis=0) / expected.var(axis=0)
        return ", ".join(f"{square**0.5:.2g}" for square in squares)

    return lambda *results: "error {}; peer {}".format(*map(format_errors, results))


def project_with_chaospy(degree: int, sparse: bool) -> Callable[[np.ndarray], np.ndarray]:
    nodes, weights = chaospy.generate_quadrature(degree, CHAOSPY, rule="gaussian", sparse=sparse)
    basis, norms = chaospy.generate_expansion(degree, CHAOSPY, retall=True)
    polynomial = chaospy.fit_quadrature(basis, nodes, weights, evaluate_model(nodes.T), norms=norms)
    return lambda points: polynomial(*points.T).T


def fit_with_openturns(x: np.ndarray, output_count: int) -> np.ndarray:
    """OpenTURNS's sparse regression, among the terms of degree 4, or of 6 for many runs."""
    selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
    basis = ot.OrthogonalProductPolynomialFactory([OPENTURNS.getMarginal(i) for i in range(5)])
    terms = ot.FixedStrategy(basis, 126 if len(x) < 300 else 462)
    fit = ot.FunctionalChaosAlgorithm(
        x, evaluate_model(x)[:, :output_count], OPENTURNS, terms, ot.LeastSquaresStrategy(selection)
    )
    fit.run()
    return np.array(fit.getResult().getMetaModel()(POINTS))


def evaluate_first_output(x: np.ndarray) -> np.ndarray:
    return evaluate_model(x)[:, :1]


@register_job("project, 5 inputs, degree 4, then run at points", "chaospy", 10**6)
def prepare_project(size: int) -> TimingCase:
    x = dci.Independent(*CLASSICAL).sample(size, rng=1)
    return TimingCase(
        lambda: dci.project(evaluate_model, CLASSICAL, 4, 5)(x),
        lambda: apply_until_timeout(project_with_chaospy(4, sparse=False), x, 25_000),
        describe_difference,
    )


@register_job("smolyak, 5 inputs, level", "chaospy", [2, 3, 5])
def prepare_smolyak(level: int) -> TimingCase:
    return TimingCase(
        lambda: dci.smolyak(evaluate_model, CLASSICAL, level)(POINTS),
        lambda: project_with_chaospy(level, sparse=True)(POINTS),
        make_accuracy_comparator(),
    )


@register_job("adapt, solves", "OpenTURNS, LARS", [30, 150, 1500])
def prepare_adapt(size: int) -> TimingCase:
    design = ot.LowDiscrepancyExperiment(ot.SobolSequence(), OPENTURNS, size)
    return TimingCase(
        lambda: dci.adapt(evaluate_first_output, CLASSICAL, tolerance=1e-14, budget=size)(POINTS),
        lambda: fit_with_openturns(np.array(design.generate()), 1),
        make_accuracy_comparator(),
    )


@register_job("regress, 3 outputs, runs", "OpenTURNS, LARS", [30, 150, 1500])
def prepare_regress(size: int) -> TimingCase:
    runs = dci.run(evaluate_model, CLASSICAL, size, rng=1)
    return TimingCase(
        lambda: dci.regress(runs, CLASSICAL)(POINTS),
        lambda: fit_with_openturns(np.array(runs.parameters), 3),
        make_accuracy_comparator(),
    )


@register_job("regress on dependent inputs, degree 4, runs", "scikit-learn, SciPy", 5000)
def prepare_dependent(size: int) -> TimingCase:
    scales = np.array([f.std() for f in NARROW])
    covariance = (0.6 + 0.4 * np.eye(5)) * np.outer(scales, scales)
    initial = stats.multivariate_normal([f.median() for f in NARROW], covariance)
    runs, x = dci.run(evaluate_model, initial, size, rng=1), initial.rvs(2000, random_state=2)

    def fit_monomials() -> np.ndarray:
        training_basis, test_basis = (
            PolynomialFeatures(4).fit_transform((p - initial.mean) / scales)
            for p in (runs.parameters, x)
        )
        return test_basis @ linalg.lstsq(training_basis, runs.outputs, lapack_driver="gelsy")[0]

    return TimingCase(
        lambda: dci.regress(runs, initial, 4, sparse=False)(x),
        fit_monomials,
        make_accuracy_comparator(x),
    )


@register_job("emulate, runs", "scikit-learn", [30, 100, 1000])
def prepare_emulate(size: int) -> TimingCase:
    runs = dci.run(evaluate_first_output, CLASSICAL, size, rng=1)
    centre, scale = runs.parameters.mean(axis=0), runs.parameters.std(axis=0)

    def run_scikit_learn() -> np.ndarray:
        kernel = kernels.ConstantKernel() * kernels.Matern(np.ones(5), nu=2.5)
        process = GaussianProcessRegressor(kernel, alpha=1e-8, normalize_y=True)
        process.fit((runs.parameters - centre) / scale, runs.outputs)
        return process.predict((POINTS - centre) / scale)

    return TimingCase(
        lambda: dci.emulate(runs)(POINTS), run_scikit_learn, make_accuracy_comparator()
    )


@register_job("spline, cubic, 3 inputs, then run at points", "SciPy", 10**5)
def prepare_spline(size: int) -> TimingCase:
    initial = dci.Independent(stats.uniform(0.5, 1.5), stats.beta(2, 5), stats.triang(0.3, 1, 4))
    x = initial.sample(size, rng=1)

    def evaluate_three_inputs(x: np.ndarray) -> np.ndarray:
        return evaluate_model(x[:, [0, 1, 2, 1, 0]])

    def run_scipy() -> np.ndarray:
        axes = [np.linspace(low, high, 12) for low, high in [(0.5, 2), (0, 1), (1, 5)]]
        nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        values, knots = (
            evaluate_three_inputs(nodes.reshape(-1, 3)).reshape(12, 12, 12, 3),
            list[Any](),
        )
        for index, axis in enumerate(axes):
            axis_spline = interpolate.make_interp_spline(axis, values, axis=index)
            values, knots = np.moveaxis(axis_spline.c, 0, index), [*knots, axis_spline.t]
        return interpolate.NdBSpline(tuple(knots), values, 3)(x)

    return TimingCase(
        lambda: dci.spline(evaluate_three_inputs, initial, 12, 3)(x),
        run_scipy,
        make_accuracy_comparator(x[:, [0, 1, 2, 1, 0]]),
    )


@register_job("active_subspace, 50 inputs, gradients", "NumPy", 300)
def prepare_subspace(size: int) -> TimingCase:
    initial, mixing = INITIAL * 10, np.random.default_rng(1).dirichlet(np.ones(50), 5).T
    scales = np.array([f.std() for f in initial])

    def evaluate_ridge(x: np.ndarray) -> np.ndarray:
        return evaluate_first_output(abs(x @ mixing) + 1)

    def run_finite_differences() -> np.ndarray:
        levels = stats.qmc.Sobol(50, rng=0).random(size)
        x = np.column_stack([f.ppf(p) for f, p in zip(initial, levels.T, strict=True)])
        perturbed = (x[:, None] + 1e-4 * np.diag(scales)).reshape(-1, 50)
        differences = evaluate_ridge(perturbed).reshape(size, 50) - evaluate_ridge(x)
        return np.linalg.eigh(differences.T @ differences)[1][:, -1]

    return TimingCase(
        lambda: surrogates.active_subspace(evaluate_ridge, initial, samples=size).directions[:, 0],
        run_finite_differences,
        lambda *results: describe_difference(*map(abs, results)),
    )
