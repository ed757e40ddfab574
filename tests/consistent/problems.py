"""Inverse problems whose exact update is known, and the error of an estimate of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import stats

import pde_dci as dci
from pde_dci._types import Array
from pde_dci.distributions import DistributionLike

type Sampler = Callable[[np.random.Generator, int], Sequence[Array] | Array]
type ColumnMap = Callable[..., Sequence[Array]]

_LEVELS = np.linspace(0.01, 0.99, 99)


def load_baseline_errors() -> dict[str, dict[str, list[float]]]:
    """Return the errors of commit f77d5e1 for seeds 0 to 19, by kind of observation and by case.

    NaN marks a seed that it rejected.
    """
    errors: dict[str, dict[str, list[float]]] = {"density": {}, "measurements": {}}
    for line in Path(__file__).with_name("baseline_errors.csv").read_text("utf-8").splitlines():
        kind, name, *values = line.split(",")
        errors[kind][name] = list(map(float, values))
    return errors


@dataclass(frozen=True)
class InvertibleProblem:
    """Outputs that are a bijection of independent parameters. It is its own observed density.

    Attributes:
        draw_initial: Draws the parameters, as one array each.
        updated: The exact updated marginal of each parameter.
        log_jacobian: ln |det| of `inverse`, as a function of the outputs.
    """

    draw_initial: Sampler
    updated: Sequence[DistributionLike]
    forward: ColumnMap = lambda *parameters: parameters
    inverse: ColumnMap | None = lambda *outputs: outputs
    log_jacobian: Callable[..., Array | float] = lambda *outputs: 0.0

    @property
    def observed(self) -> DistributionLike:
        """The observed distribution, which can be sampled; None if there is no `inverse`."""
        if self.inverse is None:
            return None
        is_identity = self.forward is InvertibleProblem.forward
        return self.updated if is_identity else _SampledDensity(self.logpdf, self.draw_measurements)

    def draw_runs(self, run_count: int, seed: int) -> dci.Runs:
        parameters = self.draw_initial(np.random.default_rng(seed), run_count)
        return dci.Runs(np.transpose(parameters), np.transpose(self.forward(*parameters)))

    def draw_updated(self, sample_count: int, seed: int) -> Array:
        return dci.Independent(*self.updated).sample(sample_count, seed)

    def draw_measurements(self, sample_count: int, seed: int) -> Array:
        return np.transpose(self.forward(*self.draw_updated(sample_count, seed).T))

    def logpdf(self, outputs: Array) -> Array:
        with np.errstate(all="ignore"):
            parameters = np.transpose(self.inverse(*outputs.T))
            return dci.Independent(*self.updated).logpdf(parameters) + self.log_jacobian(*outputs.T)

    def compute_distance(self, runs: dci.Runs, weights: Array) -> float:
        """The largest Kolmogorov distance of a weighted parameter from its exact update."""
        distances = []
        for values, marginal in zip(runs.parameters.T, self.updated, strict=True):
            order = np.argsort(values)
            excess = np.cumsum(weights[order]) - marginal.cdf(values[order])
            distances += [excess.max(), (weights[order] - excess).max()]
        return float(max(distances))


@dataclass(frozen=True)
class RatioProblem:
    """Any model of standard normal parameters, with its exact ratio as a function of the outputs.

    Attributes:
        observed: The observed distribution, if it has a density in closed form.
    """

    parameter_count: int
    forward: ColumnMap
    log_ratio: Callable[..., Array]
    observed: DistributionLike = None

    def draw_runs(self, run_count: int, seed: int) -> dci.Runs:
        parameters = np.random.default_rng(seed).normal(size=(run_count, self.parameter_count))
        return dci.Runs(parameters, np.transpose(self.forward(*parameters.T)))

    def draw_updated(self, sample_count: int, seed: int) -> Array:
        parameters, probabilities = self._pool
        return np.random.default_rng(seed).choice(parameters, sample_count, p=probabilities)

    def draw_measurements(self, sample_count: int, seed: int) -> Array:
        return np.transpose(self.forward(*self.draw_updated(sample_count, seed).T))

    @cached_property
    def _pool(self) -> tuple[Array, Array]:
        runs = self.draw_runs(min(400_000, 10**7 // self.parameter_count), seed=12_345)
        ratios = np.exp(self.log_ratio(*runs.outputs.T))
        return runs.parameters, ratios / ratios.sum()


@dataclass(frozen=True)
class _SampledDensity:
    logpdf: Callable[[Array], Array]
    sample: Callable[[int, int], Array]


@dataclass(frozen=True)
class Case:
    """A problem with its sample sizes, and one more parameter that no output depends on.

    Attributes:
        is_weighted: Whether the runs are retained at uneven rates, with weights that undo them.
    """

    problem: InvertibleProblem | RatioProblem
    run_count: int
    measurement_count: int
    is_weighted: bool = False

    def draw_runs(self, seed: int) -> dci.Runs:
        runs = self.problem.draw_runs(self.run_count * (2 if self.is_weighted else 1), seed)
        generator = np.random.default_rng([seed, 1])
        parameters = np.column_stack([runs.parameters, generator.normal(size=len(runs))])
        if not self.is_weighted:
            return dci.Runs(parameters, runs.outputs)
        rates = 0.1 + 0.8 * stats.rankdata(parameters[:, 0] + parameters[:, -1]) / len(runs)
        is_retained = generator.random(len(runs)) < rates
        return dci.Runs(
            parameters[is_retained], runs.outputs[is_retained], weights=1 / rates[is_retained]
        )

    def draw_measurements(self, seed: int) -> Array:
        return self.problem.draw_measurements(self.measurement_count, 1000 + seed)

    def measure_error(self, kind: str, seed: int) -> float:
        """Update with the observed "density" or with "measurements", and return the error."""
        runs = self.draw_runs(seed)
        observed = self.problem.observed if kind == "density" else self.draw_measurements(seed)
        return self.compute_error(runs, dci.update(runs, observed).weights)

    def compute_error(self, runs: dci.Runs, weights: Array) -> float:
        """The largest Kolmogorov distance from the exact update, over projections of parameters."""
        directions, quantiles = self._reference
        distances = []
        for values, edges in zip((runs.parameters @ directions).T, quantiles.T, strict=True):
            masses = np.bincount(np.searchsorted(edges, values), weights, len(edges) + 1)
            distances.append(np.abs(np.cumsum(masses)[:-1] - _LEVELS).max())
        return float(max(distances))

    @cached_property
    def _reference(self) -> tuple[Array, Array]:
        """Up to seven axes, their sum and two random directions; and the exact quantiles."""
        generator = np.random.default_rng(0)
        sample = self.problem.draw_updated(200_000, seed=54_321)
        sample = np.column_stack([sample, generator.normal(size=len(sample))])
        dimension = sample.shape[1]
        axes = np.eye(dimension)[:, -7:]
        directions = np.column_stack(
            [axes, np.ones(dimension), generator.normal(size=(dimension, 2))]
        )
        directions /= stats.iqr(sample[:5000], axis=0)[:, None]
        return directions, np.quantile(sample @ directions, _LEVELS, axis=0)
