"""Every table and figure of Butler, Wildey and Zhang (2022). docs/lp-paper.md has the method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from experiments.lp_published import PUBLISHED
from pde_dci import KDE, Model, Problem, benchmarks, converge, parallel
from pde_dci._types import Array
from pde_dci.report import Check, Panel, Plot, Report, Series, Table
from pde_dci.surrogates import sequence

_LEGACY_SEED = 123456
_SIZES = {"1E3": 10**3, "1E4": 10**4, "1E5": 10**5}
_CASES = ("I", "II", "III")


@dataclass(frozen=True)
class _Example:
    name: str
    problem: Problem
    maps: Mapping[int, Model]
    sample_parameters: Callable[[int], Array]
    grid: Array  # The points over which the paper maximises B and L.


def reproduce_paper(seed: int = 0) -> Report:
    """Compute every table and figure, and compare each value with the published one.

    The samples are the paper's, so `seed` changes only the points of the L^r(D) integrals.
    """
    quintic, decay, diffusion = benchmarks.quintic(), benchmarks.decay(), benchmarks.diffusion()
    assert quintic.approximations and decay.approximations
    chaos = sequence("chaos", diffusion.model, diffusion.initial, range(1, 6), points=20)
    spline = _Example(
        "quintic", quintic, quintic.approximations(), _sample_uniform, np.linspace(-1, 1, 100)
    )
    ode = _Example(
        "decay", decay, decay.approximations(), _sample_uniform, np.linspace(-1, 3, 1000)
    )
    pde = _Example("diffusion", diffusion, chaos, _sample_normal, np.linspace(-1, 1, 1000))
    cases = {case: benchmarks.quintic(case) for case in _CASES}
    tasks: list[Callable[[], Report]] = [
        partial(_tabulate_constants, spline, 1),
        partial(_tabulate_mean_ratios, spline, 3, "case", cases),
        partial(_tabulate_constants, ode, 4),
        partial(_tabulate_mean_ratios, ode, 6, "n", {"E[r]": decay}),
        partial(_tabulate_constants, pde, 7),
        partial(_plot_quintic_densities, spline, cases),
        partial(_measure_convergence, spline, seed, None, None),
        partial(_measure_convergence, ode, seed, 2, np.exp([-0.5, 0.5])),
        partial(_measure_convergence, pde, seed, 4, np.array([-1.0, 1.0])),
    ]
    reports = parallel.ordered_map(lambda task: task(), tasks, label="Densities")
    computed = sum(reports, Report(""))
    comparison, agreement = _compare_with_published(computed)
    summary = Report(
        "Lᵖ convergence of approximate maps and probability densities",
        checks=[agreement],
        notes=[
            "The tables and figures of Butler, Wildey and Zhang (2022), recomputed. Where "
            "the authors' scripts depart from their text, the figures follow the text.",
            "The quintic's singularity and its case III violate the assumptions by design.",
        ],
        settings={"legacy_seed": _LEGACY_SEED},
    )
    return summary + computed + Report("", [comparison])


def _sample_uniform(sample_count: int) -> Array:
    return np.random.RandomState(_LEGACY_SEED).uniform(-1, 1, (sample_count, 1))


def _sample_normal(sample_count: int) -> Array:
    return np.random.RandomState(_LEGACY_SEED).normal(0, 0.1, (2, sample_count)).T


def _tabulate_constants(example: _Example, number: int) -> Report:
    """Table `number`, of B, and the next, of L, both from the density on a grid."""
    bounds, lipschitz_constants = [], []
    for label, sample_count in _SIZES.items():
        parameters = example.sample_parameters(sample_count)
        curves = np.array([KDE(q(parameters)).pdf(example.grid) for q in example.maps.values()])
        bounds.append([label, *curves.max(axis=1)])
        lipschitz_constants.append(
            [label, *np.abs(np.gradient(curves, example.grid, axis=1)).max(axis=1)]
        )
    tables = [
        _build_table(example, number, "bounds B", "m \\ n", bounds),
        _build_table(example, number + 1, "Lipschitz constants L", "m \\ n", lipschitz_constants),
    ]
    return Report("", tables)


def _tabulate_mean_ratios(
    example: _Example, number: int, first_column: str, cases: Mapping[str, Problem]
) -> Report:
    parameters = example.sample_parameters(_SIZES["1E4"])
    outputs = [q(parameters) for q in example.maps.values()]
    predicted = [KDE(q).pdf(q) for q in outputs]
    rows = [
        [label, *np.mean(case.observed.pdf(np.squeeze(outputs)) / predicted, axis=1)]
        for label, case in cases.items()
    ]
    return Report("", [_build_table(example, number, "E[r]", first_column, rows)])


def _build_table(
    example: _Example, number: int, subject: str, first_column: str, rows: list
) -> Table:
    title = f"Table {number}: {subject}, {example.name}"
    return Table(f"table{number}", title, [first_column, *map(str, example.maps)], rows)


def _plot_quintic_densities(example: _Example, cases: Mapping[str, Problem]) -> Report:
    q = np.linspace(-1.1, 1.4, 500)
    estimate = KDE(example.problem.model(example.sample_parameters(_SIZES["1E5"])))
    predicted = [
        Series("exact", q, np.exp(cases["I"].predicted.logpdf(q)), "line"),  # type: ignore[union-attr]
        Series("KDE", q, estimate.pdf(q), "dashed"),
    ]
    panels = [
        Panel(
            "q",
            "density",
            [*predicted, Series("observed", q, case.observed.pdf(q), "line")],
            title=f"Case {name}",
            y_limits=(0, 8),
        )
        for name, case in cases.items()
    ]
    caption = "The exact push-forward density, its KDE from 10⁵ samples, and the observed density."
    return Report("", plots=[Plot("figure1", "Figure 1: the quintic's densities", panels, caption)])


def _measure_convergence(
    example: _Example, seed: int, figure: int | None, domain: Array | None
) -> Report:
    """The example's checks and errors, with the figure numbered `figure` and the next."""
    name, parameters = example.name, example.sample_parameters(_SIZES["1E4"])
    study = converge(example.maps, example.problem, parameters, seed, domain=domain, level_name="n")
    errors = study.table("convergence")
    plots = [
        replace(plot, name=f"figure{number}", title=f"Figure {number}: {plot.title}, {name}")
        for number, plot in enumerate(map(study.plot, ("pushforward", "updated")), figure or 0)
        if figure
    ]
    return Report(
        "",
        [replace(errors, name=name, title=f"{errors.title}, {name}")],
        plots,
        [replace(check, name=f"{check.name}, {name}") for check in study.checks],
    )


def _compare_with_published(computed: Report) -> tuple[Table, Check]:
    rows, match_count, value_count = [], 0, 0
    for number, printed_rows in PUBLISHED.items():
        for (label, *values), line in zip(
            computed.table(f"table{number}").rows, printed_rows, strict=True
        ):
            printed = line.split()
            digits = len(printed[0].partition(".")[2])
            pairs = list(zip(values, printed, strict=True))
            matches = [f"{value:.{digits}f}" == text for value, text in pairs]
            cells = [f"{value:.{digits + 2}f} ({text})" for value, text in pairs]
            rows.append([number, label, *cells, all(matches)])
            match_count, value_count = match_count + sum(matches), value_count + len(matches)
    columns = ["table", "row", *(f"column {i}" for i in range(1, 6)), "agrees"]
    detail = f"{match_count} of {value_count} computed values round to the printed digits."
    table = Table(
        "published", "Computed values, with the published ones in brackets", columns, rows
    )
    return table, Check("Published values", match_count == value_count, detail)
