"""The mean and the standard deviation of a solution, before and after an update."""

import zlib
from typing import TYPE_CHECKING

import dolfinx
import numpy as np

from pde_dci import parallel
from pde_dci._limits import MAX_FIELD_SOLVES
from pde_dci._types import Array, FilePath
from pde_dci._validation import validate_integer
from pde_dci._weighted import subsample_stratified
from pde_dci.core import Runs
from pde_dci.fem.meshes.paraview import write_fields
from pde_dci.fem.model import PDEModel

if TYPE_CHECKING:
    from pde_dci.consistent import Update

_VALUES_PER_BLOCK = 2**21


def field_statistics(
    model: PDEModel,
    result: Update | Runs,
    path: FilePath | None = None,
    *,
    solves: int = 10_000,
    comm: parallel.Comm = None,
) -> dict[str, dolfinx.fem.Function]:
    """Compute the mean and standard deviation of the solution at every node.

    One solve per run serves both distributions, and no solution is stored.

    Args:
        model: The model to solve. If it is time-dependent, its final state is used.
        result: An Update or Runs, which may come from a surrogate of `model` or from a table.
        path: Where to write the fields for ParaView, as `write_fields` does.
        solves: The maximum number of solves. Of more runs, a weighted subsample is used.
        comm: The ranks that share the solves; by default all.

    Returns:
        The Functions initial_mean, initial_std and, for an Update, updated_mean and updated_std.

    Raises:
        ValueError: If an argument is invalid, the elements are not Lagrange, or ranks have
            different runs.
        SolveError: If a solve fails.

    >>> import pde_dci as dci
    >>> from pde_dci import benchmarks
    >>> problem = benchmarks.diffusion(cells=8)
    >>> runs = dci.run(problem.model, problem.initial, samples=50, rng=0)
    >>> list(field_statistics(problem.model, runs))
    ['initial_mean', 'initial_std']
    """
    from pde_dci.consistent import Update  # Deferred, for the import time of `fem`.

    if not (isinstance(model, PDEModel) and isinstance(result, Update | Runs)):
        raise ValueError("field_statistics takes a PDEModel, and then an Update or Runs.")
    if not model.space.element.interpolation_ident:
        raise ValueError("field_statistics needs Lagrange elements, whose dofs are point values.")
    world, solver_comm = parallel.communicator(comm), model.comm
    solves = validate_integer(solves, "solves", minimum=2, maximum=MAX_FIELD_SOLVES)
    rows, weights = _select_runs(model, result, solves)
    if not parallel.is_equal_on_all_ranks(rows, world):
        raise ValueError("The ranks were given different runs. Draw them from one seed.")
    can_share = world.size > solver_comm.size and _is_partitioned_identically(model, world)
    comm = world if can_share else solver_comm

    # Centring on one solution avoids cancellation where the standard deviation is small.
    reference_row = rows[weights[-1].argmax(), None]
    center = parallel.on_every_rank(lambda: model.solutions(reference_row)[0], comm)
    sums = np.zeros((2, len(weights), len(center)))

    def accumulate_block(block: slice) -> None:
        offsets = model.solutions(rows[block]) - center
        sums[0] += weights[:, block] @ offsets
        sums[1] += weights[:, block] @ offsets**2

    block_size = max(1, min(512, _VALUES_PER_BLOCK // model.unknowns))
    parallel.map_blocks(
        accumulate_block,
        len(rows),
        comm,
        get_block_size=lambda: block_size,
        solver_comm=solver_comm,
        label="Fields",
    )
    if comm.size > solver_comm.size:
        part_count = 1 + model.unknowns * comm.size // _VALUES_PER_BLOCK
        for part in np.array_split(sums, part_count, axis=2):
            local_sums = parallel.gather((solver_comm.rank, part), comm)
            part[:] = sum(local_sum for rank, local_sum in local_sums if rank == solver_comm.rank)

    fields = {}
    for stage, offset, square in zip(("initial", "updated"), *sums, strict=False):
        std = np.sqrt(np.maximum(square - offset**2, 0))
        for name, values in ((f"{stage}_mean", center + offset), (f"{stage}_std", std)):
            fields[name] = dolfinx.fem.Function(model.space, name=name)
            fields[name].x.array[:] = values
    if path is not None:
        is_writer = 0 in parallel.gather(world.rank, solver_comm)
        parallel.on_every_rank(lambda: write_fields(path, fields) if is_writer else None, world)
    return fields


def _select_runs(model: PDEModel, result: Update | Runs, solves: int) -> tuple[Array, Array]:
    """Return the (m, d) parameters to solve at, and a row of m weights per distribution."""
    runs = result if isinstance(result, Runs) else result.runs
    initial = runs.probabilities
    weights = np.array([initial] if isinstance(result, Runs) else [initial, result.weights])
    mixture = weights.mean(axis=0)
    indices = np.flatnonzero(mixture)
    weights = weights[:, indices]
    if len(indices) > solves:
        # Draws from the mixture, stratified by the first output, suit both distributions.
        order = np.argsort(runs.outputs[indices, 0])
        subsample, sampling_weights = subsample_stratified(order, mixture[indices][order], solves)
        indices = indices[subsample]
        weights = weights[:, subsample] * sampling_weights / mixture[indices]
    rows, names = runs.parameters[indices], runs.parameter_names
    if set(model.parameter_names) <= set(names):
        rows = rows[:, list(map(names.index, model.parameter_names))]
    return rows, weights / weights.sum(axis=1, keepdims=True)


def _is_partitioned_identically(model: PDEModel, comm: parallel.Comm) -> bool:
    """Return whether all groups of ranks number their dofs identically, so that sums add."""
    geometry = model.space.mesh.geometry
    arrays = geometry.x, geometry.dofmaps[0], model.space.dofmap.list
    layout = model.comm.rank, model.comm.size, *(zlib.crc32(a.tobytes()) for a in arrays)
    layouts = set(parallel.gather(layout, comm))
    return len(layouts) == len({rank_layout[0] for rank_layout in layouts})
