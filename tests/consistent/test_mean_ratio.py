"""E[r] is the observed probability on the support of the predicted density."""

import numpy as np
import pytest
from scipy.stats import norm, uniform

import pde_dci as dci
from pde_dci.consistent.preparation import ObservedGroup
from tests.consistent.catalog import HALF_REACHED, SHAPES


@pytest.mark.parametrize("measurement_count", [30, 1000])
@pytest.mark.parametrize("name", SHAPES)
def test_it_is_near_one_for_measurements_that_the_runs_predict(name, measurement_count):
    shape = SHAPES[name]
    result = dci.update(
        shape.draw_runs(5000, seed=5), shape.draw_measurements(measurement_count, seed=6)
    )
    assert result.mean_ratio == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("measured", [False, True])
@pytest.mark.parametrize("name", HALF_REACHED)
def test_it_is_a_half_without_reference_to_unreached(name, measured, monkeypatch):
    monkeypatch.setattr(ObservedGroup, "unreached", 0.0)
    monkeypatch.setattr("pde_dci.consistent.pipeline.require_match", lambda result: None)
    shape = HALF_REACHED[name]
    observed = shape.draw_measurements(2000, seed=8) if measured else shape
    result = dci.update(shape.draw_runs(20_000, seed=7), observed)
    assert result.unreached == 0
    assert result.mean_ratio == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("measured", [False, True])
def test_it_falls_on_both_sides_of_one(measured):
    shape = SHAPES["curved"]
    observed = shape.draw_measurements(500, seed=9) if measured else shape
    means = np.array(
        [dci.update(shape.draw_runs(2000, seed), observed).mean_ratio for seed in range(8)]
    )
    assert means.min() < 1 < means.max()


def test_a_sequential_update_has_that_of_its_worst_output():
    x = np.random.default_rng(0).random((20_000, 2))
    result = dci.update_sequentially(
        dci.Runs(x, x), [norm(0.5, 0.1), uniform(0.5, 1)], max_unreached=1
    )
    assert result.mean_ratio == pytest.approx(0.5, abs=0.01)
