"""The weak prior on the hyperparameters, and their bounds.

Both are relative to the magnitude of the data and the size of the box, so units do not matter.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pde_dci._types import Array, Mask
from pde_dci.linear.inference.conditioning import SufficientStatistics, WeightPosterior
from pde_dci.linear.inference.settings import FitSettings
from pde_dci.linear.priors import LENGTHS, NOISE, SCALE, SMOOTHNESS
from pde_dci.linear.spectral.modes import Modes

MEDIAN_LENGTH = 0.3  # Relative to a side.
SMOOTHNESS_RANGE = (0.25, 8.0)
_NOISE_FLOOR = 1e-6  # Relative to the data's RMS. Below it, sums of squares are lost to rounding.
_MEDIAN_SMOOTHNESS = 1.5
_SUBDOMAIN_SMOOTHNESS = 1.0  # A subdomain's data barely move this, and a higher value undercovers.


@dataclass(frozen=True, eq=False)
class Hyperprior:
    """A bounded Gaussian on p log hyperparameters, times the prior standard deviation of v.

    That factor keeps the scale, and with it the bands, from collapsing to zero when the data have
    no signal.
    """

    compute_log_variances: Callable[[Array], Array]  # Of the weights: (..., b, p) to (..., b, j).
    is_free: Mask  # (p,).
    lower: Array  # (b, p), as are the next two.
    upper: Array
    mean: Array
    precision: Array  # (p, p).
    scaled_modes: slice  # The modes that contribute to the factor.

    def compute_objective(self, log_parameters: Array, posterior: WeightPosterior) -> Array:
        """The logarithm of evidence × hyperprior, (b,)."""
        offsets = log_parameters - self.mean
        variance = (posterior.prior_std[:, self.scaled_modes] ** 2).sum(axis=1) + 1e-300
        log_prior = (np.log(variance) - (offsets @ self.precision * offsets).sum(axis=1)) / 2
        return np.nan_to_num(posterior.log_evidence + log_prior, nan=-np.inf, neginf=-np.inf)


def build_hyperprior(
    settings: FitSettings,
    modes: Modes,
    statistics: SufficientStatistics,
    widths: Array,
    lengths: Array,
) -> tuple[Hyperprior, Array]:
    """The hyperprior for batches with (b, d) `widths`, and a starting point with these lengths."""
    prior, noise_std, (batch_count, dimension) = settings.prior, settings.noise_std, widths.shape
    mode_norms = np.abs(np.einsum("bjj->bj", statistics.gram)) + 1e-300
    data_norm = np.maximum(
        statistics.sum_of_squares, statistics.sample_counts * (noise_std or 1e-100) ** 2
    )
    flat_log_variances = np.log(1e4 * data_norm[:, None] / mode_norms[:, : prior.flat])

    def compute_log_variances(log_parameters: Array) -> Array:
        values = prior.log_variances(modes, statistics.mode_count, widths, log_parameters)
        values[..., : prior.flat] = flat_log_variances
        return values

    log_rms = np.log(data_norm / statistics.sample_counts) / 2
    is_full_domain = np.isclose(widths / settings.box.widths, 1).all(axis=1)
    mean = np.zeros((batch_count, 3 + dimension))
    mean[:, NOISE] = log_rms
    mean[:, SMOOTHNESS] = np.log(
        np.where(is_full_domain, _MEDIAN_SMOOTHNESS, _SUBDOMAIN_SMOOTHNESS)
    )
    mean[:, LENGTHS] = np.log(MEDIAN_LENGTH * (widths + settings.box.widths) / 2)
    start = mean.copy()
    start[:, LENGTHS] = np.log(lengths)
    is_free = np.array([True, True, prior.has_smoothness, *[prior.has_length] * dimension])
    fixed_values: list[tuple[int | slice, ArrayLike | None]] = [
        (NOISE, noise_std and np.maximum(noise_std, _NOISE_FLOOR * np.exp(log_rms))),
        (SMOOTHNESS, None if isinstance(settings.smoothness, str) else settings.smoothness),
        (SCALE, prior.scale),
        (LENGTHS, prior.fixed_length),
    ]
    for index, value in fixed_values:
        if value is not None:
            is_free[index] = False
            start[:, index] = mean[:, index] = np.log(value)
    if is_free[SCALE]:  # Start where the prior predicts the data's sum of squares.
        expected = (np.exp(compute_log_variances(start)) * mode_norms)[:, prior.flat :].sum(axis=1)
        start[:, SCALE] = mean[:, SCALE] = np.log(data_norm / expected) / 2
    start[:, NOISE] -= is_free[NOISE]
    lower, upper = mean - 7, mean + 4
    lower[:, SCALE], upper[:, SCALE] = mean[:, SCALE] - 20, mean[:, SCALE] + 12
    lower[:, NOISE] = log_rms + np.log(_NOISE_FLOOR)
    lower[:, SMOOTHNESS], upper[:, SMOOTHNESS] = np.log(SMOOTHNESS_RANGE)

    # With uninformative data this favours low smoothness, whose bands are conservative.
    precision = np.zeros((len(is_free), len(is_free)))
    precision[SMOOTHNESS, SMOOTHNESS] = 1 / 0.3**2 if prior.has_length else 1 / 2**2
    precision[LENGTHS, LENGTHS] = np.linalg.inv(1 + 0.5**2 * np.eye(dimension))
    scaled = slice(prior.flat, statistics.mode_count if is_free[SCALE] else 0)
    return Hyperprior(compute_log_variances, is_free, lower, upper, mean, precision, scaled), start
