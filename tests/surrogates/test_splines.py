import numpy as np
import pytest
from scipy import stats

from pde_dci.surrogates import spline


@pytest.mark.parametrize("degree", [1, 3])
def test_polynomials_of_the_degree_are_reproduced(degree, compute_true_error):
    def predict_outputs(x):
        return (x[:, 0] + 1) ** degree * x[:, 1] ** degree

    initial = [stats.uniform(), stats.norm(1, 2)]
    assert (
        compute_true_error(spline(predict_outputs, initial, 5, degree), predict_outputs, initial)
        < 1e-10
    )


def compute_convergence_order(other, degree, compute_true_error):
    def predict_outputs(x):
        return np.sin(3 * x[:, 0]) * np.cos(x[:, 1] / 2)

    initial = [stats.uniform(), other]
    errors = [
        compute_true_error(spline(predict_outputs, initial, n, degree), predict_outputs, initial)
        for n in (129, 513)
    ]
    return np.log2(errors[0] / errors[1]) / 2


@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize(
    "other", [stats.uniform(), stats.norm(), stats.lognorm(0.3), stats.gamma(3)]
)
def test_a_smooth_map_converges_at_the_degree_plus_one(degree, other, compute_true_error):
    assert compute_convergence_order(other, degree, compute_true_error) == pytest.approx(
        degree + 1, abs=0.2
    )


def test_a_kink_converges_at_order_three_halves(compute_true_error):
    def predict_outputs(x):
        return np.abs(x - 1 / 3)

    fits = [spline(predict_outputs, stats.uniform(), n) for n in (17, 65)]
    errors = [compute_true_error(surrogate, predict_outputs, stats.uniform()) for surrogate in fits]
    assert np.log2(errors[0] / errors[1]) / 2 == pytest.approx(1.5, abs=0.1)
    assert errors[1] / 2 < fits[1].error < 3 * errors[1]
    near, far = fits[1].local_error([[1 / 3], [0.8]])
    assert near > 1000 * far


def test_invalid_arguments_are_rejected():
    with pytest.raises(ValueError, match="1 or 3"):
        spline(pytest.fail, stats.uniform(), 5, degree=2)
    with pytest.raises(ValueError, match="sparse grid"):
        spline(pytest.fail, [stats.uniform()] * 10, 9)
