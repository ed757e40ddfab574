"""The problems on which the estimator is measured."""

import numpy as np
from scipy import stats
from scipy.stats import norm, uniform

from pde_dci._types import Array
from tests.consistent.problems import Case, InvertibleProblem, RatioProblem, Sampler


def make_normal_sampler(*stds: float) -> Sampler:
    return lambda rng, n: [rng.normal(0, std, n) for std in stds]


def draw_two_modes(rng: np.random.Generator, n: int) -> Array:
    return rng.normal(rng.choice([-5, 5], n), 0.2)


def compute_normal_log_ratio(values: Array, mean: float, std: float) -> Array:
    return norm.logpdf(values, mean, std) - norm.logpdf(values)


def predict_kilocycles(log_rate: Array, exponent: Array) -> list[Array]:
    """The Paris law for a centre-cracked panel, from 9 mm to 20 mm and to 49.8 mm."""
    nodes, weights = np.polynomial.legendre.leggauss(12)
    lives = []
    for end in (20, 49.8):
        length = 9 + (end - 9) * (nodes + 1) / 2
        intensity = 48.28 / 12 * np.sqrt(np.pi * length / 1000 / np.cos(np.pi * length / 152.4))
        lives.append(
            np.exp(-log_rate) * (intensity ** -exponent[:, None] @ weights) * (end - 9) / 2
        )
    return lives


PARABOLA = (lambda u, v: (u, v + u**2)), (lambda x, y: (x, y - x**2))
SLANT = (lambda u, v: (u, v + u)), (lambda x, y: (x, y - x))
SHEAR = (lambda u, v, w: (u + v, v + w, w)), (lambda x, y, z: (x - y + z, y - z, z))
RING = (
    lambda u, v: (np.sqrt(2 * v) * np.cos(u), np.sqrt(2 * v) * np.sin(u)),
    lambda x, y: (np.arctan2(y, x), (x**2 + y**2) / 2),
)
SHEET = (
    lambda u, v, w: (u, v, w + u * v + np.sin(2 * u)),
    lambda x, y, z: (x, y, z - x * y - np.sin(2 * x)),
)

# The manual states a Kolmogorov distance for each of these.
SHAPES = {
    name: InvertibleProblem(*arguments)
    for name, arguments in {
        "normal": (make_normal_sampler(1), [norm(0.5, 0.5)]),
        "singular": (lambda r, n: [r.uniform(-1, 1, n) ** 5], [norm(0.25, 0.1)]),
        "bounded": (lambda r, n: [r.random(n)], [uniform(0, 0.1)]),
        "skewed": (lambda r, n: [r.lognormal(0, 2, n)], [stats.lognorm(0.5, scale=0.3)]),
        "two modes": (lambda r, n: [draw_two_modes(r, n)], [norm(5.15, 0.1)]),
        "heavy tails": (lambda r, n: [r.standard_cauchy(n)], [stats.cauchy(1, 0.5)]),
        "atom": (lambda r, n: [r.normal(size=n).clip(0)], [uniform(0, 1)]),
        "observed pole": (lambda r, n: [r.random(n)], [stats.beta(0.7, 2)]),
        "narrow data": (make_normal_sampler(1), [norm(0.5, 0.03)]),
        "curved": (make_normal_sampler(1, 0.15), [norm(0.8, 0.3), norm(0.05, 0.08)], *PARABOLA),
        "thin and curved": (
            make_normal_sampler(1, 0.005),
            [norm(0.8, 0.3), norm(0.002, 0.0025)],
            *PARABOLA,
        ),
        "correlated": (make_normal_sampler(1, 0.001), [norm(0.8, 0.3), norm(5e-4, 5e-4)], *SLANT),
        "corner": (lambda r, n: r.random((2, n)), [uniform(0, 0.3)] * 2, *SLANT),
        "ring": (
            lambda r, n: [r.uniform(-np.pi, np.pi, n), r.normal(0.5, 0.03, n)],
            [norm(0.5, 0.7), norm(0.51, 0.015)],
            *RING,
        ),
        "far apart in scale": (
            lambda r, n: [1e-12 * r.lognormal(0, 2, n), 1e9 + draw_two_modes(r, n)],
            [stats.lognorm(0.5, scale=3e-13), norm(1e9 + 5, 0.15)],
        ),
        "cube": (lambda r, n: r.random((3, n)), [uniform(0, 0.5), uniform(), stats.beta(2, 5)]),
        "sheet": (
            make_normal_sampler(1, 1, 0.1),
            [norm(0.5, 0.5), norm(-0.3, 0.4), norm(0.03, 0.06)],
            *SHEET,
        ),
        "six outputs": (make_normal_sampler(*[1] * 6), [norm(0.3, 0.7)] * 6),
    }.items()
}

