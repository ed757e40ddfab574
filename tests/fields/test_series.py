import numpy as np
import pytest
from scipy import stats

import pde_dci as dci
from pde_dci import fields

SERIES = fields.karhunen_loeve(fields.matern(0.5, smoothness=2.5), [(0, 1)], 12)


def test_draws_have_the_covariance_times_the_factor():
    x = np.array([0.2, 0.5, 1.0])
    series = SERIES.times(lambda points: points[:, 0])
    draws = series.values(series.distribution.sample(40_000, 0), x)
    expected = np.outer(x, x) * fields.matern(0.5, smoothness=2.5)((x[:, None] - x)[..., None])
    assert np.cov(draws.T) == pytest.approx(expected, rel=0.08)


def test_the_scaling_in_n_has_the_theorys_exponent():
    shrunk = SERIES.shrunk(2**14, regularity=2)  # 4α + 4 + 2 dim = 14
    assert shrunk.modes([0.3]) == pytest.approx(SERIES.modes([0.3]) / 2)
    assert shrunk.variances == pytest.approx(SERIES.variances / 4)


def test_a_point_outside_the_bounds_is_rejected():
    with pytest.raises(ValueError, match=r"\[25.0\] is outside"):
        SERIES.modes([0.5, 25])


class LinearModel:
    def __init__(self, matrix):
        self.matrix = matrix

    def __call__(self, rows):
        return rows @ self.matrix.T

    def gradient(self, rows, weights):
        return weights @ self.matrix

    def jacobian(self, rows):
        return np.tile(self.matrix, (len(rows), 1, 1))


def test_the_number_of_terms_has_its_stated_tail():
    truncated = fields.Truncated(np.sin, 40, rate=0.05)
    terms = truncated.terms(truncated.distribution.sample(20_000, 0))
    assert stats.kstest(terms, lambda k: 1 - k ** (-0.05 * k)).pvalue > 0.01


@pytest.mark.parametrize("missing_method", [None, "gradient", "jacobian"])
def test_truncated_derivatives_match_differences(missing_method):
    rng = np.random.default_rng(0)
    model = LinearModel(rng.normal(size=(3, 8)))
    if missing_method:
        setattr(model, missing_method, None)
    truncated = fields.Truncated(model, 8, rate=0.2)
    assert truncated.differentiable
    rows, weights = rng.normal(size=(5, 9)), rng.normal(size=(5, 3))
    steps = 1e-6 * np.eye(9)
    jacobian = np.stack([(truncated(rows + h) - truncated(rows - h)) / 2e-6 for h in steps], axis=2)
    assert truncated.jacobian(rows) == pytest.approx(jacobian, abs=1e-6)
    expected = np.einsum("nk,nkd->nd", weights, jacobian)
    assert truncated.gradient(rows, weights) == pytest.approx(expected, abs=1e-6)
    outputs, gradients = truncated.outputs_and_gradient(rows, lambda _: weights)
    assert outputs == pytest.approx(truncated(rows))
    assert gradients == pytest.approx(expected, abs=1e-6)


def test_truncated_forwards_the_models_attributes():
    model = LinearModel(np.eye(2))
    model.parameter_names, model.output_names, model.batch = ("a", "b"), ("u", "v"), 8
    truncated = fields.Truncated(model, 2)
    assert truncated.model is model
    assert truncated.parameter_names == ("a", "b", "truncation")
    assert (truncated.output_names, truncated.batch) == (("u", "v"), 8)
    assert not fields.Truncated(np.sin, 2).differentiable


@pytest.mark.parametrize("terms", [2, 5])
def test_posterior_term_count_matches_the_closed_form(terms):
    data = np.where(np.arange(12) < terms, 1.2, 0.0)
    truncated = fields.Truncated(LinearModel(np.eye(12)), 12)
    chains = dci.sample(dci.Posterior(truncated, truncated.distribution, data, 0.3), 1000, rng=0)

    edges = np.append(np.linspace(1, 60, 9000), 1e3)
    k, prior = edges[:-1], -np.diff(edges ** (-truncated.rate * edges))
    ramp = np.clip(2 * np.arange(12) / k[:, None] - 1, 0, 1)
    stds = np.hypot(0.3, 1 - 3 * ramp**2 + 2 * ramp**3)
    exact = np.average(
        np.minimum(k, 12), weights=prior * stats.norm.pdf(data, 0, stds).prod(axis=1)
    )
    assert terms < exact < 2 * terms
    assert truncated.terms(chains.pooled).mean() == pytest.approx(exact, rel=0.03)


def test_sizes_above_the_limits_are_rejected():
    with pytest.raises(ValueError, match="number of fields must be from 0 to 5,000"):
        SERIES.values(np.zeros((10**5, 12)), np.linspace(0, 1, 10**5))
    with pytest.raises(ValueError, match="modes must be from 1 to 1,000"):
        fields.Truncated(np.sum, 10**9)
