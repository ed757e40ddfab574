"""The model and the distributions that most jobs share: skewed, bounded and heavy-tailed."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv
from scipy import stats

import pde_dci as dci

INITIAL = [stats.lognorm(0.4), stats.beta(2, 5), stats.gamma(4), stats.triang(0.3), stats.t(30)]
NARROW = [stats.truncnorm(-2, 2, f.median(), f.std() / 2) for f in INITIAL]


def evaluate_model(x: np.ndarray) -> np.ndarray:
    a, b, c, d, e = x.T
    return np.column_stack([np.sqrt(abs(c)) / a, a * np.exp(b) + d, np.tanh(e / 3) + b * d])


def make_weighted_runs(run_count: int, output_count: int) -> tuple[dci.Runs, np.ndarray]:
    """Weighted runs, and 500 measurements of a narrower population."""
    runs = dci.run(lambda x: evaluate_model(x)[:, :output_count], INITIAL, run_count, rng=1)
    weighted = dci.Runs(runs.parameters, runs.outputs, weights=1 + runs.parameters[:, 3])
    return weighted, dci.run(evaluate_model, NARROW, 500, rng=2).outputs[:, :output_count]


def compute_kolmogorov_distance(
    outputs: np.ndarray, weights: np.ndarray, expected: np.ndarray
) -> float:
    """The largest Kolmogorov distance between a weighted output and its column of `expected`."""
    distances = []
    for column, expected_column in zip(outputs.T, expected.T, strict=True):
        levels = np.linspace(0.005, 0.995, 199)
        bins = np.searchsorted(np.quantile(expected_column, levels), column)
        cdf = np.bincount(bins, weights, 200).cumsum()[:-1] / weights.sum()
        distances.append(abs(cdf - levels).max())
    return max(distances)


def make_columns(run_count: int) -> dict[str, np.ndarray]:
    """The columns of a file of runs: five parameters, the output `q` and the weight `share`."""
    runs = make_weighted_runs(run_count, 1)[0]
    columns = [*runs.parameters.T, runs.outputs[:, 0], np.array(runs.weights)]
    return dict(zip([*"abcde", "q", "share"], columns, strict=True))


def write_columns(path: str | Path, columns: dict[str, np.ndarray]) -> None:
    csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_header="none"))
