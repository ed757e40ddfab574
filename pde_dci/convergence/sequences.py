"""Sequences of approximate maps for `converge`: over meshes and elements."""

from collections.abc import Callable, Mapping, Sequence
from math import isfinite

from pde_dci._limits import MAX_STUDY_ELEMENT_DEGREE
from pde_dci._validation import validate_integer
from pde_dci.core import Model, Problem
from pde_dci.distributions import DistributionLike
from pde_dci.execution.store import StoreLike, convert_store
from pde_dci.parallel import Comm
from pde_dci.surrogates import Expansion, project


def over_meshes(problem: Problem, sizes: Sequence[float] = (2, 1, 0.5)) -> dict[float, Model]:
    """Return the model of `problem` by cell size, for `sizes` relative to that of its mesh.

    Raises:
        ValueError: A size is not positive, or `problem.refine` is None.
    """
    if not all(isfinite(size) and size > 0 for size in sizes):
        raise ValueError(f"Mesh sizes must be positive, not {list(sizes)}.")
    refine = _get_refine_function(problem)
    return {float(size): problem.model if size == 1 else refine(1 / size) for size in sizes}


def over_elements(problem: Problem, degrees: Sequence[int] = (1, 2, 3)) -> dict[int, Model]:
    """Return the model of `problem` by finite element degree, for each of `degrees`.

    Raises:
        ValueError: A degree is not an integer from 1 to 10, or `problem.refine` is None.
    """
    degrees = [
        validate_integer(degree, "An element degree", maximum=MAX_STUDY_ELEMENT_DEGREE)
        for degree in degrees
    ]
    refine = _get_refine_function(problem)
    return {degree: refine(degree=degree) for degree in degrees}


def projected[Level](
    models: Mapping[Level, Model],
    initial: DistributionLike,
    points: int,
    *,
    store: StoreLike = None,
    comm: Comm = None,
) -> dict[Level, Expansion]:
    """Return, by level, the projection of each model on polynomials of degree `points` - 1.

    Args:
        models: The models to project, by level.
        initial: The distribution of the parameters.
        points: Gauss nodes per parameter.
        store: A directory in which each level's solves are saved.
        comm: The ranks that divide the work; by default all.

    Raises:
        ValueError: As for `project`, including its subclasses ModelError and StoreError.
    """
    store = convert_store(store, initial)
    return {
        level: project(
            model,
            initial,
            points - 1,
            points,
            store=store and store.select_model(f"level {level}"),
            comm=comm,
        )
        for level, model in models.items()
    }


def _get_refine_function(problem: Problem) -> Callable[..., Model]:
    if problem.refine is None:
        raise ValueError(
            "This problem has no mesh to refine. Give it refine=, a function from a refinement "
            "factor and an element degree to a model."
        )
    return problem.refine
