"""The values of a form's symbols, for a block of samples."""

from typing import Any

import dolfinx

from pde_dci._blocks import split_range
from pde_dci._types import Array, Mask

# Each varying Constant or Function → its (size, n) values, one column per sample.
type SymbolValues = dict[Any, Array]


def get_value_array(symbol: Any) -> Array:
    """Return the flat, writable array from which compiled forms read a symbol."""
    is_function = isinstance(symbol, dolfinx.fem.Function)
    return symbol.x.array if is_function else symbol.value.reshape(-1)


def assign_values(values: SymbolValues) -> None:
    """Copy one sample's values to where compiled forms read them."""
    for symbol, column in values.items():
        get_value_array(symbol)[:] = column[:, 0]


def select_samples(values: SymbolValues, samples: slice | list[int] | Mask) -> SymbolValues:
    return {symbol: columns[:, samples] for symbol, columns in values.items()}


def split_samples(values: SymbolValues, row_count: int) -> list[slice]:
    """Return blocks of samples for which arrays of `row_count` rows fit in the cache."""
    block_size = 2**17 // (1 + row_count)
    # NumPy is slow along a short last axis.
    return split_range(count_samples(values), block_size if block_size >= 8 else 1)


def count_samples(values: SymbolValues) -> int:
    return next(iter(values.values())).shape[1] if values else 1
