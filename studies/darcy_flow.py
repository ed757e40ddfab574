"""Darcy flow with 100 parameters: convergence over meshes, and the modes that the data update."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

import numpy as np

import pde_dci as dci
from pde_dci._types import Array
from pde_dci._validation import validate_integer
from pde_dci.benchmarks.pde.darcy import SENSORS, darcy, expand_log_permeability
from pde_dci.cli import study
from pde_dci.cli.studies import parse_integer
from pde_dci.convergence.errors import compute_norm, compute_total_variation
from pde_dci.convergence.rates import fit_rate
from pde_dci.report import Check, Heatmap, Panel, Plot, Report, Series, Table

_ERROR_COLUMNS = ("map_error", "pushforward_error", "updated_tv")
_ORDER_THRESHOLD = 1.5


def compare_meshes(cells: Sequence[int], sample_count: int, seed: int) -> Report:
    """Measure each mesh's map, push-forward and update against the finest, on one set of runs."""
    cells = sorted(set(cells))
    validate_integer(len(cells), "The number of meshes", minimum=3, maximum=20)
    problems = [darcy(cell_count) for cell_count in cells]
    runs = [dci.run(problem.model, problem.initial, sample_count, rng=seed) for problem in problems]
    observed, finest_outputs = problems[0].observed, runs[-1].outputs

    # The KDE is a smooth function of the outputs, so the differences are those of the maps alone.
    densities = [dci.KDE(mesh_runs.outputs) for mesh_runs in runs]
    predicted = [kde.pdf(mesh_runs.outputs) for kde, mesh_runs in zip(densities, runs, strict=True)]
    ratios = [observed.pdf(r.outputs[:, 0]) / p for r, p in zip(runs, predicted, strict=True)]
    errors = [
        [
            compute_norm(r.outputs - finest_outputs, 2),
            compute_norm(p - predicted[-1], 2),
            compute_total_variation(w, ratios[-1]),
        ]
        for r, p, w in zip(runs[:-1], predicted, ratios, strict=False)
    ]
    sizes, columns = [1 / cell_count for cell_count in cells], np.transpose(errors)
    orders = [fit_rate(sizes, [*column, None], against_finest=True) or 0 for column in columns]
    results = [dci.update(mesh_runs, observed) for mesh_runs in runs]
    rows = [
        [cell_count, *error, result.mean_ratio, result.ess]
        for cell_count, error, result in zip(cells, [*errors, [np.nan] * 3], results, strict=True)
    ]

    q = np.linspace(0.55, 0.8, 200)
    # Each mesh's weights are applied to the outputs of the finest mesh.
    sort_indices, cdf_points = np.argsort(finest_outputs[:, 0]), np.linspace(0.66, 0.74, 200)
    predicted_curves, updated_curves = [], []
    for cell_count, density, result in zip(cells, densities, results, strict=True):
        predicted_curves.append(Series(f"h = 1/{cell_count}", q, density.pdf(q), "line"))
        cdf = np.interp(
            cdf_points, finest_outputs[sort_indices, 0], np.cumsum(result.weights[sort_indices])
        )
        updated_curves.append(Series(f"h = 1/{cell_count}", cdf_points, cdf, "line"))
    updated_curves.append(Series("observed", cdf_points, observed.cdf(cdf_points), "dashed"))
    curves = [
        Series(name, sizes[:-1], row) for name, row in zip(_ERROR_COLUMNS, columns, strict=True)
    ]
    panels = [
        Panel("q", "density", predicted_curves, title="Push-forward of the initial"),
        Panel(
            "q on the finest mesh",
            "probability",
            updated_curves,
            title="Push-forward of the update",
        ),
        Panel("mesh size h", "distance from the finest", curves, "log", "log", title="Errors"),
    ]
    caption = (
        "Distances from the finest mesh, with the Scott KDE: in L²(Λ), and in total variation for "
        "the update. The last two columns describe the default update."
    )
    names = ["cells", *_ERROR_COLUMNS, "mean_ratio", "ess"]
    return Report(
        "Darcy flow with 100 parameters",
        [
            Table("convergence", "Convergence", names, rows, caption),
            Table(
                "orders", "Fitted orders in h; bilinear elements give 2", _ERROR_COLUMNS, [orders]
            ),
        ],
        [Plot("convergence", "Convergence over meshes", panels)],
        [
            Check(
                f"Order of {name}",
                order > _ORDER_THRESHOLD,
                f"{order:.2f}; above {_ORDER_THRESHOLD} passes.",
            )
            for name, order in zip(_ERROR_COLUMNS, orders, strict=True)
        ],
        [f"The 100 modes retain {expand_log_permeability().kept:.1%} of the variance of ln K."],
    )


