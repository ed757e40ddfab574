"""Inverse problems that library calls and commands share. A command loads this file by its path."""

import numpy as np
from baselines import bayes

import pde_dci as dci


def build_posterior() -> dci.Posterior:
    from scipy import stats

    prior = [stats.gamma(shape, scale=1 / shape) for shape in bayes.SHAPES]
    return dci.Posterior(bayes.solve_rod, prior, bayes.DATA, bayes.NOISE_STD)


def evaluate_solution(x: np.ndarray) -> np.ndarray:
    return np.exp(x[:, 0] ** 2 + x[:, 1])


def simulate_measurements(point_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy values of the solution, at points that are sparser near the boundary."""
    rng = np.random.default_rng(1)
    x = rng.beta(1.3, 1.3, (point_count, 2))
    return x, evaluate_solution(x) + 0.01 * rng.standard_normal(point_count)


def compute_coefficient_error(x: np.ndarray, f: np.ndarray) -> float:
    """The root mean square distance from the f for which the solution satisfies ½Δu = f u."""
    return np.sqrt(np.mean((f - 1.5 - 2 * x[:, 0] ** 2) ** 2))
