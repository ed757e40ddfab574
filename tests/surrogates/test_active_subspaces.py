import numpy as np
import pytest
from scipy import stats

import pde_dci as dci
from pde_dci.surrogates import active_subspace, adapt, emulate, project, regress, smolyak, spline

DIRECTION = np.cos(np.arange(20)) / np.linalg.norm(np.cos(np.arange(20)))
BOX = [stats.uniform(-1, 2)] * 20


def evaluate_ridge(x):
    assert np.abs(x).max() <= 1
    return np.exp(x @ DIRECTION)


def compute_gradients(x):
    return evaluate_ridge(x)[:, None] * DIRECTION


class WithJacobian:
    def __call__(self, x):
        pytest.fail("The Jacobian makes solves unnecessary.")

    def jacobian(self, x):
        return compute_gradients(x)[:, None]


SAMPLE = dci.Independent(*BOX).sample(30, rng=0)


@pytest.mark.parametrize(
    "source", [evaluate_ridge, WithJacobian(), (SAMPLE, compute_gradients(SAMPLE))]
)
def test_a_ridge_function_has_one_direction(source):
    subspace = active_subspace(source, BOX, samples=30)
    assert subspace.dimension == 1
    assert subspace.directions[:, 0] == pytest.approx(DIRECTION, abs=1e-5)


def test_a_quadratic_has_its_known_eigenvalues_in_any_units():
    rotation, units = stats.ortho_group.rvs(3, random_state=0), np.array([1e-9, 1, 1e6])
    initial = [stats.norm(0, unit) for unit in units]
    surrogate = project(lambda x: (x / units @ rotation) ** 2 @ [3, 2, 0], initial, 2)
    subspace = active_subspace(surrogate, initial, samples=4096)
    assert subspace.eigenvalues == pytest.approx([9 / 13, 4 / 13, 0], abs=2e-3)
    assert np.abs(subspace.directions.T @ rotation) == pytest.approx(np.eye(2, 3), abs=0.01)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (project, {"degree": 8}),
        (smolyak, {"level": 8}),
        (adapt, {"tolerance": 1e-5}),
        (spline, {"points": 65, "degree": 3}),
    ],
)
def test_every_grid_can_be_built_on_a_subspace(method, options, compute_true_error, record_calls):
    predict_outputs = record_calls(evaluate_ridge)
    surrogate = active_subspace(WithJacobian(), BOX).build(method, predict_outputs, BOX, **options)
    assert surrogate.solves == len(predict_outputs.points) < 120
    assert compute_true_error(surrogate, evaluate_ridge, BOX) < 1e-4


@pytest.mark.parametrize("method", [regress, emulate])
def test_runs_can_be_fitted_on_a_subspace(method, compute_true_error):
    surrogate = active_subspace(WithJacobian(), BOX).fit(
        method, dci.run(evaluate_ridge, BOX, 60, rng=0)
    )
    assert compute_true_error(surrogate, evaluate_ridge, BOX) < 0.02


def test_the_error_counts_the_inactive_directions():
    def predict_outputs(x):
        return x[:, 0] + 0.05 * x[:, 1]

    initial = [stats.norm()] * 2
    subspace = active_subspace(lambda x: x[:, 0], initial)
    assert subspace.build(project, predict_outputs, initial, degree=1).error == pytest.approx(
        0.05, rel=0.4
    )


def test_lifted_points_stay_within_bounds_and_keep_their_variables():
    subspace = active_subspace(WithJacobian(), BOX)
    variables = subspace.initial.marginals[0].ppf([1e-15, 0.3, 1 - 1e-15])[:, None]
    lifted = subspace.lift(variables)
    assert np.abs(lifted).max() <= 1
    assert subspace.reduce(lifted) == pytest.approx(variables, abs=1e-8)


def test_invalid_sources_are_rejected():
    with pytest.raises(ValueError, match="gradients must have"):
        active_subspace((SAMPLE, SAMPLE.T), BOX)
    with pytest.raises(ValueError, match="zero"):
        active_subspace((SAMPLE, 0 * SAMPLE), BOX)


def test_a_jacobian_that_must_not_be_called_is_replaced_by_differences():
    class NotDifferentiable:
        differentiable = False
        __call__ = staticmethod(evaluate_ridge)
        jacobian = staticmethod(pytest.fail)

    subspace = active_subspace(NotDifferentiable(), BOX, samples=30)
    assert subspace.directions[:, 0] == pytest.approx(DIRECTION, abs=1e-5)


@pytest.mark.parametrize("is_differentiable", [True, False])
def test_parameters_in_another_order_than_the_model_takes_are_rejected(is_differentiable):
    class Named:
        parameter_names, differentiable = ("k", "h"), is_differentiable
        __call__ = jacobian = staticmethod(pytest.fail)

    with pytest.raises(ValueError, match="in the model's order"):
        active_subspace(Named(), {"h": stats.norm(), "k": stats.norm()})


def test_a_failure_keeps_the_earlier_solves_when_runs_represent_the_distribution():
    runs, solved_rows = dci.Runs(np.random.default_rng(0).random((9, 2)), np.zeros(9)), []

    def solve_only_neighbors(x):
        if len(solved_rows) >= 10:
            raise RuntimeError("diverged")
        solved_rows.extend(x)
        return x.sum(axis=1)

    with pytest.raises(dci.ModelError) as caught:
        active_subspace(solve_only_neighbors, runs, samples=5)
    assert np.array_equal(caught.value.finished.parameters, solved_rows)
