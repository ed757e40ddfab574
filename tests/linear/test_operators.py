import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebval3d, chebvander
from scipy import sparse
from scipy.sparse.linalg import splu

from pde_dci import linear
from pde_dci.linear.inference.solution import compute_lift
from pde_dci.linear.spectral import chebyshev


def build_second_difference(cells, width):
    return sparse.diags([1.0, -2, 1], [-1, 0, 1], (cells - 1,) * 2) * (cells / width) ** 2


def discretize_operator(name):
    """An equation, its finite-difference matrix L, and the unit axes of v's and of Kv's values."""
    inner, midpoints, ends = (
        np.arange(1, 60) / 60,
        np.arange(0.5, 400) / 400,
        np.arange(1, 401) / 400,
    )
    rate = sparse.diags([1.0, -1], [0, -1], (400, 400)) * 400 / 3
    if name == "line":
        equation = linear.Schrodinger(1.0, domain=[(1, 3)])
        return equation, build_second_difference(60, 2), [inner], [inner]
    if name == "rectangle":
        operator = sparse.kronsum(build_second_difference(60, 1.3), build_second_difference(60, 2))
        return linear.Darcy(0, 1, domain=[(1, 3), (0, 1.3)]), operator, [inner] * 2, [inner] * 2
    if name == "volterra":
        return linear.Volterra(1.0, domain=[(1, 4)]), rate, [midpoints], [ends]
    average = sparse.diags([0.5, 0.5], [0, -1], (400, 400))  # Crank–Nicolson.
    operator = sparse.kron(sparse.eye(59), rate) - sparse.kron(
        0.3 * build_second_difference(60, 2), average
    )
    equation = linear.Heat(1.0, diffusivity=0.3, domain=[(1, 3), (1, 4)])
    return equation, operator, [inner, midpoints], [inner, ends]


@pytest.mark.parametrize("name", ["line", "rectangle", "volterra", "heat"])
def test_singular_systems_are_those_of_the_finite_difference_operators(name):
    equation, operator, v_axes, u_axes = discretize_operator(name)
    system, box, factor = equation.singular_system(5), equation.box(), splu(operator.tocsc())
    right, left = system.right(box.grid(v_axes)), system.left(box.grid(u_axes))
    cell = np.prod(box.widths * [axis[1] - axis[0] for axis in v_axes])
    assert right.T @ right * cell == pytest.approx(np.eye(5), abs=1e-3)
    assert np.abs(factor.solve(right) / system.values - left).max() < 0.02
    basis = np.random.default_rng(0).standard_normal((len(right), 12))
    for _ in range(15):
        basis = np.linalg.qr(factor.solve(factor.solve(basis), "T"))[0]
    largest = np.linalg.svd(factor.solve(basis), compute_uv=False)[:5]
    assert largest == pytest.approx(system.values, rel=0.01)


@pytest.mark.parametrize(
    "equation",
    [
        linear.Schrodinger(1.0, domain=[(0, 2), (0, 1), (1, 4)]),
        linear.Heat(1.0, domain=[(0, 2), (0, 1), (1, 1.5)]),
        linear.Volterra(1.0, domain=[(-2, 3)]),
    ],
)
def test_the_spectral_solver_maps_right_functions_to_left_ones(equation):
    system, box = equation.singular_system(4), equation.box()
    solved = equation.solve(system.right_modes.evaluate_at_nodes(4), box).reshape(4, -1).T
    assert solved / system.values == pytest.approx(
        system.left_modes.evaluate_at_nodes(4).reshape(4, -1).T, abs=1e-7
    )


def test_the_lift_solves_the_equation_without_f():
    def compute_harmonic(x):
        return np.exp(3 * x[:, 0]) * np.sin(3 * x[:, 1])

    def compute_caloric(x):
        return np.exp(-2 * x[:, 1]) * np.cos(2 * x[:, 0])

    box = linear.Box.of([(-1, 1), (0, 0.7)])
    x = box.centres([9, 9])
    for equation, u in [
        (linear.Schrodinger(compute_harmonic), compute_harmonic),
        (linear.Heat(compute_caloric), compute_caloric),
    ]:
        lift = chebyshev.evaluate_on_box(compute_lift(equation, box), box, x)
        assert lift == pytest.approx(u(x), abs=1e-5)


@pytest.mark.parametrize("series_count", [1, 7])
def test_series_agree_with_numpy_at_scattered_points_and_on_grids(series_count):
    rng = np.random.default_rng(0)
    series = rng.standard_normal((1, series_count, 4, 7, 5))
    values = chebyshev.transform_axes(
        series, [chebyshev.build_synthesis_matrix(n, n) for n in (4, 7, 5)]
    )
    for points in (rng.random((300, 3)), linear.Box.of([(0, 1)] * 3).centres([3, 4, 5])):
        expected = [chebval3d(*(2 * points.T - 1), item) for item in series[0]]
        assert chebyshev.evaluate_series(series, points[None])[0] == pytest.approx(
            np.array(expected)
        )
        assert chebyshev.interpolate_values(values, points[None])[0] == pytest.approx(
            np.array(expected)
        )


def test_moments_are_sums_of_polynomials():
    x, weights = np.random.default_rng(0).random((2, 500))
    moments = chebyshev.compute_moments(x[None, :, None], weights[None], [201])[0]
    assert moments == pytest.approx(weights @ chebvander(2 * x - 1, 200), abs=1e-8)
