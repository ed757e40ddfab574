"""The report's checks pass correct weights and fail wrong ones."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import pde_dci as dci
from pde_dci.consistent.checks import run_checks
from tests.consistent.catalog import FATIGUE, SHAPES


def list_failures(result):
    return [check.name for check in run_checks(result) if check.required and not check.passed]


def replace_weights(result, weights):
    return replace(result, log_ratio=np.log(weights / weights.mean() + 1e-300))


@pytest.mark.parametrize("seed", range(5))
def test_a_little_weight_far_from_the_data_fails_only_the_spread(seed):
    result = dci.update(FATIGUE.draw_runs(20_000, seed), FATIGUE.draw_measurements(68, 100 + seed))
    assert list_failures(result) == []
    wrong = replace_weights(result, 0.92 * result.weights + 0.08 / 20_000)
    assert list_failures(wrong) == ["The updated outputs have the observed spread"]


@pytest.mark.parametrize("factor", [0.7, 1.4])
@pytest.mark.parametrize("measurement_count", [None, 68])
def test_a_wrong_standard_deviation_fails(factor, measurement_count):
    rng = np.random.default_rng(0)
    q, observed = rng.uniform(-8, 8, 20_000), stats.norm()
    if measurement_count:
        observed = stats.zscore(rng.normal(size=measurement_count))
    wrong = replace_weights(dci.update(dci.Runs(q, q), observed), stats.norm(0, factor).pdf(q))
    assert "The updated outputs have the observed spread" in list_failures(wrong)


def test_a_wrong_correlation_fails_although_the_marginals_match():
    q = np.random.default_rng(0).uniform(-4, 4, (20_000, 2))
    observed, wider = (stats.multivariate_normal(cov=[[1, r], [r, 1]]) for r in (0.95, 0.8))
    wrong = replace_weights(dci.update(dci.Runs(q, q), observed), wider.pdf(q))
    assert list_failures(wrong) == ["The updated outputs have the observed spread"]


@pytest.mark.parametrize("name", ["heavy tails", "skewed", "curved", "corner", "sheet"])
@pytest.mark.parametrize("measurement_count", [30, 300])
def test_correct_updates_pass_for_every_seed(name, measurement_count):
    shape = SHAPES[name]
    for seed in range(10):
        measured = shape.draw_measurements(measurement_count, 100 + seed)
        assert list_failures(dci.update(shape.draw_runs(3000, seed), measured)) == []


def test_a_sequential_update_allows_for_the_sampling_error_of_its_measurements():
    q = np.random.default_rng(0).normal(size=(10_000, 2))
    for seed in range(20):
        measured = np.random.default_rng(seed).normal(0.3, 0.4, (50, 2))
        result = dci.update_sequentially(dci.Runs(q, q), measured)
        assert result.mismatch > 0.025
        assert list_failures(result) == []
