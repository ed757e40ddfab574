"""Every family of surrogates, compared by the error of the updated density against solves.

The problems are the anisotropic diffusion, with two parameters and finite-element solves, and the
weight of a wing, with ten.
"""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

import pde_dci as dci
from pde_dci import benchmarks, surrogates
from pde_dci.cli import study
from pde_dci.report import Panel, Plot, Series, Table

GRID_FAMILIES = ("chaos", "smolyak", "adaptive", "linear-spline", "cubic-spline")
# In ten dimensions the coarsest spline grid has 59,049 nodes, and the next nearly 10 million.
WING_LEVELS: dict[str, Sequence[int]] = {
    "adaptive": range(1, 8),
    "chaos": [1, 2],
    "linear-spline": [1],
    "cubic-spline": [1],
}


def measure_family(
    name: str, problem: dci.Problem, family: str, levels: Sequence[int], seed: int
) -> list[dict]:
    """One record per level, with errors measured against the model that was solved."""
    model, initial = problem.model, problem.initial
    surrogates_by_level: dict[int, surrogates.Surrogate]
    if family == "chaos":
        # Truncations would all cost the same, so each degree gets a separate rule.
        surrogates_by_level = {n: dci.project(model, initial, n, points=n + 1) for n in levels}
    else:
        surrogates_by_level = surrogates.sequence(family, model, initial, levels, seed)
    table = dci.converge(surrogates_by_level, problem, rng=seed).table("convergence")
    rows = zip(
        surrogates_by_level.items(),
        table["map_error"],
        table["updated_error"],
        table["updated_tv"],
        strict=True,
    )
    return [
        {
            "problem": name,
            "family": family,
            "level": level,
            "solves": surrogate.solves,
            "estimated_error": surrogate.error[0],
            "map_error": map_error,
            "updated_error": updated_error,
            "updated_tv": distance,
        }
        for (level, surrogate), map_error, updated_error, distance in rows
    ]


def build_panel(records: list[dict], name: str, on_grids: bool) -> Panel:
    series = []
    for family in surrogates.FAMILIES:
        if (family in GRID_FAMILIES) == on_grids:
            family_records = [r for r in records if (r["problem"], r["family"]) == (name, family)]
            series.append(
                Series(
                    family,
                    [r["solves"] for r in family_records],
                    [r["updated_tv"] for r in family_records],
                )
            )
    title = f"{name}: {'on grids' if on_grids else 'fitted to runs'}"
    return Panel("solves", "the update's error (total variation)", series, "log", "log", title)


def build_report(options: Namespace) -> dci.Report:
    diffusion, wing = benchmarks.diffusion(), benchmarks.wing_weight()
    # The reference is the finite-element map, so the discretisation error is excluded.
    reference = dci.project(diffusion.model, diffusion.initial, degree=14)
    diffusion = replace(diffusion, exact=reference)
    records = []
    for family in surrogates.FAMILIES:
        records += measure_family("diffusion", diffusion, family, range(1, 6), options.seed)
        levels = WING_LEVELS.get(family, range(1, 5))
        records += measure_family("wing weight", wing, family, levels, options.seed)

    panels = [
        build_panel(records, name, on_grids)
        for name in ("diffusion", "wing weight")
        for on_grids in (True, False)
    ]
    return dci.Report(
        "Surrogates compared",
        [Table.from_records("surrogates", "Errors against solves", records)],
        [Plot("surrogates", "The updated density's error against solves", panels, columns=2)],
    )


if __name__ == "__main__":
    study(build_report, __doc__)
