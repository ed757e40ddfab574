"""Blockwise processing of long arrays, which keeps temporary arrays small."""

from collections.abc import Callable

import numpy as np

from pde_dci._types import Array


def split_range(item_count: int, block_size: int) -> list[slice]:
    """Return consecutive slices that cover `range(item_count)`.

    >>> split_range(5, 3)
    [slice(0, 3, None), slice(3, 5, None)]
    """
    starts = range(0, item_count, block_size)
    return [slice(start, min(start + block_size, item_count)) for start in starts]


def apply_in_blocks(function: Callable[[Array], Array], rows: Array, block_size: int) -> Array:
    """Return `function(rows)`, for a function with one result row per input row.

    >>> apply_in_blocks(np.square, np.arange(5.0), 2)
    array([ 0.,  1.,  4.,  9., 16.])
    """
    first = function(rows[:block_size])
    result = np.empty_like(first, shape=(len(rows), *first.shape[1:]))
    result[:block_size] = first
    for block in split_range(len(rows), block_size)[1:]:
        result[block] = function(rows[block])
    return result
