import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from pde_dci.densities import KDE

SAMPLERS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.random(size),
    "cauchy": lambda rng, size: rng.standard_cauchy(size),
    "clusters": lambda rng, size: 0.01 * rng.normal(size=size) + rng.integers(0, 2, size),
    "ties": lambda rng, size: rng.integers(0, 5, size).astype(float),
    "outlier": lambda rng, size: rng.normal(size=size) + 1e6 * np.eye(*size),
}
# Enough samples and points for the fast sum of each dimension to be selected.
SAMPLE_COUNTS = {1: 3000, 2: 3000, 3: 7000, 5: 1000, 12: 700}


def get_tolerance(dim):
    return 1e-9 if dim == 1 else 1e-8


def draw_test_points(samples, rng):
    """The samples, then points inside and far outside their range."""
    lower, upper = samples.min(axis=0), samples.max(axis=0)
    return np.vstack([samples, lower + (upper - lower) * rng.uniform(-1, 2, samples.shape)])


@pytest.mark.parametrize("dim", SAMPLE_COUNTS)
@pytest.mark.parametrize("shape", SAMPLERS)
@pytest.mark.parametrize("weighted", [False, True])
def test_density_matches_scipy_to_a_relative_tolerance(shape, dim, weighted):
    rng = np.random.default_rng(dim)
    samples = SAMPLERS[shape](rng, (SAMPLE_COUNTS[dim], dim))
    weights = rng.lognormal(0, 1, len(samples))
    weights[1::20] = 0  # Not the first, for which SciPy's logpdf is NaN.
    weights = weights if weighted else None
    points = draw_test_points(samples, rng)
    indices = rng.choice(len(points), 150)

    expected = stats.gaussian_kde(samples.T, weights=weights).logpdf(points[indices].T)
    estimate = KDE(samples, weights)
    for log_densities in (estimate.logpdf(points)[indices], estimate.logpdf(points[indices])):
        assert log_densities == pytest.approx(expected, abs=get_tolerance(dim), rel=1e-11)
    assert estimate.pdf(points)[indices] == pytest.approx(np.exp(expected), rel=1e-8, abs=1e-300)


@pytest.mark.parametrize("bandwidth", ["scott", "silverman", 0.3])
@pytest.mark.parametrize("sample_count", [3, 50])
def test_kernel_covariance_is_scipys(bandwidth, sample_count):
    rng = np.random.default_rng(0)
    samples, weights = (
        rng.normal(size=(sample_count, 2)) @ [[1, 2], [0, 3]],
        rng.random(sample_count),
    )
    expected = stats.gaussian_kde(samples.T, bandwidth, weights).covariance
    assert KDE(samples, weights, bandwidth).covariance == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(("dim", "factor"), [(1, 1e-5), (2, 1e-3), (3, 0.02)])
def test_samples_wider_than_any_grid(dim, factor):
    rng = np.random.default_rng(1)
    samples = rng.standard_t(3, (7000, dim))
    expected = stats.gaussian_kde(samples.T, factor).logpdf(samples[:500].T)
    assert KDE(samples, bandwidth=factor).logpdf(samples)[:500] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("dim", SAMPLE_COUNTS)
def test_gradient_is_the_sum_of_the_kernels_gradients(dim):
    rng = np.random.default_rng(2)
    samples = rng.normal(size=(SAMPLE_COUNTS[dim], dim)) @ np.triu(np.ones((dim, dim)))
    estimate = KDE(samples)
    points = draw_test_points(samples, rng)
    indices = rng.choice(len(points), 40)
    for point, gradient in zip(points[indices], estimate.gradient(points)[indices], strict=True):
        kernels = stats.multivariate_normal(point, estimate.covariance).pdf(samples)
        expected = np.linalg.solve(estimate.covariance, kernels @ (samples - point)) / len(samples)
        assert gradient == pytest.approx(expected, rel=1e-7, abs=1e-6 * kernels.mean() + 1e-300)


