"""Evaluation of u, v and ∇u at points, from the mode weights of all batches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import override

import numpy as np

from pde_dci._types import Array
from pde_dci.linear.box import Box
from pde_dci.linear.equation import Equation, Field
from pde_dci.linear.inference.batches import Regions, pad_rows
from pde_dci.linear.inference.posteriors import MixturePosterior
from pde_dci.linear.spectral import chebyshev

_LIFT_NODE_COUNTS = {1: (24,), 2: (24, 48, 96, 192), 3: (16, 32, 48)}


@dataclass(frozen=True, eq=False)
class SolutionPosterior:
    """The posterior of the solution u = Kv + g̃."""

    equation: Equation
    box: Box
    lift: Array  # The Chebyshev coefficients of g̃.
    groups: Sequence[MixturePosterior]
    regions: Sequence[Regions] = ()  # Per group. Without regions, the batches are averaged.

    @property
    def values_per_draw(self) -> int:
        return sum(
            group.batch_count * math.prod(group.modes.count_nodes()) for group in self.groups
        )

    def draw_field(self, draw_count: int = 0, rng: np.random.Generator | None = None) -> Field:
        """The mean, followed by `draw_count` draws."""
        nodal_v = []
        for group in self.groups:
            weights = group.mean[:, None]
            if rng:
                weights = np.pad(
                    weights, [(0, 0), (0, 0), (0, len(group.modes) - weights.shape[2])]
                )
                weights = np.hstack([weights, group.draw_perturbations(draw_count, rng)])
            if not self.regions:
                weights = weights.mean(axis=0, keepdims=True)
            nodal_v.append(group.modes.sum_at_nodes(weights))
        return _SolutionDraws(self, nodal_v)


class _SolutionDraws(Field):
    """Nodal values are (b, 1 + draws, ...) per group: the mean, then perturbations of it."""

    def __init__(self, solution: SolutionPosterior, nodal_v: Sequence[Array]) -> None:
        self.box = solution.box
        self._solution, self._nodal_v = solution, nodal_v
        self._cached_u: tuple[Array, Array] | None = None

    @cached_property
    def _nodal_kv(self) -> list[Array]:
        return [self._solution.equation.solve(v, self.box) for v in self._nodal_v]

    @override
    def v(self, points: Array) -> Array:
        offset = self._solution.lift.flat[0] if self._solution.equation.local else 0
        return self._combine_batches(self._nodal_v, points) + offset

    @override
    def u(self, points: Array) -> Array:
        # An equation's coefficient and its divisor both evaluate u at the same points.
        if self._cached_u is None or self._cached_u[0] is not points:
            lift = chebyshev.evaluate_on_box(self._solution.lift, self.box, points)
            self._cached_u = points, self._combine_batches(self._nodal_kv, points) + lift
        return self._cached_u[1]

    @override
    def slope(self, points: Array, axis: int) -> Array:
        series = np.polynomial.chebyshev.chebder(self._solution.lift, axis=axis).astype(float)
        lift = chebyshev.evaluate_on_box(series, self.box, points) * 2 / self.box.widths[axis]
        derivatives = [chebyshev.differentiate_values(kv, self.box, axis) for kv in self._nodal_kv]
        return self._combine_batches(derivatives, points) + lift

    def _combine_batches(self, nodal_values: Sequence[Array], points: Array) -> Array:
        combine = self._interpolate_regions if self._solution.regions else self._interpolate_mean
        total = combine(nodal_values, points)
        total[1:] += total[0]
        return total

    def _interpolate_mean(self, nodal_values: Sequence[Array], points: Array) -> Array:
        unit_points = self.box.unit(points)[None]
        batch_counts = [group.batch_count for group in self._solution.groups]
        terms = (
            chebyshev.interpolate_values(values * (batch_count / sum(batch_counts)), unit_points)[0]
            for values, batch_count in zip(nodal_values, batch_counts, strict=True)
        )
        return reduce(np.add, terms)

    def _interpolate_regions(self, nodal_values: Sequence[Array], points: Array) -> Array:
        total = np.zeros((nodal_values[0].shape[1], len(points)))
        weight_sums, square_sums = np.zeros((2, len(points)))
        order = np.argsort(points[:, 0])
        for values, regions in zip(nodal_values, self._solution.regions, strict=True):
            rows, is_valid = pad_rows(regions.select_supported_rows(points, order))
            weights = regions.compute_weights(points[rows]) * is_valid
            mode_box = get_mode_box(self._solution.equation, self.box, regions)
            unit_points = mode_box.unit(points[rows]).clip(0, 1)
            weighted = chebyshev.interpolate_values(values, unit_points) * weights[:, None]
            terms = [*weighted.swapaxes(0, 1), weights, weights**2]
            for sums, term in zip([*total, weight_sums, square_sums], terms, strict=True):
                sums += np.bincount(rows.ravel(), term.ravel(), len(points))
        total[0] /= weight_sums
        # Neighbours have data in common, so blending independent draws must not narrow the bands.
        total[1:] /= np.sqrt(square_sums)
        return total


def get_mode_box(equation: Equation, box: Box, regions: Regions | None) -> Box:
    """Where the modes are defined: the domain or, for a local equation, (b, 1, d) subdomains."""
    if regions and equation.local:
        return Box(regions.outer_low[:, None], regions.outer_high[:, None])
    return box


def compute_lift(equation: Equation, box: Box) -> Array:
    """The Chebyshev coefficients of g̃, truncated where they become negligible."""
    for size in _LIFT_NODE_COUNTS[box.dimension]:
        values = equation.extend(equation.given(box, [size] * box.dimension), box)
        series = chebyshev.compute_coefficients(values, box.dimension)
        tolerance = 1e-7 * np.ptp(values) + 1e-11 * np.abs(values).max()
        degrees = np.argwhere(np.abs(series) > tolerance).max(axis=0, initial=1)
        if degrees.max() < size - 4:
            break
    return series[tuple(slice(degree + 1) for degree in degrees)]
