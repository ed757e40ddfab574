"""Meshes whose regions and boundaries have names."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import basix.ufl
import dolfinx
import numpy as np
import ufl
from numpy.typing import ArrayLike

from pde_dci import parallel
from pde_dci._limits import MAX_ELEMENT_DEGREE, MAX_MATRIX_ENTRIES_PER_RANK, MAX_VALUE_AXIS_LENGTH
from pde_dci._types import Array
from pde_dci._validation import validate_integer
from pde_dci.fem._types import Int32Array
from pde_dci.fem.meshes.communicators import ensure_free_communicators

type Selection = ArrayLike | Callable[[Array], ArrayLike]


class Mesh(dolfinx.mesh.Mesh):
    """A DOLFINx mesh with named regions and boundaries, which may overlap.

    Args:
        mesh: Any DOLFINx mesh. The names of a `Mesh` are inherited.
        regions: Name → indices of this rank's cells, or a predicate of (dim, m) cell midpoints.
        boundaries: Name → indices of this rank's facets, or a predicate of (dim, m) vertices that
            selects exterior facets. The name "boundary" means all exterior facets.

    Attributes:
        regions, boundaries: Name → indices of this rank's cells or facets.

    Raises:
        ValueError: If a selection is empty or out of range, or MPI has no free communicators.

    >>> from pde_dci import fem
    >>> mesh = fem.unit_square(4, regions={"west": lambda x: x[0] < 0.5})
    >>> len(mesh.regions["west"]), len(mesh.boundaries["top"])
    (16, 4)
    """

    def __init__(
        self,
        mesh: dolfinx.mesh.Mesh,
        regions: Mapping[str, Selection] | None = None,
        boundaries: Mapping[str, Selection] | None = None,
    ) -> None:
        ensure_free_communicators()
        super().__init__(mesh._cpp_object, mesh.ufl_domain())
        dim = self.topology.dim
        self.topology.create_connectivity(dim - 1, dim)
        self.topology.create_connectivity(dim, dim - 1)
        self.regions: dict[str, Int32Array] = {}
        self.boundaries: dict[str, Int32Array] = {
            "boundary": dolfinx.mesh.exterior_facet_indices(self.topology)
        }
        if isinstance(mesh, Mesh):
            self.regions |= mesh.regions
            self.boundaries |= mesh.boundaries
        for name, selection in (regions or {}).items():
            self.regions[name] = self._resolve_selection(name, selection, dim)
        for name, selection in (boundaries or {}).items():
            self.boundaries[name] = self._resolve_selection(name, selection, dim - 1)

    @property
    def x(self) -> ufl.SpatialCoordinate:
        """The position, for use in forms."""
        return ufl.SpatialCoordinate(self)

    @property
    def normal(self) -> ufl.FacetNormal:
        """The outward unit normal, for use in forms."""
        return ufl.FacetNormal(self)

    @property
    def dx(self) -> Measure:
        """The cell measure. It accepts region names: `dx("steel")`."""
        return Measure("cell", self)

    @property
    def ds(self) -> Measure:
        """The exterior facet measure. It accepts names: `ds("left", "right", degree=4)`."""
        return Measure("exterior_facet", self)

    @property
    def dS(self) -> Measure:
        """The interior facet measure. It accepts boundary names: `dS("seam")`."""
        return Measure("interior_facet", self)

    def functions(self, degree: int = 1, shape: tuple[int, ...] = ()) -> tuple[Any, Any]:
        """Create a continuous Lagrange space.

        Args:
            degree: The polynomial degree.
            shape: The shape of a value, such as (2,); by default a scalar.

        Returns:
            A Function to use as the unknown, and a test function.

        Raises:
            ValueError: If `degree`, `shape` or the size of the matrix exceeds its limit.
        """
        space = create_lagrange_space(self, degree, shape)
        return dolfinx.fem.Function(space, name="u"), ufl.TestFunction(space)

    def cells(self, *names: str) -> Int32Array:
        """Return this rank's cells in the regions `names`. An unknown name raises ValueError."""
        return _merge_groups(self.regions, names, "region")

    def facets(self, *names: str) -> Int32Array:
        """Return this rank's facets on the boundaries `names`. An unknown one raises ValueError."""
        return _merge_groups(self.boundaries, names, "boundary")

    def _resolve_selection(self, name: str, selection: Selection, dim: int) -> Int32Array:
        index_map = self.topology.index_map(dim)
        entity_count, gdim = index_map.size_local + index_map.num_ghosts, self.geometry.dim
        if not callable(selection):
            requested = np.unique(np.asarray(selection, float))
            is_valid = np.clip(requested, 0, entity_count).round() == requested
            indices = np.where(is_valid, requested, -1)
        elif dim == self.topology.dim:
            midpoints = self.geometry.x[self.geometry.dofmaps[0], :gdim].mean(axis=1)
            indices = np.flatnonzero(np.asarray(selection(midpoints.T)))
        else:
            indices = dolfinx.mesh.locate_entities_boundary(
                self, dim, lambda x: selection(x[:gdim])
            )
        is_in_range = not len(indices) or 0 <= indices.min() <= indices.max() < entity_count
        sizes, validity = zip(*parallel.gather((len(indices), is_in_range), self.comm), strict=True)
        if not all(validity):
            raise ValueError(f"{name!r} lists cells or facets that the mesh does not have.")
        if not sum(sizes):
            raise ValueError(f"{name!r} selects nothing. Check its predicate, or refine the mesh.")
        return indices.astype(np.int32)


