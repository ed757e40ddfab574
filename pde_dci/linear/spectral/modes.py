"""The basis in which a prior expands v. Each mode is a product of one factor per axis."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pde_dci._limits import MAX_LINEAR_VALUES
from pde_dci._types import Array, Indices
from pde_dci._validation import validate_integer
from pde_dci.linear.box import Box
from pde_dci.linear.spectral.chebyshev import compute_nodes, transform_axes


@dataclass(frozen=True, eq=False)
class Modes:
    """Functions on the unit box, in order of decreasing prior variance.

    Attributes:
        factors: For each axis, a function from (n,) coordinates to a table of shape (n, factors).
        factor_indices: (modes, d), the factor of each mode along each axis.
        frequencies: (modes, d), in radians per side of the box.
        amplitudes: (modes,).
    """

    factors: Sequence[Callable[[Array], Array]]
    factor_indices: Indices
    frequencies: Array
    amplitudes: Array

    def __len__(self) -> int:
        return len(self.factor_indices)

    def count_nodes(self, mode_count: int | None = None) -> tuple[int, ...]:
        """The nodes per axis that resolve the first modes, and the corner singularities of Kv."""
        degrees = self.frequencies[:mode_count].max(axis=0) / 2
        return tuple(max(20, 4 * math.ceil((k + 2.5 * k ** (1 / 3) + 4) / 4)) for k in degrees)

    def evaluate_at_points(self, points: Array) -> Array:
        """(m, modes), at (m, d) points of the unit box."""
        axes = zip(self.factors, points.T, self.factor_indices.T, strict=True)
        return self.amplitudes * math.prod(factor(x)[:, indices] for factor, x, indices in axes)

    def evaluate_at_nodes(self, mode_count: int) -> Array:
        """The nodal values of the first modes, as (mode_count, *count_nodes(mode_count))."""
        values = self.amplitudes[:mode_count]
        for axis, size in enumerate(self.count_nodes(mode_count)):
            indices = self.factor_indices[:mode_count, axis]
            table = self.factors[axis](compute_nodes(size)).T[indices]
            values = values[..., None] * table.reshape(mode_count, *[1] * axis, size)
        return values

    def sum_at_nodes(self, weights: Array) -> Array:
        """The nodal values of the sum of the first modes with (..., mode_count) weights."""
        mode_count = weights.shape[-1]
        indices = self.factor_indices[:mode_count]
        factor_counts = indices.max(axis=0) + 1
        tensor = np.zeros((*weights.shape[:-1], *factor_counts))
        tensor[(..., *indices.T)] = weights * self.amplitudes[:mode_count]
        axes = zip(self.factors, self.count_nodes(mode_count), factor_counts, strict=True)
        tables = [factor(compute_nodes(size))[:, :stop] for factor, size, stop in axes]
        return transform_axes(tensor, tables)


@dataclass(frozen=True, eq=False)
class SingularSystem:
    """K right_i = values_i left_i, for two sets of functions that are orthonormal on the box."""

    box: Box
    values: Array
    right_modes: Modes
    left_modes: Modes

    def right(self, points: ArrayLike) -> Array:
        """Return the functions in which v is expanded, at (m, d) `points`, as (m, count)."""
        return self._evaluate_modes(self.right_modes, points)

    def left(self, points: ArrayLike) -> Array:
        """Return the functions in which u - g̃ is expanded, at (m, d) `points`, as (m, count)."""
        return self._evaluate_modes(self.left_modes, points)

    def _evaluate_modes(self, modes: Modes, points: ArrayLike) -> Array:
        rows = self.box.inside(points, "points")
        name = f"For {len(modes):,} functions, the number of points"
        validate_integer(len(rows), name, maximum=MAX_LINEAR_VALUES // len(modes))
        return modes.evaluate_at_points(self.box.unit(rows))


def build_cosine_modes(frequencies: Array, phases: ArrayLike, amplitudes: ArrayLike) -> Modes:
    """The products over the axes of cos(frequency x + phase)."""
    pairs = frequencies + 1j * np.asarray(phases)  # Complex, so that np.unique compares both.
    axes = [np.unique(column, return_inverse=True) for column in pairs.T]
    factors = [partial(_tabulate_cosines, unique.real, unique.imag) for unique, _ in axes]
    indices = np.column_stack([inverse for _, inverse in axes])
    return Modes(factors, indices, frequencies, np.broadcast_to(amplitudes, len(indices)))


def _tabulate_cosines(frequencies: Array, phases: Array, x: Array) -> Array:
    return np.cos(np.outer(x, frequencies) + phases)


def select_multi_indices(
    mode_count: int, dimension: int, key: Callable[[Array], Array], start: int
) -> Array:
    """The multi-indices from `start` with the smallest `key`, which increases along each axis."""
    shape = np.full(dimension, math.ceil(mode_count ** (1 / dimension)) + 1)
    while True:
        candidates = np.indices(tuple(shape), float).reshape(dimension, -1).T + start
        keys = key(candidates)
        # Rounding makes the order of ties independent of the units.
        selected = candidates[np.argsort((keys / keys.max()).round(12), kind="stable")[:mode_count]]
        is_truncated = selected.max(axis=0) == shape + start - 1
        if not is_truncated.any():
            return selected
        shape[is_truncated] *= 2
