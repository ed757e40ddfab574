"""The ratio of the observed density to the predicted one."""

import numpy as np
from numpy.typing import ArrayLike

from pde_dci._types import Array, Mask
from pde_dci._validation import validate_rows
from pde_dci.distributions import Density, DistributionLike, convert_density


def log_ratio(outputs: ArrayLike, observed: DistributionLike, predicted: DistributionLike) -> Array:
    """Evaluate the log ratio of two given densities, with no predictability check.

    Args:
        outputs: (n, k).
        observed: A distribution of the outputs, or any object with a `logpdf`.
        predicted: Likewise.

    Returns:
        ln π_obs(q) - ln π_pred(q), (n,). It is -inf wherever the observed density is zero.

    Raises:
        ValueError: `outputs` is not finite, or a density does not give one value per row.

    >>> from scipy import stats
    >>> log_ratio([0.5, 1.5], stats.uniform(0, 1), stats.uniform(0, 2)).round(3)
    array([0.693,  -inf])
    """
    rows = validate_rows(outputs, "outputs")
    numerator = evaluate_log_density(convert_density(observed), rows, "observed")
    denominator = evaluate_log_density(convert_density(predicted), rows, "predicted")
    result = np.full(len(rows), -np.inf)
    return np.subtract(numerator, denominator, out=result, where=numerator != -np.inf)


def evaluate_log_density(density: Density, points: Array, name: str) -> Array:
    """Return a density's `logpdf` as one float per row."""
    log_densities = np.asarray(density.logpdf(points), dtype=float)
    if log_densities.size != len(points):
        raise ValueError(
            f"The {name} density's logpdf must give one value per row, but gave shape "
            f"{log_densities.shape} for points of shape {points.shape}."
        )
    return log_densities.reshape(len(points))


def apply_ratio(sampling_weights: Array | None, log_ratios: Array) -> tuple[Array, float]:
    """Return weights ∝ sampling_weights · r that sum to 1 (all 0 if r is), and ln E[r]."""
    if sampling_weights is not None and sampling_weights.min() == 0:
        log_ratios = np.where(sampling_weights > 0, log_ratios, -np.inf)
    maximum = log_ratios.max()
    if maximum == -np.inf:
        return np.zeros(len(log_ratios)), -np.inf
    weights = log_ratios - maximum
    np.exp(weights, out=weights)
    weights *= 1 / len(weights) if sampling_weights is None else sampling_weights
    total = weights.sum()
    weights /= total
    return weights, float(maximum + np.log(total))


def compute_log(values: Array) -> Array:
    """Return ln of non-negative values, with no warning for 0."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def require_defined(outputs: Array, is_undefined: Mask) -> None:
    """Raise ValueError if the ratio is undefined at any of the (n, k) outputs."""
    if is_undefined.any():
        raise ValueError(
            f"The ratio is undefined at {is_undefined.sum():,} runs, such as the one with outputs "
            f"{outputs[is_undefined.argmax()].tolist()}. The observed logpdf must not be NaN, and "
            "the predicted density must be positive at every run."
        )
