"""Outputs other than UFL functionals: probes, averages and fluxes."""

import dolfinx
import numpy as np
import ufl
from numpy.typing import ArrayLike
from scipy import sparse
from ufl.core.expr import Expr

from pde_dci import parallel
from pde_dci._types import Array
from pde_dci._validation import validate_rows
from pde_dci.fem.forms.integrals import (
    expand_algebra,
    extract_integrals,
    find_symbols,
    map_integrands,
    resolve_quadrature_degree,
)
from pde_dci.fem.forms.points import pull_back_points
from pde_dci.fem.meshes.communicators import wait_for_mesh_ranks
from pde_dci.fem.meshes.mesh import Mesh, convert_mesh
from pde_dci.fem.meshes.point_location import locate_points
from pde_dci.fem.problems.clipping import create_box_quadrature
from pde_dci.fem.problems.functionals import Functionals, Output
from pde_dci.fields.domains import validate_bounds


def probe(expression: Expr, points: ArrayLike) -> Output:
    """Define outputs that are the values of an expression at points.

    A point on a discontinuity, as of a gradient between cells, uses the same cell on any number of
    ranks. A point on a curved boundary, just outside the mesh, uses the nearest cell's polynomial.

    Args:
        expression: A scalar UFL expression that contains a Function or the unknown.
        points: (m, dim), or one point.

    Returns:
        m outputs, for `PDEModel` or `measure`.

    Raises:
        ValueError: If an argument has the wrong shape, or a point is outside the mesh.

    >>> from pde_dci import fem
    >>> u, v = fem.unit_square(4).functions()
    >>> probe(u, [(0.5, 0.5), (0.1, 0.9)]).size
    2
    """
    mesh = _extract_mesh(expression)
    x = validate_rows(points, "The probe's points", mesh.geometry.dim)
    cells, is_outside = locate_points(mesh, x)
    if is_outside.any():
        raise ValueError(
            f"The probe at {tuple(x[is_outside][0].tolist())} is outside the mesh. Move it, or "
            "check its units."
        )
    point_indices, cells = np.flatnonzero(cells >= 0), cells[cells >= 0]
    weights = sparse.eye_array(len(x), format="csc")[:, point_indices].tocsr()
    return Output(
        len(x), sums=[(expression, pull_back_points(mesh, cells, x[point_indices, None]), weights)]
    )


def average(
    expression: Expr, over: str | ufl.Measure | None = None, *, box: ArrayLike | None = None
) -> Output:
    """Define an output that is the mean of an expression, by default over the entire mesh.

    Args:
        expression: A scalar UFL expression that contains a Function or the unknown.
        over: The name of a region or a boundary, or a UFL measure.
        box: Instead, the (lower, upper) bounds of each axis. The box may cut through cells; the
            mean is over its intersection with the mesh.

    Returns:
        One output, for `PDEModel` or `measure`.

    Raises:
        ValueError: If `expression` is not scalar, or the domain is unknown, ambiguous or empty.

    >>> from pde_dci import fem
    >>> u, v = fem.unit_square(4).functions()
    >>> outputs = {"edge": average(u, "top"), "core": average(u, box=[(0.4, 0.6), (0.4, 0.6)])}
    """
    mesh = _extract_mesh(expression)
    if box is not None:
        if over is not None:
            raise ValueError("average takes either `over` or `box`, not both.")
        return _create_box_average(expression, mesh, box)
    dx = (
        _resolve_measure(convert_mesh(mesh), over)
        if over is None or isinstance(over, str)
        else over
    )
    if dx.integral_type() == "interior_facet":
        expression = ufl.avg(expression)
    volume = Functionals([Output(1, extract_integrals(1.0 * dx(domain=mesh)))], mesh, ())({}).item()
    if not volume > 0:
        raise ValueError("An average is over an empty part of the mesh. Check its measure.")
    return Output(1, map_integrands(lambda f: f / volume, extract_integrals(expression * dx)))


