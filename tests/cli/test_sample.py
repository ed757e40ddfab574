import numpy as np

from pde_dci import Report

PROBLEM = """
from scipy import stats
import pde_dci as dci

posterior = dci.Posterior(lambda u: u * [1, 2], {"k": stats.norm(1, 1)}, [2, 4], 1.0)
coarse = lambda u: u * [1.1, 2]
"""


def test_a_users_posterior_is_sampled_and_plotted(run_cli, tmp_path):
    (tmp_path / "mine.py").write_text(PROBLEM)
    result = run_cli(
        "sample", "mine.py", "--draws", 400, "--coarse", "mine.py:coarse", "--store", "chains"
    )
    assert result.status == 0, result.err
    table = Report.load(tmp_path / "results").table("posterior")
    assert table["parameter"] == ["k"]
    assert abs(table["mean"][0] - 11 / 6) < 4 * table["standard_error"][0]
    assert {path.stem for path in tmp_path.glob("results/*.png")} == {
        "traces",
        "marginals",
        "predictive",
    }
    assert np.load(tmp_path / "results/draws.npz")["draws"].shape == (4, 400, 1)


def test_a_new_sampler_is_one_class_and_one_registry_entry(run_script, tmp_path):
    (tmp_path / "mine.py").write_text(PROBLEM)
    code = """
        from pde_dci.bayes.mcmc.kernel import Method, Sampler, apply_metropolis
        from pde_dci.bayes.mcmc.samplers import METHODS
        from pde_dci.cli import main

        class PriorSampler(Sampler):
            def run_step(self, target, state, normal, uniform):
                proposal = self.create_state(target, normal[:, 0])
                log_ratio = state.potential - proposal.potential
                return apply_metropolis(state, proposal, log_ratio, uniform[:, 0, 0])

            def tune_parameters(self, history):
                return self

        METHOD = Method(lambda target, modes: PriorSampler(modes[0].gaussian), lambda d: 100)
        METHODS["prior"] = "__main__:METHOD"
        main()
    """
    result = run_script(code, "sample", "mine.py", "--method", "prior", "--store", "chains")
    assert result.returncode == 0, result.stderr
    report = Report.load(tmp_path / "results")
    table = report.table("posterior")
    assert report.settings["method"] == "prior"
    assert abs(table["mean"][0] - 11 / 6) < 4 * table["standard_error"][0]


def test_the_registry_of_samplers_loads_no_numpy(run_script):
    result = run_script("import sys, pde_dci.bayes.mcmc.samplers; print('numpy' in sys.modules)")
    assert result.stdout.strip() == "False"


def test_chains_that_have_not_mixed_fail_the_command(run_cli):
    result = run_cli(
        "sample", "stuart_teckentrup", "--set", "modes=1", "--draws", 20, "--warmup", 40
    )
    assert result.status == 1
    assert "have not mixed" in " ".join(result.out.split())


def test_a_problem_is_not_a_posterior(run_cli):
    result = run_cli("sample", "quintic")
    assert result.status == 2
    assert "Posterior" in result.err
