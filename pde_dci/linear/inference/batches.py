"""Random and spatial batches of measurements, and the weights that blend spatial batches."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from pde_dci import parallel
from pde_dci._errors import Argument, ArgumentError
from pde_dci._limits import (
    MAX_FULL_DOMAIN_BATCHES,
    MAX_LINEAR_BATCHES,
    MAX_OVERLAPPING_POINTS,
    MIN_LINEAR_MEASUREMENTS,
)
from pde_dci._types import Array, Indices, Mask, Seed
from pde_dci._validation import validate_integer
from pde_dci.linear.box import Box
from pde_dci.linear.inference.settings import FitSettings
from pde_dci.linear.priors import SingularSeries

_SPLITS = ("smooth", "spatial", "random")
_MARGINS_PER_SIDE = 4  # A derivative needs a margin of 1/4 of the domain around any region.
_BATCHES = Argument("batches")


@dataclass(frozen=True, eq=False)
class Regions:
    """Boxes that tile the domain, and the outer boxes whose data they use. Corners are (b, d)."""

    low: Array
    high: Array
    outer_low: Array
    outer_high: Array
    is_blended: bool

    def __getitem__(self, batches: slice) -> Regions:
        outer = self.outer_low[batches], self.outer_high[batches]
        return Regions(self.low[batches], self.high[batches], *outer, self.is_blended)

    def select_supported_rows(self, points: Array, order: Indices) -> list[Indices]:
        """The rows at which each batch has weight. `order` sorts the first coordinate."""
        half_widths = (self.high - self.low) / 2
        low = np.maximum(self.low - half_widths, (self.low + self.outer_low) / 2)
        high = np.minimum(self.high + half_widths, (self.high + self.outer_high) / 2)
        return _select_rows_in_boxes(points, order, low, high)

    def compute_weights(self, points: Array) -> Array:
        """The unnormalised weight of each batch, (b, m), at its (b, m, d) points."""
        low, high = self.low[:, None], self.high[:, None]
        if not self.is_blended:
            return ((points >= low) & (points <= high)).all(axis=2).astype(float)
        # A smoothstep across each border, over the inner half of the overlap.
        weights = np.ones(points.shape)
        for depth, margin in (
            (points - low, low - self.outer_low[:, None]),
            (high - points, self.outer_high[:, None] - high),
        ):
            span = np.minimum(margin, high - low)
            t = np.clip(0.5 + np.divide(depth, span, out=np.ones_like(depth), where=span > 0), 0, 1)
            weights *= t**2 * (3 - 2 * t)
        return weights.prod(axis=2)


def split_measurements(
    settings: FitSettings,
    points: Array,
    batch_count: int,
    split: str,
    overlap: float | None,
    rng: Seed,
    comm: parallel.Comm,
) -> tuple[list[Indices], Regions | None]:
    """The rows of each batch, and the regions of spatial batches. See `fit` for the arguments."""
    is_local, dimension = settings.equation.local, settings.box.dimension
    has_small_batches = dimension == 1 or (is_local and split != "random")
    limit = MAX_LINEAR_BATCHES if has_small_batches else MAX_FULL_DOMAIN_BATCHES
    limit = min(limit, len(points) // MIN_LINEAR_MEASUREMENTS)
    batch_count = validate_integer(
        batch_count, f"For {len(points):,} points, batches", maximum=limit
    )
    if split not in _SPLITS:
        raise ValueError(f"split must be one of {', '.join(_SPLITS)}, not {split!r}.")
    if overlap is not None and (
        split == "random" or not isinstance(overlap, Real) or not 0 <= overlap < np.inf
    ):
        raise ValueError(
            f"overlap must be a non-negative number with a spatial split, not {overlap!r} with "
            f"split={split!r}."
        )
    if batch_count == 1:
        return [np.arange(len(points))], None
    if split == "random":
        order = np.random.default_rng(parallel.shared_seed(rng, comm)).permutation(len(points))
        return np.array_split(order, batch_count), None
    if is_local and isinstance(settings.prior, SingularSeries):
        raise ValueError("A SingularSeries prior is not defined on a subdomain. Use Matern().")
    if overlap is None and split == "smooth" and not is_local:
        # Regions smaller than the margin would repeat their neighbours' fits.
        batch_count = min(batch_count, _MARGINS_PER_SIDE**dimension)
        overlap = max(0.5, batch_count ** (1 / dimension) / _MARGINS_PER_SIDE)
    elif overlap is None:
        overlap = 0.5 if split == "smooth" else 0
    total_points = len(points) * min((1 + 2 * overlap) ** dimension, batch_count)
    if total_points > MAX_OVERLAPPING_POINTS:
        raise ArgumentError(
            t"{batch_count:,} overlapping batches would hold about {total_points:,.0f} points in "
            t"total, and the limit is {MAX_OVERLAPPING_POINTS:,}. Reduce {_BATCHES}; one batch is "
            t"both exact and fastest."
        )
    low, high = _partition_domain(points, settings.box, batch_count)
    margin = overlap * (high - low)
    outer = np.maximum(low - margin, settings.box.low), np.minimum(high + margin, settings.box.high)
    rows = _select_rows_in_boxes(points, np.argsort(points[:, 0]), *outer)
    return rows, Regions(low, high, *outer, is_blended=split == "smooth")


def pad_rows(batch_rows: list[Indices]) -> tuple[Indices, Mask]:
    """The batches' rows as one rectangular array, and a mask that is False on the padding."""
    lengths = np.array([len(rows) for rows in batch_rows])
    is_valid = np.arange(lengths.max()) < lengths[:, None]
    rows = np.zeros(is_valid.shape, np.intp)
    rows[is_valid] = np.concatenate(batch_rows)
    return rows, is_valid


