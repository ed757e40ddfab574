"""Meshes shared among ranks, under a real mpiexec."""

import json

import numpy as np
import pytest

MODELS = """
import json
import numpy as np, ufl
from mpi4py import MPI
from ufl import dot, grad
import pde_dci as dci
from pde_dci import fem, parallel

def build_model(comm, nonlinear=False, transient=False, **options):
    mesh = fem.unit_square(12, comm=comm, regions={"corner": lambda x: x.max(axis=0) < 0.2})
    u, v = mesh.functions(2)
    k, g = fem.parameters(mesh, "k", "g")
    a = k * (1 + u**2 if nonlinear else 1) * dot(grad(u), grad(v)) * mesh.dx
    a += u.dx(1) * v * mesh.dx if nonlinear else 0
    time = fem.Time(u, 0.1, 3, initial=mesh.x[0]) if transient else None
    if transient:
        a += (u - time.previous) / time.dt * v * mesh.dx
    diagonal = np.linspace([0, 0], [1, 1], 13)
    outputs = {
        "probes": fem.probe(u, diagonal[1:]),
        "gradients": fem.probe(u.dx(0), diagonal[::4]),
        "box": fem.average(u, box=[(0.01, 0.13), (0.02, 0.21)]),
        "corner": fem.average(u**2, "corner"),
        "flux": fem.flux(k * grad(u), "left"),
    }
    L = ufl.sin(g * mesh.x[1]) * v * mesh.dx + v * mesh.dx("corner")
    sides = {"left": g * mesh.x[1]}
    return fem.PDEModel(a == L, u, dirichlet=sides, outputs=outputs, time=time, **options)

world = MPI.COMM_WORLD
rows = np.array([[1, 0.5], [0.3, 1], [2, 2]])
"""


def test_sharing_a_mesh_does_not_change_the_outputs(run_script):
    code = """
errors = {}
for name, options in {
    "linear": {},
    "multigrid": {"solver": "iterative"},
    "unsymmetric": {"nonlinear": True, "solver": "iterative"},
    "transient": {"nonlinear": True, "transient": True},
}.items():
    serial = build_model(MPI.COMM_SELF, **options | {"solver": "direct"})
    shared = build_model(world, **options)
    errors[name] = abs(dci.evaluate(shared, rows[:1]) - serial(rows[:1])).max()
    if "transient" not in options:
        gradients = [model.gradient(rows[1], np.arange(19) / 19) for model in (shared, serial)]
        errors[f"{name} gradient"] = abs(gradients[0] - gradients[1]).max()
if world.rank == 0:
    print(json.dumps(errors))
"""
    process = run_script(MODELS + code, ranks=2)
    assert process.returncode == 0, process.stderr
    errors = json.loads(process.stdout)
    assert len(errors) == 7
    assert np.max(list(errors.values())) < 1e-10, errors


def test_errors_are_raised_on_every_rank_of_a_shared_mesh(run_script):
    code = """
def capture_message(call):
    try:
        call()
    except ValueError as error:
        return str(error)

model = build_model(world)
u, v = fem.unit_square(4, comm=world).functions()
calls = [
    lambda: model([[0, 1]]),
    lambda: dci.evaluate(model, [[1, 1], [0, 1]]),
    lambda: model([[1, world.rank]]),
    lambda: model([[1, np.nan if world.rank else 1]]),
    lambda: fem.probe(u, (2, 2)),
]
messages = world.gather([capture_message(call) for call in calls])
assert np.isfinite(model(rows)).all()
if world.rank == 0:
    print(json.dumps(messages))
"""
    process = run_script(MODELS + code, ranks=2)
    assert process.returncode == 0, process.stderr
    causes = ["singular", "singular", "different parameters", "NaN", "outside the mesh"]
    for messages in json.loads(process.stdout):
        assert all(cause in message for cause, message in zip(causes, messages, strict=True))


