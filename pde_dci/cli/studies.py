"""What every command and study script shares: options, progress, the report and the exit status."""

import atexit
import gc
import os
import sys
import traceback
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Any, NoReturn, TextIO, override

from pde_dci._errors import ArgumentError

if TYPE_CHECKING:
    from pde_dci import Report

FAILED_CHECK, BAD_INPUT, INTERNAL_ERROR, INTERRUPTED = 1, 2, 3, 130
_UNRECORDED_OPTIONS = ("execute", "flag_spellings", "out", "seed")


class Parser(ArgumentParser):
    """A parser whose errors and help are printed once, however many ranks run it."""

    @override
    def add_argument(self, *names: str, **keywords: Any) -> Action:
        """Also record the flag in `options.flag_spellings`, for error messages."""
        action = super().add_argument(*names, **keywords)
        if action.option_strings:
            spellings = {action.dest: action.option_strings[-1]}
            self.set_defaults(flag_spellings=spellings | (self.get_default("flag_spellings") or {}))
        return action

    @override
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}. See {self.prog} --help.")

    @override
    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Reject unknown arguments in the subcommand, so that the message names its --help."""
        options, unknown = super().parse_known_args(args, namespace)
        if unknown:
            hint = ". Put commas between names, and quotes around a value that contains whitespace"
            self.error(f"cannot use {' '.join(unknown)!r}{'' if unknown[0][:1] == '-' else hint}")
        return options, unknown

    @override
    def print_help(self, file: object = None) -> None:
        # Finding the rank imports NumPy, so do that only under an MPI launcher.
        is_launched = any(name.startswith(("PMI_", "PMIX_", "OMPI_")) for name in os.environ)
        (print_on_root if is_launched else print)(self.format_help().rstrip())


def study(
    make_report: Callable[[Namespace], Report],
    description: str | None = None,
    add_options: Callable[[ArgumentParser], object] | None = None,
) -> NoReturn:
    """Run a script as a study: parse its options, then print and save its report.

    Args:
        make_report: Called on every rank with the options. `options.seed` is the same integer
            on all of them.
        description: The text of --help.
        add_options: Adds the script's own options to --out and --seed.

    Raises:
        SystemExit: Always. The status is 0, or 1 for a failed check, 2 for bad input, 3 for an
            internal error and 130 for an interrupt.
    """
    parser = Parser(description=description)
    if add_options:
        add_options(parser)
    add_study_options(parser)
    parser.set_defaults(execute=lambda options: run_study(make_report, options))
    run_command(parser)


def add_study_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, default="results", metavar="DIR", help="output directory (results)")
    add("--seed", type=int, default=0, metavar="N", help="seed of all random draws (0)")


def parse_integer(text: str) -> int:
    """An option's type: an integer, which may be written as 1e5."""
    with suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    raise ArgumentTypeError(f"{text!r} is not an integer")


def run_study(make_report: Callable[[Namespace], Report], options: Namespace) -> int:
    """Make, print and save a report, and return the exit status."""
    from pde_dci import _progress, parallel
    from pde_dci.report.directory import check_writable
    from pde_dci.report.terminal import ProgressBars

    options.seed = parallel.shared_seed(options.seed)
    parallel.on_root(lambda: check_writable(options.out))
    with (
        closing(ProgressBars()) as bars,
        _progress.set_progress_callback(bars if _is_root() else None),
    ):
        report = make_report(options)
        settings = {k: v for k, v in vars(options).items() if k not in _UNRECORDED_OPTIONS}
        seed = options.seed if report.seed is None else report.seed
        report = replace(report, settings={**settings, **report.settings}, seed=seed)
        return save_and_show(report, options.out)


def save_and_show(report: Report, output_directory: Path) -> int:
    """Save and print a report, and return the exit status."""
    try:
        report.save(output_directory)
    finally:
        report.show()  # The results are not lost if saving fails.
    print_on_root(f"\nReport: {output_directory / 'report.html'}")
    return 0 if report.passed else FAILED_CHECK


def print_on_root(text: str, file: TextIO | None = None) -> None:
    if _is_root():
        print(text, file=file, flush=True)


def _is_root() -> bool:
    from pde_dci import parallel

    return parallel.communicator().rank == 0


def run_command(parser: Parser, arguments: Sequence[str] | None = None) -> NoReturn:
    """Parse `arguments`, call `options.execute`, and exit with the same status on every rank."""
    # Garbage collection during imports and at exit takes a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        sys.exit(_execute_command(parser, arguments))
    except ValueError as error:  # mpi4py is missing, so no rank knows whether it should print.
        parser.exit(BAD_INPUT, f"Error: {error}\n")


def _execute_command(parser: Parser, arguments: Sequence[str] | None) -> int:
    spellings = {"update_sequentially": "--method sequential"}
    try:
        options = parser.parse_args(arguments)
        spellings |= options.flag_spellings
        from pde_dci.parallel import on_every_rank  # After --help has exited.

        return on_every_rank(lambda: options.execute(options))
    except (ValueError, OSError) as error:
        if _is_root():
            message = error.format_message(spellings) if isinstance(error, ArgumentError) else error
            print(f"Error: {message}", file=sys.stderr, flush=True)
            _save_partial_runs(error)
        return BAD_INPUT
    except Exception:
        print_on_root(traceback.format_exc(), sys.stderr)
        return INTERNAL_ERROR
    except KeyboardInterrupt:
        from pde_dci.parallel import abort

        print_on_root("Interrupted.", sys.stderr)
        abort(INTERRUPTED)


def _save_partial_runs(error: Exception) -> None:
    """Write the runs that finished before a model failed, outside the output directory."""
    import numpy as np

    from pde_dci.core import ModelError

    if not isinstance(error, ModelError) or (runs := error.finished) is None:
        return
    header = ",".join([*runs.parameter_names, *runs.output_names])
    table = np.hstack([runs.parameters, runs.outputs])
    with NamedTemporaryFile(prefix="finished-runs-", suffix=".csv", delete=False) as file:
        np.savetxt(file, table, "%.17g", ",", header=header, comments="")
    print_on_root(
        f"The {len(runs):,} runs that had finished are in {file.name}. With --store DIR, a study "
        "resumes from where it stopped.",
        sys.stderr,
    )
