"""Local maximisation of a posterior in standard coordinates, and its curvature at a point."""

import numpy as np
import scipy

from pde_dci._newton import DampedSolver, minimize_newton
from pde_dci._types import Array, Indices
from pde_dci.bayes.finite_differences import compute_differences
from pde_dci.bayes.low_rank_gaussian import LowRankGaussian
from pde_dci.bayes.target import Target

LOW_DIMENSION = 10  # Up to this dimension, finite-difference Hessians are used.
_GRADIENT_HESSIAN_DIMENSION = 200  # The same, for a model that has a gradient.
_JACOBIAN_ENTRY_BUDGET = 5 * 10**7

# At n points: (n, d) gradients, and their Hessians' (n, r) eigenvalues and (n, r, d) eigenvectors.
type Curvature = tuple[Array, Array, Array]


def choose_batch_size(target: Target) -> int:
    """Return the number of searches to vectorise. More would cost memory or change the rounding."""
    entry_count = target.data_count * target.dimension
    return int(np.clip(2**20 // entry_count, 1, 16)) if target.is_least_squares else 1


def maximize_posterior(target: Target, starts: Array, tolerance: float = 1e-3) -> Array:
    """Return a local maximum for each of (n, d) `starts`, to `tolerance` in the log density."""
    if target.dimension > LOW_DIMENSION and (target.has_gradient or not _can_store_hessian(target)):
        return np.array([_maximize_by_lbfgs(target, start, tolerance) for start in starts])
    return maximize_by_newton(target, starts, tolerance)


def maximize_by_newton(
    target: Target, starts: Array, tolerance: float, prior_shift: float = 0.0
) -> Array:
    """Maximise by damped Newton steps, with the prior's mean at `prior_shift` × each start."""
    if not _can_store_hessian(target):
        return starts
    prior_means = prior_shift * starts

    def compute_objective(z: Array, rows: Indices) -> Array:
        return target.compute_negative_log_posterior(z) - np.vecdot(z, prior_means[rows])

    def compute_derivatives(z: Array, rows: Indices) -> tuple[Array, DampedSolver]:
        gradients, eigenvalues, vectors = _compute_curvature(target, z, one_sided=tolerance > 1e-6)
        gradients += z - prior_means[rows]
        return gradients, _build_low_rank_solver(z, gradients, eigenvalues, vectors)

    values = compute_objective(starts, np.arange(len(starts)))
    # Along a curved ridge only heavily damped steps succeed, and each decreases the value little.
    return minimize_newton(
        compute_objective,
        compute_derivatives,
        starts,
        values,
        tolerance,
        min_decrease=tolerance / 100,
    )


def fit_gaussian(target: Target, point: Array, full_hessian: bool = False) -> LowRankGaussian:
    """Return the Gaussian centred on `point` that has the posterior's curvature there."""
    if not _can_store_hessian(target):
        return LowRankGaussian.from_mean(point)
    _, (eigenvalues,), (eigenvectors,) = _compute_curvature(target, point[None], full_hessian)
    is_informed = abs(eigenvalues) > 1e-9
    scales = np.maximum(1 + eigenvalues[is_informed], 1e-2) ** -0.5
    return LowRankGaussian(point, eigenvectors[is_informed], scales)


def _build_low_rank_solver(
    z: Array, gradients: Array, eigenvalues: Array, vectors: Array
) -> DampedSolver:
    """For the Hessians I + Vᵀ diag(eigenvalues) V, made positive definite."""
    curvatures = np.maximum(1 + eigenvalues, 0.1)
    projected = np.matvec(vectors, gradients)
    orthogonal = gradients - np.vecmat(projected, vectors)
    # The potential is flat in the tails of a bounded prior, where a search would stall.
    trust_radii = np.maximum(2, abs(z).max(axis=1))

    def solve_damped(damping: Array) -> Array:
        shifts = damping[:, None]
        steps = np.vecmat(projected / (curvatures + shifts), vectors) + orthogonal / (1 + shifts)
        return steps / np.maximum(1, abs(steps).max(axis=1) / trust_radii)[:, None]

    return DampedSolver(solve_damped, np.maximum(1, 1e-6 * eigenvalues.max(axis=1)))


def _compute_curvature(
    target: Target, z: Array, full_hessian: bool = False, one_sided: bool = False
) -> Curvature:
    """The potential's curvature. Gauss–Newton's is used for least squares or in high dimension."""
    max_dimension = _GRADIENT_HESSIAN_DIMENSION if target.has_gradient else LOW_DIMENSION
    prefers_full = not target.is_least_squares and target.dimension <= max_dimension
    if full_hessian or prefers_full or target.posterior.misfit is not None:
        hessians = compute_differences(
            lambda rows: target.compute_potential_and_gradient(rows)[1], z, 1e-4
        )
        eigenvalues, vectors = np.linalg.eigh((hessians + hessians.mT) / 2)
        return target.compute_potential_and_gradient(z)[1], eigenvalues, vectors.mT
    outputs = target.compute_outputs(z)
    jacobians = target.compute_jacobians(z, outputs if one_sided else None)
    gradients = (target.posterior.residuals(outputs)[:, None] @ jacobians)[:, 0]
    if target.whitening.has_remainder:
        gradients += compute_differences(target.whitening.compute_remainder, z)
    _, singular_values, vectors = np.linalg.svd(jacobians, full_matrices=False)
    return gradients, np.square(singular_values, dtype=float), vectors


def _can_store_hessian(target: Target) -> bool:
    row_count = target.data_count if target.posterior.misfit is None else target.dimension
    return row_count * target.dimension <= _JACOBIAN_ENTRY_BUDGET


def _maximize_by_lbfgs(target: Target, start: Array, tolerance: float) -> Array:
    initial_value = target.compute_negative_log_posterior(start[None])[0]

    def compute_objective(z: Array) -> tuple[float, Array]:
        (potential,), (gradient,) = target.compute_potential_and_gradient(z[None])
        if not np.isfinite(potential):  # The line search backtracks from a high, finite value.
            return initial_value + abs(initial_value) + 1, np.zeros_like(z)
        return potential + z @ z / 2, gradient + z

    options = {"maxiter": 1000, "maxcor": 30, "ftol": 1e-6 * tolerance, "gtol": tolerance}
    return scipy.optimize.minimize(
        compute_objective, start, jac=True, method="L-BFGS-B", options=options
    ).x
