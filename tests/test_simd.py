import numpy as np
import pytest

from pde_dci._simd import apply_exp_inplace


@pytest.mark.parametrize("bound", [1e-9, 1, 708])
def test_it_agrees_with_numpy_to_rounding(bound):
    x = np.random.default_rng(0).uniform(-bound, bound, (100, 101))
    assert abs(apply_exp_inplace(x.copy()) / np.exp(x) - 1).max() < 1e-15


def test_the_ends_of_its_range():
    one, tiny, at_negative_infinity, undefined = apply_exp_inplace(
        np.array([0, -1e9, -np.inf, np.nan])
    )
    assert one == 1 and 0 <= tiny == at_negative_infinity < 1e-307 and np.isnan(undefined)
