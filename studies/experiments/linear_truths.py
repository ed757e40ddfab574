"""The truths that the studies of the linear method recover, and how a recovery is scored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import fft

from pde_dci import linear
from pde_dci._types import Array
from pde_dci.report import Series

type Function = Callable[[Array], Array]
_TERM_COUNT = 4096
_GRID = np.linspace(0, 1, 8 * _TERM_COUNT + 1)
NOISE = 0.1


@dataclass(frozen=True, eq=False)
class Truth:
    """An equation, its solution u and coefficient f, and for white noise the weights of v."""

    equation: linear.Equation
    u: Function
    f: Function
    weights: Array

    def simulate_measurements(
        self, n: int, rng: np.random.Generator, noise: float = NOISE
    ) -> tuple[Array, Array]:
        x = rng.random((n, 1))
        return x, self.u(x) + noise * rng.standard_normal(n)

    def simulate_white_noise(self, n: float, mode_count: int, rng: np.random.Generator) -> Array:
        signal = self.equation.singular_system(mode_count).values * self.weights[:mode_count]
        return signal + rng.standard_normal(mode_count) / np.sqrt(n)


@cache
def build_regression_truth(smoothness: float) -> Truth:
    """A cosine series of exactly this smoothness, measured directly."""
    weights = _compute_weights(smoothness)
    f = _interpolate_grid(
        fft.dct(np.pad(weights, (1, len(_GRID) - _TERM_COUNT - 1)), 1) / np.sqrt(2)
    )
    return Truth(linear.Direct(), f, f, weights)


def build_ripple_truth() -> Truth:
    """A slope with a ripple that 2000 points resolve, and a random 100 of them do not."""
    f = _interpolate_grid(_GRID + 0.03 * np.sin(50 * _GRID))
    return Truth(linear.Direct(), f, f, np.empty(0))


@cache
def build_schrodinger_truth(smoothness: float, has_gaps: bool = False) -> Truth:
    """½u″ = f u with u = 1 at the ends, where u″ is a sine series of exactly this smoothness.

    With `has_gaps` it is not self-similar: only the terms 1, 10-40 and 800-1600 are non-zero.
    """
    weights, i = _compute_weights(smoothness), np.arange(1, _TERM_COUNT + 1)
    if has_gaps:
        weights = weights * (np.digitize(i, [2, 10, 41, 800, 1601]) % 2 == 0)
    v, kv = (
        np.pad(fft.dst(coefficients, 1, n=len(_GRID) - 2), 1) / np.sqrt(2)
        for coefficients in (weights, -weights / (np.pi * i) ** 2)
    )
    f = _interpolate_grid(v / (2 * (1 + kv)))
    return Truth(linear.Schrodinger(boundary=1.0), _interpolate_grid(1 + kv), f, weights)


def score_fit(
    fit: linear.Fit, f: Function, rng: np.random.Generator, draw_count: int = 200
) -> Array:
    """The L² error, the 95% ball's radius, whether it covers f, and the band's coverage."""
    ball = fit.ball(n=draw_count, rng=rng)
    lower, upper = fit.band(ball.points, n=draw_count, rng=rng)
    error, expected = ball.distance(f), f(ball.points)
    return np.array(
        [
            error,
            ball.radius,
            error <= ball.radius,
            np.mean((lower <= expected) & (expected <= upper)),
        ]
    )


def plot_with_truth(fit: linear.Fit, f: Function, x: Array) -> list[Series]:
    """The mean with its band, then the truth, at (m, 1) points."""
    return [
        Series("", x[:, 0], fit.mean(x), "line", fit.band(x)),
        Series("", x[:, 0], f(x), "line"),
    ]


def _compute_weights(smoothness: float) -> Array:
    i = np.arange(1.0, _TERM_COUNT + 1)
    return i ** (-0.5 - smoothness) * np.sign(np.sin(i**2))


def _interpolate_grid(values: Array) -> Function:
    return lambda x: np.interp(x[:, 0], _GRID, values)
