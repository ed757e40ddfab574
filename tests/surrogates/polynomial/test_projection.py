import pickle

import chaospy
import numpy as np
import pytest
from scipy import stats

import pde_dci as dci
from pde_dci import benchmarks
from pde_dci.surrogates import (
    Expansion,
    gauss_rule,
    orthonormal_basis,
    project,
    regress,
    smolyak,
    tensor_shape,
    total_degree,
)


def evaluate_diffusion(parameters):
    a, b = parameters.T
    return np.sin(np.pi * a / 2) * np.sinc(a / 10) * np.cos(np.pi * b / 2) * np.sinc(b / 10)


def test_the_diffusion_map_has_its_six_known_coefficients():
    known_coefficients = {
        (1, 0): 0.153151715,
        (3, 0): -1.60340962e-3,
        (1, 2): -2.70592758e-3,
        (5, 0): 9.64844109e-6,
        (3, 2): 2.8329492e-5,
        (1, 4): 2.05353464e-5,
    }
    surrogate = project(evaluate_diffusion, [stats.norm(0, 0.1)] * 2, degree=5, points=20)
    expected = [known_coefficients.get(tuple(index), 0) for index in surrogate.indices]
    assert surrogate.coefficients[:, 0] == pytest.approx(expected, rel=1e-7, abs=1e-15)
    assert surrogate.variance == pytest.approx(0.0234653422305, rel=1e-9)
    assert (surrogate.solves, surrogate.truncate(2).points, surrogate.truncate(2).degree) == (
        400,
        20,
        2,
    )


def test_truncation_adds_the_dropped_terms_to_the_error(compute_true_error):
    initial = [stats.norm(0, 0.1)] * 2
    expansion = project(evaluate_diffusion, initial, degree=5)
    for degree in (1, 3):
        truncated = expansion.truncate(degree)
        assert truncated.error == pytest.approx(
            compute_true_error(truncated, evaluate_diffusion, initial), rel=0.15
        )


@pytest.mark.parametrize("degree", [1, 2, 3, 4, 5, 8])
@pytest.mark.parametrize(
    ("predict_outputs", "initial"),
    [
        (evaluate_diffusion, [stats.norm(0, 0.1)] * 2),
        (np.exp, stats.norm(0, 0.5)),
        (lambda x: 1 / (2 - x), stats.uniform(-1, 2)),
    ],
)
def test_the_smallest_grid_still_estimates_the_error(
    predict_outputs, initial, degree, compute_true_error
):
    surrogate = project(predict_outputs, initial, degree, points=degree + 1)
    assert 1 / 2 < surrogate.error / compute_true_error(surrogate, predict_outputs, initial) < 4


@pytest.mark.parametrize("degree", [1, 2, 3, 4, 8, 16, 40])
@pytest.mark.parametrize("initial", [stats.uniform(-1, 2), stats.norm()])
@pytest.mark.parametrize("predict_outputs", [np.sign, np.abs])
def test_the_error_at_a_central_jump_or_kink_is_measured(
    predict_outputs, initial, degree, compute_true_error
):
    for points in (None, degree + 1, 2 * degree + 6, 2 * degree + 7):
        surrogate = project(predict_outputs, initial, degree, points)
        assert 1 / 2 < surrogate.error / compute_true_error(surrogate, predict_outputs, initial) < 4


@pytest.mark.parametrize(("power", "points", "error"), [(2, 2, 2**0.5), (3, 3, 6**0.5), (1, 2, 0)])
def test_a_power_that_looks_like_a_line_on_the_grid_is_detected(power, points, error):
    surrogate = project(lambda x: x**power, stats.norm(), 1, points)
    assert error / 2 <= surrogate.error < 2 * error + 1e-14


@pytest.mark.parametrize(("dimension", "outputs"), [(1, 1), (3, 2), (6, 1), (2, 40)])
def test_evaluation_agrees_with_numpys_hermite_polynomials(dimension, outputs):
    rng = np.random.default_rng(dimension)
    indices, x = total_degree(dimension, 6), rng.normal(size=(301, dimension))
    coefficients = rng.normal(size=(len(indices), outputs)) * (rng.random((len(indices), 1)) < 0.7)
    tables = np.polynomial.hermite_e.hermevander(x, 6) / np.sqrt([1, 1, 2, 6, 24, 120, 720])
    expected = tables[:, np.arange(dimension), indices].prod(axis=2) @ coefficients
    expansion = Expansion([orthonormal_basis(stats.norm(), 6)] * dimension, indices, coefficients)
    assert expansion(x) == pytest.approx(expected, abs=1e-9)
    assert pickle.loads(pickle.dumps(expansion))(x[:1]) == pytest.approx(expected[:1])
    assert expansion(x[:0]).shape == (0, outputs)


