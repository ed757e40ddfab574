"""The default communicator, groups of ranks, and aborting the MPI job."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, NoReturn, cast

from pde_dci import _progress
from pde_dci._limits import MAX_RANKS
from pde_dci._validation import validate_integer

if TYPE_CHECKING:
    from mpi4py import MPI

type Communicator = MPI.Comm
type Comm = Communicator | None
"""An mpi4py communicator, or None for the default one."""


_LAUNCHER_VARIABLES = ("PMI_RANK", "PMI_PORT", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")
_inside_task = ContextVar("inside_task", default=False)


class _SerialComm:
    """The part of a communicator that one rank needs, without mpi4py."""

    rank = 0
    size = 1

    def allgather[Item](self, value: Item) -> list[Item]:
        return [value]

    def bcast[Item](self, value: Item) -> Item:
        return value


SERIAL_COMM = cast("Communicator", _SerialComm())


def communicator(comm: Comm = None) -> Communicator:
    """Resolve a `comm` argument.

    Returns:
        `comm` if it is given. Otherwise all ranks or, inside a task that one rank runs, that rank.

    Raises:
        ValueError: The process was started by mpiexec, but mpi4py is not installed.
    """
    if comm is not None:
        return comm
    is_launched = any(name in os.environ for name in _LAUNCHER_VARIABLES)
    if _inside_task.get() or not (is_launched or "mpi4py.MPI" in sys.modules):
        return SERIAL_COMM
    return _get_world()


@cache
def group(ranks: int) -> Communicator:
    """Split all ranks into groups. A model whose mesh is on a group has one group per sample.

    Args:
        ranks: The size of a group. The last group may be smaller.

    Returns:
        The communicator of this rank's group.

    Raises:
        ValueError: `ranks` is not a positive integer, or mpi4py is not installed.
    """
    world = _get_world()
    return world.Split(world.rank // validate_integer(ranks, "ranks", maximum=MAX_RANKS))


def wait_for_ranks(comm: Communicator, hint: str, timeout: float = 30) -> None:
    """Barrier on `comm`. After `timeout` seconds, print `hint` and abort the MPI job.

    Rank 0 often prints or writes by itself for a while, so the others wait 20 times as long.
    """
    if comm.size == 1:
        return
    timeout *= 20 if comm.rank else 1
    request, deadline = comm.Ibarrier(), time.monotonic() + timeout
    while not request.Test():
        if time.monotonic() > deadline:
            message = (
                f"A rank waited {timeout:g} s for others. {hint} If they are only slow, call "
                "Barrier() on their communicator first."
            )
            print(message, file=sys.stderr, flush=True)
            abort(2)


def abort(status: int) -> NoReturn:
    """Terminate every rank with exit status `status`. Any one rank may call it."""
    mpi = sys.modules.get("mpi4py.MPI")  # Not _get_world(), whose first call is collective.
    if mpi and mpi.COMM_WORLD.size > 1:
        time.sleep(1)  # Lets the launcher pass on what was printed.
        mpi.COMM_WORLD.Abort(status)
    sys.exit(status)


@cache
def _get_world() -> MPI.Intracomm:
    try:
        from mpi4py import MPI
    except ImportError:
        raise ValueError(
            "Running under MPI needs mpi4py. Install it, or start the command without mpiexec."
        ) from None
    world = MPI.COMM_WORLD
    if world.size > 1:
        _limit_threads(world.Split_type(MPI.COMM_TYPE_SHARED))
        _install_abort_hook()
    return world


def _limit_threads(node: Communicator) -> None:
    """Limit OpenMP and BLAS to this rank's cores; oversubscribed, CHOLMOD is 3 times slower."""
    from threadpoolctl import threadpool_limits

    all_cores = set(range(os.cpu_count() or 1))
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else all_cores
    sharing_rank_count = sum(bool(cores & other) for other in node.allgather(cores))
    node.Free()
    if "OMP_NUM_THREADS" not in os.environ:
        threads = max(1, len(cores) // sharing_rank_count)
        os.environ["OMP_NUM_THREADS"] = str(threads)  # For libraries not yet loaded.
        threadpool_limits(threads)


def _install_abort_hook() -> None:
    """Abort on an uncaught error, which would otherwise deadlock the other ranks."""
    from mpi4py.run import set_abort_status

    print_error = sys.excepthook

    def show_and_abort(*error: Any) -> None:
        print_error(*error)
        set_abort_status(error[1])

    sys.excepthook = show_and_abort


@contextmanager
def run_as_local_task() -> Iterator[None]:
    """Inside the `with` block the default communicator is serial, and no progress is shown."""
    token = _inside_task.set(True)
    try:
        with _progress.set_progress_callback(None):
            yield
    finally:
        _inside_task.reset(token)
