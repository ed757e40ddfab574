"""Boundary values that the measurements contradict are rejected, and correct ones never are."""

import numpy as np
import pytest

from pde_dci import linear


def compute_u(x):
    return np.exp(x[:, 0] ** 2 + x[:, -1])


def simulate_measurements(solution, n, dimension, noise=0.01, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((n, dimension))
    return x, solution(x) + noise * rng.standard_normal(n)


@pytest.mark.parametrize(
    ("equation", "dimension", "n", "options"),
    [
        (linear.Schrodinger(lambda x: compute_u(x) + 0.1), 1, 30, {}),
        (linear.Schrodinger(lambda x: compute_u(x) + 0.1), 1, 300, {"noise": 0.01}),
        (linear.Schrodinger(lambda x: compute_u(x) + 0.1), 1, 600, {"batches": 3}),
        (
            linear.Schrodinger(lambda x: compute_u(x) + 0.1),
            1,
            600,
            {"batches": 3, "split": "random"},
        ),
        (linear.Schrodinger(lambda x: compute_u(x) + 0.1), 1, 300, {"smoothness": "hierarchical"}),
        (linear.Schrodinger(lambda x: compute_u(x[:, ::-1])), 2, 1000, {}),
        (linear.Schrodinger(lambda x: compute_u(x) + 0.3 * np.sin(12 * x.sum(axis=1))), 2, 300, {}),
        (linear.Schrodinger(1.0), 3, 300, {}),
        (linear.Heat(compute_u, initial=1.0), 2, 300, {}),
        (linear.Volterra(1.3), 1, 300, {}),
        (linear.Darcy(lambda x: 1.1 * compute_u(x), 1.0), 1, 300, {}),
    ],
)
def test_contradicted_values_are_rejected(equation, dimension, n, options):
    with pytest.raises(ValueError, match="contradict the given boundary or initial values"):
        linear.fit(equation, *simulate_measurements(compute_u, n, dimension), **options)


def test_the_error_gives_the_location_and_size_of_the_mismatch():
    equation = linear.Schrodinger(lambda x: compute_u(x) + 0.5 * x[:, 0])
    with pytest.raises(ValueError, match=r"near \(1\) they put u about 0.5 lower"):
        linear.fit(equation, *simulate_measurements(compute_u, 500, 1, noise=0.003))


def compute_layer(x):
    return 0.5 + np.exp(-20 * x[:, 0])


def compute_ripple(x):
    return 3 + np.cos(25 * x[:, 0])


def compute_step_response(x):  # Its boundary values jump at two corners.
    return 1 + np.arctan2(np.sin(np.pi * x[:, 0]), np.sinh(np.pi * x[:, 1]))


@pytest.mark.filterwarnings("ignore::pde_dci.linear.RecoveryWarning")
@pytest.mark.parametrize("noise", [0, 0.003, 0.1])
@pytest.mark.parametrize(
    ("solution", "dimension"),
    [
        (compute_u, 1),
        (compute_u, 2),
        (compute_layer, 1),
        (compute_layer, 2),
        (compute_ripple, 1),
        (compute_step_response, 2),
    ],
)
def test_correct_values_are_accepted(solution, dimension, noise):
    x, y = simulate_measurements(solution, 300, dimension, noise, seed=dimension)
    fit = linear.fit(linear.Schrodinger(solution), x, y)
    assert np.std(fit.mean(x, of="u") - solution(x)) < 0.01 + noise


def test_sampling_error_in_small_samples_causes_no_rejection():
    for seed in range(60):
        x, y = simulate_measurements(compute_u, 8 + seed, 1 + seed % 3, seed=seed)
        assert linear.fit(linear.Schrodinger(compute_u), x, y).mean(x, "u") == pytest.approx(
            y, abs=0.2
        )
