"""The Numba factorisation, against dense solves."""

import numpy as np
import pytest
from scipy import sparse

from pde_dci.fem.errors import SolveError
from pde_dci.fem.linalg.factorization import Factorization
from pde_dci.fem.linalg.multifrontal import MultifrontalFactor
from pde_dci.fem.linalg.multifrontal_policy import MultifrontalPolicy
from pde_dci.fem.linalg.symbolic import factorize_symbolically


def draw_definite_matrix(pattern, rng):
    """Return a random positive definite matrix with a given symmetric pattern."""
    upper = np.triu(pattern * rng.uniform(-1, 1, pattern.shape), 1)
    return upper + upper.T + np.diag(0.1 + abs(upper + upper.T).sum(axis=1))


@pytest.mark.parametrize("density", [0, 0.005, 0.02, 0.1, 1])
@pytest.mark.parametrize("size", [1, 2, 7, 8, 9, 60, 301])
def test_any_pattern_from_diagonal_to_dense(size, density):
    rng = np.random.default_rng(size)
    dense = draw_definite_matrix(rng.random((size, size)) < density, rng)
    matrix, loads = sparse.csr_array(dense), rng.normal(size=(size, 3))
    factor = MultifrontalFactor(matrix, factorize_symbolically(matrix))
    for scale in (1, 1e-30, np.nan, -1, 1e30):
        matrix.data[:] = scale * dense[dense != 0]
        assert factor.factorize_matrix() == (scale > 0)
        if scale > 0:
            assert scale * factor.solve_system(loads) == pytest.approx(
                np.linalg.solve(dense, loads), abs=1e-12
            )


@pytest.mark.parametrize("density", [0, 0.02, 0.1, 1])
@pytest.mark.parametrize("size", [1, 7, 9, 60, 301])
def test_unsymmetric_matrices_and_their_transposes(size, density):
    rng = np.random.default_rng(size)
    dense = draw_definite_matrix(rng.random((size, size)) < density, rng)
    dense *= np.where(np.eye(size), 1, rng.uniform(-1, 1, dense.shape))
    matrix, loads = sparse.csr_array(dense), rng.normal(size=(size, 3))
    numbered = sparse.csr_array((np.arange(matrix.nnz), matrix.indices, matrix.indptr))
    factor = MultifrontalFactor(matrix, factorize_symbolically(matrix), numbered.tocsc().data)
    assert factor.factorize_matrix()
    assert dense @ factor.solve_system(loads) == pytest.approx(loads, abs=1e-12)
    assert dense.T @ factor.solve_system(loads, transpose=True) == pytest.approx(loads, abs=1e-12)


@pytest.mark.parametrize("small_cost", [0, 1000], ids=["multifrontal", "suitesparse"])
@pytest.mark.parametrize("refine", [False, True])
def test_pivoting_is_used_where_needed_and_singularity_is_detected(refine, small_cost):
    rng, size = np.random.default_rng(0), 20
    rows, columns = np.nonzero(np.ones((size, size)))
    policy = MultifrontalPolicy(small_cost)
    factorization = Factorization(rows, columns.astype(np.int32), size, refine, policy=policy)
    for diagonal in np.tile(np.geomspace(1, 1e-14, 15), 6):
        skew, load = rng.normal(size=(size, size)), rng.normal(size=size)
        matrix = skew - skew.T + diagonal * np.eye(size)
        factorization.update_matrix(matrix.ravel())
        assert matrix @ factorization.solve_system(load) == pytest.approx(load, abs=1e-10)
    flows = rng.uniform(size=(size, size))
    with pytest.raises(SolveError, match="singular"):
        factorization.update_matrix((np.diag(flows.sum(axis=1)) - flows).ravel())
        factorization.solve_system(load)


@pytest.mark.parametrize("width", [1, 9, 31, 32, 33, 70])
def test_bands_of_any_width_before_and_after_the_switch_to_multifrontal(width):
    rng, size = np.random.default_rng(width), 100
    pattern = abs(np.subtract.outer(range(size), range(size))) <= width
    rows, columns = np.nonzero(pattern)
    policy = MultifrontalPolicy(small_cost=30)
    factorization = Factorization(rows, columns.astype(np.int32), size, policy=policy)
    for step in range(70):
        matrix, load = draw_definite_matrix(pattern, rng), rng.normal(size=size)
        if step in (27, 67):  # Indefinite, though its diagonal is positive.
            matrix[0, 1] = matrix[1, 0] = 500
        factorization.update_matrix(matrix[rows, columns])
        assert matrix @ factorization.solve_system(load) == pytest.approx(load, abs=1e-11)
        assert policy.small_cost == (30 if step < 30 else 0)


def test_a_batch_of_matrices_with_an_indefinite_one_and_a_singular_one():
    rng, pattern = np.random.default_rng(0), np.ones((12, 12), bool)
    rows, columns = np.nonzero(pattern)
    policy = MultifrontalPolicy(small_cost=0)
    factorization = Factorization(rows, columns.astype(np.int32), 12, policy=policy)
    factorization.is_symmetric = True
    matrices = np.array([draw_definite_matrix(pattern, rng) for _ in range(70)])
    matrices[67, 0, 0] *= -1
    loads = rng.normal(size=(70, 12))
    expected = np.linalg.solve(matrices, loads[..., None])[..., 0]
    factorization.solve_batch(matrices.reshape(70, -1), loads)
    assert loads == pytest.approx(expected, abs=1e-12)
    with pytest.raises(SolveError, match="singular"):
        factorization.solve_batch((np.eye(12) - 1 / 12).reshape(1, -1), loads[:1])
