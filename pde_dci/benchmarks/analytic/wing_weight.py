"""The weight of a light aircraft's wing: ten parameters, of which five are influential.

Forrester, Sóbester and Keane, Engineering Design via Surrogate Modelling (2008).
"""

import numpy as np
from scipy import stats

import pde_dci as dci
from pde_dci._types import Array

RANGES = {
    "area": (150, 200),  # ft²
    "fuel": (220, 300),  # lb
    "aspect": (6, 10),
    "sweep": (-10, 10),  # degrees
    "pressure": (16, 45),  # lb/ft²
    "taper": (0.5, 1),
    "thickness": (0.08, 0.18),
    "load_factor": (2.5, 6),
    "gross_weight": (1700, 2500),  # lb
    "paint": (0.025, 0.08),  # lb/ft²
}


def wing_weight() -> dci.Problem:
    """Return the weight problem, in pounds, with uniform parameters, observed as N(250, 15²).

    >>> wing_weight().model(np.mean(list(RANGES.values()), axis=1)).round(1).tolist()
    [[267.6]]
    """
    marginals = {name: stats.uniform(low, high - low) for name, (low, high) in RANGES.items()}
    initial = dci.Independent(**marginals)
    return dci.Problem(compute_weight, initial, stats.norm(250, 15), compute_weight)


def compute_weight(parameters: Array) -> Array:
    area, fuel, aspect, sweep, q, taper, thickness, load, gross, paint = np.atleast_2d(parameters).T
    cosine = np.cos(np.radians(sweep))
    shape = (aspect / cosine**2) ** 0.6 * taper**0.04 * (100 * thickness / cosine) ** -0.3
    structure = 0.036 * area**0.758 * fuel**0.0035 * q**0.006 * shape * (load * gross) ** 0.49
    return (structure + area * paint)[:, None]
