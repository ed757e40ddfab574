"""Sampling a posterior by Markov chains: initialisation, warm-up and draws."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pde_dci import _progress, parallel
from pde_dci._blocks import split_range
from pde_dci._errors import Argument, ArgumentError
from pde_dci._limits import MAX_CHAINS, MAX_DATA_COUNT, MAX_DRAW_VALUES, MAX_THINNING_STEPS
from pde_dci._types import Seed
from pde_dci._validation import validate_integer
from pde_dci.bayes.initialization import initialize_chains
from pde_dci.bayes.mcmc.chains import Chains
from pde_dci.bayes.mcmc.checkpoint import ChainCheckpoint
from pde_dci.bayes.mcmc.delayed_acceptance import DelayedAcceptance
from pde_dci.bayes.mcmc.kernel import (
    WARMUP_ROUND_COUNT,
    Method,
    Sampler,
    State,
    StepInfo,
    WarmupHistory,
)
from pde_dci.bayes.mcmc.runner import ChainRunner
from pde_dci.bayes.mcmc.samplers import METHODS
from pde_dci.bayes.posterior import Posterior
from pde_dci.bayes.target import Target
from pde_dci.core import Model
from pde_dci.execution.store import StoreError, StoreLike, resolve_store_and_seed

_STAGE_DRAWS, _STAGE_COUNT = 2000, 10  # Draws per chain between convergence checks, and checks.
_SCALARS_PER_DRAW = 8  # The potential and the counts of a `StepInfo`.
_HMC_MIN_DIMENSION = 6  # In fewer dimensions, a fitted mixture is the better proposal.
_POTENTIAL_TOLERANCE = 1e-3  # A larger change at the initial positions invalidates a store.


def sample(
    posterior: Posterior,
    draws: int | None = None,
    rng: Seed = None,
    *,
    method: str | None = None,
    chains: int = 4,
    warmup: int | None = None,
    thin: int = 1,
    coarse: Model | None = None,
    start: ArrayLike | None = None,
    store: StoreLike = None,
    comm: parallel.Comm = None,
) -> Chains:
    """Draw from a posterior with self-tuning Markov chains.

    A proposal at which the model raises or gives NaN is rejected, and counted.

    Args:
        posterior: The distribution to sample.
        draws: Draws per chain. By default 2,000 at a time until the chains have mixed, up to
            20,000. With the same seed, a larger number extends a smaller.
        rng: A seed or a Generator. By default one is drawn, and recorded in `Chains.seed`.
        method: "pcn", "hmc" or "adaptive". By default "hmc" if the model has derivatives and more
            than five parameters, and otherwise "adaptive".
        chains: The number of chains.
        warmup: Draws per chain that tune the sampler and are discarded. By default the method's.
        thin: Steps per draw.
        coarse: A surrogate or a coarser model, for delayed acceptance. The posterior stays exact.
        start: (m, d) parameters from which to search for modes; by default draws of the prior.
        store: A directory in which chains are saved as they advance. The same call resumes them.
        comm: The ranks that divide the chains; by default all.

    Returns:
        The draws and their diagnostics, on every rank.

    Raises:
        ModelError: The model fails wherever chains could start or where it worked before, or
            returns a wrong shape.
        StoreError: `store` has another posterior, seed or settings, or is locked.
        ValueError: `method` is unknown, a size is out of range, a row of `start` has zero density,
            or `coarse` is combined with an emulated misfit.

    >>> from scipy import stats
    >>> posterior = Posterior(lambda u: 2 * u, stats.norm(0, 1), [1.0], noise=0.5)
    >>> chains = sample(posterior, draws=1000, rng=0)
    >>> chains.draws.shape, chains.mean.round(1).tolist(), chains.mixed
    ((4, 1000, 1), [0.5], True)
    """
    comm, target = parallel.communicator(comm), Target(posterior)
    d, k, is_delayed = target.dimension, target.data_count, coarse is not None
    if is_delayed and posterior.misfit is not None:
        raise ArgumentError(t"{Argument('coarse')} cannot be combined with an emulated misfit.")
    proposal_target = Target(posterior.changed(model=coarse)) if is_delayed else target
    if method is None:
        method = "hmc" if proposal_target.has_gradient and d >= _HMC_MIN_DIMENSION else "adaptive"
    if method not in METHODS:
        choices = ", ".join(METHODS)
        raise ArgumentError(t"{Argument('method')} must be one of {choices}, not {method!r}.")
    algorithm: Method = resolve_name(METHODS[method])

    max_chains = min(MAX_CHAINS, MAX_DATA_COUNT // k)
    chains = validate_integer(chains, f"With {k:,} data, chains", maximum=max_chains)
    # Delayed acceptance stores the coarse model's error with each draw.
    max_draws = MAX_DRAW_VALUES // (chains * (d + _SCALARS_PER_DRAW + (k if is_delayed else 0)))
    sizes = f"With {chains} chains, {d:,} parameters and {k:,} data"
    stage_draws = min(_STAGE_DRAWS, max_draws) if draws is None else draws
    stage_draws = validate_integer(stage_draws, f"{sizes}, draws", minimum=4, maximum=max_draws)
    stage_count = min(_STAGE_COUNT, max_draws // stage_draws) if draws is None else 1
    thin = validate_integer(thin, "thin", maximum=MAX_THINNING_STEPS)
    if warmup is None:
        method_warmup = max(-(-algorithm.get_warmup_steps(d) // thin), 2 * WARMUP_ROUND_COUNT)
        warmup = 200 if is_delayed else method_warmup
    warmup = validate_integer(warmup, f"{sizes}, warmup", minimum=0, maximum=max_draws)

    store, seed = resolve_store_and_seed(store, posterior.prior, rng, comm)
    settings = {"method": method, "chains": chains, "warmup": warmup, "thin": thin}
    settings["delayed acceptance"] = is_delayed
    lock = replace(store, settings=settings).open_directory(comm) if store else nullcontext()
    with lock as directory:
        checkpoint = ChainCheckpoint(directory, method) if directory else None
        sampler, state = _start_chains(
            target, proposal_target, algorithm, chains, start, seed, checkpoint, comm
        )
        stored = parallel.on_root(partial(checkpoint.read_draws, d), comm) if checkpoint else {}
        runner = ChainRunner(target, seed, thin, comm, checkpoint, state, stored)
        sampler = _run_warmup(runner, sampler, warmup)
        result = _extend_chains(None, runner, sampler, stage_draws, settings)
        for _ in range(stage_count - 1):
            if parallel.on_root(lambda: result.mixed, comm):  # noqa: B023
                break
            result = _extend_chains(result, runner, sampler, stage_draws, settings)
        return result


def _start_chains(
    target: Target,
    proposal_target: Target,
    method: Method,
    chain_count: int,
    start: ArrayLike | None,
    seed: int,
    checkpoint: ChainCheckpoint | None,
    comm: parallel.Communicator,
) -> tuple[Sampler, State]:
    """The untuned sampler and the initial state, from the checkpoint if it has them."""
    stored = parallel.on_root(checkpoint.read_initialization, comm) if checkpoint else None
    should_find_modes = method.should_find_modes(proposal_target)
    with np.errstate(all="ignore"):
        initial = stored or initialize_chains(
            target, proposal_target, chain_count, should_find_modes, start, seed, comm
        )
        if checkpoint and not stored:
            parallel.on_root(partial(checkpoint.write_initialization, initial), comm)
        sampler = method.create_sampler(proposal_target, initial.modes)
        if proposal_target is not target:
            length = method.get_subchain_length(target.dimension)
            sampler = DelayedAcceptance(sampler.gaussian, sampler, length, target, proposal_target)
        state = target.run_once(partial(sampler.create_state, target, initial.positions), comm)
    if np.isnan(state.potential).any():
        raise target.create_error("where the chains start, or its derivatives did")
    if checkpoint and not np.allclose(
        state.potential, initial.potentials, rtol=1e-9, atol=_POTENTIAL_TOLERANCE
    ):
        raise StoreError(
            f"The model, data or noise has changed since the store {checkpoint.directory} was "
            "written. It was left untouched. Use another directory, or revert the change."
        )
    return sampler, state


def _run_warmup(runner: ChainRunner, sampler: Sampler, warmup: int) -> Sampler:
    window: list[State] = []
    for round_number in range(1, WARMUP_ROUND_COUNT + 1):
        if not (draw_count := warmup * round_number // WARMUP_ROUND_COUNT - runner.draw_count):
            continue
        trace = runner.advance_chains(sampler, draw_count)
        window = [*window, trace.states][-(round_number // 2 + 1) :]
        states = State(*(np.concatenate(parts, axis=1) for parts in zip(*window, strict=True)))
        step_count = runner.chain_count * draw_count * runner.thin
        rates = StepInfo(*trace.counts.sum(axis=(0, 1)) / step_count)
        with np.errstate(all="ignore"):
            sampler = sampler.tune_parameters(
                WarmupHistory(round_number, states, rates, step_count)
            )
        _progress.report_progress("Warm-up", runner.draw_count, warmup)
    return sampler


def _extend_chains(
    previous: Chains | None,
    runner: ChainRunner,
    sampler: Sampler,
    draw_count: int,
    settings: dict[str, Any],
) -> Chains:
    """The `previous` draws, followed by `draw_count` new ones per chain."""
    target, offset = runner.target, previous.draws.shape[1] if previous else 0
    shape = (runner.chain_count, offset + draw_count)
    draws, log_likelihood = np.empty((*shape, target.dimension)), np.empty(shape)
    accepted_counts = np.zeros(runner.chain_count)
    if previous:
        draws[:, :offset], log_likelihood[:, :offset] = previous.draws, previous.log_likelihood
        accepted_counts += previous.acceptance * offset * runner.thin
    for block in split_range(draw_count, max(20, draw_count // 25)):
        trace = runner.advance_chains(sampler, block.stop - block.start)
        columns = slice(offset + block.start, offset + block.stop)
        for chain, (z, potentials, _) in enumerate(zip(*trace.states, strict=True)):
            draws[chain, columns] = target.whitening.to_parameters(z)
            log_likelihood[chain, columns] = target.whitening.compute_remainder(z) - potentials
        accepted_counts += trace.info.accepted_count.sum(axis=1)
        _progress.report_progress("Draws", block.stop, draw_count)
    draws.flags.writeable = False
    return Chains(
        posterior=target.posterior,
        draws=draws,
        log_likelihood=log_likelihood,
        acceptance=accepted_counts / (shape[1] * runner.thin),
        solves=runner.solve_count,
        failures=runner.failure_count,
        settings=settings | {"draws": shape[1]},
        seed=runner.seed,
    )
