"""Point measurements, reduced to sufficient statistics in time linear in their number.

The product of two modes is a polynomial, so its sum over the points follows from the points'
Chebyshev moments. Ranks exchange only those moments.
"""

import math
from dataclasses import dataclass

import numpy as np

from pde_dci import parallel
from pde_dci._blocks import split_range
from pde_dci._types import Array
from pde_dci.linear.box import Box
from pde_dci.linear.inference.conditioning import SufficientStatistics
from pde_dci.linear.spectral import chebyshev

_POINTS_PER_TASK = 2**16
_NODES_PER_BLOCK = 512
_RESIDUAL_SUBSAMPLE_SIZE = 50_000


@dataclass(frozen=True, eq=False)
class Measurements:
    """Batches of measurements of Kv, padded to equal length with zero weights."""

    points: Array  # (b, n, d), in the unit box.
    values: Array  # (b, n).
    weights: Array  # (b, n), the precision of each value relative to the noise level.

    @property
    def sample_counts(self) -> Array:
        return np.count_nonzero(self.weights, axis=1).astype(float)

    def compute_statistics(self, series: Array, comm: parallel.Comm) -> SufficientStatistics:
        """Reduce the data, for modes whose images under K have these (j, ...) coefficients."""
        mode_count, *shape = series.shape
        product_shape = [2 * size - 1 for size in shape]
        weighted = self.weights * self.values

        def sum_block(block: slice) -> tuple[Array, Array]:
            points = self.points[:, block]
            return (
                chebyshev.compute_moments(points, self.weights[:, block], product_shape),
                chebyshev.compute_moments(points, weighted[:, block], shape),
            )

        blocks = split_range(weighted.shape[1], _POINTS_PER_TASK)
        block_sums = zip(*parallel.ordered_map(sum_block, blocks, comm), strict=True)
        point_moments, value_moments = (np.sum(sums, axis=0) for sums in block_sums)
        return SufficientStatistics(
            _compute_gram(series, point_moments),
            value_moments.reshape(len(weighted), -1) @ series.reshape(mode_count, -1).T,
            (weighted * self.values).sum(axis=1),
            self.sample_counts,
        )

    def score_autocorrelation(self, series: Array) -> float:
        """The z-score of the spatial autocorrelation of the residuals from (b, ...) series."""
        batch_count, point_count, dimension = self.points.shape
        rows = np.s_[:, :: math.ceil(point_count * batch_count / _RESIDUAL_SUBSAMPLE_SIZE)]
        points = self.points[rows]
        fitted = chebyshev.evaluate_series(series[:, None], points)[:, 0]
        residuals = ((self.values[rows] - fitted) * np.sqrt(self.weights[rows])).ravel()
        residuals /= np.abs(residuals).max() or 1
        squares = residuals**2
        scores = []
        for points_per_cell in (3, 48):  # Sum the products of the pairs within each cell.
            shape = [math.ceil((points.shape[1] / points_per_cell) ** (1 / dimension))] * dimension
            cells = Box.of([(0, 1)] * dimension).cells(points, shape)
            cells = (cells + math.prod(shape) * np.arange(batch_count)[:, None]).ravel()
            pair_sum = np.sum(np.bincount(cells, residuals) ** 2) - squares.sum()
            variance = 2 * (np.sum(np.bincount(cells, squares) ** 2) - np.sum(squares**2))
            scores.append(pair_sum / np.sqrt(max(variance, 1e-12)))
        return max(scores)


def _compute_gram(series: Array, moments: Array) -> Array:
    """Replace the points by a signed quadrature on Chebyshev nodes that has the same moments."""
    mode_count, *shape = series.shape
    batch_count, *node_shape = moments.shape
    weights = chebyshev.transform_axes(
        moments, [chebyshev.build_analysis_matrix(size).T for size in node_shape]
    )
    first_matrix, *matrices = map(chebyshev.build_synthesis_matrix, node_shape, shape, strict=True)
    gram = np.zeros((batch_count, mode_count, mode_count))
    for block in split_range(node_shape[0], max(1, _NODES_PER_BLOCK // math.prod(node_shape[1:]))):
        values = chebyshev.transform_axes(series, [first_matrix[block], *matrices])
        values = values.reshape(mode_count, -1)
        weighted = values * weights[:, block].reshape(batch_count, 1, -1)
        gram += (weighted.reshape(-1, values.shape[1]) @ values.T).reshape(gram.shape)
    return gram
