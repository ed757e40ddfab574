"""A convergence study of polynomial chaos in two normal variables, from NumPy and KDEpy."""

from collections.abc import Callable
from math import factorial
from typing import Any

import numpy as np
from numpy.polynomial import hermite_e

from baselines.densities import fit_kde

type Map = Callable[[np.ndarray], np.ndarray]


def project_model(model: Map, degree: int, points: int) -> Callable[[np.ndarray, int], np.ndarray]:
    """Return the expansion as a function of (n, 2) points and of a truncation degree."""
    x, w = hermite_e.hermegauss(points)
    values = model(np.stack(np.meshgrid(x, x, indexing="ij"), -1).reshape(-1, 2))
    rule = hermite_e.hermevander(x, degree).T * w / w.sum()
    rule /= [[factorial(n)] for n in range(degree + 1)]
    coefficients = rule @ values.reshape(points, points) @ rule.T

    def evaluate_expansion(z: np.ndarray, truncation_degree: int) -> np.ndarray:
        first, second = (hermite_e.hermevander(column, truncation_degree) for column in z.T)
        truncated = np.triu(coefficients[: truncation_degree + 1, truncation_degree::-1])[:, ::-1]
        return np.einsum("ni,ni->n", first @ truncated, second)[:, None]

    return evaluate_expansion


def compute_ratio(outputs: np.ndarray, observed: Map) -> np.ndarray:
    return observed(outputs).ravel() / fit_kde(outputs)(outputs)


def measure_convergence(outputs: list[np.ndarray], observed: Map) -> dict[str, list[Any]]:
    """Each level's distance from the last, and the bounds on its density and its derivative."""
    densities, exact = [fit_kde(q) for q in outputs], outputs[-1]
    grid = np.linspace(exact.min(), exact.max(), 1000)[:, None]
    curves = [density(grid) for density in densities]
    output_densities = [density(q) for density, q in zip(densities, outputs, strict=True)]
    ratios = [
        observed(q).ravel() / predicted
        for q, predicted in zip(outputs, output_densities, strict=True)
    ]

    def compute_distances(levels: list[np.ndarray], p: int = 2) -> list[float]:
        return [np.mean(abs(level - levels[-1]) ** p) ** (1 / p) for level in levels]

    return {
        "map_error": compute_distances(outputs),
        "pushforward_error": compute_distances(output_densities),
        "updated_error": compute_distances(ratios),
        "mean_ratio": [r.mean() for r in ratios],
        "bound": [curve.max() for curve in curves],
        "lipschitz": [abs(np.gradient(curve, grid[:, 0])).max() for curve in curves],
    } | {f"L{p}": compute_distances(curves, p) for p in range(1, 6)}


def estimate_error_budget(
    model: Map, degree: int, points: int, sample_count: int, observed: Map
) -> list[float]:
    """The errors of quadrature, truncation, density estimation and sampling."""
    z = np.random.default_rng(0).normal(size=(max(10**6, 10 * sample_count), 2))
    pool = project_model(model, degree, points)(z, degree)
    enriched = project_model(model, degree + 2, points + 2)
    exact, subset = compute_ratio(pool, observed), z[: 10**5]

    def compute_total_variation(first: np.ndarray, second: np.ndarray) -> float:
        return abs(first / first.sum() - second / second.sum()).sum() / 2

    base_ratio, enriched_ratio, higher_degree_ratio = (
        compute_ratio(q, observed)
        for q in (pool[: 10**5], enriched(subset, degree), enriched(subset, degree + 2))
    )
    batches = [slice(start, start + sample_count) for start in range(0, len(z), sample_count)]
    density = [
        compute_total_variation(compute_ratio(pool[rows], observed), exact[rows])
        for rows in batches[:20]
    ]
    edges = np.quantile(pool[:, 0], np.arange(1, 20) / 20, weights=exact, method="inverted_cdf")
    bins = np.searchsorted(edges, pool[:, 0])
    sampling = [
        compute_total_variation(np.bincount(bins[rows], exact[rows], 20), np.ones(20))
        for rows in batches
    ]
    return [
        compute_total_variation(base_ratio, enriched_ratio),
        compute_total_variation(enriched_ratio, higher_degree_ratio),
        float(np.mean(density)),
        float(np.mean(sampling)),
    ]
