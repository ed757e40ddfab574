"""Exponential decay at an uncertain rate: section 8.1 of Butler, Wildey and Zhang (2022)."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

import pde_dci as dci
from pde_dci._types import Array
from pde_dci.surrogates.galerkin import galerkin

TIME = 0.5


def decay(basis: str = "legendre", truncate: bool = True) -> dci.Problem:
    """Return Q = y(0.5), where y′ = -λy and y(0) = 1, with stochastic Galerkin approximations.

    Args:
        basis: "legendre" has λ ~ U(-1, 1) and observed Beta(4, 4) on [1, 1.25]. "hermite", whose
            outputs are unbounded, has λ ~ N(0, 1) and observed N(3, 0.5²).
        truncate: Whether the approximate maps are truncations of one Galerkin solution, as in the
            paper's tables, or each solves a separate system, as in its text.

    Raises:
        ValueError: `basis` is neither of these.

    >>> sorted(decay().approximations())
    [1, 2, 3, 4, 5]
    """
    match str(basis).lower():
        case "legendre":
            initial, observed = stats.uniform(-1, 2), stats.beta(4, 4, loc=1, scale=0.25)
            predicted = stats.loguniform(np.exp(-TIME), np.exp(TIME))
        case "hermite":
            initial, observed, predicted = stats.norm(0, 1), stats.norm(3, 0.5), stats.lognorm(TIME)
        case _:
            raise ValueError(f"basis must be 'legendre' or 'hermite', not {basis!r}.")

    def solve_galerkin(degree: int) -> dci.Expansion:
        return galerkin([0, -1], start=1, time=TIME, initial=initial, degree=degree)

    def build_expansions(levels: Sequence[int] = (1, 2, 3, 4, 5)) -> dict[int, dci.Expansion]:
        highest = solve_galerkin(max(levels))
        return {n: highest.truncate(n) if truncate else solve_galerkin(n) for n in levels}

    model = compute_exact_output
    return dci.Problem(
        model, initial, observed, exact=model, approximations=build_expansions, predicted=predicted
    )


def compute_exact_output(parameters: Array) -> Array:
    return np.exp(-TIME * np.asarray(parameters))
