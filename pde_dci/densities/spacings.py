"""A univariate density from the spacings of sorted samples, with no bandwidth.

Write a sample as x(z), where z is its normal score. Then ln dx/dz is constant for a normal
distribution, linear for a log-normal one and nearly quadratic for bounded and heavy-tailed ones,
and the spacings measure it with a known variance (Pyke, J. R. Stat. Soc. B 27, 1965). So a
quadratic is fitted, and its interval is bisected for as long as a χ² test rejects the fit.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from pde_dci._types import Array, Indices
from pde_dci.densities.ties import get_sort_order, mark_distinct

_CELL_LEVELS = np.union1d(np.linspace(0, 1, 257), ndtr(np.linspace(-5, 5, 161)))
_MIN_CELL_SIZE = 8
_GAP_FACTOR = 25  # A spacing this many times the mean of its neighbours is a gap in the support.
_SPLIT_THRESHOLD = 14.0  # A χ² with three degrees of freedom exceeds it once in 350.


class SpacingDensity:
    """The density of (n,) values, not all equal, with positive weights that sum to 1.

    It is valid on the support: across a gap, and beyond the ends, it continues at the nearby
    value. An atom is spread half-way to its neighbours.
    """

    def __init__(self, values: Array, weights: Array) -> None:
        order = get_sort_order(values)
        values, weights, size = values[order], weights[order], len(values)
        starts = np.flatnonzero(mark_distinct(values))
        distinct = values if len(starts) == size else values[starts]

        resolution = max(size // _MIN_CELL_SIZE, 2)
        levels = np.unique(np.round(_CELL_LEVELS * resolution))[:-1] / resolution
        cells = np.searchsorted(starts, np.round(levels * size), side="right") - 1
        # An atom that fills a cell gets that cell to itself.
        inner = cells[cells + 1 < len(starts)]
        cells = np.union1d(cells, inner[starts[inner + 1] - starts[inner] >= _MIN_CELL_SIZE] + 1)

        cells = _merge_cells(cells, starts, weights)
        masses = np.add.reduceat(weights, starts[cells])
        effective_sizes = masses**2 / np.maximum(np.add.reduceat(weights**2, starts[cells]), 1e-300)
        bounds = np.append(starts[cells], size)
        # Next to an atom a node moves to its cell's end, or interpolation would spread the atom.
        is_atom = np.pad(np.diff(cells, append=len(starts)) == 1, 1)
        centers = np.where(is_atom[2:], bounds[1:] - 1, (bounds[:-1] + bounds[1:]) // 2)
        self._nodes = values[np.where(is_atom[:-2], bounds[:-1], centers)]
        self._scores = ndtri(np.clip(np.cumsum(masses) - masses / 2, 1e-15, 1 - 1e-15))

        # The log of a sum of m exponential spacings has a bias of -1 / 2m.
        log_slopes = np.log(_compute_cell_widths(distinct, cells) / masses) + 0.5 / np.diff(bounds)
        exponents = self._scores**2 / 2
        fitted = _fit_piecewise_quadratic(self._scores, log_slopes - exponents, effective_sizes)
        self._log_densities = -fitted - exponents

    def logpdf(self, values: Array) -> Array:
        """Return the log density, (m,), at (m,) values."""
        return np.interp(values, self._nodes, self._log_densities)

    def compute_logpdf_and_scores(self, values: Array) -> tuple[Array, Array]:
        """Return the log density and the normal score Φ⁻¹(F(x)), each (m,), at (m,) values."""
        pairs = np.interp(values, self._nodes, self._log_densities + 1j * self._scores)  # 1 search.
        return pairs.real, pairs.imag


def compute_support_spacings(distinct: Array) -> Array:
    """Return the spacings of sorted values, with each gap reduced to the spacing around it."""
    spacings = np.diff(distinct)
    if len(spacings) > 6:
        limits = np.correlate(spacings, _GAP_FACTOR * np.array([1, 1, 1, 0, 1, 1, 1]) / 6, "same")
        gaps = np.flatnonzero(spacings > limits)
        spacings[gaps] = limits[gaps] / _GAP_FACTOR
    return spacings


def _merge_cells(cells: Indices, starts: Indices, weights: Array) -> Indices:
    """Join cells until each has half of the minimum size as its effective size, or is an atom.

    With very unequal weights, the mass of a smaller cell can be too low by orders of magnitude.
    """
    counts = np.diff(starts[cells], append=len(weights))
    sums = np.transpose([np.add.reduceat(weights**power, starts[cells]) for power in (1, 2)])
    min_sizes = np.minimum(counts, _MIN_CELL_SIZE) / 2
    if (sums[:, 0] ** 2 >= min_sizes * sums[:, 1]).all():
        return cells
    is_atom = (np.diff(cells, append=len(starts)) == 1) & (counts >= _MIN_CELL_SIZE)
    is_kept = is_atom | np.append(True, is_atom[:-1])
    mass = sum_of_squares = 0.0
    for index, (cell_mass, cell_squares) in enumerate(sums.tolist()):
        if is_kept[index] or mass**2 >= _MIN_CELL_SIZE / 2 * sum_of_squares:
            is_kept[index], mass, sum_of_squares = True, 0.0, 0.0
        mass, sum_of_squares = mass + cell_mass, sum_of_squares + cell_squares
    return cells[is_kept]


def _compute_cell_widths(distinct: Array, cells: Indices) -> Array:
    """A cell's ends lie half-way between values."""
    spacings = compute_support_spacings(distinct)
    padded = np.concatenate([spacings[:1], spacings, spacings[-1:]])
    ends = padded[np.append(cells, len(distinct))]
    return np.add.reduceat(padded[:-1], cells) + np.diff(ends) / 2


def _fit_piecewise_quadratic(x: Array, y: Array, precisions: Array) -> Array:
    def fit_piece(start: int, stop: int) -> tuple[Array, float]:
        values, weights = y[start:stop], precisions[start:stop]
        if len(values) <= 3:
            return values, 0.0
        u = (x[start:stop] - x[start]) / (x[stop - 1] - x[start] + 1e-300)
        basis = u ** np.arange(3)[:, None]
        gram = (basis * weights) @ basis.T + 1e-9 * np.eye(3)
        fitted = np.linalg.solve(gram, basis @ (weights * values)) @ basis
        return fitted, weights @ (values - fitted) ** 2

    def refine_piece(start: int, stop: int, fitted: Array, chi_square: float) -> Array:
        middle, size = (start + stop) // 2, stop - start
        left, right = fit_piece(start, middle), fit_piece(middle, stop)
        gain = chi_square - left[1] - right[1]
        if gain < _SPLIT_THRESHOLD and chi_square < size + 5 * np.sqrt(2 * size):
            return fitted
        return np.append(refine_piece(start, middle, *left), refine_piece(middle, stop, *right))

    return refine_piece(0, len(x), *fit_piece(0, len(x)))
