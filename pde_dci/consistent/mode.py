"""The mode of a density known at scattered points."""

import numpy as np

from pde_dci._types import Array

_MAX_RMS_ERROR = 0.3  # Of the fit to the log density.
_MAX_DIMENSION = 40


def fit_mode(points: Array, log_densities: Array) -> Array | None:
    """Return the maximum of a quadratic fit to the highest (n,) log densities at (n, d) points.

    That lies between the points and averages out the estimate's noise. It is None where no
    concave quadratic describes them, as with several modes, a flat ridge or a mode on a bound.
    """
    dimension = points.shape[1]
    pairs = np.triu_indices(dimension + 1)
    min_size = 4 * len(pairs[0])
    ranked = np.argsort(-log_densities)[: min(np.isfinite(log_densities).sum(), 20_000)]
    if len(ranked) < min_size or dimension > _MAX_DIMENSION:
        return None
    for drop in (1.0, 0.3, 2.5):
        best = ranked[
            : max(min_size, np.sum(log_densities[ranked] > log_densities[ranked[0]] - drop))
        ]
        centre, scale = points[best].mean(axis=0), points[best].std(axis=0)
        if not scale.all():
            return None
        affine = np.column_stack([np.ones(len(best)), (points[best] - centre) / scale])
        basis = affine[:, pairs[0]] * affine[:, pairs[1]]
        form = np.zeros((dimension + 1, dimension + 1))
        form[pairs] = np.linalg.lstsq(basis, log_densities[best])[0]
        rms_error = np.std(basis @ form[pairs] - log_densities[best])
        form += form.T
        if rms_error > min(_MAX_RMS_ERROR, 0.8 * np.std(log_densities[best])):
            continue
        # Along every direction of the points, the density must fall by more than its noise.
        factor = np.linalg.cholesky(
            np.atleast_2d(np.cov(affine[:, 1:].T)) + 1e-12 * np.eye(dimension)
        )
        if np.linalg.eigvalsh(factor.T @ form[1:, 1:] @ factor).max() < -0.02:
            step = -np.linalg.solve(form[1:, 1:], form[1:, 0])
            if np.linalg.norm(np.linalg.solve(factor, step)) < 1:
                return centre + scale * step
    return None
