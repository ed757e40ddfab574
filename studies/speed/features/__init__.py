"""The jobs of scaling.py, on inputs unlike those that the package was tuned to.

Job NAME is the function `prepare_NAME`, from a size to a `TimingCase`. Its set-up is not timed.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

type Implementation = Callable[[], Any] | list[object]  # A function, or a command line.
type Comparator = Callable[[Any, Any], str]
type CaseFactory = Callable[[int], TimingCase]

PEER_TIMEOUT = 0.5  # Seconds, after which the time of a peer with linear cost is extrapolated.
extrapolated_seconds: list[float] = []  # For the rows that the current peer skipped.


@dataclass(frozen=True)
class TimingCase:
    """Two implementations of one job, and a function that describes their two results."""

    package: Implementation
    peer: Implementation
    compare: Comparator | None = None


@dataclass(frozen=True)
class Job:
    title: str
    peer_name: str
    sizes: Sequence[int]
    prepare: CaseFactory
    cold_cache: bool


JOBS: dict[str, Job] = {}


def register_job(
    title: str, peer_name: str, sizes: int | Sequence[int], cold_cache: bool = False
) -> Callable[[CaseFactory], CaseFactory]:
    """Add the decorated function to JOBS. An integer size n means n / 10, n and 10 n."""
    all_sizes = [sizes // 10, sizes, 10 * sizes] if isinstance(sizes, int) else sizes

    def register_factory(prepare: CaseFactory) -> CaseFactory:
        name = prepare.__name__.removeprefix("prepare_")
        JOBS[name] = Job(title, peer_name, all_sizes, prepare, cold_cache)
        return prepare

    return register_factory


def apply_until_timeout(
    function: Callable[[Any], Any], rows: np.ndarray, block_size: int = 1
) -> np.ndarray:
    """Apply `function` to blocks of `rows` for PEER_TIMEOUT, and extrapolate the remaining time."""
    start_time, results = time.process_time(), []
    for stop in range(block_size, len(rows) + block_size, block_size):
        results.append(function(rows[stop - block_size : stop]))
        if (elapsed := time.process_time() - start_time) > PEER_TIMEOUT and stop < len(rows):
            extrapolated_seconds.append(elapsed * (len(rows) / stop - 1))
            break
    return np.concatenate(results)


def describe_difference(values: Any, peer_values: Any) -> str:
    """The largest relative difference, over the rows that the peer finished."""
    peer_values = np.reshape(peer_values, (len(peer_values), -1))
    values = np.reshape(values, (len(values), -1))[: len(peer_values)]
    return f"differ by {abs(values - peer_values).max() / abs(values).max():.0e}"


def make_error_comparator(compute_error: Callable[[Any], float]) -> Comparator:
    return lambda *results: "error {:.2g}; peer {:.2g}".format(*map(compute_error, results))
