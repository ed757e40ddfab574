"""Posteriors from Gaussian-process emulators, and their distance from the true one.

Stuart and Teckentrup, Mathematics of Computation (2018).
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from pde_dci import parallel, surrogates
from pde_dci._limits import MAX_HELLINGER_PARAMETERS, MIN_HELLINGER_EFFECTIVE_POINTS
from pde_dci._types import Array, Seed
from pde_dci._validation import validate_integer, validate_rows
from pde_dci._weighted import compute_effective_size
from pde_dci.bayes.posterior import Posterior
from pde_dci.core import Model, Runs


@dataclass(frozen=True, eq=False)
class Emulation:
    """The three posteriors that one emulator gives, each of which `sample` accepts.

    Attributes:
        posterior: The exact posterior.
        emulator: The fitted Gaussian process.
        of: What it emulates: "model", or "misfit" for the negative log-likelihood.
    """

    posterior: Posterior = field(repr=False)
    emulator: surrogates.GaussianProcess
    of: str

    @property
    def mean(self) -> Posterior:
        """The posterior that uses the emulator's mean."""
        return self._substitute_function(self.emulator)

    def random(self, rng: Seed = None, comm: parallel.Comm = None) -> Posterior:
        """Return the posterior of one sample path, drawn with `rng` for all ranks of `comm`."""
        return self._substitute_function(self.emulator.draw(parallel.shared_seed(rng, comm)))

    @property
    def marginal(self) -> Posterior:
        """The posterior whose likelihood is averaged over the emulator's distribution."""
        misfit = self._compute_marginal_misfit
        if self.of == "misfit":
            return self.posterior.changed(misfit=misfit)
        return self.posterior.changed(model=self.emulator, misfit=misfit)

    def _substitute_function(self, function: Model) -> Posterior:
        return self.posterior.changed(**{self.of: function})

    def _compute_marginal_misfit(self, rows: Array) -> Array:
        means, variances = self.emulator(rows), self.emulator.variance(rows)
        if self.of == "misfit":
            return means - variances / 2
        # The emulator's variance is added to the noise's, which changes the determinant too.
        noise, residuals = self.posterior.noise, self.posterior.residuals(means)
        if noise.is_diagonal:
            ratios = 1 + variances / noise.std**2
            return 0.5 * (residuals**2 / ratios + np.log(ratios)).sum(axis=1)
        identity = np.eye(noise.dimension)
        inverse_factor = noise.whiten(identity)
        values = []
        for residual, variance in zip(residuals, variances, strict=True):
            ratio = identity + inverse_factor.T * variance @ inverse_factor
            values.append(residual @ np.linalg.solve(ratio, residual) + np.linalg.slogdet(ratio)[1])
        return 0.5 * np.array(values)


def emulated(
    posterior: Posterior, runs: Runs, of: str = "model", smoothness: float = 2.5
) -> Emulation:
    """Fit a Gaussian process. For any other surrogate, use `posterior.changed(model=surrogate)`.

    Args:
        posterior: The exact posterior.
        runs: Runs of its model.
        of: "model" to emulate the outputs, or "misfit" for the negative log-likelihood.
        smoothness: That of the Matérn kernel.

    Returns:
        The emulator, with its mean, random and marginal posteriors.

    Raises:
        ValueError: `of` or `smoothness` is invalid, or `runs` does not have one output per datum.

    >>> from pde_dci import benchmarks, run
    >>> posterior = benchmarks.stuart_teckentrup(modes=1)
    >>> emulation = emulated(posterior, run(posterior.model, posterior.prior, 30, rng=0))
    >>> hellinger(posterior, emulation.marginal) < 0.01
    True
    """
    if of not in ("model", "misfit"):
        raise ValueError(f'of must be "model" or "misfit", not {of!r}.')
    misfits = 0.5 * (posterior.residuals(runs.outputs) ** 2).sum(axis=1)
    if of == "misfit":
        runs = Runs(runs.parameters, misfits, runs.parameter_names, ["misfit"])
    return Emulation(posterior, surrogates.emulate(runs, posterior.prior, smoothness), of)


def hellinger(
    posterior: Posterior,
    other: Posterior,
    points: ArrayLike | None = None,
    comm: parallel.Comm = None,
) -> float:
    """Estimate the Hellinger distance between two posteriors, by importance sampling.

    Args:
        posterior: The reference distribution.
        other: A posterior with the same prior.
        points: (n, d) draws of the prior; by default 2¹⁴ Sobol points, which suits a fast model
            with a few parameters.
        comm: The ranks that divide the solves; by default all.

    Returns:
        The distance, from 0 to 1.

    Raises:
        ModelError: A solve fails.
        ValueError: The priors differ, or the effective sample size of `points` is below 30.
    """
    d = posterior.dimension
    if points is None:
        name = "Without points, the number of parameters"
        validate_integer(d, name, maximum=MAX_HELLINGER_PARAMETERS)
        points = surrogates.even_sample(posterior.prior, 2**14)
    rows = validate_rows(points, "points", d)
    if other.dimension != d or not np.allclose(
        posterior.prior.logpdf(rows[:8]), other.prior.logpdf(rows[:8])
    ):
        raise ValueError("The two posteriors must have the same prior.")
    first, second = (softmax(each.log_likelihood(rows, comm)) for each in (posterior, other))
    if (size := compute_effective_size(first)) < MIN_HELLINGER_EFFECTIVE_POINTS:
        raise ValueError(
            f"The posterior is so narrow that only about {size:.0f} of the {len(rows):,} points "
            "lie in it. Give more points."
        )
    return float(np.linalg.norm(first**0.5 - second**0.5) / 2**0.5)
