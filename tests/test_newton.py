"""Damped Newton minimisation finds known minimisers, in batches and within bounds."""

import numpy as np
import pytest
from scipy import optimize
from scipy.special import logsumexp, softmax

from pde_dci._newton import DampedSolver, minimize_newton


def minimize_functions(objective, gradient, hessian, starts, tolerance=1e-14, **options):
    """Minimise functions of one (d,) point and of the objective's index."""

    def compute_objective(points, rows):
        return np.array(list(map(objective, points, rows, strict=True)))

    def compute_derivatives(points, rows):
        return tuple(np.array(list(map(f, points, rows, strict=True))) for f in (gradient, hessian))

    starts = np.array(starts, float)
    values = compute_objective(starts, np.arange(len(starts)))
    return minimize_newton(
        compute_objective, compute_derivatives, starts, values, tolerance, **options
    )


def minimize_rosenbrock(starts, **options):
    def compute_gauss_newton_hessian(x, _):
        jacobian = np.array([[-20 * x[0], 10], [-1, 0]])
        return 2 * jacobian.T @ jacobian

    return minimize_functions(
        lambda x, _: optimize.rosen(x),
        lambda x, _: optimize.rosen_der(x),
        compute_gauss_newton_hessian,
        starts,
        **options,
    )


@pytest.mark.parametrize("initial_damping", [0, 1])
def test_rosenbrock_minimum_does_not_depend_on_the_other_starts(initial_damping):
    starts = [[-1.2, 1], [3, -3], [1, 1], [0, 0]]
    batched = minimize_rosenbrock(starts, initial_damping=initial_damping)
    assert batched == pytest.approx(1, abs=1e-6)
    for start, point in zip(starts, batched, strict=True):
        assert np.array_equal(
            minimize_rosenbrock([start], initial_damping=initial_damping), [point]
        )


def test_bounded_least_squares_agrees_with_scipy():
    rng = np.random.default_rng(0)
    matrices, data = rng.normal(size=(20, 9, 4)), 3 * rng.normal(size=(20, 9))
    lower, upper = -rng.random((20, 4)), rng.random((20, 4))
    points = minimize_functions(
        lambda x, i: np.sum((matrices[i] @ x - data[i]) ** 2) / 2,
        lambda x, i: (matrices[i] @ x - data[i]) @ matrices[i],
        lambda x, i: matrices[i].T @ matrices[i],
        np.zeros((20, 4)),
        lower=lower,
        upper=upper,
    )
    problems = zip(matrices, data, lower, upper, strict=True)
    expected = [optimize.lsq_linear(a, b, bounds, method="bvls").x for a, b, *bounds in problems]
    assert 0.2 < np.mean((points == lower) | (points == upper)) < 0.9
    assert points == pytest.approx(np.array(expected), abs=1e-6)


def test_equal_bounds_fix_a_coordinate():
    lower, upper = np.array([[2, -np.inf], [2, np.inf]])
    (point,) = minimize_rosenbrock([[2, 0]], lower=lower, upper=upper)
    assert point[0] == 2
    assert point[1] == pytest.approx(4)


def test_singular_hessian_of_an_entropy_dual():
    probabilities = np.array([0.9, 0.099, 0.001])
    (point,) = minimize_functions(
        lambda x, _: logsumexp(x) - probabilities @ x,
        lambda x, _: softmax(x) - probabilities,
        lambda x, _: np.diag(softmax(x)) - np.outer(softmax(x), softmax(x)),
        [[-20, 0, 20]],
    )
    assert softmax(point) == pytest.approx(probabilities, rel=1e-5)


@pytest.mark.parametrize("invalid_value", [np.nan, np.inf])
def test_steps_to_invalid_values_are_rejected(invalid_value):
    candidates = []

    def compute_objective(x, _):
        candidates.append(x[0])
        return x[0] - 0.01 * np.log(x[0]) if x[0] > 0 else invalid_value

    points = minimize_functions(
        compute_objective, lambda x, _: 1 - 0.01 / x, lambda x, _: np.diag(0.01 / x**2), [[1]]
    )
    assert min(candidates) < 0
    assert points == pytest.approx(0.01, rel=1e-5)


def test_supplied_solver_minimises_a_quadratic_in_one_evaluation():
    curvatures, evaluated = np.geomspace(1e-3, 1e6, 10**5), []

    def compute_objective(points, _):
        evaluated.append(points)
        return (points - 7) ** 2 @ curvatures / 2

    def compute_derivatives(points, _):
        gradients = curvatures * (points - 7)
        return gradients, DampedSolver(
            lambda damping: gradients / (curvatures + damping[:, None]), np.ones(len(points))
        )

    starts = np.zeros((2, len(curvatures)))
    values = np.full(2, 49 * curvatures.sum() / 2)
    points = minimize_newton(compute_objective, compute_derivatives, starts, values, 1e-9)
    assert np.allclose(points, 7, rtol=1e-14)
    assert len(evaluated) == 1
    assert not starts.any()
