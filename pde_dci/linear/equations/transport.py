"""The solution of ∇u·∇f + f Δu = source for f on a grid, by second-order upwind differences.

The characteristics follow ∇u, so one pass over the nodes in order of u solves the equations.
"""

import numpy as np

from pde_dci._jit import compile_kernel
from pde_dci._types import Array, Indices, Mask

_TANGENTIAL_SINE = 0.25  # Flow at a smaller angle to a side counts as tangential.
_UNKNOWN_TOLERANCE = 0.01  # The fraction of a value that may derive from undetermined nodes.


def solve_transport(
    u: Array, gradient: Array, laplacian: Array, source: Array, inflow: Array, spacings: Array
) -> Array:
    """f at (nx, ny) nodes, with NaN where it depends on a value that is NaN in `inflow`.

    `gradient` is (2, nx, ny), and `spacings` is the distance between nodes along each axis.
    """
    order = np.argsort(u, axis=None)
    is_tangential = np.abs(gradient) < _TANGENTIAL_SINE * np.sqrt((gradient**2).sum(axis=0))
    f = np.full(u.shape, np.nan)
    # Errors decay away from an extremum of u, and the source's sign tells which kind u can have.
    for sign in (1, -1) if source.sum() > 0 else (-1, 1):
        if np.isnan(f).any():
            velocity = sign * gradient / spacings[:, None, None]
            values, unknown_fractions = _integrate_upwind(
                order[::sign].copy(),
                velocity,
                is_tangential,
                sign * laplacian,
                sign * source,
                inflow,
            )
            np.copyto(f, values, where=np.isnan(f) & (unknown_fractions < _UNKNOWN_TOLERANCE))
    return f


@compile_kernel
def _integrate_upwind(
    order: Indices,
    velocity: Array,
    is_tangential: Mask,
    laplacian: Array,
    source: Array,
    inflow: Array,
) -> tuple[Array, Array]:
    """f, and the fraction of each value that derives from undetermined nodes."""
    nx, ny = laplacian.shape
    f, unknown_fractions = np.zeros((nx, ny)), np.zeros((nx, ny))
    is_visited = np.zeros((nx, ny), np.bool_)
    for node in order:
        i, j = node // ny, node % ny
        diagonal, rhs, flux, unknown_flux = laplacian[i, j], source[i, j], 0.0, 0.0
        is_inflow = is_transversal = False
        for axis in range(2):
            speed = abs(velocity[axis, i, j])
            upwind = -1 if velocity[axis, i, j] > 0 else 1
            di, dj = upwind * (1 - axis), upwind * axis
            i1, j1, i2, j2 = i + di, j + dj, i + 2 * di, j + 2 * dj
            if speed == 0:
                continue
            if not (0 <= i1 < nx and 0 <= j1 < ny):
                is_inflow, is_transversal = True, is_transversal or not is_tangential[axis, i, j]
            elif is_visited[i1, j1]:
                flux += speed
                unknown_flux += speed * unknown_fractions[i1, j1]
                has_second_node = 0 <= i2 < nx and 0 <= j2 < ny and is_visited[i2, j2]
                if has_second_node and unknown_fractions[i2, j2] < _UNKNOWN_TOLERANCE:
                    diagonal += 1.5 * speed
                    rhs += speed * (2 * f[i1, j1] - 0.5 * f[i2, j2])
                else:
                    diagonal += speed
                    rhs += speed * f[i1, j1]
        is_visited[i, j] = True
        if is_inflow and inflow[i, j] > 0:
            f[i, j] = inflow[i, j]
        elif is_transversal or diagonal <= 0 or rhs <= 0:
            unknown_fractions[i, j] = 1.0
        else:
            f[i, j] = rhs / diagonal
            unknown_fractions[i, j] = unknown_flux / (flux + max(laplacian[i, j], 0.0))
    return f, unknown_fractions
