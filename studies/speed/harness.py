"""Timing and reporting for the speed scripts. Import it first: it sets one OpenMP thread."""

import os

os.environ["OMP_NUM_THREADS"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.

import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pde_dci.cli import study
from pde_dci.report import Check, Report, Table


@dataclass(frozen=True)
class Comparison:
    """One job timed beside a peer. It passes if it is `target` times faster and `accurate`."""

    job: str
    seconds: float
    peer: str
    peer_seconds: float
    target: float
    accuracy: str = ""
    accurate: bool = True

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def time_call[Result](function: Callable[[], Result], repeats: int = 3) -> tuple[float, Result]:
    """Return the shortest wall time of `repeats` calls, and the result of the last."""
    times = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start_time)
    return min(times), result


def run_python(*arguments: object, ranks: int | None = None) -> str:
    """Run Python in a new process, under mpiexec if there are `ranks`, and return its output."""
    launcher = ["mpiexec", "-n", str(ranks)] if ranks else []
    command = [*launcher, sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def build_report(title: str, measurements: Iterable[Comparison | Check | Table]) -> Report:
    """Tabulate the comparisons. One that misses its target fails the report."""
    results = list(measurements)
    comparisons = [result for result in results if isinstance(result, Comparison)]
    columns = ["job", "seconds", "peer", "peer_seconds", "ratio", "target", "accuracy"]
    rows = [
        [c.job, c.seconds, c.peer, c.peer_seconds, c.ratio, c.target, c.accuracy]
        for c in comparisons
    ]
    checks = [
        Check(r.job, r.ratio >= r.target and r.accurate, f"{r.ratio:.3g}x, for {r.target:g}x")
        if isinstance(r, Comparison)
        else r
        for r in results
        if not isinstance(r, Table)
    ]
    tables = [table for table in results if isinstance(table, Table)]
    return Report(title, [*tables, Table("speed", "Timings", columns, rows)], checks=checks)


def run_speed_study(
    title: str, measure: Callable[[], Iterable[Comparison | Check | Table]]
) -> None:
    """Run the measurements as a study."""
    study(lambda options: build_report(title, measure()), title)
