"""Random problems on which each family's error estimate is compared with its true error.

A problem has 1 to 20 parameters, some skewed or heavy-tailed, and a model that is smooth, kinked,
discontinuous or noisy. The estimators' constants were tuned on the development models only.
"""

from collections.abc import Callable
from math import comb

import numpy as np
from scipy import stats

import pde_dci as dci
from pde_dci import surrogates
from pde_dci._types import Array

MARGINALS = [
    stats.uniform(-1, 2),
    stats.norm(),
    stats.beta(2, 5),
    stats.gamma(3),
    stats.lognorm(0.5),
    stats.t(5),
    stats.triang(0.3),
    stats.weibull_min(1.5),
    stats.loguniform(0.1, 10),
    stats.logistic(),
]
# Each model takes (n, d) standardised parameters x, decreasing weights w and an offset c.
MODELS: dict[str, list[Callable[[Array, Array, float], Array]]] = {
    "development": [
        lambda x, w, c: np.exp(np.arcsinh(x) @ w * 0.8),
        lambda x, w, c: np.cos(1.5 * x @ w + 3 * c),
        lambda x, w, c: (1 / (1 + (w * (x - c)) ** 2)).prod(axis=1),
        lambda x, w, c: np.tanh(2 * (x @ w - c)),
        lambda x, w, c: np.sin(x + c) @ w + 0.3 * x[:, 0] * x[:, -1],
        lambda x, w, c: np.exp(-np.abs(x - c) @ w),
        lambda x, w, c: (x[:, 0] > c) + 0.3 * x @ w,
        lambda x, w, c: np.arctan(x @ w) + 0.05 * np.sin(1e6 * (x @ w + c)),
    ],
    "held-out": [
        lambda x, w, c: np.logaddexp(0, 2 * x @ w + c),
        lambda x, w, c: np.exp(-((x - c) ** 2) @ w**2 / 2),
        lambda x, w, c: np.sqrt(1 + (x - c) ** 2 @ w),
        lambda x, w, c: (2 + x @ w) / (2 + np.sin(x[:, -1] + c) ** 2),
        lambda x, w, c: (1 + w * np.tanh(x + c)).prod(axis=1),
        lambda x, w, c: np.maximum(x @ w, c) + 0.1 * x[:, 0] ** 2,
        lambda x, w, c: np.where(x @ w > c, 1 + 0.2 * x[:, -1], np.cos(x[:, 0]) / 2),
        lambda x, w, c: np.log1p((x @ w - c) ** 2) * (1 + 0.03 * np.sin(1e6 * x @ w)),
    ],
}
TENSOR_GRID_FAMILIES = ("chaos", "chaos, given points", "linear-spline", "cubic-spline")
FAMILIES = (*TENSOR_GRID_FAMILIES, "smolyak", "adaptive", *surrogates.FROM_RUNS)


def build_surrogate(
    family: str, model: dci.Model, initial: dci.Independent, rng: np.random.Generator
) -> surrogates.Surrogate:
    """A surrogate from some 20 to 400 solves, or up to 1,300 on a tensor grid."""
    d = initial.dimension
    solves = int(np.exp(rng.uniform(np.log(20 + d), np.log(400))))
    nodes_per_axis = max(3, round((3 * solves) ** (1 / d) if d > 1 else solves))
    if family == "chaos":
        return dci.project(model, initial, int(rng.integers(1, min(nodes_per_axis, 40))))
    if family == "chaos, given points":
        points = int(rng.integers(2, min(nodes_per_axis, 40) + 1))
        degree = int(rng.choice([points - 1, rng.integers(points)]))
        return dci.project(model, initial, degree, points)
    if family in TENSOR_GRID_FAMILIES:
        return dci.spline(model, initial, nodes_per_axis, 1 if family == "linear-spline" else 3)
    if family == "smolyak":
        levels = [n for n in range(1, rng.integers(3, 60)) if comb(d + n, n) <= 2 * solves]
        return dci.smolyak(model, initial, levels[-1])
    if family == "adaptive":
        return dci.adapt(model, initial, budget=solves)
    return surrogates.fit(family, dci.run(model, initial, solves, rng), initial)


def compute_error_ratio(family: str, model_set: str, problem_index: int, seed: int = 0) -> float:
    """The estimated error of one problem's surrogate, divided by that at 30,000 test points."""
    rng = np.random.default_rng([seed, problem_index, len(model_set)])
    d = rng.choice([1, 2, 3, 4] if family in TENSOR_GRID_FAMILIES else [1, 2, 3, 4, 6, 10, 20])
    mixed, identical = rng.integers(len(MARGINALS), size=d), [rng.integers(5)] * d
    marginals = [MARGINALS[i] for i in (mixed if rng.random() < 0.5 else identical)]
    mean, std = np.transpose([(m.mean(), m.std()) for m in marginals])
    weights: Array = np.arange(1.0, d + 1) ** -rng.uniform(0.3, 2)
    offset = rng.uniform(-0.7, 0.7)
    weights *= rng.uniform(0.4, 1.2) / np.linalg.norm(weights)

    def evaluate_model(x: Array) -> Array:
        return MODELS[model_set][problem_index % 8]((x - mean) / std, weights, offset)

    initial = dci.Independent(*marginals)
    surrogate, points = (
        build_surrogate(family, evaluate_model, initial, rng),
        initial.sample(30_000, rng),
    )
    outputs = evaluate_model(points)
    true_error, rounding = (
        np.mean((surrogate(points)[:, 0] - outputs) ** 2) ** 0.5,
        1e-9 * outputs.std(),
    )
    return (surrogate.error[0] + rounding) / (true_error + rounding)