@pytest.mark.parametrize("call", ["model(rows)", "fem.measure(fem.average(u))"])
def test_a_call_from_only_one_rank_aborts_the_job_with_a_hint(run_script, call):
    code = f"""
import functools, time
parallel.wait_for_ranks = functools.partial(parallel.wait_for_ranks, timeout=2)
model = build_model(world)
u = model.solution(rows[0])
if world.rank == 0:
    time.sleep(2.5 if "model" in {call!r} else 0)
print(fem.measure(fem.probe(u + 1, (-0.001, 0.04))).round(1), flush=True)
if world.rank == 0:
    {call}
world.Barrier()
"""
    process = run_script(MODELS + code, ranks=2, timeout=60)
    assert process.returncode == 2
    assert process.stdout.count("[1.]") == 2
    assert "must all make each call" in process.stderr


def test_stokes_flow_in_si_units_and_with_a_floating_pressure(run_script):
    code = """
import basix.ufl, dolfinx
mesh = fem.unit_square(6, comm=world)
parts = [basix.ufl.element("P", "triangle", 2, shape=(2,)), basix.ufl.element("P", "triangle", 1)]
w = dolfinx.fem.Function(dolfinx.fem.functionspace(mesh, basix.ufl.mixed_element(parts)))
(u, p), (v, q), y = ufl.split(w), ufl.TestFunctions(w.function_space), mesh.x[1]
viscosity, speed = fem.parameters(mesh, "viscosity", "speed")
F = (viscosity * ufl.inner(grad(u), grad(v)) - p * ufl.div(v) - q * ufl.div(u)) * mesh.dx
for sides in (("left", "top", "bottom"), "boundary"):
    dirichlet = {sides: (speed * y * (1 - y), 0, None)}
    model = fem.PDEModel(F == 0, w, dirichlet=dirichlet, outputs={"p": fem.probe(p, (0, 0.5))})
    try:
        result = model([[1e18, 1e-9]]).item()
    except fem.SolveError as error:
        result = error
    if world.rank == 0:
        print(result)
"""
    process = run_script(MODELS + code, ranks=2)
    assert process.returncode == 0, process.stderr
    pressure, message = process.stdout.splitlines()
    assert float(pressure) == pytest.approx(2e9)
    assert "singular" in message


def test_more_ranks_than_cells(run_script):
    code = """
mesh = fem.unit_interval(2, comm=world)
u, v = mesh.functions(2)
(f,) = fem.parameters(mesh, "f")
outputs = {"probe": fem.probe(u, 0.5), "box": fem.average(u, box=[(0, 1)]), "all": fem.average(u)}
equation = dot(grad(u), grad(v)) * mesh.dx == f * v * mesh.dx
outputs = fem.PDEModel(equation, u, dirichlet={"boundary": f - 24}, outputs=outputs)([[24]])
if world.rank == 0:
    print(outputs[0].tolist())
"""
    process = run_script(MODELS + code, ranks=3)
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout) == pytest.approx([3, 2, 2])


def test_a_grid_in_blocks_has_every_interior_and_exterior_facet_once(run_script):
    code = """
        import dolfinx, numpy as np, pytest
        from mpi4py import MPI
        from pde_dci import fem

        def count_facets(mesh):
            kinds = dolfinx.fem.IntegralType.interior_facet, dolfinx.fem.IntegralType.exterior_facet
            owned = np.arange(mesh.topology.index_map(mesh.topology.dim - 1).size_local, dtype="i")
            listed = zip(kinds, (owned, mesh.facets("boundary")))
            domains = dolfinx.fem.compute_integration_domains
            entities = (domains(kind, mesh.topology, part) for kind, part in listed)
            return [mesh.comm.allreduce(len(part)) for part in entities]

        for cells, shape in [((2, 25, 17), "tetrahedron"), ((17, 2, 25), "hexahedron")]:
            extent = [(0, 1)] * len(cells)
            mesh = fem.grid(cells, extent, shape=shape, comm=MPI.COMM_WORLD)
            assert count_facets(mesh) == count_facets(fem.grid(cells, extent, shape=shape))
            index_map = mesh.topology.index_map(len(cells))
            mean_count = index_map.size_global / mesh.comm.size
            assert index_map.size_local == pytest.approx(mean_count, rel=0.13)
            assert 0 < index_map.num_ghosts < index_map.size_local / 3
    """
    process = run_script(code, ranks=4)
    assert process.returncode == 0, process.stderr
