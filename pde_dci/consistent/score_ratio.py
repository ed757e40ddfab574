"""A smooth ratio for measurements of outputs with atoms, which have no density.

Each atom is spread uniformly over the ranks of the runs that give it (the randomised probability
integral transform). Runs and measurements then have densities of their normal scores, and the
ratio of those is the ratio of their distributions.
"""

import numpy as np
from scipy.special import ndtri

from pde_dci._types import Array
from pde_dci._weighted import subsample_stratified
from pde_dci.consistent.coordinates import OutputCoordinates
from pde_dci.consistent.measurements import fit_measurement_density
from pde_dci.densities.mixture import fit_mixture

_MAX_FIT_SIZE = 4096
_MIN_ATOM_FRACTION = 0.02  # Of the runs, or of the points beyond two that coincide by chance.


def has_atoms(outputs: Array, points: Array) -> bool:
    """Whether (m, k) points fall on a value of tied (n, k) outputs that is frequent in either."""
    for values, column in zip(np.sort(outputs.T), points.T, strict=True):
        distinct, point_counts = np.unique(column, return_counts=True)
        run_counts = np.searchsorted(values, distinct, "right") - np.searchsorted(values, distinct)
        fractions = np.maximum(run_counts / len(values), (point_counts - 2) / len(column))
        if (fractions[run_counts > 1] > _MIN_ATOM_FRACTION).any():
            return True
    return False


class ScoreRatio:
    """The function from outputs to ln r, up to a constant, for weighted runs and measurements."""

    def __init__(
        self, coordinates: OutputCoordinates, outputs: Array, weights: Array, points: Array
    ) -> None:
        self._coordinates, generator = coordinates, np.random.default_rng(0)
        self._sorted_columns = np.sort(coordinates.substitute_residuals(outputs[weights > 0]).T)
        rows, weights = subsample_stratified(outputs, weights, _MAX_FIT_SIZE)
        predicted = fit_mixture(self._compute_scores(rows, generator.random(rows.shape)), weights)
        # The wide copies keep the density of an outlier from vanishing.
        self._predicted = predicted.add_scaled_copies({1: 0.9997, 3: 0.0003})
        scores = self._compute_scores(points, generator.random(points.shape))
        self._observed = fit_measurement_density(scores)

    def __call__(self, outputs: Array) -> Array:
        scores = self._compute_scores(outputs, 0.5)
        return self._observed.logpdf(scores) - self._predicted.logpdf(scores)

    def _compute_scores(self, outputs: Array, offsets: Array | float) -> Array:
        """`offsets`, from 0 to 1, are the positions among the ranks of tied runs."""
        pairs = zip(
            self._sorted_columns, self._coordinates.substitute_residuals(outputs).T, strict=True
        )
        ranks = [[np.searchsorted(*pair), np.searchsorted(*pair, "right")] for pair in pairs]
        first, last = np.transpose(ranks, (1, 2, 0))
        return ndtri((first + offsets * (last - first) + 0.5) / (self._sorted_columns.shape[1] + 1))
