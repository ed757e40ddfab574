"""Sums of unit Gaussians in two or three dimensions, by Gaussian gridding.

A Gaussian is the convolution of two narrower ones,

    exp(-(x - y)²/2) = √(2/π) ∫ exp(-(x - g)²) exp(-(g - y)²) dg,

and the trapezoid rule with step δ gives that integral to a relative error of 2 exp(-π²/(2δ²)).
So the samples are scattered to a grid and the sums are gathered from it, as in Greengard and Lee
(SIAM Review 46, 2004) but with no FFT. Every term is positive, so small values keep their
relative accuracy until the truncation of the window matters.
"""

import numpy as np

from pde_dci._jit import compile_kernel
from pde_dci._simd import (
    LANE_COUNT,
    add_vectors,
    get_pointer,
    load_vector,
    multiply_vectors,
    store_vector,
    sum_lanes,
)
from pde_dci._types import Array, Indices

_STEP = 0.45
_WINDOW_SIZE = 3 * LANE_COUNT  # Nodes per axis in a point's window.
_HALF_WINDOW = _WINDOW_SIZE // 2
_WINDOW_PROFILE = np.exp(-((_STEP * (np.arange(_WINDOW_SIZE) - _HALF_WINDOW + 1)) ** 2))
# The window's truncation error is at most 0.2 exp(-(δ · half)²) per axis, as the weights sum to 1.
_MIN_ACCURATE_SUM = 0.6 * float(np.exp(-((_STEP * _HALF_WINDOW) ** 2))) / 1e-8


class GridSum:
    """A FastSum of those (n, dim) samples that lie in the box from `lower` to `upper`."""

    cutoff_radius = 8.0

    @staticmethod
    def get_max_width(dim: int) -> float:
        """The side of the box whose grid takes about 100 MB."""
        return _STEP * (12e6 ** (1 / dim) - 2 * _WINDOW_SIZE)

    def __init__(self, samples: Array, weights: Array, lower: Array, upper: Array) -> None:
        self._origin = lower - (_HALF_WINDOW + 3) * _STEP
        node_counts = ((upper - lower) / _STEP).astype(int) + _WINDOW_SIZE + 8
        # A 2-D grid is stored as one layer, so that one loop serves both dimensions.
        self._grid = np.zeros((1, *node_counts)[-3:])
        self._scale = float(_STEP * np.sqrt(2 / np.pi)) ** len(lower)
        values = np.broadcast_to(weights, len(samples)).copy()
        _apply_windows(*self._locate_points(samples), values, self._grid, True, -1)

    def evaluate(self, points: Array, axis: int | None = None) -> Array:
        positions, order = self._locate_points(points)
        values = np.zeros(len(points))
        _apply_windows(positions, order, values, self._grid, False, -1)
        is_accurate = values * self._scale > _MIN_ACCURATE_SUM
        if axis is not None:
            _apply_windows(positions, order, values, self._grid, False, axis)
        return np.where(is_accurate, values * self._scale, np.nan)

    def _locate_points(self, points: Array) -> tuple[Array, Indices]:
        """The grid coordinates of `points`, and an order of traversal with good cache locality."""
        positions = (points - self._origin) / _STEP
        if self._grid.size <= 100_000:
            return positions, np.arange(len(points))
        tiles = (positions.clip(0, 1023) / 4).astype(np.uint8)
        return positions, np.lexsort(tiles.T[::-1])


@compile_kernel(fastmath={"contract", "reassoc", "nsz"})
def _apply_windows(
    positions: Array, order: Indices, values: Array, grid: Array, should_scatter: bool, axis: int
) -> None:
    """Scatter `values` to the grid, or gather them from it, differentiated along `axis`.

    A window's row is three explicit vectors, since Numba compiles so short a loop to scalar code.
    """
    dim = positions.shape[1]
    layer_count = _WINDOW_SIZE if dim == 3 else 1
    windows = np.ones((3, _WINDOW_SIZE))
    for i in order:
        corner, is_inside = 0, True
        for a in range(dim):
            grid_axis = 3 - dim + a
            position = positions[i, a]
            if not _HALF_WINDOW <= position < grid.shape[grid_axis] - _HALF_WINDOW:
                is_inside = False
                break
            node = int(position)
            corner = corner * grid.shape[grid_axis] + node - _HALF_WINDOW + 1
            # exp(-δ²(k - t)²) = exp(-δ²k²) exp(2δ²t)ᵏ exp(-δ²t²) takes two exponentials.
            t = position - node
            ratio = np.exp(2 * _STEP**2 * t)
            power = np.exp(-(_STEP**2) * t * (t + 2 * (_HALF_WINDOW - 1)))
            for k in range(_HALF_WINDOW):
                windows[grid_axis, 2 * k] = power * _WINDOW_PROFILE[2 * k]
                windows[grid_axis, 2 * k + 1] = power * ratio * _WINDOW_PROFILE[2 * k + 1]
                power *= ratio * ratio
            if a == axis:
                for k in range(_WINDOW_SIZE):
                    windows[grid_axis, k] *= 2 * _STEP * (k - _HALF_WINDOW + 1 - t)
        if not is_inside:
            continue

        window = get_pointer(windows, 2 * _WINDOW_SIZE)
        w0, w1 = load_vector(window, 0), load_vector(window, LANE_COUNT)
        w2 = load_vector(window, 2 * LANE_COUNT)
        sum0 = sum1 = sum2 = multiply_vectors(w0, 0.0)
        value = values[i]
        for layer in range(layer_count):
            for row in range(_WINDOW_SIZE):
                nodes = get_pointer(grid, corner + (layer * grid.shape[1] + row) * grid.shape[2])
                g0, g1 = load_vector(nodes, 0), load_vector(nodes, LANE_COUNT)
                g2 = load_vector(nodes, 2 * LANE_COUNT)
                factor = windows[0, layer] * windows[1, row]
                if should_scatter:
                    factor *= value
                    store_vector(nodes, 0, add_vectors(g0, multiply_vectors(w0, factor)))
                    store_vector(nodes, LANE_COUNT, add_vectors(g1, multiply_vectors(w1, factor)))
                    g2 = add_vectors(g2, multiply_vectors(w2, factor))
                    store_vector(nodes, 2 * LANE_COUNT, g2)
                else:
                    sum0 = add_vectors(sum0, multiply_vectors(g0, factor))
                    sum1 = add_vectors(sum1, multiply_vectors(g1, factor))
                    sum2 = add_vectors(sum2, multiply_vectors(g2, factor))
        if not should_scatter:
            total = add_vectors(multiply_vectors(sum0, w0), multiply_vectors(sum1, w1))
            values[i] = sum_lanes(add_vectors(total, multiply_vectors(sum2, w2)))
