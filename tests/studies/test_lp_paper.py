import csv
import json
from pathlib import Path

import pytest
from experiments.lp_paper import reproduce_paper

# Tables 1 to 8 of Butler, Wildey and Zhang (2022). The study's copy is under test.
PUBLISHED = {
    1: ["0.54 1.52 2.50 2.94 3.19", "0.53 2.09 3.42 4.10 4.43", "0.51 3.03 4.44 5.63 6.12"],
    2: [
        "1.41 6.08 13.68 17.98 20.81",
        "2.19 13.89 27.26 38.35 44.06",
        "3.48 33.14 46.45 75.08 89.42",
    ],
    3: ["1.00 1.00 1.00 0.98 0.99", "0.99 0.88 0.85 0.92 0.92", "0.69 0.66 0.63 0.61 0.61"],
    4: ["1.06 1.28 1.24 1.24 1.24", "1.03 1.49 1.42 1.42 1.42", "1.00 1.61 1.49 1.50 1.50"],
    5: [
        "5.58 8.18 7.73 7.76 7.76",
        "8.40 14.18 12.97 13.05 13.05",
        "13.45 23.43 21.00 21.22 21.21",
    ],
    6: ["1.003 0.979 0.978 0.978 0.978"],
    7: ["2.63 2.63 2.61 2.61 2.61", "2.64 2.64 2.61 2.61 2.61", "2.60 2.60 2.57 2.57 2.57"],
    8: [
        "12.11 12.11 11.95 11.95 11.95",
        "11.47 11.47 11.41 11.41 11.41",
        "11.07 11.07 10.86 10.86 10.86",
    ],
}


@pytest.fixture(scope="module")
def report():
    return reproduce_paper()


def test_the_script_writes_every_published_digit(run_python, tmp_path):
    result = run_python(Path(__file__).parents[2] / "studies/lp_paper.py", "--out", "out", ranks=2)
    assert result.returncode == 0, result.stderr
    for number, lines in PUBLISHED.items():
        with (tmp_path / f"out/table{number}.csv").open() as file:
            header, *rows = csv.reader(file)
        assert len(header) == 6
        for (_, *values), line in zip(rows, lines, strict=True):
            digits = 3 if number == 6 else 2
            assert " ".join(f"{float(value):.{digits}f}" for value in values) == line
    assert {p.stem for p in tmp_path.glob("out/*.png")} == {f"figure{i}" for i in range(1, 6)}
    assert json.loads((tmp_path / "out/report.json").read_text())["format"] == 1


def test_the_report_quotes_the_published_values(report):
    rows = report.table("published").rows
    quoted = [" ".join(cell.split()[1].strip("()") for cell in row[2:7]) for row in rows]
    assert quoted == [line for lines in PUBLISHED.values() for line in lines]
    assert sum(len(line.split()) for line in quoted) == 110


@pytest.mark.parametrize(
    ("name", "column", "expected"),
    [
        ("decay", "pushforward_error", [0.24245, 3.519e-2, 2.347e-3, 1.204e-4, 4.89e-6]),
        ("decay", "mean_ratio", [1.00343, 0.97855, 0.97789, 0.97809, 0.97810]),
        ("diffusion", "pushforward_error", [2.788e-2, 2.788e-2, 2.333e-4, 2.333e-4, 1.83e-5]),
        ("diffusion", "mean_ratio", [0.958, 0.958, 0.951, 0.951, 0.951]),
    ],
)
def test_errors_match_those_of_the_authors_scripts(report, name, column, expected):
    assert report.table(name)[column] == pytest.approx(expected, rel=1e-3)


def test_the_checks_distinguish_the_three_examples(report):
    failed_checks = {check.name for check in report.checks if not check.passed}
    assert failed_checks == {
        *(f"{c} with the {what}, quintic" for c in "BL" for what in ("level", "sample size")),
        "L with the sample size, decay",
    }
    assert report.passed
