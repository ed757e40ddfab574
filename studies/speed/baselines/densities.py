"""The update from KDEpy's binned estimate, the fastest peer, which is far less accurate."""

from collections.abc import Callable
from typing import Any

import numpy as np
from KDEpy import FFTKDE
from scipy import ndimage

NODES_PER_AXIS = {1: 1024, 2: 256, 3: 64}


def fit_kde(samples: np.ndarray, weights: Any = None) -> Callable[[np.ndarray], np.ndarray]:
    """Scott's estimate from (n, dim) samples, as a function of (m, dim) points."""
    dim = samples.shape[1]
    effective_size = len(samples) if weights is None else weights.sum() ** 2 / (weights @ weights)
    cholesky_factor = np.linalg.cholesky(np.atleast_2d(np.cov(samples.T, aweights=weights)))
    whitening = np.linalg.inv(cholesky_factor).T
    estimate = FFTKDE(bw=effective_size ** (-1 / (dim + 4))).fit(samples @ whitening, weights)
    grid, values = estimate.evaluate(NODES_PER_AXIS[dim])
    values = values.reshape([NODES_PER_AXIS[dim]] * dim) * np.linalg.det(whitening)

    def evaluate_density(points: np.ndarray) -> np.ndarray:
        grid_coordinates = (points @ whitening - grid[0]) * (
            (NODES_PER_AXIS[dim] - 1) / (grid[-1] - grid[0])
        )
        return ndimage.map_coordinates(values, grid_coordinates.T, order=1)

    return evaluate_density


def compute_updated_weights(
    outputs: np.ndarray, weights: Any, observed: Callable[[Any], Any]
) -> np.ndarray:
    ratio = observed(outputs).ravel() / fit_kde(outputs, weights)(outputs)
    updated = ratio if weights is None else ratio * weights
    return updated / updated.sum()
