"""Meshes from files, with their regions and boundaries by name."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import basix.ufl
import dolfinx
import numpy as np
import ufl
from mpi4py import MPI

from pde_dci import parallel
from pde_dci._types import FilePath
from pde_dci.fem._types import Int32Array
from pde_dci.fem.meshes.mesh import Mesh
from pde_dci.io.meshes.cells import Nodes, encode_keys

if TYPE_CHECKING:
    from pde_dci.io.meshes import MeshArrays


def read_mesh(
    path: FilePath, comm: MPI.Comm = MPI.COMM_SELF, *, facets: FilePath | None = None
) -> Mesh:
    """Read a Gmsh (.msh), Abaqus (.inp), XDMF or VTU file.

    Named groups of cells become regions, and named groups of facets or nodes become boundaries. A
    group that has only a number is named by it: "7". Axes along which the mesh is flat, and nodes
    that no cell uses, are dropped.

    Args:
        path: The mesh file, which rank 0 of `comm` reads.
        comm: The ranks that share the mesh. By default each rank has the entire mesh.
        facets: A second file, of tagged facets on the same nodes, as is usual with XDMF.

    Returns:
        The mesh, with its names.

    Raises:
        ValueError: If a file is missing, corrupt or too large, or its mesh is unsupported.

    >>> import meshio, tempfile
    >>> points, cells = [[0, 0], [1, 0], [1, 1], [0, 1]], {"triangle": [[0, 1, 2], [0, 2, 3]]}
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     meshio.Mesh(points, cells, cell_data={"part": [[1, 2]]}).write(f"{directory}/two.xdmf")
    ...     sorted(read_mesh(f"{directory}/two.xdmf").regions)
    ['1', '2']
    """
    from pde_dci.io.meshes import read_arrays

    root_arrays: list[MeshArrays] = []

    def read_on_root() -> MeshArrays:
        arrays = read_arrays(Path(path), None if facets is None else Path(facets))
        root_arrays.append(arrays)
        # The other ranks need the names, and get their own nodes and cells from DOLFINx.
        return replace(arrays, points=arrays.points[:0], cells=arrays.cells[:0])

    groups = parallel.on_root(read_on_root, comm)
    mesh = _distribute_mesh(root_arrays[0] if root_arrays else groups, comm)
    regions = {
        name: np.flatnonzero(np.isin(mesh.topology.original_cell_index, cells))
        for name, cells in groups.regions.items()
    }
    return Mesh(mesh, regions, _locate_boundaries(mesh, groups, path))


def _distribute_mesh(arrays: MeshArrays, comm: MPI.Comm) -> dolfinx.mesh.Mesh:
    degree = 1 if arrays.cells.shape[1] == arrays.shape.vertex_count else 2
    dim, equispaced = arrays.points.shape[1], basix.LagrangeVariant.equispaced
    element = basix.ufl.element("Lagrange", arrays.shape.name, degree, equispaced, shape=(dim,))
    # Basix and VTK number a cell's nodes differently, but give them the same coordinates.
    offsets = element.basix_element.points[:, None] - arrays.shape.compute_node_coordinates()
    order = np.abs(offsets).sum(axis=2).argmin(axis=1)
    create_partitioner: Any = dolfinx.mesh.create_cell_partitioner  # Its stubs lack this overload.
    partitioner = create_partitioner(dolfinx.mesh.GhostMode.shared_facet, 2)
    return dolfinx.mesh.create_mesh(
        comm,
        arrays.cells[:, order],
        ufl.Mesh(element),
        arrays.points,
        partitioner if comm.size > 1 else None,
    )


def _locate_boundaries(
    mesh: dolfinx.mesh.Mesh, arrays: MeshArrays, path: FilePath
) -> dict[str, Int32Array]:
    vertices, boundaries = _list_facet_vertices(mesh), {}
    exterior = dolfinx.mesh.exterior_facet_indices(mesh.topology)
    for name, nodes in arrays.node_sets.items():
        indices = exterior[np.isin(vertices[exterior], nodes).all(axis=1)]
        if sum(parallel.gather(len(indices), mesh.comm)):
            boundaries[name] = indices
    owned_count = mesh.topology.index_map(mesh.topology.dim - 1).size_local
    for name, facet_nodes in arrays.facets.items():
        candidates = np.flatnonzero(np.isin(vertices[:, 0], facet_nodes))
        expected_keys = np.unique(encode_keys(facet_nodes))
        is_listed = np.isin(encode_keys(vertices[candidates]), expected_keys)
        indices = boundaries[name] = candidates[is_listed].astype(np.int32)
        found_count = sum(parallel.gather(np.sum(indices < owned_count), mesh.comm))
        if missing_count := len(expected_keys) - found_count:
            raise ValueError(
                f"{missing_count:,} of the {len(expected_keys):,} facets of {name!r} in {path} "
                "are not on any cell. In Gmsh, put all of the domain in physical groups, and join "
                "parts that touch with BooleanFragments."
            )
    return boundaries


def _list_facet_vertices(mesh: dolfinx.mesh.Mesh) -> Nodes:
    """The vertices of this rank's facets, numbered as the file's nodes."""
    topology, dim = mesh.topology, mesh.topology.dim
    for pair in ((dim - 1, dim), (dim - 1, 0), (dim, 0)):
        topology.create_connectivity(*pair)
    corners = topology.connectivity(dim, 0).array
    vertex_count = dolfinx.cpp.mesh.cell_num_vertices(topology.cell_type)
    nodes = np.empty(corners.max(initial=-1) + 1, np.int64)
    corner_nodes = mesh.geometry.dofmaps[0][:, :vertex_count].ravel()
    nodes[corners] = mesh.geometry.input_global_indices[corner_nodes]
    facet_vertex_count = 4 if vertex_count == 8 else dim
    return nodes[topology.connectivity(dim - 1, 0).array].reshape(-1, facet_vertex_count)
