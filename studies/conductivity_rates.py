"""The rates in N of the errors in a recovered conductivity and its solution, beside the theory."""

from argparse import ArgumentParser, Namespace
from itertools import product

import numpy as np

import pde_dci as dci
from pde_dci import benchmarks, fem, parallel
from pde_dci._limits import MAX_CONDUCTIVITY_MEASUREMENTS
from pde_dci._types import Array
from pde_dci._validation import validate_integer
from pde_dci.benchmarks.pde.conductivity import (
    FLOOR,
    RADIUS,
    apply_link,
    build_laplacian_prior,
    build_model,
    evaluate_true_conductivity,
    evaluate_true_potential,
    map_to_disc,
)
from pde_dci.cli import study
from pde_dci.cli.studies import parse_integer
from pde_dci.report import Check, Panel, Plot, Report, Series, Table

_FIRST_MODE_STD = 8.0  # Before the scaling in N.
_RATE_TOLERANCE = 0.05  # The theory is asymptotic, so a rate at these N may be this much lower.


def add_options(parser: ArgumentParser) -> None:
    add, sizes = parser.add_argument, [250, 1000, 4000, 16_000]
    add("--sizes", type=parse_integer, nargs="+", default=sizes, help=f"N ({sizes})")
    add("--replicates", type=parse_integer, default=4, help="data sets per N (4)")
    add("--regularity", type=float, default=3.5, help="the prior's α (3.5)")
    add("--noise", type=float, default=0.001, help="standard deviation of the noise (0.001)")
    add("--modes", type=parse_integer, default=150, help="terms of the prior (150)")
    add("--rings", type=parse_integer, default=10, help="rings of the mesh (10)")
    add("--draws", type=parse_integer, default=200, help="length of each chain (200)")


def build_report(options: Namespace) -> Report:
    """Each replicate has separate points, noise and chain, and a prior that is scaled for its N."""
    sizes = sorted(
        {validate_integer(n, "N", maximum=MAX_CONDUCTIVITY_MEASUREMENTS) for n in options.sizes}
    )
    validate_integer(len(sizes), "The number of sizes", minimum=2, maximum=100)
    replicate_count = validate_integer(options.replicates, "replicates", minimum=2, maximum=10**5)
    series = build_laplacian_prior(options.regularity, options.modes)
    series = series.times(_FIRST_MODE_STD / series.variances[0] ** 0.5)
    # A Fibonacci spiral, which is an equal-weight quadrature rule on the disc.
    points = map_to_disc((np.arange(2000) + 0.5) / 2000, np.arange(2000) * (3 - 5**0.5) / 2)
    true_u, true_f = evaluate_true_potential(points), evaluate_true_conductivity(*points.T)
    mesh = fem.disc(options.rings, RADIUS)
    model = build_model(mesh, apply_link(fem.random_field(series, mesh, "mode", degree=2)), points)
    mode_values = series.modes(points)

    def compute_squared_errors(task: tuple[int, int]) -> list[float]:
        size, rng = task[0], np.random.default_rng([options.seed, *task])
        prior = series.shrunk(size, options.regularity)
        posterior = benchmarks.conductivity(
            size, options.noise, rng, prior=prior, rings=options.rings
        )
        start, draws = np.zeros((1, len(prior))), options.draws
        chains = dci.sample(posterior, draws, rng, chains=1, warmup=draws // 2, start=start)
        scale = np.sqrt(prior.variances / series.variances)
        mean, standard_error = scale * chains.mean, scale * chains.standard_error
        u, f = model(mean)[0], apply_link(mode_values @ mean)
        # The Monte Carlo variance of f by the delta method, with Φ′ = Φ - FLOOR.
        variance = (mode_values**2 @ standard_error**2) * (f - FLOOR) ** 2
        return [np.mean((u - true_u) ** 2), np.mean((f - true_f) ** 2), variance.mean()]

    tasks = list(product(sizes, range(replicate_count)))
    results = parallel.ordered_map(compute_squared_errors, tasks, label="Replicates")
    squared_errors = np.reshape(results, (len(sizes), replicate_count, 3))
    return _report_rates(sizes, squared_errors, options.regularity)


def _report_rates(sizes: list[int], squared_errors: Array, regularity: float) -> Report:
    """`squared_errors` is (sizes, replicates, 3): in u, in f, and in f from sampling alone."""
    errors, replicate_count = np.sqrt(squared_errors.mean(axis=1)), squared_errors.shape[1]
    log_error_stds = squared_errors.std(axis=1, ddof=1) / (2 * errors**2 * replicate_count**0.5)
    regression_weights = -np.linalg.pinv(np.vander(np.log(sizes), 2))[0]
    rates = regression_weights @ np.log(errors)
    rate_stds = np.sqrt(regression_weights**2 @ log_error_stds**2)
    theory = (regularity + np.array([1, -1])) / (2 * regularity + 4)

    panels, checks, rate_rows = [], [], []
    for i, name in enumerate("uf"):
        reference_line = errors[0, i] * (np.array(sizes) / sizes[0]) ** -theory[i]
        band = errors[:, i] * np.exp(2 * np.outer([-1, 1], log_error_stds[:, i]))
        curves = [
            Series(f"measured, rate {rates[i]:.2f}", sizes, errors[:, i], band=band),
            Series(f"theory, rate {theory[i]:.2f}", sizes, reference_line, "dashed"),
        ]
        panels.append(Panel("measurements N", f"L² error in {name}", curves, "log", "log"))
        rate_rows.append([name, rates[i], rate_stds[i], theory[i]])
        detail = f"{rates[i]:.3f} ± {rate_stds[i]:.3f}, beside {theory[i]:.3f} in theory."
        passed = rates[i] + 2 * rate_stds[i] >= theory[i] - _RATE_TOLERANCE
        checks.append(Check(f"Rate in {name}", passed, detail))
    fraction = float((errors[:, 2] / errors[:, 1]).max())
    detail = f"The sampling error is at most {fraction:.0%} of the error in f; 30% passes."
    checks.append(Check("The chains are long enough", fraction <= 0.3, detail))

    caption = (
        f"For regularity α = {regularity:g}, the theory gives (α + 1)/(2α + 4) in u, which is "
        "optimal. In f, for α > 3, it only guarantees some rate below (α - 1)/(2α + 4)."
    )
    columns = ["measurements", "u_error", "f_error", "chain_error"]
    rows = [[size, *row] for size, row in zip(sizes, errors, strict=True)]
    tables = [
        Table("errors", "Root mean square errors of Φ(E[F]) and its solution", columns, rows),
        Table(
            "rates", "Rates in N", ["of", "rate", "standard_error", "theory"], rate_rows, caption
        ),
    ]
    plot = Plot("rates", "Errors against the number of measurements", panels)
    return Report("Convergence of the conductivity's posterior mean", tables, [plot], checks)


study(build_report, __doc__, add_options)
