"""A density with no bandwidth: marginals from spacings, dependence from a Gaussian mixture."""

import numpy as np

from pde_dci._types import Array
from pde_dci._weighted import subsample_stratified
from pde_dci.densities.mixture import fit_mixture
from pde_dci.densities.spacings import SpacingDensity

_MAX_FIT_SIZE = 4096


class CopulaDensity:
    """The density of (n, d) samples, with equal weights or positive ones that sum to 1.

    It is ∏ fⱼ(xⱼ) times the density of the normal scores z over ∏ φ(zⱼ) (Sklar's theorem). The
    marginals fⱼ absorb skewness, bounds, heavy tails and units. It is valid only on the support.
    """

    def __init__(self, samples: Array, weights: Array | None = None) -> None:
        weights = np.full(len(samples), 1 / len(samples)) if weights is None else weights
        self._marginals = [SpacingDensity(column, weights) for column in samples.T]
        if samples.shape[1] > 1:
            rows, weights = subsample_stratified(samples, weights, _MAX_FIT_SIZE)
            mixture = fit_mixture(self._evaluate_marginals(rows)[1], weights)
            # The wide copies keep the density of an outlier from vanishing.
            self._mixture = mixture.add_scaled_copies({1: 0.9997, 3: 0.0003})

    def logpdf(self, points: Array) -> Array:
        """Return the log density, (m,), at (m, d) points."""
        if len(self._marginals) == 1:
            return self._marginals[0].logpdf(points[:, 0])
        log_densities, scores = self._evaluate_marginals(points)
        exponents = np.einsum("ij,ij->i", scores, scores) + scores.shape[1] * np.log(2 * np.pi)
        return log_densities + self._mixture.logpdf(scores) + exponents / 2

    def _evaluate_marginals(self, points: Array) -> tuple[Array, Array]:
        """Return Σ ln fⱼ, (m,), and the normal scores, (m, d)."""
        pairs = map(
            SpacingDensity.compute_logpdf_and_scores, self._marginals, points.T, strict=True
        )
        log_densities, scores = zip(*pairs, strict=True)
        return np.sum(log_densities, axis=0), np.transpose(scores)
