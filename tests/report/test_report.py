import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from pde_dci.report import Attachment, Check, Heatmap, Panel, Plot, Report, Series, Table

MARKUP = "=<b>[red]$\\x{$\x1b[2J"


def create_report(text="name"):
    series = [
        Series(text, [1, 2, 3], [0.1, None, 0.0]),
        Series("_dashed", np.arange(3.0), [1, np.inf, 3], "dashed"),
    ]
    panels = [
        Panel(text, "y", series, "log", "log"),
        Panel("x", "y", [Series("", [0, 1, 2], [1, 2], "steps")]),
        Panel("x", "y", [Series("", [1, 2], [0, 0])], y_scale="log"),
    ]
    return Report(
        text,
        [Table("values", text, [text, "b"], [[text, np.float64(1 / 3)], [-1, np.nan]])],
        [Plot("curves", text, panels)],
        [Check(text, np.True_, text)],
        [text],
        {"file": text, "p": 2},
        seed=7,
        attachments=[Attachment("big.txt", text, lambda path: path.write_text("data"))],
    )


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_a_saved_report_round_trips(tmp_path):
    report = create_report()
    report.save(tmp_path / "a")
    loaded = Report.load(tmp_path / "a")
    assert replace(loaded, versions={}) == report
    assert loaded.versions["numpy"] == np.__version__
    loaded.save(tmp_path / "b")
    assert read_files(tmp_path / "a") == read_files(tmp_path / "b")
    assert imread(tmp_path / "a/curves.png").std() > 0


def test_the_record_is_strict_json(tmp_path):
    Report("", [Table("t", "", ["x"], [[np.inf]])], settings={"p": np.inf}).save(tmp_path)
    record = json.loads((tmp_path / "report.json").read_text(), parse_constant=pytest.fail)
    assert (record["format"], record["settings"]) == (1, {"p": "inf"})


def test_the_record_has_the_keys_of_format_1(tmp_path):
    series = {"label": "s", "x": [0, 1], "y": [2, 3], "style": "line", "band": [[1, 2], [3, 4]]}
    heatmap = {"label": "h", "x": [0, 1], "y": [2, 3], "values": [[1, 2], [3, 4]], "limits": [0, 5]}
    panel = {"x_label": "x", "y_label": "y", "x_scale": "linear", "y_scale": "log", "title": "p"}
    panel["y_limits"] = [1, 9]
    plot = {"name": "f", "title": "F", "caption": "c", "columns": 2}
    table = {"name": "t", "title": "T", "columns": ["a"], "rows": [[1]], "caption": "d"}
    check = {"name": "k", "passed": True, "detail": "e", "required": False}
    attachment = {"name": "a.txt", "description": "g"}
    report = {"title": "R", "notes": ["n"], "settings": {"p": 2}, "seed": 7, "versions": {"v": "1"}}
    panels = [Panel(**panel, series=[Series(**series)], heatmap=Heatmap(**heatmap))]
    original = Report(
        **report,
        tables=[Table(**table)],
        plots=[Plot(**plot, panels=panels)],
        checks=[Check(**check)],
        attachments=[Attachment(**attachment, write=Path.touch)],
    )
    original.save(tmp_path)
    record = json.loads((tmp_path / "report.json").read_text())
    assert set(record.pop("files")) == {"t.csv", "f.png", "a.txt", "report.html"}
    assert record == {
        "format": 1,
        **report,
        "tables": [table],
        "plots": [{**plot, "panels": [{**panel, "series": [series], "heatmap": heatmap}]}],
        "checks": [check],
        "attachments": [attachment],
    }
    assert Report.load(folder=tmp_path) == original


def test_users_text_stays_text(tmp_path, capsys):
    report = create_report(MARKUP)
    report.save(tmp_path)
    report.show()
    assert "<b>" not in (tmp_path / "report.html").read_text()
    with (tmp_path / "values.csv").open() as file:
        assert list(csv.reader(file)) == [
            ["'" + MARKUP, "b"],
            ["'" + MARKUP, repr(1 / 3)],
            ["-1", ""],
        ]
    printed = capsys.readouterr().out
    assert "[red]" in printed
    assert "\x1b" not in printed


def test_a_failed_save_leaves_the_earlier_report_intact(tmp_path):
    create_report().save(tmp_path)
    before = read_files(tmp_path)
    broken = Attachment("late.txt", "", lambda path: Path("/dev/full").write_text("x"))
    with pytest.raises(OSError, match="No space"):
        replace(create_report("new"), attachments=[broken]).save(tmp_path)
    assert read_files(tmp_path) == before


def test_a_new_report_replaces_the_earlier_one_and_nothing_else(tmp_path):
    create_report().save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "values.csv").write_text("edited")
    Report("new").save(tmp_path)
    assert set(read_files(tmp_path)) == {"report.json", "report.html", "notes.txt", "values.csv"}


def test_a_users_file_of_the_same_name_is_preserved_and_so_is_the_new_report(tmp_path):
    (tmp_path / "values.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"values\.csv is not part of an earlier report"):
        create_report().save(tmp_path)
    assert (tmp_path / "values.csv").read_text() == "mine"
    assert Report.load(next(tmp_path.glob("new-report-*"))).seed == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "corrupt"),
        ("[]", "corrupt"),
        ('{"format": 1}', "corrupt"),
        ('{"format": 2}', "Upgrade"),
    ],
)
def test_a_bad_record_is_explained(tmp_path, text, message):
    (tmp_path / "report.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        Report.load(tmp_path)


def test_names_cannot_leave_the_directory():
    with pytest.raises(ValueError, match="will name a file"):
        Table("../x", "", [], [])
