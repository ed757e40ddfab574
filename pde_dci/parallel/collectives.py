"""Collective calls that give every rank the same seed, values or result."""

import secrets
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from pde_dci._types import Array, Seed
from pde_dci.parallel.communicators import Comm, communicator, run_as_local_task
from pde_dci.parallel.failures import open_failure_channel, raise_on_all_ranks


def shared_seed(rng: Seed, comm: Comm = None) -> int:
    """Agree on one seed.

    Args:
        rng: A seed, a Generator to draw one from, or None for a random one.
        comm: The ranks that call this; by default all.

    Returns:
        Rank 0's seed.

    Raises:
        ValueError: `rng` is none of those.
    """
    if rng is None:
        seed = secrets.randbits(32)
    elif isinstance(rng, np.random.Generator):
        seed = int(rng.integers(2**53))
    elif isinstance(rng, int | np.integer) and rng >= 0:
        seed = int(rng)
    else:
        raise ValueError(f"The seed must be a non-negative integer, or a Generator, not {rng!r}.")
    return communicator(comm).bcast(seed)


def gather[Item](value: Item, comm: Comm = None) -> list[Item]:
    """Return the `value` of every rank of `comm`, in rank order."""
    comm = communicator(comm)
    return [value] if comm.size == 1 else comm.allgather(value)


def is_equal_on_all_ranks(values: Array, comm: Comm = None) -> bool:
    """Whether every rank holds the same array. Only checksums are sent."""
    comm = communicator(comm)
    return (
        comm.size == 1 or len(set(gather(zlib.crc32(np.ascontiguousarray(values).data), comm))) == 1
    )


def on_every_rank[Result](function: Callable[[], Result], comm: Comm = None) -> Result:
    """Return this rank's `function()`. If it raises on one rank of `comm`, raise on all."""
    comm = communicator(comm)
    failure = None
    with open_failure_channel(comm) as has_any_failure:
        try:
            result = function()
        except Exception as error:
            failure = error
        has_any_failure(failure)
    raise_on_all_ranks(failure, comm)
    return result


def on_root[Result](function: Callable[[], Result], comm: Comm = None) -> Result:
    """Call `function` on rank 0 of `comm`, and return its result or raise its error on all."""
    comm = communicator(comm)

    def call_on_root() -> Any:
        with run_as_local_task():
            return function() if comm.rank == 0 else None

    return comm.bcast(on_every_rank(call_on_root, comm))
