"""The standard variable in which one parameter is expanded."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import scipy

from pde_dci._types import Array


@dataclass(frozen=True, eq=False)
class Coordinate:
    """An increasing map from a parameter x to a variable t of order one.

    With s = (x - shift) / scale, t is s, ln(s) / log_scale or asinh(s), for a `warp` of "linear",
    "log" or "asinh". If `knots` are given, a cubic spline then maps those values to `scores`.
    """

    shift: float = 0.0
    scale: float = 1.0
    warp: str = "linear"
    log_scale: float = 1.0
    knots: Array | None = field(default=None, repr=False)
    scores: Array | None = field(default=None, repr=False)

    def __call__(self, x: Array) -> Array:
        t = (x - self.shift) / self.scale
        if self.warp == "log":
            if (t < 0).any():
                raise ValueError(
                    f"A parameter is {x[t < 0][0]:g}, beyond the bound {self.shift:g} of its "
                    "distribution. The surrogate is not defined there."
                )
            t = np.log(np.maximum(t, np.finfo(float).tiny)) / self.log_scale
            if self.knots is not None:  # Beyond the table, x rounds to its bound.
                limits = (self.knots[0], None) if self.log_scale > 0 else (None, self.knots[-1])
                t = t.clip(*limits)
        elif self.warp == "asinh":
            t = np.arcsinh(t)
        return t if self.knots is None else _evaluate_extended(self._splines[0], t)

    def apply_inverse(self, t: Array) -> Array:
        if self.knots is not None:
            t = _evaluate_extended(self._splines[1], t)
        if self.warp == "log":
            t = np.exp(self.log_scale * t)
        elif self.warp == "asinh":
            t = np.sinh(t)
        return self.shift + self.scale * t

    def apply_affine_map(self, location: float, scale: float) -> Coordinate:
        """The same coordinate for location + scale × x."""
        return replace(self, shift=location + scale * self.shift, scale=scale * self.scale)

    @cached_property
    def _splines(self) -> tuple[scipy.interpolate.CubicSpline, scipy.interpolate.CubicSpline]:
        """The maps from knots to scores, and from scores to knots."""
        create_spline = scipy.interpolate.CubicSpline
        return create_spline(self.knots, self.scores), create_spline(self.scores, self.knots)


def _evaluate_extended(spline: scipy.interpolate.CubicSpline, x: Array) -> Array:
    """Evaluate the spline, with linear extrapolation beyond its knots."""
    low, high = spline.x[[0, -1]]
    inside = np.clip(x, low, high)
    return spline(inside) + (x - inside) * np.where(x < low, spline(low, 1), spline(high, 1))
