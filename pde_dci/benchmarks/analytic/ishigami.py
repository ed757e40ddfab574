"""The function of Ishigami and Homma (1990), whose third parameter acts only by interaction."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

import pde_dci as dci
from pde_dci._types import Array
from pde_dci.surrogates import sequence


def ishigami(a: float = 7.0, b: float = 0.1) -> dci.Problem:
    """Return Q = sin λ1 + a sin² λ2 + b λ3⁴ sin λ1, with each λ uniform on [-π, π].

    The variance has three parts: (1 + bπ⁴/5)²/2 from λ1, a²/8 from λ2, and 8b²π⁸/225 from λ1 with
    λ3. The observed distribution is N(5, 1), and the approximate maps are polynomial chaos.

    Raises:
        ValueError: `a` or `b` is not finite.

    >>> ishigami().model(np.array([[np.pi / 2, np.pi / 2, 0.0]])).tolist()
    [[8.0]]
    """
    if not np.isfinite([a, b]).all():
        raise ValueError(f"a and b must be finite, not {a} and {b}.")
    initial = [stats.uniform(-np.pi, 2 * np.pi)] * 3

    def compute_output(parameters: Array) -> Array:
        x, y, z = np.atleast_2d(parameters).T
        return (np.sin(x) * (1 + b * z**4) + a * np.sin(y) ** 2)[:, None]

    def build_expansions(degrees: Sequence[int] = (4, 6, 8, 10, 12)) -> Mapping[int, dci.Model]:
        return sequence("chaos", compute_output, initial, degrees, points=max(degrees) + 4)

    return dci.Problem(
        compute_output, initial, stats.norm(5, 1), compute_output, approximations=build_expansions
    )
