"""Recover a PDE's coefficient, with bands, from a table of noisy measurements of its solution.

EQUATION is schrodinger (½Δu = f u), heat (∂u/∂t - D Δu = f u), volterra (u' = f u), darcy
(∇·(f ∇u) = source), direct (u = f), or my_file.py:name for a custom one. A FUNCTION is a number,
my_file.py:name, or a table with the coordinates' columns and one named as the option or --values.
"""

import dataclasses
import inspect
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pde_dci.cli import problems
from pde_dci.cli.studies import add_study_options, parse_integer, run_study
from pde_dci.cli.tables import check_inputs_preserved, parse_column_names

if TYPE_CHECKING:
    from pde_dci import Report
    from pde_dci._types import Array
    from pde_dci.linear import Box, Equation

_FIELD_OPTIONS = ("boundary", "initial", "diffusivity", "source", "inflow")


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("equation", metavar="EQUATION")
    add("data", metavar="DATA", help="CSV or other text, .xlsx, .npz or .mat: one row per point")
    add("--points", type=parse_column_names, required=True, metavar="NAMES", help="time goes last")
    add("--values", required=True, metavar="NAME", help="the column of measured u")
    add("--noise", type=_parse_number, metavar="SD", help="a number or a column (estimated)")
    add("--domain", type=float, nargs="+", metavar="X", help="low and high of each axis (0 1)")
    add("--boundary", metavar="FUNCTION", help="u on the boundary")
    add("--initial", metavar="FUNCTION", help="heat and volterra: the initial value of u")
    add("--diffusivity", metavar="D", help="heat: the diffusivity (0.5)")
    add("--source", metavar="FUNCTION", help="darcy: the right-hand side")
    add("--inflow", metavar="FUNCTION", help="darcy: f where the flow enters; or left=2,top=1")
    add("--set", action="append", default=[], metavar="NAME=FUNCTION", help="any other field")
    add(
        "--smoothness",
        type=_parse_number,
        default="empirical",
        metavar="ALPHA",
        help="empirical, hierarchical or a number (empirical)",
    )
    add("--batches", type=parse_integer, default=1, metavar="N", help="spatial batches (1)")
    add("--level", type=float, default=0.95, metavar="P", help="the bands' probability (0.95)")
    add("--truth", metavar="FUNCTION", help="a reference f, to compare with")
    add("--exclude-failed", action="store_true", help="exclude rows that lack a number")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or , where a file is ambiguous")
    add_study_options(parser)


def execute_command(options: Namespace) -> int:
    return run_study(_build_report, options)


def _build_report(options: Namespace) -> Report:
    from pde_dci import linear
    from pde_dci.io.tables.runs import read_named_columns
    from pde_dci.linear.result import validate_level

    level, dimension, noise = validate_level(options.level), len(options.points), options.noise
    names = [*options.points, options.values, *([noise] if isinstance(noise, str) else [])]
    field_texts = _collect_field_texts(options)
    equation = _build_equation(options, field_texts)
    table, notes = read_named_columns(options.data, names, options.exclude_failed, options.decimal)
    x, y = table[:, :dimension], table[:, dimension]
    noise = table[:, -1] if isinstance(noise, str) else noise
    # The report's checks repeat these warnings.
    with warnings.catch_warnings(action="ignore", category=linear.RecoveryWarning):
        fit = linear.fit(equation, x, y, noise, options.batches, smoothness=options.smoothness)
        truth = options.truth and _parse_function("truth", options.truth, options, fit.box)
        report = linear.report(fit, level, truth=truth, names=options.points, rng=options.seed)
    inputs = [options.data, options.truth, *field_texts.values()]
    check_inputs_preserved(list(filter(None, inputs)), report, options.out)
    return dataclasses.replace(report, notes=[f"{len(y):,} measurements in {fit.box}.", *notes])


def _collect_field_texts(options: Namespace) -> dict[str, str]:
    """The option text for each field of the equation that the command line sets."""
    texts = {
        name: text
        for name, text in vars(options).items()
        if name in _FIELD_OPTIONS and text is not None
    }
    return texts | {name: text for name, _, text in (pair.partition("=") for pair in options.set)}


def _build_equation(options: Namespace, field_texts: dict[str, str]) -> Equation:
    from pde_dci import linear
    from pde_dci.linear.equations.registry import get_equation_class

    name, dimension = options.equation, len(options.points)
    if ".py" in name:
        target = problems.load_object(name if ".py:" in name else f"{name}:equation")
    else:
        target = get_equation_class(name)
    if isinstance(target, linear.Equation) and not (field_texts or options.domain):
        return target
    if not (isinstance(target, type) and issubclass(target, linear.Equation)):
        raise ValueError(
            f"{name} must be a subclass of Equation, or an instance, which takes no --domain or "
            "--boundary."
        )
    parameters = inspect.signature(target).parameters
    required = {key for key, item in parameters.items() if item.default is item.empty}
    if mismatched := (required - field_texts.keys()) | (field_texts.keys() - parameters.keys()):
        key = min(mismatched)
        option = f"--{key}" if key in _FIELD_OPTIONS else f"--set {key}=FUNCTION"
        raise ValueError(f"{name} {'needs' if key in required else 'takes no'} {option}.")
    bounds = options.domain or [0, 1] * dimension
    if len(bounds) != 2 * dimension:
        raise ValueError(
            f"--domain needs a low and a high for each of {', '.join(options.points)}."
        )
    domain = list(zip(bounds[::2], bounds[1::2], strict=True))
    box = linear.Box.of(domain)
    fields = {key: _parse_function(key, text, options, box) for key, text in field_texts.items()}
    return target(**fields | {"domain": options.domain and domain})


def _parse_function(name: str, text: str, options: Namespace, box: Box) -> Any:
    """The number, Python object, interpolated table or dict of sides that an option names."""
    from pde_dci.io.tables.sheets import split_sheet_path

    if isinstance(number := _parse_number(text), float):
        return number
    if ".py:" in text:
        value, path = problems.load_object(text), Path(text.rpartition(":")[0])
        return (
            (lambda x: problems.call_user_code(lambda: value(x), path))
            if callable(value)
            else value
        )
    if split_sheet_path(text)[0].exists():
        return _interpolate_table(name, text, options, box)
    if name == "inflow" and "=" in text:
        pairs = (pair.partition("=") for pair in text.split(","))
        return {side.strip(): _parse_number(value) for side, _, value in pairs}
    raise ValueError(f"--{name} must be a number, a table or my_file.py:name, not {text!r}.")


def _interpolate_table(
    name: str, path: str, options: Namespace, box: Box
) -> Callable[[Array], Array]:
    from pde_dci.io import read_columns
    from pde_dci.io.names import find_matches
    from pde_dci.io.tables.sheets import read_sheet
    from pde_dci.linear.interpolation import build_face_interpolant, build_interpolant

    axes = options.points[:-1] if name == "initial" else options.points
    headers = [column.name for column in read_sheet(path, axes, options.decimal).columns]
    column = name if find_matches(name, headers) else options.values
    table = read_columns(path, [*axes, column], decimal=options.decimal)
    if name in ("boundary", "inflow"):
        return build_face_interpolant(table[:, :-1], table[:, -1], box)
    return build_interpolant(table[:, :-1], table[:, -1])


def _parse_number(text: str) -> float | str:
    """`text` as a float, or unchanged if it is not a number."""
    with suppress(ValueError):
        return float(text)
    return text