def test_ishigami_has_its_closed_form_indices():
    problem = benchmarks.ishigami()
    surrogate = project(problem.model, problem.initial, degree=18)
    first, second, mixed = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.08 * np.pi**8 / 225
    total = first + second + mixed
    assert (surrogate.mean[0], surrogate.variance[0]) == pytest.approx((3.5, total))
    assert surrogate.sobol[:, 0] * total == pytest.approx([first, second, 0], abs=1e-9)
    assert surrogate.sobol_total[:, 0] * total == pytest.approx([first + mixed, second, mixed])


def test_the_g_function_has_its_closed_form_indices():
    a = np.array([0.0, 1.0, 9.0])
    problem, parts = benchmarks.sobol_g(a), 1 / (3 * (1 + a) ** 2)
    surrogate, total = project(problem.model, problem.initial, 40, 80), np.prod(1 + parts) - 1
    assert surrogate.sobol[:, 0] == pytest.approx(parts / total, rel=2e-3)
    assert surrogate.sobol_total[:, 0] == pytest.approx(
        parts * (total + 1) / (1 + parts) / total, 2e-3
    )


def test_eight_inputs_at_degree_four():
    surrogate = project(lambda x: x[:, 0] ** 4 + x[:, 1] * x[:, 7], [stats.norm()] * 8, degree=4)
    assert surrogate.variance == pytest.approx(97)
    assert surrogate.sobol_total[:, 0] * 97 == pytest.approx([96, 1, 0, 0, 0, 0, 0, 1], abs=1e-9)


def test_coefficients_decay_at_the_bernstein_rate():
    # A pole at 2 gives the rate 2 + √3.
    errors = [project(lambda x: 1 / (2 - x), stats.uniform(-1, 2), n, 30).error for n in (8, 12)]
    assert (errors[0] / errors[1]) ** 0.25 == pytest.approx(2 + np.sqrt(3), rel=0.01)


def test_scales_that_differ_by_many_orders_lose_no_accuracy():
    def predict_outputs(x):
        return np.exp(x[:, 0]) * np.sin(x[:, 1])

    standard = project(predict_outputs, [stats.uniform(1, 1), stats.norm(2, 0.1)], 8)
    initial = [stats.uniform(1e-15, 1e-15), stats.norm(2e11, 1e10)]
    scaled = project(lambda x: predict_outputs(x / [1e-15, 1e11]), initial, 8)
    assert scaled.coefficients == pytest.approx(standard.coefficients, abs=1e-13)


COVARIANCE = np.array([[4.0, 1.2], [1.2, 1.0]])


@pytest.mark.parametrize("create_normal", [stats.multivariate_normal, chaospy.MvNormal])
def test_correlated_normals(create_normal):
    initial = create_normal([1.0, -2.0], COVARIANCE)
    nodes, weights = gauss_rule(initial, 3)
    assert np.cov(nodes.T, aweights=weights, ddof=0) == pytest.approx(COVARIANCE)
    product = project(lambda x: (x[:, 0] - 1) * (x[:, 1] + 2), initial, 2)
    assert (product.mean[0], product.variance[0]) == pytest.approx((1.2, 4 + 1.2**2))
    assert product([[3.0, 1.0]]) == pytest.approx(6)
    with pytest.raises(ValueError, match="independent"):
        _ = product.sobol


def fit_to_runs(predict_outputs, initial, degree):
    return regress(dci.run(predict_outputs, initial, 80, rng=0), degree=degree)


