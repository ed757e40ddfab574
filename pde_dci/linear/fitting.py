"""The public functions that compute a coefficient's posterior from data."""

import warnings
from dataclasses import replace
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from pde_dci import parallel
from pde_dci._blocks import split_range
from pde_dci._limits import MAX_LINEAR_MODES, MAX_LINEAR_POINTS, MIN_LINEAR_MEASUREMENTS
from pde_dci._types import Seed
from pde_dci._validation import validate_integer, validate_rows
from pde_dci.linear.box import choose_default_box
from pde_dci.linear.equation import Equation
from pde_dci.linear.inference.batches import pad_rows, split_measurements
from pde_dci.linear.inference.conditioning import SufficientStatistics
from pde_dci.linear.inference.evidence import maximize_evidence
from pde_dci.linear.inference.hyperprior import build_hyperprior
from pde_dci.linear.inference.measurements import Measurements
from pde_dci.linear.inference.posteriors import MixturePosterior, build_posterior
from pde_dci.linear.inference.refinement import fit_adaptively
from pde_dci.linear.inference.settings import FitSettings, validate_equation, validate_noise
from pde_dci.linear.inference.solution import SolutionPosterior, compute_lift, get_mode_box
from pde_dci.linear.priors import LENGTHS, NOISE, SCALE, SMOOTHNESS, Matern, Prior, SingularSeries
from pde_dci.linear.result import Fit, RecoveryWarning
from pde_dci.linear.spectral.chebyshev import evaluate_on_box

_POINTS_PER_GROUP = 2**15


