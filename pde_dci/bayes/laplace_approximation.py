"""The maximum a posteriori (MAP) point, and the Laplace approximation."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import scipy
from numpy.typing import ArrayLike

from pde_dci import parallel
from pde_dci._limits import MAX_DRAW_VALUES
from pde_dci._types import Array, Seed
from pde_dci._validation import validate_integer, validate_rows
from pde_dci.bayes.finite_differences import compute_differences
from pde_dci.bayes.low_rank_gaussian import LowRankGaussian
from pde_dci.bayes.modes import find_modes
from pde_dci.bayes.optimization import fit_gaussian, maximize_by_newton
from pde_dci.bayes.posterior import Posterior
from pde_dci.bayes.target import Target
from pde_dci.distributions.gaussian import validate_covariance_size
from pde_dci.distributions.transforms import AffineWhitening, QuantileWhitening

_TOLERANCE = 1e-12
_SCORE_BOUND = 7  # This standard coordinate represents a bound of the prior.


def map_point(
    posterior: Posterior,
    rng: Seed = 0,
    *,
    start: ArrayLike | None = None,
    comm: parallel.Comm = None,
) -> Array:
    """Find the parameters of greatest posterior density, by several local searches.

    Args:
        posterior: The distribution to maximise.
        rng: A seed or a Generator, for the starting points.
        start: (m, d) starting points; by default draws of the prior.
        comm: The ranks that divide the searches; by default all.

    Returns:
        The (d,) parameters, which may lie on a bound of the prior.

    Raises:
        ModelError: The model fails at every draw of the prior, or its outputs have a wrong shape.
        ValueError: A row of `start` has zero posterior density.

    >>> from scipy import stats
    >>> posterior = Posterior(lambda u: 2 * u, stats.uniform(0, 1), [1.5], noise=0.5)
    >>> map_point(posterior).round(4).tolist()
    [0.75]
    """
    target = Target(posterior)
    modes = find_modes(target, parallel.shared_seed(rng, comm), comm, start)

    def refine_mode(block: slice) -> tuple[float, Array]:
        with np.errstate(all="ignore"):
            (z,) = maximize_by_newton(target, modes[block.start].gaussian.mean[None], _TOLERANCE)
            if isinstance(target.whitening, QuantileWhitening) and abs(z).max() < _SCORE_BOUND:
                z = _maximize_parameter_density(target, target.whitening, z)
        point = target.whitening.to_parameters(z[None])
        return posterior.logpdf(point, target.solver_comm)[0], point[0]

    maxima = parallel.map_blocks(refine_mode, len(modes), comm, solver_comm=target.solver_comm)
    return max(maxima, key=lambda maximum: maximum[0])[1]


def _maximize_parameter_density(
    target: Target, whitening: QuantileWhitening, start: Array
) -> Array:
    """A mode depends on the coordinates, so the whitening's Jacobian is removed from the prior."""
    preconditioner = fit_gaussian(target, start)

    def to_standard(w: Array) -> Array:
        return (start + preconditioner.apply_sqrt(w[None])).clip(-_SCORE_BOUND, _SCORE_BOUND)

    def compute_prior_term(z: Array) -> Array:
        return (z * z / 2 + np.log(whitening.compute_derivatives(z))).sum(axis=1)

    def compute_objective(w: Array) -> tuple[float, Array]:
        z = to_standard(w)
        potential, gradient = target.compute_potential_and_gradient(z)
        gradient = (gradient + compute_differences(compute_prior_term, z)) * (abs(z) < _SCORE_BOUND)
        value = np.nan_to_num(potential + compute_prior_term(z), nan=1e30)
        return value[0], np.nan_to_num(preconditioner.apply_sqrt(gradient)[0])

    options = {"ftol": 1e-15, "gtol": 1e-8}
    result = scipy.optimize.minimize(
        compute_objective, np.zeros_like(start), jac=True, method="L-BFGS-B", options=options
    )
    return to_standard(result.x)[0]


