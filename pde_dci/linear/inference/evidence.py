"""Empirical Bayes: the hyperparameters that maximise evidence × hyperprior, for b batches."""

from typing import NamedTuple

import numpy as np

from pde_dci._newton import minimize_newton
from pde_dci._types import Array, Indices
from pde_dci.linear.inference.conditioning import (
    SufficientStatistics,
    WeightPosterior,
    compute_weight_posterior,
)
from pde_dci.linear.inference.hyperprior import Hyperprior
from pde_dci.linear.priors import NOISE

_DIFFERENCE_STEP = 1e-5
_TOLERANCE = 0.005  # In the log evidence.


class EvidenceMaximum(NamedTuple):
    log_parameters: Array  # (b, p).
    posterior: WeightPosterior
    objective: Array  # The logarithm of evidence × hyperprior, (b,).
    information: Array  # Fisher's, plus the hyperprior's precision: (b, p, p).


def maximize_evidence(
    statistics: SufficientStatistics, hyperprior: Hyperprior, start: Array
) -> EvidenceMaximum:
    """Maximise by Fisher scoring, from (b, p) log hyperparameters."""

    def evaluate_point(x: Array) -> tuple[Array, WeightPosterior, Array]:
        log_variances = hyperprior.compute_log_variances(x)
        posterior = compute_weight_posterior(statistics, log_variances, x[:, NOISE])
        return x, posterior, hyperprior.compute_objective(x, posterior)

    x, posterior, objective = evaluate_point(start)
    information = np.zeros((*x.shape, x.shape[1]))

    def compute_cost(points: Array, rows: Indices) -> Array:
        """The negative objective. Each batch retains the best of its posteriors."""
        nonlocal x, posterior, objective
        previous, candidates = (x, objective, *posterior), x.copy()
        candidates[rows] = points
        x, posterior, objective = evaluate_point(candidates)
        if (is_rejected := objective <= previous[1]).any():
            for new, old in zip((x, objective, *posterior), previous, strict=True):
                new[is_rejected] = old[is_rejected]
        return -objective[rows]

    def compute_derivatives(_: Array, rows: Indices) -> tuple[Array, Array]:
        gradient, information[:] = _differentiate_objective(statistics, hyperprior, x, posterior)
        return -gradient[rows], information[rows]

    if hyperprior.is_free.any():
        lower, upper = np.where(hyperprior.is_free, [hyperprior.lower, hyperprior.upper], start)
        minimize_newton(
            compute_cost,
            compute_derivatives,
            x,
            -objective,
            _TOLERANCE,
            lower=lower,
            upper=upper,
            initial_damping=1,
        )
    return EvidenceMaximum(x, posterior, objective, information)


def _differentiate_objective(
    statistics: SufficientStatistics,
    hyperprior: Hyperprior,
    log_parameters: Array,
    posterior: WeightPosterior,
) -> tuple[Array, Array]:
    """The gradient of the objective, (b, p), and its expected negative Hessian, (b, p, p)."""
    # The resolution matrix R is I - the whitened covariance. Only its diagonal and squares enter.
    matrix = posterior.covariance_root.swapaxes(1, 2) @ posterior.covariance_root
    diagonal = np.einsum("bjj->bj", matrix)
    diagonal -= 1
    resolutions, squares = -diagonal, np.square(matrix, out=matrix)
    effective_count, square_sums = resolutions.sum(axis=1), squares.sum(axis=2)

    # The variances do not depend on the noise, so its row is the unperturbed value.
    steps = _DIFFERENCE_STEP * np.eye(log_parameters.shape[1])[:, None]
    perturbed = hyperprior.compute_log_variances(log_parameters + steps)
    jacobian = ((perturbed - perturbed[NOISE]) / _DIFFERENCE_STEP).swapaxes(0, 1)

    scaled_modes = hyperprior.scaled_modes
    scores = posterior.whitened_mean**2 - resolutions
    variances = posterior.prior_std[:, scaled_modes] ** 2
    scores[:, scaled_modes] += variances / (variances.sum(axis=1, keepdims=True) + 1e-300)
    gradient = (jacobian @ scores[..., None])[..., 0] / 2
    gradient[:, NOISE] = posterior.chi_square - (statistics.sample_counts - effective_count)
    gradient -= (log_parameters - hyperprior.mean) @ hyperprior.precision

    information = jacobian @ squares @ jacobian.swapaxes(1, 2) / 2
    cross_terms = (jacobian @ (resolutions - square_sums)[..., None])[..., 0]
    information[:, NOISE] = information[..., NOISE] = cross_terms
    information[:, NOISE, NOISE] = 2 * (
        statistics.sample_counts - 2 * effective_count + square_sums.sum(axis=1)
    )
    return gradient, information + hyperprior.precision
