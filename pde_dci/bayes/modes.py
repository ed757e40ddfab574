"""A multistart search for the modes of a posterior, each with a Gaussian approximation."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from pde_dci import parallel
from pde_dci._limits import MAX_MODE_SEARCH_STARTS
from pde_dci._types import Array
from pde_dci._validation import validate_integer, validate_rows
from pde_dci.bayes.low_rank_gaussian import LowRankGaussian
from pde_dci.bayes.optimization import (
    LOW_DIMENSION,
    choose_batch_size,
    fit_gaussian,
    maximize_by_newton,
    maximize_posterior,
)
from pde_dci.bayes.target import Target

_NEGLIGIBLE_LOG_MASS = 15.0  # Below that of the dominant mode.


class Mode(NamedTuple):
    gaussian: LowRankGaussian
    log_mass: float


def find_modes(
    target: Target,
    seed: int,
    comm: parallel.Comm,
    start: ArrayLike | None,
    include_ridges: bool = False,
) -> list[Mode]:
    """Return the distinct local maxima, in order of decreasing mass.

    With `include_ridges`, the points at which searches first reached a curved ridge are appended.
    """
    starts = choose_starting_points(target, seed, comm, start)
    include_ridges = include_ridges and 1 < target.dimension <= LOW_DIMENSION

    def search_block(block: slice) -> Array:
        points = starts[block]
        if include_ridges:  # A prior mean beyond the start keeps the search near a ridge's ends.
            points = maximize_by_newton(target, points, 0.1, prior_shift=1.7)
        return np.array([maximize_posterior(target, points), points])

    with np.errstate(all="ignore"):
        blocks = parallel.map_blocks(
            search_block,
            len(starts),
            comm,
            get_block_size=partial(choose_batch_size, target),
            solver_comm=target.solver_comm,
            label="Modes",
        )
        maxima, ridge_points = np.hstack(blocks)
        modes = _add_modes(target, maxima, [], comm)
        return _add_modes(target, ridge_points, modes, comm) if include_ridges else modes


def choose_starting_points(
    target: Target, seed: int, comm: parallel.Comm, start: ArrayLike | None
) -> Array:
    """Return (m, d) points of positive density: `start`, or a Latin hypercube of the prior."""
    d = target.dimension
    if start is not None:
        rows = validate_rows(start, "start", d)
        validate_integer(len(rows), "The number of starts", maximum=MAX_MODE_SEARCH_STARTS)
        points = target.whitening.to_standard(rows)
        is_supported = np.all(target.posterior.prior.logpdf(rows) > -np.inf)
        evaluate_starts = partial(target.compute_negative_log_posterior, points)
        if not (is_supported and target.run_once(evaluate_starts, comm).max() < np.inf):
            raise ValueError("Every start must be in the prior's support, where the model works.")
        return points
    start_count = 16 if d <= LOW_DIMENSION else 4
    strata = np.random.default_rng([seed, 1]).random((start_count, d)).argsort(axis=0)

    def draw_block(block: slice) -> list[Array | None]:
        rngs = [np.random.default_rng([seed, 0, index]) for index in range(start_count)[block]]
        points = ndtri((strata[block] + [rng.random(d) for rng in rngs]) / start_count)
        is_valid = target.compute_negative_log_posterior(points) < np.inf
        return [
            z if is_valid[i] else _resample_start(target, rngs[i]) for i, z in enumerate(points)
        ]

    with np.errstate(all="ignore"):
        blocks = parallel.map_blocks(
            draw_block,
            start_count,
            comm,
            get_block_size=lambda: start_count,
            solver_comm=target.solver_comm,
        )
        if not (starts := [point for block in blocks for point in block if point is not None]):
            draw_block(slice(1))  # Sets `last_error` on every rank.
            raise target.create_error("at every draw from the prior")
    return np.array(starts)


def _resample_start(target: Target, rng: np.random.Generator) -> Array | None:
    for size in (4, 16, 64):
        z = target.whitening.to_standard(target.posterior.prior.sample(size, rng).reshape(size, -1))
        if (is_valid := target.compute_negative_log_posterior(z) < np.inf).any():
            return z[is_valid.argmax()]
    return None


def _add_modes(target: Target, points: Array, modes: list[Mode], comm: parallel.Comm) -> list[Mode]:
    """`modes`, followed by one for each point of significant mass that no earlier mode covers."""
    objectives = target.run_once(partial(target.compute_negative_log_posterior, points), comm)

    def is_covered(index: int, mode: Mode) -> bool:
        gaussian = mode.gaussian
        distance = np.linalg.norm(gaussian.apply_inverse_sqrt(points[index, None] - gaussian.mean))
        predicted_objective = gaussian.log_volume - mode.log_mass + distance**2 / 2
        return bool(predicted_objective < objectives[index] + 2 if modes else distance < 2)

    new_modes: list[Mode] = []
    # Rounding gives modes of equal density an order that does not depend on the last digits.
    for index in np.argsort(np.round(objectives - objectives.min(), 2), kind="stable"):
        is_significant = objectives[index] < objectives.min() + 3 * _NEGLIGIBLE_LOG_MASS
        if is_significant and not any(is_covered(index, mode) for mode in modes + new_modes):
            gaussian = target.run_once(partial(fit_gaussian, target, points[index]), comm)
            new_modes.append(Mode(gaussian, gaussian.log_volume - objectives[index]))
    max_log_mass = max(mode.log_mass for mode in modes + new_modes)
    new_modes = [mode for mode in new_modes if mode.log_mass > max_log_mass - _NEGLIGIBLE_LOG_MASS]
    return modes + sorted(new_modes, key=lambda mode: round(max_log_mass - mode.log_mass, 2))
