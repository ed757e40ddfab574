"""Water flow through a borehole between two aquifers: eight parameters of very different scales.

Harper and Gupta, report BMI/ONWI-516, Battelle Memorial Institute (1983).
"""

import numpy as np
from scipy import stats

import pde_dci as dci
from pde_dci._types import Array

RANGES = {
    "radius": (0.05, 0.15),  # m
    "reach": (100, 50_000),  # m, the radius of influence
    "upper_transmissivity": (63_070, 115_600),  # m²/year
    "upper_head": (990, 1110),  # m
    "lower_transmissivity": (63.1, 116),  # m²/year
    "lower_head": (700, 820),  # m
    "length": (1120, 1680),  # m
    "conductivity": (9855, 12_045),  # m/year
}


def borehole(radii: str = "uniform") -> dci.Problem:
    """Return the problem for the flow in m³/year, observed as N(80, 10²).

    Args:
        radii: "uniform" makes every parameter uniform on its range. "normal" makes `radius`
            N(0.1, 0.0161812²) and the logarithm of `reach` N(7.71, 1.0056²).

    Raises:
        ValueError: `radii` is neither of these.

    >>> borehole().model(np.mean(list(RANGES.values()), axis=1)).round(2).tolist()
    [[70.87]]
    """
    marginals = {name: stats.uniform(low, high - low) for name, (low, high) in RANGES.items()}
    if radii == "normal":
        marginals["radius"] = stats.norm(0.1, 0.0161812)
        marginals["reach"] = stats.lognorm(1.0056, scale=np.exp(7.71))
    elif radii != "uniform":
        raise ValueError(f"radii must be 'uniform' or 'normal', not {radii!r}.")
    return dci.Problem(compute_flow, dci.Independent(**marginals), stats.norm(80, 10), compute_flow)


def compute_flow(parameters: Array) -> Array:
    r_w, r, t_u, h_u, t_l, h_l, length, k_w = np.atleast_2d(parameters).T
    resistance = np.log(np.abs(r / r_w)) * (1 / t_u + 1 / t_l) + 2 * length / (r_w**2 * k_w)
    return (2 * np.pi * (h_u - h_l) / resistance)[:, None]
