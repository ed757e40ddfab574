"""The speed-up on two ranks, and the overhead of a store."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
import numpy as np
from scipy import stats

import pde_dci as dci
from pde_dci.report import Check

# With the fast path off, every node costs an assembly and a factorisation.
DIRECT_SOLVE_PROBLEM = """
from dataclasses import replace
from pde_dci import benchmarks

problem = benchmarks.diffusion(cells={cells}, degree={degree})
problem = replace(problem, model=problem.refine(fast=False))
"""
LOAD_BALANCE_SCRIPT = """
import time
from scipy import stats
import pde_dci as dci
from pde_dci import parallel

def wait_seconds(seconds):
    end = time.perf_counter() + seconds[0]
    while time.perf_counter() < end:
        pass
    return seconds

def run_campaign(size):
    return dci.run(dci.pointwise(wait_seconds), stats.loguniform(0.005, 0.05), size, rng=0)

run_campaign(2)
start_time = time.perf_counter()
busy_seconds = run_campaign(300).outputs.sum()
if parallel.communicator().rank == 0:
    print(busy_seconds / (2 * (time.perf_counter() - start_time)))
"""


def wait_ten_milliseconds(sample: np.ndarray) -> np.ndarray:
    deadline = time.perf_counter() + 0.01
    while time.perf_counter() < deadline:
        pass
    return sample


def run_campaign(use_store: bool) -> None:
    with TemporaryDirectory() as directory:
        model = dci.pointwise(wait_ten_milliseconds)
        dci.run(model, [stats.norm()] * 10, 300, rng=0, store=directory if use_store else None)


def compare_rank_counts(cells: int, degree: int, points: int) -> harness.Comparison:
    with TemporaryDirectory() as directory:
        file = Path(directory, "problem.py")
        file.write_text(DIRECT_SOLVE_PROBLEM.format(cells=cells, degree=degree))
        run_study = partial(
            harness.run_python, "-m", "pde_dci", "converge", file, "--out", f"{directory}/out"
        )
        run_study("--points", 4, "--levels", 2, 3)  # Fills the caches.
        serial_seconds, parallel_seconds = (
            harness.time_call(partial(run_study, "--points", points, ranks=ranks), 1)[0]
            for ranks in (1, 2)
        )
    job = f"A study of {points**2:,} solves of {(cells * degree + 1) ** 2:,} unknowns, on 2 ranks"
    return harness.Comparison(
        job, parallel_seconds, "1 rank", serial_seconds, 1.8, "the whole command"
    )


def run_comparisons() -> Iterator[harness.Comparison | Check]:
    yield compare_rank_counts(cells=100, degree=3, points=20)
    yield compare_rank_counts(cells=50, degree=2, points=80)
    utilization = float(harness.run_python("-c", LOAD_BALANCE_SCRIPT, ranks=2))
    yield Check(
        "Two ranks, tasks of 5 to 50 ms", utilization >= 0.9, f"{utilization:.1%} busy, for 90%"
    )
    unstored_seconds, stored_seconds = (
        harness.time_call(partial(run_campaign, flag))[0] for flag in (False, True)
    )
    overhead = stored_seconds / unstored_seconds - 1
    yield Check("A store, with 10 ms solves", overhead < 0.05, f"adds {overhead:.2%}")


harness.run_speed_study("Ranks and stores", run_comparisons)
