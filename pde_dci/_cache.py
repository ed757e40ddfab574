"""The directories in which compiled code is cached between runs."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path


def get_cache_directory(name: str) -> Path:
    """Return a writable directory for one compiler's output, under `$XDG_CACHE_HOME/pde-dci`."""
    directory = _find_cache_root() / name
    directory.mkdir(exist_ok=True)
    return directory


@contextmanager
def lock_cache_directory(name: str) -> Iterator[Path]:
    """Yield `get_cache_directory(name)` to one process at a time. A process exit unlocks it."""
    import fcntl  # Not on Windows, where the rest of this file is still needed.

    directory = get_cache_directory(name)
    with (directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield directory


@cache
def _find_cache_root() -> Path:
    try:
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pde-dci"
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError, RuntimeError:
        # A container user may have no home. The fallback is private to this process,
        # since code loaded from a guessable name in /tmp could have been written by any user.
        root = Path(tempfile.mkdtemp(prefix="pde-dci-"))
        atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root
