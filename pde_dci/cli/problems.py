"""Loading the benchmark, or the object in a user's file, that a command line names."""

import ast
import importlib.util
import inspect
import sys
import traceback
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any

_COMMANDS_BY_TYPE = {"Problem": "converge", "Posterior": "sample"}
_FEM_LIBRARIES = ("basix", "dolfinx", "mpi4py", "petsc4py", "ufl")
_INSTALL_HINT = "Run the command with ./run, or in the conda environment of environment.yml."


def add_problem_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an argument of the function that creates the problem, such as degree=2",
    )
    parser.add_argument(
        "--cells",
        type="cells={}".format,
        action="append",
        dest="set",
        metavar="N",
        help="short for --set cells=N",
    )


def load_object(name: str) -> Any:
    """Return the benchmark with this `name`, or the object that file.py:name denotes."""
    from pde_dci import benchmarks

    if name in benchmarks.__all__:
        try:
            return getattr(benchmarks, name)
        except ModuleNotFoundError as error:
            raise ValueError(
                f"The {name} benchmark needs {error.name}, which is not installed. {_INSTALL_HINT}"
            ) from None
    file, _, attribute = name.rpartition(":") if ".py:" in name else (name, "", "problem")
    if not file.endswith(".py"):
        raise ValueError(
            f"There is no benchmark {name!r}. Choose from {', '.join(benchmarks.__all__)}, or "
            "name your own as my_problem.py:problem."
        )
    if not Path(file).is_file():
        raise ValueError(f"There is no file {file}. Check the path.")
    namespace = call_user_code(lambda: _import_file(Path(file).resolve()), Path(file))
    if attribute not in namespace:
        names = ", ".join(key for key in namespace if not key.startswith("_"))
        raise ValueError(f"{file} does not define {attribute!r}. It defines: {names}.")
    return namespace[attribute]


def build_problem[Result](source: object, options: Namespace, result_type: type[Result]) -> Result:
    """Return `source` or, if it is a factory, the result of calling it with the --set options."""
    settings, expected = dict(map(_parse_setting, options.set)), f"pde_dci.{result_type.__name__}"
    result = source
    if callable(source) and not isinstance(source, result_type):
        signature, code = inspect.signature(source), get_code(source)
        try:
            signature.bind(**settings)
        except TypeError as error:
            raise ValueError(
                f"Expected a {expected} or a function that creates one. Check --set: "
                f"{code.co_name if code else 'this one'} takes "
                f"{', '.join(signature.parameters) or 'no arguments'} ({error})."
            ) from None
        file = Path(code.co_filename if code else "The problem's function")
        result = call_user_code(partial(source, **settings), file)
    elif settings:
        raise ValueError("--set needs the name of a function that creates the problem.")
    if not isinstance(result, result_type):
        actual = type(result).__name__
        fields = ", ".join(list(inspect.signature(result_type).parameters)[:3])
        hint = f"Create one with {expected}({fields}, ...)"
        if actual in _COMMANDS_BY_TYPE:
            hint = f"Pass it to `pde-dci {_COMMANDS_BY_TYPE[actual]}`"
        raise ValueError(f"Expected a {expected}, not this {actual}. {hint}.")
    return result


def get_code(source: Any) -> CodeType | None:
    """The code of a Python function, through any partial or decorator; None for other objects."""
    function = inspect.unwrap(source.func if isinstance(source, partial) else source)
    function = function.__func__ if inspect.ismethod(function) else function
    return function.__code__ if inspect.isfunction(function) else None


def call_user_code[Result](function: Callable[[], Result], file: Path) -> Result:
    """Call `function`, and report an exception in the user's `file` as bad input, with its line."""
    try:
        return function()
    except Exception as error:
        if Path(__file__).parents[1] in file.parents and isinstance(error, ValueError):
            raise  # A benchmark rejected its arguments.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if Path(frame.filename) == file.resolve()]
        location = f"{file}, line {lines[-1]}" if lines else file
        needs_fem = isinstance(error, ModuleNotFoundError) and error.name in _FEM_LIBRARIES
        hint = f". {_INSTALL_HINT}" if needs_fem else ""
        raise ValueError(f"{location}: {type(error).__name__}: {error}{hint}") from error


def _import_file(path: Path) -> dict[str, Any]:
    spec = importlib.util.spec_from_file_location(f"pde_dci_user_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # It may import modules from its own directory.
    spec.loader.exec_module(module)
    return vars(module)


def _parse_setting(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not (equals and name.strip().isidentifier()):
        raise ValueError(f"--set {text!r} is not of the form NAME=VALUE.")
    with suppress(ValueError, SyntaxError):
        return name.strip(), ast.literal_eval(value)
    return name.strip(), value
