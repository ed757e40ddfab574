"""Gaussian priors for v: independent weights on modes, with variances set by hyperparameters.

`log_parameters` holds the logarithms of the hyperparameters, one row per batch: the noise, the
scale, the smoothness, then one length per axis. A prior ignores those that it does not have.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, override

import numpy as np
from numpy.typing import ArrayLike

from pde_dci._limits import MAX_BROWNIAN_INTEGRATIONS
from pde_dci._types import Array
from pde_dci._validation import validate_integer, validate_rows
from pde_dci.linear.box import Box
from pde_dci.linear.equation import Equation
from pde_dci.linear.spectral.modes import Modes, build_cosine_modes, select_multi_indices

NOISE, SCALE, SMOOTHNESS, LENGTHS = 0, 1, 2, slice(3, None)
_MARGIN = 0.25  # Relative to a side.
_FACE_STD_RATIO = 0.25  # A tapered prior's standard deviation on a face, relative to the centre.
_log_gamma = np.vectorize(math.lgamma, otypes=[float])


@dataclass(frozen=True)
class Prior(ABC):
    """A family of priors. A `scale` of None is learned from the data."""

    scale: float | None = field(default=None, kw_only=True)

    has_smoothness: ClassVar[bool] = False
    has_length: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name, value in (("scale", self.scale), ("length", self.fixed_length)):
            if value is not None and not (validate_rows(value, name) > 0).all():
                raise ValueError(f"The prior's {name} must be positive, not {value}.")

    @property
    def fixed_length(self) -> ArrayLike | None:
        """The length scales, or None if they are learned or the prior has none."""
        return None

    @property
    def flat(self) -> int:
        """The number of leading modes that have a flat prior."""
        return 0

    @abstractmethod
    def modes(self, equation: Equation, box: Box, count: int, lengths: Array) -> Modes:
        """Return the first `count` modes for `equation` on `box`, given (d,) length scales."""

    @abstractmethod
    def log_variances(
        self, modes: Modes, count: int, widths: Array, log_parameters: Array
    ) -> Array:
        """Return (..., b, count) values, for (b, d) `widths` and (..., b, 3 + d) parameters."""

    def faded(self, modes: Modes, count: int) -> tuple[Modes, Array] | None:
        """Return the variant that is tapered towards the boundary, or None if there is none.

        It is a pair: the modes that set its variances, and the matrix that maps its weights to
        those of the first `count` `modes`.
        """
        return None


@dataclass(frozen=True)
class _StationaryPrior(Prior):
    """Cosines on a box with a margin, weighted by a spectral density, and a free constant.

    The margin leaves v and its gradient unconstrained on the domain's boundary (Solin and Särkkä,
    "Hilbert space methods for reduced-rank Gaussian process regression", 2020).
    """

    length: ArrayLike | None = None

    has_length = True
    flat = 1

    @property
    @override
    def fixed_length(self) -> ArrayLike | None:
        return self.length

    def _compute_margin(self, box: Box) -> Array:
        return np.full(box.dimension, _MARGIN)

    @abstractmethod
    def log_density(self, squares: Array, smoothness: Array, dimension: int) -> Array:
        """Return the log spectral density for unit variance and length, at squared frequencies."""

    @override
    def modes(self, equation: Equation, box: Box, count: int, lengths: Array) -> Modes:
        margin = self._compute_margin(box)
        extent = 1 + 2 * margin
        log_lengths = np.log(lengths / box.widths / extent)
        # Clipped, so that every axis has enough modes for the data to correct the lengths.
        anisotropy = np.exp(np.clip(log_lengths - log_lengths.mean(), -0.7, 0.7).round(1))
        indices = select_multi_indices(
            count, box.dimension, lambda k: ((k * anisotropy) ** 2).sum(axis=1), start=0
        )
        frequencies = np.pi * indices / extent
        amplitudes = np.sqrt(np.prod(np.where(indices, 2, 1) / extent, axis=1))
        return build_cosine_modes(frequencies, frequencies * margin, amplitudes)

    @override
    def log_variances(
        self, modes: Modes, count: int, widths: Array, log_parameters: Array
    ) -> Array:
        log_lengths = log_parameters[..., LENGTHS] - np.log(widths)
        squares = np.exp(2 * log_lengths) @ modes.frequencies[:count].T ** 2
        smoothness = np.exp(log_parameters[..., [SMOOTHNESS]])
        log_density = self.log_density(squares, smoothness, widths.shape[1])
        return log_density + (2 * log_parameters[..., SCALE] + log_lengths.sum(axis=-1))[..., None]

    @override
    def faded(self, modes: Modes, count: int) -> tuple[Modes, Array] | None:
        if self.scale is not None or self.length is not None:
            return None
        indices = modes.factor_indices[:count]
        cell_count = 2 * indices.max() + 64
        y = (np.arange(cell_count) + 0.5) / cell_count  # Across the box and its margin.
        sine = np.sin(np.pi * (y * (1 + 2 * _MARGIN) - _MARGIN))
        window = _FACE_STD_RATIO + (1 - _FACE_STD_RATIO) * sine
        k = np.arange(indices.max() + 1)
        cosines = np.where(k, np.sqrt(2), 1) * np.cos(np.pi * np.outer(y, k))
        products = cosines.T * window @ cosines / cell_count
        matrix = np.prod([products[np.ix_(column, column)] for column in indices.T], axis=0)
        # The untapered constant is inserted before its tapered copy, and the last mode is dropped.
        matrix = np.column_stack([np.eye(count, 1), matrix[:, :-1]])
        return replace(modes, frequencies=modes.frequencies[np.r_[0, : count - 1]]), matrix


@dataclass(frozen=True)
class Matern(_StationaryPrior):
    """The default prior: a Matérn process about a free constant, with the smoothness of `fit`.

    Attributes:
        length: A positive number, or one per axis, in the units of x. None is learned.
        scale: The standard deviation, positive. None is learned.

    >>> prior = Matern(length=0.2)
    """

    has_smoothness = True

    @override
    def log_density(self, squares: Array, smoothness: Array, dimension: int) -> Array:
        power = smoothness + dimension / 2
        log_constant = _log_gamma(power) - _log_gamma(smoothness)
        log_constant += dimension / 2 * np.log(2 * np.pi / smoothness)
        return log_constant - power * np.log1p(squares / (2 * smoothness))


@dataclass(frozen=True)
class SquaredExponential(_StationaryPrior):
    """Covariance scale² exp(-r² / (2 length²)), about a free constant. See `Matern` for both.

    >>> prior = SquaredExponential()
    """

    @override
    def _compute_margin(self, box: Box) -> Array:
        lengths = np.asarray(0 if self.length is None else self.length)
        return np.clip(2 * lengths / box.widths, _MARGIN, 8)

    @override
    def log_density(self, squares: Array, smoothness: Array, dimension: int) -> Array:
        return dimension / 2 * np.log(2 * np.pi) - np.minimum(squares / 2, 200)


@dataclass(frozen=True)
class SingularSeries(Prior):
    """The prior of the theory: v_i ~ N(0, scale² i^(-1 - 2α/d)) on the singular functions of K.

    For L = Δ these are sines, so v and f are zero on the boundary. A `scale` of None is learned.

    >>> prior = SingularSeries(scale=1.0)
    """

    has_smoothness = True

    @override
    def modes(self, equation: Equation, box: Box, count: int, lengths: Array) -> Modes:
        return equation.spectrum(box, count).right_modes

    @override
    def log_variances(
        self, modes: Modes, count: int, widths: Array, log_parameters: Array
    ) -> Array:
        power = 1 + 2 * np.exp(log_parameters[..., [SMOOTHNESS]]) / widths.shape[1]
        return 2 * log_parameters[..., [SCALE]] - power * np.log(np.arange(1, count + 1))


@dataclass(frozen=True)
class IntegratedBrownian(Prior):
    """`scale` × Brownian motion on an interval, integrated `times` times (0 to 4).

    The initial values are free, and a `scale` of None is learned. The smoothness is times + ½, and
    the posterior mean is a smoothing spline.

    >>> prior = IntegratedBrownian(times=1)
    """

    times: int = 1

    @property
    @override
    def flat(self) -> int:
        limit = MAX_BROWNIAN_INTEGRATIONS
        return validate_integer(self.times, "times", minimum=0, maximum=limit) + 1

    @override
    def modes(self, equation: Equation, box: Box, count: int, lengths: Array) -> Modes:
        if box.dimension > 1:
            raise ValueError("Integrated Brownian motion needs an interval. Use Matern().")
        wavenumbers = np.pi * (np.arange(count - self.flat) + 0.5)
        frequencies = np.pad(wavenumbers, (self.flat, 0), constant_values=1)[:, None]
        factor = partial(_integrate_cosines, self.flat, wavenumbers)
        return Modes([factor], np.arange(count)[:, None], frequencies, np.full(count, np.sqrt(2)))

    @override
    def log_variances(
        self, modes: Modes, count: int, widths: Array, log_parameters: Array
    ) -> Array:
        log_decay = 2 * self.flat * np.log(widths / modes.frequencies[:count, 0]) - np.log(widths)
        return 2 * log_parameters[..., [SCALE]] + log_decay


def _integrate_cosines(order: int, frequencies: Array, x: Array) -> Array:
    """White noise is a cosine series, so its integrals are shifted cosines plus a polynomial."""
    polynomials = np.polynomial.legendre.legvander(2 * x - 1, order - 1)
    return np.hstack([polynomials, np.cos(np.outer(x, frequencies) - order * np.pi / 2)])
