"""CUQIpy's side of sampling.py. Its version pins conflict, so it may run in another interpreter.

Usage: python sampling_peer.py PROBLEM SAMPLER DRAWS OUT.npz
"""

import sys
import time

import numpy as np
from numpy.typing import NDArray


class Decay:
    """Two decaying exponentials, from the logarithms of their amplitudes and rates."""

    times = np.linspace(0.1, 3, 20)
    mean, std, noise = np.array([0.0, -1.0, 0.0, 1.0]), 0.4, 0.05
    truth = np.array([0.2, -0.8, -0.1, 1.2])

    def __call__(self, rows: NDArray) -> NDArray:
        a, r, b, s = np.exp(rows.T[:, :, None])
        return a * np.exp(-r * self.times) + b * np.exp(-s * self.times)

    def gradient(self, rows: NDArray, weights: NDArray) -> NDArray:
        a, r, b, s = np.exp(rows.T[:, :, None])
        slow, fast = a * np.exp(-r * self.times) * weights, b * np.exp(-s * self.times) * weights
        return np.sum([slow, -r * self.times * slow, fast, -s * self.times * fast], axis=2).T


class Blur:
    """Linear deconvolution of 64 values."""

    x = np.linspace(0, 1, 64)
    matrix = np.exp(-(np.subtract.outer(x, x) ** 2) / 0.005) / 8
    mean, std, noise = np.zeros(64), 1.0, 0.05
    truth = np.sin(7 * x)

    def __call__(self, rows: NDArray) -> NDArray:
        return rows @ self.matrix.T

    def gradient(self, rows: NDArray, weights: NDArray) -> NDArray:
        return weights @ self.matrix


PROBLEMS: dict[str, Decay | Blur] = {"decay": Decay(), "blur": Blur()}
SAMPLERS = {"decay": ["NUTS", "MH", "CWMH", "PCN"], "blur": ["LinearRTO", "NUTS"]}


def generate_data(problem: Decay | Blur) -> NDArray:
    clean = problem(problem.truth[None])[0]
    return clean + problem.noise * np.random.RandomState(0).standard_normal(len(clean))


def main(name: str, sampler_name: str, draws: str, output_path: str) -> None:
    import cuqi

    problem, draw_count = PROBLEMS[name], int(draws)
    measured = generate_data(problem)
    if isinstance(problem, Blur):
        model = cuqi.model.LinearModel(problem.matrix)
    else:
        model = cuqi.model.Model(
            lambda x: problem(x[None])[0],
            len(measured),
            len(problem.mean),
            gradient=lambda direction, x: problem.gradient(x[None], direction[None])[0],
        )
    x = cuqi.distribution.Gaussian(problem.mean, problem.std**2, name="x")
    y = cuqi.distribution.Gaussian(model(x), problem.noise**2, name="y")
    posterior = cuqi.distribution.JointDistribution(x, y)(y=measured)
    np.random.seed(0)
    # Its default of 10 iterations does not solve the least-squares problems, and biases the draws.
    options = {"maxit": 40, "tol": 1e-4} if sampler_name == "LinearRTO" else {}
    warmup = 10 if sampler_name == "LinearRTO" else draw_count // 4
    start_time = time.process_time()
    sampler = getattr(cuqi.sampler, sampler_name)(posterior, initial_point=problem.truth, **options)
    # By default it tunes only ten times in warm-up, which leaves its steps far from optimal.
    sampler.warmup(warmup, tune_freq=(1.5 if sampler_name == "NUTS" else 20) / warmup)
    samples = sampler.sample(draw_count).get_samples().samples.T[warmup:]
    np.savez(output_path, draws=samples[None], seconds=time.process_time() - start_time)


if __name__ == "__main__":
    main(*sys.argv[1:])
