"""The coverage of credible intervals when a model's discrepancy is ignored, and when it is not."""

from argparse import ArgumentParser
from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares

from pde_dci import bayes, benchmarks, parallel
from pde_dci._types import Array
from pde_dci._validation import validate_integer
from pde_dci._weighted import compute_quantiles
from pde_dci.benchmarks.analytic.stuart_teckentrup import build_model
from pde_dci.cli import study
from pde_dci.report import Check, Panel, Plot, Report, Series, Table

_COARSE_CELLS, _FINE_CELLS, _NOISE_STD = 12, 128, 0.005
_SENSORS = np.linspace(0.1, 0.98, 20) ** 1.7  # Unequally spaced.
_DOMAIN = (np.arange(60) + 0.5) / 60
# (source of the model's error, correction)
_CASES = [
    ("coarse mesh", "ignored"),
    ("coarse mesh", "coarse-fine"),
    ("missing effect", "ignored"),
    ("missing effect", "process"),
    ("missing effect", "orthogonal"),
]


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--replicates", type=int, default=200, help="data sets (200)")


def measure_coverage(replicate_count: int, seed: int) -> Report:
    """Invert `replicate_count` data sets with a model that is misspecified in one of two ways."""
    validate_integer(replicate_count, "replicates", minimum=20, maximum=10**6)
    coarse_model = build_model(_COARSE_CELLS, _SENSORS)
    fine_model = build_model(_FINE_CELLS, _SENSORS)
    domain_model = build_model(_FINE_CELLS, _DOMAIN)
    template = benchmarks.stuart_teckentrup().changed(data=0 * _SENSORS, noise=_NOISE_STD)
    mesh_error = bayes.approximation_error(coarse_model, fine_model, template.prior, rng=seed)

    def run_replicate(index: int) -> Array:
        rng = np.random.default_rng([seed, 1, index])
        truth, effect = template.prior.sample(1, rng), _draw_missing_effect(rng)
        data = fine_model(truth) + template.noise.sample(1, rng)
        coarse = template.changed(model=coarse_model, data=data)
        incomplete = template.changed(model=fine_model, data=data + effect(_SENSORS))
        cases = [
            (coarse, bayes.Gaussian(0, 0)),
            (coarse, mesh_error),
            (incomplete, bayes.Gaussian(0, 0)),
            (incomplete, bayes.process_discrepancy(incomplete, _SENSORS)),
            (incomplete, bayes.orthogonal_discrepancy(incomplete, _SENSORS, _DOMAIN, domain_model)),
        ]
        pressure = domain_model(truth)[0] + effect(_DOMAIN)
        fit = least_squares(lambda u: domain_model(u)[0] - pressure, truth[0], bounds=(-1, 1))
        rows = []
        for posterior, discrepancy in cases:
            low, high = _compute_interval(posterior.changed(noise=posterior.noise + discrepancy))
            has_truth, has_fit = ((low <= u) & (u <= high) for u in (truth[0], fit.x))
            rows.append([has_truth, has_fit * (np.nan if posterior is coarse else 1), high - low])
        return np.mean(rows, axis=2)

    results = parallel.ordered_map(run_replicate, range(replicate_count), label="Data sets")
    return _report_coverage(np.mean(results, axis=0), replicate_count)


def _draw_missing_effect(rng: np.random.Generator) -> Callable[[Array], Array]:
    """A smooth term of about 0.3% of the maximum pressure, which the model omits."""
    wavenumbers = np.arange(1, 9)
    phases = rng.uniform(0, 2 * np.pi, 8)
    amplitudes = 0.04 * rng.random(8) / (1 + (wavenumbers / 3) ** 3)
    return lambda x: np.cos(np.pi * np.outer(x, wavenumbers) + phases) @ amplitudes


def _compute_interval(posterior: bayes.Posterior) -> Array:
    """The central 95%, (2, d), by importance sampling from a widened Laplace approximation."""
    fit = bayes.laplace(posterior, start=np.zeros(posterior.dimension))
    normal = np.random.default_rng(0).standard_normal((2000, posterior.dimension))
    z = fit.shape.mean + 2 * fit.shape.apply_sqrt(normal)
    points = posterior.whitening.to_parameters(z)
    log_weights = posterior.log_likelihood(points) + (normal**2 - z**2).sum(axis=1) / 2
    return compute_quantiles(points, np.exp(log_weights - log_weights.max()), [0.025, 0.975])


def _report_coverage(means: Array, replicate_count: int) -> Report:
    """`means` is (cases, 3): the coverage of the truth, that of the best fit, and the width."""
    truth, best_fit, widths = means.T
    title = "Coverage of 95% intervals"
    caption = (
        f"Over {replicate_count} data sets and two parameters. The truth generated the data. The "
        "best fit minimises the model's L² distance from the true pressure on the domain."
    )
    rows = [[*case, *values] for case, values in zip(_CASES, means, strict=True)]
    columns = ["fault", "remedy", "truth", "best_fit", "width"]
    corrections = [correction for _, correction in _CASES]
    panels = [
        Panel(
            "",
            label,
            [Series("", corrections[cases], values[cases], "bars")],
            title=error_source,
            y_limits=(0, 1),
        )
        for error_source, cases, label, values in [
            ("coarse mesh", slice(2), "coverage of the truth", truth),
            ("missing effect", slice(2, 5), "coverage of the truth", truth),
            ("missing effect", slice(2, 5), "coverage of the best fit", best_fit),
        ]
    ]
    threshold = 0.95 - 3 * np.sqrt(0.95 * 0.05 / replicate_count)
    uncorrected = max(truth[0], truth[2])
    checks = [
        Check("Ignoring the discrepancy undercovers", uncorrected < 0.5, f"{uncorrected:.0%}."),
        Check("The coarse-fine error restores coverage", truth[1] > threshold, f"{truth[1]:.0%}."),
        Check("A process restores coverage", truth[3] > threshold, f"{truth[3]:.0%}."),
        Check(
            "An orthogonal process covers the best fit with narrower intervals",
            best_fit[4] > threshold and widths[4] < widths[3],
            f"{best_fit[4]:.0%}, at {widths[4] / widths[3]:.0%} of the other process's width.",
        ),
    ]
    table = Table("coverage", title, columns, rows, caption)
    return Report("Model discrepancy", [table], [Plot("coverage", title, panels)], checks)


if __name__ == "__main__":
    study(lambda options: measure_coverage(options.replicates, options.seed), __doc__, add_options)