class Measure(ufl.Measure):
    """A UFL measure that also takes the names of regions or boundaries."""

    def __init__(self, kind: str, mesh: Mesh) -> None:
        super().__init__(kind, domain=mesh)
        self._mesh = mesh

    def __call__(self, *names: Any, **options: Any) -> Any:
        if not names or not isinstance(names[0], str):
            return super().__call__(*names, **options)
        mesh, kind = self._mesh, self.integral_type()
        indices = mesh.cells(*names) if kind == "cell" else mesh.facets(*names)
        if kind == "exterior_facet":
            indices = np.intersect1d(indices, dolfinx.mesh.exterior_facet_indices(mesh.topology))
        entities = dolfinx.fem.compute_integration_domains(
            dolfinx.fem.IntegralType[kind], mesh.topology, indices
        )
        if not sum(parallel.gather(len(entities), mesh.comm)):
            raise ValueError(
                f"{', '.join(names)} has no {kind.replace('_', ' ')}s. Use ds for exterior "
                "facets and dS for interior ones."
            )
        return super().__call__(0, subdomain_data=[(0, entities)], **options)


def create_lagrange_space(
    mesh: dolfinx.mesh.Mesh, degree: int, shape: tuple[int, ...] = (), min_degree: int = 1
) -> dolfinx.fem.FunctionSpace:
    """Return a continuous Lagrange space or, for degree 0, the cellwise constant space."""
    degree = validate_integer(degree, "degree", minimum=min_degree, maximum=MAX_ELEMENT_DEGREE)
    lengths = np.ravel(shape).tolist()
    shape = tuple(validate_integer(n, "shape", maximum=MAX_VALUE_AXIS_LENGTH) for n in lengths)
    family = "Lagrange" if degree else "DG"
    dofs_per_cell = basix.ufl.element(family, mesh.basix_cell(), degree).dim * math.prod(shape)
    cell_count = mesh.topology.index_map(mesh.topology.dim).size_global
    if cell_count * dofs_per_cell**2 > MAX_MATRIX_ENTRIES_PER_RANK * mesh.comm.size:
        raise ValueError(
            f"{cell_count:,} cells of {dofs_per_cell:,} unknowns each exceed the limit of "
            f"{MAX_MATRIX_ENTRIES_PER_RANK:,} matrix entries per rank. Use a lower degree or fewer "
            "cells, or share the mesh among more ranks."
        )
    element: Any = family, degree, shape or None
    return dolfinx.fem.functionspace(mesh, element)


def convert_mesh(mesh: dolfinx.mesh.Mesh) -> Mesh:
    """Wrap a DOLFINx mesh as a `Mesh`, whose only name is "boundary"."""
    return mesh if isinstance(mesh, Mesh) else Mesh(mesh)


def _merge_groups(groups: Mapping[str, Int32Array], names: Sequence[str], kind: str) -> Int32Array:
    for name in names:
        if name not in groups:
            raise ValueError(
                f"The mesh has no {kind} named {name!r}. It has {sorted(groups)}. Name parts with "
                "fem.Mesh(mesh, regions, boundaries), and make the function space on that mesh."
            )
    return np.unique(np.concatenate([groups[name] for name in names]))
