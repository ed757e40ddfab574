"""Time and peak memory of every feature at three sizes, beside a baseline from other libraries.

The jobs are the functions of features/, and the peers' longer code is in baselines/.
"""

import harness

# isort: split

import json
import re
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pde_dci.cli import study
from pde_dci.report import Check, Report, Table

SPEED_DIRECTORY = Path(__file__).parent
GROUPS = {
    "densities": "Densities and updates",
    "surrogates": "Surrogates",
    "campaigns": "Campaigns and studies",
    "pdes": "Finite elements and random fields",
    "inference": "Bayesian inference",
    "files": "Files",
    "commands": "Commands",
}
# Read from the source, since importing a group would load all of its peers' libraries.
JOB_NAMES = {
    group: re.findall(r"^def prepare_(\w+)", source, re.M)
    for group in GROUPS
    for source in [(SPEED_DIRECTORY / "features" / f"{group}.py").read_text(encoding="utf-8")]
}
SIZES = ["small", "usual", "large"]
COLUMNS = ["job", "sizes", "seconds", "peer", "ratios", "MB", "peer's MB", "accuracy"]


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    names = [*JOB_NAMES, *(name for jobs in JOB_NAMES.values() for name in jobs)]
    add("--only", nargs="+", choices=names, metavar="JOB", help=f"any of {', '.join(names)}")
    add("--sizes", nargs="+", choices=SIZES, default=SIZES, help="(all)")
    add("--cpu", action="store_true", help="count processor time, on a busy machine")
    add("--profile", action="store_true", help="profile the package, and time no peer")


def measure_group(group: str, names: list[str], options: Namespace) -> Iterator[list[str]]:
    """Each group runs in a separate process, so that none inherits another's imports."""
    sizes = [SIZES.index(size) for size in options.sizes]
    request = json.dumps([group, names, sizes, options.cpu, options.profile])
    command = [sys.executable, "-u", "-m", "features", request]
    with subprocess.Popen(
        command, cwd=SPEED_DIRECTORY, stdout=subprocess.PIPE, text=True
    ) as process:
        for line in process.stdout or ():
            if line.startswith("{"):
                yield (row := _format_row(**json.loads(line)))
                line = " | ".join(row) + "\n"
            print(line, end="", file=sys.stderr, flush=True)


def _format_row(
    title: str, peer_name: str, sizes: list[int], costs: Any, peer_costs: Any, accuracy: str
) -> list[str]:
    ratios = [
        "~" * peer_cost["is_extrapolated"] + _format_number(peer_cost["seconds"] / cost["seconds"])
        for cost, peer_cost in zip(costs, peer_costs, strict=True)
    ]
    columns = [
        [f"{size:,}" for size in sizes],
        [_format_number(cost["seconds"]) for cost in costs],
        [peer_name],
        ratios,
        list(map(_format_memory, costs)),
        list(map(_format_memory, peer_costs)),
    ]
    return [title, *map(" / ".join, columns), accuracy]


def _format_memory(cost: dict[str, Any]) -> str:
    return "–" if cost["is_extrapolated"] else f"{cost['megabytes']:,.0f}"


def _format_number(number: float) -> str:
    return f"{float(f'{number:.2g}'):,.10g}"


def run_comparisons(options: Namespace) -> Iterator[harness.Comparison | Check | Table]:
    for group, jobs in JOB_NAMES.items():
        if names := [name for name in jobs if {name, group} & set(options.only or [name])]:
            rows = list(measure_group(group, names, options))
            yield Table(group, GROUPS[group], COLUMNS, rows)
            if len(rows) < len(names) and not options.profile:
                yield Check(GROUPS[group], False, f"Only {len(rows)} of {len(names)} jobs ran.")
    if not options.only and not options.profile:
        help_seconds, _ = harness.time_call(
            partial(harness.run_python, "-m", "pde_dci", "--help"), 20
        )
        numpy_seconds, _ = harness.time_call(partial(harness.run_python, "-c", "import numpy"), 20)
        yield harness.Comparison(
            "pde-dci --help", help_seconds, "twice `import numpy`", 2 * numpy_seconds, 1
        )


def build_report(options: Namespace) -> Report:
    return harness.build_report("Every feature, by size", run_comparisons(options))


study(build_report, __doc__, add_options)
