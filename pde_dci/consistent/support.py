"""Which observed points lie outside the support of the runs' outputs."""

from collections.abc import Callable

import numpy as np

from pde_dci._blocks import split_range
from pde_dci._types import Array, Mask
from pde_dci._weighted import subsample_stratified
from pde_dci.consistent.neighbors import NeighborIndex

_HOLE_FACTOR = 25  # In median spacings. One random gap in about 10⁵ is wider.
_SIDE_SPACINGS = 12  # The number, on each side of a gap, that sets that median.
_MIN_MASS = 0.005  # Less probability than this, in one region, goes to the runs around it.
_MARGIN = 0.9  # How far a point may lie beyond its neighbours, in their standard deviations.
_MAX_LOG_DENSITY_RISE = 7.0  # Between two runs. They miss a mode that is higher.
_PROBE_COUNT = 1024


def find_uncovered_intervals(
    distinct: Array, points: Array, weights: Array, logpdf: Callable[[Array], Array] | None
) -> Array:
    """Return (intervals, 2) open intervals outside one output's support: both tails, and holes.

    Args:
        distinct: The distinct values of that output at the runs, sorted.
        points: (m,), with `weights`. Only gaps that hold some of their weight are tested.
        logpdf: The points' log density, if known. It shows modes that fit between two runs.
    """
    tails = np.array([(-np.inf, distinct[0]), (distinct[-1], np.inf)])
    is_inner = (points > distinct[0]) & (points < distinct[-1]) & (weights > 0)
    order = np.argsort(points[is_inner])
    points, weights = points[is_inner][order], weights[is_inner][order]
    gaps = np.searchsorted(distinct, points, "right") - 1
    starts = np.flatnonzero(np.diff(gaps, prepend=-1))
    is_tested = np.add.reduceat(weights, starts) > _MIN_MASS
    if not is_tested.any():
        return tails
    medians = points[(starts + np.append(starts[1:], len(points))) // 2][is_tested]
    gaps = gaps[starts[is_tested]]
    low, high = distinct[gaps], distinct[gaps + 1]

    # Spacings beyond the ends are taken from the other side.
    spacings = np.diff(distinct)
    sides = gaps[:, None] + np.multiply.outer([-1, 1], np.arange(1, _SIDE_SPACINGS + 1))[:, None]
    sides = np.where((sides < 0) | (sides >= len(spacings)), sides[::-1], sides)
    local_spacings = np.median(spacings[sides.clip(0, len(spacings) - 1)], axis=2).max(axis=0)
    is_hole = high - low > _HOLE_FACTOR * local_spacings
    if logpdf is not None:
        log_densities = logpdf(np.concatenate([low, high, medians])[:, None]).reshape(3, -1)
        is_hole |= log_densities[:2].max(axis=0) + _MAX_LOG_DENSITY_RISE < log_densities[2]
    return np.vstack([tails, np.column_stack([low, high])[is_hole]])


def find_uncovered_points(index: NeighborIndex, points: Array, weights: Array) -> Mask:
    """Mark the (m, k) weighted points that lie outside the joint support of the indexed runs.

    A point does when its nearest runs all lie well to one side of it, or are much closer to each
    other than to it. Both tests adapt to the local spacing and shape of the runs.
    """
    tree, output_count = index.tree, points.shape[1]
    neighbor_count = min(8 + 8 * output_count, tree.n)

    def mark_outside(outputs: Array) -> Mask:
        queries = index.transform_outputs(outputs)
        distances, neighbors = tree.query(queries, neighbor_count)
        is_remote = distances[:, 0] > distances[:, -1] / 2  # Necessary: the triangle inequality.
        radii = tree.query(tree.data[neighbors[is_remote, 0]], neighbor_count)[0][:, -1]
        is_remote[is_remote] = distances[is_remote, 0] > radii

        offsets = tree.data[neighbors, :output_count] - queries[:, None, :output_count]
        mean = offsets.mean(axis=1, keepdims=True)
        scatter = (offsets - mean).mT @ (offsets - mean)
        scatter += (1e-12 * distances[:, -1, None, None] ** 2 + 1e-300) * np.eye(output_count)
        depths = (offsets @ np.linalg.solve(scatter, mean.mT))[:, :, 0]
        is_beyond = depths.min(axis=1) > _MARGIN * depths.std(axis=1) + 1e-6
        # Runs on an atom of one output displace the other neighbours, so they show no boundary.
        values, half = np.sort(index.outputs[neighbors[is_beyond]], axis=1), neighbor_count // 2
        is_beyond[is_beyond] = (values[:, :-half] < values[:, half:]).all(axis=(1, 2))
        return is_remote | is_beyond

    if len(points) > _PROBE_COUNT:  # A subsample settles most problems.
        probes, masses = subsample_stratified(points, weights, _PROBE_COUNT)
        if masses @ mark_outside(probes) < _MIN_MASS:
            return np.zeros(len(points), bool)
    return np.concatenate([mark_outside(points[block]) for block in split_range(len(points), 8192)])
