"""Finite differences of a vectorised function, with many points per call."""

from collections.abc import Callable

import numpy as np

from pde_dci._blocks import split_range
from pde_dci._types import Array

_ROWS_PER_CALL = 256


def compute_differences(
    function: Callable[[Array], Array],
    z: Array,
    step: float = 1e-5,
    values: Array | None = None,
    directions: Array | None = None,
) -> Array:
    """Return the (n, d, ...) derivatives at (n, d) points `z`, with 0 where they are not finite.

    Args:
        values: `function(z)`, for forward differences. By default they are central.
        directions: (d, d) rows along which to differentiate; by default the coordinate axes.
    """
    (n, d), differences = z.shape, []
    steps = np.array([step, -step] if values is None else [step])[:, None, None, None]
    for block in split_range(d, max(1, _ROWS_PER_CALL // (n * len(steps)))):
        size = block.stop - block.start
        shifts = np.eye(size, d, block.start) if directions is None else directions[block]
        shifted = function((z[:, None] + steps * shifts).reshape(-1, d))
        shifted = shifted.reshape(len(steps), n, size, *shifted.shape[1:])
        differences.append(shifted[0] - (shifted[1] if values is None else values[:, None]))
    return replace_nonfinite(np.concatenate(differences, axis=1) / (len(steps) * step))


def replace_nonfinite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0.0)
