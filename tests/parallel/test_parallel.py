"""Distribution of work, under a real mpiexec."""

import json
import os

import pytest


@pytest.mark.parametrize("ranks", [1, 3])
def test_every_rank_gets_the_complete_ordered_result(run_script, tmp_path, monkeypatch, ranks):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    result = run_script(
        """
        import json, os, time
        import numpy as np
        from scipy import stats
        import pde_dci as dci
        from pde_dci import parallel

        comm = parallel.communicator()

        def task(item):
            time.sleep(0.02)
            # A collective call inside a task involves only this rank.
            return dci.evaluate(np.square, [item])[0, 0], comm.rank

        squares, workers = zip(*parallel.ordered_map(task, range(30)))
        unseeded = dci.run(np.sin, stats.norm(), 1000)
        record = {
            "squares": squares,
            "workers": len(set(workers)),
            "short_lists": [parallel.ordered_map(abs, items) for items in ([], [-1])],
            "seed": unseeded.seed,
            "right": bool((unseeded.outputs == np.sin(unseeded.parameters)).all()),
            "threads": os.environ.get("OMP_NUM_THREADS"),
        }
        json.dump(record, open(f"{comm.rank}.json", "w"))
        """,
        ranks=ranks,
    )
    assert result.returncode == 0, result.stderr
    first, *others = (json.loads((tmp_path / f"{r}.json").read_text()) for r in range(ranks))
    assert others == [first] * (ranks - 1)
    assert first["squares"] == [i * i for i in range(30)]
    assert (first["workers"], first["short_lists"], first["right"]) == (ranks, [[], [1]], True)
    if ranks > 1:
        assert 1 <= int(first["threads"]) <= max(1, os.cpu_count() // ranks)


def test_other_ranks_take_work_while_rank_0_is_busy(run_script):
    result = run_script(
        """
        import os, time
        from pde_dci import parallel

        rank = parallel.communicator().rank

        def task(item):
            open(f"rank-{rank}", "w").close()
            open(f"item-{item}", "w").close()
            # Rank 1 waits for rank 0 to start, and rank 0 for the last item to be taken.
            while not os.path.exists("rank-0" if rank else "item-19"):
                time.sleep(0.01)
            return rank

        assert parallel.ordered_map(task, range(20)).count(0) == 1
        """,
        ranks=2,
        timeout=60,
    )
    assert result.returncode == 0, result.stderr


def test_an_error_on_one_rank_is_raised_on_all_and_stops_the_work(run_script, tmp_path):
    result = run_script(
        """
        import time
        import numpy as np
        import pde_dci as dci
        from pde_dci import parallel

        rank = parallel.communicator().rank

        class Unpicklable(Exception):
            def __init__(self, a, b):
                super().__init__(f"{a} {b}")

        def model(x):
            time.sleep(0.01 * len(x))
            if rank == 1:
                raise Unpicklable("mesh", "tangled")
            return x

        calls = [
            lambda: dci.evaluate(model, np.arange(10.0**6)),
            lambda: parallel.ordered_map(model, np.zeros((10**6, 1))),
            lambda: parallel.on_root(lambda: open("missing")),
            lambda: dci.evaluate(np.sin, [float(rank)]),
        ]
        with open(f"{rank}.txt", "w") as log:
            for call in calls:
                try:
                    call()
                except Exception as error:
                    print(error, file=log)
        """,
        ranks=3,
        timeout=90,
    )
    assert result.returncode == 0, result.stderr
    causes = ["mesh tangled", "mesh tangled", "missing", "different parameters"]
    for rank in range(3):
        lines = (tmp_path / f"{rank}.txt").read_text().splitlines()
        assert all(cause in line for cause, line in zip(causes, lines, strict=True))


def test_a_rank_that_dies_outside_shared_work_ends_the_others(run_script):
    result = run_script(
        """
        from pde_dci import parallel
        if parallel.communicator().rank == 1:
            raise RuntimeError("lost its licence")
        parallel.ordered_map(abs, [1, 2])
        """,
        ranks=2,
        timeout=60,
    )
    assert result.returncode not in (0, 255)
    assert "lost its licence" in result.stderr


GROUPED = """
    import sys
    import numpy as np
    import pde_dci as dci
    from pde_dci import parallel

    class Distributed:
        comm = parallel.group(2)

        def __call__(self, x):
            if "fail" in sys.argv and self.comm.rank == 1:
                raise RuntimeError("out of memory")
            return self.comm.allreduce(x / self.comm.size)

    rows = np.arange(500.0)[:, None]
    assert (dci.evaluate(Distributed(), rows, store="store") == rows).all()
    assert len(dci.stored_runs("store")) == 500
"""


def test_groups_solve_each_block_collectively_and_once(run_script):
    result = run_script(GROUPED, ranks=3)
    assert result.returncode == 0, result.stderr


def test_a_rank_that_fails_while_its_group_waits_ends_the_job_with_its_cause(run_script):
    result = run_script(GROUPED, "fail", ranks=2, timeout=60)
    assert result.returncode not in (0, 255)
    assert "out of memory" in result.stderr
