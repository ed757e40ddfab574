"""The linear method's contraction rates and coverage, compared with its theory.

The theory is that of van der Vaart, Koers and Szabo, "Linear methods for nonlinear inverse
problems" (talk, 2024).
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from experiments.linear_truths import (
    NOISE,
    Truth,
    build_regression_truth,
    build_schrodinger_truth,
    plot_with_truth,
    score_fit,
)
from pde_dci import linear, parallel
from pde_dci._types import Array, Seed
from pde_dci._validation import validate_integer
from pde_dci.convergence.rates import fit_rate
from pde_dci.linear.priors import Prior
from pde_dci.report import Check, Panel, Plot, Report, Series, Table

_WHITE, _DIRECT = "Schrödinger, white noise", "direct regression"
_SIZES = {_WHITE: 10.0 ** np.arange(7, 15), _DIRECT: 1000 * 4.0 ** np.arange(5)}
_COVERAGE_SIZES = {_WHITE: 1e8, _DIRECT: 1000}
_ENLARGEMENT = 1.5  # With a learned prior, the theory covers only enlarged balls.


@dataclass(frozen=True)
class Case:
    """A prior and a truth, with the theory's rate and coverage, or None where it has none."""

    model: str
    label: str
    truth: Truth
    options: dict[str, Any]
    rate: float | None
    covers: bool | None

    @property
    def sizes(self) -> Array:
        """A Brownian motion prior needs many modes, but attains its rate at smaller sizes."""
        is_brownian = self.label.endswith("Brownian motion")
        return _SIZES[self.model] ** (0.8 if is_brownian else 1)

    def fit_simulated_data(self, n: float, rng: np.random.Generator) -> linear.Fit:
        equation = self.truth.equation
        # Some priors are misspecified on purpose.
        with warnings.catch_warnings(action="ignore", category=linear.RecoveryWarning):
            if self.model == _DIRECT:
                x, y = self.truth.simulate_measurements(int(n), rng)
                return linear.fit(equation, x, y, NOISE, **self.options)
            data = self.truth.simulate_white_noise(n, max(48, int(n ** (1 / 6))), rng)
            return linear.fit_white_noise(equation, data, n**-0.5, **self.options)


def build_cases() -> list[Case]:
    def build_series_case(
        label: str, alpha: float | str, rate: float | None, covers: bool | None
    ) -> Case:
        options = {"smoothness": alpha, "prior": linear.SingularSeries(scale=1.0)}
        return Case(
            _WHITE,
            label,
            build_schrodinger_truth(1.0, has_gaps=rate is None),
            options,
            rate,
            covers,
        )

    def build_direct_case(label: str, prior: Prior, rate: float, covers: bool | None) -> Case:
        return Case(_DIRECT, label, build_regression_truth(1.5), {"prior": prior}, rate, covers)

    def build_brownian_prior(times: int) -> linear.IntegratedBrownian:
        # Its weights are then i^-(times + 1). With times=0 it is scaled down, to need fewer modes.
        return linear.IntegratedBrownian(times, scale=np.pi ** (times + 1) if times else 0.3)

    # The rates are min(α, β) / (2α + 2p + 1), where p is 2 for Schrödinger and 0 for regression.
    return [
        build_series_case("too rough, α = 0.5", 0.5, 0.5 / 6, True),
        build_series_case("matched, α = 1", 1.0, 1 / 7, True),
        build_series_case("too smooth, α = 3", 3.0, 1 / 11, False),
        build_series_case("empirical Bayes", "empirical", 1 / 7, True),
        build_series_case("hierarchical Bayes", "hierarchical", 1 / 7, True),
        build_series_case("inconvenient truth", "empirical", None, False),
        build_direct_case("too rough: Brownian motion", build_brownian_prior(0), 0.5 / 2, True),
        build_direct_case("matched: integrated once", build_brownian_prior(1), 1.5 / 4, True),
        build_direct_case("too smooth: integrated twice", build_brownian_prior(2), 1.5 / 6, False),
        build_direct_case(
            "squared exponential, learned", linear.SquaredExponential(), 1.5 / 4, None
        ),
        build_direct_case("Matérn, learned (default)", linear.Matern(), 1.5 / 4, True),
    ]


