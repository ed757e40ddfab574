"""Recover a conductivity on a disc from noisy point values, with pointwise credible bands."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import pde_dci as dci
from pde_dci import benchmarks, fem, fields, parallel
from pde_dci._types import Array
from pde_dci.bayes.mcmc.chains import check_convergence
from pde_dci.benchmarks.pde.conductivity import (
    RADIUS,
    apply_link,
    build_laplacian_prior,
    evaluate_true_conductivity,
)
from pde_dci.cli import study
from pde_dci.cli.studies import parse_integer
from pde_dci.report import Check, Heatmap, Panel, Plot, Report, Series, Table

CREDIBLE_LEVEL = 0.95


def _build_stationary_prior(covariance: Any) -> fields.Series:
    mesh = fem.disc(24, RADIUS)
    return fields.karhunen_loeve(covariance, fem.domain(mesh), 100).times(fem.cutoff(mesh, 0.1))


PRIORS: dict[str, Callable[[], fields.Series]] = {
    "laplacian": build_laplacian_prior,
    "matern": lambda: _build_stationary_prior(fields.matern(0.25, 0.25, smoothness=3)),
    "squared-exponential": lambda: _build_stationary_prior(fields.squared_exponential(0.15, 0.25)),
    "truncated": build_laplacian_prior,
}


def recover_conductivity(
    prior: str,
    measurements: int,
    noise: float,
    draws: int,
    seed: int,
    output_directory: Path,
    chains: int = 4,
) -> Report:
    """Sample the posterior, and write the estimate and its band to `output_directory`."""
    series, notes = PRIORS[prior](), []
    posterior = benchmarks.conductivity(measurements, noise, seed, prior=series)
    if prior == "truncated":
        model = fields.Truncated(posterior.model, len(series))
        posterior = posterior.changed(model=model, prior=model.distribution)
    result = dci.sample(posterior, draws, seed, chains=chains)
    coefficients = result.thinned(4000)
    if prior == "truncated":
        coefficients, terms = model.coefficients(coefficients), model.terms(coefficients)
        notes.append(
            f"The series has {terms.mean():.1f} ± {terms.std():.1f} of {len(series)} terms."
        )

    field = fem.random_field(series, fem.disc(40, RADIUS), "F")
    nodes = field.function_space.tabulate_dof_coordinates()[:, :2]
    band = fem.credible_band(field, coefficients, apply_link, CREDIBLE_LEVEL)
    band["truth"] = field.copy()
    band["truth"].x.array[:] = evaluate_true_conductivity(*nodes.T)
    path = parallel.on_root(lambda: fem.write_fields(output_directory / "conductivity.pvd", band))

    # The nodes are uniformly distributed over an area of 1, so their means are integrals.
    estimate, lower, upper, true_values = (function.x.array for function in band.values())
    error, prior_error = (np.sqrt(np.mean((values - true_values) ** 2)) for values in (estimate, 1))
    record = {
        "error": error,
        "prior_error": prior_error,
        "band_width": np.mean(upper - lower),
        "covered": np.mean((lower <= true_values) & (true_values <= upper)),
        "solves": result.solves,
    }
    caption = (
        f"Errors of Φ(E[F]) in L², and the fraction of the disc where the {CREDIBLE_LEVEL:.0%} "
        "band contains the truth. Near the boundary the prior fixes f at 1, from which the truth "
        "differs by up to 0.012."
    )
    improvement = Check(
        "The data improve on the prior",
        error < prior_error,
        f"The error is {error:.3g}, against {prior_error:.3g}.",
    )
    return Report(
        "A conductivity from point measurements",
        [Table.from_records("recovery", "Recovery", [record], caption)],
        [
            _plot_fields(nodes, estimate, lower, upper, true_values),
            _plot_sections(series, coefficients),
        ],
        [improvement, *check_convergence(result)],
        [*notes, f"The estimate, its band and the truth are in {path}."],
    )


def _plot_fields(
    nodes: Array, estimate: Array, lower: Array, upper: Array, true_values: Array
) -> Plot:
    fields_by_title = {
        "Truth": true_values,
        "Estimate": estimate,
        "Lower band": lower,
        "Upper band": upper,
    }
    limits = lower.min(), max(upper.max(), true_values.max())
    panels = [
        Panel("x", "y", title=title, heatmap=Heatmap.from_points("f", nodes, f, limits=limits))
        for title, f in fields_by_title.items()
    ]
    return Plot("conductivity", "The conductivity", panels, columns=2)


def _plot_sections(series: fields.Series, coefficients: Array) -> Plot:
    distances, panels = np.linspace(-RADIUS, RADIUS, 101), []
    levels = [0.5 - CREDIBLE_LEVEL / 2, 0.5 + CREDIBLE_LEVEL / 2]
    for title, direction in (("x = y", [0.5**0.5] * 2), ("y = 0", [1, 0])):
        points = np.outer(distances, direction)
        values = series.values(coefficients, points)
        estimate, band = apply_link(values.mean(axis=0)), apply_link(np.quantile(values, levels, 0))
        curves = [
            Series(f"estimate, {CREDIBLE_LEVEL:.0%} band", distances, estimate, "line", band),
            Series("truth", distances, evaluate_true_conductivity(*points.T), "dashed"),
        ]
        panels.append(Panel("distance from the centre", "f", curves, title=f"Along {title}"))
    return Plot("sections", "Sections through the disc", panels)


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--prior", choices=PRIORS, default="laplacian", help="(laplacian)")
    add("--measurements", type=parse_integer, default=1000, help="points (1000)")
    add("--noise", type=float, default=0.001, help="standard deviation of the noise (0.001)")
    add("--draws", type=parse_integer, help="for each of 4 chains (600; truncated: 12000)")


def build_report(options: Namespace) -> Report:
    options.draws = options.draws or (12_000 if options.prior == "truncated" else 600)
    return recover_conductivity(
        options.prior, options.measurements, options.noise, options.draws, options.seed, options.out
    )


if __name__ == "__main__":
    study(build_report, __doc__, add_options)
