"""Finding singularities of a push-forward density, and sampling densely around them.

This carries out the proposal in section 7.2 of Butler, Wildey and Zhang (2022).
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from pde_dci import parallel
from pde_dci._limits import MAX_CANDIDATE_VALUES, MAX_FOCUSED_RUNS, MAX_RUNS
from pde_dci._types import Array, Indices, Seed
from pde_dci._validation import validate_integer
from pde_dci.core import Model, Runs
from pde_dci.distributions import DistributionLike, convert_distribution
from pde_dci.execution.evaluation import evaluate
from pde_dci.execution.sampling import draw_parameters, run
from pde_dci.execution.store import StoreLike

_BALL_COUNT_RATIO = 8  # Densities are compared between balls that hold k and 8k outputs.
_MAX_CENTRES = 2000
_GRAPH_NEIGHBOR_COUNT = 16  # Neighbours that connect a cluster.
_PILOT_FRACTION = 0.25
_CANDIDATES_PER_RUN = 50


@dataclass(frozen=True, eq=False)
class Singularity:
    """An output value near which the push-forward density grows without bound.

    Attributes:
        output: (k,). Its location.
        clusters: For each separate part of the parameter space that maps there, the indices of
            its runs, nearest the singularity first.
    """

    output: Array
    clusters: tuple[Indices, ...] = field(repr=False)


def find_singularities(runs: Runs) -> list[Singularity]:
    """Find where the density of equally weighted runs' outputs is singular or nearly so.

    Where a density is smooth, a ball that holds 8 times as many outputs has 8 times the volume.
    At a singularity, or a peak too sharp for the runs to resolve, it has far more.

    Args:
        runs: At least 500, without weights.

    Returns:
        The singularities, ordered by their outputs.

    Raises:
        ValueError: There are too few runs, or they have weights.

    >>> from scipy import stats
    >>> runs = run(lambda x: (x**2 - 1) ** 2, stats.uniform(-1.5, 3), 4000, rng=0)
    >>> [(s.output.round(2).tolist(), len(s.clusters)) for s in find_singularities(runs)]
    [([0.0], 2), ([1.0], 3)]
    """
    validate_integer(
        len(runs), "To find singularities, the number of runs", minimum=500, maximum=MAX_RUNS
    )
    if runs.weights is not None:
        raise ValueError("Singularities are found from runs without weights. Use pde_dci.run.")
    outputs, parameters = _scale_columns(runs.outputs), _scale_columns(runs.parameters)
    neighbor_count = min(max(24, int(np.sqrt(len(runs)) / 2)), 200)
    tree = KDTree(outputs)
    centres = outputs[:: -(-len(runs) // _MAX_CENTRES)]
    inner, outer = tree.query(
        centres, [neighbor_count + 1, _BALL_COUNT_RATIO * neighbor_count + 1]
    )[0].T
    with np.errstate(divide="ignore", invalid="ignore"):
        excess = outputs.shape[1] * np.log(outer / inner) - np.log(_BALL_COUNT_RATIO)
    # The sampling error of the excess is about 1/√k.
    candidates = np.flatnonzero(excess > 0.25 + 4.5 / np.sqrt(neighbor_count))

    singularities, is_assigned = [], np.zeros(len(runs), bool)
    parameter_tree = KDTree(parameters)
    for centre in centres[candidates[np.argsort(inner[candidates])]]:
        nearest = tree.query(centre, _BALL_COUNT_RATIO * neighbor_count)[1]
        if is_assigned[nearest[:neighbor_count]].any():
            continue
        nearest = nearest[~is_assigned[nearest]]
        is_assigned[nearest] = True
        singularities.append(
            Singularity(runs.outputs[nearest[0]], _find_clusters(nearest, parameter_tree))
        )
    return sorted(singularities, key=lambda singularity: singularity.output.tolist())


def run_focused(
    model: Model,
    initial: DistributionLike,
    samples: int = 10_000,
    rng: Seed = None,
    *,
    store: StoreLike = None,
    comm: parallel.Comm = None,
) -> Runs:
    """Like `run`, but spend more of the samples where the push-forward density is singular.

    A quarter are a pilot, which finds the singularities and the clusters of parameters that map
    to them. Half of the others go to those clusters. `Runs.weights` undo the bias: each cluster's
    probability is measured on draws that are never solved. Without a singularity, this is `run`.

    Args:
        model: A callable from (n, d) parameters to (n, k) outputs.
        initial: A distribution of d parameters.
        samples: The number of runs, from 2,000 to 10^6.
        rng: A seed or a Generator.
        store: A directory in which runs are saved as they finish, so that the call can resume.
        comm: The ranks that divide the work; by default all.

    Returns:
        The runs, with weights if a singularity was found.

    Raises:
        ValueError: `samples` is outside its limits, or any error of `run`.
    """
    samples = validate_integer(
        samples, "For focused sampling, samples", minimum=2000, maximum=MAX_FOCUSED_RUNS
    )
    dimension = convert_distribution(initial).dimension
    pool_size = min(_CANDIDATES_PER_RUN * samples, 10**7, MAX_CANDIDATE_VALUES // dimension)
    validate_integer(
        samples, f"With {dimension:,} parameters, focused samples", maximum=pool_size // 2
    )
    pilot = run(model, initial, int(_PILOT_FRACTION * samples), rng, store=store, comm=comm)
    assert pilot.initial is not None and pilot.seed is not None
    clusters = [cluster for s in find_singularities(pilot) for cluster in s.clusters]
    draws = draw_parameters(pilot.initial, pool_size if clusters else samples, pilot.seed)
    candidates = draws[len(pilot) :]

    selected: Indices = np.arange(samples - len(pilot))
    weights = None
    if clusters:
        labels = np.zeros(len(pilot), int)
        for label, cluster in enumerate(clusters, start=1):
            labels[cluster] = label
        scaled = _scale_columns(draws)
        tree = KDTree(scaled[: len(pilot)])
        strata = labels[tree.query(scaled[len(pilot) :])[1]]
        # A pilot run takes its neighbour's stratum, as the candidates do, to avoid selection bias.
        pilot_strata = labels[tree.query(tree.data, [2])[1][:, 0]]
        probabilities = np.bincount(strata, minlength=len(clusters) + 1) / len(strata)
        selected = _select_candidates(strata, probabilities, len(selected))
        sampled = np.concatenate([pilot_strata, strata[selected]])
        weights = probabilities[sampled] / np.bincount(sampled)[sampled]

    outputs = evaluate(model, candidates[selected], comm, store=store)
    parameters = np.vstack([pilot.parameters, candidates[selected]])
    outputs = np.vstack([pilot.outputs, outputs])
    return replace(pilot, parameters=parameters, outputs=outputs, weights=weights)


def _select_candidates(strata: Indices, probabilities: Array, run_count: int) -> Indices:
    """Choose candidates: half from stratum 0, and the rest in proportion to probability."""
    fractions = probabilities / probabilities[1:].sum()
    fractions[0] = 1
    # The candidates with the lowest rank in their stratum, over its fraction, are selected.
    order = np.argsort(strata, kind="stable")
    ranks = np.arange(len(strata)) - np.searchsorted(strata[order], strata[order])
    priorities = ranks / fractions[strata[order]]
    return np.sort(order[np.argpartition(priorities, run_count - 1)[:run_count]])


def _find_clusters(members: Indices, tree: KDTree) -> tuple[Indices, ...]:
    """Split runs into sets that are joined by chains of near neighbours, largest first."""
    linked = tree.query(tree.data[members], _GRAPH_NEIGHBOR_COUNT + 1)[1]
    sources = np.repeat(members, linked.shape[1])
    graph = sparse.csr_array((np.ones(linked.size), (sources, linked.ravel())), (tree.n,) * 2)
    labels = connected_components(graph, directed=False)[1][members]
    return tuple(sorted((members[labels == i] for i in np.unique(labels)), key=len, reverse=True))


def _scale_columns(values: Array) -> Array:
    stds = values.std(axis=0)
    return values / np.where(stds > 0, stds, 1)
