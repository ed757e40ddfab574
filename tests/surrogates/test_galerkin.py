import numpy as np
import pytest
from scipy import linalg, sparse, special, stats

import pde_dci as dci
from pde_dci.surrogates.galerkin import galerkin


def test_legendre_coefficients_of_decay_are_bessel_functions():
    n = np.arange(9)
    expected = (-1) ** n * np.sqrt(2 * n + 1) * special.spherical_in(n, 0.5)
    actual = galerkin([0, -1], 1, 0.5, stats.uniform(-1, 2), 8).coefficients[:, 0]
    assert actual == pytest.approx(expected, abs=1e-11)


def test_hermite_coefficients_of_decay_follow_the_generating_function():
    n = np.arange(13)
    expected = np.exp(0.125) * (-0.5) ** n / np.sqrt(special.factorial(n))
    actual = galerkin([0, -1], 1, 0.5, stats.norm(), 12).coefficients[:, 0]
    assert actual == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("damping", [stats.beta(2, 3, 0.1, 0.4), stats.lognorm(0.3, scale=0.3)])
def test_a_forced_oscillator_converges_to_its_pathwise_solution(damping):
    matrices = np.array([[[0, 1], [0, 0]], [[0, 0], [-1, 0]], [[0, 0], [0, -1]]], float)
    initial = dci.Independent(stiffness=stats.norm(2, 0.1), damping=damping)
    start, forcing = np.array([1.0, 0.0]), np.array([0.0, 0.7])

    def solve_pathwise(sample):
        matrix = np.tensordot([1, *sample], matrices, 1)
        equilibrium = np.linalg.solve(matrix, -forcing)
        return equilibrium + linalg.expm(2 * matrix) @ (start - equilibrium)

    runs = dci.run(dci.pointwise(solve_pathwise), initial, 2000, 0)
    errors = []
    for degree in (2, 4, 6):
        expansion = galerkin(matrices, start, 2, initial, degree, forcing=forcing)
        errors.append(np.linalg.norm(expansion(runs.parameters) - runs.outputs) / np.sqrt(2000))
        assert 0.5 < np.linalg.norm(expansion.error) / errors[-1] < 3
    assert errors[2] < errors[1] / 10 < errors[0] / 100


def test_a_large_sparse_system_with_chosen_outputs():
    n = 800
    second_difference = sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(n, n))
    mode = np.sin(100 * np.pi * np.arange(1, n + 1) / (n + 1))
    rate = 4 * np.sin(50 * np.pi / (n + 1)) ** 2
    expansion = galerkin(
        [0 * second_difference, second_difference], mode, 3, stats.uniform(1, 1), 6,
        outputs=mode / (mode @ mode),
    )  # fmt: skip
    assert expansion([1.3])[0, 0] == pytest.approx(np.exp(-3 * 1.3 * rate))


def test_a_missing_matrix_is_explained():
    with pytest.raises(ValueError, match=r"need 2 matrices of shape \(1, 1\)"):
        galerkin([-1], 1, 0.5, stats.norm(), 3)
