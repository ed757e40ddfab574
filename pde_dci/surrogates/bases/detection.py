"""Detection of a marginal's family, and the choice of its standard coordinate.

Only quantiles are used, so the result is the same for any library's distribution.
"""

from dataclasses import replace

import numpy as np
from scipy.special import gammainccinv, ndtr

from pde_dci.distributions import Marginal
from pde_dci.surrogates.bases.coordinate import Coordinate


def select_coordinate(
    marginal: Marginal, *, use_normal_score: bool
) -> tuple[str | None, Coordinate]:
    """Return the variable's classical family, or None, and its standard coordinate.

    Args:
        use_normal_score: Whether a variable of no classical family is mapped to a normal one.
    """
    if classical_form := detect_classical_family(marginal):
        return classical_form
    if use_normal_score:
        return "normal", tabulate_normal_score(marginal)
    return None, create_linear_coordinate(marginal)


def detect_classical_family(marginal: Marginal) -> tuple[str, Coordinate] | None:
    """Return "normal" or "uniform" and the coordinate, if one makes it N(0, 1) or U(-1, 1)."""
    z = np.array([-4.0, -2.5, -1.0, -0.3, 0.0, 0.7, 1.0, 2.0, 4.0])
    x = marginal.from_normal_scores(z)
    lower, median, upper = x[[2, 4, 6]]
    low, high = marginal.support
    candidates = []
    if high == np.inf:
        if low == -np.inf:
            candidates.append(("normal", Coordinate(median, (upper - lower) / 2)))
        if (growth := (upper - median) / (median - lower)) > 1 + 1e-6:
            scale = (upper - median) / (growth - 1)
            shift = 0.0 if abs(median - scale) < 1e-9 * scale else median - scale
            candidates.append(("normal", Coordinate(shift, median - shift, "log", np.log(growth))))
    elif low > -np.inf:
        candidates.append(("uniform", Coordinate((low + high) / 2, (high - low) / 2)))
        if low > 0:
            candidates.append(("uniform", Coordinate(0.0, median, "log", np.log(high / low) / 2)))
    for family, coordinate in candidates:
        expected = coordinate.apply_inverse(z if family == "normal" else 2 * ndtr(z) - 1)
        if np.allclose(x, expected, rtol=1e-14, atol=1e-10 * np.abs(x - median)):
            return family, coordinate
    return None


def detect_gamma(marginal: Marginal) -> tuple[float, Coordinate] | None:
    """Return the shape and the coordinate, if one makes the variable standard gamma."""
    from scipy.optimize import brentq

    z = np.array([-1.0, 0.0, 1.0, -2.5, 0.4, 2.0, 4.0])
    x = marginal.from_normal_scores(z)

    def compute_mismatch(shape: float) -> float:
        s = gammainccinv(shape, ndtr(-z[:3]))
        return (s[1] - s[0]) / (s[2] - s[1]) - (x[1] - x[0]) / (x[2] - x[1])

    if marginal.support[1] < np.inf or not compute_mismatch(0.05) < 0 < compute_mismatch(1e4):
        return None
    shape = brentq(compute_mismatch, 0.05, 1e4, xtol=1e-15)
    s = gammainccinv(shape, ndtr(-z))
    scale = (x[2] - x[0]) / (s[2] - s[0])
    coordinate = Coordinate(x[0] - scale * s[0], scale)
    return (shape, coordinate) if np.allclose(coordinate(x), s, 1e-10, 1e-10) else None


def create_linear_coordinate(marginal: Marginal) -> Coordinate:
    """The linear coordinate that maps the central 68% of the probability near (-1, 1)."""
    lower, median, upper = marginal.from_normal_scores([-1.0, 0.0, 1.0])
    return Coordinate(median, (upper - lower) / 2)


def tabulate_normal_score(marginal: Marginal) -> Coordinate:
    """Tabulate Φ⁻¹(F(x)) against a warp of x in which it is smooth and nearly linear."""
    low, high = marginal.support
    linear = create_linear_coordinate(marginal)
    median = linear.shift
    if low > -np.inf:
        warp = Coordinate(low, median - low, "log")
    elif high < np.inf:
        warp = Coordinate(high, median - high, "log", -1.0)
    else:
        warp = replace(linear, warp="asinh")
    z = np.arange(-400, 401) / 50
    x = np.clip(marginal.from_normal_scores(z), low, high)
    knots = warp(x)
    # In the far tails, quantiles overflow or round to the bound, and the table ends.
    steps = np.diff(knots)
    with np.errstate(all="ignore"):
        is_regular = (steps > 0) & (np.abs(np.log(steps / np.roll(steps, 1))) < 0.5)
        is_regular &= np.abs(np.diff(x)) > 1e-12 * np.abs(x[1:])
    irregular_steps = np.flatnonzero(~is_regular & (np.abs(z[1:]) > 3))
    start = irregular_steps[irregular_steps < 400].max(initial=-1) + 1
    stop = irregular_steps[irregular_steps >= 400].min(initial=800) + 1
    return replace(warp, knots=knots[start:stop], scores=z[start:stop])
