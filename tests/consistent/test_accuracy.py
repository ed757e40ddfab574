"""The error of the updated parameters, on a few seeds of what studies/estimators.py measures."""

import numpy as np
import pytest

from tests.consistent.catalog import HELD_OUT_CASES, TUNING_CASES
from tests.consistent.problems import load_baseline_errors


@pytest.mark.parametrize(
    ("kind", "seed_count", "max_ratio"), [("density", 1, 1.05), ("measurements", 4, 1)]
)
def test_the_error_is_no_larger_than_the_baseline(kind, seed_count, max_ratio):
    """With one seed, the geometric mean of the ratios has a standard error of 0.02."""
    cases, ratios = TUNING_CASES | HELD_OUT_CASES, []
    for name, baseline in load_baseline_errors()[kind].items():
        errors = [cases[name].measure_error(kind, seed) for seed in range(seed_count)]
        assert max(errors) < 1.3 * np.nanmax(baseline), name
        ratios.append(np.mean(errors) / np.nanmean(baseline[:seed_count]))
    assert np.exp(np.log(ratios).mean()) < max_ratio
