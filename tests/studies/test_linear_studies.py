"""The linear method's studies, against theoretical rates and nominal coverage."""

import numpy as np
import pytest
from experiments.distributed_posteriors import compare_splits
from experiments.linear_theory import build_cases, measure_contraction, measure_coverage
from experiments.linear_truths import build_regression_truth, build_schrodinger_truth


def select_cases(*labels):
    cases = {case.label: case for case in build_cases()}
    return [cases[label] for label in labels]


def test_the_series_truth_solves_its_equation():
    truth, x, h = build_schrodinger_truth(2.0), np.linspace(0.1, 0.9, 9)[:, None], 2.0**-7
    second_derivative = (truth.u(x + h) - 2 * truth.u(x) + truth.u(x - h)) / h**2
    assert second_derivative / 2 == pytest.approx(truth.f(x) * truth.u(x), abs=1e-3)


@pytest.mark.parametrize("smoothness", [1.0, 3.0])
def test_the_regression_truth_has_the_cosine_coefficients_of_its_smoothness(smoothness):
    x, i = np.arange(0.5, 2**13)[:, None] / 2**13, np.arange(1, 11)
    cosines = np.sqrt(2) * np.cos(np.pi * i * x)
    coefficients = build_regression_truth(smoothness).f(x) @ cosines / len(x)
    assert np.abs(coefficients) == pytest.approx(i ** (-0.5 - smoothness), rel=1e-4)


def test_white_noise_rates_are_those_of_the_theory():
    cases = select_cases(
        "too rough, α = 0.5", "matched, α = 1", "too smooth, α = 3", "empirical Bayes"
    )
    alpha = np.array([0.5, 1, 3, 1])  # Empirical Bayes adapts to the truth's β = 1.
    expected = np.minimum(alpha, 1) / (2 * alpha + 5)
    rates = measure_contraction(cases, replicates=1).table("rates")
    assert rates["fitted"] == pytest.approx(expected, abs=0.02)
    assert rates["theory"] == pytest.approx(expected)


def test_only_the_too_smooth_prior_and_the_inconvenient_truth_fail_to_cover():
    table = measure_coverage(build_cases()[:6], replicates=5).table("coverage")
    should_cover = np.array([True, True, False, True, True, False])
    assert list(np.greater(table["ball_coverage"], 0.5)) == list(should_cover)
    band_coverage = np.array(table["band_coverage"])
    assert band_coverage[should_cover].min() > 0.85
    assert band_coverage[~should_cover].max() < 0.3


def test_a_spatial_split_keeps_the_coverage_that_a_random_one_loses():
    report = compare_splits(replicates=1)
    table = report.table("splits")
    keys = list(zip(table["case"], table["split"], strict=True))
    coverage = dict(zip(keys, table["band_coverage"], strict=True))
    errors = dict(zip(keys, table["error"], strict=True))
    fixed, learned = "ripple, fixed prior", "ripple, learned prior"
    ripple_rms = 0.03 / np.sqrt(2)
    for key in [(fixed, "none"), (fixed, "random"), (fixed, "smooth"), (learned, "smooth")]:
        assert coverage[key] > 0.9
        assert errors[key] < 0.8 * ripple_rms
    # Random batches smooth the ripple away, so their error is its root mean square.
    assert coverage[learned, "random"] < 0.6
    assert errors[learned, "random"] == pytest.approx(ripple_rms, rel=0.15)
    assert report.passed
