"""Locating points in cells, independently of the number of ranks."""

import dolfinx
import numpy as np

from pde_dci import parallel
from pde_dci._types import Array, Mask
from pde_dci.fem._types import Int32Array

POSITION_TOLERANCE = 1e-10  # Relative to the width of the mesh.
# The distance from a chord to its arc over that to the nearest node, at ten chords per circle.
_CHORD_SLOPE = 1 / 3
_INPUT_TOLERANCE = 1e-3  # Allows for coordinates rounded to a few digits; in cell sizes.


def compute_mesh_bounds(mesh: dolfinx.mesh.Mesh) -> Array:
    """Return the (lower, upper) limits of the global mesh along each axis."""
    nodes = mesh.geometry.x[:, : mesh.geometry.dim]
    ends = nodes.min(axis=0, initial=np.inf), -nodes.max(axis=0, initial=-np.inf)
    return np.min(parallel.gather(ends, mesh.comm), axis=0).T * [1, -1]


def find_nearest_cells(
    mesh: dolfinx.mesh.Mesh, points: Array, max_distance: float, resolution: float
) -> tuple[Int32Array, Array]:
    """Return each point's nearest cell on this rank and its distance, or -1 and infinity.

    Distances are rounded down to multiples of `resolution`, and none exceeds `max_distance`. Ties
    go to the cell that is lowest along a fixed, oblique direction.
    """
    dim, padded = mesh.topology.dim, np.pad(points, [(0, 0), (0, 3 - points.shape[1])])
    candidates = _find_candidate_cells(mesh, points, max_distance)
    tree = dolfinx.geometry.bb_tree(mesh, dim, padding=max_distance, entities=candidates)
    collisions = dolfinx.geometry.compute_collisions_points(tree, padded)
    cells = collisions.array
    point_indices = np.repeat(np.arange(len(points)), np.diff(collisions.offsets))
    squares = dolfinx.geometry.squared_distance(mesh, dim, cells, padded[point_indices])
    pair_distances = np.sqrt(squares)
    pairs = np.flatnonzero(pair_distances <= max_distance)
    pair_distances = np.floor(pair_distances / resolution) * resolution
    pairs = pairs[np.lexsort([_compute_sort_keys(mesh, cells[pairs]), pair_distances[pairs]])[::-1]]
    nearest, distances = np.full(len(points), -1, np.int32), np.full(len(points), np.inf)
    nearest[point_indices[pairs]] = cells[pairs]
    distances[point_indices[pairs]] = pair_distances[pairs]
    return nearest, distances


def locate_points(mesh: dolfinx.mesh.Mesh, points: Array) -> tuple[Int32Array, Mask]:
    """Assign each point to one cell of one rank, whatever the number of ranks.

    A point between a curved boundary and the mesh is assigned to the nearest cell.

    Returns:
        Each point's cell, or -1 if it is not on this rank; and whether it is outside the mesh.
    """
    resolution = POSITION_TOLERANCE * np.diff(compute_mesh_bounds(mesh)).max()
    cells, distances = find_nearest_cells(mesh, points, resolution, resolution)
    missed = np.flatnonzero(cells < 0)
    if len(missed) and len(_list_owned_cells(mesh)):
        sizes = mesh.h(mesh.topology.dim, _list_owned_cells(mesh))
        max_distance = _CHORD_SLOPE * sizes.max()
        nearest, offsets = find_nearest_cells(mesh, points[missed], max_distance, resolution)
        nodes = mesh.geometry.x[mesh.geometry.dofmaps[0][nearest], : mesh.geometry.dim]
        node_distances = np.linalg.norm(nodes - points[missed, None], axis=2).min(axis=1)
        tolerances = np.maximum(_CHORD_SLOPE * node_distances, _INPUT_TOLERANCE * sizes[nearest])
        is_close = offsets <= tolerances
        cells[missed[is_close]] = nearest[is_close]
        distances[missed[is_close]] = offsets[is_close]

    sort_keys = np.zeros(len(points))
    sort_keys[cells >= 0] = _compute_sort_keys(mesh, cells[cells >= 0])
    candidates = np.array(parallel.gather([sort_keys, distances], mesh.comm)).swapaxes(0, 1)
    owners = np.lexsort(candidates, axis=0)[0]
    return np.where(owners == mesh.comm.rank, cells, -1), np.isinf(candidates[1]).all(axis=0)


def _find_candidate_cells(
    mesh: dolfinx.mesh.Mesh, points: Array, max_distance: float
) -> Int32Array:
    """Return the cells that span some point's coordinate on each axis, for a smaller tree."""
    cells = _list_owned_cells(mesh)
    for coordinates, x in zip(np.sort(points.T), mesh.geometry.x.T, strict=False):
        nodes = np.ascontiguousarray(mesh.geometry.dofmaps[0][cells].T)
        below = coordinates.searchsorted(x - max_distance)
        above = coordinates.searchsorted(x + max_distance, "right")
        cells = cells[below[nodes].min(axis=0) < above[nodes].max(axis=0)]
    return cells


def _compute_sort_keys(mesh: dolfinx.mesh.Mesh, cells: Int32Array) -> Array:
    """Return sort keys for `cells` that depend on neither their numbering nor the partition."""
    return mesh.geometry.x[mesh.geometry.dofmaps[0][cells]].sum(axis=1) @ [1, np.e, np.pi**2]


def _list_owned_cells(mesh: dolfinx.mesh.Mesh) -> Int32Array:
    return np.arange(mesh.topology.index_map(mesh.topology.dim).size_local, dtype=np.int32)
