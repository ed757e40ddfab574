"""Interpolation of tabulated boundary values and sources."""

from collections.abc import Callable
from itertools import product

import numpy as np
from scipy import interpolate

from pde_dci._types import Array
from pde_dci.linear.box import Box

_FACE_TOLERANCE = 1e-5  # Relative to a side.


def build_interpolant(points: Array, values: Array) -> Callable[[Array], Array]:
    """An interpolant of (n,) values at (n, d) points, which is NaN outside their range.

    >>> build_interpolant(np.array([[0.0], [2.0]]), np.array([1.0, 5.0]))(np.array([[1.0], [9.0]]))
    array([ 3., nan])
    """
    points, inverse = np.unique(points, axis=0, return_inverse=True)
    values = np.bincount(inverse.ravel(), values) / np.bincount(inverse.ravel())
    dimension = points.shape[1]
    if dimension == 0:
        return lambda x: np.full(len(x), values[0])
    if np.linalg.matrix_rank(points - points[0]) < dimension:
        return lambda x: np.full(len(x), np.nan)
    if dimension == 1:
        curve = interpolate.Akima1DInterpolator(points[:, 0], values, extrapolate=True)
        # Extrapolate by one spacing, for a table of cell centres or one without the corners.
        low, high = 2 * points[[0, -1], 0] - points[[1, -2], 0]
        return lambda x: np.where((low <= x[:, 0]) & (x[:, 0] <= high), curve(x[:, 0]), np.nan)
    methods = {2: interpolate.CloughTocher2DInterpolator, 3: interpolate.LinearNDInterpolator}
    surface, centroid = methods[dimension](points, values, rescale=True), points.mean(axis=0)
    return lambda x: surface(x + _FACE_TOLERANCE / 10 * (centroid - x))


def build_face_interpolant(points: Array, values: Array, box: Box) -> Callable[[Array], Array]:
    """Interpolate within each face of the box, from the rows that lie on that face."""

    def interpolate_faces(x: Array) -> Array:
        result = np.full(len(x), np.nan)
        for axis, end in product(range(box.dimension), (0, 1)):
            is_data, is_query = (
                np.abs(box.unit(rows)[:, axis] - end) < _FACE_TOLERANCE for rows in (points, x)
            )
            is_query &= np.isnan(result)
            if is_data.any() and is_query.any():
                interpolant = build_interpolant(
                    np.delete(points[is_data], axis, 1), values[is_data]
                )
                result[is_query] = interpolant(np.delete(x[is_query], axis, 1))
        return result

    return interpolate_faces
