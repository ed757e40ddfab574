import numpy as np
import pytest
from scipy import stats

import pde_dci as dci
from pde_dci import benchmarks


@pytest.mark.parametrize(
    "problem", [benchmarks.quintic(), benchmarks.decay(), benchmarks.decay("hermite")]
)
def test_the_exact_push_forward_describes_the_outputs(problem):
    outputs = dci.run(problem.model, problem.initial, 20_000, 0).outputs[:, 0]
    assert stats.kstest(outputs, problem.predicted.cdf).pvalue > 0.01
    q = np.array([0.7, 0.9])
    derivative = (problem.predicted.cdf(q + 1e-6) - problem.predicted.cdf(q - 1e-6)) / 2e-6
    assert problem.predicted.pdf(q) == pytest.approx(derivative)


def test_separate_galerkin_systems_give_the_other_published_sequence():
    parameters = np.random.RandomState(123456).uniform(-1, 1, 10**5)
    linear_map = benchmarks.decay(truncate=False).approximations()[1]
    grid = np.linspace(-1, 3, 1000)
    derivatives = np.gradient(dci.KDE(linear_map(parameters)).pdf(grid), grid)
    assert np.abs(derivatives).max() == pytest.approx(13.72, abs=0.005)


@pytest.mark.parametrize(
    ("function", "argument"),
    [(benchmarks.borehole, "radii"), (benchmarks.decay, "basis"), (benchmarks.quintic, "case")],
)
def test_an_unknown_variant_is_rejected(function, argument):
    with pytest.raises(ValueError, match=f"{argument} must be .*, not 'other'"):
        function("other")
