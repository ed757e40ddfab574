"""The interface of a sampler: a step from a `State` to a `State` and a `StepInfo`.

A step advances c chains at once, but each depends only on its own row of the random numbers.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from pde_dci._types import Array, Indices, Mask
from pde_dci.bayes.low_rank_gaussian import LowRankGaussian
from pde_dci.bayes.modes import Mode
from pde_dci.bayes.target import Target

WARMUP_ROUND_COUNT = 40
LEARNED_COVARIANCE_DIMENSION = 1000  # Above this, no covariance is estimated from the draws.
SHARED_UNIFORM = 5  # Uniform numbers 0 to 4 of a step are per chain; this one is common to all.

type Index = tuple[int | slice | Indices | Mask, ...]
# One value per chain or per step, or a scalar that holds for all.
type Counts = Any


class State(NamedTuple):
    """The (c, d) positions of c chains, their (c,) potentials, and (c, e) cached values."""

    position: Array
    potential: Array
    auxiliary: Array

    def select_entries(self, index: Index) -> State:
        return State(self.position[index], self.potential[index], self.auxiliary[index])

    def assign_entries(self, index: Index, other: State) -> None:
        self.position[index], self.potential[index], self.auxiliary[index] = other


class StepInfo(NamedTuple):
    """Counts of the events in a step.

    Attributes:
        solve_count: Solves of the model. One with its adjoint counts once.
        failure_count: Solves that raised or were not finite.
        accepted_count: Accepted proposals.
        independent_count: Proposals that did not depend on the state.
        independent_accepted_count: Those of them that were accepted.
        nonfinite_count: Hamiltonian trajectories that left the support or had a failed solve.
        subchain_acceptance: In delayed acceptance, the acceptance rate on the coarse model.
    """

    solve_count: Counts = 0.0
    failure_count: Counts = 0.0
    accepted_count: Counts = 0.0
    independent_count: Counts = 0.0
    independent_accepted_count: Counts = 0.0
    nonfinite_count: Counts = 0.0
    subchain_acceptance: Counts = 0.0


@dataclass(frozen=True, eq=False)
class Trace:
    """n consecutive states, with leading axes (c, n).

    Their `counts` are one array, which is faster to slice than the fields of `info` are.
    """

    states: State
    counts: Array

    @classmethod
    def create_empty(cls, state: State, length: int) -> Trace:
        """Return a trace of zeros, for the chains and columns of `state`."""
        shape = (len(state.position), length)
        states = State(*[np.zeros(shape + part.shape[1:]) for part in state])
        return cls(states, np.zeros((*shape, len(StepInfo._fields))))

    @classmethod
    def pack_info(cls, states: State, info: StepInfo) -> Trace:
        """Return the trace with this `info`, whose fields are broadcast to (c, n)."""
        counts = np.empty((*states.potential.shape, len(info)))
        for column, values in enumerate(info):
            counts[..., column] = values
        return cls(states, counts)

    @property
    def info(self) -> StepInfo:
        """The counts by name, each (c, n)."""
        return StepInfo(*self.counts.transpose(2, 0, 1))

    @property
    def length(self) -> int:
        return self.counts.shape[1]

    def __getitem__(self, index: Index) -> Trace:
        return Trace(self.states.select_entries(index), self.counts[index])

    def __setitem__(self, index: Index, other: Trace) -> None:
        self.states.assign_entries(index, other.states)
        self.counts[index] = other.counts


class WarmupHistory(NamedTuple):
    """The data from which a sampler is tuned after a round of warm-up.

    Attributes:
        round_number: From 1 to WARMUP_ROUND_COUNT.
        states: With leading axes (c, n), over the later half of the rounds so far.
        rates: The mean counts per step in the last round.
        step_count: The steps of that round, over all chains.
    """

    round_number: int
    states: State
    rates: StepInfo
    step_count: int

    @property
    def is_window_end(self) -> bool:
        """Whether this round ends a window of covariance adaptation."""
        return self.round_number in (4, 8, 14, 22, 32)


@dataclass(frozen=True, eq=False)
class Sampler(ABC):
    """An immutable Markov kernel.

    Attributes:
        gaussian: Its current approximation of the posterior.
    """

    gaussian: LowRankGaussian

    @property
    def substep_count(self) -> int:
        """s, the number of sets of random numbers per step."""
        return 1

    def create_state(self, target: Target, position: Array) -> State:
        return State(position, target.compute_potential(position), position[:, :0])

    @abstractmethod
    def run_step(
        self, target: Target, state: State, normal: Array, uniform: Array
    ) -> tuple[State, StepInfo]:
        """Advance every chain, given (c, s, d) normal and (c, s, 6) uniform random numbers."""

    def run_steps(self, target: Target, state: State, normal: Array, uniform: Array) -> Trace:
        """Repeat `run_step` along axis 1 of the random numbers. An override must be equivalent."""
        steps = []
        for numbers in zip(normal.swapaxes(0, 1), uniform.swapaxes(0, 1), strict=True):
            state, info = self.run_step(target, state, *numbers)
            steps.append((state, info))
        states, infos = (zip(*records, strict=True) for records in zip(*steps, strict=True))
        return Trace.pack_info(
            State(*[np.array(values).swapaxes(0, 1) for values in states]),
            StepInfo(*[np.array(values).T for values in infos]),
        )

    @abstractmethod
    def tune_parameters(self, history: WarmupHistory) -> Sampler:
        """Return the sampler for the next round of warm-up. It must be deterministic."""


@dataclass(frozen=True)
class Method:
    """An entry of the registry of samplers.

    Attributes:
        create_sampler: Gives the untuned sampler for a target and its modes.
        get_warmup_steps: Gives the default warm-up per chain, for a dimension.
        get_subchain_length: Gives the coarse steps per fine solve in delayed acceptance, likewise.
        should_find_modes: If it is false for a target, starting points replace the modes.
    """

    create_sampler: Callable[[Target, list[Mode]], Sampler]
    get_warmup_steps: Callable[[int], int]
    get_subchain_length: Callable[[int], int] = lambda dimension: min(4 + 2 * dimension, 50)
    should_find_modes: Callable[[Target], bool] = lambda target: True


def apply_metropolis(
    state: State, proposal: State, log_ratio: Array, uniform: Array
) -> tuple[State, StepInfo]:
    """Accept or reject a proposal of one solve. A failed solve has a NaN ratio, and is rejected."""
    is_accepted = np.log(uniform) < log_ratio
    rows, auxiliary = is_accepted[:, None], state.auxiliary
    new_state = State(
        np.where(rows, proposal.position, state.position),
        np.where(is_accepted, proposal.potential, state.potential),
        np.where(rows, proposal.auxiliary, auxiliary) if auxiliary.size else auxiliary,
    )
    return new_state, StepInfo(1.0, np.isnan(proposal.potential), is_accepted)


def compute_step_factor(
    acceptance: float, proposal_count: float, target_acceptance: float, round_number: int
) -> float:
    """Return the step size's multiplier, assuming the high-dimensional acceptance 2Φ(-c step)."""
    acceptance = (acceptance * proposal_count + target_acceptance / 2) / (proposal_count + 0.5)
    gain = min(1.0, 2 / max(round_number - 30, 1)) * (1 if round_number <= 16 else 0.7)
    return float(np.clip(ndtri(target_acceptance / 2) / ndtri(acceptance / 2), 0.2, 3) ** gain)
