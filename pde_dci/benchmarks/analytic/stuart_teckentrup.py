"""The posterior of the bounded modes of a one-dimensional permeability.

After Stuart and Teckentrup, "Posterior consistency for Gaussian process approximations of Bayesian
posterior distributions", Mathematics of Computation (2018).
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

import pde_dci as dci
from pde_dci._limits import MAX_STUART_TECKENTRUP_CELLS, MAX_STUART_TECKENTRUP_MODES
from pde_dci._types import Array
from pde_dci._validation import require_positive, validate_integer

POINTS = np.arange(1, 16) / 16


def stuart_teckentrup(modes: int = 2, cells: int = 128, noise: float = 0.1) -> dci.Posterior:
    """Return the posterior of u, uniform on [-1, 1]^modes, from 15 equally spaced pressures.

    Args:
        modes: The number of sine modes of the permeability.
        cells: The number of linear elements. The data come from 1,024, at u_j = 0.6 cos 2j.
        noise: The standard deviation of each measurement.

    Raises:
        ValueError: A count is not an integer within its limits, or `noise` is not positive.

    >>> stuart_teckentrup().model([[0, 0]])[0, 7].round(9).item()
    12.5
    """
    modes = validate_integer(modes, "modes", maximum=MAX_STUART_TECKENTRUP_MODES)
    require_positive(noise, "noise", "a positive standard deviation")
    truth = 0.6 * np.cos(2 * np.arange(1, modes + 1))
    data = build_model(1024)(truth[None])[0] + noise * np.random.RandomState(0).standard_normal(15)
    prior = dci.Independent(**{f"u{j + 1}": stats.uniform(-1, 2) for j in range(modes)})
    return dci.Posterior(build_model(cells), prior, data, noise)


def build_model(cells: int, points: ArrayLike = POINTS) -> dci.Model:
    """-(k p′)′ = 1 with p(0) = p(1) = 0, where k = 1/100 + Σ u_j sin(2πjx) / (200 (modes + 1))."""
    cells = validate_integer(cells, "cells", minimum=2, maximum=MAX_STUART_TECKENTRUP_CELLS)
    x = (np.arange(cells) + 0.5) / cells
    integration_weights = np.clip(np.subtract.outer(points, x).T + 0.5 / cells, 0, 1 / cells)

    def compute_pressures(parameters: Array) -> Array:
        u = np.atleast_2d(parameters)
        sines = np.sin(2 * np.pi * np.outer(np.arange(1, u.shape[1] + 1), x))
        resistance = 1 / (1 / 100 + u @ sines / (200 * (u.shape[1] + 1)))
        # k p′ = c - x in each element, and p(1) = 0 determines c.
        c = resistance @ x / resistance.sum(axis=1)
        return (c[:, None] - x) * resistance @ integration_weights

    return compute_pressures
