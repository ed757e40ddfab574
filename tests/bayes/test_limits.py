import numpy as np
import pytest
from scipy import stats

import pde_dci as dci
from pde_dci import bayes

X = np.linspace(0, 1, 5)
LINE = dci.Posterior(lambda u: u * X, stats.norm(), X, 1.0)
UNSOLVED = LINE.changed(model=lambda u: pytest.fail("The model was solved."))
SIZES = {
    **{
        name: lambda size, name=name: dci.sample(UNSOLVED, **{name: size})
        for name in ("draws", "chains", "warmup", "thin")
    },
    "members": lambda size: bayes.ensemble_kalman(UNSOLVED, size),
    "projection": lambda size: bayes.projected_misfit(UNSOLVED, size),
    "errors": lambda size: bayes.approximation_error(np.sin, UNSOLVED.model, LINE.prior, size),
    "predictions": lambda size: dci.sample(LINE, 4, 0, warmup=0).predictive(size),
    "thinned": lambda size: dci.sample(LINE, 4, 0, warmup=0).thinned(size),
    "laplace": lambda size: dci.laplace(LINE).sample(size),
    "normal draws": bayes.Gaussian(0).sample,
    "variables": bayes.Gaussian(0).resized,
}


@pytest.mark.parametrize("size", [1e12, -1, np.nan, 2.5])
@pytest.mark.parametrize("name", SIZES)
def test_an_invalid_size_is_rejected(name, size):
    with pytest.raises(ValueError, match=r"must be (from|an integer)"):
        SIZES[name](size)


def test_inputs_that_need_a_huge_array_are_rejected():
    wide = UNSOLVED.changed(prior=bayes.Gaussian(np.zeros(50_000)))
    with pytest.raises(ValueError, match="Without points"):
        bayes.hellinger(wide, wide)
    with pytest.raises(ValueError, match="from 1 to 20,000"):
        bayes.Gaussian(0, np.broadcast_to(1.0, (10**6, 10**6)))


def test_an_invalid_process_is_rejected_before_any_solve():
    with pytest.raises(ValueError, match="must be positive"):
        bayes.process_discrepancy(UNSOLVED, X, length=0)
