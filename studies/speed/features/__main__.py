"""Measure some jobs of one group for scaling.py, and print a line of JSON for each."""

import ctypes
import gc
import json
import os
import re
import shutil
import subprocess
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import chdir
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import profiling

from features import JOBS, Implementation, Job, extrapolated_seconds

SPEED_DIRECTORY = Path(__file__).parents[1]
REPEAT_SECONDS = 0.6  # A function is repeated for this long, and its shortest time is reported.
# A child inherits its parent's peak memory, so commands start from this small wrapper process.
USAGE_WRAPPER = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
status = subprocess.call(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
wall_seconds = time.perf_counter() - start_time
print("\\n", status, wall_seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    is_extrapolated: bool = False


def read_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure_function(function: Callable[[], Any], use_cpu_time: bool) -> tuple[Cost, Any]:
    """The shortest time, the first call's increase in resident memory, and the result."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets VmHWM.
    clock = time.process_time if use_cpu_time else time.perf_counter
    initial_memory, max_memory = read_megabytes("VmRSS"), 0.0
    times, deadline = list[float](), clock() + REPEAT_SECONDS
    while not times or (clock() < deadline and len(times) < 5):
        extrapolated_seconds.clear()
        start_time = clock()
        result = function()
        times.append(clock() - start_time + sum(extrapolated_seconds))
        max_memory = max_memory or read_megabytes("VmHWM")
    return Cost(min(times), max(0, max_memory - initial_memory), bool(extrapolated_seconds)), result


def measure_command(
    command: list[object], use_cpu_time: bool, cold_cache: bool
) -> tuple[Cost, str]:
    """The time of `command`, the peak memory of its largest process, and its standard output."""
    environment = os.environ | {"PYTHONPATH": str(SPEED_DIRECTORY)}
    if cold_cache:
        shutil.rmtree("cache", ignore_errors=True)
        environment["XDG_CACHE_HOME"] = str(Path("cache").absolute())
    arguments = [sys.executable, "-S", "-c", USAGE_WRAPPER, *map(str, command)]
    result = subprocess.run(arguments, env=environment, capture_output=True, text=True, check=True)
    output, _, usage = result.stdout.rstrip().rpartition("\n")
    status, wall_seconds, cpu_seconds, kilobytes = map(float, usage.split())
    if status not in (0, 1) or "Traceback" in result.stderr:  # A small study may fail a check.
        raise RuntimeError(f"{command} failed:\n{result.stderr}")
    return Cost(cpu_seconds if use_cpu_time else wall_seconds, kilobytes / 1024), output


def measure_cost(
    implementation: Implementation, use_cpu_time: bool, cold_cache: bool
) -> tuple[Cost, Any]:
    if callable(implementation):
        return measure_function(implementation, use_cpu_time)
    return measure_command(implementation, use_cpu_time, cold_cache)


def fill_caches(implementation: Implementation) -> None:
    if callable(implementation):
        implementation()
    else:
        measure_command(implementation, use_cpu_time=False, cold_cache=False)


def measure_job(job: Job, sizes: list[int], use_cpu_time: bool) -> dict[str, Any]:
    """The costs at each size. Results are compared at the second size, or at the only one."""
    comparison_size = sizes[:2][-1]
    if not job.cold_cache:
        # The smallest size may not execute all of the package's compiled kernels.
        fill_caches(job.prepare(comparison_size).package)
        fill_caches(job.prepare(job.sizes[0]).peer)
    costs, peer_costs, accuracy = [], [], ""
    for size in sizes:
        case = job.prepare(size)
        cost, result = measure_cost(case.package, use_cpu_time, job.cold_cache)
        peer_cost, peer_result = measure_cost(case.peer, use_cpu_time, job.cold_cache)
        costs.append(asdict(cost))
        peer_costs.append(asdict(peer_cost))
        if case.compare and size == comparison_size:
            accuracy = case.compare(result, peer_result)
        del result, peer_result  # They would count towards the next size's initial memory.
    record = {"title": job.title, "peer_name": job.peer_name, "sizes": sizes}
    return record | {"costs": costs, "peer_costs": peer_costs, "accuracy": accuracy}


def profile_job(job: Job, size: int) -> str:
    if not job.cold_cache:
        fill_caches(job.prepare(size).package)
    implementation = job.prepare(size).package
    if callable(implementation):
        return profiling.profile_function(implementation, REPEAT_SECONDS)
    command = list(implementation)
    command.insert(command.index(sys.executable) + 1, SPEED_DIRECTORY / "profiling.py")
    return measure_command(command, True, job.cold_cache)[1].rpartition(profiling.HEADING)[2]


warnings.simplefilter("ignore")
group, names, size_indices, use_cpu_time, should_profile = json.loads(sys.argv[1])
import_module(f"features.{group}")  # Registers the group's jobs.
for job in (JOBS[name] for name in names):
    sizes = sorted({job.sizes[min(index, len(job.sizes) - 1)] for index in size_indices})
    with TemporaryDirectory() as directory, chdir(directory):
        try:
            if should_profile:
                print(*(f"\n{job.title}: {n:,}\n{profile_job(job, n)}" for n in sizes), sep="\n")
            else:
                print(json.dumps(measure_job(job, sizes, use_cpu_time)))
        except Exception:  # The other jobs continue, and scaling.py reports the missing ones.
            traceback.print_exc()
