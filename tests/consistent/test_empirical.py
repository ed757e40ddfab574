from dataclasses import replace

import numpy as np
import pytest
from cvxopt import matrix, solvers
from scipy import stats

import pde_dci as dci


def build_program(q, y):
    """H and b of the quadratic program, on the outputs' unit box."""
    q, y = (((x - q.min(axis=0)) / np.ptp(q, axis=0)).clip(0, 1) for x in (q, y))
    return [np.prod(1 - np.maximum(q[:, None], x), axis=2) for x in (q, y)]


@pytest.mark.parametrize("outputs", [1, 2, 3])
@pytest.mark.parametrize("digits", [1, 15])
def test_unbinned_weights_solve_the_quadratic_program(outputs, digits):
    rng, n = np.random.default_rng(outputs), 300
    q, y = rng.normal(size=(n, outputs)).round(digits), rng.normal(0.3, 0.5, (200, outputs))
    gram, cross = build_program(q, y)
    load = cross.mean(axis=1)
    constraints = map(matrix, (-np.eye(n), np.zeros(n), np.ones((1, n)), np.ones(1)))
    options = {"show_progress": False, "abstol": 1e-12, "reltol": 1e-12}
    general = np.ravel(solvers.qp(matrix(gram), matrix(-load), *constraints, options=options)["x"])
    actual = dci.reweight(dci.Runs(q, q), y, binned=False, max_unreached=0.2).weights
    objectives = [w @ gram @ w / 2 - load @ w for w in (actual, general)]
    assert objectives[0] == pytest.approx(objectives[1], abs=1e-10)
    assert (actual - general) @ gram @ (actual - general) < 1e-9


@pytest.mark.parametrize(
    "observed", [stats.norm(0.3, 0.4), stats.uniform(-0.5, 1), stats.beta(2, 5)]
)
def test_unbinned_weights_of_a_distribution_are_the_limit_of_its_samples(observed):
    q = np.random.default_rng(0).normal(size=500)
    many = observed.ppf((np.arange(10**6) + 0.5) / 10**6)
    exact, limit = (dci.reweight(dci.Runs(q, q), y, binned=False) for y in (observed, many))
    assert exact.weights == pytest.approx(limit.weights, abs=2e-6)


def compute_moment_errors(weights, x, mean, std):
    actual_mean = weights @ x
    return np.append(actual_mean - mean, np.sqrt(weights @ (x - actual_mean) ** 2) - std)


@pytest.mark.parametrize(("outputs", "run_count"), [(1, 1000), (1, 20_000), (2, 3000), (3, 3000)])
def test_the_default_is_about_as_good_as_the_exact_ratio(outputs, run_count):
    """Six further parameters are unseen, and only the scatter of the weights moves them."""
    observed, squares = stats.norm(0.5, 0.5), np.zeros((2, 2 * (outputs + 6)))
    truth = np.repeat([[0.5, 0], [0.5, 1]], [outputs, 6], axis=1)
    for seed in range(12):
        x = np.random.default_rng(seed).normal(size=(run_count, outputs + 6))
        q = x[:, :outputs]
        exact = np.exp((observed.logpdf(q) - stats.norm.logpdf(q)).sum(axis=1))
        actual = dci.reweight(dci.Runs(x, q), [observed] * outputs).weights
        squares += np.square(
            [compute_moment_errors(w / w.sum(), x, *truth) for w in (actual, exact)]
        )
    assert np.sqrt(squares[0].sum() / squares[1].sum()) < 1.25


@pytest.mark.parametrize("outputs", [1, 2])
def test_with_36_measurements_the_error_keeps_falling_with_more_runs(outputs):
    errors = []
    for run_count in (2000, 50_000):
        rng = np.random.default_rng(0)
        y, x = rng.normal(0.3, 0.5, (36, outputs)), rng.normal(size=(run_count, outputs + 40))
        result = dci.reweight(dci.Runs(x, x[:, :outputs]), y)
        errors.append(np.linalg.norm(result.mean().value[outputs:]))
    assert errors[1] < errors[0] / 3


def test_curved_outputs_keep_their_joint_distribution():
    rng = np.random.default_rng(0)
    x, population = rng.normal(size=(20_000, 2)), rng.normal([0.8, 0.3], [0.3, 0.5], (5000, 2))
    q, y = (np.column_stack([z[:, 0], z[:, 0] ** 2 + 0.15 * z[:, 1]]) for z in (x, population))
    weights = dci.reweight(dci.Runs(x, q), y).weights
    assert compute_moment_errors(weights, x, [0.8, 0.3], [0.3, 0.5]) == pytest.approx(
        [0] * 4, abs=0.03
    )


@pytest.mark.parametrize("binned", [True, False])
@pytest.mark.parametrize("outputs", [1, 2])
def test_units_ties_and_sampling_weights(binned, outputs):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2000, outputs + 1)), rng.normal(0.3, 0.5, (500, outputs))
    q = x[:, :outputs]
    reference = dci.reweight(dci.Runs(x, q), y, binned=binned)
    scale = [1e-12, 1e6][:outputs]
    scaled = dci.reweight(dci.Runs(x, q * scale), y * scale, binned=binned)
    assert scaled.weights == pytest.approx(reference.weights, abs=1e-6)

    # Each run twice, the copy moved in an unseen parameter and given three times the weight.
    doubled = dci.Runs(np.vstack([0 * x, 0 * x + 1]), np.vstack([q, q]))
    weighted = replace(doubled, weights=np.repeat([1.0, 3.0], 2000))
    assert dci.reweight(weighted, y, binned=binned).mean().value[-1] == pytest.approx(0.75)


@pytest.mark.parametrize("binned", [True, False])
def test_unpredictable_data_are_rejected_as_by_update(binned):
    x = np.random.default_rng(0).uniform(-1, 1, 10_000)
    runs = dci.Runs(x, x**5)
    with pytest.raises(dci.PredictabilityError, match=r"5\d% of the observed probability"):
        dci.reweight(runs, stats.norm(1, 0.1), binned=binned)
    allowed = dci.reweight(runs, stats.norm(1, 0.1), binned=binned, max_unreached=0.6, min_ess=1)
    assert allowed.mean_ratio == pytest.approx(0.5, abs=0.02)
    with pytest.raises(dci.PredictabilityError):
        dci.reweight(runs, stats.norm(0.5, 1e-5), binned=binned)


def test_the_quadratic_program_has_a_limit():
    q = np.random.default_rng(0).normal(size=(20_000, 2))
    with pytest.raises(ValueError, match="10,000"):
        dci.reweight(dci.Runs(q, q), [stats.norm(0, 0.5)] * 2, binned=False)


@pytest.mark.parametrize("binned", [True, False])
def test_outputs_that_differ_only_by_rounding_share_their_weight(binned):
    steps = np.indices((30, 30)).reshape(2, -1).T
    runs = dci.Runs(steps, (steps / 29).sum(axis=1))
    weights = dci.reweight(runs, stats.norm(1, 0.15), binned=binned).weights
    assert max(np.ptp(weights[steps.sum(axis=1) == total]) for total in range(59)) == 0