# Half of the observed probability lies on the support of the predicted density.
HALF_REACHED = {
    "quintic": InvertibleProblem(lambda r, n: [r.uniform(-1, 1, n) ** 5], [norm(1, 0.1)]),
    "slanted edge": InvertibleProblem(
        lambda r, n: r.random((2, n)), [norm(0.5, 0.1), norm(1, 0.1)], *SLANT
    ),
    "slanted face": InvertibleProblem(
        lambda r, n: r.random((3, n)), [norm(1, 0.1), norm(0.5, 0.1), norm(0.5, 0.1)], *SHEAR
    ),
    "thin band": InvertibleProblem(
        lambda r, n: [r.normal(size=n), r.uniform(-0.005, 0.005, n)],
        [norm(0.5, 0.3), uniform(-0.01, 0.02)],
        *PARABOLA,
    ),
    "inside a ring": InvertibleProblem(
        lambda r, n: [r.uniform(-np.pi, np.pi, n), r.uniform(0.4, 0.6, n)],
        [norm(0.5, 0.7), norm(0.4, 0.05)],
        *RING,
    ),
}

FATIGUE = InvertibleProblem(
    lambda r, n: [r.uniform(-2.6, -1.4, n), r.uniform(2, 4, n)],
    [stats.t(5, -2.2, 0.056), norm(2.87, 0.06)],
    predict_kilocycles,
    None,
)
INTEGERS = RatioProblem(
    2,
    lambda x, y: [np.floor(np.exp(0.5 + 0.6 * x))],
    lambda q: -((np.log(q + 0.5) - 0.9) ** 2) / 0.4,
)

# The estimator's constants were chosen on these.
TUNING_CASES = {
    "normal": Case(SHAPES["normal"], 500, 100),
    "singular": Case(SHAPES["singular"], 5000, 1000),
    "bounded": Case(SHAPES["bounded"], 5000, 300),
    "skewed": Case(SHAPES["skewed"], 2000, 30),
    "two modes": Case(SHAPES["two modes"], 2000, 100),
    "heavy tails": Case(SHAPES["heavy tails"], 5000, 300),
    "observed pole": Case(SHAPES["observed pole"], 2000, 1000, is_weighted=True),
    "narrow data": Case(SHAPES["narrow data"], 10_000, 100),
    "curved": Case(SHAPES["curved"], 1000, 100),
    "thin and curved": Case(SHAPES["thin and curved"], 5000, 50),
    "correlated": Case(SHAPES["correlated"], 5000, 300),
    "corner": Case(SHAPES["corner"], 5000, 1000),
    "ring": Case(SHAPES["ring"], 5000, 300),
    "far apart in scale": Case(SHAPES["far apart in scale"], 5000, 100),
    "cube": Case(SHAPES["cube"], 2000, 300, is_weighted=True),
    "sheet": Case(SHAPES["sheet"], 5000, 1000),
    "six outputs": Case(SHAPES["six outputs"], 10_000, 300),
    "fatigue": Case(FATIGUE, 10_000, 68),
    "integers": Case(INTEGERS, 5000, 300),
    "two atoms": Case(
        RatioProblem(
            2,
            lambda x, y: [x.clip(0), y.clip(0)],
            lambda p, q: 1.2 * (p > 0) + 0.8 * (q > 0) - (p - 0.5) ** 2 - q**2,
        ),
        5000,
        300,
    ),
    "correlated log-normals": Case(
        InvertibleProblem(
            make_normal_sampler(1, 1),
            [norm(0.3, 0.6), norm(-0.4, 0.5)],
            lambda u, v: (np.exp(1.5 * u), np.exp(1.5 * u + 0.1 * v)),
            lambda x, y: (np.log(x) / 1.5, 10 * np.log(y / x)),
            lambda x, y: -np.log(0.15 * x * y),
        ),
        5000,
        100,
    ),
    "sum of 100": Case(
        RatioProblem(
            100,
            lambda *x: [sum(x) / 10],
            lambda q: compute_normal_log_ratio(q, 0.6, 0.4),
            norm(0.6, 0.4),
        ),
        2000,
        50,
    ),
    "correlated data": Case(
        InvertibleProblem(
            make_normal_sampler(1, 1),
            [norm(0.2, 0.7), norm(0.3, 0.1)],
            lambda u, v: (0.6 * u + 0.8 * v, 0.8 * u - 0.6 * v),
            lambda x, y: (0.6 * x + 0.8 * y, 0.8 * x - 0.6 * y),
        ),
        5000,
        100,
    ),
    "two clusters": Case(
        RatioProblem(
            3,
            lambda x, y, z: [x + 0.3 * z, np.exp(y / 2)],
            lambda p, q: -8 * (np.abs(p) - 1) ** 2 - 10 * (q - 1 - 0.3 * p) ** 2,
        ),
        5000,
        300,
    ),
}

