"""Conversion of a mesh file to arrays: one cell type, no duplicate cells, and named parts."""

from dataclasses import dataclass
from pathlib import Path

import meshio
import numpy as np

from pde_dci._limits import MAX_MESH_BYTES
from pde_dci._types import Array
from pde_dci.io.meshes.abaqus import read_abaqus
from pde_dci.io.meshes.cells import SHAPES, Nodes, Shape, add_center_nodes, find_unique_cells
from pde_dci.io.meshes.gmsh import read_gmsh

_MAX_TAG_COUNT = 1000  # A cell array with more distinct values holds identifiers, not tags.
_FLATNESS_TOLERANCE = 1e-9  # Relative to the largest extent.
# meshio.read would exit the process on a corrupt file.
_READERS = {
    ".msh": read_gmsh,
    ".inp": read_abaqus,
    ".xdmf": meshio.xdmf.read,
    ".xmf": meshio.xdmf.read,
    ".vtu": meshio.vtu.read,
    ".vtk": meshio.vtk.read,
}


@dataclass(frozen=True)
class MeshArrays:
    """A mesh with no unused node.

    Attributes:
        points: (nodes, dim).
        cells: (cells, nodes per cell), in the order of `shape.compute_node_coordinates()`.
        regions: Name → indices of cells.
        facets: Name → (facets, vertices per facet). A vertex that no cell uses is -1.
        node_sets: Name → indices of nodes.
    """

    shape: Shape
    points: Array
    cells: Nodes
    regions: dict[str, Nodes]
    facets: dict[str, Nodes]
    node_sets: dict[str, Nodes]


def read_arrays(path: Path, facet_path: Path | None = None) -> MeshArrays:
    """Read a mesh, and optionally a second file of tagged facets on the same nodes."""
    mesh = _read_file(path)
    dim = max((block.dim for block in mesh.cells if len(block)), default=0)
    blocks = [i for i, block in enumerate(mesh.cells) if block.dim == dim and len(block)]
    shape = _get_shape({mesh.cells[i].type for i in blocks}, path)
    file_cells = np.vstack([mesh.cells[i].data for i in blocks]).astype(np.int64)
    if file_cells.min() < 0 or file_cells.max() >= len(mesh.points):
        raise ValueError(f"Cells in {path} use nodes that it does not list. Export it again.")
    if len(collapsed := np.flatnonzero((np.diff(np.sort(file_cells), axis=1) == 0).any(axis=1))):
        raise ValueError(
            f"{len(collapsed):,} cells in {path} use a node twice, first the one at "
            f"{mesh.points[file_cells[collapsed[0], 0]].tolist()}. Mesh it without collapsed cells."
        )

    unique_indices, inverse = find_unique_cells(file_cells[:, : shape.vertex_count])
    unique_cells = file_cells[unique_indices]
    used = np.flatnonzero(np.bincount(unique_cells.ravel()))
    renumbered = np.full(len(mesh.points), -1)
    renumbered[used] = np.arange(len(used))
    points = _drop_flat_axes(np.asarray(mesh.points[used], float), dim, path)
    points, cells = add_center_nodes(points, renumbered[unique_cells], shape)

    offsets = np.cumsum([0, *(len(mesh.cells[i]) for i in blocks[:-1])])
    starts = dict(zip(blocks, offsets, strict=True))
    regions = {
        name: np.concatenate([inverse[start + parts[i]] for i, start in starts.items()])
        for name, parts in _collect_groups(mesh).items()
    }
    facets = _collect_facets(mesh, dim - 1, shape)
    if facet_path is not None:
        tagged = _read_file(facet_path)
        is_same_size = len(tagged.points) == len(mesh.points)
        if not (is_same_size and np.allclose(tagged.points[:, :dim], mesh.points[:, :dim], atol=0)):
            raise ValueError(f"{facet_path} must list the same nodes as {path}, in the same order.")
        facets |= _collect_facets(tagged, dim - 1, shape)
    node_sets = {name: renumbered[nodes] for name, nodes in mesh.point_sets.items()}
    for name in node_sets.keys() & regions.keys():
        if np.isin(renumbered[unique_cells[regions[name]]], node_sets[name]).all():
            del node_sets[name]  # It repeats the region, so it is not a boundary.
    return MeshArrays(
        shape,
        points,
        cells,
        {name: members for name, members in regions.items() if len(members)},
        {name: renumbered[vertices] for name, vertices in facets.items()},
        {name: nodes[nodes >= 0] for name, nodes in node_sets.items()},
    )