def rank_updated_modes(cells: int, sample_count: int, seed: int) -> Report:
    """Compare each mode's updated mean and standard deviation with the initial 0 and 1."""
    problem = darcy(cells)
    result = dci.update(
        dci.run(problem.model, problem.initial, sample_count, rng=seed), problem.observed
    )
    mean, std = result.mean(), result.std()
    # The KL divergence of a normal distribution with these moments from the standard one.
    divergences = (mean.value**2 + std.value**2 - 1) / 2 - np.log(std.value)
    sensitivities = problem.model.jacobian(np.zeros(100))[0, 0]  # type: ignore[attr-defined]
    top_indices = np.argsort(-divergences)[:8]
    columns = {
        "mode": np.arange(1, 101),
        "mean": mean.value,
        "mean_standard_error": mean.standard_error,
        "std": std.value,
        "divergence": divergences,
        "sensitivity": sensitivities,
    }
    rows = [[values[j] for values in columns.values()] for j in top_indices]
    caption = f"From {sample_count:,} runs at h = 1/{cells}. The sensitivity is ∂q/∂mode at K = 1."

    moment_panels = []
    for name, estimate, initial in (("mean", mean, 0), ("standard deviation", std, 1)):
        band = initial + 2 * np.outer([-1, 1], estimate.standard_error)
        curves = [
            Series("initial ± 2 standard errors", columns["mode"], [initial] * 100, "line", band),
            Series("updated", columns["mode"], estimate.value, "points"),
        ]
        moment_panels.append(Panel("mode", name, curves))
    mode_panels = [_plot_field(f"Mode {j + 1}", np.eye(100)[j]) for j in top_indices[:3]]
    return Report(
        "The modes that the data update",
        [Table("modes", "The modes with the largest divergence", list(columns), rows, caption)],
        [
            Plot("modes", "Each mode after the update", moment_panels),
            Plot(
                "fields", "ln K", [*mode_panels, _plot_field("Updated mean", mean.value)], columns=2
            ),
        ],
    )


def _plot_field(title: str, parameters: Array) -> Panel:
    axis = np.linspace(0, 1, 60)
    points = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1).reshape(-1, 2)
    values = expand_log_permeability().values(parameters, points)
    sensor = Series("sensor", *np.transpose(SENSORS[:1]))
    heatmap = Heatmap("ln K", axis, axis, values.reshape(60, 60))
    return Panel("x", "y", [sensor], title=title, heatmap=heatmap)


def add_options(parser: ArgumentParser) -> None:
    add, cells = parser.add_argument, [10, 20, 40, 80, 160]
    add("--cells", type=int, nargs="+", default=cells, help=f"1/h ({cells})")
    add("--samples", type=parse_integer, default=1000, help="runs per mesh (1000)")
    add("--mode-samples", type=parse_integer, default=20_000, help="runs on mesh 2 (20000)")


def build_report(options: Namespace) -> Report:
    report = compare_meshes(options.cells, options.samples, options.seed)
    return report + rank_updated_modes(sorted(options.cells)[1], options.mode_samples, options.seed)


if __name__ == "__main__":
    study(build_report, __doc__, add_options)
