"""The surrogate families, by name.

The command line lists them for `--help`, so importing this module must load no numerical library.
The entries therefore call their functions through the package's lazy attributes.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING

from pde_dci import surrogates

if TYPE_CHECKING:
    from pde_dci.core import Runs
    from pde_dci.surrogates.points import TargetLike
    from pde_dci.surrogates.solver import Solver
    from pde_dci.surrogates.surrogate import Surrogate


def count_solves(level: int, dimension: int) -> int:
    """The number of solves at a level, for a family that can use any number."""
    return (dimension + 5) * 2**level


def _build_chaos(solver: Solver, levels: list[int], points: int | None = None) -> list[Surrogate]:
    # All levels come from one grid, so its outputs need no cache.
    finest = surrogates.project(replace(solver, cache=None), solver.initial, max(levels), points)
    return [finest.truncate(level) for level in levels]


def _build_adaptive(solver: Solver, levels: list[int]) -> list[Surrogate]:
    budgets = [count_solves(level, solver.initial.dimension) for level in levels]
    return [surrogates.adapt(solver, solver.initial, budget=budget) for budget in budgets]


def _build_smolyak(solver: Solver, levels: list[int]) -> list[Surrogate]:
    return [surrogates.smolyak(solver, solver.initial, level) for level in levels]


def _build_splines(solver: Solver, levels: list[int], degree: int) -> list[Surrogate]:
    return [surrogates.spline(solver, solver.initial, 2**level + 1, degree) for level in levels]


# Families that choose their solves: (solver, levels, **options) gives one surrogate per level.
BUILDERS: dict[str, Callable[..., Sequence[Surrogate]]] = {
    "adaptive": _build_adaptive,
    "chaos": _build_chaos,
    "cubic-spline": lambda solver, levels: _build_splines(solver, levels, degree=3),
    "linear-spline": lambda solver, levels: _build_splines(solver, levels, degree=1),
    "smolyak": _build_smolyak,
}
# Families that are fitted to existing runs.
FITTERS: dict[str, Callable[[Runs, TargetLike], Surrogate]] = {
    "active": lambda runs, initial: surrogates.emulate_on_subspace(runs, initial),
    "gp": lambda runs, initial: surrogates.emulate(runs, initial),
    "gp-smooth": lambda runs, initial: surrogates.emulate(runs, initial, smoothness=inf),
    "least-squares": lambda runs, initial: surrogates.regress(runs, initial, sparse=False),
    "sparse": lambda runs, initial: surrogates.regress(runs, initial),
}
FAMILIES = tuple(sorted([*BUILDERS, *FITTERS]))
FROM_RUNS = tuple(sorted(FITTERS))


def validate_family(name: str) -> None:
    if name not in FAMILIES:
        raise ValueError(f"There is no surrogate {name!r}, only {', '.join(FAMILIES)}.")


def fit(name: str, runs: Runs, initial: TargetLike = None) -> Surrogate:
    """Fit a surrogate of a named family to existing runs.

    Args:
        name: One of `FROM_RUNS`.
        runs: The training data.
        initial: Any distribution that can be sampled, or an `Update`; by default that of `runs`.

    Returns:
        The surrogate.

    Raises:
        ValueError: `name` is not in `FROM_RUNS`, or the family's function rejects the runs.
    """
    validate_family(name)
    if name not in FITTERS:
        raise ValueError(
            f"A {name} surrogate chooses its own solves, so it needs a model. For existing runs, "
            f"use one of {', '.join(FROM_RUNS)}."
        )
    return FITTERS[name](runs, initial)
