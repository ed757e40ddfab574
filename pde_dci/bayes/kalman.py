"""Ensemble Kalman inversion: an approximate posterior from a few batches of forward solves."""

from dataclasses import dataclass, field

import numpy as np

from pde_dci import parallel
from pde_dci._limits import MAX_ENSEMBLE_VALUES
from pde_dci._types import Array, Seed
from pde_dci._validation import make_readonly, validate_integer
from pde_dci.bayes.posterior import Posterior
from pde_dci.bayes.target import Target
from pde_dci.distributions.gaussian import ROWWISE_PRODUCT_LIMIT, compute_sample_covariance

_MAX_ITERATIONS = 200


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The result of `ensemble_kalman`.

    Attributes:
        members: (n, d).
        misfits: The members' mean negative log-likelihood, before each iteration and at the end.
        solves: The number of solves.
        failures: The number that failed. Each such member was replaced by a copy of another.
    """

    members: Array = field(repr=False)
    misfits: Array
    solves: int
    failures: int

    @property
    def mean(self) -> Array:
        """The (d,) mean of the members."""
        return self.members.mean(axis=0)

    @property
    def covariance(self) -> Array:
        """The (d, d) covariance of the members."""
        return compute_sample_covariance(self.members)


def ensemble_kalman(
    posterior: Posterior,
    members: int | None = None,
    rng: Seed = None,
    *,
    comm: parallel.Comm = None,
) -> Ensemble:
    """Move draws of the prior towards the posterior by tempered square-root Kalman updates.

    Args:
        posterior: The distribution to approximate.
        members: By default 100, or twice the number of parameters if that is more. With no more
            members than parameters, the variance is greatly underestimated.
        rng: A seed or a Generator.
        comm: The ranks that divide each iteration's solves; by default all.

    Returns:
        Members within the prior's bounds. Their mean and covariance are exact for a linear,
        Gaussian problem.

    Raises:
        ModelError: The model fails for nearly every member.
        ValueError: `members` is out of range, the misfit is emulated, or tempering stalls.

    Reference: Iglesias and Yang, Inverse Problems (2021), for the tempering schedule.

    >>> from scipy import stats
    >>> fit = ensemble_kalman(Posterior(lambda u: u, stats.norm(1, 2), [3.0], noise=2), rng=0)
    >>> fit.mean.round(6).tolist(), fit.covariance.round(6).tolist()
    ([2.0], [[2.0]])
    """
    target, comm = Target(posterior), parallel.communicator(comm)
    if posterior.misfit is not None:
        raise ValueError("Ensemble Kalman inversion needs a model's outputs, not a misfit.")
    d, k = target.dimension, target.data_count
    member_count = validate_integer(
        max(100, 2 * d) if members is None else members,
        f"With {d:,} parameters and {k:,} data, members",
        minimum=3,
        maximum=MAX_ENSEMBLE_VALUES // (d + k),
    )
    generator = np.random.default_rng(parallel.shared_seed(rng, comm))
    z = _draw_members(target, member_count, generator)
    remaining, failure_count, history = 1.0, 0, []  # `remaining` is 1 - the likelihood's exponent.
    for _ in range(_MAX_ITERATIONS):
        residuals = posterior.residuals(_solve_members(target, z, comm))
        misfits = 0.5 * np.vecdot(residuals, residuals)
        if (is_failed := np.isnan(misfits)).any():
            if (~is_failed).sum() < 2:
                target.compute_outputs(z[is_failed][:1])  # Sets `last_error` on every rank.
                raise target.create_error("for nearly every member")
            replacements = generator.choice(np.flatnonzero(~is_failed), is_failed.sum())
            for rows in (z, residuals, misfits):
                rows[is_failed] = rows[replacements]
            failure_count += len(replacements)
        history.append(misfits.mean())
        if remaining <= 0:
            parameters = make_readonly(target.whitening.to_parameters(z))
            solve_count = member_count * len(history)
            return Ensemble(parameters, np.array(history), solve_count, failure_count)
        with np.errstate(divide="ignore"):
            step = max(k / 2 / misfits.mean(), (k / 2 / misfits.var()) ** 0.5)
        # At least doubling the exponent bounds the iterations if the model cannot fit the data.
        step = min(remaining, max(step, 1 - remaining))
        z, remaining = _update_members(z, residuals * step**0.5), remaining - step
    raise ValueError(f"The misfit is still {history[-1]:.3g}. Check the data's units and noise.")


def _draw_members(target: Target, n: int, rng: np.random.Generator) -> Array:
    d = target.dimension
    if target.whitening.has_remainder:
        return target.whitening.to_standard(target.posterior.prior.sample(n, rng).reshape(-1, d))
    z = rng.standard_normal((n, d))
    z -= z.mean(axis=0)
    if n <= d:
        return z
    factor = np.linalg.cholesky(z.T @ z / (n - 1))
    return z @ np.linalg.inv(factor).T  # Its sample covariance is exactly the prior's.


def _solve_members(target: Target, z: Array, comm: parallel.Comm) -> Array:
    block_size = max(ROWWISE_PRODUCT_LIMIT + 1, 2**15 // z.shape[1])  # Fits in the CPU cache.
    with np.errstate(all="ignore"):
        blocks = parallel.map_blocks(
            lambda block: target.compute_outputs(z[block]),
            len(z),
            comm,
            get_block_size=lambda: block_size,
            solver_comm=target.solver_comm,
            label="Members",
        )
    return np.concatenate(blocks)


def _update_members(z: Array, residuals: Array) -> Array:
    """The square-root Kalman update, for residuals whose noise is standard normal."""
    n = len(z)
    if residuals.shape[1] > n:  # Only their inner products matter.
        residuals = np.linalg.qr(residuals.T, mode="r").T
    mean_residual = np.full(n, 1 / n) @ residuals
    anomalies = residuals - mean_residual
    # Tempering keeps this covariance well conditioned, so forming it loses no accuracy.
    eigenvalues, vectors = np.linalg.eigh(anomalies.T @ anomalies / (n - 1))
    cross_covariance = vectors.T @ (anomalies.T @ z) / (n - 1)
    scales = np.sqrt(1 + eigenvalues.clip(0))
    change = anomalies @ (vectors / (scales + scales**2) @ cross_covariance)
    change += mean_residual @ vectors / scales**2 @ cross_covariance
    return np.subtract(z, change, out=change)
