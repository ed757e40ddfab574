"""`pde-dci invert` on a large CSV, beside pandas reading and writing that file."""

import harness  # isort: skip

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from features.inputs import write_columns

from pde_dci.report import Check

# VmHWM is reset by exec, whereas getrusage would report this script's peak memory too.
COMMAND = """
import atexit, pathlib, re, sys
from pde_dci.cli import main
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]))
main()
"""


def run_comparisons() -> Iterator[harness.Comparison | Check]:
    with tempfile.TemporaryDirectory() as directory:
        yield from compare_with_pandas(Path(directory), run_count=10**6, column_count=10)


def compare_with_pandas(
    directory: Path, run_count: int, column_count: int
) -> Iterator[harness.Comparison | Check]:
    parameters = np.random.default_rng(0).normal(size=(column_count - 1, run_count))
    names = [*(f"x{i}" for i in range(1, column_count)), "q"]
    values = [*parameters, parameters[0] + parameters[1]]
    write_columns(directory / "runs.csv", dict(zip(names, values, strict=True)))

    def run_invert() -> int:
        options = ["invert", "runs.csv", "--outputs", "q", "--observed", "norm(1, 0.5)"]
        output = subprocess.check_output([sys.executable, "-c", COMMAND, *options], cwd=directory)
        return 1024 * int(output.split()[-1])

    def copy_with_pandas() -> None:
        pd.read_csv(directory / "runs.csv").to_csv(directory / "copy.csv", index=False)

    seconds, memory_bytes = harness.time_call(run_invert, repeats=2)
    result = pd.read_csv(directory / "results" / "weights.csv", usecols=["x1", "weight"])
    error = abs(result["weight"] @ result["x1"] - 0.5)  # By symmetry, x1 is half of q on average.
    yield harness.Comparison(
        f"invert {run_count:,} runs of {column_count} columns, with start-up and plots",
        seconds,
        "pandas: read and write",
        harness.time_call(copy_with_pandas, repeats=1)[0],
        target=1,
        accuracy=f"updated mean within {error:.0e}",
        accurate=error < 5e-3,
    )
    yield Check("Peak memory under 1 GB", memory_bytes < 1e9, f"{memory_bytes / 1e6:.0f} MB")


harness.run_speed_study("Inverting a large table", run_comparisons)
