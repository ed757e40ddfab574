from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import pde_dci as dci


class LinearModel:
    def __init__(self, matrix):
        self.matrix, self.solve_count = matrix, 0

    def __call__(self, rows):
        self.solve_count += len(rows)
        return rows @ self.matrix.T

    def gradient(self, rows, weights):
        return weights @ self.matrix


@pytest.fixture
def create_linear_problem():
    """A linear problem and its exact posterior. The means are nonzero and the scales differ."""

    def create_problem(d=3, k=2, noise=1.0, gradient=True):
        rng = np.random.default_rng(d)
        prior_mean, scales = 3 + rng.normal(size=d), np.geomspace(0.01, 20, d)
        matrix, factor = rng.normal(size=(k, d)) / scales, noise * (np.eye(k) + np.tri(k) / k)
        bias, noise_covariance = rng.normal(size=k), factor @ factor.T
        data = matrix @ (prior_mean + scales * rng.normal(size=d)) + bias
        weighted = matrix.T @ np.linalg.inv(noise_covariance)
        covariance = np.linalg.inv(weighted @ matrix + np.diag(scales**-2))
        model = LinearModel(matrix)
        return SimpleNamespace(
            posterior=dci.Posterior(
                model if gradient else model.__call__,
                stats.norm(prior_mean, scales),
                data,
                stats.multivariate_normal(bias, noise_covariance),
            ),
            model=model,
            mean=covariance @ (weighted @ (data - bias) + prior_mean / scales**2),
            covariance=covariance,
            std=covariance.diagonal() ** 0.5,
        )

    return create_problem


@pytest.fixture(scope="session")
def bounded_problem():
    """A skewed posterior with mass at a bound, and its moments by the midpoint rule."""

    def predict_outputs(u):
        assert (u[:, 0] >= 0).all() and (u[:, 0] <= 2).all() and (u[:, 1] >= 0).all()
        return np.column_stack([u[:, 0] ** 2 + u[:, 1], u[:, 0] * u[:, 1]])

    priors, data = [stats.uniform(0, 2), stats.gamma(2, scale=0.5)], np.array([4.5, 1.0])
    midpoints = (np.arange(600) + 0.5) / 600
    grid = np.stack(np.meshgrid(2 * midpoints, 6 * midpoints), axis=-1).reshape(-1, 2)
    residuals = (predict_outputs(grid) - data) / 0.7
    weights = priors[1].pdf(grid[:, 1]) * np.exp(-(residuals**2).sum(axis=1) / 2)
    covariance = np.cov(grid.T, aweights=weights, ddof=0)
    return SimpleNamespace(
        posterior=dci.Posterior(predict_outputs, priors, data, 0.7),
        mean=np.average(grid, axis=0, weights=weights),
        std=covariance.diagonal() ** 0.5,
        mode=grid[weights.argmax()],
    )
