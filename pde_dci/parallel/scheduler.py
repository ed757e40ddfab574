"""An ordered map that balances uneven tasks among the ranks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

from pde_dci import _progress
from pde_dci.parallel.communicators import (
    SERIAL_COMM,
    Comm,
    Communicator,
    communicator,
    run_as_local_task,
)
from pde_dci.parallel.failures import open_failure_channel, raise_on_all_ranks


def ordered_map[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    comm: Comm = None,
    label: str | None = None,
) -> list[Result]:
    """Apply a function to items, each rank taking the next item whenever it is idle.

    Args:
        function: Maps one item to a picklable result. An error on one rank is raised on all.
        items: The same on every rank.
        comm: The ranks that divide the work; by default all.
        label: The name of the progress bar, or None for no bar.

    Returns:
        `[function(item) for item in items]`, on every rank.

    >>> ordered_map(abs, [-1, 2, -3])
    [1, 2, 3]
    """
    return map_blocks(lambda block: function(items[block.start]), len(items), comm, label=label)


def map_blocks[Result](
    function: Callable[[slice], Result],
    item_count: int,
    comm: Comm = None,
    *,
    get_block_size: Callable[[], int] = lambda: 1,
    solver_comm: Comm = None,
    label: str | None = None,
) -> list[Result]:
    """Call `function` on slices that cover `range(item_count)`, and return its results in order.

    Args:
        get_block_size: The number of items that this rank requests next.
        solver_comm: Ranks that must call `function` together, on the same slice.
        label: The name of the progress bar.
    """
    comm = communicator(comm)
    solver_comm = SERIAL_COMM if solver_comm is None or solver_comm.size == 1 else solver_comm
    comm = solver_comm if solver_comm.size > comm.size else comm
    worker_count = -(-comm.size // solver_comm.size)
    results, failure = [], None
    with (
        _open_counters(comm) as fetch_and_add,
        open_failure_channel(solver_comm) as has_any_failure,
    ):
        claimed = finished = 0
        while failure is None:
            block = None
            if solver_comm.rank == 0:
                # Blocks shrink towards the end, so that no rank is left with a long one.
                max_size = (
                    item_count
                    if worker_count == 1
                    else (item_count - claimed) // (4 * worker_count)
                )
                size = max(1, min(get_block_size(), max_size))
                start, total_finished = fetch_and_add(size, finished)
                claimed = start + size
                if start < item_count:
                    block = slice(start, min(claimed, item_count))
                    _progress.report_progress(label, total_finished + finished, item_count)
            if (block := solver_comm.bcast(block)) is None:
                break
            try:
                with run_as_local_task():
                    results.append((block.start, function(block)))
            except Exception as error:
                failure = error
                fetch_and_add(item_count, 0)  # Stops the other ranks from claiming more.
            finished = block.stop - block.start
            if has_any_failure(failure):
                break
    raise_on_all_ranks(failure, comm)
    results_by_rank = comm.allgather(results if solver_comm.rank == 0 else [])
    _progress.report_progress(label, item_count, item_count)
    pairs = sorted(
        (pair for local_results in results_by_rank for pair in local_results),
        key=lambda pair: pair[0],
    )
    return [result for _, result in pairs]


@contextmanager
def _open_counters(comm: Communicator) -> Iterator[Callable[[int, int], list[int]]]:
    """Yield `fetch_and_add(claimed, finished)`, which adds to two shared totals, returning the old.

    They are in a one-sided MPI window, so no rank is dedicated to scheduling.
    """
    totals = np.zeros(2, np.int64)
    window: Any = None

    def fetch_and_add(*amounts: int) -> list[int]:
        if window is None:
            previous = totals.copy()
            totals[:] += amounts
        else:
            previous = np.empty_like(totals)
            window.Get_accumulate(np.array(amounts, np.int64), previous, 0)
            window.Flush(0)
        return previous.tolist()

    if comm.size > 1:
        from mpi4py import MPI

        window = MPI.Win.Allocate(totals.nbytes, totals.itemsize, comm=cast("MPI.Intracomm", comm))
        # One unchecked lock throughout: taking a real one waits for rank 0 to end its task.
        window.Lock_all(MPI.MODE_NOCHECK)
        if comm.rank == 0:
            window.Put(totals, 0)
            window.Flush(0)
        comm.Barrier()
    yield fetch_and_add
    if window is not None:
        window.Unlock_all()
        window.Free()
