"""The domain of an equation: an interval, a rectangle or a box."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pde_dci._errors import Argument, ArgumentError
from pde_dci._limits import MAX_LINEAR_POINTS, MIN_DEFAULT_DOMAIN_SPAN
from pde_dci._types import Array, Indices
from pde_dci._validation import validate_integer, validate_rows

_TOLERANCE = 1e-6  # Relative to a side: coordinates are often stored in single precision.
_DOMAIN = Argument("domain", "domain=[(low, high), ...]")


@dataclass(frozen=True, eq=False)
class Box:
    """The points between the corners `low` and `high`, each of shape (d,).

    >>> Box.of([(0, 2), (1, 2)]).centres([2, 1]).tolist()
    [[0.5, 1.5], [1.5, 1.5]]
    """

    low: Array
    high: Array

    @classmethod
    def of(cls, domain: ArrayLike) -> Box:
        """Return the box whose `domain` is one (low, high) pair per axis.

        Raises:
            ValueError: Unless each pair is finite, with low < high.
        """
        low, high = validate_rows(domain, "domain", 2).T.copy()
        if not (low < high).all():
            raise ArgumentError(t"{_DOMAIN} must have low < high on every axis, not {domain!r}.")
        return cls(low, high)

    @property
    def widths(self) -> Array:
        """The side lengths, (d,)."""
        return self.high - self.low

    @property
    def dimension(self) -> int:
        """The number of axes, d."""
        return len(self.low)

    def __str__(self) -> str:
        return " × ".join(f"[{a:g}, {b:g}]" for a, b in zip(self.low, self.high, strict=True))

    def unit(self, points: Array) -> Array:
        """Return (..., d) `points` in coordinates that run from 0 to 1 across the box."""
        return (points - self.low) / self.widths

    def grid(self, axes: Sequence[Array]) -> Array:
        """Return the (n, d) grid of `axes`, given in unit coordinates. The last varies fastest.

        Raises:
            ValueError: If the grid has over 10⁸ points.
        """
        _validate_grid_shape([len(axis) for axis in axes])
        unit = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, self.dimension)
        return self.low * (1 - unit) + self.high * unit  # Exact on the faces.

    def centres(self, shape: Sequence[int]) -> Array:
        """Return the (n, d) centres of equal cells, of which `shape` gives the number per axis.

        Raises:
            ValueError: Unless `shape` holds positive integers whose product is at most 10⁸.
        """
        name = "The number of cells per axis"
        shape = [validate_integer(size, name, maximum=MAX_LINEAR_POINTS) for size in shape]
        _validate_grid_shape(shape)
        return self.grid([(np.arange(size) + 0.5) / size for size in shape])

    def cells(self, points: Array, shape: Sequence[int]) -> Indices:
        """Return, for each of the (..., d) `points`, the nearest row of `centres(shape)`."""
        indices = np.moveaxis((self.unit(points) * shape).astype(np.intp), -1, 0)
        return np.ravel_multi_index(tuple(indices), tuple(shape), mode="clip")

    def inside(self, points: ArrayLike, name: str) -> Array:
        """Return `points` as (n, d) rows within the box. Error messages call them `name`.

        Raises:
            ValueError: If a point is not finite or is outside the box, or there are over 10⁸.
        """
        rows = validate_rows(points, name, self.dimension)
        validate_integer(
            len(rows), f"The number of rows of {name}", minimum=0, maximum=MAX_LINEAR_POINTS
        )
        outside = np.flatnonzero(np.abs(self.unit(rows) - 0.5) > 0.5 + _TOLERANCE) // self.dimension
        if len(outside):
            raise ArgumentError(
                t"{len(np.unique(outside)):,} of the {len(rows):,} rows of {name} lie outside the "
                t"domain {self}, first {rows[outside[0]].tolist()}. Set the low and high end of "
                t"each axis with {_DOMAIN}, or exclude those points."
            )
        return np.clip(rows, self.low, self.high)


def _validate_grid_shape(shape: Sequence[int]) -> None:
    validate_integer(math.prod(shape), "The number of points of a grid", maximum=MAX_LINEAR_POINTS)


def choose_default_box(points: Array, has_boundary: bool) -> Box:
    """The unit box or, without boundary conditions, the bounding box of points that miss it."""
    low, high = points.min(axis=0), points.max(axis=0)
    unit_box = Box(np.zeros_like(low), np.ones_like(low))
    is_spanned = (high - low).min() >= MIN_DEFAULT_DOMAIN_SPAN
    if has_boundary and not is_spanned:
        raise ArgumentError(
            t"The points lie in {Box(low, high)}, which is too small a part of the default domain "
            t"{unit_box}. Set the low and high end of each axis with {_DOMAIN}."
        )
    if has_boundary or (is_spanned and low.min() >= 0 and high.max() <= 1):
        return unit_box
    if (low == high).any():
        raise ArgumentError(t"A column of x is constant. Exclude it, or set {_DOMAIN}.")
    return Box(low, high)
