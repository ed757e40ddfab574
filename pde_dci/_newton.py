"""Damped Newton minimisation of many objectives at once, within bounds.

The damping is Marquardt's, J. SIAM 11 (1963), and the bounds are treated by projection, after
Bertsekas, SIAM J. Control Optim. 20 (1982). SciPy's Newton methods take one objective at a time,
and only `trust-constr`, an interior-point method, takes both a Hessian and bounds.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pde_dci._types import Array, Indices, Mask

_ITERATION_LIMIT = 100
_REJECTION_LIMIT = 25  # Per iteration.
_DAMPING_INCREASE, _DAMPING_DECREASE = 5, 8
_FLAT_STEP_LENGTH = 3.0  # Of an undamped dense step, in a coordinate that has no curvature.
_NEGLIGIBLE_GRADIENT = 1e-3


class DampedSolver(NamedTuple):
    """The linear systems (H + λ D) step = gradient of m objectives, for a positive definite D.

    Attributes:
        solve: Maps (m,) dampings λ to (m, d) steps, which it may shorten.
        min_damping: (m,). The smallest λ after a rejected step.
    """

    solve: Callable[[Array], Array]
    min_damping: Array


def minimize_newton(
    compute_objective: Callable[[Array, Indices], Array],
    compute_derivatives: Callable[[Array, Indices], tuple[Array, Array | DampedSolver]],
    starts: Array,
    start_values: Array,
    tolerance: float,
    *,
    lower: Array | float = -np.inf,
    upper: Array | float = np.inf,
    initial_damping: float = 0.0,
    min_decrease: float | None = None,
) -> Array:
    """Return a local minimiser of each of n independent objectives, as (n, d).

    The callbacks take (m, d) points, and the (m,) indices of the objectives to which they belong.
    Derivatives are requested only at an objective's lowest point so far, so a caller may cache.

    Args:
        compute_objective: Gives (m,) values. A point whose value is NaN or infinite is rejected.
        compute_derivatives: Gives (m, d) gradients, and either (m, d, d) positive semidefinite
            approximations of the Hessians or, without bounds, a solver for structured ones.
        starts: (n, d), in coordinates whose scale is about 1.
        start_values: The (n,) objectives there.
        tolerance: A search ends when a Newton step is predicted to decrease the value by less.
        lower, upper: Bounds that broadcast to (n, d). Equal bounds fix a coordinate.
        initial_damping: 1 shortens the first steps, for Hessians that are poor at the starts.
        min_decrease: It also ends when a damped step's predicted or actual decrease is below this;
            by default `tolerance`.
    """
    min_decrease = tolerance if min_decrease is None else min_decrease
    points, values = starts.copy(), start_values.copy()
    active, damping = np.arange(len(starts)), np.full(len(starts), initial_damping, float)
    lower, upper = np.full(points.shape, lower), np.full(points.shape, upper)
    for _ in range(_ITERATION_LIMIT):
        x, previous, low, high = points[active], values[active], lower[active], upper[active]
        gradients, solver = compute_derivatives(x, active)
        if not isinstance(solver, DampedSolver):
            is_free = np.where(gradients > 0, x > low, x < high)
            solver = _build_dense_solver(gradients, solver, is_free)
        steps = solver.solve(np.zeros(len(active)))
        is_pending = np.vecdot(gradients, steps) > 2 * tolerance
        for _ in range(_REJECTION_LIMIT):
            if (active_damping := damping[active]).any():
                steps = solver.solve(active_damping)
                is_pending &= np.vecdot(gradients, steps) > 2 * min_decrease
            if not (rows := active[is_pending]).size:
                break
            candidates = np.minimum(np.maximum(x - steps, low), high)[is_pending]
            new_values = compute_objective(candidates, rows)
            is_lower = new_values < values[rows]
            accepted, rejected = rows[is_lower], rows[~is_lower]
            points[accepted], values[accepted] = candidates[is_lower], new_values[is_lower]
            damping[accepted] /= _DAMPING_DECREASE
            if not rejected.size:
                break
            is_pending[is_pending] = ~is_lower
            increased = _DAMPING_INCREASE * damping[rejected]
            damping[rejected] = np.maximum(increased, solver.min_damping[is_pending])
        if not (active := active[values[active] < previous - min_decrease]).size:
            break
    return points


def _build_dense_solver(gradients: Array, hessians: Array, is_free: Mask) -> DampedSolver:
    """Scaling by |gradient| bounds each coordinate's step, and vanishes near a minimum."""
    rhs = (gradients * is_free)[..., None]
    hessians = hessians * (is_free[:, None] & is_free[..., None])
    scaling = np.eye(gradients.shape[1]) * (abs(rhs) + _NEGLIGIBLE_GRADIENT) / _FLAT_STEP_LENGTH

    def solve_damped(damping: Array) -> Array:
        factors = 1 + _DAMPING_INCREASE * damping[:, None, None]
        return np.linalg.solve(hessians + factors * scaling, rhs)[..., 0]

    return DampedSolver(solve_damped, np.ones(len(rhs)))
