"""Stationary covariances: functions from (..., dim) offsets between points to (...) values."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from pde_dci._limits import MAX_MATERN_SMOOTHNESS
from pde_dci._types import Array
from pde_dci._validation import validate_rows

type Covariance = Callable[[Array], Array]


def exponential(length: ArrayLike, variance: float = 1, *, separable: bool = False) -> Covariance:
    """Return the covariance variance × exp(-r), where r is the distance in units of `length`.

    Args:
        length: One correlation length, or one per axis.
        variance: The covariance at zero offset.
        separable: Whether r is the sum of the distances along the axes.

    Raises:
        ValueError: `length` or `variance` is not positive and finite.

    >>> exponential(0.5)(np.array([[0.3, 0.4]])).round(4).tolist()
    [0.3679]
    """
    return _create_radial_covariance(lambda r: np.exp(-r), length, variance, 1 if separable else 2)


def squared_exponential(length: ArrayLike, variance: float = 1) -> Covariance:
    """Return the covariance variance × exp(-r²/2), where r is the distance in units of `length`.

    Args:
        length: One correlation length, or one per axis.
        variance: The covariance at zero offset.

    Raises:
        ValueError: `length` or `variance` is not positive and finite.

    >>> squared_exponential(0.5)(np.array([[0.3, 0.4]])).round(4).tolist()
    [0.6065]
    """
    return _create_radial_covariance(lambda r: np.exp(-(r**2) / 2), length, variance)


def matern(length: ArrayLike, variance: float = 1, *, smoothness: float = 1.5) -> Covariance:
    """Return the covariance variance × 2^(1 - ν) s^ν K_ν(s) / Γ(ν), with s = √(2ν) r.

    Args:
        length: One correlation length, or one per axis. r is the distance in these units.
        variance: The covariance at zero offset.
        smoothness: ν, at most 30. The field has derivatives of every order below ν.

    Raises:
        ValueError: An argument is not positive and finite, or `smoothness` exceeds 30.

    Reference: Rasmussen and Williams, Gaussian Processes for Machine Learning (2006).

    >>> matern(0.5, smoothness=0.5)(np.array([[0.3, 0.4]])).round(4).tolist()
    [0.3679]
    """
    from scipy.special import gamma, kv

    if not 0 < smoothness <= MAX_MATERN_SMOOTHNESS:
        raise ValueError(
            f"smoothness must be above 0 and at most {MAX_MATERN_SMOOTHNESS}, not {smoothness}. "
            "For a smoother field use squared_exponential."
        )

    def compute_correlation(r: Array) -> Array:
        # K_ν is expensive, so it is evaluated once per distinct distance.
        s, indices = np.unique(np.sqrt(2 * smoothness) * r, return_inverse=True)
        with np.errstate(all="ignore"):
            values = 2 * (s / 2) ** smoothness * kv(smoothness, s) / gamma(smoothness)
        return np.where(np.isfinite(values), values, s < 1)[indices]

    return _create_radial_covariance(compute_correlation, length, variance)


def evaluate_covariance(covariance: Covariance, offsets: Array) -> Array:
    """Evaluate and validate a user's covariance. At least one offset must be near zero."""
    values = np.asarray(covariance(offsets), float)
    if values.shape != offsets.shape[:-1] or not (np.isfinite(values).all() and values.max() > 0):
        raise ValueError(
            "The covariance must map (..., dim) offsets to (...) finite values, and be positive "
            "at zero."
        )
    return values


def _create_radial_covariance(
    correlation: Callable[[Array], Array], length: ArrayLike, variance: float, norm_order: int = 2
) -> Covariance:
    lengths = validate_rows(length, "length").flatten()
    if not (len(lengths) and lengths.min() > 0 and 0 < variance < np.inf):
        raise ValueError(f"length and variance must be positive, not {length!r}, {variance}.")

    def compute_covariance(offsets: Array) -> Array:
        if len(lengths) not in (1, dim := np.shape(offsets)[-1]):
            raise ValueError(f"Give one length, or one for each of {dim} axes, not {len(lengths)}.")
        return variance * correlation(np.linalg.norm(offsets / lengths, norm_order, axis=-1))

    return compute_covariance
