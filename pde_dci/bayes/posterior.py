"""The definition of a Bayesian inverse problem."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pde_dci import parallel
from pde_dci._limits import MAX_PARAMETERS
from pde_dci._types import Array
from pde_dci._validation import make_readonly, validate_names, validate_rows
from pde_dci.core import Model, ModelError
from pde_dci.distributions import (
    DistributionLike,
    Gaussian,
    JointDistribution,
    convert_density,
    convert_distribution,
    convert_to_gaussian,
    is_measurement_array,
    unwrap_distribution,
)
from pde_dci.distributions.transforms import Whitening, create_whitening
from pde_dci.execution.evaluation import evaluate
from pde_dci.model import convert_model, resolve_parameter_names


@dataclass(frozen=True, eq=False)
class Posterior:
    """The distribution of the parameters u, given data = model(u) + noise.

    Attributes:
        model: A callable from (n, d) parameters to (n, k) outputs. Its derivatives are used if it
            has `gradient(rows, weights)`, giving (n, d), or `jacobian(rows)`, giving (n, k, d).
        prior: Any distribution of the d parameters, bounded or not.
        data: (k,).
        noise: One standard deviation or k of them, a (k, k) covariance, or a normal distribution,
            which may have a mean. It is converted to a `Gaussian`.
        misfit: A function from (n, d) parameters to (n,) values, such as an emulator, that
            replaces the negative log-likelihood. The model is then used only for predictions.
        dimension: d.
        parameter_names: Those of the prior or the model; by default lambda1, lambda2, …

    Raises:
        ValueError: `model` is not callable, `prior` cannot be sampled, `data` is not a finite
            vector, `noise` is not a nonsingular Gaussian, or their sizes or names disagree.

    Reference: Stuart, Inverse problems: a Bayesian perspective, Acta Numerica (2010).

    >>> from scipy import stats
    >>> posterior = Posterior(lambda u: 2 * u, stats.norm(0, 1), [1.0], noise=0.5)
    >>> posterior.log_likelihood([[0.0], [1.0]]).tolist()
    [-2.0, -2.0]
    """

    model: Model
    prior: DistributionLike
    data: Any = field(repr=False)
    noise: Any = field(repr=False)
    misfit: Callable[[Array], Array] | None = field(default=None, kw_only=True, repr=False)
    dimension: int = field(init=False, repr=False)
    parameter_names: tuple[str, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        model, data = convert_model(self.model), validate_rows(self.data, "data")
        if min(data.shape) != 1:
            raise ValueError(
                f"data must have shape (k,), one value per output, not {np.shape(self.data)}. For "
                "m repeats of an experiment, give their mean, and divide the noise by √m."
            )
        noise, prior = _convert_noise(self.noise, data.size), convert_distribution(self.prior)
        _ = noise.factor  # Rejects a singular covariance.
        d = prior.dimension
        if d > MAX_PARAMETERS:
            raise ValueError(
                f"A posterior may have {MAX_PARAMETERS:,} parameters, not {d:,}. Expand the field "
                "in fewer modes."
            )
        if (model_dimension := len(model.parameter_names)) not in (0, d):
            raise ValueError(f"The model takes {model_dimension} parameters; the prior has {d}.")
        vars(self).update(
            prior=unwrap_distribution(prior),
            data=make_readonly(data.ravel()),
            noise=noise,
            dimension=d,
            parameter_names=validate_names(resolve_parameter_names(prior, model), d, "lambda"),
        )

    @cached_property
    def whitening(self) -> Whitening:
        """The map from the standard coordinates, in which the methods work, to the parameters."""
        return create_whitening(convert_distribution(self.prior))

    def changed(self, **changes: Any) -> Posterior:
        """Return a copy with `changes` to its `model`, `prior`, `data`, `noise` or `misfit`.

        Raises:
            ValueError: The constructor rejects the new values.
        """
        other = replace(self, **changes)
        if "prior" not in changes:
            vars(other).update(whitening=self.whitening, parameter_names=self.parameter_names)
        return other

    def log_likelihood(self, parameters: ArrayLike, comm: parallel.Comm = None) -> Array:
        """Return the (n,) log-likelihoods, without the normalising constant.

        Args:
            parameters: (n, d).
            comm: The ranks that divide the solves; by default all.

        Raises:
            ModelError: A solve fails, or gives the wrong number of outputs.
        """
        rows = validate_rows(parameters, "parameters", self.dimension)
        if self.misfit is not None:
            return -evaluate(self.misfit, rows, comm, label=None)[:, 0]
        return -0.5 * (self.residuals(evaluate(self.model, rows, comm)) ** 2).sum(axis=1)

    def logpdf(self, parameters: ArrayLike, comm: parallel.Comm = None) -> Array:
        """Return the (n,) log densities at (n, d) `parameters`, up to a constant.

        Nothing is solved outside the prior's support. `comm` and the errors are those of
        `log_likelihood`.
        """
        rows = validate_rows(parameters, "parameters", self.dimension)
        values = np.array(self.prior.logpdf(rows), float).reshape(len(rows))
        if (is_supported := values > -np.inf).any():
            values[is_supported] += self.log_likelihood(rows[is_supported], comm)
        return values

    def residuals(self, outputs: Array) -> Array:
        """Return (n, k) `outputs` minus the data, whitened so that the noise is standard normal.

        Raises:
            ModelError: `outputs` does not have one column per datum.
        """
        if outputs.shape[1] != len(self.data):
            raise ModelError(
                f"The model gives {outputs.shape[1]} outputs, but there are {len(self.data)} "
                "data. Give one datum per output."
            )
        return self.noise.whiten(outputs - self.data + self.noise.mean)


def _convert_noise(noise: DistributionLike, data_count: int) -> Gaussian:
    gaussian = None
    if noise is not None and not is_measurement_array(noise):
        density = convert_density(noise)
        gaussian = convert_to_gaussian(density) if isinstance(density, JointDistribution) else None
    elif np.asarray(noise).dtype.kind in "iuf":
        values, is_matrix = validate_rows(noise, "noise"), np.ndim(noise) == 2
        if not is_matrix and values.min() <= 0:
            raise ValueError(f"noise must be positive standard deviations, not {values.min():g}.")
        gaussian = Gaussian(0, values if is_matrix else values[:, 0] ** 2)
    if gaussian is None:
        raise ValueError(
            f"noise must be Gaussian, and this {type(noise).__name__} is not a distribution of "
            "that kind. Give its standard deviations, a covariance matrix, a bayes.Gaussian, or a "
            "SciPy or chaospy normal distribution."
        )
    if gaussian.dimension not in (1, data_count):
        raise ValueError(f"There are {data_count} data, but noise for {gaussian.dimension}.")
    return gaussian.resized(data_count)
