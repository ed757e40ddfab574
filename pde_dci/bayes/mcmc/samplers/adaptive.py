"""Metropolis–Hastings without derivatives: independent proposals from a mixture, and local ones.

The mixture starts as the Laplace approximations of all modes found, so chains cross between them.
Warm-up fits it to the draws, and sets the fraction of independent proposals by their acceptance.
"""

from dataclasses import dataclass, replace

import numpy as np

from pde_dci._blocks import split_range
from pde_dci._types import Array, Indices
from pde_dci.bayes.mcmc import kernel
from pde_dci.bayes.mcmc.kernel import Method, Sampler, State, StepInfo, Trace, WarmupHistory
from pde_dci.bayes.mcmc.samplers.student_mixture import (
    StudentMixture,
    sample_categorical,
    update_gaussian,
)
from pde_dci.bayes.modes import Mode
from pde_dci.bayes.target import Target

_REFIT_ROUNDS = (3, 6, 9, 12, 16, 21, 28, 36)
_RANDOM_WALK_DIMENSION = 20  # Above this, local proposals are preconditioned Crank–Nicolson.


@dataclass(frozen=True, eq=False)
class AdaptiveMetropolis(Sampler):
    """A local proposal moves by about `step_size` standard deviations of a nearby component."""

    mixture: StudentMixture
    step_size: float
    independent_fraction: float = 0.5

    def run_step(
        self, target: Target, state: State, normal: Array, uniform: Array
    ) -> tuple[State, StepInfo]:
        trace = self.run_steps(target, state, normal[:, None], uniform[:, None])
        return trace.states.select_entries(np.s_[:, 0]), StepInfo(*trace.counts[:, 0].T)

    def run_steps(self, target: Target, state: State, normal: Array, uniform: Array) -> Trace:
        """Solve all independent proposals first, in large batches, and then run the chains."""
        mixture, (c, n, _, d) = self.mixture, normal.shape
        is_independent = uniform[0, :, 0, kernel.SHARED_UNIFORM] < self.independent_fraction
        # Row c t + i is chain i's proposal at step t. The last c rows are the initial states.
        normal, uniform = (x.swapaxes(0, 1).reshape(n * c, -1) for x in (normal, uniform))
        z, log_terms = np.empty((n * c + c, d)), np.empty((n * c + c, len(mixture.components)))
        # A weight is the posterior's density over the mixture's.
        potentials, log_densities, log_weights = np.empty((3, n * c + c))

        def record_points(rows: Indices | slice, points: Array, values: Array) -> None:
            z[rows], potentials[rows] = points, values
            log_terms[rows] = terms = mixture.compute_log_terms(points)
            log_densities[rows] = log_density = np.logaddexp.reduce(terms, axis=1)
            log_weights[rows] = -0.5 * np.vecdot(points, points) - values - log_density

        *proposals, current = np.arange(n * c + c).reshape(-1, c)
        record_points(current, state.position, state.potential)
        independent_rows = np.flatnonzero(is_independent.repeat(c))
        for block in split_range(len(independent_rows), max(c, target.batch_size)):
            rows = independent_rows[block]
            points = mixture.draw_points(normal[rows], uniform[rows, 2], uniform[rows, 4])
            record_points(rows, points, target.compute_potential(points))

        log_thresholds, path = np.log(uniform[:, 0]), []
        step_sizes = self.step_size * 2.5 * uniform[:, 3:4] ** 2
        for step, is_local in enumerate((~is_independent).tolist()):
            new = slice(c * step, c * step + c)
            if is_local:  # Its component is drawn by the responsibilities at the current position.
                responsibilities = np.exp(log_terms[current] - log_densities[current, None])
                index = sample_categorical(responsibilities, uniform[new, 2])
                moves, old_terms = mixture.apply_sqrt(index, normal[new]), log_terms[current, index]
                if d <= _RANDOM_WALK_DIMENSION:
                    points = z[current] + step_sizes[new] * moves
                else:  # Conditional on its scale a component is Gaussian, and pCN preserves it.
                    means, size = mixture.means[index], np.minimum(step_sizes[new], 1)
                    moves *= size * mixture.draw_scales(index, old_terms, uniform[new, 4])
                    points = means + np.sqrt(1 - size**2) * (z[current] - means) + moves
                record_points(new, points, target.compute_potential(points))
                if d <= _RANDOM_WALK_DIMENSION:
                    log_thresholds[new] += old_terms - log_terms[proposals[step], index]
            log_ratios = log_weights[new] - log_weights[current]
            current = np.where(log_thresholds[new] < log_ratios, proposals[step], current)
            path.append(current)

        visited, proposed = np.transpose(path), np.transpose(proposals)
        is_accepted = visited == proposed
        info = StepInfo(
            solve_count=1,
            failure_count=np.isnan(potentials[proposed]),
            accepted_count=is_accepted,
            independent_count=is_independent,
            independent_accepted_count=is_independent & is_accepted,
        )
        return Trace.pack_info(State(z[visited], potentials[visited], np.empty((c, n, 0))), info)

    def tune_parameters(self, history: WarmupHistory) -> AdaptiveMetropolis:
        rates, positions = history.rates, history.states.position
        local_fraction = 1 - rates.independent_count
        local_accepted = rates.accepted_count - rates.independent_accepted_count
        factor = kernel.compute_step_factor(
            local_accepted / max(local_fraction, 1e-9),
            history.step_count * local_fraction,
            0.45,
            history.round_number,
        )
        acceptance = rates.independent_accepted_count / max(rates.independent_count, 1e-9)
        fraction = (self.independent_fraction + np.clip(2 * acceptance, 0.15, 0.85)) / 2
        step_size = min(self.step_size * factor, 4.0)
        sampler = replace(self, step_size=step_size, independent_fraction=fraction)
        # In high dimension, a refit seldom improves a mixture whose acceptance is already good.
        sufficient_acceptance = 0.7 if positions.shape[2] <= _RANDOM_WALK_DIMENSION else 0.5
        if history.round_number not in _REFIT_ROUNDS or acceptance > sufficient_acceptance:
            return sampler
        gaussian = update_gaussian(self.gaussian, positions)
        mixture = self.mixture.fit_draws(positions, gaussian)
        return replace(sampler, gaussian=gaussian, mixture=mixture)


def _create_sampler(target: Target, modes: list[Mode]) -> AdaptiveMetropolis:
    step_size = min(1, 2 / target.dimension**0.5)
    return AdaptiveMetropolis(modes[0].gaussian, StudentMixture.from_modes(modes), step_size)


METHOD = Method(_create_sampler, lambda dimension: min(800 + 200 * dimension, 5000))
