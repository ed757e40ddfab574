"""Compare each surrogate family's error estimate with its true error, on random problems."""

from argparse import ArgumentParser, Namespace
from itertools import product

import numpy as np

import pde_dci as dci
from pde_dci import parallel
from pde_dci.cli import study
from pde_dci.report import Check, Table
from tests.surrogates.random_problems import FAMILIES, MODELS, compute_error_ratio


def create_report(options: Namespace) -> dci.Report:
    if parallel.communicator().size > 1:
        raise ValueError("This study's fits are too small to distribute. Run it without mpiexec.")
    rows = []
    for models, family in product(options.models, FAMILIES):
        ratios = np.array(
            [compute_error_ratio(family, models, n, options.seed) for n in range(options.problems)]
        )
        accurate_fraction = float(np.mean((ratios > 1 / 2) & (ratios < 4)))
        rows.append(
            [models, family, *np.quantile(ratios, [0, 0.05, 0.5, 0.95, 1]), accurate_fraction]
        )
    columns = ["models", "family", "least", "5%", "median", "95%", "most", "from_half_to_4"]
    worst_row = min(rows, key=lambda row: row[-1])
    detail = (
        f"The lowest fraction of estimates from 1/2 to 4 times the true error is "
        f"{worst_row[-1]:.0%}, for {worst_row[1]}."
    )
    return dci.Report(
        "The surrogates' estimates of their errors",
        [Table("estimates", "Estimated error over true error", columns, rows)],
        checks=[
            Check("The surrogates estimate their errors accurately", worst_row[-1] >= 0.85, detail)
        ],
    )


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--problems", type=int, default=200, help="for each family (200)")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["held-out"])


if __name__ == "__main__":
    study(create_report, __doc__, add_options)