def fit(
    equation: Equation,
    x: ArrayLike,
    y: ArrayLike,
    noise: ArrayLike | None = None,
    batches: int = 1,
    *,
    smoothness: float | str = "empirical",
    prior: Prior | None = None,
    split: str = "smooth",
    overlap: float | None = None,
    rng: Seed = 0,
    comm: parallel.Comm = None,
) -> Fit:
    """Recover an equation's coefficient from y = u(x) + Gaussian noise.

    With one batch, ranks sum sufficient statistics, which is exact. The cost is linear in n. See
    van der Vaart, Koers and Szabo, "Linear methods for nonlinear inverse problems" (talk, 2024).

    Args:
        equation: The equation, with its domain and boundary values.
        x: (n, d) points in the domain, scattered or on a grid.
        y: (n,) values.
        noise: Their standard deviation: a number, (n,) numbers, or None to estimate it.
        batches: The number of posteriors to compute, each from part of the data, and combine.
            Without `overlap`, a smooth split of a differential equation has at most 4 per axis.
        smoothness: That of v = Lu: a number, "empirical" for the most probable one, or
            "hierarchical" to average over it.
        prior: By default `Matern()`, whose scale and lengths are learned.
        split: "smooth" for overlapping spatial batches that are blended, "spatial" for disjoint
            ones, or "random" for averaged random batches, whose bands can be far too narrow
            unless the prior is fixed.
        overlap: The margin from which a spatial batch also takes data, as a fraction of its side.
        rng: The seed of a random split.
        comm: The communicator. The call is collective, and every rank passes the same data.

    Returns:
        The posterior. A `RecoveryWarning` is issued for each entry of its `doubts`.

    Raises:
        ValueError: If an argument is invalid or exceeds a limit, a point is outside the domain, or
            the measurements contradict the boundary values or `noise`.

    >>> from pde_dci.linear import Schrodinger
    >>> rng = np.random.default_rng(0)
    >>> x = rng.random(2000)
    >>> y = np.exp(2 * x) + 0.01 * rng.standard_normal(2000)  # ½u″ = 2u
    >>> fit(Schrodinger(boundary=lambda x: np.exp(2 * x)), x, y).mean([0.3, 0.5]).round(1)
    array([2., 2.])
    """
    validate_integer(np.size(y), "The number of measurements", minimum=0, maximum=MAX_LINEAR_POINTS)
    points, values = validate_rows(x, "x"), validate_rows(y, "y", 1)[:, 0]
    if len(points) != len(values) or len(values) < MIN_LINEAR_MEASUREMENTS:
        raise ValueError(
            f"x and y need one row per measurement, and at least {MIN_LINEAR_MEASUREMENTS}, but "
            f"have {len(points):,} and {len(values):,}."
        )
    box = validate_equation(equation).box(points.shape[1])
    if equation.domain is None:
        box = choose_default_box(points, has_boundary=not equation.local)
    points = box.inside(points, "x")
    noise_std, weights = validate_noise(noise, len(values))
    settings = FitSettings(equation, box, prior or Matern(), noise_std, smoothness)
    batch_rows, regions = split_measurements(settings, points, batches, split, overlap, rng, comm)
    settings = replace(settings, tempering=1 if regions else len(batch_rows))

    lift = compute_lift(equation, box)
    if equation.local and settings.prior.flat:  # A large offset would cause cancellation.
        lift.flat[0] += values.mean()
    rounding_error = 1e-12 * np.abs(values).max()
    values = values - evaluate_on_box(lift, box, points)
    if noise_std is None and np.abs(values).max() < rounding_error:  # The data equal the lift.
        settings = replace(settings, noise_std=rounding_error)

    def fit_group(group: slice, comm: parallel.Comm = parallel.SERIAL_COMM) -> MixturePosterior:
        rows, is_valid = pad_rows(batch_rows[group])
        mode_box = get_mode_box(equation, box, regions and regions[group])
        unit_points = mode_box.unit(points[rows]).clip(0, 1)
        data = Measurements(unit_points, values[rows], weights[rows] * is_valid)
        widths = np.broadcast_to(mode_box.widths, (len(rows), 1, box.dimension))[:, 0]
        return fit_adaptively(settings, data, widths, comm)

    # Small batches are vectorised, in groups that do not depend on the number of ranks.
    size_limit = 128 if regions and equation.local and box.dimension == 1 else 8
    group_size = int(np.clip(_POINTS_PER_GROUP // max(map(len, batch_rows)), 1, size_limit))
    groups = split_range(len(batch_rows), group_size)
    if len(batch_rows) == 1:
        posteriors = [fit_group(groups[0], comm)]
    else:
        posteriors = parallel.ordered_map(fit_group, groups, comm, label="Batches")
    group_regions = [regions[group] for group in groups] if regions else []
    solution = SolutionPosterior(equation, box, lift, posteriors, group_regions)
    return _build_result(solution, settings.prior, len(values), comm)


def fit_white_noise(
    equation: Equation,
    coefficients: ArrayLike,
    noise: float | None = None,
    *,
    smoothness: float | str = "empirical",
    prior: SingularSeries | None = None,
) -> Fit:
    """Recover the coefficient from Y = u + noise × white noise, in K's singular system.

    Args:
        equation: An equation that has a singular system.
        coefficients: (count,), the inner products of Y - g̃ with the functions
            `equation.singular_system(count).left`.
        noise: The standard deviation of each, 1/√n in the theory, or None to estimate it.
        smoothness: As for `fit`.
        prior: By default `SingularSeries()`, whose scale is learned.

    Returns:
        The posterior.

    Raises:
        ValueError: If an argument is invalid, or count is not from 8 to 2,000.

    >>> from pde_dci.linear import Volterra
    >>> equation = Volterra(initial=1.0)
    >>> v = np.array([0.5, 0.1, 0.02, 0, 0, 0, 0, 0])
    >>> result = fit_white_noise(equation, equation.singular_system(8).values * v, noise=1e-4)
    >>> result.mean([0.0]).round(2)  # √2 Σv
    array([0.88])
    """
    data = validate_rows(coefficients, "coefficients", 1).T
    box, prior = validate_equation(equation).box(), prior or SingularSeries()
    name = "The number of coefficients"
    size = validate_integer(
        data.size, name, minimum=MIN_LINEAR_MEASUREMENTS, maximum=MAX_LINEAR_MODES
    )
    if not (isinstance(prior, SingularSeries) and isinstance(noise, Real | None)):
        raise ValueError("White-noise data take a SingularSeries prior, and one noise level.")
    settings = FitSettings(equation, box, prior, validate_noise(noise, size)[0], smoothness)
    system = equation.spectrum(box, 2 * size)
    values, modes, widths = system.values[:size], system.right_modes, box.widths[None]
    statistics = SufficientStatistics(
        np.diag(values**2)[None], values * data, (data**2).sum(axis=1), np.full(1, size)
    )
    hyperprior, start = build_hyperprior(settings, modes, statistics, widths, widths)
    maximum = maximize_evidence(statistics, hyperprior, start)
    posterior = build_posterior(settings, modes, statistics, widths, maximum, is_resolved=True)
    solution = SolutionPosterior(equation, box, compute_lift(equation, box), [posterior])
    return _build_result(solution, prior, size, parallel.SERIAL_COMM)


def _build_result(
    solution: SolutionPosterior, prior: Prior, sample_count: int, comm: parallel.Comm
) -> Fit:
    groups = solution.groups
    medians = np.exp(np.median(np.vstack([group.log_parameters for group in groups]), axis=0))
    misfit = float(np.sqrt(np.hstack([group.reduced_chi_square for group in groups]).mean()))
    messages = []
    if misfit > 1.2 + 3 / np.sqrt(sample_count):
        messages.append(
            f"The residuals are {misfit:.3g} times the stated noise, so f and its bands are "
            "unreliable. Check the noise level, or let it be estimated, and check the domain and "
            "the boundary values."
        )
    if not all(group.is_resolved for group in groups):
        messages.append(
            "The data have detail that the fit does not resolve, so the bands may be too narrow. "
            "Check the domain, the boundary values, any fixed prior, and that the errors are "
            "independent."
        )
    if parallel.communicator(comm).rank == 0:
        for message in messages:
            warnings.warn(message, RecoveryWarning, stacklevel=3)
    return Fit(
        solution,
        noise=float(medians[NOISE]),
        scale=float(medians[SCALE]),
        smoothness=float(medians[SMOOTHNESS]) if prior.has_smoothness else None,
        length=medians[LENGTHS] if prior.has_length else None,
        modes=max(group.mean.shape[1] for group in groups),
        batches=sum(group.batch_count for group in groups),
        misfit=misfit,
        doubts=tuple(messages),
    )
