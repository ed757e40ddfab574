"""The posterior of v's weights for a group of batches, after the modes have been chosen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pde_dci._errors import Argument, ArgumentError
from pde_dci._types import Array
from pde_dci.linear.inference.conditioning import (
    SufficientStatistics,
    WeightPosterior,
    compute_weight_posterior,
)
from pde_dci.linear.inference.evidence import EvidenceMaximum, maximize_evidence
from pde_dci.linear.inference.hyperprior import SMOOTHNESS_RANGE, Hyperprior, build_hyperprior
from pde_dci.linear.inference.settings import FitSettings
from pde_dci.linear.priors import LENGTHS, NOISE, SMOOTHNESS
from pde_dci.linear.spectral.modes import Modes

_TAPER_PRIOR_ODDS = 0.1


@dataclass(frozen=True, eq=False)
class MixturePosterior:
    """A Gaussian mixture for each of b batches. Only a hierarchical prior has several components.

    The leading modes are conditioned on the data. The tail modes keep their prior, which widens
    the bands.
    """

    modes: Modes
    mean: Array  # (b, leading modes).
    components: Sequence[WeightPosterior]
    probabilities: Array  # (components, b).
    tail_std: Array  # (components, b, tail modes).
    log_parameters: Array  # (b, 3 + d), the most probable hyperparameters.
    reduced_chi_square: Array  # (b,), the mean squared residual in units of the noise.
    is_resolved: bool  # Whether the leading modes suffice for the data.

    @property
    def batch_count(self) -> int:
        return len(self.mean)

    def draw_perturbations(self, draw_count: int, rng: np.random.Generator) -> Array:
        """Draws minus their mean, as (b, draw_count, modes)."""
        leading_count = self.mean.shape[1]
        normal = rng.standard_normal((self.batch_count, draw_count, len(self.modes)))
        thresholds = self.probabilities.cumsum(axis=0)[:-1, :, None]
        labels = (rng.random((self.batch_count, draw_count)) > thresholds).sum(axis=0)
        mixture_mean = _compute_mixture_mean(self.probabilities, self.components)
        draws = np.empty_like(normal)
        for label in np.unique(labels):
            component = self.components[label]
            whitened = normal[..., :leading_count] @ component.covariance_root
            leading = component.prior_std[:, None] * whitened
            leading += (component.mean - mixture_mean)[:, None]
            tail = self.tail_std[label][:, None] * normal[..., leading_count:]
            np.copyto(draws, np.dstack([leading, tail]), where=(labels == label)[..., None])
        return draws


def build_posterior(
    settings: FitSettings,
    modes: Modes,
    statistics: SufficientStatistics,
    widths: Array,
    maximum: EvidenceMaximum,
    is_resolved: bool,
) -> MixturePosterior:
    """Complete the posterior at `maximum`, for batches whose boxes have (b, d) `widths`."""
    prior, mode_count = settings.prior, statistics.mode_count
    lengths = np.exp(maximum.log_parameters[:, LENGTHS])
    hyperprior, _ = build_hyperprior(settings, modes, statistics, widths, lengths)
    maxima = [maximum]
    if settings.smoothness == "hierarchical":
        maxima = _profile_smoothness(statistics, hyperprior, maximum)
    objectives = np.array([item.objective for item in maxima])
    if not np.isfinite(objectives.max(axis=0)).all():
        raise ArgumentError(t"{Argument('noise')} is too small for the prior's scale. Increase it.")

    log_tempering, components, tail_std = np.log(settings.tempering), [], []
    for log_parameters, component, _, _ in maxima:
        if log_tempering:
            tempered = hyperprior.compute_log_variances(log_parameters) + log_tempering
            component = compute_weight_posterior(statistics, tempered, log_parameters[:, NOISE])
        components.append(component)
        log_variances = prior.log_variances(modes, len(modes), widths, log_parameters)
        tail_std.append(_compute_tail_std(log_variances + log_tempering, mode_count))
    probabilities = _compute_softmax(objectives)
    mean = _compute_mixture_mean(probabilities, components)

    # Tapering costs a second fit, and helps only where v is a derivative of the data.
    if not (log_tempering or settings.equation.local) and (taper := prior.faded(modes, mode_count)):
        tapered_mean, probability = _fit_tapered_prior(
            settings, *taper, statistics, widths, maximum
        )
        mean += probability[:, None] * (tapered_mean - mean)
    return MixturePosterior(
        modes,
        mean,
        components,
        probabilities,
        np.array(tail_std),
        maximum.log_parameters,
        maximum.posterior.chi_square / statistics.sample_counts,
        is_resolved,
    )


def _compute_softmax(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max(axis=0))
    return weights / weights.sum(axis=0)


def _compute_mixture_mean(probabilities: Array, components: Sequence[WeightPosterior]) -> Array:
    return np.einsum("cb,cbj->bj", probabilities, [component.mean for component in components])


def _fit_tapered_prior(
    settings: FitSettings,
    modes: Modes,
    matrix: Array,
    statistics: SufficientStatistics,
    widths: Array,
    untapered: EvidenceMaximum,
) -> tuple[Array, Array]:
    """The mean under the tapered prior, and the posterior probability of that prior.

    Its covariance is unused: it is too narrow for a nearly tapered v, whose evidence is as high.
    """
    gram, projections = matrix.T @ statistics.gram @ matrix, statistics.projections @ matrix
    statistics = replace(statistics, gram=gram, projections=projections)
    lengths = np.exp(untapered.log_parameters[:, LENGTHS])
    hyperprior, _ = build_hyperprior(settings, modes, statistics, widths, lengths)
    tapered = maximize_evidence(statistics, hyperprior, untapered.log_parameters)
    log_weights = np.array([untapered.objective, tapered.objective + np.log(_TAPER_PRIOR_ODDS)])
    return np.nan_to_num(tapered.posterior.mean @ matrix.T), _compute_softmax(log_weights)[1]


def _profile_smoothness(
    statistics: SufficientStatistics, hyperprior: Hyperprior, maximum: EvidenceMaximum
) -> list[EvidenceMaximum]:
    """Maximise over the other hyperparameters, on a grid across the log smoothness's posterior."""
    free = np.flatnonzero(hyperprior.is_free)
    information = maximum.information[:, free[:, None], free] + 1e-6 * np.eye(len(free))
    index = free.tolist().index(SMOOTHNESS)
    radius = 3.5 * np.sqrt(np.abs(np.linalg.inv(information)[:, index, index]))
    interval = maximum.log_parameters[:, SMOOTHNESS] + [-radius, radius]
    lower, upper = np.clip(interval, *np.log(SMOOTHNESS_RANGE))
    is_free = hyperprior.is_free.copy()
    is_free[SMOOTHNESS] = False
    maxima = []
    for log_smoothness in np.linspace(lower, upper, 11):
        start = maximum.log_parameters.copy()
        start[:, SMOOTHNESS] = log_smoothness
        maximum = maximize_evidence(statistics, replace(hyperprior, is_free=is_free), start)
        maxima.append(maximum)
    return maxima


def _compute_tail_std(log_variances: Array, leading_count: int) -> Array:
    """The tail modes' standard deviations, inflated to account for the truncated modes too."""
    variances = np.exp(log_variances[:, leading_count:])
    middle = math.isqrt(leading_count * log_variances.shape[1]) - leading_count
    inner, outer = variances[:, :middle].sum(axis=1), variances[:, middle:].sum(axis=1)
    ratio = np.minimum(outer / (inner + 1e-300), 0.85)  # Of a geometric series.
    return np.sqrt(variances / (1 - ratio[:, None] ** 2))
