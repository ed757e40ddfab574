"""Study scripts on two ranks, compared with closed forms and quadrature."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from pde_dci import Report

STUDIES = Path(__file__).parents[2] / "studies"
PARAMETER_GRID = (np.arange(4000) + 0.5) / 2000 - 1  # The midpoint rule for λ ~ U(-1, 1).


@pytest.fixture
def run_study(run_python, tmp_path):
    def run_study(name, *options):
        result = run_python(STUDIES / name, *options, ranks=2)
        assert result.returncode == 0, result.stdout + result.stderr
        report = Report.load(tmp_path / "results")
        assert report.checks
        return report

    return run_study


def get_row(table, label):
    (row,) = (row for row in table.rows if row[0] == label)
    return dict(zip(table.columns, row, strict=True))


def test_the_error_grows_with_outputs_and_not_with_parameters(run_study):
    report = run_study("dimensions.py")
    by_parameters, by_outputs = report.table("parameters"), report.table("outputs")
    # χ²(d) is nearly normal for large d, where the Scott KDE's relative error at the mode has
    # the bias h²/2 and the variance R(K) / (n h f).
    h = 5000**-0.2
    bias, std = h**2 / 2, np.sqrt(1 / (2 * np.sqrt(np.pi)) / (5000 * h * stats.norm.pdf(0)))
    expected = stats.foldnorm(bias / std, scale=std).mean()
    assert np.mean(by_parameters["scott_kde"][-3:]) == pytest.approx(expected, rel=0.4)
    # Unweighted runs have the L¹ error 1.6, since the exact ratio is 5 on a fifth of them.
    assert max(by_parameters["joint"]) < 0.1
    assert np.all(np.diff(by_outputs["scott_kde"]) > 0)


def test_only_the_sequential_update_matches_twenty_dependent_marginals(run_study):
    table = run_study("sequential.py").table("methods")
    sequential, product = get_row(table, "sequential"), table.rows[1]
    # The study's problem: N(0, P) is updated by a Gaussian factor per output.
    indices = np.arange(20)
    predicted = 0.7 ** np.abs(indices[:, None] - indices)
    covariance = np.linalg.inv(np.linalg.inv(predicted) + 0.3 * np.eye(20))
    mean, variances = covariance @ (0.3 * np.sin(indices / 3)), np.diag(covariance)
    # The product of the marginal ratios counts the correlated information repeatedly.
    precision = np.linalg.inv(predicted) + np.diag(1 / variances - 1)
    product_mean = np.linalg.solve(precision, mean / variances)
    bias = np.abs(np.linalg.solve(np.linalg.cholesky(predicted), product_mean - mean)).max()
    assert product[2] == pytest.approx(bias, abs=0.05)
    assert sequential["largest_mismatch"] < 0.025
    assert sequential["largest_error_of_a_mean"] < 0.08
    assert sequential["mean_ratio"] == pytest.approx(1, abs=0.05)


def test_reweighting_removes_the_error_of_the_outputs_distribution(run_study):
    table = run_study("empirical.py", "--cells", 10).table("cuts")
    output = get_row(table, "output")
    assert output["default"] >= 98
    # The unbinned weights minimise this L² error, so no other weights reduce it further.
    assert output["unbinned"] >= max(99, output["default"])
    # Weights from one output correct the bias of each mode, but not its sampling error.
    assert all(0 < percentage < 98 for percentage in table["default"][1:])


def test_the_update_and_the_posterior_match_quadrature(run_study):
    table = run_study("two_questions.py").table("comparison")
    observed, outputs = stats.norm(0.25, 0.1), PARAMETER_GRID**5
    # The likelihood is the observed density; the update divides it by |q|^(-4/5) / 10.
    for name, factor, tolerance in (("posterior", 1, 0.04), ("update", PARAMETER_GRID**4, 0.005)):
        weights = observed.pdf(outputs) * factor
        weights /= weights.sum()
        row = get_row(table, name)
        assert row["lambda"] == pytest.approx(weights @ PARAMETER_GRID, abs=tolerance)
        assert row["q"] == pytest.approx(weights @ outputs, abs=0.01)
        distance = np.abs(np.cumsum(weights) - observed.cdf(outputs)).max()
        assert row["mismatch"] == pytest.approx(distance, abs=0.02)


def test_focused_sampling_resolves_the_singularity_that_a_kde_smooths(run_study):
    kde, unfocused, focused = run_study("singularities.py").table("gain").rows
    # The mean of the Scott KDE is the exact density convolved with the kernel. Var Q is 1/11.
    outputs, bandwidth = PARAMETER_GRID[2::5] ** 5, 10_000**-0.2 / np.sqrt(11)
    smoothed = stats.norm.pdf(outputs[:, None], outputs, bandwidth).mean(axis=1)
    errors = np.abs(smoothed * 10 * np.abs(outputs) ** 0.8 - 1)
    expected = errors[np.abs(outputs) < 1e-5].mean(), errors.mean()
    assert kde[1:] == pytest.approx(expected, abs=0.02)
    assert focused[1] < unfocused[1] / 1.5
    assert focused[2] < kde[2] / 4
