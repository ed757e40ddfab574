import tracemalloc

import numpy as np
import pytest
from scipy import optimize

from pde_dci import fields

SQUARE = [(0, 1), (0, 1)]


def compute_frequencies(length, mode_count):
    """For the exponential kernel on [0, 1]: Ghanem and Spanos (1991), section 2.3.3."""

    def compute_phase(w, j):
        return w - 2 * np.arctan2(1, length * w) - j * np.pi

    return np.array(
        [optimize.brentq(compute_phase, 0, (j + 1) * np.pi, (j,)) for j in range(mode_count)]
    )


def compute_exact_eigenvalues(length, mode_count):
    return 2 * length / (1 + (length * compute_frequencies(length, mode_count)) ** 2)


@pytest.mark.parametrize("length", [0.01, 0.3, 10])
def test_exponential_eigenvalues_on_a_line(length):
    series = fields.karhunen_loeve(fields.exponential(length, variance=3), [(0, 1)], 50)
    assert series.variances == pytest.approx(3 * compute_exact_eigenvalues(length, 50), rel=1e-5)
    assert series.kept == pytest.approx(compute_exact_eigenvalues(length, 50).sum(), rel=1e-5)


def test_exponential_eigenfunctions_on_a_line():
    x, w = np.linspace(0, 1, 501), compute_frequencies(0.3, 10)
    exact = 0.3 * w * np.cos(np.outer(x, w)) + np.sin(np.outer(x, w))
    exact *= np.sqrt(compute_exact_eigenvalues(0.3, 10) / (((0.3 * w) ** 2 + 1) / 2 + 0.3))
    modes = fields.karhunen_loeve(fields.exponential(0.3), [(0, 1)], 10).modes(x)
    assert modes * np.sign(modes[0]) == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize(
    ("lengths", "modes", "nystrom_tolerance"),
    [((0.1, 0.1), 100, 0.005), ((2, 0.02), 60, 0.005), ((0.5, 0.5, 0.5), 20, 0.02)],
)
@pytest.mark.parametrize("use_nystrom", [False, True])
def test_separable_eigenvalues_are_products_with_their_multiplicities(
    lengths, modes, nystrom_tolerance, use_nystrom, monkeypatch
):
    if use_nystrom:
        monkeypatch.setattr("pde_dci.fields.expansion.compute_galerkin_eigenpairs", lambda *_: None)
    covariance = fields.exponential(lengths, separable=True)
    series = fields.karhunen_loeve(covariance, [(0, 1)] * len(lengths), modes)
    factors = np.meshgrid(*(compute_exact_eigenvalues(length, modes) for length in lengths))
    exact = -np.sort(-np.prod(factors, axis=0), axis=None)[:modes]
    assert series.variances == pytest.approx(exact, rel=nystrom_tolerance if use_nystrom else 0.002)


@pytest.mark.parametrize(
    "covariance",
    [
        fields.squared_exponential([0.3, 0.5], 2),
        fields.matern(0.5, 2, smoothness=3),
        lambda offsets: 2 / (1 + 4 * (offsets**2).sum(axis=-1)),
        lambda offsets: 2 * np.exp(-((offsets @ [[3, 1], [0, 2]]) ** 2).sum(axis=-1)),
    ],
)
def test_modes_of_a_smooth_field_reconstruct_its_covariance(covariance):
    series = fields.karhunen_loeve(covariance, SQUARE, 80)
    x = np.random.default_rng(0).random((50, 2))
    modes = series.modes(x)
    assert modes @ modes.T == pytest.approx(covariance(x[:, None] - x), abs=3e-3)
    assert series.kept == pytest.approx(1, abs=1e-3)


