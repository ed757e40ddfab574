"""The scripts that solve on distributed meshes."""

from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]


def test_the_diffusion_solver_converges_and_writes_its_field(run_python, tmp_path):
    tables = []
    for cells, ranks in ((8, None), (16, 2)):
        script = ROOT / "solvers" / "solve_diffusion.py"
        result = run_python(script, "--cells", cells, "--degree", 2, "--out", "out", ranks=ranks)
        assert result.returncode == 0, result.stderr
        assert result.stdout.count("l2_error") == 1
        tables.append(pd.read_csv(tmp_path / "out" / "errors.csv").iloc[0])
    coarse, fine = tables
    assert coarse["l2_error"] / fine["l2_error"] == pytest.approx(8, rel=0.05)
    assert coarse["h1_error"] / fine["h1_error"] == pytest.approx(4, rel=0.05)
    assert (fine["ranks"], fine["output"]) == pytest.approx((2, 0.4308480789), abs=1e-7)
    assert (tmp_path / "out" / "diffusion.pvd").exists()
    assert len(list((tmp_path / "out").glob("*.vtu"))) == 2


def test_grouping_changes_no_output_of_the_large_mesh_study(run_python, tmp_path):
    result = run_python(ROOT / "studies" / "large_mesh.py", "--cells", 12, "--out", "out", ranks=2)
    assert result.returncode == 0, result.stdout + result.stderr
    table = pd.read_csv(tmp_path / "out" / "groups.csv")
    assert table["ranks_a_group"].tolist() == [2, 1]
    assert table["change"].max() < 1e-10
    assert table["error"].max() < 1e-3
