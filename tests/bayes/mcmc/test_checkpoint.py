import numpy as np
import pytest
from scipy import stats

import pde_dci as dci
from pde_dci import bayes
from pde_dci.execution.store.segments import read_segments

SCRIPT = """
    import os, signal, sys
    import numpy as np
    import pde_dci as dci
    from pde_dci import bayes, parallel

    calls, max_calls = 0, int(sys.argv[1])

    def solve_model(u):
        global calls
        calls += len(u)
        if calls > max_calls > 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return u**3 + u[:, ::-1]

    posterior = dci.Posterior(solve_model, bayes.Gaussian([1, 0], 1), [1, 2], 0.5)
    draws = dci.sample(posterior, 300, 5, chains=3, warmup=120, store=sys.argv[2]).draws
    members = bayes.ensemble_kalman(posterior, 20, 0).members
    parallel.on_root(lambda: np.savez("result.npz", draws=draws, members=members))
"""


def evaluate_cubic(u):
    return u**3 + u[:, ::-1]


def create_posterior(**changes):
    return dci.Posterior(evaluate_cubic, bayes.Gaussian([1, 0], 1), [1, 2], 0.5).changed(**changes)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_a_killed_run_resumes_on_other_ranks_to_the_same_draws(run_script, tmp_path):
    batch_sizes = []
    expected = dci.sample(
        create_posterior(model=lambda u: batch_sizes.append(len(u)) or evaluate_cubic(u)),
        300,
        5,
        chains=3,
        warmup=120,
    )
    assert run_script(SCRIPT, sum(batch_sizes) - 600, "store").returncode != 0
    assert list((tmp_path / "store" / "chains").iterdir())
    process = run_script(SCRIPT, 0, "store", ranks=2)
    assert process.returncode == 0, process.stderr
    result = np.load(tmp_path / "result.npz")
    assert result["draws"] == pytest.approx(expected.draws, abs=1e-9)
    assert result["members"] == pytest.approx(
        bayes.ensemble_kalman(create_posterior(), 20, 0).members
    )


@pytest.mark.parametrize(
    "options",
    [
        {"method": "pcn", "thin": 3},
        {"method": "hmc"},
        {},
        {"coarse": lambda u: evaluate_cubic(u) + 0.1},
    ],
)
def test_truncated_files_and_more_draws_give_the_uninterrupted_run(options, tmp_path):
    options = {"warmup": 40, "chains": 3, **options}
    expected = dci.sample(create_posterior(), 50, 1, **options)
    dci.sample(create_posterior(), 30, 1, store=tmp_path, **options)
    for fraction in (0.9, 0.3):
        for path in (tmp_path / "chains").iterdir():
            path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
        resumed = dci.sample(create_posterior(), 50, store=tmp_path, **options)
        assert np.array_equal(resumed.draws, expected.draws)
        assert (resumed.solves, resumed.seed) == (expected.solves, 1)


@pytest.mark.parametrize("d", [2, 30])
def test_how_steps_are_grouped_changes_no_draw(d, monkeypatch, tmp_path):
    """With no time between writes, a store is filled as for a slow model: one step per batch."""
    prior = bayes.Gaussian(np.ones(d), 0.5 + np.eye(d))
    options = {"warmup": 40, "thin": 3, "rng": 1}
    problem = create_posterior(prior=prior, data=np.ones(d), noise=2.0)
    batched = dci.sample(problem, 50, **options)
    monkeypatch.setattr("pde_dci.bayes.mcmc.runner._WRITE_INTERVAL_SECONDS", 0)
    stepwise = dci.sample(problem, 50, store=tmp_path, **options)
    assert np.array_equal(stepwise.draws, batched.draws)
    assert np.array_equal(stepwise.acceptance, batched.acceptance)


@pytest.mark.parametrize("method", ["adaptive", "hmc", "pcn"])
def test_stored_rows_have_the_columns_of_format_1(method, tmp_path):
    chains = dci.sample(
        create_posterior(), 50, 0, method=method, chains=1, warmup=0, store=tmp_path
    )
    keys, rows = read_segments(tmp_path / "chains")
    assert keys.tolist() == [[0, draw] for draw in range(50)]
    assert rows.shape[1] == (13 if method == "hmc" else 11)
    totals = rows[:, :8].sum(axis=0)
    assert totals[:3] == pytest.approx([chains.solves, 0, 50 * chains.acceptance[0]])
    assert totals[3] >= totals[4] > 0 if method == "adaptive" else not totals[3:].any()
    assert rows[:, 8] == pytest.approx(-chains.log_likelihood[0])
    assert rows[:, 9:11] + [1, 0] == pytest.approx(chains.draws[0])


def test_finished_chains_are_not_solved_again(create_linear_problem, tmp_path):
    exact = create_linear_problem()
    dci.sample(exact.posterior, 50, 0, warmup=40, store=tmp_path)
    exact.model.solve_count = 0
    dci.sample(exact.posterior, 50, 0, warmup=40, store=tmp_path)
    assert exact.model.solve_count == 4


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"data": [1, 2.01]}, {}),
        ({"noise": 0.51}, {}),
        ({"model": lambda u: 1.01 * evaluate_cubic(u)}, {}),
        ({"prior": stats.norm([1, 0], 2)}, {}),
        ({}, {"rng": 1}),
        ({}, {"method": "hmc"}),
        ({}, {"chains": 2}),
    ],
)
def test_a_changed_posterior_is_rejected(changes, options, tmp_path):
    defaults = {"rng": 0, "method": "pcn", "warmup": 0, "store": tmp_path}
    dci.sample(create_posterior(), 10, **defaults)
    before = read_files(tmp_path)
    with pytest.raises(dci.StoreError, match="left untouched"):
        dci.sample(create_posterior(**changes), 20, **defaults | options)
    assert read_files(tmp_path) == before


def test_a_solver_that_stops_working_stops_the_run(tmp_path):
    calls = []

    def solve_model(u):
        calls.append(1)
        if len(calls) > 3000:
            raise ConnectionError("the licence server is down")
        return evaluate_cubic(u)

    with pytest.raises(dci.ModelError, match="licence server"):
        dci.sample(
            create_posterior(model=solve_model), 4000, 0, method="pcn", warmup=40, store=tmp_path
        )
    resumed = dci.sample(create_posterior(), 4000, 0, method="pcn", warmup=40, store=tmp_path)
    assert resumed.failures == 0
