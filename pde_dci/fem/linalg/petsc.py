"""The PETSc set-up that the solvers share."""

import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import petsc4py.PETSc

PETSc: Any = petsc4py.PETSc  # Its stubs reject valid arrays and communicators.

# PETSc installs signal handlers on import, and then calls MPI_Abort even on a closed pipe.
PETSc.Sys.popSignalHandler()
with suppress(ValueError):  # Only the main thread may restore Python's handler.
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)


@contextmanager
def set_default_options(prefix: str, defaults: Mapping[str, Any]) -> Iterator[None]:
    """Set options inside the block, except those that the user has set."""
    options: Any = PETSc.Options(prefix)
    unset_names = [name for name in defaults if name not in options]
    for name in unset_names:
        options[name] = defaults[name]
    try:
        yield
    finally:
        for name in unset_names:
            del options[name]
