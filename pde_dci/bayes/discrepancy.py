"""The difference between a model and the true system, as a Gaussian to add to the noise.

posterior.changed(noise=posterior.noise + discrepancy)
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from pde_dci import parallel
from pde_dci._limits import MAX_APPROXIMATION_ERROR_SAMPLES, MAX_DISCREPANCY_POINTS, MAX_DRAW_VALUES
from pde_dci._types import Array, Seed
from pde_dci._validation import validate_integer, validate_rows
from pde_dci.bayes.modes import find_modes
from pde_dci.bayes.posterior import Posterior
from pde_dci.bayes.target import Target
from pde_dci.core import Model
from pde_dci.distributions import DistributionLike
from pde_dci.distributions.gaussian import (
    Gaussian,
    compute_sample_covariance,
    validate_covariance_size,
)
from pde_dci.execution.evaluation import evaluate
from pde_dci.execution.sampling import run
from pde_dci.execution.store import StoreLike
from pde_dci.surrogates.gaussian_process.kernels import compute_correlation

# Fractions of the points' extent. Longer ones act as polynomials, and make intervals too narrow.
_LENGTHS = np.geomspace(0.02, 0.5, 12)
_SMOOTHNESS = 2.5


def approximation_error(
    coarse: Model,
    fine: Model,
    prior: DistributionLike,
    samples: int = 200,
    rng: Seed = None,
    *,
    store: StoreLike = None,
    comm: parallel.Comm = None,
) -> Gaussian:
    """Estimate the error of a coarse model under the prior.

    Args:
        coarse: The model that the posterior will use.
        fine: A more accurate model of the same outputs.
        prior: The distribution of the parameters.
        samples: The number of solves of each model.
        rng: A seed or a Generator.
        store: A directory in which the fine solves are saved.
        comm: The ranks that divide the solves; by default all.

    Returns:
        The Gaussian with the sample mean and covariance of `fine` minus `coarse`.

    Raises:
        ModelError: A solve fails.
        ValueError: The models' output counts differ, or a size exceeds its limit.

    Reference: Kaipio and Somersalo, Statistical and Computational Inverse Problems (Springer).

    >>> from scipy import stats
    >>> error = approximation_error(lambda u: u, lambda u: u + 3, stats.norm(), rng=0)
    >>> error.mean.round(9).tolist(), error.std.round(9).tolist()
    ([3.0], [0.0])
    """
    samples = validate_integer(
        samples, "samples", minimum=2, maximum=MAX_APPROXIMATION_ERROR_SAMPLES
    )
    k = validate_covariance_size(run(coarse, prior, 1, 0, comm=comm).outputs.shape[1])
    validate_integer(
        samples, f"With {k:,} outputs, samples", minimum=2, maximum=MAX_DRAW_VALUES // k
    )
    runs = run(fine, prior, samples, rng, store=store, comm=comm)
    coarse_outputs = evaluate(coarse, runs.parameters, comm)
    if coarse_outputs.shape != runs.outputs.shape:
        raise ValueError(
            f"The fine model gives {runs.outputs.shape[1]} outputs and the coarse one "
            f"{coarse_outputs.shape[1]}. They must predict the same data."
        )
    errors = runs.outputs - coarse_outputs
    return Gaussian(errors.mean(axis=0), compute_sample_covariance(errors))


def process_discrepancy(
    posterior: Posterior,
    points: ArrayLike,
    *,
    deviation: float | None = None,
    length: float | None = None,
    comm: parallel.Comm = None,
) -> Gaussian:
    """Fit a Matérn-5/2 process over the locations or times of the data.

    It widens the parameters' intervals to the extent that the process is confounded with them.

    Args:
        posterior: The problem without a discrepancy.
        points: (k, dim), one per datum.
        deviation: The process's standard deviation, in the data's units.
        length: Its length scale, as a fraction of the points' extent along each axis. By default
            both are averaged over their posterior, with the model linearised at its mode.
        comm: The ranks that divide the solves; by default all.

    Returns:
        The discrepancy at the k points, with mean zero.

    Raises:
        ModelError: The model fails at every draw of the prior.
        ValueError: `deviation` or `length` is not positive, or `points` has a wrong size.

    Reference: Kennedy and O'Hagan, J. R. Stat. Soc. B (2001).

    >>> from scipy import stats
    >>> x = np.linspace(0, 1, 20)
    >>> posterior = Posterior(lambda u: u * x, stats.norm(), x + np.sin(9 * x), noise=0.01)
    >>> widened = posterior.changed(noise=posterior.noise + process_discrepancy(posterior, x))
    >>> [bool(each.log_likelihood([1.0])[0] > -20) for each in (posterior, widened)]
    [False, True]
    """
    x = _validate_process(posterior, points, deviation, length)
    target = Target(posterior)
    mode = find_modes(target, 0, comm, None)[0].gaussian.mean
    x = _normalize_points(x, x)

    def compute_kernel(scale: float) -> Array:
        return compute_correlation(x / scale, x / scale, _SMOOTHNESS)

    return _compute_mean_process(target, mode, compute_kernel, deviation, length, comm)


def orthogonal_discrepancy(
    posterior: Posterior,
    points: ArrayLike,
    domain: ArrayLike,
    model: Model,
    *,
    deviation: float | None = None,
    length: float | None = None,
    comm: parallel.Comm = None,
) -> Gaussian:
    """Fit a process that is orthogonal to the model's derivatives over a domain.

    The parameters are then those of the least-squares fit to the true system over that domain,
    and stay identifiable. The derivatives are taken once, at the posterior's mode. `posterior`,
    `points`, `deviation`, `length`, `comm` and the errors are those of `process_discrepancy`.

    Args:
        domain: (m, dim) points that cover the domain evenly.
        model: The posterior's model, but with its m outputs at those points.

    Returns:
        The discrepancy at the k points of the data, with mean zero.

    Raises:
        ModelError: `model` does not vary with the parameters.

    Reference: Plumlee, J. Amer. Statist. Assoc. (2017).
    """
    x = _validate_process(posterior, points, deviation, length)
    nodes = validate_rows(domain, "domain", x.shape[1])
    validate_integer(len(nodes), "The number of domain points", maximum=MAX_DISCREPANCY_POINTS)
    target = Target(posterior)
    mode = find_modes(target, 0, comm, None)[0].gaussian.mean
    domain_target = Target(posterior.changed(model=model, data=np.zeros(len(nodes)), noise=1.0))
    (jacobian,) = domain_target.run_once(lambda: domain_target.compute_jacobians(mode[None]), comm)
    if not jacobian.any():
        raise domain_target.create_error("to vary with the parameters over the domain")
    vectors, singular_values, _ = np.linalg.svd(jacobian, full_matrices=False)
    basis = vectors[:, singular_values > 1e-7 * singular_values[0]]
    x, nodes = _normalize_points(x, nodes), _normalize_points(nodes, nodes)

    def compute_kernel(scale: float) -> Array:
        a, b = x / scale, nodes / scale
        cross = compute_correlation(a, b, _SMOOTHNESS) @ basis
        gram = basis.T @ compute_correlation(b, b, _SMOOTHNESS) @ basis
        return compute_correlation(a, a, _SMOOTHNESS) - cross @ np.linalg.solve(gram, cross.T)

    return _compute_mean_process(target, mode, compute_kernel, deviation, length, comm)


def _validate_process(
    posterior: Posterior, points: ArrayLike, std: float | None, length: float | None
) -> Array:
    if not all(0 < value < np.inf for value in (std, length) if value is not None):
        raise ValueError(f"deviation and length must be positive, not {std} and {length}.")
    x = validate_rows(points, "points")
    if len(x) != len(posterior.data):
        raise ValueError(f"There are {len(posterior.data)} data, but {len(x)} points for them.")
    name = "For a Gaussian process, the number of data"
    validate_integer(len(x), name, minimum=2, maximum=MAX_DISCREPANCY_POINTS)
    return x


def _normalize_points(x: Array, reference: Array) -> Array:
    extent = np.ptp(reference, axis=0)
    return (x - reference.mean(axis=0)) / np.where(extent > 0, extent, 1)


def _compute_mean_process(
    target: Target,
    mode: Array,
    compute_kernel: Callable[[float], Array],
    std: float | None,
    length: float | None,
    comm: parallel.Comm,
) -> Gaussian:
    """The Gaussian that approximates the mixture over the unspecified `std` and `length`."""
    noise, z = target.posterior.noise, mode[None]
    (jacobian,) = target.run_once(lambda: target.compute_jacobians(z), comm)
    (residual,) = target.posterior.residuals(
        target.run_once(lambda: target.compute_outputs(z), comm)
    )
    # Linearised, residual - J mode is N(0, I + J Jᵀ + std² K). This whitens the first two terms.
    u, s, _ = np.linalg.svd(jacobian, full_matrices=False)
    whitening = np.eye(len(residual)) + u * (1 / np.sqrt(1 + s * s) - 1) @ u.T
    whitened_jacobian = whitening @ jacobian
    whitened_residual = whitening @ (residual - jacobian @ mode)
    whitening = noise.whiten(whitening, transpose=True)
    rms_std = np.sqrt(np.mean((1 + residual**2) * noise.std**2))
    stds = rms_std * np.geomspace(1e-2, 1e2, 120) if std is None else np.array([std])

    def compute_evidence(kernel: Array, variances: Array) -> tuple[Array, Array]:
        """The log evidence and the parameters' mean, for each variance times `kernel`."""
        eigenvalues, vectors = np.linalg.eigh(whitening @ kernel @ whitening.T)
        spectra = 1 + np.outer(variances, eigenvalues.clip(min=0))
        projected = whitened_residual @ vectors
        log_evidences = -(projected**2 / spectra + np.log(spectra)).sum(axis=1) / 2
        return log_evidences, projected / spectra @ (vectors.T @ whitened_jacobian)

    lengths = _LENGTHS if length is None else [length]
    fits = [compute_evidence(compute_kernel(scale), stds**2) for scale in lengths]
    log_evidences, means = map(np.array, zip(*fits, strict=True))
    # The prior is uniform in std; one uniform in its logarithm would concentrate at zero.
    weights = softmax(np.log(stds) + log_evidences)
    covariance = np.zeros_like(whitening)
    for variance, scale in zip(weights @ stds**2, lengths, strict=True):
        covariance += variance * compute_kernel(scale)
    # The variance of the parameters' mean over the hyperparameters is added to the discrepancy.
    offsets = (means - compute_evidence(covariance, np.ones(1))[1]) * np.sqrt(weights)[:, :, None]
    factor = noise.colour(offsets.reshape(weights.size, -1) @ jacobian.T)
    return Gaussian(0, (covariance + covariance.T) / 2 + factor.T @ factor)
