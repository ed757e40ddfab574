import inspect
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

import pde_dci as dci
from pde_dci import fem


def create_rod_model(**options):
    """u = a + b x, exactly."""
    from ufl import dot, grad

    mesh = fem.unit_interval(8, **options)
    u, v = mesh.functions()
    a, b = fem.parameters(mesh, "a", "b")
    form = dot(grad(u), grad(v)) * mesh.dx == b * v * mesh.ds("right")
    return fem.PDEModel(form, u, dirichlet={"left": a}, outputs={"end": fem.probe(u, 1.0)})


def compute_update(run_count):
    b, a = np.random.default_rng(0).normal(size=(2, run_count))
    runs = dci.Runs(np.transpose([b, a + 5]), a + 5 + b, ["b", "a"])
    return dci.update(runs, stats.norm(6, 0.5))


def check_fields(fields, result):
    x = fields["initial_mean"].function_space.tabulate_dof_coordinates()[:, 0]
    b, a = result.runs.parameters.T
    solutions = a[:, None] + b[:, None] * x
    for stage, weights in (("initial", None), ("updated", result.weights)):
        mean = np.average(solutions, axis=0, weights=weights)
        std = np.sqrt(np.average((solutions - mean) ** 2, axis=0, weights=weights))
        np.testing.assert_allclose(fields[f"{stage}_mean"].x.array, mean, rtol=1e-8)
        np.testing.assert_allclose(fields[f"{stage}_std"].x.array, std, rtol=1e-8)


def test_fields_are_the_weighted_moments_of_every_solution():
    result = compute_update(600)
    check_fields(fem.field_statistics(create_rod_model(), result), result)


def test_a_sample_of_many_runs_gives_the_closed_form_in_the_paraview_file(tmp_path):
    fem.field_statistics(create_rod_model(), compute_update(50_000), tmp_path / "rod", solves=4000)
    written = ElementTree.parse(next(tmp_path.glob("*.vtu")))
    data = {a.get("Name"): np.array(a.text.split(), float) for a in written.iter("DataArray")}
    x = np.array(written.find(".//Points/DataArray").text.split(), float)[::3]
    # Along a + b the standard deviation is as observed; across it, as it was.
    expected = {
        "initial_mean": 5 + 0 * x,
        "initial_std": np.hypot(1, x),
        "updated_mean": 5 + (1 + x) / 2,
        "updated_std": np.sqrt((0.5 * (1 + x) / 2) ** 2 + (1 - x) ** 2 / 2),
    }
    for name, values in expected.items():
        assert data[name].ravel() == pytest.approx(values, abs=0.05)


def test_a_small_standard_deviation_is_free_of_cancellation():
    a = 1e3 + 1e-6 * np.array([-1.0, 1.0])
    fields = fem.field_statistics(create_rod_model(), dci.Runs(np.transpose([a, [0, 0]]), a))
    assert fields["initial_std"].x.array == pytest.approx(1e-6, rel=1e-4)


def test_solutions_are_not_stored():
    from pde_dci import benchmarks

    problem, max_bytes = benchmarks.diffusion(cells=20), []
    # The first call, on other runs, makes the solver's one-time allocations.
    for run_count, seed in ((3000, 1), (600, 0), (3000, 0)):
        runs = dci.run(problem.exact, problem.initial, run_count, rng=seed)
        tracemalloc.start()
        fem.field_statistics(problem.model, runs)
        max_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert max_bytes[2] - max_bytes[1] < 0.2 * 2400 * problem.model.unknowns * 8


@pytest.mark.parametrize("ranks", [3, 4])
def test_ranks_and_groups_share_the_solves(run_script, tmp_path, ranks):
    code = "\n".join([
        "import numpy as np, pde_dci as dci",
        "from scipy import stats",
        "from pde_dci import fem, parallel",
        *map(inspect.getsource, (create_rod_model, compute_update, check_fields)),
        "result = compute_update(100)",
        "for size in (1, 2):",
        "    model = create_rod_model(comm=parallel.group(size))",
        "    check_fields(fem.field_statistics(model, result, f'rod{size}'), result)",
    ])  # fmt: skip
    process = run_script(code, ranks=ranks)
    assert process.returncode == 0, process.stderr
    assert sorted(path.name for path in tmp_path.glob("*.pvd")) == ["rod1.pvd", "rod2.pvd"]
