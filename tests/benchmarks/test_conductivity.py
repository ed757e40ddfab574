import numpy as np
import pytest
from scipy import special

pytest.importorskip("dolfinx")

from pde_dci import benchmarks, fem
from pde_dci.benchmarks.pde.conductivity import (
    FLOOR,
    RADIUS,
    build_laplacian_prior,
    build_model,
    evaluate_true_conductivity,
)


def test_a_radial_conductivity_gives_the_closed_form_at_third_order():
    points, errors = np.random.default_rng(0).uniform(-0.39, 0.39, (500, 2)), []
    expected = np.log((1 + 5 * (points**2).sum(axis=1)) / (1 + 5 * RADIUS**2)) / 20
    for rings in (5, 10):
        mesh = fem.disc(rings, RADIUS)
        (c,) = fem.parameters(mesh, "c")
        errors.append(
            np.linalg.norm(build_model(mesh, 1 + c * mesh.x**2, points)([5.0]) - expected)
        )
    assert np.log2(errors[0] / errors[1]) == pytest.approx(3, abs=0.25)


def test_the_prior_has_every_eigenvalue_below_1000():
    zeros = np.concatenate([np.repeat(special.jn_zeros(n, 8), 1 + (n > 0)) for n in range(20)])
    expected = np.sort(np.pi * zeros**2)
    assert build_laplacian_prior().variances == pytest.approx(
        expected[expected < 1000] ** -1.25, rel=1e-3
    )


def test_the_truth_explains_the_data_down_to_the_noise():
    x = fem.disc(20, RADIUS).geometry.x[:, :2]
    best_coefficients = np.linalg.lstsq(
        build_laplacian_prior().modes(x), np.log((evaluate_true_conductivity(*x.T) - FLOOR) / 0.9)
    )[0]
    posterior = benchmarks.conductivity(2000)
    best_misfit, constant_misfit = (
        -2 * posterior.log_likelihood([best_coefficients, 0 * best_coefficients]) / 2000
    )
    assert best_misfit == pytest.approx(1, abs=0.1)
    assert constant_misfit > 5
