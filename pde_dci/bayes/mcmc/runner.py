"""Advances chains on all ranks, so that neither the rank count nor a restart changes the draws."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from pde_dci import parallel
from pde_dci._types import Array, Indices
from pde_dci.bayes.mcmc.checkpoint import ChainCheckpoint
from pde_dci.bayes.mcmc.kernel import SHARED_UNIFORM, Sampler, State, StepInfo, Trace
from pde_dci.bayes.target import Target

_WRITE_INTERVAL_SECONDS = 0.25
_VALUES_PER_BATCH = 2**20


@dataclass(eq=False)
class ChainRunner:
    """Chains that have each made `draw_count` draws, of `thin` steps.

    Attributes:
        state: The last draw of every chain.
        solve_count, failure_count: Totals over all chains and draws.
        stored_draws: The draws of an earlier run, by chain. They are not computed again.
    """

    target: Target
    seed: int
    thin: int
    comm: parallel.Communicator
    checkpoint: ChainCheckpoint | None
    state: State
    stored_draws: dict[int, Trace]
    draw_count: int = 0
    solve_count: int = 0
    failure_count: int = 0
    _steps_between_writes: int = 1
    _cached_numbers: dict[tuple[int, ...], tuple[Array, Array]] = field(default_factory=dict)

    @property
    def chain_count(self) -> int:
        return len(self.state.position)

    def advance_chains(self, sampler: Sampler, draw_count: int) -> Trace:
        """Return the next `draw_count` draws of every chain."""
        offset = self.draw_count
        # Index 0 along the draws holds the current state.
        trace = Trace.create_empty(self.state, draw_count + 1)
        trace.states.assign_entries(np.s_[:, 0], self.state)
        finished_counts = np.zeros(self.chain_count, int)
        for chain, stored in self.stored_draws.items():
            restored = stored[:, offset : offset + draw_count]
            finished_counts[chain] = restored.length
            trace[chain : chain + 1, 1 : restored.length + 1] = restored

        def run_group(groups: Sequence[Indices], first: int, last: int, block: slice) -> Trace:
            chains = groups[block.start]
            state = trace.states.select_entries((chains, first))
            return self._run_chains(sampler, chains.tolist(), state, offset + first, last - first)

        worker_count = max(1, self.comm.size // self.target.solver_comm.size)
        # After an interruption the chains differ in length, and the shortest are advanced first.
        while (first := finished_counts.min()) < draw_count:
            shortest = np.flatnonzero(finished_counts == first)
            last = finished_counts[finished_counts > first].min(initial=draw_count)
            groups = np.array_split(shortest, min(worker_count, len(shortest)))
            results = parallel.map_blocks(
                partial(run_group, groups, first, last),
                len(groups),
                self.comm,
                solver_comm=self.target.solver_comm,
            )
            for chains, result in zip(groups, results, strict=True):
                trace[chains, first + 1 : last + 1] = result
            finished_counts[shortest] = last
        self.state = trace.states.select_entries(np.s_[:, -1])
        self.draw_count += draw_count
        totals = StepInfo(*trace.counts.sum(axis=(0, 1)))
        self.solve_count += round(totals.solve_count)
        self.failure_count += round(totals.failure_count)
        return trace[:, 1:]

    def _run_chains(
        self, sampler: Sampler, chains: list[int], state: State, first_draw: int, draw_count: int
    ) -> Trace:
        """Advance some chains on this rank, in batches of steps, and save them periodically."""
        trace, thin = Trace.create_empty(state, draw_count), self.thin
        max_steps = max(1, _VALUES_PER_BATCH // sum(part.size for part in state))
        step_count, saved_count, deadline = 0, 0, time.monotonic() + _WRITE_INTERVAL_SECONDS
        while remaining_steps := draw_count * thin - step_count:
            start_time, batch_size = time.monotonic(), min(remaining_steps, max_steps)
            if self.checkpoint:
                batch_size = min(batch_size, self._steps_between_writes)
            first_step = first_draw * thin + step_count
            numbers = self._get_random_numbers(chains, sampler, first_step, batch_size)
            with np.errstate(all="ignore"):
                steps = sampler.run_steps(self.target, state, *numbers)
            _accumulate_steps(trace, steps, step_count, thin)
            state = steps.states.select_entries(np.s_[:, -1])
            step_count, now = step_count + steps.length, time.monotonic()
            finished_count = step_count // thin
            if finished_count > saved_count and (finished_count == draw_count or now > deadline):
                unsaved = trace[:, saved_count:finished_count]
                self._verify_solver(unsaved)
                if self.checkpoint and self.target.solver_comm.rank == 0:
                    self.checkpoint.write_draws(chains, first_draw + saved_count, unsaved)
                saved_count, deadline = finished_count, now + _WRITE_INTERVAL_SECONDS
            next_size = steps.length * _WRITE_INTERVAL_SECONDS / 2 / (now - start_time + 1e-9)
            # The ranks of one solver must make the same calls, although their timings differ.
            self._steps_between_writes = self.target.solver_comm.bcast(max(1, int(next_size)))
        return trace

    def _verify_solver(self, trace: Trace) -> None:
        """Raise if the solver now fails everywhere, since such rejections would bias the draws."""
        last = StepInfo(*trace.counts[:, -1].sum(axis=0))
        if last.failure_count == last.solve_count > 0 and self.target.solver_comm.size == 1:
            (potential,) = self.target.compute_potential(trace.states.position[:1, -1])
            if np.isnan(potential):
                raise self.target.create_error("at parameters where it had worked before")

    def _get_random_numbers(
        self, chains: list[int], sampler: Sampler, first_step: int, max_steps: int
    ) -> list[Array]:
        """The numbers for steps from `first_step` on. Each chain has a seed per block of steps."""
        d = self.target.dimension
        block_size = int(np.clip(4096 // (sampler.substep_count * d), 1, 256))
        block, offset = divmod(first_step, block_size)
        if (key := (block, *chains)) not in self._cached_numbers:
            shape = (block_size, sampler.substep_count)
            rngs = [np.random.default_rng([self.seed, 3, chain, block]) for chain in chains]
            normal = np.stack([rng.standard_normal((*shape, d)) for rng in rngs])
            shared = np.random.default_rng([self.seed, 4, block]).random((*shape, 1))
            uniform = [np.dstack([rng.random((*shape, SHARED_UNIFORM)), shared]) for rng in rngs]
            self._cached_numbers = {key: (normal, np.stack(uniform))}
        return [numbers[:, offset : offset + max_steps] for numbers in self._cached_numbers[key]]


def _accumulate_steps(draws: Trace, steps: Trace, first_step: int, thin: int) -> None:
    """Give each draw the state of its last step, and the sums of its steps' counts."""
    draw_indices = (first_step + np.arange(steps.length)) // thin
    starts = np.flatnonzero(np.diff(draw_indices, prepend=-1))
    span, ends = np.s_[:, draw_indices[0] : draw_indices[-1] + 1], np.append(starts[1:], 0) - 1
    draws.states.assign_entries(span, steps.states.select_entries(np.s_[:, ends]))
    draws.counts[span] += np.add.reduceat(steps.counts, starts, axis=1)
