"""Distributions written as text, such as norm(0.3, 0.1). The text is parsed and never executed."""

import ast
import difflib
from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from pde_dci._limits import MAX_DISTRIBUTION_TEXT_LENGTH
from pde_dci.distributions import Independent, convert_distribution
from pde_dci.distributions.joint import DistributionLike, JointDistribution
from pde_dci.io.names import find_index, find_matches, format_list

_JOINT_SIGNATURES = {"multivariate_normal": "mean, cov", "multivariate_t": "loc, shape, df"}
_SUGGESTIONS = {"n": "norm", "normal": "norm", "gaussian": "norm", "u": "uniform"}

type _Literal = float | list[_Literal]


def parse_distribution(text: str, names: Sequence[str]) -> JointDistribution:
    """Parse the distribution of some named variables.

    Args:
        text: One of SciPy's continuous distributions per variable, in order or by name, or one
            `multivariate_normal` or `multivariate_t` for all. Arguments are SciPy's.
        names: The variables.

    Returns:
        The distribution, with its variables in the order of `names`.

    Raises:
        ValueError: `text` has invalid syntax or arguments, or does not describe exactly `names`.

    >>> parsed = parse_distribution("h=uniform(1, 2), k=lognorm(0.5, scale=3)", ["k", "h"])
    >>> [float(marginal.ppf(0.5)) for marginal in parsed.marginals]
    [3.0, 2.0]
    """
    positional, named = _parse_calls(text)
    if len(positional) == 1 and (family := _get_family_name(positional[0])) in _JOINT_SIGNATURES:
        joint = _create_distribution(positional[0])
        if joint.dim != len(names):
            raise ValueError(
                f"{family} has {joint.dim} variables here, but needs one for each of "
                f"{format_list(names)}."
            )
        return convert_distribution(joint)
    if unknown := [name for name in named if not find_matches(name, names)]:
        raise ValueError(f"{text} describes {unknown[0]}, which is not in {format_list(names)}.")
    calls = dict(enumerate(positional))
    calls |= {find_index(name, names, text): call for name, call in named.items()}
    if not len(calls) == len(positional) + len(named) == len(names):
        raise ValueError(
            f"{text} gives {len(positional) + len(named)} distribution(s). Give one for each of "
            f"{format_list(names)}, separated by commas, or one multivariate_normal(mean, cov)."
        )
    return Independent(**{name: _create_distribution(calls[i]) for i, name in enumerate(names)})


def parse_variable_names(text: str) -> list[str]:
    """The names in text such as k=norm(0, 1), h=uniform(0, 2); none if it is positional."""
    return list(_parse_calls(text)[1])


def _parse_calls(text: str) -> tuple[list[ast.Call], dict[str, ast.Call]]:
    """The positional and the named calls in `text`, which may have only one of the two kinds."""
    source = f"arguments({text.replace('−', '-')})"[:MAX_DISTRIBUTION_TEXT_LENGTH]
    try:
        expression = ast.parse(source, mode="eval").body
    except SyntaxError, ValueError, RecursionError, MemoryError:
        expression = None
    match expression:
        case ast.Call(ast.Name(), [ast.List(nodes) | ast.Tuple(nodes)] | nodes, keywords):
            positional = [node for node in nodes if _is_family_call(node)]
            named = {k.arg: k.value for k in keywords if k.arg and _is_family_call(k.value)}
            is_complete = len(positional) + len(named) == len(nodes) + len(keywords)
            if is_complete and bool(positional) != bool(named):
                return positional, named
    raise ValueError(
        f"Cannot read {text[:200]!r} as a distribution. Write it as norm(0.3, 0.1); several as "
        "norm(0, 1), uniform(0, 2) or as a=norm(0, 1), b=uniform(0, 2)."
    )


def _is_family_call(node: ast.expr) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and _get_family_name(node).isidentifier()


def _get_family_name(call: ast.Call) -> str:
    return ast.unparse(call.func).removeprefix("scipy.").removeprefix("stats.")


def _create_distribution(call: ast.Call) -> DistributionLike:
    from scipy import stats  # It is slow to import, and measurements do not need it.

    families = {
        name: value
        for name, value in vars(stats).items()
        if isinstance(value, stats.rv_continuous) or name in _JOINT_SIGNATURES
    }
    name = _get_family_name(call)
    if name not in families:
        suggestion = _SUGGESTIONS.get(name.lower())
        similar = [suggestion] if suggestion else difflib.get_close_matches(name.lower(), families)
        raise ValueError(
            f"{name} is not a continuous distribution of scipy.stats. Use one such as "
            f"{', '.join(similar or ['norm', 'uniform', 'lognorm', 'beta'])}."
        )
    family, is_joint = families[name], name in _JOINT_SIGNATURES
    signature = _JOINT_SIGNATURES.get(name) or ", ".join(
        filter(None, [family.shapes, "loc, scale"])
    )
    try:
        values = [_parse_literal(node, is_joint) for node in call.args]
        keywords = {str(k.arg): _parse_literal(k.value, is_joint) for k in call.keywords}
        if len(values) > len(signature.split()) or set(keywords) - set(signature.split(", ")):
            raise TypeError("it has other arguments")
        frozen = family(*values, **keywords)
        if is_joint:
            matrix = frozen.cov if name == "multivariate_normal" else frozen.shape
            if not np.allclose(matrix, matrix.T, atol=0):
                raise ValueError("its matrix is not symmetric")
        elif np.isnan(frozen.support()).any():
            raise ValueError("its scale must be positive, and its shape valid")
    except (TypeError, ValueError, OverflowError) as error:
        cause = str(error).removeprefix("_parse_args() ").rstrip(".")
        raise ValueError(
            f"{ast.unparse(call)} is not valid: {cause}. Write {name}({signature})."
        ) from None
    return frozen


def _parse_literal(node: ast.expr, allow_lists: bool) -> _Literal:
    if allow_lists and isinstance(node, ast.List | ast.Tuple):
        return [_parse_literal(item, allow_lists) for item in node.elts]
    try:
        return float(ast.unparse(node))
    except ValueError:
        raise ValueError(f"{ast.unparse(node)} is not a numeric literal") from None
