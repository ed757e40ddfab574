import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import pde_dci as dci
from pde_dci import bayes, benchmarks
from pde_dci.bayes.finite_differences import compute_differences
from pde_dci.bayes.target import Target


def test_hellinger_between_two_gaussians():
    posterior = dci.Posterior(lambda u: u, stats.norm(), [0.0], 1.0)  # N(data / 2, 1 / 2)
    exact = np.sqrt(1 - np.exp(-(0.5**2) / 4))
    assert bayes.hellinger(posterior, posterior.changed(data=[1.0])) == pytest.approx(
        exact, rel=1e-3
    )
    with pytest.raises(ValueError, match="narrow"):
        bayes.hellinger(posterior.changed(noise=1e-5), posterior)


@pytest.mark.parametrize("of", ["model", "misfit"])
@pytest.mark.parametrize("noise", [1.0, np.array([[1, 0.6], [0.6, 2]])])
def test_the_marginal_likelihood_is_the_average_over_the_emulator(of, noise):
    posterior = dci.Posterior(lambda u: np.sin(u * [5, 7]), stats.uniform(0, 2), [0.5, 0], noise)
    emulation = bayes.emulated(posterior, dci.run(posterior.model, posterior.prior, 6, 0), of)
    u = np.linspace(0, 2, 7)[:, None]
    mean, variance = emulation.emulator(u), emulation.emulator.variance(u)
    draws = mean + variance**0.5 * np.random.default_rng(0).normal(size=(50_000, *mean.shape))
    if of == "model":
        errors = draws - posterior.data
        draws = errors @ np.linalg.inv(posterior.noise.covariance) * errors / 2
    expected = logsumexp(-draws.sum(axis=2), axis=0) - np.log(len(draws))
    assert emulation.marginal.log_likelihood(u) == pytest.approx(expected, abs=0.01)
    assert abs(emulation.mean.log_likelihood(u) - expected).max() > 0.02


@pytest.mark.parametrize("of", ["model", "misfit"])
def test_emulated_posteriors_can_be_sampled(of):
    posterior = benchmarks.stuart_teckentrup(1)
    emulation = bayes.emulated(posterior, dci.run(posterior.model, posterior.prior, 30, 0), of)
    u = np.linspace(-1, 1, 2001)
    exact = np.average(u, weights=np.exp(posterior.log_likelihood(u)))
    for variant in (emulation.mean, emulation.random(0), emulation.marginal):
        chains = dci.sample(variant, 100, 0, chains=8, warmup=40)
        assert abs(chains.mean - exact) < 4 * chains.standard_error


def test_a_projected_misfit_is_unbiased_and_exact_at_full_size(create_linear_problem):
    posterior = create_linear_problem(3, 60).posterior
    u = posterior.prior.sample(3, 0)
    exact = posterior.log_likelihood(u)
    assert bayes.projected_misfit(posterior, 60, 0).log_likelihood(u) == pytest.approx(exact)
    projections = [bayes.projected_misfit(posterior, 10, seed) for seed in range(200)]
    assert np.mean([each.log_likelihood(u) for each in projections], 0) == pytest.approx(
        exact, rel=0.1
    )
    target = Target(projections[0])
    assert target.has_gradient
    assert target.compute_potential_and_gradient(np.eye(3))[1] == pytest.approx(
        compute_differences(target.compute_potential, np.eye(3))
    )