# These were written after the constants were fixed.
HELD_OUT_CASES = {
    "bimodal population": Case(
        RatioProblem(
            1,
            lambda x: [np.sinh(x)],
            lambda q: np.logaddexp(-8 * (q + 0.8) ** 2, -3 * (q - 1.2) ** 2),
        ),
        3000,
        200,
    ),
    "skewed population": Case(
        InvertibleProblem(make_normal_sampler(1), [stats.gamma(2, -0.8, 0.35)]), 1000, 60
    ),
    "Pareto tail": Case(
        InvertibleProblem(lambda r, n: [1 + r.pareto(0.8, n)], [stats.pareto(2.5)]),
        8000,
        500,
        is_weighted=True,
    ),
    "chi-squared of 20": Case(
        RatioProblem(
            20,
            lambda *x: [np.sum(np.square(x), axis=0)],
            lambda q: stats.triang(0.5, 14, 14).logpdf(q) - stats.chi2(20).logpdf(q),
            stats.triang(0.5, 14, 14),
        ),
        4000,
        150,
    ),
    "arcsine": Case(
        InvertibleProblem(lambda r, n: [np.sin(r.uniform(0, 7, n))], [stats.beta(4, 1.2)]), 700, 40
    ),
    "sine ridge": Case(
        InvertibleProblem(
            make_normal_sampler(1, 0.03),
            [uniform(-1, 2), norm(-0.01, 0.015)],
            lambda u, v: (u, v + np.sin(3 * u)),
            lambda x, y: (x, y - np.sin(3 * x)),
        ),
        8000,
        200,
    ),
    "polar": Case(
        InvertibleProblem(
            lambda r, n: [r.uniform(-np.pi, np.pi, n), r.exponential(1, n)],
            [stats.triang(0.3, -1, 3), stats.gamma(8, scale=0.1)],
            *RING,
        ),
        6000,
        120,
        is_weighted=True,
    ),
    "sheared Student": Case(
        InvertibleProblem(
            lambda r, n: r.standard_t(2, (3, n)),
            [stats.t(4, 0.3, 0.6), stats.laplace(0, 0.4), stats.logistic(-0.3, 0.3)],
            *SHEAR,
        ),
        10_000,
        400,
    ),
    "four cumulative sums": Case(
        InvertibleProblem(
            make_normal_sampler(1, 0.3, 0.1, 0.03),
            [norm(0.4, 0.7), norm(0, 0.2), uniform(-0.1, 0.25), norm(-0.01, 0.02)],
            lambda *u: np.cumsum(u, axis=0),
            lambda *q: np.diff(q, axis=0, prepend=0),
        ),
        8000,
        250,
    ),
    "five bounded outputs": Case(
        InvertibleProblem(lambda r, n: r.random((5, n)), [stats.beta(2, 3)] * 5), 6000, 1000
    ),
    "product and ratio": Case(
        InvertibleProblem(
            lambda r, n: r.lognormal(0, 0.6, (2, n)),
            [stats.weibull_min(4, scale=1.3), stats.lognorm(0.25, scale=0.8)],
            lambda u, v: (u * v, u / v),
            lambda x, y: (np.sqrt(x * y), np.sqrt(x / y)),
            lambda x, y: -np.log(2 * np.abs(y)),
        ),
        1500,
        35,
    ),
    "two counts": Case(
        RatioProblem(
            3,
            lambda x, y, z: [np.round(2 * x + y), np.floor(np.exp(0.8 * y + 0.3 * z))],
            lambda p, q: -((p - 1) ** 2) / 4 - (q - 1.5) ** 2 / 2,
        ),
        6000,
        600,
    ),
    "saturating sensors": Case(
        RatioProblem(
            50,
            lambda *x: [(sum(x[:25]) / 5).clip(max=0.5), (sum(x[15:40]) / 5).clip(-0.3), x[49]],
            lambda p, q, r: -((p - 0.4) ** 2) - q**2 - (r - 0.3) ** 2,
        ),
        5000,
        150,
    ),
}
