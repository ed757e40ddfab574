"""Files written by commit f77d5e1 open whole and resume."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import pde_dci as dci
from pde_dci import surrogates
from tests.stored import write_samples as samples

SAMPLE_DIRECTORY = Path(__file__).parent / "format_1"
EXPECTED = json.loads((SAMPLE_DIRECTORY / "expected.json").read_text())


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(SAMPLE_DIRECTORY, tmp_path / "samples")


def read_description(path):
    with np.load(path) as archive:
        return json.loads(str(archive["description"]))


def list_schema(value):
    """Every (type, field) pair in a surrogate's JSON description."""
    if isinstance(value, list):
        return {pair for item in value for pair in list_schema(item)}
    if not (isinstance(value, dict) and "fields" in value):
        return set()
    fields = value["fields"]
    return {(value["type"], name) for name in fields} | list_schema(list(fields.values()))


@pytest.mark.parametrize("name", EXPECTED["surrogates"])
def test_surrogate_opens_and_is_saved_with_the_same_schema(name, tmp_path):
    original, copy = SAMPLE_DIRECTORY / "surrogates" / f"{name}.npz", tmp_path / "copy.npz"
    surrogates.load(original).save(copy)
    for path in (original, copy):
        actual = samples.describe_surrogate(surrogates.load(path))
        assert actual.keys() == EXPECTED["surrogates"][name].keys()
        for key, expected in EXPECTED["surrogates"][name].items():
            np.testing.assert_allclose(actual[key], expected, rtol=1e-6, atol=1e-9, err_msg=key)
    before, after = read_description(original), read_description(copy)
    assert after["format"] == 1
    assert list_schema(after["surrogate"]) == list_schema(before["surrogate"])


def test_every_surrogate_family_has_a_sample():
    assert set(surrogates.FAMILIES) <= set(EXPECTED["surrogates"])


def test_run_store_opens(directory):
    runs = dci.stored_runs(directory / "runs")
    expected = np.hstack([EXPECTED["runs"]["parameters"], EXPECTED["runs"]["outputs"]])
    actual = np.hstack([runs.parameters, runs.outputs])
    assert sorted(actual.tolist()) == sorted(expected.tolist())


def test_run_store_resumes_with_its_seed(directory):
    solve_counts = []

    def predict_outputs(rows):
        solve_counts.append(len(rows))
        return samples.predict_outputs(rows)

    runs = dci.run(predict_outputs, samples.INITIAL, 50, store=directory / "runs")
    np.testing.assert_allclose(runs.parameters[:40], EXPECTED["runs"]["parameters"], rtol=1e-14)
    np.testing.assert_allclose(runs.outputs[:40], EXPECTED["runs"]["outputs"], rtol=1e-12)
    assert sum(solve_counts) <= 10 + 2  # The new runs, and two that verify the model.


def test_run_store_rejects_a_changed_model(directory):
    with pytest.raises(dci.StoreError, match="model has changed"):
        dci.run(lambda rows: rows[:, :2], samples.INITIAL, 50, store=directory / "runs")


@pytest.mark.parametrize("name", EXPECTED["chains"])
def test_chain_store_returns_its_draws_and_extends_them(name, directory):
    posterior, expected = samples.create_posterior(), EXPECTED["chains"][name]
    options = samples.CHAIN_SIZES | samples.CHAIN_OPTIONS[name]
    options["store"] = directory / "chains" / name
    stored = dci.sample(posterior, samples.DRAW_COUNT, **options)
    np.testing.assert_allclose(stored.draws, expected["draws"], rtol=1e-14)
    np.testing.assert_allclose(stored.log_likelihood, expected["log_likelihood"], rtol=1e-12)
    assert stored.solves == expected["solves"]

    extended = dci.sample(posterior, 1500, **options)
    assert np.array_equal(extended.draws[:, : samples.DRAW_COUNT], stored.draws)
    matrix = samples.LinearModel.matrix / 0.5
    covariance = np.linalg.inv(np.eye(2) + matrix.T @ matrix)
    mean = covariance @ matrix.T @ posterior.data / 0.5
    assert np.all(abs(extended.mean - mean) < 4 * extended.standard_error)
    assert extended.std == pytest.approx(np.sqrt(covariance.diagonal()), rel=0.15)


def test_report_opens_and_is_saved_with_the_same_contents(directory):
    report = dci.Report.load(directory / "report")
    assert report.table("values").rows == [["=k", 1, 0.1, True], ["λ", None, "inf", False]]
    assert report.plot("curves").panels[0].series[0].y == [1.0, None, 3.0]
    assert report.passed

    report.save(directory / "copy")
    before, after = (
        json.loads((directory / name / "report.json").read_text()) for name in ("report", "copy")
    )
    assert before.pop("files").keys() == after.pop("files").keys()
    assert after == before
    for name in ("values.csv", "extra.txt"):
        assert (directory / "copy" / name).read_bytes() == (
            directory / "report" / name
        ).read_bytes()


def test_report_is_rendered_again_in_its_directory(directory, run_cli):
    result = run_cli("render", directory / "report")
    assert result.status == 0
    assert "Stored report" in (directory / "report" / "report.html").read_text(encoding="utf-8")
