"""A scalar field in two dimensions, as a raster small enough for report.json."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pde_dci._validation import validate_rows

_RESOLUTION = 120  # Pixels per axis.


@dataclass(frozen=True)
class Heatmap:
    """Values on a grid, subsampled to 120 points per axis and rounded to 10⁻⁴ of their range.

    Attributes:
        label: The text beside the colour bar.
        x: (m,) coordinates.
        y: (n,) coordinates.
        values: (m, n), with `values[i][j]` at `(x[i], y[j])`. NaN is not drawn.
        limits: The ends of the colour bar, for panels that share a scale.

    Raises:
        ValueError: The shape of `values` does not match `x` and `y`.

    >>> Heatmap("f", [0, 1], [0, 1], [[1 / 3, 2.0], [3.0, np.nan]]).values
    [[0.3333, 2.0], [3.0, None]]
    """

    label: str
    x: Any
    y: Any
    values: Any
    limits: Sequence[float] | None = None

    def __post_init__(self) -> None:
        x, y, values = (np.array(part, float) for part in (self.x, self.y, self.values))
        if values.shape != (len(x), len(y)):
            raise ValueError(f"A heatmap needs ({len(x)}, {len(y)}) values, not {values.shape}.")
        rows, columns = (
            np.linspace(0, n - 1, min(n, _RESOLUTION)).round().astype(int) for n in values.shape
        )
        values = values[np.ix_(rows, columns)]
        is_finite = np.isfinite(values)
        value_range = np.ptp(values[is_finite]) if is_finite.any() else 0
        digits = 4 - round(np.log10(value_range)) if value_range else 300
        pixels = [
            [round(v, digits) if np.isfinite(v) else None for v in r] for r in values.tolist()
        ]
        limits = None if self.limits is None else list(map(float, self.limits))
        vars(self).update(x=x[rows].tolist(), y=y[columns].tolist(), values=pixels, limits=limits)

    @classmethod
    def from_points(
        cls,
        label: str,
        points: ArrayLike,
        values: ArrayLike,
        triangles: ArrayLike | None = None,
        limits: Sequence[float] | None = None,
    ) -> Heatmap:
        """Interpolate scattered values, such as those at a mesh's nodes.

        Args:
            label: The text beside the colour bar.
            points: (n, 2) coordinates.
            values: (n,), one per point.
            triangles: (t, 3) indices of points, which define the domain. By default it is the
                convex hull.
            limits: The ends of the colour bar.

        Returns:
            The piecewise linear interpolant, which is NaN outside the domain.

        Raises:
            ValueError: The shapes do not match, or `points` is not finite.
        """
        from matplotlib.tri import LinearTriInterpolator, Triangulation

        points = validate_rows(points, "points", 2)
        low, high = points.min(axis=0), points.max(axis=0)
        x, y = ((points - low) / (high - low)).T
        mesh = Triangulation(x, y, triangles)
        centers = (np.arange(_RESOLUTION) + 0.5) / _RESOLUTION
        pixels = LinearTriInterpolator(mesh, np.asarray(values, float))(
            *np.meshgrid(centers, centers, indexing="ij")
        )
        x, y = (low + centers[:, None] * (high - low)).T
        return cls(label, x, y, pixels.filled(np.nan), limits)
