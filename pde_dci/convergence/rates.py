"""Rates of convergence, fitted to errors."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from pde_dci._types import Array

_CANDIDATE_RATES = np.geomspace(0.02, 50, 4000)


def sort_levels(levels: Sequence[Any]) -> list[Any]:
    """From coarse to fine: integers ascend, floats (mesh sizes) descend, other labels stay."""
    if all(isinstance(level, Real) for level in levels):
        return sorted(levels, reverse=not all(isinstance(level, Integral) for level in levels))
    return list(levels)


def is_algebraic(levels: Sequence[Any]) -> bool:
    """Whether errors should fall as a power of these levels, rather than geometrically.

    Mesh sizes do, and so do counts that are not evenly spaced, such as 1, 2, 4, 8.
    """
    if not all(isinstance(level, Real) and level > 0 for level in levels):  # type: ignore[operator]
        return False
    return not all(isinstance(level, Integral) for level in levels) or len(set(np.diff(levels))) > 1


def fit_rate(
    levels: Sequence[Any], errors: Sequence[float | None], against_finest: bool = False
) -> float | None:
    """The order p of error ∝ level^∓p or, for evenly spaced levels, the reduction factor per level.

    Args:
        levels: From coarse to fine.
        errors: One per level; None where there is none.
        against_finest: Whether the errors are distances from the last level. The fit then
            models that level's error, since ignoring it overstates the rate.

    >>> round(fit_rate([0.4, 0.2, 0.1], [16e-3, 4e-3, 1e-3]), 6)
    2.0
    """
    values = np.array(errors, float)
    is_power_law = is_algebraic(levels)
    is_numeric = all(isinstance(level, Real) for level in levels)
    steps = (
        np.log(levels) if is_power_law else np.array(levels if is_numeric else range(len(levels)))
    )
    refinement = np.abs(steps - steps[0])
    # Errors at rounding level carry no information about the rate.
    is_usable = values > 1e-13 * np.nanmax(values, initial=0)
    if is_usable.sum() < 2:
        return None
    log_errors = np.log(values[is_usable])
    rate = -np.polyfit(refinement[is_usable], log_errors, 1)[0]
    if against_finest and rate > 0:
        rate = _fit_rate_to_differences(refinement[is_usable], refinement[-1], log_errors)
        if rate == _CANDIDATE_RATES[0]:  # The differences between levels do not decrease.
            return None
    return float(rate if is_power_law else np.exp(rate))


def _fit_rate_to_differences(refinement: Array, finest: float, log_errors: Array) -> float:
    """Fit error = C (exp(-rate × refinement) - exp(-rate × finest)) by grid search."""
    rates = _CANDIDATE_RATES[:, None]
    log_models = -rates * refinement + np.log(-np.expm1(-rates * (finest - refinement)))
    return _CANDIDATE_RATES[np.var(log_errors - log_models, axis=1).argmin()]
