"""The domain of a field, described without a mesh."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pde_dci._types import Array
from pde_dci._validation import make_readonly, validate_rows


@dataclass(frozen=True, eq=False, init=False)
class Domain:
    """A box, or the part of it that satisfies a predicate. `fem.domain` gives that of a mesh.

    Attributes:
        bounds: The (lower, upper) limits of each axis.
        contains: A function from (n, dim) points to (n,) booleans. None means the entire box.

    Raises:
        ValueError: `bounds` is not one to three (lower, upper) pairs with lower below upper.

    >>> disc = Domain([(-1, 1), (-1, 1)], lambda points: (points**2).sum(axis=1) < 1)
    >>> round(float(disc.shares([50, 50]).mean()), 2)
    0.79
    """

    bounds: Array
    contains: Callable[[Array], ArrayLike] | None

    def __init__(
        self, bounds: ArrayLike, contains: Callable[[Array], ArrayLike] | None = None
    ) -> None:
        vars(self).update(
            bounds=make_readonly(validate_bounds(bounds, "bounds")), contains=contains
        )

    @property
    def widths(self) -> Array:
        """The (dim,) side lengths of the box."""
        return self.bounds[:, 1] - self.bounds[:, 0]

    def shares(self, counts: Sequence[int]) -> Array:
        """Return the domain's indicator at the cell centres of a grid of `counts` cells per axis.

        Raises:
            ValueError: `contains` returns the wrong number of values, or is false at every centre.
        """
        if self.contains is None:
            return np.ones(counts)
        centers = build_lattice([(np.arange(count) + 0.5) / count for count in counts])
        points = self.bounds[:, 0] + self.widths * centers.reshape(-1, len(counts))
        indicator = np.asarray(self.contains(points), float)
        if indicator.size != len(points):
            raise ValueError("contains must give one value for each row of its (n, dim) points.")
        if not indicator.any():
            raise ValueError("The domain fills none of its bounds. Check contains and its units.")
        return indicator.reshape(counts)


def validate_bounds(values: ArrayLike, name: str) -> Array:
    """Return a box as its (dim, 2) limits."""
    box = validate_rows(values, name, 2)
    if not (1 <= len(box) <= 3 and np.all(np.diff(box) > 0)):
        raise ValueError(f"{name} must be one to three (lower, upper) pairs, not {values!r}.")
    return box


def build_lattice(axes: Sequence[Array]) -> Array:
    """The Cartesian product of the axes' coordinates, as (*lengths, dim)."""
    return np.stack(np.meshgrid(*axes, indexing="ij", copy=False), axis=-1)
