import numpy as np
import pytest
from scipy import stats

from pde_dci import benchmarks
from pde_dci.surrogates import Expansion, adapt, orthonormal_basis, smolyak, total_degree


@pytest.mark.parametrize("level", [0, 1, 4, 9])
def test_no_term_aliases_another(level):
    marginals = [stats.norm(1, 2), stats.uniform(), stats.gamma(2), stats.beta(2, 3)]
    indices = total_degree(4, level)
    coefficients = np.random.default_rng(level).normal(size=(len(indices), 2))
    polynomial = Expansion([orthonormal_basis(m, level) for m in marginals], indices, coefficients)
    surrogate = smolyak(polynomial, marginals, level)
    assert (surrogate.indices == indices).all()
    assert surrogate.coefficients == pytest.approx(coefficients, abs=1e-8)


def test_the_error_decreases_at_the_bernstein_rate(compute_true_error):
    def predict_outputs(x):
        return (1 / (2 - x)).sum(axis=1)

    initial = [stats.uniform(-1, 2)] * 2
    errors = [
        compute_true_error(smolyak(predict_outputs, initial, level), predict_outputs, initial)
        for level in (5, 20)
    ]
    assert (errors[0] / errors[1]) ** (1 / 15) == pytest.approx(2 + np.sqrt(3), rel=0.1)


def test_correlated_normals():
    initial = stats.multivariate_normal([0, 0, 0], 0.5 + 0.5 * np.eye(3))
    assert smolyak(lambda x: x.sum(axis=1) ** 2, initial, 2).variance == pytest.approx(2 * 6**2)


def test_a_budget_is_respected_and_no_point_is_solved_twice(record_calls, compute_true_error):
    problem = benchmarks.borehole()
    predict_outputs = record_calls(problem.model)
    surrogate = adapt(predict_outputs, problem.initial, budget=80)
    assert len(set(predict_outputs.points)) == len(predict_outputs.points) == surrogate.solves <= 80
    norm = np.sqrt(surrogate.mean**2 + surrogate.variance)
    assert compute_true_error(surrogate, problem.model, problem.initial) < 1e-3 * norm


@pytest.mark.parametrize("tolerance", [1e-2, 1e-4])
@pytest.mark.parametrize("name", ["ishigami", "borehole", "wing_weight"])
def test_a_tolerance_is_met(name, tolerance, compute_true_error):
    problem = getattr(benchmarks, name)()
    surrogate = adapt(problem.model, problem.initial, tolerance)
    assert compute_true_error(surrogate, problem.model, problem.initial) < tolerance * np.sqrt(
        surrogate.variance
    )


def test_inactive_parameters_cost_one_solve_each():
    def predict_outputs(x):
        return np.exp(x[:, 0] + x[:, 1])

    small, large = (adapt(predict_outputs, [stats.uniform()] * d, 1e-6) for d in (2, 50))
    assert large.solves < 3 * (small.solves + 48)
    assert large.mean == pytest.approx((np.e - 1) ** 2, rel=1e-6)


def test_an_interaction_that_vanishes_on_the_axes_is_found():
    surrogate = adapt(lambda x: x[:, :4].prod(axis=1), [stats.norm()] * 6)
    assert surrogate.variance == pytest.approx(1)


def test_a_feature_away_from_the_axes_is_not_taken_for_convergence(compute_true_error):
    def predict_outputs(x):
        return np.maximum(x.sum(axis=1) - 2.2, 0) ** 3

    initial = [stats.uniform()] * 3
    surrogate = adapt(predict_outputs, initial, 0.1)
    assert compute_true_error(surrogate, predict_outputs, initial) < 0.2 * np.sqrt(
        surrogate.variance
    )


def test_outputs_of_any_size_are_all_resolved():
    surrogate = adapt(lambda x: np.exp(x) * [1e12, 1e-12], [stats.uniform()] * 2, 1e-8)
    assert surrogate.mean / [1e12, 1e-12] == pytest.approx(np.e - 1, rel=1e-8)


@pytest.mark.parametrize("level", [2, 3, 5, 10, 20, 40, 80, 95])
@pytest.mark.parametrize("location", [0, 0.37])
@pytest.mark.parametrize("initial", [stats.uniform(-1, 2), stats.norm()])
def test_the_error_at_a_jump_is_not_missed(initial, location, level, compute_true_error):
    def evaluate_step(x):
        return np.sign(x - location)

    for surrogate in (
        smolyak(evaluate_step, initial, level),
        adapt(evaluate_step, initial, budget=level + 9),
    ):
        assert 1 / 2 < surrogate.error / compute_true_error(surrogate, evaluate_step, initial) < 4


def test_a_failure_reports_the_solves_of_every_batch(record_calls):
    def compute_nan_after_30_runs(x):
        return np.exp(x.sum(axis=1)) * (np.nan if len(predict_outputs.points) > 30 else 1)

    predict_outputs = record_calls(compute_nan_after_30_runs)
    with pytest.raises(ValueError, match="finite") as caught:
        adapt(predict_outputs, [stats.norm()] * 3, 1e-9)
    finished = caught.value.finished
    assert len(finished) >= 25
    assert finished.outputs[:, 0] == pytest.approx(np.exp(finished.parameters.sum(axis=1)))


def test_an_unreachable_tolerance_is_reported():
    with pytest.warns(UserWarning, match="above the tolerance"):
        adapt(np.sign, stats.uniform(-1, 2))


@pytest.mark.parametrize("options", [{"budget": 5}, {"tolerance": 0}, {"tolerance": np.nan}])
def test_invalid_limits_are_rejected(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        adapt(pytest.fail, [stats.norm()] * 3, **options)
