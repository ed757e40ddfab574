"""A covariance's eigenfunctions on any domain, by Nyström's method on a lattice over its box."""

from collections.abc import Callable

import numpy as np
from scipy import fft, ndimage

from pde_dci._blocks import apply_in_blocks
from pde_dci._types import Array, Indices
from pde_dci.fields.covariances import Covariance, evaluate_covariance
from pde_dci.fields.domains import build_lattice
from pde_dci.fields.lanczos import compute_largest_eigenpairs

_KERNEL_SAMPLE_COUNT = 10**6


def compute_nystrom_eigenpairs(
    covariance: Covariance, widths: Array, weights: Array, mode_count: int
) -> tuple[Array, Array]:
    """Return descending eigenvalues, and each eigenfunction times its eigenvalue at the nodes.

    Args:
        weights: (*nodes), the quadrature weights of the domain.
    """
    cell_counts = np.array(weights.shape) - 1
    apply_convolution = _create_convolution(covariance, widths / cell_counts, cell_counts)
    inside_indices = np.flatnonzero(weights)
    sqrt_weights = np.sqrt(weights.take(inside_indices))

    def apply_covariance(vectors: Array) -> Array:
        loads = np.zeros((len(vectors), weights.size))
        loads[:, inside_indices] = sqrt_weights * vectors
        images = apply_in_blocks(
            apply_convolution, loads.reshape(-1, *weights.shape), 1 + 2**14 // weights.size
        )
        return images.reshape(loads.shape)

    values, vectors = compute_largest_eigenpairs(
        lambda vectors: sqrt_weights * apply_covariance(vectors).take(inside_indices, axis=1),
        len(inside_indices),
        mode_count,
    )
    return values, apply_covariance(vectors).T.reshape(*weights.shape, mode_count)


def _create_convolution(
    covariance: Covariance, spacing: Array, cell_counts: Indices
) -> Callable[[Array], Array]:
    """The product of (m, *nodes) values with the covariance matrix of the nodes, by FFT."""
    # Sampling a non-smooth covariance at the nodes would alias its high frequencies into every
    # eigenvalue. So it is oversampled, and filtered with the cubic cardinal function.
    oversampling = int(
        np.clip(
            (_KERNEL_SAMPLE_COUNT / np.prod(2 * cell_counts + 4)) ** (1 / len(cell_counts)), 2, 16
        )
    )
    steps = [
        np.arange(-(n + 2) * oversampling, (n + 2) * oversampling + 1) / oversampling
        for n in cell_counts
    ]
    kernel = evaluate_covariance(covariance, build_lattice(steps) * spacing)
    if np.min(covariance(np.diag(spacing / oversampling))) < 0.6 * kernel.max():
        raise ValueError(
            "The correlation is so short that these modes would retain almost no variance. "
            "Check the length's units, or use more modes."
        )
    t = abs(np.arange(-2 * oversampling, 2 * oversampling + 1) / oversampling)
    cardinal = (t - 1) * (t - 2) * np.where(t < 1, (t + 1) / 2, (3 - t) / 6) / oversampling
    for _ in cell_counts:
        filtered = ndimage.convolve1d(np.moveaxis(kernel, 0, -1), cardinal)
        kernel = filtered[..., 2 * oversampling : -2 * oversampling : oversampling]
    shape = [fft.next_fast_len(n, real=True) for n in kernel.shape]
    spectrum = fft.rfftn(kernel, shape)

    def apply_convolution(values: Array) -> Array:
        # Axis by axis, so that no transform is computed for padding or for discarded entries.
        values = fft.rfft(values, shape[-1])
        for axis in range(len(cell_counts) - 1, 0, -1):
            values = fft.fft(values, shape[axis - 1], axis)
        values *= spectrum
        for axis, n in enumerate(cell_counts[:-1], start=1):
            values = fft.ifft(values, axis=axis, overwrite_x=True)
            _, values, _ = np.split(values, [n, 2 * n + 1], axis)
        return fft.irfft(values, shape[-1])[..., cell_counts[-1] : 2 * cell_counts[-1] + 1]

    return apply_convolution