def measure_contraction(
    cases: Sequence[Case], replicates: int = 6, rng: Seed = 0, comm: parallel.Comm = None
) -> Report:
    """Fit the rate at which the posterior's root mean square distance from the truth falls."""
    seed = parallel.shared_seed(rng, comm)
    replicates = validate_integer(replicates, "replicates", maximum=10**5)
    cases = [case for case in cases if case.rate]
    points = linear.Box.of([(0, 1)]).centres([512])

    def compute_squared_distance(task: tuple[Case, float, int]) -> float:
        case, n, replicate = task
        generator = np.random.default_rng([seed, int(n), replicate])
        return np.mean(
            (
                case.fit_simulated_data(n, generator).draws(points, 20, generator)
                - case.truth.f(points)
            )
            ** 2
        )

    tasks = [(c, n, r) for c in cases for n, r in product(c.sizes, range(replicates))]
    squares = iter(
        np.reshape(
            parallel.ordered_map(compute_squared_distance, tasks, comm, "Fits"), (-1, replicates)
        )
    )
    rows, checks = [], []
    curves: dict[str, list[Series]] = {model: [] for model in _SIZES}
    for case in cases:
        sizes = case.sizes
        distances = [np.sqrt(next(squares).mean()) for _ in sizes]
        rate = fit_rate(list(sizes), distances)
        assert rate is not None and case.rate
        rows.append([case.model, case.label, rate, case.rate])
        curves[case.model].append(Series(case.label, sizes, distances))
        detail = f"n^-{rate:.3f}, for the theory's n^-{case.rate:.3f}"
        checks.append(Check(f"{case.model}: {case.label}", abs(rate / case.rate - 1) < 0.2, detail))
    panels = [
        Panel("n", "distance from f", series, "log", "log", name) for name, series in curves.items()
    ]
    return Report(
        "Contraction of the linear method's posterior",
        [Table("rates", "Rates", ["model", "prior", "fitted", "theory"], rows)],
        [Plot("contraction", "The posterior's distance from the truth", panels)],
        checks,
        ["The truth has smoothness 1 for Schrödinger, and 1.5 for regression."],
        seed=seed,
    )


def measure_coverage(
    cases: Sequence[Case], replicates: int = 200, rng: Seed = 0, comm: parallel.Comm = None
) -> Report:
    """Count how often 95% credible balls and pointwise bands cover the truth."""
    seed = parallel.shared_seed(rng, comm)
    replicates = validate_integer(replicates, "replicates", maximum=10**5)

    def score_replicate(task: tuple[Case, int]) -> Array:
        case, generator = task[0], np.random.default_rng([seed, task[1]])
        scores = score_fit(
            case.fit_simulated_data(_COVERAGE_SIZES[case.model], generator), case.truth.f, generator
        )
        return np.append(scores, scores[0] <= _ENLARGEMENT * scores[1])

    results = parallel.ordered_map(
        score_replicate, list(product(cases, range(replicates))), comm, "Fits"
    )
    means = np.reshape(results, (len(cases), replicates, -1)).mean(axis=1)
    rows, checks, panels = [], [], []
    for case, (error, radius, balls, bands, enlarged) in zip(cases, means, strict=True):
        rows.append([case.model, case.label, error, radius, balls, bands, enlarged])
        if case.covers is not None:
            name = f"{case.model}: {case.label} {'covers' if case.covers else 'fails to cover'}"
            is_learned = not case.label.startswith(("too", "matched"))
            fraction, kind = (
                (enlarged, f"balls enlarged {_ENLARGEMENT}x") if is_learned else (balls, "balls")
            )
            matches_theory = fraction > 0.85 if case.covers else fraction < 0.5
            checks.append(
                Check(
                    name, matches_theory, f"{fraction:.1%} of {replicates} {kind} cover the truth"
                )
            )
        fit = case.fit_simulated_data(_COVERAGE_SIZES[case.model], np.random.default_rng(seed))
        x = 0.5 + np.linspace(-1, 1, 300)[:, None] * (0.1 if case.model == _DIRECT else 0.5)
        curves = plot_with_truth(fit, case.truth.f, x)
        panels.append(Panel("x", "f", curves, title=case.label))
    columns = ["model", "prior", "error", "radius", "ball_coverage", "band_coverage", "enlarged"]
    caption = f"The truth is orange. The top two rows are {_WHITE}; the rest are {_DIRECT}."
    return Report(
        "Coverage of the linear method's credible sets",
        [Table("coverage", f"Means of {replicates} replicates", columns, rows)],
        [Plot("bands", "One replicate's 95% bands", panels, caption, columns=3)],
        checks,
        seed=seed,
    )
