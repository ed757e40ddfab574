"""A Gaussian series in the eigenfunctions of the Laplacian."""

import dolfinx
import numpy as np
import ufl

from pde_dci._limits import MAX_FIELD_MODES, MAX_MATERN_SMOOTHNESS
from pde_dci._types import Array, Indices
from pde_dci._validation import make_readonly, validate_integer
from pde_dci.fem.fields.domains import domain
from pde_dci.fem.forms.points import pull_back_points
from pde_dci.fem.meshes.mesh import convert_mesh
from pde_dci.fem.meshes.point_location import POSITION_TOLERANCE, find_nearest_cells
from pde_dci.fields.orientation import EXTRA_MODE_COUNT, compute_orientation
from pde_dci.fields.series import Series

_UNKNOWNS_PER_MODE = {1: 1000, 2: 40, 3: 10}  # Needed to resolve it, by element degree.


def laplacian_series(mesh: dolfinx.mesh.Mesh, modes: int, regularity: float) -> Series:
    """Create the series Σ λ_j^(-α/2) ξ_j e_j, where -Δ e_j = λ_j e_j and e_j is 0 on the boundary.

    The e_j have norm 1 in L², and are 0 outside the mesh.

    Args:
        mesh: A mesh that is not shared among ranks.
        modes: The number of terms.
        regularity: α. Draws have fewer than α - dim/2 derivatives.

    Returns:
        The series, which other meshes can use too.

    Raises:
        ValueError: If `modes` or `regularity` is out of range, or `mesh` is shared, has no boundary
            or is too coarse.

    >>> from pde_dci import fem
    >>> series = laplacian_series(fem.unit_square(12), modes=3, regularity=1)
    >>> (1 / series.variances / np.pi**2).round(2).tolist()
    [2.0, 5.0, 5.0]
    """
    from scipy import sparse
    from scipy.sparse.linalg import eigsh

    modes = validate_integer(modes, "modes", maximum=MAX_FIELD_MODES)
    if not 0 < regularity <= MAX_MATERN_SMOOTHNESS:
        raise ValueError(
            f"regularity must be positive and at most {MAX_MATERN_SMOOTHNESS}, not {regularity}."
        )
    if mesh.comm.size > 1:
        raise ValueError(
            "Make the series on a mesh that is not shared (MPI.COMM_SELF). It may be a "
            "coarser one, and the shared mesh can then use the series."
        )
    u, free = _create_unknown(mesh, modes + EXTRA_MODE_COUNT)
    trial, test = ufl.TrialFunction(u.function_space), ufl.TestFunction(u.function_space)
    stiffness, mass = (
        dolfinx.fem.assemble_matrix(dolfinx.fem.form(term * ufl.dx)).to_scipy()[free][:, free]
        for term in (ufl.dot(ufl.grad(trial), ufl.grad(test)), trial * test)
    )
    start, noise = np.random.RandomState(0).standard_normal((2, len(free)))
    perturbation = 1 + 1e-7 * noise  # Splits repeated eigenvalues, of which ARPACK can miss one.
    mass = sparse.diags_array(perturbation) @ mass @ sparse.diags_array(perturbation)
    eigenvalues, eigenvectors = eigsh(
        stiffness.tocsc(), modes + EXTRA_MODE_COUNT, mass, sigma=0, v0=start
    )
    mode_values = np.zeros((len(u.x.array), len(eigenvalues)))
    mode_values[free] = eigenvectors * eigenvalues ** (-regularity / 2)
    mesh_domain = domain(mesh)
    bounds, widths = mesh_domain.bounds, mesh_domain.widths

    def build_interpolation(points: Array) -> sparse.sparray:
        cells, _ = find_nearest_cells(
            mesh, points, 1e-3 * widths.min(), POSITION_TOLERANCE * widths.max()
        )
        inside = np.flatnonzero(cells >= 0)
        embedding = sparse.eye_array(len(points), format="csc")[:, inside]
        cell_points = pull_back_points(mesh, cells[inside], points[inside, None])
        return embedding @ cell_points.build_evaluation_matrix(u)

    rotation = compute_orientation(
        eigenvalues, lambda x: build_interpolation(x) @ mode_values, bounds
    )
    oriented = mode_values @ rotation[:, :modes]
    variances = make_readonly(eigenvalues[:modes] ** -regularity)
    # By Weyl's law the j-th variance falls as j^-decay, which gives the sum of the omitted ones.
    decay = 2 * regularity / mesh.topology.dim
    omitted = variances[-1] * modes / (decay - 1) if decay > 1 else np.inf
    variance_fraction = float(1 / (1 + omitted / variances.sum()))
    return Series(lambda x: build_interpolation(x) @ oriented, variances, bounds, variance_fraction)


def _create_unknown(
    mesh: dolfinx.mesh.Mesh, mode_count: int
) -> tuple[dolfinx.fem.Function, Indices]:
    """Return a Function of the lowest degree that resolves the modes, and its interior dofs."""
    mesh, dim = convert_mesh(mesh), mesh.topology.dim
    if not len(mesh.facets("boundary")):
        raise ValueError("The mesh has no boundary. Use fields.karhunen_loeve instead.")
    for degree, unknowns_per_mode in _UNKNOWNS_PER_MODE.items():
        u, _ = mesh.functions(degree)
        space, boundary = u.function_space, mesh.facets("boundary")
        fixed = dolfinx.fem.locate_dofs_topological(space, dim - 1, boundary)
        free = np.delete(np.arange(len(u.x.array)), fixed)
        if len(free) >= unknowns_per_mode * mode_count:
            return u, free
    raise ValueError(
        f"The mesh is too coarse for {mode_count - EXTRA_MODE_COUNT} modes. Refine it, or lower "
        "`modes`."
    )
