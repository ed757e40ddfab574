"""Three-term recurrences, t ψ_n = b_{n+1} ψ_{n+1} + a_n ψ_n + b_n ψ_{n-1}, as arrays (a, b).

Reference: Gautschi, Orthogonal Polynomials: Computation and Approximation (2004).
"""

import numpy as np

from pde_dci._types import Array, Mask
from pde_dci.distributions import Marginal
from pde_dci.surrogates.bases.coordinate import Coordinate

type Recurrence = tuple[Array, Array]

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)
_MIN_LOG_DENSITY = -1400.0  # Square roots of the weights must not underflow.


def compute_hermite(size: int) -> Recurrence:
    return np.zeros(size), np.sqrt(np.maximum(np.arange(size), 1.0))


def compute_legendre(size: int) -> Recurrence:
    n = np.arange(1, size)
    return np.zeros(size), np.r_[1.0, n / np.sqrt(4 * n**2 - 1)]


def compute_laguerre(size: int, shape: float) -> Recurrence:
    n = np.arange(1, size)
    return 2 * np.arange(size, dtype=np.float64) + shape, np.r_[1.0, np.sqrt(n * (n + shape - 1))]


def compute_stieltjes_wigert(size: int, log_scale: float) -> Recurrence:
    """For exp(log_scale × z), z standard normal. It ends before its values could overflow."""
    n = np.arange(min(size, 1 + int(100 / log_scale**2)))
    log_q = log_scale**2
    a = np.exp((n - 0.5) * log_q) * (np.exp((n + 1) * log_q) + np.expm1(n * log_q))
    b = np.exp((1.5 * n - 1) * log_q) * np.sqrt(np.expm1(n * log_q))
    return a, np.r_[1.0, b[1:]]


def compute_from_density(marginal: Marginal, coordinate: Coordinate, size: int) -> Recurrence:
    """The recurrence of any density, by quadrature. It ends early if the moments do."""
    x, log_weights, is_outermost = _build_adaptive_rule(marginal, size)
    return compute_from_points(
        coordinate(x), np.exp((log_weights - log_weights.max()) / 2), size, is_outermost
    )


@np.errstate(all="ignore")
def compute_from_points(
    t: Array, root_weights: Array, size: int, is_outermost: Mask | slice = slice(0)
) -> Recurrence:
    """The Stieltjes procedure on points `t` with weights `root_weights`².

    It ends early if the points determine no further polynomial, or if the norm of one depends on
    the points that `is_outermost` selects, which indicates an infinite moment.
    """
    previous, vector = np.zeros_like(t), root_weights / np.linalg.norm(root_weights)
    a, b = [], [1.0]
    for _ in range(size):
        a.append(vector @ (t * vector))
        previous, vector = vector, (t - a[-1]) * vector - b[-1] * previous
        b.append(float(np.linalg.norm(vector)))
        vector /= b[-1]
        if not (b[-1] > 1e-6 and np.linalg.norm(vector[is_outermost]) < 1e-6):
            break
    return np.array(a), np.array(b[:-1])


def _build_adaptive_rule(marginal: Marginal, size: int) -> tuple[Array, Array, Mask]:
    """Nodes, log weights, and which nodes lie in the last panel of an unbounded tail."""
    edges = _compute_panel_edges(marginal, size)
    left, right = edges[:-1], edges[1:]
    nodes, log_weights = [], []
    for depth in range(60):
        middle = (left + right) / 2
        x, panel_log_weights = _apply_panel_rule(
            marginal, np.r_[left, middle, left], np.r_[middle, right, right]
        )
        *halves, unsplit = np.split(panel_log_weights, 3)
        x, panel_log_weights = np.hstack(np.split(x, 3)[:2]), np.hstack(halves)
        mass = np.logaddexp.reduce(panel_log_weights, axis=1)
        with np.errstate(invalid="ignore"):
            discrepancy = np.abs(np.logaddexp.reduce(unsplit, axis=1) - mass)
        # Panels are halved towards kinks, jumps and poles of the density.
        is_inaccurate = discrepancy > 1e-14 * (10 + np.abs(mass)) * min(2.0**depth, 1e4)
        is_narrow = right - left < 1e-9 * np.abs(middle)
        is_final = is_narrow | (is_inaccurate & ((depth == 59) | (is_inaccurate.sum() > 2000)))
        if is_final.any():  # A panel that cannot be resolved takes its mass from the cdf.
            exact = marginal.cdf(right[is_final]) - marginal.cdf(left[is_final])
            panel_log_weights[np.flatnonzero(is_final)[exact > 1e-14]] = np.log(
                np.outer(exact[exact > 1e-14], np.tile(_WEIGHTS, 2) / 4)
            )
        should_split = is_inaccurate & ~is_final
        nodes.append(x[~should_split].ravel())
        log_weights.append(panel_log_weights[~should_split].ravel())
        if not should_split.any():
            break
        left, right = (
            np.r_[left[should_split], middle[should_split]],
            np.r_[middle[should_split], right[should_split]],
        )
    x, panel_log_weights = np.concatenate(nodes), np.concatenate(log_weights)
    low, high = marginal.integration_bounds
    is_outermost = ((x < edges[1]) & np.isinf(low)) | ((x > edges[-2]) & np.isinf(high))
    return x, panel_log_weights, is_outermost


def _compute_panel_edges(marginal: Marginal, size: int) -> Array:
    """Panel edges: quantiles, then steps that grow along a tail or shrink towards a bound."""
    quantiles = marginal.from_normal_scores(np.linspace(-4, 4, 33))
    parts, widths = [quantiles], 4 * np.diff(quantiles)[[0, -1]]
    for start, width, bound in zip(
        quantiles[[0, -1]], widths, marginal.integration_bounds, strict=True
    ):
        if np.isfinite(bound):
            parts.append(bound + (start - bound) * np.r_[0.0, 0.7 ** np.arange(1, 30)])
            continue
        steps = np.r_[1.1 ** np.arange(-10, 100), 2.0 ** np.arange(14, 300)]
        tail = start + np.sign(bound) * width * steps
        parts.append(tail[np.cumprod(_compute_log_density(marginal, tail) > _MIN_LOG_DENSITY) > 0])
    edges = np.unique(np.concatenate(parts))
    subdivisions = 1 + size // 40
    return np.interp(
        np.arange((len(edges) - 1) * subdivisions + 1) / subdivisions, range(len(edges)), edges
    )


def _apply_panel_rule(marginal: Marginal, left: Array, right: Array) -> tuple[Array, Array]:
    """The Gauss–Legendre nodes and log weights of each panel, one row per panel."""
    half = (right - left)[:, None] / 2
    x = left[:, None] + half * (1 + _NODES)
    with np.errstate(divide="ignore"):
        return x, _compute_log_density(marginal, x.ravel()).reshape(x.shape) + np.log(
            half * _WEIGHTS
        )


def _compute_log_density(marginal: Marginal, x: Array) -> Array:
    with np.errstate(all="ignore"):
        values = marginal.logpdf(x)
    return np.where(np.isfinite(values), values, -np.inf)
