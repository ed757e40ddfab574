"""Posteriors by emcee and SciPy, of a rod's temperatures given five parameters."""

import numpy as np

X = (np.arange(400) + 0.5) / 400
NOISE_STD = 0.02
SHAPES = np.array([2.0, 3.0, 4.0, 5.0, 6.0])  # Of the gamma priors, each of mean 1.


def solve_rod(rows: np.ndarray) -> np.ndarray:
    """12 values of u, where -(k u′)′ = s, u(0) = u′(1) = 0, and k is a cubic."""
    conductivity = rows[:, :4] @ [(1 - X) ** 3, 3 * X * (1 - X) ** 2, 3 * X**2 * (1 - X), X**3]
    return np.cumsum(rows[:, 4:] * (1 - X) / conductivity, axis=1)[:, 32::33] / len(X)


DATA = solve_rod(np.array([[0.7, 1.4, 0.9, 1.2, 1.1]]))[0] + np.random.default_rng(1).normal(
    0, NOISE_STD, 12
)


def compute_log_posterior(log_parameters: np.ndarray) -> np.ndarray:
    """In the parameters' logarithms, where it is smooth and unbounded."""
    rows = np.exp(log_parameters)
    return (log_parameters - rows) @ SHAPES - (((solve_rod(rows) - DATA) / NOISE_STD) ** 2).sum(
        axis=1
    ) / 2


def sample_ensemble(draw_count: int) -> np.ndarray:
    """(128, steps, 5), with about the effective size of four pde-dci chains of `draw_count`."""
    import emcee

    sampler = emcee.EnsembleSampler(
        128, 5, compute_log_posterior, vectorize=True, moves=emcee.moves.DEMove()
    )
    sampler.random_state = np.random.RandomState(0).get_state()
    sampler.run_mcmc(np.random.default_rng(0).normal(0, 0.1, (128, 5)), 200 + draw_count // 2)
    return np.exp(sampler.get_chain(discard=200).swapaxes(0, 1))
