"""The adapter gives every derivative of a model that defines any one of them."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import pde_dci as dci
from pde_dci import bayes, fields
from pde_dci.model import convert_model

ROWS = np.array([[1.0, 2.0], [3.0, -1.0]])
WEIGHTS = np.array([[1.0, 0.0, 2.0], [0.5, 3.0, 0.0]])
# Of the outputs (x y, x², y).
JACOBIAN = np.array([[[2, 1], [2, 0], [0, 1]], [[-1, 3], [6, 0], [0, 1]]])
GRADIENT = np.array([[2, 3], [17.5, 1.5]])


class Polynomial:
    output_names = ("product", "square", "identity")

    def __call__(self, rows):
        x, y = rows.T
        return np.column_stack([x * y, x**2, y])


class WithJacobian(Polynomial):
    def jacobian(self, rows):
        return np.array([[[y, x], [2 * x, 0], [0, 1]] for x, y in rows])


class WithGradient(Polynomial):
    def gradient(self, rows, weights):
        (x, y), (a, b, c) = rows.T, weights.T
        return np.column_stack([a * y + 2 * b * x, a * x + c])


@pytest.mark.parametrize("model_type", [WithJacobian, WithGradient])
def test_either_derivative_gives_the_other(model_type):
    adapter = convert_model(model_type())
    assert adapter.compute_jacobian(ROWS, 3) == pytest.approx(JACOBIAN)
    outputs, gradient = adapter.compute_outputs_and_gradient(ROWS, lambda _: WEIGHTS)
    assert outputs.tolist() == [[2, 1, 2], [-3, 9, -1]]
    assert gradient == pytest.approx(GRADIENT)


def test_derivatives_are_hidden_if_the_model_disables_them():
    model = WithJacobian()
    model.differentiable = False
    adapter = convert_model(model)
    assert not adapter.differentiable
    with pytest.raises(ValueError, match="no derivatives"):
        adapter.compute_jacobian(ROWS, 3)


def test_a_derivative_of_the_wrong_shape_is_a_model_error():
    adapter = replace(convert_model(Polynomial()), jacobian_function=lambda rows: rows)
    with pytest.raises(dci.ModelError, match=r"jacobian must have shape \(2, 3, 2\)"):
        adapter.compute_jacobian(ROWS, 3)


def test_a_wrapper_keeps_the_names_and_follows_the_batch_size():
    model = Polynomial()
    wrapper = replace(convert_model(model), function=lambda rows: 2 * model(rows))
    model.batch = 8
    assert (wrapper.output_names, wrapper.get_batch_size()) == (model.output_names, 8)
    assert dci.evaluate(wrapper, ROWS).tolist() == [[4, 2, 4], [-6, 18, -2]]


def test_wrappers_of_a_picklable_model_can_be_sent_to_another_process():
    posterior = dci.Posterior(WithJacobian(), bayes.Gaussian([0, 0]), [1, 2, 3], noise=1)
    projected = pickle.loads(pickle.dumps(bayes.projected_misfit(posterior, 3, rng=0)))
    assert np.diff(projected.logpdf(ROWS)) == pytest.approx(np.diff(posterior.logpdf(ROWS)))
    truncated = pickle.loads(pickle.dumps(fields.Truncated(WithJacobian(), 2)))
    assert truncated([[1, 2, 5]]).tolist() == [[2, 1, 2]]
