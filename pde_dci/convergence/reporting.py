"""The tables, plots and notes of a convergence study."""

from collections.abc import Sequence
from typing import Any

from pde_dci.convergence.errors import DOMAIN_NORMS, LevelRecord
from pde_dci.convergence.rates import fit_rate, is_algebraic
from pde_dci.core import Problem
from pde_dci.report import Panel, Plot, Report, Series, Table

_ERROR_COLUMNS = ("map_error", "pushforward_error", "updated_error", "updated_tv")
_SUPERSCRIPTS = str.maketrans("0123456789.", "⁰¹²³⁴⁵⁶⁷⁸⁹˙")


def build_error_report(
    records: Sequence[LevelRecord], p: float, level_name: str, against_finest: bool
) -> Report:
    """Tabulate and plot the errors of each level, and fit their rates."""
    levels = [record["level"] for record in records]
    is_power_law = is_algebraic(levels)
    space = "L∞(Λ)" if p == float("inf") else f"L{f'{p:g}'.translate(_SUPERSCRIPTS)}(Λ)"

    def get_column(key: str) -> list[Any]:
        return [record.get(key) for record in records]

    def create_table(name: str, title: str, keys: Sequence[str], caption: str) -> Table:
        rows = list(zip(levels, *map(get_column, keys), strict=True))
        return Table(name, title, ["level", *keys], rows, caption)

    def create_panel(y_label: str, **labels: str) -> Panel:
        series = [Series(label, levels, get_column(key)) for key, label in labels.items()]
        return Panel(level_name, y_label, series, "log" if is_power_law else "linear", "log")

    domain_labels = {f"L{r}": f"r = {r}" for r in DOMAIN_NORMS}
    tables = [
        create_table(
            "convergence",
            f"Errors in {space}",
            [*_ERROR_COLUMNS, "mean_ratio", "predicts"],
            "Norms are taken under the initial distribution. updated_tv is the total variation "
            "between the updated distributions, and mean_ratio is E[r].",
        ),
        create_table(
            "pushforward",
            "Push-forward errors in Lʳ(D)",
            list(domain_labels),
            "Integrals over the output space.",
        ),
        Table(
            "rates",
            "Fitted rates",
            ["error", "order" if is_power_law else "factor_a_level"],
            [[key, fit_rate(levels, get_column(key), against_finest)] for key in _ERROR_COLUMNS],
            "Least-squares fits to the logarithms of the errors, over all levels.",
        ),
        create_table(
            "assumptions",
            "Bound B, Lipschitz constant L and unreached probability, by level",
            ["bound", "lipschitz", "unreached"],
            "The largest value and gradient norm of the push-forward density at the outputs, and "
            "the observed probability outside their support.",
        ),
    ]
    plots = [
        Plot(
            "pushforward",
            "Convergence of the push-forward density",
            [
                create_panel("error in Lʳ(D)", **domain_labels),
                create_panel(f"error in {space}", pushforward_error=""),
            ],
            "Left: over the output space. Right: at each map's outputs, over the parameters.",
        ),
        Plot(
            "updated",
            "Convergence of the updated density",
            [create_panel(f"error in {space}", updated_error="")],
        ),
        Plot("map", "Convergence of the map", [create_panel(f"error in {space}", map_error="")]),
    ]
    nonempty_plots = [plot for plot in plots if any(any(s.y) for s in plot.panels[0].series)]
    return Report("", tables, nonempty_plots)


def list_notes(
    records: Sequence[LevelRecord], problem: Problem, reference_predicts: bool
) -> list[str]:
    """State what the reference is, and which maps cannot predict the data."""
    notes = [
        "Errors are measured against the exact map."
        if problem.exact is not None
        else f"There is no closed form, so the finest level, {records[-1]['level']}, is the "
        "reference: the errors are distances from it, and exclude its error."
    ]
    for record in records:
        if not record["predicts"]:
            cause = (
                f"{record['unreached']:.0%} of the observed probability lies beyond its outputs"
                if "bound" in record
                else "its outputs are constant or redundant"
            )
            notes.append(f"Level {record['level']} cannot predict the data: {cause}.")
    if not reference_predicts:
        notes.append("The reference cannot predict the data, so no updated density exists.")
    if not problem.predictable:
        notes.append("This problem violates predictability by design.")
    return notes
