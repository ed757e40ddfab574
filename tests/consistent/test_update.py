import tracemalloc

import numpy as np
import pytest
from scipy import stats
from scipy.stats import norm, uniform

import pde_dci as dci
from pde_dci import benchmarks
from pde_dci.consistent import log_ratio
from tests.consistent.catalog import SHAPES


def run_sum_of_normals(run_count=10_000, seed=0):
    return dci.run(lambda p: p.sum(axis=1), [norm(), norm()], samples=run_count, rng=seed)


def assert_within_three_errors(estimate, expected):
    assert np.all(np.abs(estimate.value - expected) < 3 * estimate.standard_error)


@pytest.mark.parametrize("name", SHAPES)
def test_default_is_right_on_difficult_outputs(name):
    shape = SHAPES[name]
    runs = shape.draw_runs(10_000, seed=1)
    observed = shape.updated if np.array_equal(runs.parameters, runs.outputs) else shape
    result = dci.update(runs, observed)
    assert shape.compute_distance(runs, result.weights) < 0.025
    assert result.mean_ratio == pytest.approx(1, abs=0.03)
    test_runs = shape.draw_runs(20_000, seed=2)
    ratio = np.exp(result.log_ratio_at(test_runs.outputs))
    assert shape.compute_distance(test_runs, ratio / ratio.sum()) < 3 / np.sqrt(result.ess)
    assert_within_three_errors(result.quantile(0.5), [m.median() for m in shape.updated])


@pytest.mark.parametrize("name", ["singular", "bounded", "skewed", "two modes", "curved"])
def test_more_runs_give_a_smaller_distance(name):
    runs = SHAPES[name].draw_runs(100_000, seed=2)
    assert SHAPES[name].compute_distance(runs, dci.update(runs, SHAPES[name]).weights) < 0.01


@pytest.mark.parametrize("name", ["singular", "skewed", "curved", "sheet"])
def test_400_runs_match_to_within_sampling_error(name):
    runs = SHAPES[name].draw_runs(400, seed=3)
    result = dci.update(runs, SHAPES[name])
    assert SHAPES[name].compute_distance(runs, result.weights) < 1 / np.sqrt(result.ess)


def test_data_in_a_thin_tail():
    runs = SHAPES["normal"].draw_runs(10_000, seed=4)
    result = dci.update(runs, norm(2.7, 0.4))
    assert result.mismatch < result.unreached + 1 / np.sqrt(result.ess)


def test_sum_of_normals_has_its_closed_form():
    result = dci.update(run_sum_of_normals(), norm(0.5, 0.5))
    covariance = [[0.5625, -0.4375], [-0.4375, 0.5625]]
    assert_within_three_errors(result.mean(), [0.25, 0.25])
    assert_within_three_errors(result.covariance(), covariance)
    assert result.kl == pytest.approx(0.66472, abs=0.03)
    assert result.mode() == pytest.approx([0.25, 0.25], abs=0.02)

    exact = stats.multivariate_normal([0.25, 0.25], covariance)
    points = exact.rvs(200, random_state=0)
    assert np.median(np.abs(result.pdf(points) / exact.pdf(points) - 1)) < 0.05
    for draws in (result.resample(4000, rng=0), result.rejection_sample(rng=0)):
        assert np.cov(draws.T) == pytest.approx(np.array(covariance), abs=0.05)


@pytest.mark.parametrize(
    ("unit", "kl", "acceptance"), [(uniform(), 1.1335, 0.190), (stats.beta(2, 5), 0.7337, 0.309)]
)
def test_nonlinear_system_matches_quadrature(unit, kl, acceptance):
    width = 9 * np.sqrt(0.1)
    p = unit.rvs((100_000, 2), random_state=0) * [0.2, width] + [0.79, 1 - width / 2]
    runs = dci.Runs(p, np.sqrt((1 - p[:, 0]) / (1 + p.prod(axis=1))))
    result = dci.update(runs, norm(0.3, 0.025))
    assert result.kl == pytest.approx(kl, abs=0.02)
    assert len(result.rejection_sample(rng=0)) / len(runs) == pytest.approx(acceptance, rel=0.07)


