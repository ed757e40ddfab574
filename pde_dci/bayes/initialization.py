"""The initial positions of Markov chains, dispersed around the posterior's modes."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pde_dci import parallel
from pde_dci._types import Array
from pde_dci.bayes.low_rank_gaussian import LowRankGaussian
from pde_dci.bayes.modes import Mode, choose_starting_points, find_modes
from pde_dci.bayes.optimization import LOW_DIMENSION
from pde_dci.bayes.target import Target
from pde_dci.distributions import Gaussian


class Initialization(NamedTuple):
    """The modes, the chains' initial (chains, d) positions, and the potentials there."""

    modes: list[Mode]
    positions: Array
    potentials: Array


def initialize_chains(
    target: Target,
    proposal_target: Target,
    chain_count: int,
    should_find_modes: bool,
    start: ArrayLike | None,
    seed: int,
    comm: parallel.Comm,
) -> Initialization:
    """Assign chains in turn to the modes of `proposal_target`: `target` or a coarse version."""
    if not should_find_modes:
        points = choose_starting_points(proposal_target, seed, comm, start)
        modes = [Mode(LowRankGaussian.from_mean(z), 0.0) for z in points]
    else:
        if proposal_target is not target:
            proposal_target = _remove_bias(target, proposal_target, seed, comm, start)
        modes = find_modes(proposal_target, seed, comm, start, include_ridges=True)

    def initialize_chain(block: slice) -> Array:
        rng = np.random.default_rng([seed, 2, block.start])
        return _draw_position(target, modes[block.start % len(modes)].gaussian, rng)

    positions = np.array(
        parallel.map_blocks(initialize_chain, chain_count, comm, solver_comm=target.solver_comm)
    )
    potentials = target.run_once(partial(target.compute_potential, positions), comm)
    if not np.isfinite(potentials).all():
        target.compute_potential(positions)  # Sets `last_error` on every rank.
        raise target.create_error("where the chains start")
    return Initialization(modes, positions, potentials)


def _remove_bias(
    fine: Target, coarse: Target, seed: int, comm: parallel.Comm, start: ArrayLike | None
) -> Target:
    """The coarse target, corrected by its model's error at its dominant mode.

    Warm-up alone corrects a bias with a few parameters, but not with 40.
    """
    z = find_modes(coarse, seed, comm, start)[0].gaussian.mean[None]
    error = fine.run_once(lambda: fine.compute_outputs(z) - coarse.compute_outputs(z), comm)
    noise = fine.posterior.noise + Gaussian(np.nan_to_num(error), 0)
    return Target(coarse.posterior.changed(noise=noise))


def _draw_position(target: Target, gaussian: LowRankGaussian, rng: np.random.Generator) -> Array:
    """An overdispersed draw, contracted towards the mode until its density is not negligible."""
    mode, d = gaussian.mean, target.dimension
    offset = gaussian.apply_sqrt(rng.standard_normal((1, d))) * (1.5 if d <= LOW_DIMENSION else 1)
    threshold = target.compute_negative_log_posterior(mode[None])[0] + d + 10
    for _ in range(40):
        if target.compute_negative_log_posterior(mode + offset)[0] < threshold:
            return mode + offset[0]
        offset *= 0.6
    return mode
