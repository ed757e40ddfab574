"""Quadrature over the part of a mesh that lies in a box, which may cut through cells."""

import itertools

import basix
import dolfinx
import numpy as np

from pde_dci._types import Array
from pde_dci.fem._types import Int32Array
from pde_dci.fem.forms.points import (
    CellPoints,
    compute_volumes,
    create_gauss_rule,
    pull_back_points,
)

_SIMPLICES = {1: "interval", 2: "triangle", 3: "tetrahedron"}


def create_box_quadrature(
    mesh: dolfinx.mesh.Mesh, bounds: Array, degree: int
) -> list[tuple[CellPoints, Array]]:
    """Return points and weights for the cells inside a box, and for the parts of cut cells.

    The rule is exact for piecewise polynomials of the given degree on cells with flat faces.
    """
    cell, dim = mesh.basix_cell(), mesh.topology.dim
    if dim != mesh.geometry.dim or cell.name in ("prism", "pyramid"):
        raise ValueError("A box cannot be cut from a surface, prism or pyramid mesh. Use a region.")
    # A cell's corners are its first nodes.
    nodes = mesh.geometry.dofmaps[0][: mesh.topology.index_map(dim).size_local]
    nodes = nodes[:, : len(basix.geometry(cell))]
    x = mesh.geometry.x[:, :dim]
    tolerance = 1e-12 * np.diff(bounds)[:, 0]
    # Bit i of a node's code is set if it is beyond face i of the box, or on or beyond it.
    beyond = np.hstack([x < bounds[:, 0] - tolerance, x > bounds[:, 1] + tolerance])
    on_or_beyond = np.hstack([x <= bounds[:, 0] + tolerance, x >= bounds[:, 1] - tolerance])
    bits = 2 ** np.arange(2 * dim)
    is_inside = np.bitwise_or.reduce((beyond @ bits)[nodes.T]) == 0
    is_outside = np.bitwise_and.reduce((on_or_beyond @ bits)[nodes.T]) != 0

    simplex = basix.CellType[_SIMPLICES[dim]]
    pattern = _triangulate_reference_cell(dim, cell == simplex)
    cut = np.flatnonzero(~is_inside & ~is_outside).astype(np.int32)
    corners = x[nodes[cut][:, pattern]].reshape(-1, dim + 1, dim)
    parent_cells = cut.repeat(len(pattern))
    for axis, (lower, upper) in enumerate(bounds):
        corners, parent_cells = _clip_simplices(corners, parent_cells, axis, lower, 1)
        corners, parent_cells = _clip_simplices(corners, parent_cells, axis, upper, -1)

    reference, weights = create_gauss_rule(cell, degree if cell == simplex else degree + dim)
    interior_points = CellPoints(mesh, np.flatnonzero(is_inside).astype(np.int32), reference[None])
    interior_weights = interior_points.broadcast_values(
        compute_volumes(interior_points.jacobian) * weights
    )
    reference, weights = create_gauss_rule(simplex, degree if cell == simplex else degree * dim)
    edges = corners[:, 1:] - corners[:, :1]
    cut_points = pull_back_points(mesh, parent_cells, corners[:, :1] + reference @ edges)
    cut_weights = np.outer(compute_volumes(edges), weights).ravel()
    return [(interior_points, interior_weights), (cut_points, cut_weights)]


def _triangulate_reference_cell(dim: int, is_simplex: bool) -> Int32Array:
    """Return the corners of simplices that fill the reference cell."""
    if is_simplex:
        return np.arange(dim + 1, dtype=np.int32)[None]
    paths = itertools.permutations([2**axis for axis in range(dim)])
    return np.array([np.cumsum([0, *path]) for path in paths], dtype=np.int32)


def _clip_simplices(
    corners: Array, parent_cells: Int32Array, axis: int, position: float, side: int
) -> tuple[Array, Int32Array]:
    """Keep one side of a plane, splitting simplices at each edge that crosses it."""
    for i, j in itertools.combinations(range(corners.shape[1]), 2):
        height = corners[:, :, axis] - position
        crossing = np.flatnonzero(np.sign(height[:, i]) * np.sign(height[:, j]) < 0)
        fraction = height[crossing, i] / (height[crossing, i] - height[crossing, j])
        halves = corners[crossing]
        intersection = halves[:, i] + fraction[:, None] * (halves[:, j] - halves[:, i])
        intersection[:, axis] = position
        corners[crossing, i] = halves[:, j] = intersection
        corners = np.vstack([corners, halves])
        parent_cells = np.append(parent_cells, parent_cells[crossing])
    is_retained = side * (corners[:, :, axis] - position).sum(axis=1) > 0
    return corners[is_retained], parent_cells[is_retained]
