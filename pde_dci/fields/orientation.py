"""A deterministic choice of the signs and rotations that an eigensolver leaves arbitrary."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from pde_dci._types import Array

# Eigenpairs to compute beyond those retained, in case the truncation splits an eigenspace.
EXTRA_MODE_COUNT = 12
_PROBE_COUNT = 1024


def compute_orientation(values: Array, functions: Callable[[Array], Array], bounds: Array) -> Array:
    """Return the (m, m) rotation that gives eigenfunctions their standard signs and directions.

    Nearly equal eigenvalues form a cluster. Its functions are rotated so that fixed pseudorandom
    functionals of them form a triangular matrix with a positive diagonal. The result depends on
    the space that the cluster spans, and not on the solver's basis for it.

    Args:
        values: (m,) eigenvalues, sorted.
        functions: The (n, m) eigenfunctions at (n, dim) points of the box, zero outside the domain.
        bounds: The (dim, 2) box.
    """
    # Unlike a Generator's, this stream is the same in every version of NumPy.
    random_state = np.random.RandomState(0)
    point_values = functions(
        random_state.uniform(bounds[:, 0], bounds[:, 1], (_PROBE_COUNT, len(bounds)))
    )
    functionals = random_state.standard_normal((len(values), len(point_values)))
    # The relative gap after the j-th eigenvalue is typically 1/j.
    tolerance = np.minimum(5e-3, 0.1 / np.arange(1, len(values)))
    is_separated = abs(np.diff(values)) >= tolerance * abs(values[:-1])
    rotation = np.zeros((len(values), len(values)))
    for start, stop in pairwise([0, *np.flatnonzero(is_separated) + 1, len(values)]):
        q, r = np.linalg.qr((functionals[: stop - start] @ point_values[:, start:stop]).T)
        rotation[start:stop, start:stop] = q * np.copysign(1, np.diag(r))
    return rotation
