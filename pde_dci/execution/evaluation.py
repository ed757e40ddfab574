"""Evaluation of a model on many parameters, distributed over ranks, with every result validated."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pde_dci import parallel
from pde_dci._limits import MAX_ARRAY_VALUES
from pde_dci._types import Array
from pde_dci._validation import validate_rows
from pde_dci.core import Model, ModelError, concatenate_runs
from pde_dci.execution.store import SaveCallback, StoreLike, convert_store
from pde_dci.model import ModelAdapter, convert_model, validate_outputs

_TARGET_BLOCK_SECONDS = 0.1


def evaluate(
    model: Model,
    parameters: ArrayLike,
    comm: parallel.Comm = None,
    *,
    store: StoreLike = None,
    label: str | None = "Solves",
) -> Array:
    """Evaluate a model at given parameters.

    Ranks take blocks of rows as they become idle. If the model has a `comm` of several ranks,
    those ranks solve each block together.

    Args:
        model: A callable from (n, d) parameters to (n, k) outputs.
        parameters: (n, d), the same on every rank.
        comm: The ranks that divide the work; by default all.
        store: A directory in which runs are saved as they finish. Runs that it already holds are
            not solved again.
        label: The name of the progress bar, or None for no bar.

    Returns:
        The (n, k) outputs, on every rank.

    Raises:
        ModelError: The model raised an error, or its outputs are not finite or have a wrong shape.
        StoreError: `store` belongs to another model, or another process is writing to it.
        ValueError: `parameters` is empty, is not finite, or differs between ranks.

    >>> evaluate(lambda x: x.sum(axis=1), [[1.0, 2.0], [3.0, 4.0]]).tolist()
    [[3.0], [7.0]]
    """
    comm = parallel.communicator(comm)
    solve_rows = partial(_solve_rows, convert_model(model), comm, label)
    rows = np.ascontiguousarray(validate_rows(parameters, "parameters"))
    if not len(rows):
        raise ValueError("parameters has no rows. Give at least one.")
    if not parallel.is_equal_on_all_ranks(rows, comm):
        raise ValueError(
            "The ranks were given different parameters. Draw them from one seed, or pass "
            "comm=MPI.COMM_SELF to let each rank work independently."
        )
    run_store = convert_store(store)
    if run_store is None:
        return solve_rows(rows, None)
    return run_store.load_or_solve(rows, solve_rows, comm)


def _solve_rows(
    model: ModelAdapter,
    comm: parallel.Communicator,
    label: str | None,
    rows: Array,
    save_runs: SaveCallback | None,
) -> Array:
    controller = BatchSizeController()
    finished_blocks: list[tuple[Array, Array]] = []

    def record_runs(block: Array, outputs: Array) -> None:
        if len(block) and model.comm.rank == 0:
            finished_blocks.append((block, outputs))
            if save_runs:
                save_runs(block, outputs)

    def solve_block(block: Array) -> Array:
        try:
            result = model.function(block.copy())  # A model may write into its argument.
        except (Exception, SystemExit) as error:
            if model.comm.size == 1:  # This raises at the first run that fails.
                bisect_failed_batch(solve_block, block)
            raise ModelError(_describe_failure(block, error)) from error
        outputs = validate_outputs(result, block)
        if len(rows) * outputs.shape[1] > MAX_ARRAY_VALUES:
            raise ValueError(
                f"{len(rows):,} runs of {outputs.shape[1]:,} outputs exceed the limit of "
                f"{MAX_ARRAY_VALUES:,} values. Ask for fewer runs, or return fewer outputs."
            )
        if not np.isfinite(outputs).all():
            is_finite = np.isfinite(outputs).all(axis=1)
            record_runs(block[is_finite], outputs[is_finite])
            raise ModelError(
                f"The model gave {_format_row(outputs[~is_finite][0])} at parameters "
                f"{_format_row(block[~is_finite][0])}. Outputs must be finite, not NaN or "
                "infinite: fix the model there, or narrow the initial distribution."
            )
        record_runs(block, outputs)
        return outputs

    def get_block_size() -> int:
        batch_size = model.get_batch_size()
        return -(-controller.block_size // batch_size) * batch_size

    def time_block(block: slice) -> Array:
        start_time = time.perf_counter()
        outputs = solve_block(rows[block])
        controller.record_call(len(outputs), time.perf_counter() - start_time)
        return outputs

    try:
        output_blocks = parallel.map_blocks(
            time_block,
            len(rows),
            comm,
            get_block_size=get_block_size,
            solver_comm=model.comm,
            label=label,
        )
    except Exception as error:
        blocks_by_rank = parallel.gather(finished_blocks, comm)
        if isinstance(error, ModelError):
            error.finished = concatenate_runs([b for blocks in blocks_by_rank for b in blocks])
        raise
    for outputs in output_blocks:
        if outputs.shape[1] != output_blocks[0].shape[1]:
            raise ModelError(
                f"The model returned shape {output_blocks[0].shape} for one block of parameters "
                f"and {outputs.shape} for another. It must map (n, {rows.shape[1]}) to (n, k), "
                "with one row per sample and the same k each time. Wrap a function of one sample "
                "in pde_dci.pointwise."
            )
    return np.concatenate(output_blocks)


def bisect_failed_batch(retry: Callable[[Array], Array], rows: Array) -> list[Array]:
    """Return `retry` of each half of a batch that raised, or nothing for a single row.

    A `retry` that calls this in turn isolates the rows that fail, and solves the others.
    """
    return [retry(half) for half in np.array_split(rows, 2)] if len(rows) > 1 else []


class BatchSizeController:
    """Chooses block sizes that take little time, yet amortise the fixed cost of a model call."""

    def __init__(self) -> None:
        self.block_size = 1
        self._previous_call: tuple[int, float] | None = None
        self._min_seconds = np.inf
        self._overhead_seconds = 0.0

    def record_call(self, row_count: int, seconds: float) -> None:
        self._min_seconds = min(self._min_seconds, seconds)
        if self._previous_call is None:
            # A slow first call may be all overhead; a call with two rows determines that.
            self._overhead_seconds = seconds if seconds < 10 else 0.0
        elif row_count != self._previous_call[0]:
            previous_count, previous_seconds = self._previous_call
            seconds_per_row = (seconds - previous_seconds) / (row_count - previous_count)
            intercept = seconds - seconds_per_row * row_count
            self._overhead_seconds = min(max(intercept, 0.0), self._min_seconds)
        self._previous_call = row_count, seconds
        target_seconds = max(_TARGET_BLOCK_SECONDS, 3 * self._overhead_seconds)
        max_growth = 8 if seconds < _TARGET_BLOCK_SECONDS else 2
        growth = min(target_seconds / max(seconds, 1e-9), max_growth)
        self.block_size = max(1, int(row_count * growth))


def _describe_failure(block: Array, error: BaseException) -> str:
    others = f" or the {len(block) - 1:,} after" if len(block) > 1 else ""
    message = (
        f"The model failed at parameters {_format_row(block[0])}{others}. "
        f"{type(error).__name__}: {error}"
    )
    if isinstance(error, IndexError) or "values to unpack" in message:
        message += (
            f". It was given shape {block.shape}, one row per sample; wrap a function of one "
            "sample in pde_dci.pointwise."
        )
    return message


def _format_row(values: Array) -> str:
    return np.array2string(
        values,
        separator=", ",
        threshold=20,
        max_line_width=10**4,
        formatter={"float": "{:.12g}".format},
    )
