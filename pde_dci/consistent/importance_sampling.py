"""Quadrature rules for an observed density, by adaptive importance sampling.

A mixture is fitted to the weighted points and proposes the next ones (Cappé, Douc, Guillin, Marin
and Robert, Stat. Comput. 18, 2008). The search starts at the runs and may leave them. Its weights
are not normalised, so they fall short of 1 by the probability that it did not find.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from pde_dci._types import Array
from pde_dci._validation import make_readonly
from pde_dci._weighted import compute_effective_size
from pde_dci.densities.mixture import Mixture, fit_mixture

_MAX_ITERATIONS = 12
_PROPOSAL_SCALES = {1.1: 0.85, 2.5: 0.12, 10.0: 0.03}


@lru_cache(maxsize=4)
def generate_uniform_points(point_count: int, dimension: int) -> Array:
    """Return low-discrepancy points of the open unit cube, the same on every call and rank."""
    if dimension == 1:
        return make_readonly((np.arange(point_count)[:, None] + 0.5) / point_count)
    from scipy.stats import qmc

    return make_readonly(qmc.Sobol(dimension, rng=0).random(point_count) + 2.0**-31)


def sample_adaptively(logpdf: Callable[[Array], Array], outputs: Array) -> tuple[Array, Array]:
    """Return (m, k) points and their (m,) probabilities, for a density near (n, k) outputs."""
    dimension = outputs.shape[1]
    mixture, efficiency = fit_mixture(outputs, np.ones(len(outputs))), 0.0
    for iteration in range(_MAX_ITERATIONS):
        proposal = mixture.add_scaled_copies(_PROPOSAL_SCALES)
        points, log_weights = _sample_proposal(logpdf, proposal, 2**13 if iteration else 2**16)
        if len(points) <= dimension:
            break
        previous, efficiency = efficiency, _compute_ess(log_weights) / 2**13 * bool(iteration)
        if efficiency > 0.6 or 0.1 < efficiency < 1.15 * previous:
            break
        # Tempering keeps enough effective points to move towards a narrow mode.
        while _compute_ess(log_weights) < min(20 * dimension, len(points) / 2):
            log_weights = log_weights / 2
        mixture = fit_mixture(points, np.exp(log_weights - log_weights.max()), penalty=1)

    points, log_weights = _sample_proposal(logpdf, proposal, 2**15 if efficiency > 0.4 else 2**17)
    weights = np.exp(log_weights)
    total = weights.sum()
    if total > 1.1 and _compute_ess(log_weights) > 100:
        raise ValueError(
            f"The observed density integrates to about {total:.3g}, not 1. Its logpdf must include "
            "the normalising constant."
        )
    is_retained = weights > 1e-12 * total
    return points[is_retained], weights[is_retained] / max(total, 1)


def refine_draws(logpdf: Callable[[Array], Array], draws: Array) -> tuple[Array, Array] | None:
    """Replace random draws by weighted low-discrepancy points, if those find all the mass."""
    proposal = fit_mixture(draws, np.ones(len(draws))).add_scaled_copies({1.1: 0.9, 2.5: 0.1})
    points, log_weights = _sample_proposal(logpdf, proposal, 2**15)
    weights = np.exp(log_weights)
    if abs(weights.sum() - 1) > 0.003 or weights.max() > 5e-4:
        return None
    return points, weights / weights.sum()


def _sample_proposal(
    logpdf: Callable[[Array], Array], proposal: Mixture, point_count: int
) -> tuple[Array, Array]:
    """Return points of the proposal, and the logs of their importance weights."""
    uniform = generate_uniform_points(point_count, len(proposal.centre) + 1)
    points = proposal.transform_uniform(uniform)
    with np.errstate(all="ignore"):  # Far from the runs, a user's formula may be undefined.
        log_weights = logpdf(points) - proposal.logpdf(points) - np.log(point_count)
    is_finite = np.isfinite(log_weights)
    return points[is_finite], log_weights[is_finite].clip(max=100)


def _compute_ess(log_weights: Array) -> float:
    return compute_effective_size(np.exp(log_weights - log_weights.max()))
