"""The g-function of Saltelli and Sobol (1995): a kink per parameter, and known sensitivities."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

import pde_dci as dci
from pde_dci._limits import MAX_SOBOL_G_PARAMETERS
from pde_dci._types import Array
from pde_dci._validation import validate_integer


def sobol_g(a: Sequence[float] = (0.0, 1.0, 4.5, 9.0)) -> dci.Problem:
    """Return Q = Π (|4λ_i - 2| + a_i) / (1 + a_i), with each λ uniform on [0, 1].

    With v_i = 1 / (3 (1 + a_i)²), the variance is Π (1 + v_i) - 1, and v_i is the main effect of
    λ_i. The observed distribution is N(1, 0.2²). The approximate maps are linear splines, by nodes
    per parameter; an odd number puts one on each kink, and is exact.

    Raises:
        ValueError: `a` is empty or too long, or has a negative or non-finite entry.

    >>> sobol_g([0, 1]).model(np.array([[0.0, 0.5]])).tolist()
    [[1.0]]
    """
    damping = np.atleast_1d(np.asarray(a, float))
    if damping.ndim > 1 or not (np.isfinite(damping) & (damping >= 0)).all():
        raise ValueError(f"a must have one finite, non-negative number per parameter, not {a!r}.")
    validate_integer(len(damping), "The length of a", maximum=MAX_SOBOL_G_PARAMETERS)
    initial = [stats.uniform()] * len(damping)

    def compute_output(parameters: Array) -> Array:
        factors = (np.abs(4 * np.atleast_2d(parameters) - 2) + damping) / (1 + damping)
        return factors.prod(axis=1, keepdims=True)

    def build_splines(points: Sequence[int] = (4, 8, 12, 20)) -> dict[int, dci.Model]:
        return {n: dci.spline(compute_output, initial, n) for n in sorted(points, reverse=True)}

    return dci.Problem(
        compute_output, initial, stats.norm(1, 0.2), compute_output, approximations=build_splines
    )