@pytest.mark.parametrize("method", [project, smolyak, fit_to_runs])
@pytest.mark.parametrize("log_std", [0.1, 0.5, 1.5])
@pytest.mark.parametrize("degree", [3, 6])
def test_a_polynomial_of_a_log_normal_has_exact_moments(method, log_std, degree):
    def predict_outputs(x):
        return 2 + x[:, 0] ** 2 * x[:, 1]

    surrogate = method(predict_outputs, [stats.lognorm(log_std), stats.uniform()], degree)
    assert surrogate.mean == pytest.approx(2 + np.exp(2 * log_std**2) / 2, rel=1e-8)
    assert surrogate.variance == pytest.approx(
        np.exp(8 * log_std**2) / 3 - np.exp(4 * log_std**2) / 4
    )
    assert surrogate([[7.0, 0.5]]) == pytest.approx(26.5)


@pytest.mark.parametrize("points", [None, 3, 20, 60])
@pytest.mark.parametrize(
    ("marginal", "second", "fourth"),
    [
        (stats.lognorm(1), np.exp(2), np.exp(8)),
        (chaospy.LogNormal(0, 1), np.exp(2), np.exp(8)),
        (stats.t(9), 9 / 7, 243 / 35),
        (stats.pareto(9), 9 / 7, 9 / 5),
    ],
)
def test_a_square_is_recognised_with_any_number_of_points(marginal, second, fourth, points):
    surrogate = project(np.square, marginal, 2, points)
    assert (surrogate.mean[0], surrogate.variance[0]) == pytest.approx((second, fourth - second**2))


@pytest.mark.parametrize(
    ("marginal", "predict_outputs", "mean"),
    [
        (stats.lognorm(1), np.reciprocal, np.exp(0.5)),
        (stats.lognorm(1), np.log, 0),
        (stats.lognorm(2), np.sqrt, np.exp(0.5)),
        (stats.lognorm(0.5), lambda k: k / (1 + k), 0.5),
        (stats.loguniform(1e-3, 1e3), np.log, 0),
        (stats.pareto(1.5), np.log, 1 / 1.5),
        (stats.cauchy(), np.arctan, 0),
    ],
)
def test_other_functions_of_heavy_tails_converge(
    marginal, predict_outputs, mean, compute_true_error
):
    surrogate = project(predict_outputs, marginal, 14)
    assert surrogate.mean == pytest.approx(mean, abs=1e-6)
    assert compute_true_error(surrogate, predict_outputs, marginal) < 2e-3 * np.sqrt(
        surrogate.variance
    )


def test_each_axis_selects_its_basis_separately():
    surrogate = project(lambda x: x[:, 0] ** 2 * np.log(x[:, 1]), [stats.lognorm(1)] * 2, 3)
    assert surrogate.variance == pytest.approx(np.exp(8))


def test_a_constant_output_has_no_sensitivities():
    surrogate = project(lambda x: np.c_[x[:, 0] + 1e9, 0 * x[:, 0] + 3], [stats.norm()] * 2, 2)
    assert surrogate.sobol == pytest.approx(np.array([[1, 0], [0, 0]]), abs=1e-9)


def test_names_and_the_size_of_the_rule(record_calls):
    predict_outputs = record_calls(lambda x: x)
    predict_outputs.output_names = ["a", "b"]
    initial = dci.Independent(k=stats.lognorm(1), h=stats.uniform())
    surrogate = project(predict_outputs, initial, 2, 3)
    assert (surrogate.parameter_names, surrogate.output_names) == (("k", "h"), ("a", "b"))
    assert (
        len(predict_outputs.points) == surrogate.solves <= np.prod(tensor_shape(initial, 2, 3)) + 16
    )
    assert project(evaluate_diffusion, [stats.norm(0, 0.1)] * 2, 2, 10).solves == 100


@pytest.mark.parametrize(
    ("initial", "degree", "points", "message"),
    [
        ({"depth": stats.uniform(2, -1)}, 2, 3, "depth"),
        ({"width": stats.norm(0, 0)}, 2, 3, "width"),
        (stats.norm(), 5, 5, "alias"),
        (stats.norm(), -1, None, "degree"),
        ([stats.norm()] * 10, 3, 20, "10,240,000,000,000 solves.*sparse grid"),
        ([stats.norm()] * 300, 3, None, "sparse grid"),
        (stats.dirichlet([1, 2, 3]), 2, None, "regress"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_solve(initial, degree, points, message):
    with pytest.raises(ValueError, match=message):
        project(pytest.fail, initial, degree, points)
