"""Q = λ⁵, whose push-forward is singular: section 7 of Butler, Wildey and Zhang (2022)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

import pde_dci as dci
from pde_dci._limits import MAX_QUINTIC_KNOTS
from pde_dci._types import Array
from pde_dci._validation import validate_integer

OBSERVED_MEANS = {"I": 0.5, "II": 0.25, "III": 1.0}


def quintic(case: str | int = "I") -> dci.Problem:
    """Return Q = λ⁵ with λ ~ U(-1, 1). The approximate maps are piecewise linear.

    Args:
        case: "I", "II" or "III" (or 1, 2, 3): observed N(μ, 0.1²) with μ = 0.5, 0.25 or 1. Case II
            lies near the singularity, and half of case III lies above the largest output.

    Raises:
        ValueError: `case` is none of these.

    >>> quintic().predicted.pdf([1.0]).round(3)
    array([0.1])
    """
    name = {"1": "I", "2": "II", "3": "III"}.get(str(case), str(case).upper())
    if name not in OBSERVED_MEANS:
        raise ValueError(f"case must be I, II or III, not {case!r}.")
    return dci.Problem(
        compute_exact_output,
        initial=stats.uniform(-1, 2),
        observed=stats.norm(OBSERVED_MEANS[name], 0.1),
        exact=compute_exact_output,
        approximations=build_splines,
        predicted=ExactPushForward(),
        predictable=name != "III",
    )


def compute_exact_output(parameters: Array) -> Array:
    squares = np.square(parameters)  # np.power(parameters, 5) is many times slower.
    return squares * squares * parameters


def build_splines(levels: Sequence[int] = (1, 2, 4, 8, 16)) -> dict[int, dci.Model]:
    """The piecewise-linear interpolants, by their number of equally spaced interior knots."""

    def build_spline(level: int) -> dci.Model:
        interior_count = validate_integer(level, "A level", minimum=0, maximum=MAX_QUINTIC_KNOTS)
        knots = np.linspace(-1, 1, interior_count + 2)
        values = compute_exact_output(knots)
        return lambda parameters: np.asarray(np.interp(parameters, knots, values))

    return {level: build_spline(level) for level in levels}


class ExactPushForward:
    """The distribution of Q, with density |q|^(-4/5) / 10 on [-1, 1]."""

    def logpdf(self, points: ArrayLike) -> Array:
        magnitudes = np.abs(np.ravel(points))
        with np.errstate(divide="ignore"):
            return np.where(magnitudes <= 1, -0.8 * np.log(magnitudes) - np.log(10), -np.inf)

    def pdf(self, points: ArrayLike) -> Array:
        return np.exp(self.logpdf(points))

    def cdf(self, points: ArrayLike) -> Array:
        q = np.clip(np.ravel(points), -1, 1)
        return (1 + np.sign(q) * np.abs(q) ** 0.2) / 2
