import numpy as np
import pytest
from scipy import stats

import pde_dci as dci
from pde_dci import benchmarks


@pytest.mark.parametrize("seed", range(5))
def test_singularities_are_found_at_critical_values(seed):
    # The critical points are ±1, which map to 0, and 0, which maps to 1 as ±√2 do.
    runs = dci.run(lambda x: (x**2 - 1) ** 2, stats.uniform(-1.5, 3), 10_000, seed)
    low, high = dci.find_singularities(runs)
    assert [low.output[0], high.output[0]] == pytest.approx([0, 1], abs=1e-3)
    centres = [sorted(runs.parameters[c].mean() for c in s.clusters) for s in (low, high)]
    assert centres == [
        pytest.approx([-1, 1], abs=0.02),
        pytest.approx([-1.414, 0, 1.414], abs=0.02),
    ]


@pytest.mark.parametrize(
    "initial", [stats.norm(), stats.uniform(), stats.cauchy(), stats.lognorm(1), [stats.norm()] * 2]
)
def test_smooth_densities_have_none(initial):
    for seed in range(10):
        assert dci.find_singularities(dci.run(np.copy, initial, 2500, seed)) == []


def test_without_a_singularity_focusing_is_ordinary_sampling():
    focused = dci.run_focused(np.sin, stats.norm(0, 0.1), 2000, 0)
    assert focused.weights is None
    assert (focused.parameters == dci.run(np.sin, stats.norm(0, 0.1), 2000, 0).parameters).all()


@pytest.mark.parametrize("dimension", [1, 6])
def test_the_weights_are_unbiased(dimension):
    probabilities = []
    for seed in range(8):
        runs = dci.run_focused(
            lambda x: x[:, 0] ** 5, [stats.uniform(-1, 2)] * dimension, 2000, seed
        )
        assert len(runs) == 2000
        probabilities.append(
            [runs.weights @ (abs(runs.parameters[:, 0]) < x) for x in (0.1, 0.4, 0.7)]
        )
    assert np.mean(probabilities, axis=0) == pytest.approx([0.1, 0.4, 0.7], abs=0.012)


def test_focusing_lowers_the_error_at_the_quintics_singularity():
    problem = benchmarks.quintic()
    edges = np.linspace(-0.1, 0.1, 21) ** 5

    def compute_error(sampler, seed):
        runs = sampler(problem.model, problem.initial, 10_000, seed)
        weights = np.full(10_000, 1e-4) if runs.weights is None else runs.weights
        masses = np.histogram(runs.outputs[:, 0], edges, weights=weights)[0]
        return np.abs(masses - np.diff(problem.predicted.cdf(edges))).sum()

    unfocused, focused = (
        sum(compute_error(s, i) for i in range(5)) for s in (dci.run, dci.run_focused)
    )
    assert focused < 0.65 * unfocused


def test_too_many_values_are_rejected_before_the_pilot():
    with pytest.raises(ValueError, match=r"200 parameters.* to 500,000"):
        dci.run_focused(pytest.fail, [stats.norm()] * 200, 10**6)
