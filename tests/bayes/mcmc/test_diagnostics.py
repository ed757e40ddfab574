import numpy as np
import pytest
from scipy.signal import lfilter

import pde_dci as dci
from pde_dci.bayes.mcmc import diagnostics


def simulate_autoregression(correlation, shape):
    return lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=shape), axis=1)


@pytest.mark.parametrize("correlation", [-0.3, 0.0, 0.9])
def test_the_effective_size_of_an_autoregression(correlation):
    exact = 80_000 * (1 - correlation) / (1 + correlation)
    assert diagnostics.compute_bulk_ess(
        simulate_autoregression(correlation, (4, 20_000, 2))
    ) == pytest.approx(exact, rel=0.1)


def test_unequal_variances_and_constant_chains_are_detected():
    assert diagnostics.compute_rhat(simulate_autoregression(0, (2, 1000, 1)) * [[[1]], [[3]]]) > 1.1
    assert diagnostics.compute_rhat(np.ones((4, 100, 1))) == np.inf
    assert diagnostics.compute_bulk_ess(np.ones((4, 100, 1))) == 1


def test_arviz_reads_the_chains_and_agrees(bounded_problem):
    arviz = pytest.importorskip("arviz")
    chains = dci.sample(bounded_problem.posterior, 1000, 0, method="pcn", warmup=80)
    tree = chains.to_arviz()
    for actual, expected in [
        (chains.rhat, arviz.rhat(tree)),
        (chains.ess, arviz.ess(tree)),
        (chains.tail_ess, arviz.ess(tree, method="tail", prob=(0.05, 0.95))),
        (chains.standard_error, arviz.mcse(tree)),
    ]:
        assert actual == pytest.approx(
            [expected[name].item() for name in ("lambda1", "lambda2")], rel=2e-3
        )
