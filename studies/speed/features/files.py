"""Reading tables of seven columns."""

from typing import Any

import openpyxl
import pandas as pd

import pde_dci as dci
from features import TimingCase, describe_difference, register_job
from features.inputs import make_columns, write_columns


def make_reading_case(path: str, read_with_pandas: Any, **options: str) -> TimingCase:
    return TimingCase(
        lambda: dci.read_runs(path, "q", weights="share").parameters,
        lambda: read_with_pandas(path, **options)[[*"abcde"]].to_numpy(),
        describe_difference,
    )


@register_job("read_runs, CSV, rows", "pandas, PyArrow", 10**5)
def prepare_csv(row_count: int) -> TimingCase:
    write_columns("runs.csv", make_columns(row_count))
    return make_reading_case("runs.csv", pd.read_csv, engine="pyarrow")


@register_job("read_runs, .xlsx, rows", "pandas, Calamine", 2000)
def prepare_xlsx(row_count: int) -> TimingCase:
    columns, workbook = make_columns(row_count), openpyxl.Workbook()
    for row in [list(columns), *zip(*columns.values(), strict=True)]:
        workbook.worksheets[0].append(row)
    workbook.save("runs.xlsx")
    return make_reading_case("runs.xlsx", pd.read_excel, engine="calamine")
