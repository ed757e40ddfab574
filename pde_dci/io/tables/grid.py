"""The uninterpreted cells of a table file, which the reader of each format returns."""

from dataclasses import dataclass, field

import pyarrow as pa

from pde_dci._limits import MAX_TABLE_BYTES, MAX_TABLE_COLUMNS
from pde_dci._types import Indices
from pde_dci._validation import validate_integer

type Cells = pa.Array | pa.ChunkedArray  # Of strings or of numbers.


@dataclass(frozen=True)
class Grid:
    """Columns of cells.

    Attributes:
        names: One per column, or None if the file has no header.
        line_numbers: (n,), the line of each row in the file, starting at 1.
        truncated_lines: The numbers of incomplete lines, none of whose cells is reliable.
        default_decimal: The decimal mark that the file's separator implies, if any.
    """

    names: list[str] | None
    columns: list[Cells]
    line_numbers: Indices
    truncated_lines: list[int] = field(default_factory=list)
    default_decimal: str | None = None


def check_byte_count(byte_count: int, source: object) -> None:
    if byte_count > MAX_TABLE_BYTES:
        raise ValueError(
            f"{source} holds more than the limit of {MAX_TABLE_BYTES >> 30} GiB. Use fewer rows."
        )


def check_column_count(column_count: int, source: object) -> None:
    validate_integer(column_count, f"The number of columns in {source}", maximum=MAX_TABLE_COLUMNS)
