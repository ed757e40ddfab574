"""A covariance's eigenfunctions on a box, by Galerkin's method with Legendre polynomials.

Written as an integral over offsets, the matrix has the covariance's cusp at a corner, where Gauss
quadrature remains accurate. A covariance that is even along each axis couples only polynomials of
equal parity.
"""

import itertools

import numpy as np
from numpy.polynomial import legendre
from scipy import linalg

from pde_dci._types import Array, Indices
from pde_dci.fields.covariances import Covariance, evaluate_covariance
from pde_dci.fields.domains import build_lattice

_TAIL_TOLERANCE = 0.03  # Of a mode's energy, in an axis's last two polynomials.
_MIN_PAIR_COUNT = 48  # Smaller counts use the same basis, and so give the same modes.
_MAX_DEGREE = 160
_MIN_RELATIVE_LENGTH = 2e-3


def compute_galerkin_eigenpairs(
    covariance: Covariance, widths: Array, lengths: Array, mode_count: int
) -> tuple[Array, Array] | None:
    """Return descending eigenvalues and the (*degrees, mode_count) eigenfunction coefficients.

    None means that the method is inapplicable, or slower than Nyström's.

    Args:
        lengths: The correlation length along each axis, as a fraction of its width.
    """
    dim, pair_count = len(widths), max(mode_count, _MIN_PAIR_COUNT)
    if (
        dim == 1
        or lengths.min() < _MIN_RELATIVE_LENGTH
        or not _is_even(covariance, widths, lengths)
    ):
        return None
    wave_counts = (pair_count * lengths.prod()) ** (1 / dim) / lengths
    half_sizes = np.maximum(0.9 * wave_counts + 2, 3).astype(int)
    # With larger matrices, Nyström's method is faster.
    while 2 * half_sizes.max() <= _MAX_DEGREE and half_sizes.prod() <= 500 + 2 * pair_count:
        values, coefficients = _solve_eigenproblem(
            covariance, widths, lengths, half_sizes, pair_count
        )
        tails = (coefficients.take([-2, -1], axis).reshape(-1, pair_count) for axis in range(dim))
        tail_energies = np.array([(tail**2).sum(axis=0) for tail in tails])
        is_unresolved = ((tail_energies - _TAIL_TOLERANCE) * values > 1e-12 * values[0]).any(axis=1)
        if not is_unresolved.any():
            return values[:mode_count], coefficients[..., :mode_count] / np.sqrt(widths.prod())
        half_sizes = half_sizes + is_unresolved * (1 + half_sizes // 6)
    return None


def evaluate_legendre(x: Array, size: int) -> Array:
    """The (..., size) Legendre polynomials that are orthonormal on [0, 1]."""
    values = np.asarray(legendre.legvander(2 * x - 1, size - 1), float)
    return values * np.sqrt(2 * np.arange(size) + 1)


def _is_even(covariance: Covariance, widths: Array, lengths: Array) -> bool:
    fractions = np.random.RandomState(0).random((100, len(widths)))
    offsets = widths * np.vstack([fractions, fractions * lengths])
    mirrored = evaluate_covariance(covariance, offsets[:, None] * (1 - 2 * np.eye(len(widths))))
    asymmetry = abs(mirrored.T - evaluate_covariance(covariance, offsets))
    return bool(asymmetry.max() <= 1e-12 * mirrored.max())


def _solve_eigenproblem(
    covariance: Covariance, widths: Array, lengths: Array, half_sizes: Indices, mode_count: int
) -> tuple[Array, Array]:
    """The eigenpairs in a basis of `half_sizes` even and as many odd polynomials per axis."""
    rules = map(_compute_overlaps, 2 * half_sizes, lengths, strict=True)
    offsets, overlaps = zip(*rules, strict=True)
    kernel = evaluate_covariance(covariance, build_lattice(offsets) * widths) * widths.prod()
    dim, size = len(half_sizes), half_sizes.prod()
    pairs: list[tuple[float, Array, tuple[slice, ...]]] = []
    for parities in itertools.product((0, 1), repeat=dim):
        matrix, parity_slices = kernel, tuple(slice(parity, None, 2) for parity in parities)
        for overlap, selection in zip(overlaps, parity_slices, strict=True):
            matrix = np.tensordot(matrix, overlap[:, selection, selection], (0, 0))
        matrix = matrix.transpose(*range(0, 2 * dim, 2), *range(1, 2 * dim, 2)).reshape(size, size)
        values, vectors = linalg.eigh(matrix, driver="evd", check_finite=False)
        pairs += zip(
            values[-mode_count:], vectors.T[-mode_count:].copy(), itertools.repeat(parity_slices)
        )
    pairs = sorted(pairs, key=lambda pair: -pair[0])[:mode_count]
    coefficients = np.zeros((mode_count, *2 * half_sizes))
    for function, (_, vector, parity_slices) in zip(coefficients, pairs, strict=True):
        function[parity_slices] = vector.reshape(half_sizes)
    return np.array([pair[0] for pair in pairs]), np.moveaxis(coefficients, 0, -1)


def _compute_overlaps(size: int, length: float) -> tuple[Array, Array]:
    """Gauss nodes t in (0, 1), and their weights times 2 ∫ P_a(x) P_b(x + t) dx."""
    t, weights = legendre.leggauss(size + 8 + int(3 / np.sqrt(length)))
    t, (nodes, inner_weights) = (t + 1) / 2, legendre.leggauss(size)
    x = np.outer(1 - t, nodes + 1) / 2
    left = evaluate_legendre(x, size) * np.outer(weights * (1 - t), inner_weights / 2)[..., None]
    return t, left.mT @ evaluate_legendre(x + t[:, None], size)
