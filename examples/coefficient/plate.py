"""A 2 × 1 plate that absorbs more near one point: ½Δu = f u.

Running this writes measurements.csv, with no sensors in one disc. Then:

    pde-dci recover schrodinger measurements.csv --points x,y --values u --domain 0 2 0 1 \
        --boundary plate.py:solution --truth plate.py:absorption
"""

import numpy as np

CENTRE, WIDTH, DEPTH = np.array([0.7, 0.5]), 0.3, 0.04


def compute_well(points):
    offsets = (points - CENTRE) / WIDTH
    return offsets, DEPTH * np.exp(-(offsets**2).sum(axis=1) / 2)


def solution(points):
    return np.exp(1.2 * (points[:, 0] - 1) - compute_well(points)[1])


def absorption(points):
    """With u = exp(φ), f = (Δφ + |∇φ|²) / 2."""
    offsets, depth = compute_well(points)
    gradient = np.array([1.2, 0]) + depth[:, None] * offsets / WIDTH
    return (depth * (2 - (offsets**2).sum(axis=1)) / WIDTH**2 + (gradient**2).sum(axis=1)) / 2


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    points = rng.uniform(0, [2, 1], (5000, 2))
    points = points[np.linalg.norm(points - [1.5, 0.6], axis=1) > 0.3]
    values = solution(points) + 0.002 * rng.standard_normal(len(points))
    table = np.column_stack([points, values])
    np.savetxt("measurements.csv", table, "%.6f", ",", header="x,y,u", comments="")
