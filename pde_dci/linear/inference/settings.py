"""The validated settings of a fit. A hyperparameter that they do not fix is learned."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from pde_dci._errors import Argument, ArgumentError
from pde_dci._limits import MAX_PRIOR_SMOOTHNESS
from pde_dci._types import Array
from pde_dci._validation import validate_rows
from pde_dci.linear.box import Box
from pde_dci.linear.equation import Equation
from pde_dci.linear.priors import Prior


@dataclass(frozen=True, eq=False)
class FitSettings:
    """The equation, its domain and the prior.

    Attributes:
        noise_std: The median standard deviation of the noise, or None to learn it.
        smoothness: A number, "empirical" or "hierarchical".
        tempering: The factor on the prior's variance, applied after that has been learned.
    """

    equation: Equation
    box: Box
    prior: Prior
    noise_std: float | None
    smoothness: float | str
    tempering: int = 1

    def __post_init__(self) -> None:
        prior, smoothness, dimension = self.prior, self.smoothness, self.box.dimension
        is_fixed = isinstance(smoothness, Real) and 0 < float(smoothness) <= MAX_PRIOR_SMOOTHNESS
        if not is_fixed and smoothness not in ("empirical", "hierarchical"):
            raise ArgumentError(
                t"{Argument('smoothness')} must be 'empirical', 'hierarchical' or a number above 0 "
                t"and up to {MAX_PRIOR_SMOOTHNESS}, not {smoothness!r}."
            )
        if not isinstance(prior, Prior):
            raise ValueError(f"Expected a prior, such as Matern(), not {prior!r}.")
        if smoothness != "empirical" and not prior.has_smoothness:
            raise ValueError(f"{type(prior).__name__} has a fixed smoothness. Omit smoothness.")
        length_count = np.asarray(prior.fixed_length).size
        if length_count not in (1, dimension) or np.asarray(prior.scale).ndim:
            raise ValueError(f"The prior takes one scale, and one length or {dimension}.")


def validate_equation(equation: object) -> Equation:
    if not isinstance(equation, Equation):
        raise ValueError(
            f"Expected an equation, such as Schrodinger(boundary=g), not {equation!r}."
        )
    return equation


def validate_noise(noise: ArrayLike | None, sample_count: int) -> tuple[float | None, Array]:
    """The median standard deviation, and the precision of each value relative to it."""
    if noise is None:
        return None, np.ones(sample_count)
    stds = validate_rows(noise, "noise", 1)[:, 0]
    if len(stds) not in (1, sample_count) or stds.min() <= 0:
        raise ArgumentError(
            t"{Argument('noise')} must be one positive standard deviation, or {sample_count:,} of "
            t"them. Omit it to have it estimated."
        )
    median_std = float(np.median(stds))
    return median_std, np.broadcast_to((median_std / stds) ** 2, sample_count)
