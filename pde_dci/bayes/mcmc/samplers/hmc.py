"""Hamiltonian Monte Carlo split around a Gaussian: the Laplace approximation, then a fitted one.

The Gaussian's flow, a rotation, is integrated exactly, so the step does not shrink as a field
gains modes (Beskos, Pinski, Sanz-Serna and Stuart, Stochastic Process. Appl., 2011).
"""

from dataclasses import dataclass, replace

import numpy as np

from pde_dci._types import Array
from pde_dci.bayes.low_rank_gaussian import LowRankGaussian
from pde_dci.bayes.mcmc import kernel
from pde_dci.bayes.mcmc.kernel import Method, Sampler, State, StepInfo, WarmupHistory
from pde_dci.bayes.target import Target

_MAX_LEAPFROG_STEPS = 200
_DIVERGENCE_THRESHOLD = 1000.0  # On the error of the Hamiltonian.


@dataclass(frozen=True, eq=False)
class HMC(Sampler):
    """A trajectory lasts about `duration * duration_factor`. A state caches its gradient."""

    step_size: float = 0.3
    duration: float = np.pi / 2
    duration_factor: float = 1.0

    def create_state(self, target: Target, position: Array) -> State:
        return State(position, *target.compute_potential_and_gradient(position))

    def run_step(
        self, target: Target, state: State, normal: Array, uniform: Array
    ) -> tuple[State, StepInfo]:
        gaussian = self.gaussian
        # Random durations avoid resonance, and random step sizes escape regions of high curvature.
        durations = self.duration * self.duration_factor * (0.6 + 0.8 * uniform[:, 0, 1])
        step_sizes = self.step_size * (0.5 + uniform[:, 0, 2])
        step_counts = np.minimum(np.ceil(durations / step_sizes), _MAX_LEAPFROG_STEPS)
        angles = np.minimum(durations / step_counts, step_sizes)[:, None]
        cos, sin, half_step = np.cos(angles), np.sin(angles), angles / 2

        # w is the position whitened by the Gaussian, and p is its momentum.
        z, potential, gradient = (part.copy() for part in state)
        w, p = gaussian.apply_inverse_sqrt(z - gaussian.mean), normal[:, 0].copy()
        force = w - gaussian.apply_sqrt(gradient + z)
        initial_energy = potential + 0.5 * (z * z + p * p).sum(axis=1)
        error, solve_count = np.zeros(len(z)), np.zeros(len(z))
        while (is_active := (solve_count < step_counts) & (error < _DIVERGENCE_THRESHOLD)).any():
            i = slice(None) if is_active.all() else is_active
            half_p = p[i] + half_step[i] * force[i]
            w[i], half_p = cos[i] * w[i] + sin[i] * half_p, cos[i] * half_p - sin[i] * w[i]
            z[i] = gaussian.mean + gaussian.apply_sqrt(w[i])
            potential[i], gradient[i] = target.compute_potential_and_gradient(z[i])
            force[i] = w[i] - gaussian.apply_sqrt(gradient[i] + z[i])
            p[i] = half_p + half_step[i] * force[i]
            error = potential + 0.5 * (z * z + p * p).sum(axis=1) - initial_energy
            solve_count += is_active
        proposal = State(z, potential, gradient)
        state, info = kernel.apply_metropolis(state, proposal, -error, uniform[:, 0, 0])
        return state, info._replace(solve_count=solve_count, nonfinite_count=~np.isfinite(error))

    def tune_parameters(self, history: WarmupHistory) -> HMC:
        # A trajectory that leaves the support or has a failed solve needs a shorter duration,
        # not a smaller step, so it is excluded from the acceptance rate.
        nonfinite_rate = history.rates.nonfinite_count
        finite_rate = 1 - nonfinite_rate if nonfinite_rate < 0.8 else 1
        acceptance = min(history.rates.accepted_count / finite_rate, 1)
        factor = kernel.compute_step_factor(
            acceptance, history.step_count * finite_rate, 0.8, history.round_number
        )
        sampler = replace(
            self,
            step_size=float(np.clip(self.step_size * factor**0.5, 1e-9, 4)),
            duration_factor=min(1.0, self.duration_factor * (1.15 - 0.6 * nonfinite_rate)),
        )
        if history.is_window_end and len(self.gaussian.mean) <= kernel.LEARNED_COVARIANCE_DIMENSION:
            return sampler._fit_gaussian(history.states)
        return sampler

    def _fit_gaussian(self, states: State) -> HMC:
        """Use the geometric mean of the draws' covariance and their gradients' inverse covariance.

        Unlike the sample covariance, this is exact for a Gaussian from very few draws.
        """
        old, d = self.gaussian, len(self.gaussian.mean)
        z = states.position.reshape(-1, d)
        gradients = states.auxiliary.reshape(-1, d) + z
        w = old.apply_inverse_sqrt(z - z.mean(axis=0))
        g = old.apply_sqrt(gradients - gradients.mean(axis=0))
        covariance, precision = ((x.T @ x + 5 * np.eye(d)) / (len(z) + 5) for x in (w, g))
        root = _compute_matrix_sqrt(precision)
        inverse_root = np.linalg.inv(root)
        covariance = inverse_root @ _compute_matrix_sqrt(root @ covariance @ root) @ inverse_root
        factor = old.apply_sqrt(_compute_matrix_sqrt(covariance))
        new = LowRankGaussian.from_factor(z.mean(axis=0), factor)
        # For a nearly Gaussian posterior, one Newton step removes the mean's sampling error.
        shift = new.apply_sqrt(gradients.mean(axis=0)[None])
        if (shift**2).mean() < 1:
            new = replace(new, mean=new.mean - new.apply_sqrt(shift)[0])
        std_ratios = z.std(axis=0) / np.linalg.norm(new.apply_sqrt(np.eye(d)), axis=0)
        duration = np.pi / 2 * np.clip(np.quantile(std_ratios, 0.9), 1, 10)
        return replace(self, gaussian=new, duration=duration)


def _compute_matrix_sqrt(matrix: Array) -> Array:
    eigenvalues, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(eigenvalues, 1e-14 * eigenvalues[-1])) @ vectors.T


METHOD = Method(
    lambda target, modes: HMC(modes[0].gaussian),
    get_warmup_steps=lambda dimension: 400,
    get_subchain_length=lambda dimension: 2,
)
