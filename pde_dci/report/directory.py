"""Saving a report to a directory, without losing an earlier report or the user's files."""

import csv
import hashlib
import os
import platform
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from pde_dci import parallel
from pde_dci.report.content import Plot, ReportContent, Table
from pde_dci.report.record import encode_report, read_record
from pde_dci.report.text import escape_formula

_RECORD_NAME = "report.json"
_LIBRARIES = ("pde_dci", "numpy", "scipy", "numba", "dolfinx", "mpi4py", "pyarrow")


def save_report(report: ReportContent, directory: Path, comm: parallel.Comm = None) -> None:
    """Write the report, and replace an earlier one only when the new one is complete."""
    report = replace(report, versions=report.versions or _get_loaded_versions())
    images = parallel.ordered_map(_render_plot, report.plots, comm, label="Plots")
    images_by_name = dict(zip((plot.name for plot in report.plots), images, strict=True))
    parallel.on_root(lambda: _replace_report(report, images_by_name, directory), comm)


def load_report(directory: Path) -> ReportContent:
    path = directory / _RECORD_NAME
    if not path.is_file():
        raise ValueError(f"There is no {path}. Give the output directory of a study, its --out.")
    return read_record(path)[0]


def check_writable(directory: Path) -> None:
    """Raise ValueError if `save_report` could not use `directory`, before a study starts."""
    ancestor = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not (ancestor.is_dir() and os.access(ancestor, os.W_OK | os.X_OK)):
        raise ValueError(
            f"Cannot write results to {directory}: {ancestor} is not a writable directory. Choose "
            "another."
        )
    read_digests(directory)


def read_digests(directory: Path) -> dict[str, str]:
    """File name → SHA-256 digest, for the report in `directory`, if there is one."""
    path = directory / _RECORD_NAME
    return read_record(path)[1] if path.exists() else {}


def _get_loaded_versions() -> dict[str, str]:
    versions = {name: sys.modules[name].__version__ for name in _LIBRARIES if sys.modules.get(name)}
    return {"python": platform.python_version(), **versions}


def _render_plot(plot: Plot) -> bytes:
    from pde_dci.report.figures import render_png  # Only a rank that draws imports Matplotlib.

    return render_png(plot)


def _replace_report(report: ReportContent, images: dict[str, bytes], directory: Path) -> None:
    check_writable(directory)
    directory.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix="new-report-", dir=directory))
    try:
        _write_files(report, images, staging)
    except BaseException:
        shutil.rmtree(staging)
        raise
    old_digests = read_digests(directory)
    # The record moves last, so that it never describes files that are not there yet.
    names = sorted((path.name for path in staging.iterdir()), key=_RECORD_NAME.__eq__)
    for name in names[:-1]:
        if name not in old_digests and (directory / name).exists():
            raise ValueError(
                f"{directory / name} is not part of an earlier report, so it was not replaced. "
                f"The new report is complete, in {staging}."
            )
    for name in names:
        (staging / name).replace(directory / name)
    staging.rmdir()
    for path in directory.iterdir():
        # A stale file could be mistaken for a new result, but an edited one belongs to the user.
        is_stale = path.name in old_digests and path.name not in names
        if is_stale and _hash_file(path) == old_digests[path.name]:
            path.unlink()


def _write_files(report: ReportContent, images: dict[str, bytes], directory: Path) -> None:
    from pde_dci.report.page import render_html  # Only rank 0 imports Jinja.

    for table in report.tables:
        _write_table(table, directory / f"{table.name}.csv")
    for name, image in images.items():
        (directory / f"{name}.png").write_bytes(image)
    for attachment in report.attachments:
        attachment.write(directory / attachment.name)
    (directory / "report.html").write_text(render_html(report, images), encoding="utf-8")
    digests = {path.name: _hash_file(path) for path in sorted(directory.iterdir())}
    (directory / _RECORD_NAME).write_text(encode_report(report, digests), encoding="utf-8")


def _write_table(table: Table, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [escape_formula(cell) if isinstance(cell, str) else cell for cell in row]
            for row in (table.columns, *table.rows)
        )


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
