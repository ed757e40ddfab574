"""Cell types and connectivity arrays. Nodes are in VTK's order, as in meshio."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pde_dci._types import Array

type Nodes = NDArray[np.int64]


@dataclass(frozen=True)
class Shape:
    """A reference cell.

    Attributes:
        name: Its name in Basix.
        corners: The coordinates of each vertex, with one digit per axis.
        entities: For each second-order node, the vertices of the edge, face or cell that it is on.
    """

    name: str
    corners: str
    entities: str

    @property
    def vertex_count(self) -> int:
        """The number of vertices."""
        return len(self.corners.split())

    def compute_node_coordinates(self) -> Array:
        """The coordinates of the vertices, and then of the second-order nodes."""
        corners = np.array(parse_digit_groups(self.corners), float)
        centers = (corners[entity].mean(axis=0) for entity in parse_digit_groups(self.entities))
        return np.vstack([corners, *centers])


_SHAPES = {
    ("line", "line3"): Shape("interval", "0 1", "01"),
    ("triangle", "triangle6"): Shape("triangle", "00 10 01", "01 12 20"),
    ("quad", "quad8", "quad9"): Shape("quadrilateral", "00 10 11 01", "01 12 23 30 0123"),
    ("tetra", "tetra10"): Shape("tetrahedron", "000 100 010 001", "01 12 20 03 13 23"),
    ("hexahedron", "hexahedron20", "hexahedron27"): Shape(
        "hexahedron",
        "000 100 110 010 001 101 111 011",
        "01 12 23 30 45 56 67 74 04 15 26 37 0374 1265 0154 3267 0123 4567 01234567",
    ),
}
SHAPES = {cell_type: shape for cell_types, shape in _SHAPES.items() for cell_type in cell_types}


def parse_digit_groups(text: str) -> list[list[int]]:
    """Convert "01 12" to [[0, 1], [1, 2]]."""
    return [list(map(int, group)) for group in text.split()]


def build_node_lookup(labels: Nodes) -> Callable[[Nodes], Nodes]:
    """Return a function from a file's node labels to their indices in `labels`."""
    order = np.argsort(labels)
    sorted_labels = labels[order]
    is_sequential = np.array_equal(labels, np.arange(1, len(labels) + 1))

    def find_indices(cells: Nodes) -> Nodes:
        if is_sequential:
            indices = cells - 1
        else:
            indices = order.take(sorted_labels.searchsorted(cells), mode="clip")
        if np.any(labels.take(indices, mode="clip") != cells):
            raise ValueError("its cells use nodes that it does not list")
        return indices

    return find_indices


def find_unique_cells(cells: Nodes) -> tuple[Nodes, Nodes]:
    """Return np.unique's index and inverse, for rows that are compared as sets of nodes."""
    _, indices, inverse = np.unique(encode_keys(cells), return_index=True, return_inverse=True)
    return indices, inverse


def encode_keys(cells: Nodes) -> NDArray[np.void]:
    """One sortable key per cell, which does not depend on the order of its nodes."""
    sorted_nodes = np.ascontiguousarray(np.sort(cells, axis=1), ">i8")
    return sorted_nodes.view(f"V{8 * cells.shape[1]}").ravel()


def add_center_nodes(points: Array, cells: Nodes, shape: Shape) -> tuple[Array, Nodes]:
    """Add the face and cell centres that serendipity cells lack, preserving their geometry."""
    entities, edge_node_count = (
        parse_digit_groups(shape.entities),
        cells.shape[1] - shape.vertex_count,
    )
    missing = entities[edge_node_count:] if edge_node_count else []
    edges = dict(enumerate(entities[:edge_node_count], start=shape.vertex_count))
    for size in sorted(set(map(len, missing))):
        group = [entity for entity in missing if len(entity) == size]
        edge_nodes = [[i for i in edges if set(edges[i]) <= set(entity)] for entity in group]
        corners = cells[:, group].reshape(-1, size)
        indices, inverse = find_unique_cells(corners)
        midpoints = points[cells[:, edge_nodes].reshape(len(corners), -1)[indices]]
        # At a centre, each vertex's shape function is -1/4, and all the shape functions sum to 1.
        centers = (1 + size / 4) * midpoints.mean(axis=1) - points[corners[indices]].sum(axis=1) / 4
        cells = np.hstack([cells, len(points) + inverse.reshape(len(cells), -1)])
        points = np.vstack([points, centers])
    return points, cells
