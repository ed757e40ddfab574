from types import SimpleNamespace

import numpy as np
from scipy import sparse

from pde_dci.consistent.balancing import solve_balancing


def test_a_nan_objective_leaves_the_coefficients_at_zero():
    basis = SimpleNamespace(means=np.array([np.nan, 0.5]), moment_count=2, knots=[])
    features = sparse.csr_array(np.random.default_rng(0).normal(size=(100, 2)))
    (coefficients,) = solve_balancing(features, np.full(100, 0.01), [basis], [0.01], [0.01])
    assert coefficients.tolist() == [0, 0]
