"""Tables and figures as a report. `python -m baselines.reports DIR` renders DIR/report.json."""

import base64
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

OUTPUT_DIRECTORY = Path("peer_results")


def create_figure(rows: int, columns: int) -> tuple[Figure, Any]:
    """A figure of the size that pde-dci uses for this grid of panels, and its axes in a list."""
    width, height = (4.6, 3.5) if columns < 3 else (3.7, 3.0) if rows == 1 else (2.9, 2.4)
    figure = Figure((width * columns, height * rows), dpi=200)
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def save_report(tables: dict[str, Any], figures: dict[str, Figure]) -> None:
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    page = []
    for name, columns in tables.items():
        print(table := pd.DataFrame(columns))
        table.to_csv(OUTPUT_DIRECTORY / f"{name}.csv", index=False)
        page.append(table.to_html())
    for name, figure in figures.items():
        figure.tight_layout()
        figure.savefig(OUTPUT_DIRECTORY / f"{name}.png")
        image = base64.b64encode((OUTPUT_DIRECTORY / f"{name}.png").read_bytes()).decode()
        page.append(f'<img src="data:image/png;base64,{image}">')
    (OUTPUT_DIRECTORY / "report.html").write_text("\n".join(page), encoding="utf-8")


def render_saved_report(directory: str) -> None:
    record, figures = json.loads(Path(directory, "report.json").read_bytes()), {}
    for plot in record["plots"]:
        columns = plot["columns"] or len(plot["panels"])
        figures[plot["name"]], grid = create_figure(-(-len(plot["panels"]) // columns), columns)
        for axes, panel in zip(grid, plot["panels"], strict=False):
            for series in panel["series"]:
                axes.plot(series["x"], np.array(series["y"], float), label=series["label"])
            axes.set(xlabel=panel["x_label"], ylabel=panel["y_label"], yscale=panel["y_scale"])
            axes.legend()
    save_report(
        {t["name"]: pd.DataFrame(t["rows"], columns=t["columns"]) for t in record["tables"]},
        figures,
    )


if __name__ == "__main__":
    render_saved_report(sys.argv[1])
