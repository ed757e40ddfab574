"""Looking up a campaign's runs in its store, and appending the missing ones."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from pde_dci import parallel
from pde_dci._types import Array, FilePath, Mask, Seed
from pde_dci.core import Runs
from pde_dci.distributions import DistributionLike, JointDistribution, convert_distribution
from pde_dci.execution.store.manifest import (
    MISMATCH_HINT,
    StoreError,
    merge_manifest,
    read_manifest,
    write_manifest,
)
from pde_dci.execution.store.segments import Segment, read_segments

type SaveCallback = Callable[[Array, Array], None]
type StoreLike = Store | FilePath | None


class ReferenceRuns(NamedTuple):
    """Stored runs that are solved again, to verify that the model has not changed."""

    parameters: Array
    outputs: Array
    tolerance: Array


@dataclass(frozen=True, eq=False)
class Store:
    """One model's runs in a store, and the inputs that identify the campaign.

    Runs are looked up by their parameter values, so any method may request any points.
    """

    directory: Path
    initial: JointDistribution | None = None
    seed: int | None = None
    name: str = "model"
    settings: dict[str, Any] = field(default_factory=dict)
    # Holds this rank's file, once the model has been verified against the store.
    _writer: list[Segment] = field(default_factory=list, init=False, repr=False)

    def select_model(self, name: str) -> Store:
        """The part of the same store for another model's runs, such as a finer mesh's."""
        return replace(self, name=name)

    def load_or_solve(
        self,
        rows: Array,
        solve_rows: Callable[[Array, SaveCallback | None], Array],
        comm: parallel.Comm,
    ) -> Array:
        """Return the outputs at `rows`; `solve_rows(rows, save_runs)` computes the missing ones."""
        with self._lock_and_validate(comm) as manifest:
            is_stored, stored_outputs, reference = parallel.on_root(
                lambda: self._lookup_runs(rows), comm
            )
            if not self._writer:
                if reference is not None:
                    self._verify_model(reference, solve_rows(reference.parameters, None))
                parallel.on_root(lambda: write_manifest(self.directory, manifest), comm)
                parallel.on_root(lambda: self._runs_directory.mkdir(exist_ok=True), comm)
                self._writer.append(Segment(self._runs_directory))
            if is_stored.all():
                return stored_outputs
            new_outputs = solve_rows(rows[~is_stored], self._save_runs)
        outputs = np.empty((len(rows), new_outputs.shape[1]))
        outputs[is_stored] = stored_outputs.reshape(-1, new_outputs.shape[1])
        outputs[~is_stored] = new_outputs
        return outputs

    @contextmanager
    def open_directory(self, comm: parallel.Comm) -> Iterator[Path]:
        """Lock and validate the directory, for a campaign that writes segments itself."""
        with self._lock_and_validate(comm) as manifest:
            parallel.on_root(lambda: write_manifest(self.directory, manifest), comm)
            yield self.directory

    @contextmanager
    def _lock_and_validate(self, comm: parallel.Comm) -> Iterator[dict[str, Any]]:
        with ExitStack() as stack:
            parallel.on_root(lambda: stack.enter_context(self._acquire_lock()), comm)
            settings = {"seed": self.seed, **self.settings}
            yield parallel.on_root(
                lambda: merge_manifest(self.directory, self.initial, settings), comm
            )

    @property
    def _runs_directory(self) -> Path:
        return self.directory / quote(self.name, safe="")

    @contextmanager
    def _acquire_lock(self) -> Iterator[None]:
        import fcntl

        self.directory.mkdir(parents=True, exist_ok=True)
        with (self.directory / "store.lock").open("a") as lock:
            try:  # The kernel releases the lock when the process ends, even if it is killed.
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StoreError(
                    f"Another campaign is writing to the store {self.directory}. Wait for it to "
                    "end, or use another directory."
                ) from None
            yield

    def _lookup_runs(self, rows: Array) -> tuple[Mask, Array, ReferenceRuns | None]:
        stored = read_segments(self._runs_directory)
        if stored is None:
            return np.zeros(len(rows), bool), np.empty(0), None
        parameters, outputs = stored
        if parameters.shape[1] != rows.shape[1]:
            raise StoreError(
                f"The store {self.directory} holds runs of {parameters.shape[1]} parameters, not "
                f"{rows.shape[1]}. {MISMATCH_HINT}"
            )
        keys, requested_keys = _encode_keys(parameters), _encode_keys(rows)
        order = keys.argsort()
        nearest = order[np.searchsorted(keys[order], requested_keys).clip(max=len(keys) - 1)]
        is_stored = keys[nearest] == requested_keys
        # A single point could be a point of symmetry, where every version of the model agrees.
        indices = np.unique([np.abs(outputs[:, 0]).argmax(), order[len(order) // 3]])
        tolerance = 1e-6 * outputs.std(axis=0) + 1e-9 * np.abs(outputs[indices])
        reference = ReferenceRuns(parameters[indices], outputs[indices], tolerance)
        return is_stored, outputs[nearest[is_stored]], reference

    def _verify_model(self, reference: ReferenceRuns, actual: Array) -> None:
        expected = reference.outputs
        if actual.shape != expected.shape:
            change = f"it gave {expected.shape[1]} outputs, and now gives {actual.shape[1]}"
        elif len(mismatches := np.argwhere(np.abs(actual - expected) > reference.tolerance)):
            row, column = mismatches[0]
            change = (
                f"at parameters {reference.parameters[row].tolist()} it gave "
                f"{expected[row, column]:.12g}, and now gives {actual[row, column]:.12g}"
            )
        else:
            return
        raise StoreError(
            f"The model has changed since the store {self.directory} was filled: {change}. "
            f"{MISMATCH_HINT}"
        )

    def _save_runs(self, parameters: Array, outputs: Array) -> None:
        try:
            self._writer[0].append(parameters, outputs)
        except OSError as error:
            raise OSError(
                error.errno,
                f"Cannot write to the store {self.directory}: {error.strerror}. The runs already "
                "in it are safe; fix the cause and run the same command again.",
            ) from None


def convert_store(store: StoreLike, initial: DistributionLike = None) -> Store | None:
    """Bind a directory to a campaign's initial distribution. It is not yet read or written."""
    if store is None or isinstance(store, Store):
        return store
    return Store(Path(store), None if initial is None else convert_distribution(initial))


def resolve_store_and_seed(
    store: StoreLike, initial: DistributionLike, rng: Seed, comm: parallel.Comm
) -> tuple[Store | None, int]:
    """Return the store of a sampling campaign, and its seed: without `rng`, the stored one."""
    converted = convert_store(store, initial)
    if converted is None:
        return None, parallel.shared_seed(rng, comm)
    if rng is None:
        rng = parallel.on_root(lambda: read_manifest(converted.directory).get("seed"), comm)
    seed = parallel.shared_seed(rng, comm)
    return replace(converted, seed=seed), seed


def stored_runs(folder: FilePath) -> Runs:
    """Read the finished runs of a store, even while a campaign is writing to it.

    Args:
        folder: The directory that was passed as `store`.

    Returns:
        The runs, in no particular order.

    Raises:
        StoreError: The directory has no runs, is damaged, or has a newer format.
    """
    store = Store(Path(folder))
    read_manifest(store.directory)
    stored = read_segments(store._runs_directory)
    if stored is None:
        raise StoreError(f"There are no stored runs in {store.directory}. Check the path.")
    return Runs(*stored)


def _encode_keys(rows: Array) -> np.ndarray:
    return np.ascontiguousarray(rows).view(f"V{8 * rows.shape[1]}")[:, 0]
