"""Adaptive choice of the number of modes."""

import math

import numpy as np

from pde_dci import parallel
from pde_dci._errors import Argument, ArgumentError
from pde_dci._limits import MAX_LINEAR_MODES
from pde_dci._types import Array
from pde_dci.linear.box import Box
from pde_dci.linear.inference.boundary import build_corrections, check_boundary
from pde_dci.linear.inference.evidence import maximize_evidence
from pde_dci.linear.inference.hyperprior import MEDIAN_LENGTH, build_hyperprior
from pde_dci.linear.inference.measurements import Measurements
from pde_dci.linear.inference.posteriors import MixturePosterior, build_posterior
from pde_dci.linear.inference.settings import FitSettings
from pde_dci.linear.priors import LENGTHS, NOISE, SCALE
from pde_dci.linear.spectral.chebyshev import compute_coefficients

_INITIAL_MODE_FACTORS = {1: 1, 2: 3, 3: 6}  # By dimension.
_TOTAL_MODE_FACTORS = {1: 2, 2: 4, 3: 3}  # Leading and tail modes, per leading mode.
_NEGLIGIBLE_SNR = 0.1  # The signal-to-noise ratio, in variance, of a mode that can keep its prior.
_AUTOCORRELATION_THRESHOLD = 4.5  # A z-score.
_MISFIT_THRESHOLD = 2.0  # The RMS of uncorrelated residuals, relative to the stated noise.
_EARLY_CHECK_MODE_COUNT = 200  # From here on, check the boundary values before refining.


def fit_adaptively(
    settings: FitSettings, data: Measurements, widths: Array, comm: parallel.Comm
) -> MixturePosterior:
    """Double the modes until the next are below the noise and the residuals are uncorrelated.

    `widths` is (b, d): each batch's box is the domain or, for a local equation, a subdomain.
    """
    equation, prior, dimension = settings.equation, settings.prior, settings.box.dimension
    box = Box(np.zeros(dimension), np.median(widths, axis=0)) if equation.local else settings.box
    sample_counts = data.sample_counts
    sample_count = sample_counts.max() * settings.tempering
    initial_count = math.ceil(max(12, 4.25 * sample_count**0.25) * _INITIAL_MODE_FACTORS[dimension])
    mode_limit = int(np.clip(8 * sample_count, initial_count, MAX_LINEAR_MODES))
    mode_count, lengths, warm_start = initial_count, box.widths, None
    remaining_restarts = 4 if dimension == 1 else 2
    while True:
        modes = prior.modes(equation, box, mode_count * _TOTAL_MODE_FACTORS[dimension], lengths)
        images = equation.solve(modes.evaluate_at_nodes(mode_count), box)
        corrections = (
            images[:0] if equation.local else build_corrections(settings, images.shape[1:])
        )
        series = compute_coefficients(np.concatenate([images, corrections]), dimension)
        extended_statistics = data.compute_statistics(series, comm)
        statistics = extended_statistics.truncate_modes(mode_count)
        start_lengths = MEDIAN_LENGTH * widths * (initial_count / mode_count) ** (1 / dimension)
        hyperprior, start = build_hyperprior(settings, modes, statistics, widths, start_lengths)
        maximum = maximize_evidence(
            statistics, hyperprior, start if warm_start is None else warm_start
        )
        log_parameters, posterior = maximum.log_parameters, maximum.posterior

        log_noise = log_parameters[:, NOISE]
        signals = posterior.prior_std**2 * np.einsum("bjj->bj", statistics.gram)
        snr = signals[:, -mode_count // 8 :].mean(axis=1) / np.exp(2 * log_noise)
        is_converged = np.quantile(snr, 0.9) * 1.5**dimension * settings.tempering < _NEGLIGIBLE_SNR
        chi_square = np.mean(posterior.chi_square / sample_counts)
        # Exact data leave correlated residuals, but far below the noise or at rounding level.
        is_exact = chi_square < 1 and np.all(log_noise < hyperprior.lower[:, NOISE] + 0.01)
        has_misfit = chi_square > _MISFIT_THRESHOLD**2 and sample_counts.min() > 10 * mode_count
        is_correlated = False
        if has_misfit or (is_converged and not is_exact):
            score = data.score_autocorrelation(np.tensordot(posterior.mean, series[:mode_count], 1))
            is_correlated = score * min(1, 2 * chi_square) > _AUTOCORRELATION_THRESHOLD

        # Correlated residuals after convergence mean that fine detail was attributed to noise.
        can_restart = remaining_restarts > 0 and hyperprior.is_free[SCALE:].any()
        should_restart = is_converged and is_correlated and can_restart
        is_final = (is_converged and not should_restart) or mode_count >= mode_limit
        if len(corrections) and (is_final or has_misfit or mode_count >= _EARLY_CHECK_MODE_COUNT):
            check_boundary(
                settings,
                modes,
                corrections,
                extended_statistics,
                hyperprior,
                log_parameters,
                is_final,
            )
        if has_misfit and not is_correlated:
            raise ArgumentError(
                t"The measurements scatter {np.sqrt(chi_square):.2g} times as much as the stated "
                t"noise, so f would be wrong. Set {Argument('noise')} to a standard deviation in "
                t"the units of the values, or omit it to have it estimated."
            )
        if is_final:
            is_resolved = not is_correlated and bool(is_converged or mode_count < MAX_LINEAR_MODES)
            return build_posterior(settings, modes, statistics, widths, maximum, is_resolved)
        mode_count = min(2 * mode_count, mode_limit)
        lengths = np.exp(np.median(log_parameters[:, LENGTHS], axis=0))
        warm_start = None if should_restart else log_parameters
        remaining_restarts -= bool(should_restart)
