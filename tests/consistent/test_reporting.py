import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pde_dci as dci


def update_sum(run_count=20_000, dimension=2, **options):
    """q = λ1 + λ2 is observed as N(1, 0.5²), so each has mean 1/2 and variance 1/2 + 1/16."""
    parameters = np.random.default_rng(0).normal(size=(run_count, dimension))
    runs = dci.Runs(parameters, parameters[:, -2:].sum(axis=1))
    return dci.update(runs, stats.norm(1, 0.5), **options)


def test_the_tables_hold_the_closed_form():
    result = update_sum()
    report = dci.update_report(result, {"gap": result.runs.parameters @ [1, -1]})
    table = report.table("parameters")
    for name, exact in (("mean", 0.5), ("std", 0.75)):
        errors = np.array(table[f"{name}_se"])
        assert np.all(np.abs(np.subtract(table[name], exact)) < 3 * errors)
        assert np.all(errors < 0.01)
    assert table["95%"] == pytest.approx([stats.norm(0.5, 0.75).ppf(0.95)] * 2, abs=0.04)
    x = np.linspace(-3, 3, 601)
    shift = np.abs(stats.norm.cdf(x) - stats.norm(0.5, 0.75).cdf(x)).max()
    assert table["shift"] == pytest.approx([shift] * 2, abs=0.02)
    assert report.table("predictions")["std"] == pytest.approx([np.sqrt(2)], abs=0.04)
    kl = np.log(np.sqrt(2) / 0.5) + (0.25 + 1) / 4 - 0.5
    assert report.table("diagnostics")["kl"] == pytest.approx([kl], abs=0.03)
    assert all(check.passed for check in report.checks)


def test_the_overlay_shows_the_three_densities():
    (panel,) = dci.update_report(update_sum(400_000)).plot("outputs").panels
    curves = {series.label: series.y for series in panel.series}
    centres = panel.series[2].x
    observed, predicted = stats.norm(1, 0.5).pdf(centres), stats.norm(0, 2**0.5).pdf(centres)
    assert curves["observed"] == pytest.approx(observed, abs=0.01)
    assert curves["updated"] == pytest.approx(observed, abs=0.03)
    assert curves["predicted"] == pytest.approx(predicted, abs=0.03)


def test_of_many_parameters_those_that_shift_furthest_are_drawn():
    panels = dci.update_report(update_sum(5000, 100)).plot("parameters").panels
    assert len(panels) == 16
    assert {"lambda99", "lambda100"} <= {panel.x_label for panel in panels}


@pytest.mark.parametrize(
    "levels, height",
    [
        (np.linspace(60, 80, 11), 1 / 22),
        (np.linspace(0, 1, 76), 75 / 76),
        (np.array([0.0, 1.0]), 1 / 2),
        (np.logspace(-4, 0, 9), 1 / 4.5),  # A decade.
    ],
)
def test_levels_of_a_parameter_do_not_alias_with_the_bins(levels, height):
    x, y = (axis.ravel() for axis in np.meshgrid(levels, np.linspace(-3, 3, 200)))
    x = x * (1 + np.random.default_rng(0).integers(3, size=len(x)) * 2e-16)
    result = dci.update(dci.Runs(np.transpose([x, y]), y), stats.norm(0, 0.5))
    histogram, _, scatter, _ = dci.update_report(result).plot("parameters").panels
    for series in histogram.series:  # The data say nothing of x.
        assert series.y == pytest.approx([height] * len(series.y), rel=0.05)
    assert len(set(scatter.series[0].x)) > 500


def test_a_wrong_predicted_density_fails_the_checks():
    report = dci.update_report(update_sum(predicted=stats.norm(0, 0.7)))
    assert [check.passed for check in report.checks if check.required] == [False, False, False]


def test_sampling_weights_define_the_initial_distribution():
    q = np.random.default_rng(1).normal(1, 2, 20_000)
    runs = dci.Runs(q, q, weights=stats.norm.pdf(q) / stats.norm(1, 2).pdf(q))
    table = dci.update_report(dci.update(runs, stats.norm(0, 0.5))).table("parameters")
    assert table["initial_mean"] + table["initial_std"] == pytest.approx([0, 1], abs=0.03)


def test_awkward_parameters_can_be_drawn_and_saved(tmp_path):
    z = np.random.default_rng(2).normal(size=(3, 2000))
    parameters = np.transpose([np.exp(5 * z[0]), np.full(2000, 7.0), 1e9 + z[1], z[2] > 0])
    result = dci.update(dci.Runs(parameters, parameters[:, 0]), stats.lognorm(2))
    report = dci.update_report(result, draws=4000)
    assert report.plot("outputs").panels[0].x_scale == "log"
    report.save(tmp_path)
    weights = pd.read_csv(tmp_path / "weights.csv")
    assert np.array_equal(weights.iloc[:, :4], parameters)
    assert np.array_equal(weights["weight"], result.weights)
    samples = pd.read_csv(tmp_path / "samples.csv")
    assert stats.kstest(samples["q"], stats.lognorm(2).cdf).statistic < 0.04


def test_the_record_does_not_grow_with_the_runs():
    from pde_dci.report.record import encode_report

    assert len(encode_report(dci.update_report(update_sum(200_000, 4)), {})) < 300_000