@pytest.mark.parametrize("dim", [1, 10, 100])
def test_chi_squared_keeps_a_fifth_in_any_dimension(dim):
    p = np.random.default_rng(dim).normal(size=(10_000, dim))
    low, high = stats.chi2(dim).ppf([0.4, 0.6])
    q = np.sum(p**2, axis=1)
    result = dci.update(dci.Runs(p, q), uniform(low, high - low))
    assert np.array_equal(result.weights > 0, (q > low) & (q < high))
    assert result.kl == pytest.approx(np.log(5), abs=0.07)


def test_an_explicit_predicted_density_is_used_unchanged():
    runs, observed = run_sum_of_normals(2000), norm(0.5, 0.5)
    q = runs.outputs[:, 0]
    for predicted, peer in [(dci.KDE(q), stats.gaussian_kde(q)), (norm(0, 2**0.5),) * 2]:
        ratio = observed.pdf(q) / peer.pdf(q)
        result = dci.update(runs, observed, predicted)
        assert result.ratio == pytest.approx(ratio, rel=1e-9)
        assert result.mean_ratio == pytest.approx(ratio.mean())
        assert result.ess == pytest.approx(ratio.sum() ** 2 / (ratio @ ratio))
        assert np.exp(log_ratio(q, observed, predicted)) == pytest.approx(ratio, rel=1e-9)


def test_mean_ratio_is_not_normalised():
    class Doubled:
        def logpdf(self, points):
            return norm(0.5, 0.5).logpdf(points) + np.log(2)

        def sample(self, n, rng):
            return norm(0.5, 0.5).rvs(n, random_state=rng)

    assert dci.update(run_sum_of_normals(), Doubled()).mean_ratio == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1, 1e9)])
@pytest.mark.parametrize("dim", [1, 2])
def test_units_do_not_change_the_weights(scale, shift, dim):
    z = np.random.default_rng(0).normal(size=(10_000, dim))
    expected = dci.update(dci.Runs(z, z), [norm(0.5, 0.5)] * dim).weights
    result = dci.update(dci.Runs(z, z * scale + shift), [norm(scale / 2 + shift, scale / 2)] * dim)
    assert result.weights == pytest.approx(expected, rel=1e-3, abs=1e-9)


@pytest.mark.parametrize("outputs", [1, 2])
def test_runs_with_sampling_weights(outputs):
    p = np.random.default_rng(5).normal(0.5, 1.5, (20_000, 3))
    weights = np.prod(norm.pdf(p) / norm(0.5, 1.5).pdf(p), axis=1)
    weights[::10] = 0
    result = dci.update(dci.Runs(p, p[:, :outputs], weights=weights), [norm(1, 0.5)] * outputs)
    assert_within_three_errors(result.mean(), [1, outputs - 1, 0])
    assert result.mean_ratio == pytest.approx(1, abs=0.01)
    assert result.kl == pytest.approx(outputs * (np.log(2) + 0.125), abs=0.08)
    assert not result.weights[::10].any()


def test_runs_on_a_grid_get_the_smooth_weights():
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 100)] * 2), axis=-1).reshape(-1, 2)
    observed = stats.multivariate_normal([0.5, 0.4], 0.01)
    exact = observed.pdf(grid) / observed.pdf(grid).sum()
    assert np.abs(dci.update(dci.Runs(grid, grid), observed).weights - exact).sum() < 0.05


def test_rounded_outputs_share_the_probability_that_rounds_to_them():
    z = np.random.default_rng(6).normal(size=10_000)
    result = dci.update(dci.Runs(z, z.round(1)), norm(0.5, 0.3))
    tied_weights = result.weights[z.round(1) == 0.5]
    assert np.ptp(tied_weights) == 0
    assert tied_weights.sum() == pytest.approx(2 * norm.cdf(0.05 / 0.3) - 1, abs=0.01)


