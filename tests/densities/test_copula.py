import numpy as np
import pytest
from scipy import stats

from pde_dci.densities.copula import CopulaDensity
from pde_dci.densities.mixture import fit_mixture


@pytest.mark.parametrize(
    "distribution",
    [
        stats.norm(1e9, 1),
        stats.uniform(),
        stats.lognorm(2),
        stats.cauchy(),
        stats.beta(0.2, 1),
        stats.multivariate_normal([0, 0, 0], [[1, 0.9, 0], [0.9, 1, 0.2], [0, 0.2, 1]]),
    ],
)
def test_log_density_at_the_samples_is_close_to_the_true_one(distribution):
    samples = distribution.rvs(10_000, random_state=0)
    errors = CopulaDensity(samples.reshape(10_000, -1)).logpdf(samples.reshape(10_000, -1))
    assert np.mean(np.abs(errors - distribution.logpdf(samples))) < 0.06


@pytest.mark.parametrize("gap", [0, 8])
def test_a_mixture_has_as_many_components_as_the_samples_show(gap):
    samples = np.random.default_rng(0).normal(size=(1000, 2))
    samples[:300, 0] += gap
    mixture = fit_mixture(samples, np.ones(1000))
    assert sorted(mixture.proportions) == pytest.approx([0.3, 0.7] if gap else [1], abs=0.01)
