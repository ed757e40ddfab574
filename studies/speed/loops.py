"""Baseline loops written with DOLFINx alone, and the timing of a PDEModel against one.

Each loop compiles its forms once and uses the fastest of PETSc's direct solvers on that job.
Both times include the mesh and the set-up, with warm caches. A slow loop solves a strided subset
of the samples, and the time of its solves is extrapolated.
"""

import harness

# isort: split

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dolfinx
import numpy as np
import ufl
from dolfinx.fem.petsc import LinearProblem

import pde_dci as dci
from pde_dci import fem

type Solve = Callable[[np.ndarray], Any]  # From one row of parameters to its outputs.
type PetscOptions = dict[str, Any]

DIRECT_SOLVERS = {
    "LU": {"pc_type": "lu"},
    "Cholesky": {"pc_type": "cholesky", "pc_factor_mat_ordering_type": "nd"},
    "CHOLMOD": {"pc_type": "cholesky", "pc_factor_mat_solver_type": "cholmod"},
    "MUMPS": {"pc_type": "lu", "pc_factor_mat_solver_type": "mumps"},
}
PETSC_PREFIXES = (f"loop{index}_" for index in itertools.count())


class LinearForms(NamedTuple):
    """The equation a == L for the Function u, which is 0 on the boundary `dirichlet_boundary`."""

    a: Any
    L: Any
    u: Any
    dirichlet_boundary: str
    parameters: Sequence[Any]
    outputs: Sequence[Any]


def compare_with_loop(
    job: str,
    model_factory: Callable[[], Any],
    loop_factory: Callable[[PetscOptions], Solve],
    rows: np.ndarray,
    target: float,
    stride: int = 1,
    solvers: tuple[str, ...] = tuple(DIRECT_SOLVERS),
) -> harness.Comparison:
    def time_loop(solver: str, subset: np.ndarray) -> tuple[float, np.ndarray]:
        start_time = time.perf_counter()
        solve = loop_factory(DIRECT_SOLVERS[solver])
        first_outputs = solve(subset[0])  # Includes the ordering, which is computed only once.
        setup_end_time = time.perf_counter()
        outputs = np.array([first_outputs, *map(solve, subset[1:])])
        seconds_per_solve = (time.perf_counter() - setup_end_time) / max(len(subset) - 1, 1)
        return setup_end_time - start_time + seconds_per_solve * (len(rows) - 1), outputs

    def run_model() -> tuple[np.ndarray, int]:
        model = model_factory()
        return dci.evaluate(model, rows, label=None), model.full_solves

    pilot_rows = rows[: 2 + len(rows) // (25 * stride)]
    pilot_seconds = {
        solver: min(time_loop(solver, pilot_rows)[0] for _ in range(2)) for solver in solvers
    }
    fastest = min(solvers, key=pilot_seconds.__getitem__)
    peer_seconds, expected = time_loop(fastest, rows[::stride])
    if len(pilot_rows) == len(rows):
        peer_seconds = min(peer_seconds, pilot_seconds[fastest])
    model_factory()(rows[:1])
    seconds, (outputs, solve_count) = harness.time_call(run_model, 3 if stride == 1 else 2)
    error = float(np.max(abs(outputs[::stride] - expected) / abs(expected).max(axis=0)))
    accuracy = f"within {error:.0e}, {solve_count} full solves"
    return harness.Comparison(
        job, seconds, f"DOLFINx, {fastest}", peer_seconds, target, accuracy, error < 1e-9
    )


def build_linear_model(forms: LinearForms) -> fem.PDEModel:
    outputs = {f"q{i}": output for i, output in enumerate(forms.outputs)}
    dirichlet = {forms.dirichlet_boundary: 0}
    return fem.PDEModel(forms.a == forms.L, forms.u, dirichlet=dirichlet, outputs=outputs)


def build_linear_loop(forms: LinearForms, options: PetscOptions) -> Solve:
    u, space = forms.u, forms.u.function_space
    facets = space.mesh.facets(forms.dirichlet_boundary)
    dofs = dolfinx.fem.locate_dofs_topological(space, space.mesh.topology.dim - 1, facets)
    problem = LinearProblem(
        ufl.replace(forms.a, {u: ufl.TrialFunction(space)}),
        forms.L,
        u=u,
        bcs=[dolfinx.fem.dirichletbc(np.zeros(u.ufl_shape), dofs, space)],
        petsc_options_prefix=next(PETSC_PREFIXES),
        petsc_options={"ksp_type": "preonly", **options},
    )
    output_forms = dolfinx.fem.form(list(forms.outputs))

    def solve_sample(row: np.ndarray) -> list[Any]:
        for parameter, value in zip(forms.parameters, row, strict=True):
            parameter.value = value
        problem.solve()
        return [dolfinx.fem.assemble_scalar(form) for form in output_forms]

    return solve_sample


def make_factories(
    forms_factory: Callable[[], LinearForms],
) -> tuple[Callable[[], fem.PDEModel], Callable[[PetscOptions], Solve]]:
    """Factories of the model and of the baseline loop, each of which builds the mesh and forms."""
    return (
        lambda: build_linear_model(forms_factory()),
        lambda options: build_linear_loop(forms_factory(), options),
    )
