import chaospy
import numpy as np
import pytest
from scipy import special, stats

from pde_dci.surrogates import clenshaw_curtis_rule, gauss_rule, orthonormal_basis, total_degree


@pytest.mark.parametrize("points", [30, 64, 129, 400])
@pytest.mark.parametrize("normal", [stats.norm(), chaospy.Normal(), stats.Normal()])
def test_gauss_hermite_keeps_every_node_and_its_even_moments(normal, points):
    nodes, weights = gauss_rule(normal, points)
    expected_nodes, expected_weights = special.roots_hermitenorm(points)
    assert nodes[:, 0] == pytest.approx(expected_nodes, abs=1e-11)
    assert weights == pytest.approx(expected_weights / np.sqrt(2 * np.pi), rel=1e-8, abs=1e-300)
    for power in range(2, 60, 2):
        assert weights @ nodes[:, 0] ** power == pytest.approx(special.factorial2(power - 1), 1e-11)


def test_three_point_clenshaw_curtis_is_simpsons_rule():
    nodes, weights = clenshaw_curtis_rule(stats.uniform(0.9, 0.2), 3)
    assert nodes[:, 0] == pytest.approx([0.9, 1.0, 1.1])
    assert weights == pytest.approx([1 / 6, 2 / 3, 1 / 6])


def test_clenshaw_curtis_is_exact_under_any_bounded_density():
    nodes, weights = clenshaw_curtis_rule(stats.beta(2, 5), 33)
    assert weights @ nodes[:, 0] ** 32 == pytest.approx(special.poch(2, 32) / special.poch(7, 32))
    with pytest.raises(ValueError, match="bounded"):
        clenshaw_curtis_rule(stats.norm(), 3)


def create_beta_moment_function(a, b):
    return lambda n: special.poch(a, n) / special.poch(a + b, n)


def compute_triangular_moment(n):
    return 2 * (1 - 0.3 ** (n + 1)) / (0.7 * (n + 1) * (n + 2))


BIMODAL = stats.Mixture([stats.Normal(mu=1, sigma=0.02), stats.Normal(mu=5, sigma=0.02)])


@pytest.mark.parametrize(
    ("marginal", "moment"),
    [
        (stats.beta(2, 5), create_beta_moment_function(2, 5)),
        (stats.beta(0.1, 0.3), create_beta_moment_function(0.1, 0.3)),
        (stats.beta(500, 200), create_beta_moment_function(500, 200)),
        (chaospy.Beta(0.5, 0.5), create_beta_moment_function(0.5, 0.5)),
        (stats.gamma(0.02), lambda n: special.poch(0.02, n)),
        (stats.gamma(3), lambda n: special.poch(3, n)),
        (chaospy.Gamma(3), lambda n: special.poch(3, n)),
        (chaospy.Exponential(), special.factorial),
        (stats.weibull_min(2), lambda n: special.gamma(1 + n / 2)),
        (stats.laplace(), lambda n: special.factorial(n) * (n % 2 == 0)),
        (stats.triang(0.3), compute_triangular_moment),
        (chaospy.Triangle(0, 0.3, 1), compute_triangular_moment),
        (
            stats.rv_histogram(([1, 3], [0, 0.5, 1]), density=False),
            lambda n: (1.5 - 0.5 ** (n + 1)) / (n + 1),
        ),
        (BIMODAL, lambda n: np.mean([stats.norm(mu, 0.02).moment(n) for mu in (1, 5)])),
    ],
)
def test_gauss_rules_give_the_closed_form_moments(marginal, moment):
    nodes, weights = orthonormal_basis(marginal, 9).gauss(10)
    for n in (1, 2, 4, 10, 18):
        assert weights @ nodes**n == pytest.approx(moment(n), rel=1e-8, abs=1e-12)


def test_numerical_recurrence_is_stable_at_high_degree():
    nodes, weights = orthonormal_basis(stats.beta(2, 5, loc=-1, scale=2), 299).gauss(300)
    expected_nodes, expected_weights = special.roots_jacobi(300, 4, 1)
    assert nodes == pytest.approx(expected_nodes, abs=1e-12)
    assert weights == pytest.approx(expected_weights / expected_weights.sum(), rel=1e-7, abs=0)


@pytest.mark.parametrize(("location", "scale"), [(0, 1e-15), (1e9, 1), (2e11, 1e10)])
def test_a_basis_does_not_depend_on_location_or_scale(location, scale):
    standard = orthonormal_basis(stats.truncnorm(-1, 2), 20)
    shifted = orthonormal_basis(stats.truncnorm(-1, 2, location, scale), 20)
    assert shifted.jacobi(21) == pytest.approx(standard.jacobi(21), abs=1e-14)
    assert (shifted.gauss(5)[0] - location) / scale == pytest.approx(standard.gauss(5)[0], abs=1e-6)


@pytest.mark.parametrize(
    "marginal",
    [stats.lognorm(1, 3, 2), stats.t(3), stats.cauchy(), stats.pareto(1.5), stats.levy_l()],
)
def test_a_heavy_tail_is_expanded_in_its_normal_score(marginal):
    z = np.linspace(-4, 4, 37)
    basis = orthonormal_basis(marginal, 2)
    expected = np.c_[z**0, z, (z**2 - 1) / np.sqrt(2)]
    assert basis(marginal.ppf(special.ndtr(z))) == pytest.approx(expected, abs=1e-6)


def test_untransformed_polynomials_stop_where_the_moments_do():
    assert orthonormal_basis(stats.t(7), 10, plain=True).degree == 3
    assert orthonormal_basis(stats.cauchy(), 10, plain=True).degree == 0


def test_total_degree_lists_each_index_once_lowest_first():
    indices = total_degree(8, 4)
    assert len(np.unique(indices, axis=0)) == len(indices) == special.comb(12, 4)
    assert (np.diff(indices.sum(axis=1)) >= 0).all()
    with pytest.raises(ValueError, match="terms"):
        total_degree(100, 10)
