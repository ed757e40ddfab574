from pathlib import Path

import numpy as np
import pytest
from scipy import special

pytest.importorskip("dolfinx")

import pde_dci as dci
from pde_dci import benchmarks
from pde_dci.benchmarks.pde.darcy import SENSORS

PARAMETERS = np.random.default_rng(0).normal(size=(6, 100))


def test_unit_permeability_gives_the_closed_form():
    low = -10 * np.array(SENSORS)
    masses = (special.erf(low + 10) - special.erf(low)) / 2
    moments = (np.exp(-(low**2)) - np.exp(-((low + 10) ** 2))) / (20 * np.sqrt(np.pi))
    expected = ((1 + low[:, 0] / 10) * masses[:, 0] - moments[:, 0]) * masses[:, 1]
    assert expected == pytest.approx([0.714, 0.126, 0.477], abs=5e-4)
    assert benchmarks.darcy(20, outputs=3).model(np.zeros(100))[0] == pytest.approx(
        expected, abs=1e-6
    )


def test_the_same_parameters_converge_at_second_order():
    problem = benchmarks.darcy(20, outputs=3)
    reference = problem.refine(2, degree=2)(PARAMETERS)
    errors = [
        np.linalg.norm(problem.refine(factor)(PARAMETERS) - reference) for factor in (1, 2, 4)
    ]
    assert -np.diff(np.log2(errors)) == pytest.approx(2, abs=0.15)


def test_the_fast_path_agrees_with_direct_solves():
    problem = benchmarks.darcy(12)
    assert problem.model(PARAMETERS) == pytest.approx(
        problem.refine(fast=False)(PARAMETERS), abs=1e-10
    )


@pytest.mark.parametrize("outputs", [1, 3])
def test_a_thousand_runs_predict_the_data(outputs):
    problem = benchmarks.darcy(20, outputs)
    runs = dci.run(problem.model, problem.initial, 1000, rng=0)
    assert (runs.parameters.shape, runs.outputs.shape) == ((1000, 100), (1000, outputs))
    result = dci.update(runs, problem.observed)
    assert result.unreached < 0.02
    assert result.mean(runs.outputs).value[0] == pytest.approx(0.7, abs=0.003)


def test_the_solver_script_on_a_distributed_mesh_gives_the_same_outputs(run_python, tmp_path):
    script = Path(__file__).parents[2] / "solvers" / "solve_darcy.py"
    result = run_python(script, "--cells", 12, "--out", tmp_path, ranks=2)
    assert result.returncode == 0, result.stderr
    outputs = dci.Report.load(tmp_path).table("outputs").rows[0][2:5]
    assert outputs == pytest.approx(benchmarks.darcy(12, 3).model(PARAMETERS[0])[0], abs=1e-9)
    assert (tmp_path / "darcy.pvd").exists()


def test_converge_takes_the_meshes_as_its_levels(run_cli):
    assert run_cli("converge", "darcy", "--samples", 500, "--out", "darcy").status == 0
    table = dci.Report.load("darcy").table("convergence")
    assert table["level"] == [5, 10, 20, 40]
    assert table["map_error"][1] > 3 * table["map_error"][2]
