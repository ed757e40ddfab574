"""Numba compilation with a disk cache that works wherever the package is installed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

from pde_dci._cache import get_cache_directory


def compile_kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Decorate a hot loop, as `@compile_kernel` or with `numba.njit` options."""
    if function is None:
        return partial(compile_kernel, **options)
    # Numba reads this setting as it decorates; the user's own functions keep their cache.
    config: Any = numba.config
    user_directory = config.CACHE_DIR
    config.CACHE_DIR = user_directory or str(get_cache_directory("numba"))
    try:
        return numba.njit(**{"cache": True, "error_model": "numpy", **options})(function)
    finally:
        config.CACHE_DIR = user_directory
