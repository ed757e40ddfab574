import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr

import pde_dci as dci
from pde_dci import bayes
from pde_dci.bayes.finite_differences import compute_differences
from pde_dci.bayes.target import Target

COVARIANCE = np.array([[2.0, 0.9], [0.9, 0.5]])


@pytest.mark.parametrize(
    ("noise", "mean", "covariance"),
    [
        (0.5, 0, 0.25),
        ([1e-6, 3.0], 0, [1e-12, 9]),
        (COVARIANCE, 0, COVARIANCE),
        (stats.norm(1, 2), 1, 4),
        (stats.multivariate_normal([1, -2], COVARIANCE), [1, -2], COVARIANCE),
        (
            bayes.Gaussian([1, -2], COVARIANCE) + bayes.Gaussian(1, 2),
            [2, -1],
            COVARIANCE + 2 * np.eye(2),
        ),
    ],
)
def test_the_likelihood_is_the_noises_density(noise, mean, covariance):
    u, data = np.random.default_rng(0).normal(size=(5, 2)), np.array([0.3, 2.0])
    matrix = covariance if np.ndim(covariance) == 2 else np.eye(2) * covariance
    errors = data - u**2 - mean
    expected = -0.5 * (errors * np.linalg.solve(matrix, errors.T).T).sum(axis=1)
    posterior = dci.Posterior(np.square, stats.norm([0, 0], 1), data, noise)
    assert posterior.log_likelihood(u) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(
    ("data", "noise", "message"),
    [
        ([1, np.nan], 1, "NaN"),
        ([1, 2], 0, "positive"),
        ([1, 2], [1, 2, 3], "2 data, but noise for 3"),
        ([1, 2], [[1, 1], [1, 1]], "singular"),
        ([1, 2], [[1, 0], [0.5, 1]], "symmetric"),
        ([1, 2], stats.t(3), "Gaussian"),
        ([1, 2], None, "not a distribution"),
        (np.ones((3, 2)), 1, "repeats"),
    ],
)
def test_invalid_data_and_noise_are_rejected(data, noise, message):
    with pytest.raises(ValueError, match=message):
        dci.Posterior(np.square, stats.norm([0, 0], 1), data, noise)


@pytest.mark.parametrize(
    "prior",
    [
        stats.lognorm(2, scale=1e-15),
        stats.beta(0.3, 2),
        stats.cauchy(),
        stats.triang(0.3),
        stats.rv_histogram(([1, 0, 2], [0, 1, 2, 3])).freeze(),
    ],
)
def test_standard_coordinates_give_the_priors_quantiles(prior):
    z = np.linspace(-5, 5, 4001)[:, None]
    x = dci.Posterior(np.sin, prior, [0], 1).whitening.to_parameters(z)
    assert prior.cdf(x) == pytest.approx(ndtr(z), abs=1e-7)
    assert (prior.pdf(x) > 0).all()


def test_a_prior_on_a_simplex_is_rejected_with_a_hint():
    with pytest.raises(ValueError, match="free parameters"):
        dci.laplace(dci.Posterior(np.sin, stats.dirichlet([1, 2, 3]), [0, 0, 0], 1))


def test_a_correlated_prior_is_preserved():
    posterior = dci.Posterior(
        lambda u: 0 * u, stats.multivariate_normal([1, 2], COVARIANCE), [0, 0], 1
    )
    assert dci.laplace(posterior).covariance == pytest.approx(COVARIANCE)


@pytest.mark.parametrize("method_name", ["gradient", "jacobian"])
def test_a_models_derivatives_are_propagated_through_prior_and_noise(method_name):
    def compute_squares(u):
        return u**2

    derivatives = {
        "gradient": lambda u, w: 2 * u * w,
        "jacobian": lambda u: 2 * u[:, None] * np.eye(2),
    }
    setattr(compute_squares, method_name, derivatives[method_name])
    target = Target(
        dci.Posterior(compute_squares, [stats.gamma(3), stats.uniform(1, 2)], [1, 2], COVARIANCE)
    )
    z = np.random.default_rng(0).normal(size=(3, 2))
    assert target.has_gradient
    assert target.compute_potential_and_gradient(z)[1] == pytest.approx(
        compute_differences(target.compute_potential, z), rel=1e-5
    )


def test_nothing_is_solved_outside_the_prior(bounded_problem):
    values = bounded_problem.posterior.logpdf([[-1, 1], [1, 1]])
    assert values[0] == -np.inf and np.isfinite(values[1])


def test_a_posterior_keeps_the_users_model_and_can_be_pickled():
    posterior = dci.Posterior(np.square, stats.norm(), [1.0], 0.5)
    dci.map_point(posterior)
    assert posterior.model is posterior.changed(noise=1.0).model is np.square
    assert pickle.loads(pickle.dumps(posterior)).log_likelihood([0.0]) == pytest.approx(-2)


def test_chaospy_normals_serve_as_noise():
    chaospy = pytest.importorskip("chaospy")
    one, two = chaospy.Normal(1, 2), chaospy.Normal(-1, 3)
    for noise, mean, covariance in [
        (one, [1, 1], np.diag([4, 4])),
        (chaospy.J(one, two), [1, -1], np.diag([4, 9])),
        ([one, two], [1, -1], np.diag([4, 9])),
        (chaospy.MvNormal([1, -2], COVARIANCE), [1, -2], COVARIANCE),
    ]:
        gaussian = dci.Posterior(np.square, stats.norm([0, 0], 1), [1, 2], noise).noise
        assert gaussian.mean == pytest.approx(mean)
        assert gaussian.covariance == pytest.approx(covariance)


def test_a_large_gaussian_forms_no_large_array():
    large = bayes.Gaussian(np.zeros(10**6))
    with pytest.raises(ValueError, match="from 1 to 20,000"):
        _ = large.covariance
    with pytest.raises(ValueError, match="from 0 to 500,"):
        large.sample(10**6)
    with pytest.raises(ValueError, match="singular"):
        bayes.Gaussian(0, np.arange(10.0**6)).sample(1)