def test_a_domain_with_a_hole_agrees_with_a_dense_eigenproblem():
    def is_in_annulus(x):
        return abs(np.linalg.norm(x, axis=1) - 0.7) < 0.3

    covariance = fields.matern(0.5)
    series = fields.karhunen_loeve(covariance, fields.Domain([(-1, 1)] * 2, is_in_annulus), 12)
    nodes, weights = np.polynomial.legendre.leggauss(8)
    z = np.outer(0.7 + 0.3 * nodes, np.exp(2j * np.pi * np.arange(60) / 60))
    sqrt_weights = np.sqrt(abs(z) * 0.3 * weights[:, None] * 2 * np.pi / 60).ravel()
    r = np.sqrt(3) * abs(z.reshape(-1, 1) - z.ravel()) / 0.5
    dense = np.linalg.eigvalsh((1 + r) * np.exp(-r) * np.outer(sqrt_weights, sqrt_weights))[::-1]
    assert series.variances == pytest.approx(dense[:12], rel=0.005)
    assert series.kept == pytest.approx(dense[:12].sum() / dense.sum(), abs=0.003)


def test_modes_are_independent_of_mode_count_and_units():
    """Each change gives the eigensolver another basis for the square's equal eigenvalues."""
    x = np.random.default_rng(0).random((30, 2))
    expected = fields.karhunen_loeve(fields.exponential(0.3), SQUARE, 30).modes(x)
    for mode_count, unit, origin in [(2, 1, 0), (9, 1e-6, 0), (30, 1e3, 5e6)]:
        box = origin + unit * np.array(SQUARE)
        series = fields.karhunen_loeve(fields.exponential(0.3 * unit, 1e-20), box, mode_count)
        assert 1e10 * series.modes(origin + unit * x) == pytest.approx(
            expected[:, :mode_count], abs=1e-6
        )


def test_eigenvalues_below_rounding_error_are_zero():
    series = fields.karhunen_loeve(fields.squared_exponential(2), [(0, 1)], 40)
    assert (series.modes(np.linspace(0, 1, 50)) ** 2).sum(axis=1) == pytest.approx(1, abs=1e-6)
    assert not series.variances[15:].any()


def test_memory_is_linear_in_the_points():
    x = np.random.default_rng(0).random((200_000, 2))
    tracemalloc.start()
    modes = fields.karhunen_loeve(fields.exponential(0.3), SQUARE, 20).modes(x)
    max_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max_bytes < 3 * modes.nbytes


def test_matern_has_its_closed_forms_and_its_limit():
    r = np.array([0, 1e-200, 1e-12, 0.1, 1, 5, 1e4])
    s = np.sqrt(5) * r
    expected = (1 + s + s**2 / 3) * np.exp(-s)
    assert fields.matern(1, smoothness=2.5)(r[:, None]) == pytest.approx(expected)
    smooth = fields.matern(1, smoothness=30)(r[:, None])
    assert smooth == pytest.approx(fields.squared_exponential(1)(r[:, None]), abs=0.01)


@pytest.mark.parametrize(
    ("covariance", "domain", "modes", "message"),
    [
        (fields.exponential(1), SQUARE, 10**6, "modes must be from"),
        (fields.exponential(1), [(1, 0)], 5, "lower, upper"),
        (fields.exponential([1, 2, 3]), SQUARE, 5, "one for each of 2 axes"),
        (fields.exponential(1e-5), SQUARE, 5, "so short"),
        (fields.exponential(1), fields.Domain(SQUARE, lambda x: x[:, 0] > 2), 5, "fills none"),
        (fields.exponential(1), fields.Domain(SQUARE, lambda x: x[0] > 0), 5, "each row"),
        (lambda offsets: np.exp(-abs(offsets)), SQUARE, 5, "must map"),
        (lambda offsets: 1.0 * (abs(offsets[..., 0]) < 0.3), [(0, 1)], 20, "positive definite"),
        (fields.exponential(1), object(), 5, r"fem.domain\(mesh\)"),
        ("matern", SQUARE, 5, "must be a function"),
    ],
)
def test_invalid_input_is_rejected(covariance, domain, modes, message):
    with pytest.raises(ValueError, match=message):
        fields.karhunen_loeve(covariance, domain, modes)


@pytest.mark.parametrize("options", [{"length": 0}, {"variance": -1}, {"smoothness": 0}])
def test_invalid_covariance_arguments_are_rejected(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fields.matern(**{"length": 1} | options)
