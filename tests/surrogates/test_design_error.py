"""Fits to grid designs, weighted runs, runs without a distribution, and draws of an update."""

import numpy as np
import pytest
from scipy import stats

import pde_dci as dci
from pde_dci.surrogates import FROM_RUNS, check_surrogate, emulate, fit, regress
from pde_dci.surrogates.points import convert_target, select_test_points

SQUARE, PLANE = [stats.uniform()] * 2, [stats.norm()] * 2


def run_grid_design(predict_outputs, levels):
    x = np.stack(np.meshgrid(*[np.linspace(0, 1, levels)] * 2), axis=-1).reshape(-1, 2)
    return dci.Runs(x, predict_outputs(x))


def check_update(surrogate, initial, observed):
    return check_surrogate(
        surrogate, dci.update(dci.run(surrogate, initial, 10_000, rng=0), observed)
    )


@pytest.mark.parametrize("levels", [4, 5, 7, 10])
@pytest.mark.parametrize("name", FROM_RUNS)
def test_the_error_between_grid_levels_is_reported(name, levels, compute_true_error):
    def evaluate_steep_map(x):
        return 1 / (0.05 + x[:, 0]) + 3 * x[:, 1]

    surrogate = fit(name, run_grid_design(evaluate_steep_map, levels), SQUARE)
    assert 1 / 2 < surrogate.error / compute_true_error(surrogate, evaluate_steep_map, SQUARE) < 4
    assert not check_update(surrogate, SQUARE, stats.norm(10, 1)).passed


@pytest.mark.parametrize("name", FROM_RUNS)
def test_a_grid_design_that_resolves_the_model_passes(name):
    surrogate = fit(name, run_grid_design(lambda x: np.exp(x[:, 0]) + x[:, 0] * x[:, 1], 6), SQUARE)
    assert check_update(surrogate, SQUARE, stats.norm(2, 0.15)).passed


def test_a_polynomial_well_below_the_levels_degree_has_no_error():
    assert regress(run_grid_design(lambda x: x[:, 0] ** 3 * x[:, 1], 6), SQUARE).error < 1e-12


def test_one_parameter_at_a_time_leaves_the_error_of_interactions(compute_true_error):
    def predict_outputs(x):
        return np.prod(1 + 0.5 * x, axis=1)

    x = np.kron(np.eye(2), [[-2], [-1], [-0.5], [0.5], [1], [2]])
    surrogate = regress(dci.Runs(x, predict_outputs(x)), PLANE)
    assert 1 / 2 < surrogate.error / compute_true_error(surrogate, predict_outputs, PLANE) < 4


@pytest.mark.parametrize("correlation", [0, 0.3])
@pytest.mark.parametrize(("dimension", "run_count"), [(12, 60), (30, 100)])
def test_the_last_columns_are_fitted_as_well_as_the_first(dimension, run_count, correlation):
    def predict_outputs(x):
        return x[:, -1] * x[:, -2] + x[:, -3] ** 3

    initial = stats.multivariate_normal(cov=correlation + (1 - correlation) * np.eye(dimension))
    x, test_points = initial.rvs(run_count, random_state=0), initial.rvs(2000, random_state=1)
    runs, known_initial = dci.Runs(x, predict_outputs(x)), initial if correlation else None
    assert regress(runs, known_initial)(test_points)[:, 0] == pytest.approx(
        predict_outputs(test_points), abs=1e-9
    )
    assert (
        np.std(emulate(runs, known_initial)(test_points)[:, 0] - predict_outputs(test_points))
        < 0.3 * predict_outputs(test_points).std()
    )


def test_fewer_runs_than_parameters_need_no_distribution():
    x = np.random.default_rng(0).normal(size=(25, 30))
    assert regress(dci.Runs(x, 2 * x[:, 20]))(np.ones(30)) == pytest.approx(2)


@pytest.mark.parametrize("run_count", [40, 100, 300])
def test_outputs_that_select_more_terms_than_there_are_runs_need_no_distribution(run_count):
    def predict_outputs(x):
        a, b, c, d = x.T
        return np.c_[np.sqrt(c) / a, np.tanh(b * d), a * np.exp(b - d)]

    initial = [stats.lognorm(0.4), stats.beta(2, 5), stats.gamma(4), stats.uniform()]
    x = dci.run(predict_outputs, initial, run_count, 0).parameters
    surrogate, test_points = (
        regress(dci.Runs(x, predict_outputs(x))),
        dci.run(predict_outputs, initial, 2000, 1),
    )
    assert surrogate.mean == pytest.approx(predict_outputs(x).mean(axis=0))
    assert surrogate.variance == pytest.approx(surrogate(x).var(axis=0))
    median_errors = np.median(abs(surrogate(test_points.parameters) - test_points.outputs), axis=0)
    assert np.all(
        median_errors < np.minimum(surrogate.error, 0.05 * test_points.outputs.std(axis=0))
    )


@pytest.mark.parametrize("name", FROM_RUNS)
def test_runs_of_zero_weight_may_lie_beyond_the_distribution(name):
    x = np.random.default_rng(0).uniform(-0.25, 1.25, (200, 2))
    runs = dci.Runs(x, np.exp(x.sum(axis=1)), weights=((x > 0) & (x < 1)).all(axis=1))
    assert fit(name, runs, SQUARE)([0.5, 0.5]) == pytest.approx(np.e, rel=0.01)


