"""The Karhunen–Loève expansion, represented on a lattice that is independent of any mesh."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import NdBSpline, make_interp_spline

from pde_dci._limits import MAX_FIELD_MODES
from pde_dci._types import Array, Indices
from pde_dci._validation import make_readonly, validate_integer
from pde_dci.fields.covariances import Covariance, evaluate_covariance
from pde_dci.fields.domains import Domain
from pde_dci.fields.galerkin import compute_galerkin_eigenpairs, evaluate_legendre
from pde_dci.fields.nystrom import compute_nystrom_eigenpairs
from pde_dci.fields.orientation import EXTRA_MODE_COUNT, compute_orientation
from pde_dci.fields.series import Series

_MIN_CELL_COUNTS = {1: 3000, 2: 4000, 3: 10_000}  # Inside the domain, by its dimension.
_CELLS_PER_MODE = {1: 6, 2: 20, 3: 40}
_MAX_LATTICE_VALUES = 3 * 10**7  # Nodes times modes, for a domain that fills little of its box.
_EIGENVALUE_TOLERANCE = 1e-13  # Eigenvalues below this fraction of the first are set to zero.


def karhunen_loeve(covariance: Covariance, domain: Domain | ArrayLike, modes: int) -> Series:
    """Return the series of `modes` terms that retains the largest fraction of a field's variance.

    Time and memory depend on the number of modes, and not on any mesh.

    Args:
        covariance: `exponential`, `matern`, `squared_exponential`, or any function from
            (..., dim) offsets between points to their (...) covariances.
        domain: `fem.domain(mesh)`, a `Domain`, or the (lower, upper) bounds of each axis.
        modes: The number of terms, at most 1,000.

    Raises:
        ValueError: An argument is invalid, `covariance` is not positive definite or its
            correlation length is too short for the lattice, or `domain` fills too little of its
            bounding box.

    Reference: Ghanem and Spanos, Stochastic Finite Elements (1991).

    >>> from pde_dci.fields import exponential
    >>> series = karhunen_loeve(exponential(length=1), [(0, 1)], modes=3)
    >>> series.variances.round(4).tolist(), round(series.kept, 3)
    ([0.7388, 0.138, 0.0451], 0.922)
    """
    modes = validate_integer(modes, "modes", maximum=MAX_FIELD_MODES)
    if not callable(covariance):
        raise ValueError("covariance must be a function, such as fields.matern(length=0.2).")
    if not isinstance(domain, Domain):
        if not np.iterable(domain):
            raise ValueError(
                f"domain must be a Domain or (lower, upper) bounds, not a {type(domain).__name__}. "
                "Give the domain of a mesh as fem.domain(mesh)."
            )
        domain = Domain(domain)
    dim = len(domain.bounds)
    variance = evaluate_covariance(covariance, np.zeros((1, dim))).item()
    lengths = _estimate_correlation_lengths(covariance, domain.widths)
    cell_counts = _choose_cell_counts(lengths, domain, modes)
    weights = _compute_node_volumes(domain, cell_counts)
    if np.count_nonzero(weights) < 4 * (modes + EXTRA_MODE_COUNT):
        raise ValueError(f"The domain fills too little of its box for {modes} modes. Use fewer.")
    axes = [np.linspace(a, b, n + 1) for (a, b), n in zip(domain.bounds, cell_counts, strict=True)]
    values, functions = _compute_modes(covariance, lengths, axes, weights, modes + EXTRA_MODE_COUNT)
    volumes = _interpolate_table(axes, weights[..., None], 1)
    rotation = compute_orientation(values, lambda x: volumes(x) * functions(x), domain.bounds)
    spline = NdBSpline(functions.t, functions.c @ rotation[:, :modes], 3)
    retained_fraction = values @ (rotation[:, :modes] ** 2).sum(axis=1) / (variance * weights.sum())
    if retained_fraction > 1.01:
        raise ValueError("The covariance is not positive definite: its modes exceed its variance.")
    variances = make_readonly(values[:modes])
    return Series(spline, variances, domain.bounds, min(float(retained_fraction), 1.0))


def _compute_modes(
    covariance: Covariance, lengths: Array, axes: list[Array], weights: Array, mode_count: int
) -> tuple[Array, NdBSpline]:
    """The eigenvalues, and each eigenfunction times the square root of its eigenvalue."""
    widths = np.array([np.ptp(axis) for axis in axes])
    is_box = weights.sum() > (1 - 1e-9) * widths.prod()
    pairs = compute_galerkin_eigenpairs(covariance, widths, lengths, mode_count) if is_box else None
    is_legendre = pairs is not None
    values, table = pairs or compute_nystrom_eigenpairs(covariance, widths, weights, mode_count)
    is_significant = values > _EIGENVALUE_TOLERANCE * values[0]
    # Nyström's functions are already multiplied by their eigenvalues.
    scales = np.where(is_significant, values, 1) ** (0.5 if is_legendre else -0.5) * is_significant
    return values * is_significant, _interpolate_table(axes, table * scales, 3, is_legendre)


def _estimate_correlation_lengths(covariance: Covariance, widths: Array) -> Array:
    """The offset at which the correlation is 1/2 along each axis, as a fraction of its width."""
    steps = np.append(0, np.geomspace(1e-6, 1, 40))
    values = evaluate_covariance(covariance, steps[:, None, None] * np.diag(widths))
    return np.where(values >= values[0] / 2, steps[:, None], steps[1]).max(axis=0)


def _choose_cell_counts(lengths: Array, domain: Domain, modes: int) -> Indices:
    """The lattice's cells along each axis: more where the correlation is shorter."""
    dim = len(lengths)
    fill_fraction = max(domain.shares([round(4096 ** (1 / dim))] * dim).mean(), 1 / 16)
    min_total = max(_MIN_CELL_COUNTS[dim], _CELLS_PER_MODE[dim] * modes)
    total = max(min_total, min(min_total / fill_fraction, _MAX_LATTICE_VALUES / modes))
    cell_counts = (total * lengths.prod()) ** (1 / dim) / lengths
    # Multiples of four make the lattice insensitive to how a curved boundary is meshed.
    return 4 * np.clip(np.round(cell_counts / 4), 2, total / 4).astype(int)


