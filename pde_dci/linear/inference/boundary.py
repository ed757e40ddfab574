"""A test of the boundary values against the measurements.

Only a very large v can reconcile a mismatch, and f is then wrong far from the boundary too. The
test repeats the fit with free boundary values, by adding solutions of Lu = 0 to Kv.
"""

from dataclasses import replace

import numpy as np

from pde_dci._types import Array
from pde_dci.linear.inference.conditioning import SufficientStatistics
from pde_dci.linear.inference.evidence import maximize_evidence
from pde_dci.linear.inference.hyperprior import Hyperprior
from pde_dci.linear.inference.settings import FitSettings
from pde_dci.linear.priors import NOISE
from pde_dci.linear.spectral import chebyshev
from pde_dci.linear.spectral.modes import Modes

_CORRECTION_DEGREES = {1: 1, 2: 8, 3: 3}  # Of the polynomials added to the boundary values.
_LOG_BAYES_FACTOR_THRESHOLD = 15.0
_FINAL_INFLATION_THRESHOLD, _EARLY_INFLATION_THRESHOLD = 1.6, 8.0  # Of |v|, at the worst node.
_NOISE_FLOOR = 1e-3  # Relative to u's variation: masks rounding, and errors in g̃ near a jump.


def build_corrections(settings: FitSettings, shape: tuple[int, ...]) -> Array:
    """The solutions of Lu = 0 with polynomial boundary values, as nodal values (k, *shape)."""
    degrees = np.indices(shape).sum(axis=0).ravel()
    indices = np.flatnonzero(degrees <= _CORRECTION_DEGREES[len(shape)])
    series = (indices[:, None] == np.arange(len(degrees))).reshape(-1, *shape)
    matrices = [chebyshev.build_synthesis_matrix(size, size) for size in shape]
    return settings.equation.extend(chebyshev.transform_axes(series, matrices), settings.box)


def check_boundary(
    settings: FitSettings,
    modes: Modes,
    corrections: Array,
    statistics: SufficientStatistics,
    hyperprior: Hyperprior,
    log_parameters: Array,
    is_final: bool,
) -> None:
    """Raise ValueError if the corrections give a much higher evidence and a much smaller v.

    They are the last modes of `statistics`. The evidence alone would also reject a thin boundary
    layer that is fitted almost correctly. Until `is_final`, more modes may resolve such a layer,
    so the threshold is higher.
    """
    equation, box, shape = settings.equation, settings.box, corrections.shape[1:]
    mode_count = statistics.mode_count - len(corrections)
    lift_std = equation.extend(equation.given(box, shape), box).std()
    variation = lift_std + np.sqrt(statistics.sum_of_squares / statistics.sample_counts)
    floor = np.full_like(log_parameters, -np.inf)
    floor[:, NOISE] = np.log(_NOISE_FLOOR * variation + 1e-300)
    lower, upper, start = np.maximum([hyperprior.lower, hyperprior.upper, log_parameters], floor)
    hyperprior = replace(hyperprior, lower=lower, upper=upper)
    fixed = maximize_evidence(statistics.truncate_modes(mode_count), hyperprior, start)
    extended = _extend_hyperprior(hyperprior, fixed.log_parameters, len(corrections))
    free = maximize_evidence(statistics, *extended)
    is_significant = free.objective - fixed.objective > _LOG_BAYES_FACTOR_THRESHOLD
    if not is_significant.any():
        return
    fixed_v, free_v = (
        np.abs(modes.sum_at_nodes(maximum.posterior.mean[:, :mode_count])).reshape(len(start), -1)
        for maximum in (fixed, free)
    )
    v_ratios = (fixed_v / (free_v + free_v.mean(axis=1, keepdims=True) + 1e-300)).max(axis=1)
    # With a small sample the noise absorbs the mismatch instead, which biases f less.
    log_noise_ratios = fixed.log_parameters[:, NOISE] - free.log_parameters[:, NOISE]
    inflation = is_significant * v_ratios * np.exp(log_noise_ratios / 4)
    if inflation.max() > (_FINAL_INFLATION_THRESHOLD if is_final else _EARLY_INFLATION_THRESHOLD):
        weights = free.posterior.mean[inflation.argmax(), mode_count:]
        offsets = np.tensordot(weights, corrections, 1).ravel()
        # Among ties, as for Volterra's constant correction, the first node is the prescribed one.
        index = np.argmax(np.abs(offsets) > (1 - 1e-6) * np.abs(offsets).max())
        location = box.grid([chebyshev.compute_nodes(size) for size in shape])[index]
        raise ValueError(
            "The measurements contradict the given boundary or initial values, so f would be "
            f"wrong: near ({', '.join(f'{x:.3g}' for x in location)}) they put u about "
            f"{abs(offsets[index]):.2g} {'higher' if offsets[index] > 0 else 'lower'}. Check those "
            f"values, their units, the order of the coordinates and the domain, {box}. If u has a "
            "boundary layer there, measure nearer to the boundary."
        )


def _extend_hyperprior(
    hyperprior: Hyperprior, start: Array, correction_count: int
) -> tuple[Hyperprior, Array]:
    """Append one hyperparameter to both: the log standard deviation of the corrections."""

    def compute_log_variances(log_parameters: Array) -> Array:
        for_modes = hyperprior.compute_log_variances(log_parameters[..., :-1])
        for_corrections = np.repeat(2 * log_parameters[..., -1:], correction_count, axis=-1)
        return np.concatenate([for_modes, for_corrections], axis=-1)

    log_noise = start[:, [NOISE]]
    extended = Hyperprior(
        compute_log_variances,
        is_free=np.append(hyperprior.is_free, True),
        lower=np.hstack([hyperprior.lower, log_noise]),
        upper=np.hstack([hyperprior.upper, log_noise + 12]),
        mean=np.hstack([hyperprior.mean, log_noise]),
        precision=np.pad(hyperprior.precision, (0, 1)),
        scaled_modes=hyperprior.scaled_modes,
    )
    return extended, np.hstack([start, log_noise])
