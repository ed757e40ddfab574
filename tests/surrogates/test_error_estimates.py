"""A subset of the random problems of studies/surrogate_errors.py."""

import numpy as np
import pytest

from pde_dci.surrogates import FROM_RUNS
from tests.surrogates.random_problems import FAMILIES, compute_error_ratio


@pytest.mark.parametrize("family", FAMILIES)
def test_estimates_are_from_half_to_four_times_the_error(family):
    ratios = np.array([compute_error_ratio(family, "held-out", index) for index in range(16)])
    # An estimate has sampling error, and existing runs say little about the region beyond them.
    assert np.sum(ratios < 1 / 2) <= 1 and ratios.min() > 1 / 3
    assert np.sum(ratios > 4) <= (3 if family in FROM_RUNS else 0)
    assert 0.8 < np.median(ratios) < 2
