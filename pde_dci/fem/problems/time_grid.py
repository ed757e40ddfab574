"""The steps of a time-dependent problem."""

from collections.abc import Sequence

import dolfinx
import numpy as np

from pde_dci._limits import MAX_RECORDED_TIMES, MAX_TIME_STEPS
from pde_dci._validation import require_positive, validate_integer
from pde_dci.fem._types import PrescribedValue, Unknown
from pde_dci.fem.forms.symbols import Constant


class CurrentTime(Constant):
    """The time at the end of the current step."""


class PreviousSolution(dolfinx.fem.Function):
    """The solution at the start of the current step."""


class Time:
    """Uniform time steps from time 0. The equation describes one step of a one-step scheme.

    Args:
        unknown: The equation's unknown.
        end: The final time.
        steps: The number of steps.
        initial: The unknown at time 0, written like a Dirichlet value. It may contain parameters.
        record: The times at which the outputs are evaluated; by default `end` only.

    Attributes:
        t: The time at the end of the step, for use in forms, boundary values and outputs.
        dt: The step size.
        previous: The unknown at the start of the step.

    Raises:
        ValueError: If `end` or `steps` is out of range, or `record` is not a list of increasing
            multiples of the step size.

    >>> from pde_dci import fem
    >>> mesh = fem.unit_interval(8)
    >>> u, v = mesh.functions()
    >>> time = Time(u, end=1.0, steps=10, record=[0.5, 1.0])
    >>> storage = (u - time.previous) / time.dt * v * mesh.dx
    >>> time.recorded
    (5, 10)
    """

    def __init__(
        self,
        unknown: Unknown,
        end: float,
        steps: int,
        *,
        initial: PrescribedValue = 0.0,
        record: Sequence[float] | None = None,
    ) -> None:
        require_positive(end, "end", "a positive time")
        self.steps = validate_integer(steps, "steps", maximum=MAX_TIME_STEPS)
        self.step = end / self.steps
        self.initial = initial
        requested = (
            np.atleast_1d(np.array(end if record is None else record, dtype=float)) / self.step
        )
        validate_integer(
            requested.size, "The number of times to record", minimum=0, maximum=MAX_RECORDED_TIMES
        )
        nearest = np.rint(requested)
        is_on_grid = (abs(requested - nearest) < 1e-6) & (nearest >= 0) & (nearest <= self.steps)
        if not len(requested) or not is_on_grid.all() or np.any(np.diff(nearest) <= 0):
            raise ValueError(
                f"record must hold increasing multiples of the step, {self.step:g}, from 0 to "
                f"{end:g}, not {record!r}."
            )
        self.recorded = tuple(int(step) for step in nearest)

        space = unknown.ufl_function_space()
        self.t = CurrentTime(space.mesh, 0.0)
        self.dt = Constant(space.mesh, float(self.step))
        self.previous = PreviousSolution(space)
