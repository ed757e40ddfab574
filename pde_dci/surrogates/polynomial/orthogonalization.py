"""Orthonormal polynomials for dependent parameters, by Gram–Schmidt on samples.

Reference: Jakeman et al., Polynomial chaos expansions for dependent random variables (2019).
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from pde_dci._blocks import split_range
from pde_dci._limits import MAX_ORTHOGONALIZED_TERMS
from pde_dci._validation import validate_integer
from pde_dci.surrogates.points import TargetLike, convert_target, convert_to_points
from pde_dci.surrogates.polynomial.expansion import Expansion
from pde_dci.surrogates.polynomial.indices import order_by_degree


class RankDeficiencyError(ValueError):
    """The terms of an expansion are linearly dependent at the points of a distribution."""


def orthogonalise(expansion: Expansion, distribution: TargetLike) -> Expansion:
    """Express an expansion in polynomials that are orthonormal under another distribution.

    Args:
        expansion: Of at most 10,000 terms.
        distribution: An `Update`, `Runs`, or any distribution that can be sampled, which is then
            represented by 100,000 draws from a fixed seed.

    Returns:
        The same function. Its mean, variance, truncations and error refer to `distribution`.

    Raises:
        ValueError: `distribution` has another dimension, or the terms are too many or linearly
            dependent at its points.

    >>> from scipy import stats
    >>> from pde_dci import Runs, project
    >>> square = project(lambda x: x**2, stats.norm(), degree=2)
    >>> orthogonalise(square, Runs([1.0, 2.0, 3.0], [0, 0, 0])).mean.round(9).tolist()
    [4.666666667]
    """
    subject = "To orthogonalise, the number of terms"
    m = validate_integer(len(expansion.indices), subject, maximum=MAX_ORTHOGONALIZED_TERMS)
    target, names = convert_target(distribution), expansion.parameter_names
    if target.dimension != len(names):
        raise ValueError(
            f"The distribution has {target.dimension} parameter(s), but the expansion has "
            f"{len(names)}: {', '.join(names)}."
        )
    points, weights = convert_to_points(target)
    order = order_by_degree(expansion.indices)
    indices, factor = expansion.indices[order], np.zeros((0, m))
    for block in split_range(len(points), max(4096, 4 * m)):
        rows = expansion.space.design(points[block], indices) * np.sqrt(weights[block])[:, None]
        factor = np.linalg.qr(np.r_[factor, rows], mode="r")
    pivots = np.diag(factor)
    if len(pivots) < m or (abs(pivots) <= 1e-13 * np.linalg.norm(factor, axis=0)).any():
        raise RankDeficiencyError(
            f"The {m:,} terms are linearly dependent at the distribution's {len(points):,} "
            "points. Truncate the expansion, or give more points."
        )
    factor *= np.sign(pivots)[:, None]
    error_ratio = np.sqrt(weights @ expansion.error_shape(points) ** 2)
    if (error_model := expansion.local_error_model) is not None:
        coefficients = error_model.coefficients / error_ratio[:, None]
        error_model = replace(error_model, coefficients=coefficients)
    return replace(
        expansion,
        indices=indices,
        coefficients=factor @ expansion.product_coefficients[order],
        mixing=solve_triangular(factor, np.eye(m)),
        local_error_model=error_model,
        error=expansion.error * error_ratio,
    )
