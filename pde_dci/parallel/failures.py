"""An error on one rank is raised on all."""

import pickle
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from pde_dci.parallel.communicators import Communicator, abort

_FAILURE_TIMEOUT_SECONDS = 5.0


@contextmanager
def open_failure_channel(comm: Communicator) -> Iterator[Callable[[Exception | None], bool]]:
    """Yield a check of whether any rank of `comm` has failed, given this rank's error or None."""
    if comm.size == 1:
        yield lambda failure: failure is not None
        return
    channel = comm.Dup()  # `comm` may be in the middle of a collective call.

    def has_any_failure(failure: Exception | None) -> bool:
        local_count, failure_count = (
            np.array([failure is not None], np.int64),
            np.zeros(1, np.int64),
        )
        request = channel.Iallreduce(local_count, failure_count)
        deadline = time.monotonic() + _FAILURE_TIMEOUT_SECONDS
        while failure is not None and not request.Test():
            if time.monotonic() > deadline:  # The others are waiting for this rank elsewhere.
                print(failure, file=sys.stderr, flush=True)
                abort(2)
        request.Wait()
        return bool(failure_count[0])

    yield has_any_failure
    channel.Free()


def raise_on_all_ranks(failure: Exception | None, comm: Communicator) -> None:
    sent = None if failure is None or comm.size == 1 else _make_picklable(failure, comm.rank)
    received = [error for error in comm.allgather(sent) if error is not None]
    if failure is not None:
        raise failure
    if received:
        raise received[0]


def _make_picklable(error: Exception, rank: int) -> Exception:
    """A copy of the error that can be sent to other ranks, with its traceback as a note."""
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:
        error_type = ValueError if isinstance(error, ValueError) else RuntimeError
        copy = error_type(f"{type(error).__name__}: {error}")
    copy.add_note(f"Raised on rank {rank}:\n{''.join(traceback.format_exception(error))}")
    return copy