def test_an_atom_on_a_pole_of_the_observed_density():
    z = np.random.default_rng(7).normal(size=10_000)
    result = dci.update(dci.Runs(z, z.clip(0)), stats.gamma(0.7, scale=0.3))
    assert result.mismatch < 0.025


def test_the_same_result_every_time_and_named_marginals_in_any_order():
    z = np.random.default_rng(8).normal(size=(2000, 2))
    runs = dci.Runs(z, z, output_names=["a", "b"])
    first = dci.update(runs, [norm(1, 0.5), norm(0, 0.5)])
    second = dci.update(runs, {"b": norm(0, 0.5), "a": norm(1, 0.5)})
    assert np.array_equal(first.weights, second.weights)


def test_density_of_a_table_needs_its_model_and_is_zero_off_the_initial():
    p = np.random.default_rng(9).random(5000)
    result = dci.update(dci.Runs(p, np.sqrt(p)), uniform(0.5, 0.5))
    with pytest.raises(ValueError, match="model="):
        result.pdf([0.5])
    density = result.pdf([-1, 0.1, 0.64], np.sqrt, uniform())
    assert density == pytest.approx([0, 0, 1.25], rel=0.1)


@pytest.mark.parametrize(("outputs", "max_error"), [(1, 0.035), (2, 0.09)])
def test_the_ratio_is_close_to_the_exact_one_and_gives_the_density(outputs, max_error):
    problem, errors = benchmarks.chi_square(5, outputs), []
    for seed in range(5):
        runs = dci.run(problem.model, problem.initial, 5000, seed)
        result = dci.update(runs, problem.observed)
        exact = np.exp(log_ratio(runs.outputs, problem.observed, problem.predicted))
        errors.append(np.abs(result.ratio - exact).mean())
    assert np.mean(errors) < max_error
    initial = np.exp(problem.initial.logpdf(runs.parameters))
    assert np.abs(result.pdf(runs.parameters) / initial - exact).mean() < max_error


@pytest.mark.parametrize("seed", range(6))
def test_the_density_integrates_to_one_between_the_runs(seed):
    shape = SHAPES["sheet"]
    result = dci.update(shape.draw_runs(5000, seed), shape)
    integral = np.exp(result.log_ratio_at(shape.draw_runs(50_000, seed=10).outputs)).mean()
    assert integral == pytest.approx(1, abs=0.1)  # Three standard errors of the runs.


def test_a_small_change_in_the_outputs_makes_a_small_one_in_the_weights():
    rng, changes = np.random.default_rng(0), []
    for q in rng.normal(0.71, 0.044, (10, 1000)):
        first, second = (
            dci.update(dci.Runs(q, x), norm(0.7, 0.01)).weights for x in (q, rng.normal(q, 0.001))
        )
        changes.append(np.abs(first - second).sum() / 2)
    assert np.mean(changes) < 0.07  # The exact ratio's weights change by 0.033.


def test_memory_is_bounded_per_run():
    def predict_outputs(p):
        return np.column_stack([np.exp(p[:, 0]), p[:, 0] ** 2 + p[:, 1], p.prod(axis=1)])

    rng = np.random.default_rng(0)
    p = rng.normal(size=(300_000, 3))
    runs, measured = (
        dci.Runs(p, predict_outputs(p)),
        predict_outputs(rng.normal(0.3, 0.5, (500, 3))),
    )
    tracemalloc.start()
    dci.update(runs, measured)
    max_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max_bytes < 500 * len(runs)


def test_an_update_loads_no_compiler(run_script):
    code = """
        import sys, numpy, pde_dci as dci
        q = numpy.linspace(0, 1, 100)
        dci.update(dci.Runs(q, q), q[20:80])
        print("numba" in sys.modules)
    """
    assert run_script(code).stdout.strip() == "False"
