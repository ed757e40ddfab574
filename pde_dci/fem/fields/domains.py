"""The geometry of a mesh for random fields: containment, and distance to the boundary."""

from collections.abc import Callable

import basix
import dolfinx
import numpy as np
from numpy.typing import ArrayLike

from pde_dci import parallel
from pde_dci._types import Array
from pde_dci._validation import require_positive
from pde_dci.fem.meshes.mesh import convert_mesh
from pde_dci.fem.meshes.point_location import (
    POSITION_TOLERANCE,
    compute_mesh_bounds,
    find_nearest_cells,
)
from pde_dci.fields.domains import Domain

_LAYER_THICKNESS = 0.02  # The half-thickness of a curve's or surface's domain, over its width.
_MAX_BOUNDARY_POINTS = 2 * 10**6


def domain(mesh: dolfinx.mesh.Mesh) -> Domain:
    """Return the Domain that `mesh` covers. An embedded curve or surface gives a thin layer.

    This call, and every use of its result, is collective over the ranks of `mesh`.

    >>> from pde_dci import fem
    >>> domain(fem.disc(4)).contains(np.array([[0.5, 0.5], [0.9, 0.9]])).tolist()
    [True, False]
    """
    bounds = compute_mesh_bounds(mesh)
    is_solid = mesh.topology.dim == mesh.geometry.dim
    tolerance = np.diff(bounds).max() * (POSITION_TOLERANCE if is_solid else _LAYER_THICKNESS)

    def contains_points(points: Array) -> ArrayLike:
        cells, _ = find_nearest_cells(mesh, points, tolerance, tolerance)
        return np.any(parallel.gather(cells >= 0, mesh.comm), axis=0)

    margins = np.array([0, 0] if is_solid else [-tolerance, tolerance])
    return Domain(bounds + margins, contains_points)


def cutoff(mesh: dolfinx.mesh.Mesh, width: float, *boundaries: str) -> Callable[[Array], Array]:
    """Create a function χ for `Series.times` that is 0 on the boundary and rises smoothly to 1.

    Args:
        mesh: The mesh whose boundary is used.
        width: The distance from the boundary at which χ is 1.
        boundaries: The names of the boundaries where the field is known; by default all.

    Returns:
        χ, a function of (m, dim) points.

    Raises:
        ValueError: If `width` is not positive, a name is unknown, or the mesh has no boundary.

    >>> from pde_dci import fem
    >>> cutoff(fem.unit_interval(4), 0.2)(np.array([[0.0], [0.1], [0.5]])).tolist()
    [0.0, 0.5, 1.0]
    """
    from scipy.spatial import KDTree
    from scipy.special import expit

    require_positive(width, "The cut-off's width")
    dim, facets = mesh.topology.dim - 1, convert_mesh(mesh).facets(*boundaries or ["boundary"])
    mesh.topology.create_entity_permutations()
    node_indices = dolfinx.mesh.entities_to_geometry(mesh, dim, facets)
    local_nodes = mesh.geometry.x[node_indices, : mesh.geometry.dim]
    nodes = np.concatenate(parallel.gather(local_nodes, mesh.comm))
    if not len(nodes):
        raise ValueError("The mesh has no boundary, so a field on it needs no cut-off.")
    # χ is flat near 0, so points at a spacing of width / 20 can represent a facet.
    if dim:
        shape = basix.cell.subentity_types(mesh.basix_cell())[dim][0]
        ideal_steps = 20 * np.ptp(nodes, axis=1).max() / width
        steps = int(min(ideal_steps, (_MAX_BOUNDARY_POINTS / len(nodes)) ** (1 / dim))) + 1
        degree = mesh.ufl_domain().ufl_coordinate_element().degree  # type: ignore[union-attr]
        equispaced = basix.LagrangeVariant.equispaced
        element = basix.create_element(basix.ElementFamily.P, shape, degree, equispaced)
        lattice = basix.create_lattice(shape, steps, basix.LatticeType.equispaced, True)
        nodes = np.asarray(element.tabulate(0, np.asarray(lattice)))[0, :, :, 0] @ nodes
    tree = KDTree(nodes.reshape(-1, mesh.geometry.dim))

    def evaluate_cutoff(points: Array) -> Array:
        t = np.minimum(tree.query(points, distance_upper_bound=width)[0] / width, 1)
        with np.errstate(divide="ignore"):
            return expit(1 / (1 - t) - 1 / t)

    return evaluate_cutoff
