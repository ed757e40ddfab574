"""The interface of the fast summation methods."""

from typing import Protocol

from pde_dci._types import Array


class FastSum(Protocol):
    """An approximation of S(x) that detects where it misses its relative tolerance."""

    def evaluate(self, points: Array, axis: int | None = None) -> Array:
        """Return S, or its derivative along `axis`, at (m, dim) `points`, which may be overwritten.

        The result is (m,), with NaN where it would be inaccurate.
        """
        ...