def test_an_update_is_fitted_where_its_weight_lies():
    def predict_outputs(x):
        return np.exp(x[:, 0] / 2) + np.sin(x[:, 1])

    result = dci.update(dci.run(predict_outputs, PLANE, 20_000, rng=0), stats.norm(2, 0.1))
    points, weights = select_test_points(convert_target(result))
    assert np.sqrt(weights @ (predict_outputs(points) - 2) ** 2) == pytest.approx(0.1, rel=0.1)
    x = result.resample(150, rng=1)
    surrogate = regress(dci.Runs(x, predict_outputs(x)), result)
    true_error = np.sqrt(
        result.weights @ (surrogate(result.runs.parameters) - result.runs.outputs) ** 2
    )
    assert true_error < 1e-3 and 1 / 2 < surrogate.error / true_error < 4


@pytest.mark.parametrize("seed", range(4))
def test_an_error_beyond_the_runs_does_not_fail_an_update_among_them(seed):
    def predict_outputs(x):
        return np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] / 2 + x[:, 1]

    initial = [stats.norm()] * 3
    surrogate = regress(dci.run(predict_outputs, initial, 200, seed))
    assert check_update(surrogate, initial, stats.norm(0.9, 0.25)).passed
    central_error, tail_error = surrogate.local_error([[0.5, 0, 0], [5, 0, 0]])
    assert tail_error > 100 * central_error


@pytest.mark.parametrize("seed", [3, 4, 5])
@pytest.mark.parametrize(
    ("dimension", "frequency", "smoothness"), [(1, 100, np.inf), (10, 30, 2.5)]
)
def test_high_frequencies_are_not_mistaken_for_noise(
    dimension, frequency, smoothness, seed, compute_true_error
):
    def predict_outputs(x):
        return np.sin(frequency * x[:, -1])

    initial = [stats.uniform()] * dimension
    surrogate = emulate(dci.run(predict_outputs, initial, 250, seed), smoothness=smoothness)
    assert compute_true_error(surrogate, predict_outputs, initial) < 0.01


@pytest.mark.parametrize("seed", range(5))
def test_a_process_with_as_many_scales_as_runs_does_not_underestimate_its_error(
    seed, compute_true_error
):
    def predict_outputs(x):
        return np.sin(x).sum(axis=1) + x[:, 0] * x[:, 1]

    initial = [stats.norm()] * 3
    surrogate = emulate(dci.run(predict_outputs, initial, 5, seed))
    assert surrogate.error > compute_true_error(surrogate, predict_outputs, initial) / 2


@pytest.mark.parametrize("name", FROM_RUNS)
@pytest.mark.parametrize(
    ("levels", "response"),
    [(4, lambda a: np.exp(-20 * a**2)), (6, lambda a: 2 * abs(a)), (3, lambda a: np.tanh(8 * a))],
)
def test_a_response_that_is_symmetric_about_the_grid_centre_fails_the_check(name, levels, response):
    surrogate = fit(
        name, run_grid_design(lambda x: response(x[:, 0] - 0.5) + x[:, 1], levels), SQUARE
    )
    assert not check_update(surrogate, SQUARE, stats.norm(0.8, 0.1)).passed


@pytest.mark.parametrize("name", FROM_RUNS)
@pytest.mark.parametrize("levels", [5, 7, 13])
def test_a_logarithmic_grid_is_fitted_and_assessed_in_its_logarithm(name, levels):
    even = run_grid_design(lambda x: x.sum(axis=1), levels)
    runs = dci.Runs(np.c_[1000 ** even.parameters[:, 0], even.parameters[:, 1]], even.outputs)
    surrogate = fit(name, runs, [stats.loguniform(1, 1000), stats.uniform()])
    assert surrogate([10, 0.1]) == pytest.approx(1 / 3 + 0.1, abs=1e-4)
    assert surrogate.error < 1e-3


def test_levels_that_differ_by_rounding_are_one():
    levels = np.r_[np.arange(11) * 0.1, np.arange(11) / 10, np.linspace(0, 1, 11, dtype="f")]
    x = np.c_[np.tile(levels, 4), np.random.default_rng(0).random(132)]
    assert regress(dci.Runs(x, np.sin(3 * x[:, 0]) + x[:, 1]), SQUARE).error < 1e-3


@pytest.mark.parametrize("name", FROM_RUNS)
@pytest.mark.parametrize(
    "x",
    [
        np.vstack([np.where(axis, np.linspace(0, 1, 11)[:, None], 0.5) for axis in np.eye(3)]),
        np.random.default_rng(0).dirichlet([1, 1, 1], 100).round(3),
    ],
    ids=["one at a time", "mixtures"],
)
def test_runs_that_do_not_fill_the_distribution_have_a_large_error_estimate(name, x):
    runs = dci.Runs(x, np.prod(1 + x * [2, 2, 1], axis=1))
    assert fit(name, runs, [stats.uniform()] * 3).error > 0.25 * runs.outputs.std()


@pytest.mark.parametrize("seed", range(12))
def test_random_runs_fill_their_distribution(seed):
    rng = np.random.default_rng(seed)
    kinds = [stats.uniform(), stats.norm(), stats.expon(), stats.beta(0.5, 3), stats.lognorm(1)]
    initial = [kinds[i] for i in rng.integers(5, size=rng.integers(1, 12))]
    runs = dci.run(lambda x: x[:, 0], initial, len(initial) + rng.integers(8, 80), seed)
    assert regress(runs).error < 1e-9
