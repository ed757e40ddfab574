import numpy as np
import pytest
from scipy import stats

import pde_dci as dci
from pde_dci import bayes

X = np.linspace(0, 1, 25)


def create_line_posterior(data):
    return dci.Posterior(lambda u: u * X, stats.norm(0, 3), data, 0.02)


def test_the_approximation_error_of_linear_models():
    error = bayes.approximation_error(
        lambda u: u * [1, 1], lambda u: u * [2, -1], stats.norm(3, 2), 20_000, 0
    )
    assert error.mean == pytest.approx([3, -6], rel=0.02)
    assert error.covariance == pytest.approx(np.array([[4, -8], [-8, 16]]), rel=0.04)


def compute_matern(x, length):
    r = np.sqrt(5) * abs(x[:, None] - x) / length
    return (1 + r + r**2 / 3) * np.exp(-r)


def create_correct_posterior(x, seed):
    data = 2 * x + 0.02 * np.random.default_rng(seed).normal(size=len(x))
    return dci.Posterior(lambda u: u * x, stats.norm(0, 3), data, 0.02)


def test_a_process_has_the_matern_covariance():
    discrepancy = bayes.process_discrepancy(
        create_correct_posterior(X, 0), 100 * X, deviation=2, length=0.3
    )
    assert discrepancy.covariance == pytest.approx(4 * compute_matern(X, 0.3))


def test_a_learned_process_has_the_posterior_mean_of_the_variance():
    """By quadrature, for a prior uniform in the std. At x = 0 the parameter has no effect."""
    posterior, base_covariance = (
        create_correct_posterior(X, 0),
        9 * np.outer(X, X) + 0.02**2 * np.eye(25),
    )
    stds = (np.arange(150) + 0.5) * 0.002
    evidences = [
        [
            stats.multivariate_normal.pdf(posterior.data, cov=base_covariance + s**2 * k)
            for s in stds
        ]
        for k in (compute_matern(X, length) for length in np.geomspace(0.02, 0.5, 12))
    ]
    exact = np.average(stds**2, weights=np.sum(evidences, axis=0)) ** 0.5
    assert bayes.process_discrepancy(posterior, X).std[0] == pytest.approx(exact, rel=0.02)


def test_for_a_correct_model_the_process_falls_below_the_noise_as_data_grow():
    """25 data cannot exclude a smooth error as large as the noise, so one set may exceed it."""
    sparse_stds, dense_stds = (
        [
            bayes.process_discrepancy(create_correct_posterior(x, seed), x).std.max()
            for seed in range(15)
        ]
        for x in (X, np.linspace(0, 1, 200))
    )
    assert np.median(dense_stds) < np.median(sparse_stds) / 2
    assert np.median(sparse_stds) < 0.02
    assert max(dense_stds) < 0.02


def test_the_orthogonal_process_is_not_confounded_with_the_parameter():
    posterior = create_line_posterior(2 * X + X * np.sin(5 * X))
    unconstrained = bayes.process_discrepancy(posterior, X)
    orthogonal = bayes.orthogonal_discrepancy(posterior, X, X, posterior.model)
    assert orthogonal.covariance @ X == pytest.approx(0, abs=1e-8)
    wide, narrow = (
        dci.laplace(posterior.changed(noise=posterior.noise + each))
        for each in (unconstrained, orthogonal)
    )
    assert narrow.mean == pytest.approx(posterior.data @ X / (X @ X), abs=1e-3)
    assert abs(wide.mean - 2) < 2 * wide.std
    assert narrow.std < wide.std / 10


@pytest.mark.parametrize(("outputs", "samples"), [(30_000, 10), (1000, 10**6)])
def test_too_large_an_error_is_rejected_before_any_fine_solve(outputs, samples):
    def solve_fine(u):
        pytest.fail("The fine model was run.")

    with pytest.raises(ValueError, match="must be from"):
        bayes.approximation_error(lambda u: u * np.ones(outputs), solve_fine, stats.norm(), samples)
