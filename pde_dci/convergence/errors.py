"""The densities that a map's outputs give, and their distances from those of a reference."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pde_dci._types import Array
from pde_dci.consistent.observations import Observations
from pde_dci.densities import KDE
from pde_dci.distributions import Density

type LevelRecord = dict[str, Any]  # One level's values by table column; undefined ones are absent.

DOMAIN_NORMS = (1, 2, 3, 4, 5)
_DOMAIN_POINT_COUNT = 10_000
_CONSTANTS_POINT_COUNT = 10_000  # The outputs over which B and L are maximised.


@dataclass(frozen=True, eq=False)
class Prediction:
    """One map's (n, k) outputs, with their Scott KDE and the ratio r = observed / KDE."""

    outputs: Array
    observed: Density

    @cached_property
    def kde(self) -> KDE:
        return KDE(self.outputs)

    @cached_property
    def log_densities(self) -> Array:
        return self.kde.logpdf(self.outputs)

    @cached_property
    def ratio(self) -> Array:
        return np.exp(np.ravel(self.observed.logpdf(self.outputs)) - self.log_densities)

    @cached_property
    def constants(self) -> tuple[float, float]:
        return estimate_constants(self.kde, self.outputs, self.log_densities)


def estimate_constants(
    kde: KDE, outputs: Array, log_densities: Array | None = None
) -> tuple[float, float]:
    """B and L: the largest density and gradient norm at `outputs`. It reuses `log_densities`."""
    points = outputs[:_CONSTANTS_POINT_COUNT]
    log_densities = kde.logpdf(points) if log_densities is None else log_densities[: len(points)]
    return float(np.exp(log_densities.max())), compute_norm(kde.gradient(points), np.inf)


def convert_to_density(observations: Observations) -> Density:
    """The observed density, in the order of the runs' outputs; of measurements, their Scott KDE."""
    return observations.density or KDE(observations.points)


def compute_norm(values: Array, p: float, weights: Array | None = None) -> float:
    """The L^p norm under the samples' distribution, of (n,) values or of rows' 2-norms.

    >>> compute_norm(np.array([[3.0, 4.0], [0.0, 0.0]]), np.inf)
    5.0
    """
    scale = np.abs(values).max()
    if scale == 0:
        return 0.0
    # Without scaling, high powers of densities in many dimensions would overflow or underflow.
    rows = values.reshape(len(values), -1) / scale
    squares = np.einsum("ij,ij->i", rows, rows)
    if np.isinf(p):
        return float(scale * np.sqrt(squares.max()))
    powers = squares ** (p / 2) * (1 if weights is None else weights)
    return float(scale * powers.mean() ** (1 / p))


def compute_total_variation(first: Array, second: Array) -> float:
    """The distance between two weightings of the same samples; neither need sum to 1."""
    return float(np.abs(first / first.sum() - second / second.sum()).sum() / 2)


def compute_domain_errors(
    first: KDE, second: KDE, seed: int, domain: Array | None = None
) -> list[float]:
    """The L^r(D) distances of two densities, for each r of DOMAIN_NORMS.

    Importance sampling from the mixture of both densities suits any tails and dimension.
    `domain` is (2, k), the lower and upper corners of D; by default D is unbounded.
    """
    points = np.vstack(
        [density.sample(_DOMAIN_POINT_COUNT // 2, seed) for density in (first, second)]
    )
    f, g = first.pdf(points), second.pdf(points)
    importance_weights = 2 / (f + g)
    if domain is not None:
        importance_weights *= ((points >= domain[0]) & (points <= domain[1])).all(axis=1)
    return [compute_norm(f - g, r, importance_weights) for r in DOMAIN_NORMS]
