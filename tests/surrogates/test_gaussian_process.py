from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import pde_dci as dci
from pde_dci.surrogates import emulate

SQUARE = [stats.uniform()] * 2
POINTS = np.random.default_rng(5).random((6, 2))
SMOOTHNESSES = [0.5, 1.5, 2.5, np.inf]


def evaluate_wave(x):
    return np.sin(4 * x[:, 0]) + x[:, 1] ** 2


@pytest.mark.parametrize("smoothness", SMOOTHNESSES)
def test_mean_and_covariance_agree_with_scikit_learn(smoothness):
    runs = dci.run(evaluate_wave, SQUARE, 15, rng=0)
    surrogate = emulate(runs, smoothness=smoothness)
    process = replace(surrogate, lengths=np.array([[0.6, 1.0]]), nuggets=np.array([1e-4]))
    # A very wide constant kernel represents the unknown mean.
    kernel = kernels.Matern([0.3, 0.5], nu=smoothness) + kernels.ConstantKernel(1e6)
    reference = GaussianProcessRegressor(kernel, alpha=1e-4, optimizer=None)
    mean, covariance = reference.fit(runs.parameters, runs.outputs).predict(POINTS, return_cov=True)
    scale = runs.outputs[:, 0] @ reference.alpha_.ravel() / 14
    assert process(POINTS)[:, 0] == pytest.approx(mean, abs=1e-5)
    assert process.covariance(POINTS)[0] == pytest.approx(scale * covariance, abs=1e-6)
    assert process.variance(POINTS)[:, 0] == pytest.approx(scale * np.diag(covariance), abs=1e-6)


@pytest.mark.parametrize("smoothness", SMOOTHNESSES)
def test_length_scales_of_a_known_process_are_recovered(smoothness):
    rng = np.random.default_rng(0)
    x = rng.random((150, 2))
    matrix = kernels.Matern([0.15, 0.6], nu=smoothness)(x) + 1e-8 * np.eye(150)
    outputs = np.linalg.cholesky(matrix) @ rng.normal(size=(150, 20))
    surrogate = emulate(dci.Runs(x, outputs), SQUARE, smoothness)
    assert surrogate.lengths[0] / 2 == pytest.approx([0.15, 0.6], rel=0.2)


@pytest.mark.parametrize("smoothness", [0.5, 1.5, 2.5])
def test_the_standard_deviation_decreases_as_the_spacing_to_the_smoothness(smoothness):
    def compute_std(n):
        x = np.linspace(0, 1, n + 1)
        surrogate = emulate(dci.Runs(x, np.sin(4 * x)), stats.uniform(), smoothness)
        fixed = replace(surrogate, lengths=np.ones((1, 1)), nuggets=np.array([1e-14]))
        prior_variance = fixed.variance([[100.0]])  # Divides out the fitted scale.
        return np.sqrt(fixed.variance([[0.5 + 0.5 / n]]) / prior_variance).item()

    assert np.log2(compute_std(16) / compute_std(32)) == pytest.approx(smoothness, abs=0.1)


def test_the_error_decreases_at_least_at_the_matern_rate(compute_true_error):
    def compute_error(n):
        x = np.linspace(0, 1, n + 1)
        surrogate = emulate(dci.Runs(x, np.sin(9 * x)), stats.uniform(), 1.5)
        return compute_true_error(surrogate, lambda x: np.sin(9 * x), stats.uniform())

    assert np.log2(compute_error(16) / compute_error(64)) / 2 > 2


@pytest.mark.parametrize("smoothness", [1.5, np.inf])
def test_draws_are_functions_with_the_right_distribution(smoothness):
    runs = dci.run(evaluate_wave, SQUARE, 14, rng=0)
    surrogate, rng = emulate(runs, smoothness=smoothness), np.random.default_rng(0)
    path = surrogate.draw(3)
    assert path(POINTS)[4:] == pytest.approx(surrogate.draw(3)(POINTS[4:]))
    assert path(runs.parameters) == pytest.approx(runs.outputs, abs=1e-3)
    values = np.array([surrogate.draw(rng)(POINTS)[:, 0] for _ in range(200)])
    factor = np.linalg.cholesky(surrogate.covariance(POINTS)[0])
    whitened = np.linalg.solve(factor, (values - surrogate(POINTS).T).T)
    assert stats.kstest(whitened.ravel(), "norm").pvalue > 0.01
    assert np.cov(whitened) == pytest.approx(np.eye(6), abs=0.3)


def test_noise_is_smoothed(compute_true_error):
    x = np.random.default_rng(0).random((150, 2))
    y = evaluate_wave(x) + np.random.default_rng(1).normal(0, 0.05, 150)
    surrogate = emulate(dci.Runs(x, y), SQUARE)
    assert compute_true_error(surrogate, evaluate_wave, SQUARE) < 0.04
    assert surrogate.error == pytest.approx(0.05, rel=0.3)


def test_invalid_arguments_are_rejected():
    with pytest.raises(ValueError, match="smoothness"):
        emulate(dci.run(evaluate_wave, SQUARE, 10, rng=0), smoothness=2)
    with pytest.raises(ValueError, match="10,000"):
        emulate(dci.run(evaluate_wave, SQUARE, 10_001, rng=0))