@dataclass(frozen=True, eq=False)
class Laplace:
    """A Gaussian in the coordinates that make the prior normal, so it keeps the prior's bounds.

    With a Gaussian prior it is the usual one, centred on the MAP point. It is a `Distribution`.

    Attributes:
        posterior: The distribution that it approximates.
        shape: The Gaussian, in standard coordinates.
    """

    posterior: Posterior = field(repr=False)
    shape: LowRankGaussian = field(repr=False)

    @property
    def median(self) -> Array:
        """The (d,) medians of the parameters."""
        return self.posterior.whitening.to_parameters(self.shape.mean[None])[0]

    @property
    def mean(self) -> Array:
        """The (d,) means; from fixed random draws if the whitening is not affine."""
        return self._moments[0]

    @property
    def covariance(self) -> Array:
        """The (d, d) covariance."""
        return self._moments[1].T @ self._moments[1]

    @property
    def std(self) -> Array:
        """The (d,) standard deviations."""
        return np.linalg.norm(self._moments[1], axis=0)

    def sample(self, n: int, rng: Seed = None) -> Array:
        """Return (n, d) parameters, drawn with the seed or Generator `rng`."""
        d = self.posterior.dimension
        n = validate_integer(n, f"With {d:,} parameters, n", maximum=MAX_DRAW_VALUES // d)
        return self._transform_normal(np.random.default_rng(rng).standard_normal((n, d)))

    def logpdf(self, points: ArrayLike) -> Array:
        """Return the log density, (n,), at (n, d) `points`."""
        rows = validate_rows(points, "points", self.posterior.dimension)
        whitening = self.posterior.whitening
        z = whitening.to_standard(rows)
        w = self.shape.apply_inverse_sqrt(z - self.shape.mean)
        # The distribution of the parameters when z is standard normal.
        base = (
            whitening.gaussian if isinstance(whitening, AffineWhitening) else self.posterior.prior
        )
        return base.logpdf(rows) + (z * z - w * w).sum(axis=1) / 2 - self.shape.log_volume

    def _transform_normal(self, normal: Array) -> Array:
        return self.posterior.whitening.to_parameters(
            self.shape.mean + self.shape.apply_sqrt(normal)
        )

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """The mean, and rows whose outer products sum to the covariance."""
        whitening, d = self.posterior.whitening, validate_covariance_size(self.posterior.dimension)
        if isinstance(whitening, AffineWhitening):
            return self.median, whitening.gaussian.colour(self.shape.apply_sqrt(np.eye(d)))
        normal = np.random.default_rng(0).standard_normal((min(2**16, 2**23 // d), d))
        points = self._transform_normal(np.vstack([normal, -normal]))
        return points.mean(axis=0), (points - points.mean(axis=0)) / len(points) ** 0.5


def laplace(
    posterior: Posterior,
    rng: Seed = 0,
    *,
    start: ArrayLike | None = None,
    comm: parallel.Comm = None,
) -> Laplace:
    """Fit a Gaussian at the mode of greatest mass. It is exact for a linear, Gaussian problem.

    The Hessian is Gauss–Newton's above 200 parameters, or above 20 if the model has no gradient.
    The arguments `posterior`, `rng`, `start` and `comm`, and the errors, are those of `map_point`.

    Returns:
        The approximation, with its moments, density and sampler.

    >>> from scipy import stats
    >>> fit = laplace(Posterior(lambda u: u, stats.norm(1, 2), [3.0], noise=2))
    >>> fit.mean.round(6).tolist(), fit.covariance.round(6).tolist()
    ([2.0], [[2.0]])
    """
    target = Target(posterior)
    z = find_modes(target, parallel.shared_seed(rng, comm), comm, start)[0].gaussian.mean
    full_hessian = target.dimension <= (200 if target.has_gradient else 20)
    with np.errstate(all="ignore"):
        (z,) = target.run_once(partial(maximize_by_newton, target, z[None], _TOLERANCE), comm)
        gaussian = target.run_once(partial(fit_gaussian, target, z, full_hessian), comm)
    return Laplace(posterior, gaussian)
