"""Restricted maximum likelihood for a Gaussian process's length scales and noise.

Newton's method with the average information matrix takes a few steps, where gradient methods take
dozens: Gilmour, Thompson and Cullis, Biometrics 51 (1995).
"""

import numpy as np
from scipy.linalg import blas, lapack

from pde_dci._newton import minimize_newton
from pde_dci._types import Array, Indices
from pde_dci.surrogates.gaussian_process.kernels import compute_correlation_and_derivative

_PILOT_RUNS = 200
_MAX_RUNS = 600
_RESTART_VARIANCE_FRACTION = 0.3  # If more is unexplained, the search is restarted.
_MAX_SINGLE_AXIS_STARTS = 60  # Starts in which one parameter has a short length scale.
_COST_TOLERANCE = 0.1  # In twice the log-likelihood.


def _compute_min_nugget(n: int) -> float:
    """The smallest nugget for which the Cholesky factorisation succeeds despite rounding."""
    return 2e-15 * max(n, 50)


def fit_hyperparameters(x: Array, values: Array, smoothness: float) -> tuple[Array, float]:
    """The (d,) length scales and the nugget.

    Args:
        x: (n, d) points, of unit variance.
        values: (n, k) outputs that share them, each with its own mean and variance.
    """
    (n, d), values = x.shape, values[:, values.any(axis=0)]
    if not values.size:
        return np.ones(d), 1.0
    order = np.random.default_rng(0).permutation(n)
    pilot_rows, rows = order[: max(_PILOT_RUNS, min(20 * d, _MAX_RUNS))], order[:_MAX_RUNS]

    def evaluate_start(subset: Indices, lengths: Array, noise: float) -> _Likelihood:
        return _Likelihood(x[subset], values[subset], smoothness, np.log(np.append(lengths, noise)))

    # Start from low and from high noise, since either may lead to a poor local minimum.
    isotropic = np.full(d, np.sqrt(d))
    starts = [
        min(evaluate_start(pilot_rows, s * isotropic, noise) for s in (0.3, 1.2, 5))
        for noise in (1e-4, 0.1)
    ]
    best = min(map(_minimize_cost, starts))
    if len(pilot_rows) < len(rows):
        start = _Likelihood(x[rows], values[rows], smoothness, best.log_scales)
        best = _minimize_cost(start)
    if best.cost > len(rows) * np.log(_RESTART_VARIANCE_FRACTION):
        # Long length scales treat high frequencies, in all parameters or in one, as noise.
        single_axis = np.where(np.eye(d)[: _MAX_SINGLE_AXIS_STARTS * (d > 1)], 1, 100)
        lengths = [s * shape for shape in (isotropic, *single_axis) for s in (0.02, 0.06, 0.2)]
        start = min(evaluate_start(rows, short_lengths, 0.03) for short_lengths in lengths)
        best = min(best, _minimize_cost(start))
    log_scales = best.log_scales
    return np.exp(log_scales[:d]), max(float(np.exp(2 * log_scales[d])), _compute_min_nugget(n))


class _Likelihood:
    """The cost -2 ln L at the logarithms of the length scales and the noise standard deviation."""

    def __init__(self, x: Array, values: Array, smoothness: float, log_scales: Array) -> None:
        self.data, (n, d) = (x, values, smoothness), x.shape
        self.lower_bounds = np.log([1e-3] * d + [_compute_min_nugget(n) ** 0.5])
        self.upper_bounds = np.log([1e5] * d + [10.0])
        self.log_scales = log_scales = log_scales.clip(self.lower_bounds, self.upper_bounds)
        self.x, self.nugget = x / np.exp(log_scales[:d]), np.exp(2 * log_scales[d])
        self.cost = np.inf
        matrix, self.derivative = compute_correlation_and_derivative(self.x, smoothness)
        matrix.flat[:: n + 1] = 1 + self.nugget
        self.factor, status = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if status:
            return
        self.mean_weights = lapack.dpotrs(self.factor, np.ones(n), lower=True)[0]
        alpha = self._apply_precision(values)
        variances = np.maximum(np.einsum("ij,ij->j", alpha, values) / (n - 1), 1e-300)
        self.alpha = alpha / np.sqrt(variances)
        # A weak prior keeps few runs from being explained by very short length scales.
        self.prior_residual = np.minimum(log_scales[:d] - np.log(d) / 2, 0)
        self.cost = (
            ((n - 1) * np.log(variances).sum() + self.prior_residual @ self.prior_residual / 2)
            / len(variances)
            + 2 * np.log(self.factor.diagonal()).sum()
            + np.log(self.mean_weights.sum())
        )

    def __lt__(self, other: _Likelihood) -> bool:
        return self.cost < other.cost

    def compute_derivatives(self) -> tuple[Array, Array]:
        """The cost's gradient, and the average information, which approximates its Hessian."""
        x, alpha, (n, k) = self.x, self.alpha, self.alpha.shape
        # The lower triangle of the cost's derivative in the correlations.
        sensitivity = lapack.dpotri(self.factor, lower=True)[0]
        mean_vector = self.mean_weights / np.sqrt(self.mean_weights.sum())
        vectors = np.column_stack([mean_vector, alpha / np.sqrt(k)])
        sensitivity = blas.dsyrk(-1.0, vectors, 1.0, sensitivity, lower=True, overwrite_c=True)
        noise_gradient = 2 * self.nugget * sensitivity.trace()
        sensitivity *= self.derivative.T
        sums = sensitivity.sum(axis=0) + sensitivity.sum(axis=1)
        length_gradient = 2 * (sums @ x**2 - 2 * (x * (sensitivity @ x)).sum(axis=0))
        gradient = np.append(length_gradient + self.prior_residual / k, noise_gradient)

        information = []
        for a in alpha.T[:: -(-k // 4), :, None]:  # Four outputs suffice for the curvature.
            tangents = x**2 * (self.derivative @ a) + self.derivative @ (x**2 * a)
            tangents -= 2 * x * (self.derivative @ (x * a))
            tangents = np.hstack([tangents, 2 * self.nugget * a])
            coupling = tangents.T @ a  # With the variance, which is profiled out.
            curvature = tangents.T @ self._apply_precision(tangents)
            information.append(curvature - coupling * coupling.T / n)
        prior = np.diag(np.append(self.prior_residual < 0, 0) / k)
        return gradient, sum(information) / len(information) + prior

    def _apply_precision(self, columns: Array) -> Array:
        """Solve with the correlation matrix, after subtracting the estimated mean."""
        centred = columns - self.mean_weights @ columns / self.mean_weights.sum()
        return lapack.dpotrs(self.factor, centred, lower=True)[0]


def _minimize_cost(start: _Likelihood) -> _Likelihood:
    """Return a local minimum of the cost within the bounds."""
    best = start

    def compute_cost(points: Array, _: Indices) -> Array:
        nonlocal best
        best = min(best, _Likelihood(*start.data, points[0]))
        return np.array([best.cost])

    def compute_derivatives(*_: Array | Indices) -> tuple[Array, Array]:
        gradient, information = best.compute_derivatives()
        return gradient[None], information[None]

    if start.cost < np.inf:
        minimize_newton(
            compute_cost,
            compute_derivatives,
            start.log_scales[None],
            np.array([start.cost]),
            _COST_TOLERANCE,
            lower=start.lower_bounds,
            upper=start.upper_bounds,
        )
    return best
