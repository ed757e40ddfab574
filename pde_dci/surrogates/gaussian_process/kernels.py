"""Stationary correlation functions and their spectra.

Reference: Rasmussen and Williams, Gaussian Processes for Machine Learning (2006).
"""

import numpy as np

from pde_dci._blocks import apply_in_blocks
from pde_dci._jit import compile_kernel
from pde_dci._simd import apply_exp_inplace, compute_exp
from pde_dci._types import Array

SMOOTHNESSES = (0.5, 1.5, 2.5, np.inf)  # Of the Matérn family; the last is squared exponential.


def compute_correlation(x: Array, y: Array, smoothness: float) -> Array:
    """The (n, m) correlations of (n, d) and (m, d) points, in units of the length scales."""
    block_size = max(16, 2**15 // max(1, len(y)))  # Blocks that stay in cache.
    right = _build_right_factor(y)
    return apply_in_blocks(
        lambda block: _apply_kernel(block @ right, smoothness), _build_left_factor(x), block_size
    )


def compute_correlation_and_derivative(x: Array, smoothness: float) -> tuple[Array, Array]:
    """The (n, n) correlations k(r) among points, and -k′(r) / r."""
    squares = np.abs(_build_left_factor(x) @ _build_right_factor(x))
    if np.isinf(smoothness):
        values = _apply_kernel(squares, smoothness)
        return values, values.copy()
    squares *= 2 * smoothness
    s = np.sqrt(squares)
    decay = apply_exp_inplace(-s)
    if smoothness == 0.5:
        return decay, decay / np.where(s > 1e-6, s, np.inf)
    s += 1
    s *= decay
    if smoothness == 1.5:
        return s, 3 * decay
    squares *= decay
    squares /= 3
    return np.add(squares, s, out=squares), np.multiply(s, 5 / 3, out=decay)


def sample_frequencies(
    dimension: int, smoothness: float, frequency_count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw (m, d) frequencies ω and (m,) weights w for which Σ w cos(ω·r) is the correlation.

    The posterior variance lies far in the tail of the spectrum, which independent draws would miss.
    The tail probabilities are therefore stratified in their logarithm.
    """
    from scipy.special import betaincinv, gammainccinv

    edges = 10.0 ** (-16 * np.linspace(0, 1, frequency_count + 1) ** 1.5)
    weights = -np.diff(edges)
    tail_probabilities = edges[1:] + weights * rng.random(frequency_count)
    if np.isinf(smoothness):
        squares = 2 * gammainccinv(dimension / 2, tail_probabilities)
    else:
        squares = (
            2 * smoothness * (1 / betaincinv(smoothness, dimension / 2, tail_probabilities) - 1)
        )
    directions = rng.standard_normal((frequency_count, dimension))
    return directions * np.sqrt(squares / (directions**2).sum(axis=1))[:, None], weights


def _build_left_factor(x: Array) -> Array:
    """Its product with `_build_right_factor` is the matrix of squared distances."""
    return np.column_stack([x, np.vecdot(x, x), np.ones(len(x))])


def _build_right_factor(y: Array) -> Array:
    return np.vstack([-2 * y.T, np.ones(len(y)), np.vecdot(y, y)])


@compile_kernel(fastmath={"contract"})
def _apply_kernel(squares: Array, smoothness: float) -> Array:
    """The correlation at contiguous squared distances, which are overwritten."""
    flat = squares.reshape(-1)
    if np.isinf(smoothness):
        for i in range(len(flat)):
            flat[i] = compute_exp(-0.5 * flat[i])
        return squares
    linear, quadratic = min(smoothness - 0.5, 1.0), max(smoothness - 1.5, 0.0) / 3
    for i in range(len(flat)):
        s = np.sqrt(2 * smoothness * abs(flat[i]))  # Rounding can make it negative.
        flat[i] = (1 + s * (linear + s * quadratic)) * compute_exp(-s)
    return squares
