"""A recovered coefficient: its mean, draws, bands and balls, and where it is not determined."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pde_dci._blocks import split_range
from pde_dci._errors import Argument, ArgumentError
from pde_dci._limits import MAX_BAND_DRAWS, MAX_BAND_VALUES, MAX_CREDIBLE_LEVEL, MAX_LINEAR_VALUES
from pde_dci._types import Array, Mask, Seed
from pde_dci._validation import validate_integer
from pde_dci.linear.box import Box
from pde_dci.linear.equation import Field, Known, values_of
from pde_dci.linear.inference.solution import SolutionPosterior

type Quantity = Literal["f", "u", "v"]

_CELL_SHAPES = {1: (512,), 2: (48, 48), 3: (16, 16, 16)}
_VALUES_PER_BLOCK = 2**21
_DIVISOR_DRAW_COUNT = 24
_DIVISOR_Z_SCORE = 4.0  # Standard deviations between the divisor and zero.
_SMALL_DIVISOR_FRACTION = 0.25  # Of the divisor's RMS.


class RecoveryWarning(UserWarning):
    """The coefficient is not determined at some points, or the data contradict the model."""


@dataclass(frozen=True, eq=False)
class Ball:
    """The functions within `radius` of `centre`, in the root mean square over `points`."""

    points: Array = field(repr=False)
    centre: Array = field(repr=False)
    radius: float

    def distance(self, function: Known) -> float:
        """Return the distance from the centre to `function`: a number, or a function of points.

        Raises:
            ValueError: Unless `function` maps (m, d) points to (m,) finite values.
        """
        differences = values_of(function, self.points, "function") - self.centre
        return float(np.sqrt(np.mean(differences**2)))

    def __contains__(self, function: Known) -> bool:
        return self.distance(function) <= self.radius


@dataclass(frozen=True, eq=False)
class Fit:
    """The posterior of a coefficient f. Its methods are not collective.

    With `of="u"` or `of="v"` they describe the solution, or Lu, instead. Where f is not
    determined they return NaN, with a `RecoveryWarning`. They raise ValueError for another `of`,
    and for points outside the domain.

    Attributes:
        solution: The internal representation of the posterior.
        noise: As given or learned. With batches this is their median, as are the next three.
        scale: The prior's scale.
        smoothness: The prior's smoothness, or None if that is not a hyperparameter.
        length: (d,), the prior's length scales, or None if it has none.
        modes: The largest number of weights that a batch conditioned on the data.
        batches: The number of posteriors that were combined.
        misfit: The root mean square of the residuals, in units of the noise: about 1.
        doubts: The warning messages about data that contradict the model.
    """

    solution: SolutionPosterior = field(repr=False)
    noise: float
    scale: float
    smoothness: float | None
    length: Array | None
    modes: int
    batches: int
    misfit: float
    doubts: Sequence[str]

    @property
    def box(self) -> Box:
        """The domain."""
        return self.solution.box

    def mean(self, points: ArrayLike, of: Quantity = "f") -> Array:
        """Return the (m,) mean of the quantity `of` at (m, d) `points`.

        For f, a ratio of Gaussians that has no mean, it is the f of the posterior mean of v.
        """
        rows = self.box.inside(points, "points")
        if of != "f":
            return self._evaluate_quantity(self.solution.draw_field(), rows, of)[0]
        f = self._compute_mean_f(rows)
        return self._mask_undetermined(f, rows, f)

    def draws(self, points: ArrayLike, n: int, rng: Seed = None, of: Quantity = "f") -> Array:
        """Return `n` draws of the quantity `of` at (m, d) `points`, as (n, m).

        The same seed `rng` and the same `n` give the same functions at any points.

        Raises:
            ValueError: Unless `n` is from 1 to 10⁶, with at most 10⁸ values in total.
        """
        rows = self.box.inside(points, "points")
        draws = self._draw_values(rows, n, rng, of)
        return self._mask_undetermined(draws, rows) if of == "f" else draws

    def band(
        self,
        points: ArrayLike,
        level: float = 0.95,
        n: int | None = None,
        rng: Seed = 0,
        of: Quantity = "f",
    ) -> Array:
        """Return the lower and upper ends of pointwise credible intervals, as (2, m).

        Args:
            points: (m, d).
            level: The probability of each interval.
            n: The number of draws. By default 1,000, or more for a level above 0.996.
            rng: The seed of the draws.
            of: "f", "u" or "v".

        Raises:
            ValueError: If `level` is not in (0, 0.9999], or `n` is too small for it or too large.
        """
        rows, tail = self.box.inside(points, "points"), (1 - validate_level(level)) / 2
        n = max(1000, round(2 / tail)) if n is None else n
        limit = min(MAX_BAND_DRAWS, MAX_BAND_VALUES // max(1, len(rows)))
        name = f"For level {level} and {len(rows):,} points, n"
        n = validate_integer(n, name, minimum=int(1 / tail), maximum=limit)
        seed = int(np.random.default_rng(rng).integers(2**63))
        bounds = np.empty((2, len(rows)))
        for block in split_range(len(rows), 2 * 10**7 // n):
            draws = self._draw_values(rows[block], n, seed, of)
            bounds[:, block] = _compute_quantiles(draws, [tail, 1 - tail])
        return self._mask_undetermined(bounds, rows) if of == "f" else bounds

    def ball(self, level: float = 0.95, n: int = 1000, rng: Seed = 0, of: Quantity = "f") -> Ball:
        """Return the L² credible ball about the mean, over the determined part of the domain.

        The arguments `level`, `n`, `rng` and `of` are those of `band`.

        Raises:
            ValueError: If `level` or `n` is out of range, or f is determined nowhere.
        """
        level, points = validate_level(level), self.box.centres(_CELL_SHAPES[self.box.dimension])
        points = points[self.determined(points)] if of == "f" else points
        if not len(points):
            raise ValueError(f"f is determined nowhere: {self.solution.equation.obstacle}.")
        mean = self.mean(points, of)
        squares = np.nanmean((self._draw_values(points, n, rng, of) - mean) ** 2, axis=1)
        return Ball(points, mean, float(np.sqrt(np.quantile(squares, level))))

    def determined(self, points: ArrayLike) -> Mask:
        """Return whether the data determine f at each of the (m, d) `points`.

        They do not where the equation's divisor, such as u, is indistinguishable from zero, or is
        so small that the standard deviation of f exceeds half of its root mean square.
        """
        return ~np.isnan(self._compute_mean_f(self.box.inside(points, "points")))

    def _compute_mean_f(self, points: Array) -> Array:
        """f, with NaN where it is not determined."""
        mean, equation = self.solution.draw_field(), self.solution.equation
        f = self._evaluate_quantity(mean, points, "f")[0]
        if equation.local:
            return f
        cells = self.box.cells(points, _CELL_SHAPES[self.box.dimension])
        divisor = equation.divisor(mean, points)[0]
        return np.where(np.abs(divisor) > self._divisor_thresholds[cells], f, np.nan)

    @cached_property
    def _divisor_thresholds(self) -> Array:
        """For each cell, the magnitude that the divisor must exceed."""
        points = self.box.centres(_CELL_SHAPES[self.box.dimension])
        draws = self.solution.draw_field(_DIVISOR_DRAW_COUNT, np.random.default_rng(0))
        f = self._evaluate_quantity(draws, points, "f")
        divisor = self.solution.equation.divisor(draws, points)
        is_finite = np.isfinite(f).all(axis=0)
        thresholds = np.full(len(points), np.inf)
        if is_finite.any():
            f, divisor = f[:, is_finite], divisor[:, is_finite]
            # The standard deviation of f is about that of (f - median) × divisor, over the divisor.
            numerator_std = np.std((f - np.median(f, axis=0)) * divisor, axis=0)
            numerator_rms = np.sqrt(np.mean((f * divisor) ** 2)) or 1
            fraction = np.clip(2 * numerator_std / numerator_rms, 1e-9, _SMALL_DIVISOR_FRACTION)
            thresholds[is_finite] = np.maximum(
                _DIVISOR_Z_SCORE * divisor.std(axis=0), fraction * np.sqrt(np.mean(divisor**2))
            )
        return thresholds

    def _evaluate_quantity(self, draws: Field, points: Array, of: Quantity) -> Array:
        match of:
            case "u":
                return draws.u(points)
            case "v":
                return draws.v(points)
            case "f":
                with np.errstate(divide="ignore", invalid="ignore"):
                    return self.solution.equation.coefficient(draws, points)
        raise ValueError(f"of must be 'f', 'u' or 'v', not {of!r}.")

    def _draw_values(self, points: Array, n: int, rng: Seed, of: Quantity) -> Array:
        limit = MAX_LINEAR_VALUES // max(100, len(points))
        n = validate_integer(n, f"For {len(points):,} points, n", maximum=limit)
        values, generator = np.empty((n, len(points))), np.random.default_rng(rng)
        block_size = int(np.clip(_VALUES_PER_BLOCK // self.solution.values_per_draw, 8, 200))
        for block in split_range(n, block_size):
            draws = self.solution.draw_field(len(values[block]), generator)
            values[block] = self._evaluate_quantity(draws, points, of)[1:]
        return values

    def _mask_undetermined(self, values: Array, points: Array, mean: Array | None = None) -> Array:
        is_undetermined = np.isnan(self._compute_mean_f(points) if mean is None else mean)
        if is_undetermined.any():
            values[..., is_undetermined] = np.nan
            warnings.warn(
                f"f is not determined at {is_undetermined.sum():,} of the {len(points):,} points, "
                f"first {points[is_undetermined][0].tolist()}: {self.solution.equation.obstacle}. "
                "It is NaN at those; determined(points) marks the others.",
                RecoveryWarning,
                stacklevel=3,
            )
        return values


def _compute_quantiles(draws: Array, levels: Sequence[float]) -> Array:
    """`np.nanquantile(draws, levels, axis=0, method="weibull")`, without its loop over columns."""
    ordered = np.sort(draws.T.copy(), axis=1)  # NaN sorts last.
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)
    # Between order statistics k and l of n draws lies a probability of (l - k) / (n + 1).
    ranks = np.clip(np.outer(levels, last + 2) - 1, 0, last)
    lower, columns = ranks.astype(int), np.arange(len(ordered))
    below, above = ordered[columns, lower], ordered[columns, np.minimum(lower + 1, last)]
    return below + (ranks - lower) * (above - below)


def validate_level(level: float) -> float:
    if not 0 < level <= MAX_CREDIBLE_LEVEL:
        raise ArgumentError(
            t"{Argument('level')} must be above 0 and at most {MAX_CREDIBLE_LEVEL}, such as 0.95, "
            t"not {level}."
        )
    return level
