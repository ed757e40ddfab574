"""Meshes of simple shapes: intervals, rectangles, boxes and discs."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import basix.ufl
import dolfinx
import numpy as np
import ufl
from mpi4py import MPI
from numpy.typing import ArrayLike

from pde_dci._limits import MAX_CELLS_PER_RANK, MAX_DISC_RINGS
from pde_dci._types import Array
from pde_dci._validation import require_positive, validate_integer
from pde_dci.fem.meshes.mesh import Mesh, Selection
from pde_dci.fem.meshes.partition import create_block_partitioner
from pde_dci.fields.domains import validate_bounds

_SIDE_NAMES = {
    1: [("left", "right")],
    2: [("left", "right"), ("bottom", "top")],
    3: [("left", "right"), ("front", "back"), ("bottom", "top")],
}
_CELL_TYPES = {1: ["interval"], 2: ["triangle", "quadrilateral"], 3: ["tetrahedron", "hexahedron"]}


def grid(
    cells: int | Sequence[int],
    extent: Sequence[tuple[float, float]],
    *,
    shape: str | None = None,
    regions: Mapping[str, Selection] | None = None,
    boundaries: Mapping[str, Selection] | None = None,
    comm: MPI.Comm = MPI.COMM_SELF,
) -> Mesh:
    """Create a uniform mesh of an interval, a rectangle or a box.

    Args:
        cells: The number of cells along each axis, or one number for all axes.
        extent: The (lower, upper) bounds of each axis.
        shape: "quadrilateral" or "hexahedron"; by default triangles or tetrahedra.
        regions: Names for sets of cells, as for `Mesh`.
        boundaries: Further names for sets of facets, as for `Mesh`.
        comm: The ranks that share the mesh. By default each rank has the entire mesh.

    Returns:
        A mesh whose sides are named left and right along x; bottom and top along the last axis;
        and, in three dimensions, front and back along y.

    Raises:
        ValueError: If an argument is invalid, or the cell count per rank exceeds its limit.

    >>> sorted(grid((8, 2), [(0, 4), (0, 1)]).boundaries)
    ['bottom', 'boundary', 'left', 'right', 'top']
    """
    bounds, requested = validate_bounds(extent, "extent"), np.ravel(cells).tolist()
    dim = len(bounds)
    if len(requested) not in (1, dim):
        raise ValueError(f"cells must be one number or {dim}, not {cells!r}.")
    requested *= dim // len(requested)
    cell_counts = [validate_integer(n, "cells", maximum=MAX_CELLS_PER_RANK) for n in requested]
    shape = shape or _CELL_TYPES[dim][0]
    if shape not in _CELL_TYPES[dim]:
        raise ValueError(f"shape must be one of {_CELL_TYPES[dim]}, not {shape!r}.")
    cells_per_box = math.factorial(dim) if shape == _CELL_TYPES[dim][0] else 1
    cell_count = math.prod(cell_counts) * cells_per_box
    if cell_count > MAX_CELLS_PER_RANK * comm.size:
        raise ValueError(
            f"A mesh of {cell_count:,} cells exceeds the limit of {MAX_CELLS_PER_RANK:,} per rank. "
            "Use fewer cells, or share the mesh among more ranks."
        )

    if dim == 1:
        mesh = dolfinx.mesh.create_interval(comm, cell_counts[0], bounds[0])
    else:
        create = dolfinx.mesh.create_rectangle if dim == 2 else dolfinx.mesh.create_box
        cell_type = dolfinx.mesh.CellType[shape]
        partitioner = create_block_partitioner(cell_counts, comm.size)
        mesh = create(comm, list(bounds.T), cell_counts, cell_type, partitioner=partitioner)
    sides = {
        name: _make_plane_predicate(axis, position, 0.01 * np.ptp(bounds[axis]) / cell_counts[axis])
        for axis, names in enumerate(_SIDE_NAMES[dim])
        for name, position in zip(names, bounds[axis], strict=True)
    }
    return Mesh(mesh, regions, {**sides, **(boundaries or {})})


def unit_interval(cells: int, **options: Any) -> Mesh:
    """Return `grid(cells, [(0, 1)], **options)`. Raises ValueError as `grid` does."""
    return grid(cells, [(0, 1)], **options)


def unit_square(cells: int | Sequence[int], **options: Any) -> Mesh:
    """Return `grid(cells, [(0, 1)] * 2, **options)`. Raises ValueError as `grid` does."""
    return grid(cells, [(0, 1)] * 2, **options)


def unit_cube(cells: int | Sequence[int], **options: Any) -> Mesh:
    """Return `grid(cells, [(0, 1)] * 3, **options)`. Raises ValueError as `grid` does."""
    return grid(cells, [(0, 1)] * 3, **options)


def disc(rings: int, radius: float = 1, *, comm: MPI.Comm = MPI.COMM_SELF) -> Mesh:
    """Create a mesh of a disc about the origin.

    Args:
        rings: The number of concentric layers of cells.
        radius: The radius of the disc.
        comm: The ranks that share the mesh. By default each rank has the entire mesh.

    Returns:
        A mesh of 6 rings² quadratic triangles.

    Raises:
        ValueError: If `rings` is out of range, or `radius` is not positive.

    >>> from pde_dci import fem
    >>> u, v = disc(8).functions()
    >>> fem.measure((1 + u) * ufl.dx).round(5).tolist()
    [3.14159]
    """
    from scipy.spatial import Delaunay

    rings = validate_integer(rings, "rings", maximum=MAX_DISC_RINGS)
    require_positive(radius, "radius")
    cells, points = np.empty((0, 6), np.int64), np.empty((0, 2))
    if comm.rank == 0:
        circles = [k * np.exp(2j * np.pi * np.arange(6 * k) / (6 * k)) for k in range(1, rings + 1)]
        vertices = np.concatenate([[0], *circles]) / rings
        triangles = Delaunay(np.column_stack([vertices.real, vertices.imag])).simplices
        endpoints = np.sort(triangles[:, [[1, 2], [0, 2], [0, 1]]]).reshape(-1, 2)
        edges, edge_indices, adjacent_counts = np.unique(
            endpoints, axis=0, return_inverse=True, return_counts=True
        )
        midpoints = vertices[edges].mean(axis=1)
        midpoints[adjacent_counts == 1] /= abs(midpoints[adjacent_counts == 1])
        nodes = radius * np.append(vertices, midpoints)
        cells = np.hstack([triangles, len(vertices) + edge_indices.reshape(-1, 3)])
        points = np.column_stack([nodes.real, nodes.imag])
    element = basix.ufl.element("Lagrange", "triangle", 2, shape=(2,))
    return Mesh(dolfinx.mesh.create_mesh(comm, cells, ufl.Mesh(element), points))


def _make_plane_predicate(
    axis: int, position: float, tolerance: float
) -> Callable[[Array], ArrayLike]:
    return lambda x: abs(x[axis] - position) < tolerance
