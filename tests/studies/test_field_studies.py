from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("dolfinx")

from conductivity import recover_conductivity
from darcy_flow import compare_meshes, rank_updated_modes

import pde_dci as dci


def test_darcys_push_forward_and_update_converge_at_second_order():
    report = compare_meshes([15, 30, 60], 300, seed=0)
    assert report.table("orders").rows[0] == pytest.approx([2, 2, 2], abs=0.35)
    # Against h/4, errors of order 2 at h and h/2 have the ratio (16 - 1) / (4 - 1).
    coarse_error, fine_error, _ = report.table("convergence")["map_error"]
    assert coarse_error / fine_error == pytest.approx(5, rel=0.25)


def test_the_data_update_the_modes_that_the_output_is_sensitive_to():
    table = rank_updated_modes(15, 6000, seed=0).table("modes")
    # The data lie below most predictions, and are much narrower.
    assert np.all(np.multiply(table["mean"], table["sensitivity"])[:4] < 0)
    assert max(table["std"][:4]) < 1
    assert abs(table["sensitivity"][0]) == max(np.abs(table["sensitivity"]))


def test_the_conductivity_is_recovered_within_its_band(tmp_path):
    table = recover_conductivity("matern", 1000, 0.001, 100, 0, tmp_path, chains=1).table(
        "recovery"
    )
    # The L² norm of four Gaussian bumps exp(-100 r²), whose overlap is negligible.
    assert table["prior_error"][0] == pytest.approx(np.sqrt(4 * np.pi / 200), rel=0.03)
    assert table["error"][0] < 0.35 * table["prior_error"][0]
    assert table["covered"][0] > 0.8
    vtu_text = next(tmp_path.glob("*.vtu")).read_text()
    assert all(f'Name="{name}"' in vtu_text for name in ("estimate", "lower", "upper", "truth"))


def test_a_small_rate_study_on_two_ranks_gives_the_theoretical_rates(run_python, tmp_path):
    script = Path(__file__).parents[2] / "studies" / "conductivity_rates.py"
    options = ["--sizes", 250, 8000, "--replicates", 3, "--modes", 80, "--rings", 7, "--draws", 100]
    result = run_python(script, *options, "--out", tmp_path, ranks=2, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    report = dci.Report.load(tmp_path)
    errors, table = report.table("errors"), report.table("rates")
    rates = [np.log(np.divide(*errors[name])) / np.log(32) for name in ("u_error", "f_error")]
    assert table["rate"] == pytest.approx(rates)
    assert table["theory"] == pytest.approx([4.5 / 11, 2.5 / 11])
    assert table["rate"][0] == pytest.approx(4.5 / 11, abs=0.07)
    assert 2.5 / 11 - 0.05 < table["rate"][1] < table["rate"][0]