def test_logpdf_fifty_bandwidths_beyond_the_last_sample():
    samples = np.random.default_rng(3).normal(size=10_000)
    estimate = KDE(samples)
    width = np.sqrt(estimate.covariance[0, 0])
    point = samples.max() + 50 * width
    expected = logsumexp(stats.norm(samples, width).logpdf(point)) - np.log(len(samples))
    assert estimate.logpdf(point) == pytest.approx([expected], abs=1e-9)
    assert np.isfinite(estimate.logpdf([-1e200, 1e200])).all()


def test_many_points_in_a_gap_and_both_tails():
    rng = np.random.default_rng(4)
    samples = np.append(rng.random(3000), 5 + rng.random(100))
    points = np.linspace(-6, 12, 50_000)
    estimate, reference = KDE(samples, bandwidth=0.1), stats.gaussian_kde(samples, 0.1)
    assert estimate.logpdf(points)[::97] == pytest.approx(reference.logpdf(points[::97]), abs=1e-9)


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1, 1e9), (1e15, 0)])
@pytest.mark.parametrize("dim", [1, 2])
def test_density_is_equivariant_under_a_change_of_units(scale, shift, dim):
    samples = np.random.default_rng(5).normal(size=(2000, dim))
    transformed = samples.copy()
    transformed[:, 0] = transformed[:, 0] * scale + shift
    expected = KDE(samples).logpdf(samples) - np.log(scale)
    assert KDE(transformed).logpdf(transformed) == pytest.approx(
        expected, abs=1e-5 if shift else 1e-9
    )


def test_draws_have_the_estimates_moments():
    rng = np.random.default_rng(6)
    samples, weights = rng.normal(size=(30, 2)) @ [[1, 1], [0, 1]], rng.random(30)
    estimate = KDE(samples, weights)
    draws = estimate.sample(1_000_000, rng=0)
    expected_covariance = np.cov(samples.T, aweights=weights, bias=True) + estimate.covariance
    assert draws.mean(axis=0) == pytest.approx(np.average(samples, 0, weights), abs=0.015)
    assert np.cov(draws.T) == pytest.approx(expected_covariance, abs=0.03)


def test_estimate_does_not_alias_the_callers_arrays():
    samples, points = np.arange(5.0), np.array([1.5])
    estimate = KDE(samples)
    samples[:] = 0
    assert estimate.pdf(points) == pytest.approx(stats.gaussian_kde(np.arange(5.0))(1.5))
    assert points[0] == 1.5
    assert estimate.pdf([]).shape == (0,)


NORMAL_SAMPLES = np.random.default_rng(7).normal(size=1000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            (np.column_stack([NORMAL_SAMPLES, 3 * NORMAL_SAMPLES + 0.1]),),
            "Column 1 of the samples is redundant",
        ),
        (
            (np.column_stack([NORMAL_SAMPLES + 1e11, 3 * NORMAL_SAMPLES]),),
            "Column 1 of the samples is redundant",
        ),
        (
            (np.column_stack([NORMAL_SAMPLES, np.full(1000, 0.1)]),),
            "Column 1 of the samples is constant",
        ),
        ((np.full(100_000, 0.1),), "constant"),
        ((np.vstack([NORMAL_SAMPLES, -NORMAL_SAMPLES]),), "Each row must be one sample"),
        (([],), "empty"),
        (([1.0, np.nan, 2.0],), "NaN"),
        (([1.0, 2.0], [1.0, 0.0]), "more than 1 sample"),
        (([1.0, 2.0], [1.0, -1.0]), "non-negative"),
        ((NORMAL_SAMPLES, None, "best"), "bandwidth"),
        ((NORMAL_SAMPLES, None, 0), "bandwidth"),
    ],
)
def test_errors_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        KDE(*arguments)


def test_sizes_above_the_limits_are_rejected():
    with pytest.raises(ValueError, match="from 1 to 1,000, not 1,001"):
        KDE(np.zeros((2, 1001)))
    samples = np.random.default_rng(0).random((1_000_001, 4))
    with pytest.raises(ValueError, match="exceed the limit"):
        KDE(samples).pdf(samples)
