"""f in ½Δu = f u on the unit square, from a Gaussian process on cosines with maximal evidence.

`python -m baselines.recover DATA` writes the files and plots of `pde-dci recover`.
"""

import sys
from collections.abc import Callable

import numpy as np
from scipy import linalg, optimize

# The cosines are those of a wider square, which leaves u free at the boundary.
WAVENUMBERS = np.pi / 2 * np.arange(16)
EIGENVALUES = np.add.outer(WAVENUMBERS**2, WAVENUMBERS**2).ravel()


def evaluate_basis(points: np.ndarray) -> np.ndarray:
    first, second = (np.cos(np.outer(x + 0.5, WAVENUMBERS)) for x in points.T)
    return (first[:, :, None] * second[:, None]).reshape(len(points), -1)


def fit_coefficient(x: np.ndarray, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function that gives 500 draws of f at points."""
    gram, load = np.zeros((len(EIGENVALUES), len(EIGENVALUES))), np.zeros(len(EIGENVALUES))
    for start in range(0, len(x), 2000):
        block = evaluate_basis(x[start : start + 2000])
        gram += block.T @ block
        load += y[start : start + 2000] @ block
    sum_of_squares = y @ y

    def compute_posterior(
        log_hyperparameters: np.ndarray,
    ) -> tuple[float, np.ndarray, np.ndarray, float]:
        """-2 ln(evidence), the mean, the precision's factor and the noise variance."""
        precisions = (1 + EIGENVALUES) ** np.exp(log_hyperparameters[1]) * np.exp(
            -log_hyperparameters[0]
        )
        factor = linalg.cholesky(gram + np.diag(precisions), check_finite=False)
        mean = linalg.cho_solve((factor, False), load)
        variance = (sum_of_squares - load @ mean) / len(y)
        log_determinant = 2 * np.log(np.diag(factor)).sum() - np.log(precisions).sum()
        return len(y) * np.log(variance) + log_determinant, mean, factor, variance

    bounds = [(0, 22), (0.5, 2)]
    optimum = optimize.minimize(
        lambda log_hyperparameters: compute_posterior(log_hyperparameters)[0],
        [14, 1.5],
        bounds=bounds,
        options={"eps": 1e-3, "ftol": 1e-6},
    )
    _, mean, factor, variance = compute_posterior(optimum.x)
    noise = np.random.default_rng(0).normal(0, np.sqrt(variance), (len(mean), 500))
    weights = mean[:, None] + linalg.solve_triangular(factor, noise)
    return lambda points: (
        (evaluate_basis(points) * -EIGENVALUES / 2) @ weights / (evaluate_basis(points) @ weights)
    )


def write_report(path: str) -> None:
    import pandas as pd

    from baselines import reports

    data, axis = pd.read_csv(path, engine="pyarrow"), np.linspace(0, 1, 61)
    points = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1).reshape(-1, 2)
    draws = fit_coefficient(data[["x", "y"]].to_numpy(), data["u"].to_numpy())(points)
    mean, (low, high) = draws.mean(axis=1), np.quantile(draws, [0.025, 0.975], axis=1)
    figure, grid = reports.create_figure(1, 3)
    for axes, label, values in zip(grid, ("f", "width"), (mean, high - low), strict=False):
        figure.colorbar(axes.pcolormesh(axis, axis, values.reshape(61, 61).T), label=label)
        axes.set(xlabel="x", ylabel="y", aspect=1)
    grid[2].plot(axis, mean[30::61], label="f")
    grid[2].fill_between(axis, low[30::61], high[30::61], alpha=0.2)
    grid[2].legend()
    reports.save_report({"fit": {"points": [len(data)]}}, {"coefficient": figure})
    columns = {"x": points[:, 0], "y": points[:, 1], "f": mean, "lower": low, "upper": high}
    pd.DataFrame(columns).to_csv(reports.OUTPUT_DIRECTORY / "coefficient.csv", index=False)


if __name__ == "__main__":
    write_report(sys.argv[1])
