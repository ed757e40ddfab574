"""A callback through which long calls report progress, independent of how it is displayed."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar

type ProgressCallback = Callable[[str, int, int], None]

_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


def set_progress_callback(callback: ProgressCallback | None) -> AbstractContextManager[object]:
    """Inside the `with` block, call `callback(label, finished_count, total)` as work advances."""
    return _callback.set(callback)


def report_progress(label: str | None, finished_count: int, total: int) -> None:
    """Pass the progress of the labelled work to the callback, if there is one."""
    callback = _callback.get()
    if callback and label and total:
        callback(label, finished_count, total)
