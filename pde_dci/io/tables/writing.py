"""Writing large tables as CSV, at full precision and with spreadsheet formulas escaped.

pyarrow.csv.write_csv would quote every string, including the numbers that are stored as text.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pde_dci._blocks import split_range
from pde_dci.io.tables.grid import Cells
from pde_dci.io.tables.numbers import cast_to_floats
from pde_dci.report.text import escape_formula

_CELLS_PER_BLOCK = 2**19


def write_csv(path: Path, names: Sequence[str], columns: Sequence[Cells | np.ndarray]) -> None:
    """Write columns of numbers or of text. A number stored as text keeps its digits."""
    header = _quote_cells(pa.array(list(map(escape_formula, names)), pa.string()))
    block_size = max(1, _CELLS_PER_BLOCK // len(columns))
    with path.open("wb") as file:
        file.write(",".join(header.to_pylist()).encode())
        for rows in split_range(len(columns[0]), block_size):
            cells = [_format_cells(column[rows]) for column in columns]
            lines = pc.binary_join_element_wise(*cells, ",")
            block = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
            file.writelines([b"\n", block[0].as_buffer()])
        file.write(b"\n")


def _format_cells(values: Cells | np.ndarray) -> Cells:
    cells = pa.array(values) if isinstance(values, np.ndarray) else values.combine_chunks()
    if not pa.types.is_string(cells.type):
        return pc.cast(cells, pa.string())
    with suppress(pa.ArrowInvalid):
        cast_to_floats(cells)
        return cells
    can_be_formula = pc.and_not(
        pc.match_substring_regex(cells, r"^[^\pL\pN]"),
        pc.match_substring_regex(cells, r"(?i)^[-+]?([0-9]*\.?[0-9]*(e[-+]?[0-9]+)?|nan|inf)$"),
    )
    escaped = list(map(escape_formula, cells.filter(can_be_formula).to_pylist()))
    return _quote_cells(pc.replace_with_mask(cells, can_be_formula, pa.array(escaped, pa.string())))


def _quote_cells(cells: Cells) -> Cells:
    # Semicolons and tabs too, as some spreadsheets would start a cell there.
    needs_quotes = pc.match_substring_regex(cells, '[",;\t\r\n]')
    escaped = pc.replace_substring(cells, '"', '""')
    return pc.if_else(needs_quotes, pc.binary_join_element_wise('"', escaped, '"', ""), cells)