def _read_file(path: Path) -> meshio.Mesh:
    if not path.is_file():
        raise ValueError(f"There is no file {path}. Check the path.")
    if path.suffix.lower() not in _READERS:
        raise ValueError(
            f"{path} is not a mesh file of a supported format ({', '.join(_READERS)}). "
            f"`meshio convert {path.name} mesh.vtu` converts many others."
        )
    if path.stat().st_size > MAX_MESH_BYTES:
        raise ValueError(
            f"{path} exceeds the limit of {MAX_MESH_BYTES >> 30} GiB for one rank. "
            "Read it on all ranks with dolfinx.io.XDMFFile, and pass it to Mesh."
        )
    try:
        return _READERS[path.suffix.lower()](path)
    except ModuleNotFoundError as error:  # meshio imports h5py only when it reads XDMF.
        raise ValueError(
            f"Reading {path} needs the {error.name} package, which is not installed. Install it, "
            "or export the mesh as Gmsh 4.1 or VTU."
        ) from None
    except Exception as error:  # meshio's readers raise many exception types on a corrupt file.
        cause = (str(error) or type(error).__name__).rstrip(".")
        hint = "Check that it is complete, or export it again as Gmsh 4.1 or VTU."
        if "grid" in cause.lower():
            hint = "If DOLFINx wrote it, read it with dolfinx.io.XDMFFile, and pass it to Mesh."
        raise ValueError(f"Cannot read the mesh in {path}: {cause}. {hint}") from error


def _get_shape(cell_types: set[str], path: Path) -> Shape:
    if len(cell_types) != 1 or not cell_types <= SHAPES.keys():
        raise ValueError(
            f"{path} has {' and '.join(sorted(cell_types)) or 'no'} cells. A mesh needs one "
            "type: lines, triangles, quadrilaterals, tetrahedra or hexahedra, of first or second "
            "order. Mesh it again; in Gmsh, without recombining, or with Mesh.SubdivisionAlgorithm."
        )
    return SHAPES[cell_types.pop()]


def _drop_flat_axes(points: Array, dim: int, path: Path) -> Array:
    """Drop the axes along which the nodes do not vary, such as z in a planar mesh."""
    if not np.isfinite(points).all():
        raise ValueError(f"{path} has nodes whose coordinates are not finite. Export it again.")
    extent = np.ptp(points, axis=0)
    is_spanned = extent > _FLATNESS_TOLERANCE * extent.max()
    if is_spanned.sum() != dim:
        raise ValueError(
            f"The cells in {path} are {dim}-D, but its nodes span {is_spanned.sum()} axes. Shells "
            "and curves are not supported. If this is only the boundary of your mesh, add a "
            "physical group for the domain: Gmsh saves only what is in a group."
        )
    return points[:, is_spanned]


def _collect_groups(mesh: meshio.Mesh) -> dict[str, list[Nodes]]:
    """Name → the members in each block: the file's sets, and the values of its integer arrays."""
    groups = {name: [np.asarray(p, int) for p in parts] for name, parts in mesh.cell_sets.items()}
    arrays = {
        label: [np.ravel(part) for part in parts]
        for label, parts in mesh.cell_data.items()
        if all(part.dtype.kind in "iu" and part.size == len(part) for part in parts)
    }
    values = {label: np.unique(np.concatenate(parts)) for label, parts in arrays.items()}
    labels = [label for label in arrays if len(values[label]) <= _MAX_TAG_COUNT]
    for label in ["gmsh:physical"] if "gmsh:physical" in labels else labels:
        for value in values[label]:
            name = f"{value}" if len(labels) == 1 or "gmsh:" in label else f"{label}={value}"
            groups[name] = [np.flatnonzero(part == value) for part in arrays[label]]
    return groups


def _collect_facets(mesh: meshio.Mesh, dim: int, shape: Shape) -> dict[str, Nodes]:
    width = {"interval": 1, "tetrahedron": 3, "hexahedron": 4}.get(shape.name, 2)
    blocks = [(i, block.data) for i, block in enumerate(mesh.cells) if block.dim == dim]
    empty = np.empty((0, width), np.int64)
    facets = {
        name: np.vstack([empty, *(nodes[parts[i], :width] for i, nodes in blocks)]).astype(np.int64)
        for name, parts in _collect_groups(mesh).items()
    }
    return {name: vertices for name, vertices in facets.items() if len(vertices)}
