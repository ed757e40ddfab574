"""The report of a recovered coefficient: plots, a CSV table and checks."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from pde_dci._types import Array, Mask, Seed
from pde_dci._validation import validate_names
from pde_dci.linear.box import Box
from pde_dci.linear.equation import Known, values_of
from pde_dci.linear.result import Fit
from pde_dci.report import Attachment, Check, Heatmap, Panel, Plot, Report, Series, Table

_NODES_PER_AXIS = {1: 401, 2: 61, 3: 21}


def report(
    fit: Fit,
    level: float = 0.95,
    *,
    truth: Known | None = None,
    names: Sequence[str] | None = None,
    rng: Seed = 0,
) -> Report:
    """Plot f with its band, and attach both on a grid as coefficient.csv.

    Args:
        fit: The posterior.
        level: The probability of the pointwise band.
        truth: A reference f to compare with: a number, or a function of (n, d) points.
        names: The names of the coordinates.
        rng: The seed of the draws for the band.

    Returns:
        A report that fails if the data contradict the model or f is determined nowhere.

    Raises:
        ValueError: If `level`, `truth` or `names` is invalid.
    """
    box = fit.box
    names = validate_names(names, box.dimension, "x")
    shape = [_NODES_PER_AXIS[box.dimension]] * box.dimension
    points = box.grid([np.linspace(0, 1, size) for size in shape])
    is_determined = fit.determined(points)
    mean, lower, upper = curves = np.full((3, len(points)), np.nan)
    mean[is_determined] = fit.mean(points[is_determined])
    curves[1:, is_determined] = fit.band(points[is_determined], level, rng=rng)
    columns = {"f": mean, "lower": lower, "upper": upper, "determined": is_determined.astype(int)}
    columns["u"] = fit.mean(points, of="u")

    summary = {"noise": fit.noise, "misfit": fit.misfit, "smoothness": fit.smoothness}
    summary["scale"] = fit.scale
    if fit.length is not None:
        summary |= zip([f"length along {name}" for name in names], fit.length, strict=True)
    summary |= {"modes": fit.modes, "batches": fit.batches}
    summary["share determined"] = is_determined.mean()
    if truth is not None and is_determined.any():
        columns["truth"] = expected = values_of(truth, points, "truth")
        is_covered = (lower <= expected) & (expected <= upper)
        summary["error"] = np.sqrt(np.mean((mean - expected)[is_determined] ** 2))
        summary["share of truth in band"] = is_covered[is_determined].mean()

    residuals = " ".join(fit.doubts) or f"The residuals are {fit.misfit:.3g} times the noise."
    grids = {name: values.reshape(shape) for name, values in columns.items()}
    axes = list(map(np.linspace, box.low, box.high, shape, strict=True))
    write_table = partial(_write_table, [*names, *columns], [*points.T, *columns.values()])
    return Report(
        f"The coefficient f: {type(fit.solution.equation).__name__}",
        [Table("fit", "The fit", ["quantity", "value"], list(summary.items()))],
        [_plot_coefficient(axes, names, grids, f"{100 * level:g}% band")],
        [
            Check("The model explains the data", not fit.doubts, residuals),
            _check_determined(fit, points, is_determined),
        ],
        attachments=[Attachment("coefficient.csv", "f and its band", write_table)],
    )


def _check_determined(fit: Fit, points: Array, is_determined: Mask) -> Check:
    detail = f"f is determined throughout {fit.box}."
    if len(undetermined := points[~is_determined]):
        detail = (
            f"f is not determined on {100 * len(undetermined) / len(points):.3g}% of the domain, "
            f"within {Box(undetermined.min(axis=0), undetermined.max(axis=0))}: "
            f"{fit.solution.equation.obstacle}. Its values there are omitted."
        )
    return Check("f is determined", not len(undetermined), detail, required=not is_determined.any())


def _plot_coefficient(
    axes: list[Array], names: Sequence[str], grids: dict[str, Array], band_label: str
) -> Plot:
    """A line through the centre of the domain and, in 2-D or 3-D, a plane through it."""

    def extract_section(dimension: int) -> tuple[dict[str, Array], str]:
        index = (slice(None),) * dimension + tuple(len(axis) // 2 for axis in axes[dimension:])
        fixed_axes = zip(names[dimension:], axes[dimension:], strict=True)
        title = ", ".join(f"{name} = {axis[len(axis) // 2]:g}" for name, axis in fixed_axes)
        return {name: grid[index] for name, grid in grids.items()}, title

    line, title = extract_section(1)
    series = [
        Series(f"f, {band_label}", axes[0], line["f"], "line", (line["lower"], line["upper"]))
    ]
    if "truth" in line:
        series.append(Series("truth", axes[0], line["truth"], "dashed"))
    panels = [Panel(names[0], "f", series, title=title)]
    if len(axes) > 1:
        (plane, title), (x, y) = extract_section(2), axes[:2]
        fields = {name: plane[name] for name in ("f", "truth") if name in plane}
        values = np.array(list(fields.values()))
        limits = (np.nanmin(values), np.nanmax(values)) if np.isfinite(values).any() else None
        heatmaps = [Heatmap(name, x, y, field, limits) for name, field in fields.items()]
        heatmaps.append(
            Heatmap(f"width of the {band_label}", x, y, plane["upper"] - plane["lower"])
        )
        panels[:0] = [Panel(names[0], names[1], title=title, heatmap=item) for item in heatmaps]
    title = f"The recovered coefficient, with its pointwise {band_label}"
    return Plot("coefficient", title, panels, columns=2 if len(panels) == 4 else None)


def _write_table(names: list[str], columns: list[Array], path: Path) -> None:
    # Deferred for start-up time: only saving a report needs the table writers.
    from pde_dci.io.names import make_unique_names
    from pde_dci.io.tables.writing import write_csv

    write_csv(path, make_unique_names(names), columns)
