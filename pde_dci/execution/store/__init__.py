"""A directory of finished runs, from which an interrupted campaign resumes."""

from pde_dci.execution.store.campaign import (
    SaveCallback,
    Store,
    StoreLike,
    convert_store,
    resolve_store_and_seed,
    stored_runs,
)
from pde_dci.execution.store.manifest import StoreError

__all__ = [
    "SaveCallback",
    "Store",
    "StoreError",
    "StoreLike",
    "convert_store",
    "resolve_store_and_seed",
    "stored_runs",
]
