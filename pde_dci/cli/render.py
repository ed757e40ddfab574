"""Print a saved report, and regenerate its tables, plots and page from report.json."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pde_dci.cli.studies import save_and_show


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, help="the output directory of a study")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write to this directory instead")


def execute_command(options: Namespace) -> int:
    from pde_dci.report import Report

    return save_and_show(Report.load(options.directory), options.out or options.directory)
