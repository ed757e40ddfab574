"""Preconditioned Crank–Nicolson, whose proposal preserves the prior.

Cotter, Roberts, Stuart and White, Statistical Science (2013).
"""

from dataclasses import dataclass, replace

import numpy as np

from pde_dci._types import Array
from pde_dci.bayes.mcmc import kernel
from pde_dci.bayes.mcmc.kernel import Method, Sampler, State, StepInfo, WarmupHistory
from pde_dci.bayes.modes import Mode
from pde_dci.bayes.target import Target


@dataclass(frozen=True, eq=False)
class PCN(Sampler):
    step_size: float

    def run_step(
        self, target: Target, state: State, normal: Array, uniform: Array
    ) -> tuple[State, StepInfo]:
        z = np.sqrt(1 - self.step_size**2) * state.position + self.step_size * normal[:, 0]
        proposal = self.create_state(target, z)
        log_ratio = state.potential - proposal.potential
        return kernel.apply_metropolis(state, proposal, log_ratio, uniform[:, 0, 0])

    def tune_parameters(self, history: WarmupHistory) -> PCN:
        factor = kernel.compute_step_factor(
            history.rates.accepted_count, history.step_count, 0.25, history.round_number
        )
        return replace(self, step_size=min(1.0, self.step_size * factor))


def _create_sampler(target: Target, modes: list[Mode]) -> PCN:
    gaussian = modes[0].gaussian
    return PCN(gaussian, min(1.0, 2 * gaussian.scales.min(initial=1)))


METHOD = Method(
    _create_sampler,
    get_warmup_steps=lambda dimension: 2000,
    # The modes only initialise the chains, which does not justify many finite differences.
    should_find_modes=lambda target: target.has_gradient or target.dimension <= 30,
)
