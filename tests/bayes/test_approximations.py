import numpy as np
import pytest
from scipy import stats

import pde_dci as dci
from pde_dci import bayes


@pytest.mark.parametrize(("d", "gradient"), [(3, False), (3, True), (30, False), (30, True)])
def test_a_linear_problem_is_solved_exactly(create_linear_problem, d, gradient):
    exact = create_linear_problem(d, d - 1, noise=0.1, gradient=gradient)
    fit, scales = dci.laplace(exact.posterior), np.outer(exact.std, exact.std)
    assert abs((dci.map_point(exact.posterior) - exact.mean) / exact.std).max() < 1e-5
    for result in (fit, bayes.ensemble_kalman(exact.posterior, rng=0)):
        assert abs((result.mean - exact.mean) / exact.std).max() < 1e-5
        assert result.covariance / scales == pytest.approx(exact.covariance / scales, abs=1e-4)
    points = fit.sample(4, 0)
    expected = bayes.Gaussian(exact.mean, exact.covariance).logpdf(points)
    assert fit.logpdf(points) == pytest.approx(expected, abs=1e-3)


def test_a_correlated_prior_and_more_data_than_members(create_linear_problem):
    exact = create_linear_problem(4, 30, gradient=False)
    old, covariance = exact.posterior, 0.01 * (1 + np.eye(4))
    posterior = old.changed(prior=bayes.Gaussian(exact.mean, covariance))
    jacobian = old.noise.whiten(exact.model.matrix.T)
    expected = np.linalg.inv(jacobian @ jacobian.T + np.linalg.inv(covariance))
    mean = exact.mean - expected @ jacobian @ old.residuals(exact.model(exact.mean[None]))[0]
    for result in (dci.laplace(posterior), bayes.ensemble_kalman(posterior, 10, 0)):
        assert result.mean == pytest.approx(mean, abs=1e-6)
        assert result.covariance == pytest.approx(expected, rel=1e-3)


def test_gradients_reduce_the_solve_count(create_linear_problem):
    solve_counts = []
    for gradient in (True, False):
        exact = create_linear_problem(300, 5, gradient=gradient)
        dci.map_point(exact.posterior)
        solve_counts.append(exact.model.solve_count)
    assert solve_counts[0] < solve_counts[1] / 20


def test_the_map_point_is_the_mode_in_the_parameters(bounded_problem):
    assert dci.map_point(bounded_problem.posterior) == pytest.approx(bounded_problem.mode, abs=0.01)
    flat = dci.Posterior(lambda u: 0 * u, stats.lognorm(0.7), [0], 1)
    assert dci.map_point(flat) == pytest.approx(np.exp(-0.49), rel=1e-5)


def test_the_map_point_may_lie_on_a_bound():
    posterior = dci.Posterior(lambda u: u, [stats.uniform()] * 2, [1.5, 0.3], 0.4)
    assert dci.map_point(posterior) == pytest.approx([1, 0.3], abs=1e-4)


def test_the_higher_of_two_modes_is_found():
    assert dci.map_point(dci.Posterior(np.square, stats.norm(-0.2, 1), [4], 0.01)) == pytest.approx(
        -2, abs=1e-4
    )


def test_laplace_uses_the_full_hessian():
    # The log density is -(u² + 1)² / 2 - u² / 2, and Gauss-Newton would give a variance of 1.
    fit = dci.laplace(dci.Posterior(np.square, stats.norm(), [-1.0], 1.0))
    assert fit.covariance == pytest.approx(1 / 3, rel=1e-4)


def test_approximations_keep_the_priors_bounds(bounded_problem):
    ensemble = bayes.ensemble_kalman(bounded_problem.posterior, 400, 0)
    for result in (dci.laplace(bounded_problem.posterior), ensemble):
        assert (abs(result.mean - bounded_problem.mean) < bounded_problem.std).all()
    assert ensemble.failures == 0
    assert ensemble.misfits[-1] < ensemble.misfits[0] / 3


def test_failed_members_are_replaced_and_counted():
    posterior = dci.Posterior(lambda u: np.where(u > 1, np.nan, u), stats.norm(), [-1.0], 0.1)
    ensemble = bayes.ensemble_kalman(posterior, 200, 0)
    assert ensemble.failures > 10
    assert ensemble.mean == pytest.approx(-1, abs=0.03)
