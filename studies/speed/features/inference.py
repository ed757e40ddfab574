"""Posteriors of a rod's conductivity under gamma priors, and a coefficient in two dimensions."""

from functools import partial

import numpy as np
from baselines import bayes, recover
from scipy import optimize, stats

import pde_dci as dci
from features import TimingCase, make_error_comparator, problems, register_job
from pde_dci import linear
from pde_dci.bayes import Gaussian, ensemble_kalman
from pde_dci.bayes.mcmc import diagnostics


@register_job("sample, 5 parameters, draws a chain", "emcee", 2000)
def prepare_sample(draws: int) -> TimingCase:
    return TimingCase(
        lambda: dci.sample(problems.build_posterior(), draws, rng=1).draws,
        lambda: bayes.sample_ensemble(draws),
        lambda *results: "effective size {:,.0f}; peer {:,.0f}".format(
            *(diagnostics.compute_bulk_ess(draws).min() for draws in results)
        ),
    )


def build_layered_rod(size: int) -> tuple[dci.Posterior, np.ndarray]:
    """The posterior of ln k in `size` layers, and the Cholesky factor of its prior covariance."""
    x = (np.arange(size) + 0.5) / size
    covariance = 0.25 * np.exp(-abs(np.subtract.outer(x, x)) / 0.3)
    integration_weights = np.clip(
        np.subtract.outer(np.linspace(0.05, 1, 20), x) + 0.5 / size, 0, 1 / size
    )

    def solve_rod(rows: np.ndarray) -> np.ndarray:
        return (1 - x) * np.exp(-rows) @ integration_weights.T

    data = solve_rod(0.6 * np.sin(5 * x)) + np.random.default_rng(1).normal(0, 0.005, 20)
    prior = Gaussian(np.zeros(size), covariance)
    return dci.Posterior(solve_rod, prior, data, 0.005), np.linalg.cholesky(covariance)


def compute_mean_error(mean: np.ndarray) -> float:
    return np.sqrt(
        np.mean((mean - 0.6 * np.sin(5 * (np.arange(len(mean)) + 0.5) / len(mean))) ** 2)
    )


@register_job("laplace, no gradients, parameters", "SciPy, one start", 50)
def prepare_laplace(size: int) -> TimingCase:
    posterior, cholesky_factor = build_layered_rod(size)

    def run_gauss_newton() -> np.ndarray:
        def compute_residuals(z: np.ndarray) -> np.ndarray:
            return np.append((posterior.model(cholesky_factor @ z) - posterior.data) / 0.005, z)

        optimum = optimize.least_squares(compute_residuals, np.zeros(size), method="lm")
        covariance = cholesky_factor @ np.linalg.solve(
            optimum.jac.T @ optimum.jac, cholesky_factor.T
        )
        return np.array([cholesky_factor @ optimum.x, np.diag(covariance) ** 0.5])

    def run_package() -> np.ndarray:
        fit = dci.laplace(posterior)
        return np.array([fit.mean, fit.std])

    return TimingCase(
        run_package,
        run_gauss_newton,
        make_error_comparator(lambda moments: compute_mean_error(moments[0])),
    )


@register_job("ensemble_kalman, 50 parameters, members", "NumPy, ES-MDA", 1000)
def prepare_kalman(member_count: int) -> TimingCase:
    posterior, cholesky_factor = build_layered_rod(50)

    def run_es_mda(step_count: int = 8) -> np.ndarray:
        rng, noise = np.random.default_rng(1), 0.005 * np.sqrt(step_count)
        u = rng.normal(size=(member_count, 50)) @ cholesky_factor.T
        for _ in range(step_count):
            y = posterior.model(u)
            du, dy = u - u.mean(axis=0), y - y.mean(axis=0)
            gain = np.linalg.solve(
                dy.T @ dy + (member_count - 1) * noise**2 * np.eye(20), dy.T @ du
            )
            u += (posterior.data + rng.normal(0, noise, y.shape) - y) @ gain
        return u.mean(axis=0)

    return TimingCase(
        lambda: ensemble_kalman(posterior, member_count, 1).mean,
        run_es_mda,
        make_error_comparator(compute_mean_error),
    )


@register_job("linear.fit in 2-D, points", "SciPy, a GP on cosines", 10**4)
def prepare_coefficient(size: int) -> TimingCase:
    x, y = problems.simulate_measurements(size)
    points = stats.qmc.Sobol(2, rng=0).random(256)
    return TimingCase(
        lambda: linear.fit(linear.Schrodinger(problems.evaluate_solution), x, y).mean(points),
        lambda: recover.fit_coefficient(x, y)(points).mean(axis=1),
        make_error_comparator(partial(problems.compute_coefficient_error, points)),
    )
