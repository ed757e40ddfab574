"""Separating an integrand into a sum of products of a varying and a fixed factor.

With parameters a and b, `exp(a) u' v' + sin(b x) v` has the terms exp(a) · (u' v'), whose varying
factor is uniform in space, and sin(b x) · v, whose varying factor is not.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import ufl
from ufl import classes
from ufl.core.expr import Expr

from pde_dci.fem._types import Symbol
from pde_dci.fem.forms.formulas import (
    LITERALS,
    UnsupportedFormError,
    expand_scalar,
    find_dependent_nodes,
)

_MAX_TERMS = 256

# The indices of a product's varying factors → a coefficient and the fixed factor.
type _Sum = dict[tuple[int, ...], tuple[float, Any]]
_ONE, _ZERO = ufl.as_ufl(1), ufl.as_ufl(0)


@dataclass(frozen=True, eq=False)
class Term:
    """The product `varying * fixed`. Test and trial functions are in the fixed factor.

    Attributes:
        is_uniform: Whether the varying factor is the same at every point.
    """

    varying: Expr
    fixed: Expr
    is_uniform: bool


def separate_integrand(integrand: Expr, symbols: Collection[Symbol]) -> list[Term]:
    """Return terms that sum to an integrand, in which `symbols` vary."""
    expression = expand_scalar(integrand)
    splitter = _Splitter(expression, symbols)
    products = splitter.split_node(expression)
    factors = list(splitter.factor_indices)
    merged: dict[tuple[tuple[int, ...], Any], Any] = {}
    for key, (coefficient, fixed) in products.items():
        spatial = tuple(i for i in key if factors[i] in splitter.spatial)
        uniform = math.prod((factors[i] for i in key if i not in spatial), start=_ONE)
        merged[spatial, fixed] = merged.get((spatial, fixed), _ZERO) + coefficient * uniform
    return [
        Term(uniform * math.prod((factors[i] for i in spatial), start=_ONE), fixed, not spatial)
        for (spatial, fixed), uniform in merged.items()
        if not isinstance(fixed, classes.Zero)
    ]


class _Splitter:
    def __init__(self, expression: Expr, symbols: Collection[Symbol]) -> None:
        uniform = (classes.Constant, classes.MultiIndex, *LITERALS)
        self.spatial = find_dependent_nodes(
            expression, lambda terminal: not isinstance(terminal, uniform)
        )
        self.factor_indices: dict[Expr, int] = {}
        self._varying = find_dependent_nodes(expression, symbols.__contains__)
        self._arguments = find_dependent_nodes(
            expression, lambda t: isinstance(t, classes.Argument)
        )
        self._cache: dict[Expr, _Sum] = {}

    def split_node(self, node: Expr) -> _Sum:
        if node not in self._cache:
            try:
                self._cache[node] = self._split_uncached(node)
            except UnsupportedFormError:
                if node in self._arguments:
                    raise
                self._cache[node] = self._register_factor(node, node)
        return self._cache[node]

    def _split_uncached(self, node: Expr) -> _Sum:
        operands = node.ufl_operands
        if isinstance(node, LITERALS):
            return {(): (float(node), _ONE)}
        if node not in self._varying:
            return {(): (1.0, node)}
        # A square such as (x - a)(x - a) would suffer cancellation if it were expanded.
        if isinstance(node, classes.Product) and len(set(operands)) > 1:
            return _multiply_sums(*map(self.split_node, operands))
        if isinstance(node, classes.Division):
            reciprocal: _Sum = {(): (1.0, 1 / operands[1])}
            if operands[1] in self._varying:
                reciprocal = self._register_factor(1 / operands[1], operands[1])
            return _multiply_sums(self.split_node(operands[0]), reciprocal)
        if node in self.spatial:
            if isinstance(node, classes.Sum):
                return _add_sums(*map(self.split_node, operands))
            if isinstance(node, classes.Conditional):
                return self._split_conditional(*operands)
        if isinstance(node, classes.Restricted):
            return self._map_fixed_factors(operands[0], lambda fixed: fixed(node.side()))
        if node in self._arguments:
            raise UnsupportedFormError(f"{type(node).__name__} cannot be separated.")
        return self._register_factor(node, node)

    def _split_conditional(self, condition: Expr, if_true: Expr, if_false: Expr) -> _Sum:
        if condition not in self._varying:
            return _add_sums(
                self._map_fixed_factors(
                    if_true, lambda fixed: ufl.conditional(condition, fixed, 0)
                ),
                self._map_fixed_factors(
                    if_false, lambda fixed: ufl.conditional(condition, 0, fixed)
                ),
            )
        if if_true not in self._arguments and if_false not in self._arguments:
            raise UnsupportedFormError("A parameter-dependent conditional is kept as one factor.")
        return _add_sums(
            _multiply_sums(
                self._register_factor(ufl.conditional(condition, 1, 0), condition),
                self.split_node(if_true),
            ),
            _multiply_sums(
                self._register_factor(ufl.conditional(condition, 0, 1), condition),
                self.split_node(if_false),
            ),
        )

    def _map_fixed_factors(self, node: Expr, transform: Callable[[Expr], Expr]) -> _Sum:
        """Apply `transform`, which commutes with uniform factors only, to the fixed factors."""
        terms, factors = self.split_node(node), list(self.factor_indices)
        if any(factors[i] in self.spatial for key in terms for i in key):
            raise UnsupportedFormError(
                "A factor that varies in space cannot be moved out of a restriction."
            )
        return {key: (c, transform(fixed)) for key, (c, fixed) in terms.items() if c}

    def _register_factor(self, node: Expr, source: Expr) -> _Sum:
        """Register `node`, which was derived from `source`, as one varying factor."""
        if source in self.spatial:
            self.spatial.add(node)
        return {(self.factor_indices.setdefault(node, len(self.factor_indices)),): (1.0, _ONE)}


def _add_sums(*sums: _Sum) -> _Sum:
    total: _Sum = {}
    for terms in sums:
        for key, (coefficient, fixed) in terms.items():
            if key in total:
                earlier, earlier_fixed = total[key]
                total[key] = (1.0, earlier * earlier_fixed + coefficient * fixed)
            else:
                total[key] = (coefficient, fixed)
    if len(total) > _MAX_TERMS:
        raise UnsupportedFormError("The integrand has too many terms to separate.")
    return total


def _multiply_sums(left: _Sum, right: _Sum) -> _Sum:
    return _add_sums(
        *(
            {tuple(sorted(key + other)): (coefficient * c, fixed * f)}
            for key, (coefficient, fixed) in left.items()
            for other, (c, f) in right.items()
        )
    )
