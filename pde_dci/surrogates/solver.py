"""The model evaluations from which a surrogate is built."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pde_dci._types import Array
from pde_dci.core import Model, ModelError, concatenate_runs
from pde_dci.distributions import JointDistribution
from pde_dci.execution.evaluation import evaluate
from pde_dci.execution.store import StoreLike, convert_store
from pde_dci.model import ModelAdapter, convert_model, resolve_parameter_names
from pde_dci.parallel import Comm
from pde_dci.surrogates.validation_set import ValidationSet


@dataclass(frozen=True, eq=False)
class Solver:
    """A model bound to a distribution, a communicator and a store. Calls are collective.

    Attributes:
        names: The `parameter_names` and `output_names` keywords for a surrogate of the model.
        cache: Outputs by the bytes of their parameters, if several surrogates share the solves.
        lift: The map to the model's parameters, if the surrogate is in other variables.
        finished_blocks: The parameters and outputs of each call, for `ModelError.finished`.
    """

    model: ModelAdapter
    initial: JointDistribution
    comm: Comm
    store: StoreLike
    names: dict[str, Any]
    cache: dict[bytes, Array] | None = field(default=None, repr=False)
    lift: Callable[[Array], Array] | None = None
    finished_blocks: list[tuple[Array, Array]] = field(default_factory=list, repr=False)

    def __call__(self, parameters: Array) -> Array:
        parameters = parameters if self.lift is None else self.lift(parameters)
        if self.cache is None:
            return self._solve_rows(parameters)
        keys = [row.tobytes() for row in parameters]
        if new_rows := {key: i for i, key in enumerate(keys) if key not in self.cache}:
            outputs = self._solve_rows(parameters[list(new_rows.values())])
            self.cache.update(zip(new_rows, outputs, strict=True))
        return np.array([self.cache[key] for key in keys])

    @cached_property
    def validation_set(self) -> ValidationSet:
        return ValidationSet(self, self.initial)

    def _solve_rows(self, parameters: Array) -> Array:
        try:
            outputs = evaluate(self.model, parameters, self.comm, store=self.store)
        except ModelError as error:
            last = [(error.finished.parameters, error.finished.outputs)] if error.finished else []
            error.finished = concatenate_runs([*self.finished_blocks, *last])
            raise
        self.finished_blocks.append((parameters, outputs))
        return outputs


def create_solver(model: Model, initial: JointDistribution, comm: Comm, store: StoreLike) -> Solver:
    """Bind a user's model. A Solver is returned unchanged, so that it keeps its solves."""
    if isinstance(model, Solver):
        return model
    adapter = convert_model(model)
    names = {
        "parameter_names": resolve_parameter_names(initial, adapter),
        "output_names": adapter.output_names,
    }
    return Solver(adapter, initial, comm, convert_store(store, initial), names)
