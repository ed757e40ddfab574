"""A store finds runs by their exact parameters, so these tests compare designs bit for bit."""

import chaospy
import numpy as np
import pytest
from scipy import stats

from pde_dci.bayes import Gaussian
from pde_dci.distributions import convert_distribution
from pde_dci.execution.sampling import draw_parameters
from pde_dci.surrogates import active_subspace, even_sample, gauss_rule

MEAN, COVARIANCE = [1.1, 2.3], np.array([[0.3, 0.1], [0.1, 0.7]])


@pytest.mark.parametrize("covariance", [COVARIANCE, np.diag([0.3, 0.7])])
def test_the_designs_of_a_chaospy_normal_use_the_moments_that_chaospy_computes(covariance):
    normal = chaospy.MvNormal(MEAN, covariance)
    reference = stats.multivariate_normal(chaospy.E(normal), chaospy.Cov(normal))
    assert np.array_equal(even_sample(normal, 16), even_sample(reference, 16))
    assert np.array_equal(gauss_rule(normal, 4)[0], gauss_rule(reference, 4)[0])


def test_a_gaussian_has_the_designs_of_a_distribution_that_can_only_be_sampled(record_calls):
    gaussian = Gaussian(MEAN, COVARIANCE)

    class Sampled:
        sample, logpdf = gaussian.sample, gaussian.logpdf

    expected = draw_parameters(convert_distribution(Sampled()), 16, 0)
    assert np.array_equal(even_sample(gaussian, 16), expected)
    model, reference_model = record_calls(np.sin), record_calls(np.sin)
    active_subspace(model, gaussian, samples=4)
    active_subspace(reference_model, Sampled(), samples=4)
    assert model.points == reference_model.points


@pytest.mark.parametrize("create_design", [even_sample, gauss_rule])
@pytest.mark.parametrize("covariance", [np.diag([0.3, 0]), np.ones((2, 2))])
def test_a_singular_normal_has_no_design(create_design, covariance):
    normal = stats.multivariate_normal(MEAN, covariance, allow_singular=True)
    with pytest.raises(ValueError, match="one is constant, or a combination"):
        create_design(normal, 4)
