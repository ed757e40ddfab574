"""The Hellinger distance from surrogate posteriors to the true one, as surrogates improve."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np

from pde_dci import Runs, bayes, benchmarks, parallel, surrogates
from pde_dci._types import Array
from pde_dci._validation import validate_integer
from pde_dci.cli import study
from pde_dci.report import Check, Panel, Plot, Report, Series, Table

type Record = dict[str, Any]
_RANDOM_DRAW_COUNT = 4


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--modes", type=int, default=2, help="parameters, from 1 to 3 (2)")
    parser.add_argument("--levels", type=int, default=5, help="surrogates of each kind (5)")


def build_report(options: Namespace) -> Report:
    """Hellinger distances for polynomial chaos, and for six Gaussian-process posteriors."""
    mode_count, seed = validate_integer(options.modes, "modes", maximum=3), options.seed
    level_count = validate_integer(options.levels, "levels", minimum=3, maximum=7)
    posterior = benchmarks.stuart_teckentrup(mode_count, noise=0.3)
    points = surrogates.even_sample(posterior.prior, 2 ** (8 + 2 * mode_count), seed + 1)
    outputs = posterior.model(points)
    # The theory bounds the distance by errors in L² of the true posterior, hence these weights.
    misfits = -posterior.log_likelihood(points)
    weights = np.exp(misfits.min() - misfits)

    def build_record(
        name: str, solve_count: int, errors: Array, approximations: list[bayes.Posterior]
    ) -> Record:
        distances = [bayes.hellinger(posterior, other, points) for other in approximations]
        return {
            "surrogate": name,
            "solves": solve_count,
            "error": np.sqrt(np.average((errors**2).mean(axis=1), weights=weights)),
            "hellinger": np.sqrt(np.mean(np.square(distances))),
        }

    def measure_level(level: int) -> list[Record]:
        chaos = surrogates.project(posterior.model, posterior.prior, level + 1)
        errors, approximation = chaos(points) - outputs, posterior.changed(model=chaos)
        records = [build_record("polynomial chaos", chaos.solves, errors, [approximation])]
        design = surrogates.even_sample(posterior.prior, 2 ** (level + mode_count + 1), seed)
        runs = Runs(design, posterior.model(design))
        for quantity, expected in (("model", outputs), ("misfit", misfits[:, None])):
            emulation = bayes.emulated(posterior, runs, quantity)
            errors = emulation.emulator(points) - expected
            rms_errors = np.sqrt(errors**2 + emulation.emulator.variance(points))
            draws = [emulation.random(seed + index) for index in range(_RANDOM_DRAW_COUNT)]
            records += [
                build_record(f"{quantity}, mean", len(runs), errors, [emulation.mean]),
                build_record(f"{quantity}, random", len(runs), rms_errors, draws),
                build_record(f"{quantity}, marginal", len(runs), rms_errors, [emulation.marginal]),
            ]
        return records

    records_by_level = parallel.ordered_map(measure_level, range(level_count), label="Surrogates")
    families = list(zip(*records_by_level, strict=True))
    caption = (
        "The error is the root mean square under the true posterior, of the model or the misfit. "
        "For a random or marginal posterior it includes the emulator's standard deviation."
    )
    records = [record for family in families for record in family]
    title = "Hellinger distance to the true posterior"
    curves = {x: [_build_series(family, x) for family in families] for x in ("solves", "error")}
    panels = [Panel(x, "Hellinger distance", curves[x], "log", "log") for x in curves]
    return Report(
        "Surrogate posteriors",
        [Table.from_records("hellinger", title, records, caption)],
        [Plot("hellinger", title, panels, caption)],
        list(map(_check_order, curves["error"])),
    )


def _build_series(family: Sequence[Record], x_column: str) -> Series:
    x, y = ([float(record[column]) for record in family] for column in (x_column, "hellinger"))
    return Series(family[0]["surrogate"] if x_column == "error" else "", x, y)


def _check_order(series: Series) -> Check:
    """The theory bounds the distance by a multiple of the error."""
    order = np.polyfit(np.log(series.x), np.log(series.y), 1)[0]
    first, last = series.y[0], series.y[-1]
    detail = f"The distance falls from {first:.1e} to {last:.1e}, at order {order:.2f} in error."
    return Check(series.label.capitalize(), order > 0.7 and last < first / 10, detail)


if __name__ == "__main__":
    study(build_report, __doc__, add_options)