def _compute_node_volumes(domain: Domain, cell_counts: Indices) -> Array:
    """The integral over the domain of each node's multilinear hat function."""
    subcell_count = 4 if len(cell_counts) < 3 else 2
    grid_shape = subcell_count * cell_counts
    volumes = domain.shares(grid_shape.tolist()) * np.prod(domain.widths / grid_shape)
    hat_values = (np.arange(subcell_count) + 0.5) / subcell_count
    for cell_count in cell_counts:
        by_cell = np.moveaxis(volumes, 0, -1).reshape(*volumes.shape[1:], cell_count, subcell_count)
        volumes = np.zeros((*by_cell.shape[:-2], cell_count + 1))
        volumes[..., 1:] += by_cell @ hat_values
        volumes[..., :-1] += by_cell @ (1 - hat_values)
    return volumes


def _interpolate_table(
    axes: list[Array], table: Array, degree: int, is_legendre: bool = False
) -> NdBSpline:
    """Interpolate (*nodes, m) values or, with `is_legendre`, a series with these coefficients."""
    knots = []
    for index, axis in enumerate(axes):
        values = table = np.moveaxis(table, index, 0)
        if is_legendre:
            values = evaluate_legendre(np.linspace(0, 1, len(axis)), len(table))
        spline = make_interp_spline(axis, values, degree)
        coefficients = np.tensordot(spline.c, table, 1) if is_legendre else spline.c
        table = np.moveaxis(coefficients, 0, index)
        knots.append(spline.t)
    return NdBSpline(tuple(knots), table, degree)
