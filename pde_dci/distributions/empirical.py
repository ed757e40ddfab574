"""Weighted points that represent a distribution, such as the parameters of runs or of an update."""

from typing import NamedTuple

import numpy as np

from pde_dci._types import Array
from pde_dci._weighted import sample_stratified

_RESAMPLE_SIZE = 2**14


class WeightedPoints(NamedTuple):
    """An empirical distribution.

    Attributes:
        points: (n, d).
        weights: (n,), positive and summing to 1.
    """

    points: Array
    weights: Array

    @property
    def dimension(self) -> int:
        return self.points.shape[1]


def create_weighted_points(points: Array, weights: Array | None = None) -> WeightedPoints:
    """Drop the points of zero weight. By default the weights are equal."""
    if weights is None:
        return WeightedPoints(points, np.full(len(points), 1 / len(points)))
    return WeightedPoints(points[weights > 0], weights[weights > 0])


def subsample_with_tails(sample: WeightedPoints, size: int) -> WeightedPoints:
    """Return about `size` reweighted points, which retain the tails at the highest resolution."""
    points, weights = sample
    if np.ptp(weights):  # Otherwise a point of negligible weight could represent a stratum.
        points = points[sample_stratified(weights, np.full(_RESAMPLE_SIZE, 0.5))]
    ranks = points.argsort(axis=0).argsort(axis=0)
    return stratify_tails(points, (ranks + 0.5) / len(points), size)


def stratify_tails(points: Array, quantile_levels: Array, size: int) -> WeightedPoints:
    """Return one of the equally weighted `points` per stratum, the outermost first.

    Args:
        quantile_levels: (n, d). Each coordinate's marginal cdf value, strictly between 0 and 1.
        size: The largest number of strata. They grow from the tails towards the centre.
    """
    distances = (np.log(4 * quantile_levels * (1 - quantile_levels)) ** 2).sum(axis=1)
    starts = np.unique((len(points) * np.linspace(0, 1, size, endpoint=False) ** 2).astype(int))
    weights = np.diff(starts, append=len(points)) / len(points)
    return WeightedPoints(points[np.argsort(-distances)[starts]], weights)
