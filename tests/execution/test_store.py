import json
import shutil
import struct
import zlib

import numpy as np
import pytest
from scipy import stats

import pde_dci as dci

INITIAL = dci.Independent(a=stats.norm(), b=stats.uniform(0, 2))


class CountingModel:
    def __init__(self, scale=1.0):
        self.scale, self.solve_count = scale, 0

    def __call__(self, x):
        self.solve_count += len(x)
        return self.scale * np.column_stack([x[:, 0] * x[:, 1], np.exp(x[:, 0])])


def read_files(directory):
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in directory.rglob("*") if p.is_file()}


def test_more_samples_reuse_those_stored(tmp_path):
    first = dci.run(CountingModel(), INITIAL, 300, store=tmp_path)
    model = CountingModel()
    more = dci.run(model, INITIAL, 1000, store=tmp_path)
    assert 700 < model.solve_count <= 702
    assert (more.outputs == dci.run(CountingModel(), INITIAL, 1000, first.seed).outputs).all()
    assert len(dci.stored_runs(tmp_path)) == 1000


def test_quadrature_resumes_too(tmp_path):
    first = dci.project(CountingModel(), INITIAL, 3, 10, store=tmp_path)
    model = CountingModel()
    resumed = dci.project(model, INITIAL, 3, 10, store=tmp_path)
    assert model.solve_count <= 2
    assert (resumed.coefficients == first.coefficients).all()
    with pytest.raises(dci.StoreError, match="another initial distribution"):
        dci.project(model, [stats.norm(), stats.uniform(0, 3)], 3, 10, store=tmp_path)


@pytest.mark.parametrize(
    ("model", "initial", "seed", "message"),
    [
        (CountingModel(1.0001), INITIAL, 0, "model has changed"),
        (lambda x: x[:, 0], INITIAL, 0, "gave 2 outputs"),
        (CountingModel(), INITIAL, 1, "seed 0, not 1"),
        (CountingModel(), [stats.norm(), stats.uniform(0.001, 2)], 0, "another initial"),
        (CountingModel(), [stats.norm()] * 3, 0, "another initial"),
    ],
)
def test_a_changed_campaign_is_rejected_and_the_store_untouched(
    tmp_path, model, initial, seed, message
):
    dci.run(CountingModel(), INITIAL, 50, 0, store=tmp_path)
    before = read_files(tmp_path)
    with pytest.raises(dci.StoreError, match=message):
        dci.run(model, initial, 100, seed, store=tmp_path)
    assert read_files(tmp_path) == before


def test_a_store_in_use_is_rejected(tmp_path):
    def model(x):
        with pytest.raises(dci.StoreError, match="Another campaign"):
            dci.run(CountingModel(), INITIAL, 10, 0, store=tmp_path)
        return x

    assert len(dci.run(model, INITIAL, 10, 0, store=tmp_path)) == 10


def test_a_failed_solve_keeps_the_finished_ones(tmp_path):
    complete = dci.run(CountingModel(), INITIAL, 100, 0)

    def solve_or_raise(x):
        if (x == complete.parameters[60]).any():
            raise RuntimeError("diverged")
        return CountingModel()(x)

    with pytest.raises(dci.ModelError, match="diverged"):
        dci.run(solve_or_raise, INITIAL, 100, 0, store=tmp_path)
    model = CountingModel()
    assert (dci.run(model, INITIAL, 100, 0, store=tmp_path).outputs == complete.outputs).all()
    assert model.solve_count <= 42


def test_a_file_truncated_or_damaged_anywhere_costs_only_solves(tmp_path):
    complete = dci.run(CountingModel(), INITIAL, 20, 0, store=tmp_path / "complete")
    (segment,) = (tmp_path / "complete").rglob("*.runs")
    data = segment.read_bytes()
    for case, cut in enumerate(np.random.default_rng(0).integers(len(data), size=40)):
        copy = shutil.copytree(tmp_path / "complete", tmp_path / str(case))
        suffix = bytes([data[cut] ^ 0xFF]) + data[cut + 1 :] if case % 2 else b""
        (copy / "model" / segment.name).write_bytes(data[:cut] + suffix)
        assert (
            dci.run(CountingModel(), INITIAL, 20, 0, store=copy).outputs == complete.outputs
        ).all()


def test_the_documented_format_opens(tmp_path):
    block = struct.pack("<QII", 2, 1, 1) + struct.pack("<4d", 1, 10, 2, 20)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/a.runs").write_bytes(block + struct.pack("<I", zlib.crc32(block)))
    (tmp_path / "store.json").write_text(json.dumps({"format": 1}))
    assert dci.stored_runs(tmp_path).outputs.tolist() == [[10], [20]]
    (tmp_path / "store.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(dci.StoreError, match="Upgrade"):
        dci.stored_runs(tmp_path)


CAMPAIGN = """
    import os, resource, signal, sys, time
    import numpy as np
    from scipy import stats
    import pde_dci as dci

    solve_count = 0

    def solve(x):
        global solve_count
        solve_count += 1
        time.sleep(0.005)
        if solve_count == 60 and sys.argv[1] == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if solve_count == 1 and sys.argv[1] == "fill":
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1001, 1001))
        return np.sin(x)

    runs = dci.run(dci.pointwise(solve), stats.norm(), 300, rng=0, store="store")
    assert (runs.outputs == dci.run(np.sin, stats.norm(), 300, rng=0).outputs).all()
"""


@pytest.mark.parametrize(("fault", "before", "after"), [("kill", 2, 3), ("fill", None, 2)])
def test_a_campaign_resumes_with_other_ranks_after_a_kill_or_a_full_disk(
    run_script, tmp_path, fault, before, after
):
    stopped = run_script(CAMPAIGN, fault, ranks=before)
    assert stopped.returncode != 0
    assert fault == "kill" or "Cannot write to the store" in stopped.stderr
    assert 20 <= len(dci.stored_runs(tmp_path / "store")) < 300
    resumed = run_script(CAMPAIGN, "none", ranks=after)
    assert resumed.returncode == 0, resumed.stderr
    assert len(dci.stored_runs(tmp_path / "store")) == 300  # None was solved and stored twice.