def flux(vector: Expr, *boundaries: str) -> ufl.Form:
    """Define an output that is the outward flux of a vector field.

    Args:
        vector: A UFL expression such as `-k * grad(u)`.
        boundaries: Boundary names; by default the entire exterior boundary.

    Returns:
        A UFL functional.

    Raises:
        ValueError: If `vector` contains no function, or a name is not an exterior boundary.

    >>> from pde_dci import fem
    >>> u, v = fem.unit_square(4).functions()
    >>> outflow = flux(-ufl.grad(u), "right")
    """
    mesh = convert_mesh(_extract_mesh(ufl.dot(vector, vector)))
    return ufl.dot(vector, mesh.normal) * mesh.ds(*boundaries)


def measure(output: Output | ufl.Form) -> Array:
    """Evaluate an output of known Functions. The call is collective over their mesh.

    Args:
        output: A `probe`, an `average`, a `flux` or a UFL functional.

    Returns:
        Its (k,) values, on every rank.

    Raises:
        ValueError: If `output` is of another type, or contains no Function.

    >>> from pde_dci import fem
    >>> u, v = fem.unit_square(4).functions()
    >>> u.interpolate(lambda x: x[0])
    >>> measure(average(u, "top")).round(12).tolist()
    [0.5]
    """
    output = convert_output("output", output)
    mesh = _extract_mesh(sum(output.expressions))
    return Functionals([output], mesh, ())({})[:, 0]


def convert_output(name: str, output: Output | ufl.Form) -> Output:
    """Return a probe, an average or a UFL functional as an `Output`."""
    if isinstance(output, ufl.Form):
        return Output(1, extract_integrals(output))
    if not isinstance(output, Output):
        raise ValueError(
            f"The output {name!r} must be a probe, an average, a flux or an integral such as "
            f"u * dx, not a {type(output).__name__}."
        )
    return output


def _create_box_average(expression: Expr, mesh: dolfinx.mesh.Mesh, box: ArrayLike) -> Output:
    bounds = validate_bounds(box, "box")
    if len(bounds) != mesh.geometry.dim:
        raise ValueError(f"box needs a (lower, upper) pair for each axis, not {bounds.tolist()}.")
    rules = create_box_quadrature(
        mesh, bounds, resolve_quadrature_degree(expand_algebra(expression), len(bounds))
    )
    volume = sum(parallel.gather(sum(weights.sum() for _, weights in rules), mesh.comm))
    if not volume > 0:
        raise ValueError(f"The box {bounds.tolist()} is outside the mesh. Check its units.")
    sums = [(expression, points, sparse.csr_array(w[None] / volume)) for points, w in rules]
    return Output(1, sums=sums)


def _resolve_measure(mesh: Mesh, name: str | None) -> ufl.Measure:
    if name is None:
        return mesh.dx
    if (name in mesh.regions) == (name in mesh.boundaries):
        raise ValueError(
            f"{name!r} must name either a region, of {sorted(mesh.regions)}, or a boundary, of "
            f"{sorted(mesh.boundaries)}. If it names both, pass mesh.dx(name) or mesh.ds(name)."
        )
    if name in mesh.regions:
        return mesh.dx(name)
    is_exterior = np.isin(mesh.boundaries[name], dolfinx.mesh.exterior_facet_indices(mesh.topology))
    return mesh.ds(name) if any(parallel.gather(is_exterior.any(), mesh.comm)) else mesh.dS(name)


def _extract_mesh(expression: object) -> dolfinx.mesh.Mesh:
    if isinstance(expression, ufl.core.expr.Expr):
        if expression.ufl_shape:
            raise ValueError(
                f"An output must be a scalar, but has shape {expression.ufl_shape}. Take one "
                "component, such as u[0]."
            )
        for symbol in find_symbols([expression]):
            if isinstance(symbol, ufl.Coefficient | ufl.Argument):
                mesh = symbol.ufl_function_space().mesh
                wait_for_mesh_ranks(mesh)
                return mesh
    raise ValueError("An output must be a UFL expression that contains the unknown or a function.")