def _select_rows_in_boxes(points: Array, order: Indices, low: Array, high: Array) -> list[Indices]:
    """The rows in each box with (b, d) corners. `order` sorts the first coordinate."""
    x = points[order, 0]
    starts, stops = x.searchsorted(low[:, 0]), x.searchsorted(high[:, 0], side="right")
    slabs = [order[start:stop] for start, stop in zip(starts, stops, strict=True)]
    if points.shape[1] == 1:
        return slabs
    return [
        rows[((points[rows] >= lower) & (points[rows] <= upper)).all(axis=1)]
        for rows, lower, upper in zip(slabs, low, high, strict=True)
    ]


def _partition_domain(points: Array, box: Box, batch_count: int) -> tuple[Array, Array]:
    """The (b, d) corners of boxes that hold equal numbers of points."""
    if box.dimension == 1:
        x = np.sort(points[:, 0])
        indices = np.arange(1, batch_count) * len(x) // batch_count
        edges = np.concatenate([box.low, (x[indices - 1] + x[indices]) / 2, box.high])[:, None]
        low, high = edges[:-1], edges[1:]
    else:
        low, high = np.stack(_bisect_box(points, box.low, box.high, box.widths, batch_count), 1)
    if not (low < high).all():
        raise ArgumentError(
            t"The points have too few distinct locations. Reduce {_BATCHES} from {batch_count}."
        )
    return low, high


def _bisect_box(points: Array, low: Array, high: Array, widths: Array, parts: int) -> list[Array]:
    """Split recursively along the axis that is longest relative to the domain's `widths`."""
    if parts == 1:
        return [np.array([low, high])]
    axis, lower_parts = ((high - low) / widths).round(9).argmax(), parts // 2
    index = len(points) * lower_parts // parts
    points = points[np.argpartition(points[:, axis], [index - 1, index])]
    cut_high, cut_low = high.copy(), low.copy()
    cut_high[axis] = cut_low[axis] = points[index - 1 : index + 1, axis].mean()
    return [
        *_bisect_box(points[:index], low, cut_high, widths, lower_parts),
        *_bisect_box(points[index:], cut_low, high, widths, parts - lower_parts),
    ]
