"""What must hold for every family."""

import numpy as np
import pytest
from scipy import stats

import pde_dci as dci
from pde_dci import benchmarks
from pde_dci.surrogates import FAMILIES, FROM_RUNS, fit, load, sequence

MIXED = dci.Independent(k=stats.lognorm(0.4), h=stats.t(5), w=stats.beta(2, 3))


def evaluate_smooth_map(x):
    return np.log(1 + x[:, 0]) * (1 + x[:, 2]) + 0.2 * np.arcsinh(x[:, 1])


PROBLEMS = {
    "mixed": dci.Problem(evaluate_smooth_map, MIXED, None),
    "ishigami": benchmarks.ishigami(),
    "kinked": benchmarks.sobol_g([0.5, 2]),
}


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("name", FAMILIES)
def test_the_error_estimate_is_near_the_true_error(name, problem, compute_true_error):
    predict_outputs, initial = PROBLEMS[problem].model, PROBLEMS[problem].initial
    for surrogate in sequence(name, predict_outputs, initial, [3, 4]).values():
        true_error = compute_true_error(surrogate, predict_outputs, initial)
        assert true_error / 2 - 1e-12 < surrogate.error[0] < 4 * true_error + 1e-12
        local = surrogate.local_error(initial.sample(2000, rng=0))
        assert 1 / 3 < (np.sqrt(np.mean(local**2)) + 1e-8) / (surrogate.error[0] + 1e-8) < 3


@pytest.mark.parametrize("name", FAMILIES)
def test_levels_share_their_solves_and_a_store_saves_them(name, record_calls, tmp_path):
    predict_outputs = record_calls(evaluate_smooth_map)
    surrogate = sequence(name, predict_outputs, MIXED, [1, 2], store=tmp_path)
    assert len(set(predict_outputs.points)) == len(predict_outputs.points) == surrogate[2].solves
    predict_outputs.points.clear()
    resumed = sequence(name, predict_outputs, MIXED, [1, 2], store=tmp_path)
    assert len(predict_outputs.points) <= 2  # The store checks that the model is unchanged.
    assert resumed[2].error == pytest.approx(surrogate[2].error, rel=1e-4)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_saved_surrogate_is_loaded_unchanged(name, tmp_path):
    def predict_outputs(x):
        return np.c_[1e-12 * evaluate_smooth_map(x), 1e9 + x[:, 2], np.full(len(x), 0.1)]

    predict_outputs.output_names = ["tiny", "shifted", "constant"]
    surrogate, points = sequence(name, predict_outputs, MIXED, [2])[2], MIXED.sample(50, rng=0)
    assert (
        np.abs(surrogate(points) - predict_outputs(points)).mean(axis=0) < [1e-13, 0.03, 1e-15]
    ).all()
    surrogate.save(tmp_path / "saved")
    loaded = load(tmp_path / "saved")
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]
    assert (loaded(points) == surrogate(points)).all()
    assert (loaded.local_error(points) == surrogate.local_error(points)).all()
    assert (loaded.parameter_names, loaded.output_names[1]) == (("k", "h", "w"), "shifted")
    assert loaded.solves == surrogate.solves


@pytest.mark.parametrize("name", FROM_RUNS)
def test_repeated_runs_do_not_lower_the_error_estimate(name):
    runs = dci.run(evaluate_smooth_map, MIXED, 30, rng=0)
    replicated_runs = dci.Runs(np.tile(runs.parameters, (3, 1)), np.tile(runs.outputs, (3, 1)))
    surrogate = fit(name, replicated_runs, MIXED)
    assert surrogate.solves == 90
    assert 1 / 3 < surrogate.error / fit(name, runs).error < 3


@pytest.mark.parametrize("initial", [None, [stats.uniform(-1, 2)] * 3])
@pytest.mark.parametrize("name", FROM_RUNS)
def test_a_three_level_factorial_design_is_fitted(name, initial, compute_true_error):
    def predict_outputs(x):
        return np.exp(x @ [0.5, 0.2, 0.1])

    x = np.array(np.meshgrid(*[[-1.0, 0, 1]] * 3)).reshape(3, -1).T
    surrogate = fit(name, dci.Runs(x, predict_outputs(x)), initial)
    assert compute_true_error(surrogate, predict_outputs, [stats.uniform(-1, 2)] * 3) < 0.02


@pytest.mark.parametrize("name", FROM_RUNS)
def test_a_constant_model_is_fitted(name):
    surrogate = fit(name, dci.run(lambda x: np.full(len(x), 3.0), MIXED, 20, rng=0))
    assert surrogate(MIXED.sample(5, rng=1)) == pytest.approx(3)
    assert surrogate.error == 0


def test_wrong_names_are_rejected():
    with pytest.raises(ValueError, match="only active, adaptive, chaos"):
        sequence("kriging", evaluate_smooth_map, MIXED, [1])
    with pytest.raises(ValueError, match="use one of active, gp, gp-smooth, least-squares, sparse"):
        fit("smolyak", dci.run(evaluate_smooth_map, MIXED, 10, rng=0))


def test_ranks_agree(run_script):
    code = """
        from pde_dci import benchmarks, parallel, surrogates

        problem = benchmarks.ishigami()
        for name in ("chaos", "adaptive", "cubic-spline", "sparse", "gp"):
            distributed, serial = (
                surrogates.sequence(name, problem.model, problem.initial, [1, 2], comm=comm)[2]
                for comm in (None, parallel.SERIAL_COMM)
            )
            distributed.save("saved.npz")
            loaded = surrogates.load("saved.npz")
            assert abs(loaded([1, 2, 3]) - serial([1, 2, 3])) < 1e-6, name
            parallel.communicator().Barrier()
    """
    result = run_script(code, ranks=2)
    assert result.returncode == 0, result.stderr


def test_the_commands_list_the_families_without_loading_numpy(run_script):
    code = """
        import argparse, sys
        from pde_dci.cli import converge, invert
        from pde_dci.surrogates import FAMILIES, FROM_RUNS

        for command, names in ((converge, FAMILIES), (invert, FROM_RUNS)):
            command.add_options(parser := argparse.ArgumentParser())
            assert all(name in "".join(parser.format_help().split()) for name in names)
        assert "numpy" not in sys.modules
    """
    result = run_script(code)
    assert result.returncode == 0, result.stderr


def test_the_names_load_no_heavy_library(run_script):
    code = """
        import sys
        from pde_dci.surrogates import FAMILIES
        assert not {"numpy", "scipy"} & set(sys.modules)
        from pde_dci.surrogates import project
        assert not {"numba", "sklearn", "chaospy"} & set(sys.modules)
    """
    assert run_script(code).returncode == 0
