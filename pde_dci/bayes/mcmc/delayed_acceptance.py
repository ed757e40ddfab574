"""Delayed acceptance: a subchain on a coarse model proposes, and one fine solve accepts or rejects.

Christen and Fox, J. Comput. Graph. Statist. (2005). The coarse model's error is estimated in
warm-up and added to its noise, after Cui, Fox and O'Sullivan, Water Resour. Res. (2011).
"""

from dataclasses import dataclass, replace

import numpy as np

from pde_dci._types import Array
from pde_dci.bayes.mcmc.kernel import Sampler, State, StepInfo, WarmupHistory, apply_metropolis
from pde_dci.bayes.target import Target
from pde_dci.distributions.gaussian import Gaussian, compute_sample_covariance

_DIRECT_FRACTION = 0.05
_FULL_COVARIANCE_DATA_COUNT = 500  # With more data, only the error's variances are estimated.


@dataclass(frozen=True, eq=False)
class DelayedAcceptance(Sampler):
    """The auxiliary values of a state are the fine outputs minus the coarse ones.

    Some steps are a direct random walk, which reaches regions where the coarse model fails.
    """

    subchain_sampler: Sampler
    subchain_length: int
    fine: Target
    coarse: Target

    @property
    def substep_count(self) -> int:
        return self.subchain_length + 1

    def create_state(self, target: Target, position: Array) -> State:
        outputs = target.compute_outputs(position)
        potential = target.compute_misfit(outputs) + target.whitening.compute_remainder(position)
        return State(position, potential, outputs - self.coarse.compute_outputs(position))

    def run_step(
        self, target: Target, state: State, normal: Array, uniform: Array
    ) -> tuple[State, StepInfo]:
        sampler, current, substeps = self.subchain_sampler, state.position, np.s_[:, 1:, None]
        first = sampler.create_state(self.coarse, current)
        subchain = sampler.run_steps(self.coarse, first, normal[substeps], uniform[substeps])
        last = subchain.states.select_entries(np.s_[:, -1])
        rates = StepInfo(*subchain.counts.sum(axis=1).T / self.subchain_length)

        is_direct = uniform[:, 0, 1] < _DIRECT_FRACTION
        increments = self.gaussian.apply_sqrt(normal[:, 0]) * (2 / target.dimension**0.5)
        z = np.where(is_direct[:, None], current + increments, last.position)
        needs_solve = (is_direct | (rates.accepted_count > 0)) & target.is_supported(z)
        proposal = State(z, np.full(len(z), np.inf), state.auxiliary.copy())
        if needs_solve.any():
            proposal.assign_entries((needs_solve,), self.create_state(target, z[needs_solve]))
        log_prior_ratio = 0.5 * (current * current - z * z).sum(axis=1)
        log_ratio = np.where(is_direct, log_prior_ratio, last.potential - first.potential)
        log_ratio += state.potential - proposal.potential
        state, info = apply_metropolis(state, proposal, log_ratio, uniform[:, 0, 0])
        # The subchain's other rates are passed on for its tuning.
        return state, rates._replace(
            solve_count=needs_solve,
            failure_count=info.failure_count,
            accepted_count=info.accepted_count,
            subchain_acceptance=rates.accepted_count,
        )

    def tune_parameters(self, history: WarmupHistory) -> DelayedAcceptance:
        coarse, states = self.coarse, history.states
        if history.round_number == 1 or history.is_window_end:
            coarse = self._correct_coarse_target(states.auxiliary)
        if history.is_window_end:  # The subchain's sampler needs its own auxiliary values.
            chain_count, draw_count, d = states.position.shape
            values = self.subchain_sampler.create_state(coarse, states.position.reshape(-1, d))
            shape = (chain_count, draw_count, values.auxiliary.shape[1])
            states = states._replace(auxiliary=np.nan_to_num(values.auxiliary).reshape(shape))
        rates = history.rates._replace(accepted_count=history.rates.subchain_acceptance)
        step_count = history.step_count * self.subchain_length
        sampler = self.subchain_sampler.tune_parameters(
            WarmupHistory(history.round_number, states, rates, step_count)
        )
        return replace(self, gaussian=sampler.gaussian, subchain_sampler=sampler, coarse=coarse)

    def _correct_coarse_target(self, errors: Array) -> Target:
        errors = errors[np.isfinite(errors).all(axis=2)]
        if len(errors) < 2:
            return self.coarse
        is_full = errors.shape[1] <= _FULL_COVARIANCE_DATA_COUNT
        covariance = compute_sample_covariance(errors) if is_full else errors.var(axis=0)
        noise = self.fine.posterior.noise + Gaussian(errors.mean(axis=0), covariance)
        return Target(self.coarse.posterior.changed(noise=noise))
