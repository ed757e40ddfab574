"""Squared norms of normal vectors, with a χ² push-forward in any dimension.

From Butler and Dorio, "Consistent parameter distributions in high-dimensional spaces".
"""

import numpy as np
from scipy import stats

import pde_dci as dci
from pde_dci._limits import MAX_CHI_SQUARE_OUTPUTS, MAX_CHI_SQUARE_PARAMETERS
from pde_dci._types import Array
from pde_dci._validation import validate_integer


def chi_square(parameters: int = 10, outputs: int = 1) -> dci.Problem:
    """Return Q = (λ - μ)ᵀ C⁻¹ (λ - μ) with λ ~ N(μ, C), observed uniform on its middle quintile.

    Args:
        parameters: The number of correlated parameters per output.
        outputs: The number of independent copies of Q. Their observed intervals widen so that
            their product always has a fifth of the initial probability.

    Raises:
        ValueError: A count is not an integer within its limits.

    >>> chi_square(100).observed.marginals[0].ppf([0, 1]).round(2).tolist()
    [95.81, 102.95]
    """
    k = validate_integer(outputs, "outputs", maximum=MAX_CHI_SQUARE_OUTPUTS)
    d = validate_integer(parameters, "parameters", maximum=MAX_CHI_SQUARE_PARAMETERS // k)
    indices = np.arange(d)
    mean, covariance = np.cos(indices), 0.5 ** np.abs(indices[:, None] - indices)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T

    def compute_squared_norms(points: Array) -> Array:
        whitened = (np.reshape(points, (-1, d)) - mean) @ whitening
        return np.square(whitened).sum(axis=1).reshape(-1, k)

    half_probability = 0.2 ** (1 / k) / 2
    low, high = stats.chi2(d).ppf([0.5 - half_probability, 0.5 + half_probability])
    return dci.Problem(
        compute_squared_norms,
        initial=stats.multivariate_normal(np.tile(mean, k), np.kron(np.eye(k), covariance)),
        observed=dci.Independent(*[stats.uniform(low, high - low)] * k),
        exact=compute_squared_norms,
        predicted=dci.Independent(*[stats.chi2(d)] * k),
    )
