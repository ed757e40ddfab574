"""The order at which the diffusion problem's densities converge, for elements of degree 1 to 3."""

from argparse import Namespace

import pde_dci as dci
from pde_dci import benchmarks
from pde_dci.cli import study
from pde_dci.convergence import over_meshes, projected
from pde_dci.report import Panel, Plot, Report, Series, Table

# Higher degrees get coarser meshes, so that their errors stay above rounding.
CELLS = {1: (20, 40, 80), 2: (5, 10, 20), 3: (5, 10)}


def build_report(options: Namespace) -> Report:
    rows, curves = [], []
    for degree, cell_counts in CELLS.items():
        problem = benchmarks.diffusion(cell_counts[-1], degree)
        relative_sizes = [cell_counts[-1] / cell_count for cell_count in cell_counts]
        maps = projected(over_meshes(problem, relative_sizes), problem.initial, points=20)
        result = dci.converge(maps, problem, rng=options.seed)
        rows.append([degree, *result.table("rates")["order"][:3]])
        errors = result.table("convergence")["updated_error"]
        curves.append(
            Series(f"degree {degree}", [1 / cell_count for cell_count in cell_counts], errors)
        )
    columns = ["degree", "map", "pushforward", "updated"]
    panel = Panel("mesh size h", "error in L²(Λ)", curves, "log", "log")
    return Report(
        "Convergence over meshes and elements",
        [Table("orders", "Fitted orders in h", columns, rows)],
        [Plot("meshes", "Error of the updated density", [panel])],
    )


study(build_report, __doc__)
