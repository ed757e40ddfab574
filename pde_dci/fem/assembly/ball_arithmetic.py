"""Ball arithmetic: bounds on a formula over discs in the complex plane.

A ball is a real centre and a radius. The radius is infinite or NaN where the formula is not known
to be analytic on the discs.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from ufl import classes

from pde_dci.fem.forms.formulas import OPERATIONS, Formula

type Ball = tuple[Any, Any]


def bound_modulus(formula: Formula, leaves: Sequence[Any]) -> Any:
    """Return a bound on a formula's modulus. Each leaf is a ball or an exact number."""
    center, radius = _convert_to_ball(formula(leaves, _OPERATIONS))
    return abs(center) + radius


def _convert_to_ball(value: Any) -> Ball:
    return value if isinstance(value, tuple) else (value, 0.0)


def _add_balls(a: Ball, b: Ball) -> Ball:
    return a[0] + b[0], a[1] + b[1]


def _multiply_balls(a: Ball, b: Ball) -> Ball:
    return a[0] * b[0], abs(a[0]) * b[1] + a[1] * (abs(b[0]) + b[1])


def _divide_balls(a: Ball, b: Ball) -> Ball:
    gap = np.maximum(abs(b[0]) - b[1], 0)
    return _multiply_balls(a, (1 / b[0], b[1] / (abs(b[0]) * gap)))


def _bound_exp(a: Ball) -> Ball:
    # The radius uses the largest modulus, since exp may underflow at the centre only.
    return np.exp(a[0]), np.exp(a[0] + a[1]) * -np.expm1(-a[1])


def _bound_log(a: Ball) -> Ball:
    return np.log(a[0]), -np.log1p(-a[1] / a[0])


def _bound_power(a: Ball, b: Ball) -> Ball:
    exponent, exponent_radius = b
    if np.ndim(exponent) == 0 and not np.any(exponent_radius) and exponent % 1 == 0:
        modulus, n = abs(a[0]), abs(exponent)
        # (|c| + r)ⁿ - |c|ⁿ, bounded by the mean value theorem, so that nothing cancels.
        power = (a[0] ** n, n * a[1] * (modulus + a[1]) ** (n - 1))
        return power if exponent >= 0 else _divide_balls((1.0, 0.0), power)
    return _bound_exp(_multiply_balls(b, _bound_log(a)))


def _make_trigonometric_rule(
    function: Callable[[Any], Any], derivative: Callable[[Any], Any]
) -> Callable[[Ball], Ball]:
    """Return the rule for sin, cos, sinh and cosh, from their addition formulas."""
    return lambda a: (
        function(a[0]),
        abs(function(a[0])) * (np.cosh(a[1]) - 1) + abs(derivative(a[0])) * np.sinh(a[1]),
    )


_RULES: dict[type, Callable[..., Ball]] = {
    classes.Sum: _add_balls,
    classes.Product: _multiply_balls,
    classes.Division: _divide_balls,
    classes.Power: _bound_power,
    classes.Sqrt: lambda a: _bound_power(a, (0.5, 0.0)),
    classes.Exp: _bound_exp,
    classes.Ln: _bound_log,
    classes.Sin: _make_trigonometric_rule(np.sin, np.cos),
    classes.Cos: _make_trigonometric_rule(np.cos, np.sin),
    classes.Sinh: _make_trigonometric_rule(np.sinh, np.cosh),
    classes.Cosh: _make_trigonometric_rule(np.cosh, np.sinh),
}


def _make_ball_operation(kind: type) -> Callable[..., Any]:
    def apply_operation(*operands: Any) -> Any:
        if not any(isinstance(operand, tuple) for operand in operands):
            return OPERATIONS[kind](*operands)
        if kind not in _RULES:
            return np.float64(np.nan), np.float64(np.inf)
        return _RULES[kind](*map(_convert_to_ball, operands))

    return apply_operation


_OPERATIONS = {kind: _make_ball_operation(kind) for kind in OPERATIONS}
