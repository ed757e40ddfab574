from argparse import Namespace

import numpy as np
import pytest
import surrogate_posteriors
from benchmark_means import compare_means
from model_discrepancy import measure_coverage
from scipy import stats

import pde_dci as dci

# The posterior mean of θ by square, from Aristoff and Bangerth (2023).
PUBLISHED_MEANS = {2: 0.97738, 3: 0.882007, 9: 0.0937215, 10: 0.1157992}


def test_the_hellinger_distance_is_first_order_in_the_surrogates_error():
    report = surrogate_posteriors.build_report(Namespace(modes=1, levels=4, seed=0))
    table = report.table("hellinger")
    errors, distances = (np.reshape(table[name], (7, 4)) for name in ("error", "hellinger"))
    for family_errors, family_distances in zip(errors, distances, strict=True):
        order = np.polyfit(np.log(family_errors), np.log(family_distances), 1)[0]
        assert 0.7 < order < 1.5
        assert family_distances[-1] < family_distances[0] / 10
    # A small misfit error e gives the distance std(e) / √8, which is at most rms(e) / √8.
    index = table["surrogate"][::4].index("misfit, mean")
    assert 0.3 < distances[index, -1] * np.sqrt(8) / errors[index, -1] < 1.01
    assert [check.passed for check in report.checks] == [True] * 7


def test_discrepancy_models_restore_the_nominal_coverage():
    report = measure_coverage(20, seed=0)
    table = report.table("coverage")
    cases = list(zip(table["fault"], table["remedy"], strict=True))
    truth, best_fit, width = (
        dict(zip(cases, table[name], strict=True)) for name in ("truth", "best_fit", "width")
    )
    lower_bound = 0.95 - 3 * stats.binom(20, 0.95).std() / 20
    assert truth["coarse mesh", "ignored"] < 0.5
    assert truth["coarse mesh", "coarse-fine"] > lower_bound
    assert truth["missing effect", "ignored"] < 0.5
    assert truth["missing effect", "process"] > lower_bound
    assert best_fit["missing effect", "orthogonal"] > lower_bound
    # A discrepancy orthogonal to the model's derivatives barely widens the posterior.
    assert 1 <= width["missing effect", "orthogonal"] / width["missing effect", "ignored"] < 1.3
    assert width["missing effect", "process"] > 2 * width["missing effect", "orthogonal"]
    assert [check.passed for check in report.checks] == [True] * 4


@pytest.mark.parametrize(("shift", "agrees"), [(0, True), (0.1, False)])
def test_means_are_compared_in_standard_errors(shift, agrees):
    published = np.array(list(PUBLISHED_MEANS.values()))
    log_means = np.zeros(64)
    log_means[list(PUBLISHED_MEANS)] = np.log(published) - 0.3**2 / 2 + shift
    # With a constant likelihood, pCN gives 4 × 300 independent log-normal draws.
    posterior = dci.Posterior(lambda u: 0 * u[:, 0], stats.norm(log_means, 0.3), [0], 1)
    report = compare_means(dci.sample(posterior, 300, 0, method="pcn", warmup=0))
    table, expected = report.table("means"), published * np.exp(shift)
    relative_error = np.sqrt(np.expm1(0.3**2) / 1200)
    assert dict(zip(table["square"], table["published"], strict=True)) == PUBLISHED_MEANS
    assert table["mean"] == pytest.approx(expected, rel=4 * relative_error)
    assert table["standard_error"] == pytest.approx(expected * relative_error, rel=0.3)
    assert report.checks[0].passed == agrees
