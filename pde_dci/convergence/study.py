"""The convergence study of Butler, Wildey and Zhang (2022), for any sequence of models."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pde_dci import parallel
from pde_dci._types import Array, Seed
from pde_dci._validation import validate_rows
from pde_dci.consistent import Update, unreached_share, update
from pde_dci.consistent.observations import convert_observations
from pde_dci.consistent.predictability import MAX_UNREACHED
from pde_dci.convergence import assumptions
from pde_dci.convergence.errors import (
    DOMAIN_NORMS,
    LevelRecord,
    Prediction,
    compute_domain_errors,
    compute_norm,
    compute_total_variation,
    convert_to_density,
)
from pde_dci.convergence.rates import sort_levels
from pde_dci.convergence.reporting import build_error_report, list_notes
from pde_dci.convergence.validation import validate_domain, validate_study
from pde_dci.core import Model, ModelError, Problem, Runs
from pde_dci.distributions import convert_distribution
from pde_dci.execution.evaluation import evaluate
from pde_dci.execution.sampling import draw_parameters
from pde_dci.execution.store import StoreLike, convert_store, resolve_store_and_seed
from pde_dci.model import convert_model
from pde_dci.report import Report, Table
from pde_dci.surrogates import Surrogate, check_surrogate


def converge(
    models: Mapping[Any, Model] | Sequence[Model],
    problem: Problem,
    samples: int | ArrayLike = 10_000,
    rng: Seed = None,
    *,
    p: float = 2,
    domain: ArrayLike | None = None,
    level_name: str = "level",
    store: StoreLike = None,
    comm: parallel.Comm = None,
) -> Report:
    """Measure how the map, the push-forward and the updated density converge over `models`.

    All levels use one set of samples and the Scott KDE, so the errors are due to the maps only.
    The reference is `problem.exact` or, without one, the finest level.

    Args:
        models: Approximate maps, by level. Integer levels ascend to the finest, floats are mesh
            sizes, and other labels are ordered from coarse to fine. A list is numbered from 1.
        problem: Gives the initial and observed distributions, and the exact map if it has one.
        samples: The number of parameters to draw, or (n, d) parameters already drawn.
        rng: A seed or a Generator. By default one is drawn, and recorded in `Report.seed`.
        p: The exponent of the L^p(Λ) norms, which are means under the initial distribution.
        domain: The (lower, upper) limits of D for the L^r(D) errors; by default, none.
        level_name: The label of the plots' level axis.
        store: A directory in which each level's solves are saved, unless all are surrogates.
        comm: The ranks that divide the work; by default all.

    Returns:
        A report with the errors by level (tables "convergence" and "pushforward"), their fitted
        "rates", plots, and checks of the theory's assumptions.

    Raises:
        ModelError: A model failed, or its outputs are not finite.
        StoreError: `store` belongs to another problem or seed.
        ValueError: An argument is invalid or exceeds a limit, the models' outputs differ in shape,
            or the reference's outputs have no density.

    >>> from scipy import stats
    >>> problem = Problem(np.sin, stats.norm(0, 0.3), stats.norm(0.1, 0.1), exact=np.sin)
    >>> report = converge({1: lambda x: x, 3: lambda x: x - x**3 / 6}, problem, rng=0)
    >>> [f"{error:.0e}" for error in report.table("convergence")["map_error"]]
    ['2e-02', '5e-04']
    """
    if callable(models):
        raise ValueError("models must be a list of models, or a dict of them by level.")
    by_level = dict(models) if isinstance(models, Mapping) else dict(enumerate(models, start=1))
    levels = sort_levels(list(by_level))
    validate_study(problem, len(levels), samples, p)
    initial = convert_distribution(problem.initial)
    store = convert_store(store, initial)
    # Surrogate outputs are not stored, so that a store of their training solves serves any seed.
    has_only_surrogates = all(isinstance(model, Surrogate) for model in by_level.values())
    level_store, seed = resolve_store_and_seed(
        None if has_only_surrogates else store, initial, rng, comm
    )
    if np.isscalar(samples):
        samples = draw_parameters(initial, samples, seed)  # type: ignore[arg-type]
    parameters = validate_rows(samples, "samples")
    names = initial.explicit_names, convert_model(problem.model).output_names

    def evaluate_model(model: Model, name: str) -> Array:
        model_store = level_store and level_store.select_model(name)
        try:
            return evaluate(model, parameters, comm, store=model_store, label=name.capitalize())
        except ModelError as error:
            error.args = (f"{name.capitalize()}: {error}",)
            raise

    outputs = {level: evaluate_model(by_level[level], f"level {level}") for level in levels}
    finest = levels[-1]
    truth = outputs[finest] if problem.exact is None else evaluate_model(problem.exact, "exact map")
    for level in levels:
        if outputs[level].shape != truth.shape:
            raise ValueError(
                f"Level {level} gives outputs of shape {outputs[level].shape}, and the reference "
                f"{truth.shape}. Every model must give the same outputs."
            )
    corners = None if domain is None else validate_domain(domain, truth.shape[1])

    reference_runs = Runs(parameters, truth, *names)
    observations = convert_observations(problem.observed, reference_runs)
    observed = convert_to_density(observations)
    reference = Prediction(truth, observed)
    reference_densities = np.exp(reference.log_densities)  # Unlike a level's, its error is fatal.
    reference_predicts = unreached_share(reference_runs, observations) <= MAX_UNREACHED
    initial_densities = np.exp(initial.logpdf(parameters))

    def measure_level(level: Any) -> LevelRecord:
        prediction = reference if outputs[level] is truth else Prediction(outputs[level], observed)
        record = {"level": level, "map_error": compute_norm(outputs[level] - truth, p)}
        try:
            bound, lipschitz = prediction.constants
        except ValueError:  # The outputs are constant or redundant.
            return record | {"unreached": 1.0, "predicts": False}
        domain_errors = compute_domain_errors(prediction.kde, reference.kde, seed, corners)
        unreached = unreached_share(Runs(parameters, outputs[level], *names), observations)
        densities, ratio = np.exp(prediction.log_densities), prediction.ratio
        record |= {
            "pushforward_error": compute_norm(densities - reference_densities, p),
            **{f"L{r}": error for r, error in zip(DOMAIN_NORMS, domain_errors, strict=True)},
            "mean_ratio": ratio.mean(),
            "bound": bound,
            "lipschitz": lipschitz,
            "unreached": unreached,
            "predicts": unreached <= MAX_UNREACHED,
        }
        if record["predicts"] and reference_predicts and ratio.any() and reference.ratio.any():
            record["updated_error"] = compute_norm(initial_densities * (ratio - reference.ratio), p)
            record["updated_tv"] = compute_total_variation(ratio, reference.ratio)
        return record

    records = parallel.ordered_map(measure_level, levels, comm, label="Densities")
    try:
        result = update(Runs(parameters, outputs[finest], *names), observations)
    except ValueError:  # The predictability check reports the cause.
        result = None
    predictability = assumptions.check_predictability(
        finest,
        records[-1].get("mean_ratio"),
        records[-1]["unreached"],
        has_update=result is not None,
        required=problem.predictable,
    )
    header = Report(
        "Convergence study",
        checks=[predictability],
        notes=list_notes(records, problem, reference_predicts),
        settings={"levels": levels, "samples": len(parameters), "p": p},
        seed=seed,
    )
    return (
        header
        + build_error_report(records, p, level_name, against_finest=problem.exact is None)
        + assumptions.check_constants_by_level(records)
        + assumptions.check_constants_by_sample_size(reference)
        + _check_surrogates({key: by_level[key] for key in levels}, result, problem, comm, store)
    )


def _check_surrogates(
    models: Mapping[Any, Model],
    result: Update | None,
    problem: Problem,
    comm: parallel.Comm,
    store: StoreLike,
) -> Report:
    """Tabulate each surrogate's cost and estimated error, and check the finest against `result`."""
    surrogates = {level: model for level, model in models.items() if isinstance(model, Surrogate)}
    if not surrogates:
        return Report("")
    table = Table(
        "surrogates",
        "The surrogates' error estimates",
        ["level", "solves", "estimated_error"],
        [[level, model.solves, np.linalg.norm(model.error)] for level, model in surrogates.items()],
        "The root-mean-square distance from the model that each was fitted to.",
    )
    finest = surrogates.get(list(models)[-1])
    if finest is None or result is None or not np.isfinite(finest.error).all():
        return Report("", [table])
    check = check_surrogate(finest, result)
    if not check.passed:  # Estimates are conservative, so only a measured error fails a study.
        check = check_surrogate(finest, result, problem.model, comm=comm, store=store)
    return Report("", [table], checks=[check])
