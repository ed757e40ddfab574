"""The Gaussian posterior of the weights w in y = Φ w + noise.

Every array has a leading axis of b batches, so that many small problems take few NumPy calls.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from pde_dci._types import Array

_GRAM_RELATIVE_ERROR = 1e-13


@dataclass(frozen=True, eq=False)
class SufficientStatistics:
    """The data, reduced for j modes."""

    gram: Array  # ΦᵀΦ, (b, j, j).
    projections: Array  # Φᵀy, (b, j).
    sum_of_squares: Array  # yᵀy, (b,).
    sample_counts: Array  # (b,).

    @property
    def mode_count(self) -> int:
        return self.projections.shape[1]

    def truncate_modes(self, stop: int) -> SufficientStatistics:
        return replace(
            self, gram=self.gram[:, :stop, :stop], projections=self.projections[:, :stop]
        )


class WeightPosterior(NamedTuple):
    """w = prior_std × (whitened_mean + ξ covariance_root), for a standard normal row ξ."""

    prior_std: Array
    whitened_mean: Array
    covariance_root: Array
    chi_square: Array  # |y - Φ mean|² / noise².
    log_evidence: Array

    @property
    def mean(self) -> Array:
        return self.prior_std * self.whitened_mean


def compute_weight_posterior(
    statistics: SufficientStatistics, log_variances: Array, log_noise: Array
) -> WeightPosterior:
    """The posterior for independent Gaussian priors, from (b, j) and (b,) logarithms."""
    std_ratios = np.exp(log_variances / 2 - log_noise[:, None])
    matrices = statistics.gram * std_ratios[:, :, None]
    matrices *= std_ratios[:, None, :]
    diagonal = np.einsum("bjj->bj", matrices)  # A writable view.
    jitter = _GRAM_RELATIVE_ERROR * (diagonal + 0.01 * diagonal[:, 1:].max(axis=1, keepdims=True))
    diagonal += 1 + jitter
    for matrix in matrices:  # In place, from the precision to its inverse lower Cholesky factor.
        if lapack.dpotrf(matrix.T, overwrite_a=True)[1]:
            matrix[:] = np.nan
        lapack.dtrtri(matrix.T, overwrite_c=True)
    rhs = std_ratios * statistics.projections / np.exp(log_noise)[:, None]
    reduced_rhs = matrices @ rhs[..., None]
    whitened_mean = (reduced_rhs.swapaxes(1, 2) @ matrices)[:, 0]
    data_norm = statistics.sum_of_squares / np.exp(2 * log_noise)
    quadratic = np.maximum(data_norm - (reduced_rhs**2).sum(axis=(1, 2)), 0)
    log_evidence = (
        np.log(diagonal).sum(axis=1) - statistics.sample_counts * log_noise - quadratic / 2
    )
    chi_square = np.maximum(quadratic - (whitened_mean**2).sum(axis=1), 0)
    prior_std = np.exp(log_variances / 2)
    return WeightPosterior(prior_std, whitened_mean, matrices, chi_square, log_evidence)
