import numpy as np
import pytest
from scipy import stats

import pde_dci as dci
from pde_dci import benchmarks
from pde_dci.bayes.mcmc import diagnostics
from pde_dci.bayes.mcmc.kernel import Sampler
from pde_dci.bayes.mcmc.samplers import METHODS, adaptive
from pde_dci.bayes.modes import find_modes
from pde_dci.bayes.target import Target


def assert_moments_match(chains, exact):
    assert chains.ess.min() > 200
    assert (abs(chains.mean - exact.mean) / chains.standard_error).max() < 4
    assert chains.std == pytest.approx(exact.std, rel=4 / chains.ess.min() ** 0.5)


@pytest.mark.parametrize("method", METHODS)
def test_a_linear_posterior_is_exact(create_linear_problem, method):
    exact = create_linear_problem()
    chains = dci.sample(exact.posterior, 1000, 0, method=method, chains=16)
    assert_moments_match(chains, exact)
    scales = np.outer(exact.std, exact.std)
    assert chains.covariance / scales == pytest.approx(exact.covariance / scales, abs=0.1)
    assert chains.log_likelihood[1, :5] == pytest.approx(
        exact.posterior.log_likelihood(chains.draws[1, :5])
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_bounded_posterior_matches_quadrature(bounded_problem, method):
    """A second mode makes the kurtosis 15, so the variance needs its own standard error."""
    chains = dci.sample(bounded_problem.posterior, 1800, 0, method=method, chains=128, warmup=200)
    squares = ((chains.draws - bounded_problem.mean) / bounded_problem.std) ** 2
    standard_errors = squares.std(axis=(0, 1)) / diagnostics.compute_mean_ess(squares) ** 0.5
    assert chains.ess.min() > 1000
    assert (abs(chains.mean - bounded_problem.mean) / chains.standard_error).max() < 4
    assert (abs(squares.mean(axis=(0, 1)) - 1) / standard_errors).max() < 4
    assert chains.std == pytest.approx(bounded_problem.std, rel=0.15 if method == "pcn" else 0.07)
    assert chains.failures == 0  # The model raises outside the bounds.


@pytest.mark.parametrize("d", [2, 24])
def test_batched_adaptive_steps_equal_repeated_single_steps(d):
    target = Target(dci.Posterior(np.exp, stats.norm(np.zeros(d), 1), np.ones(d), 1.5))
    sampler = adaptive.METHOD.create_sampler(target, find_modes(target, 0, None, None))
    rng = np.random.default_rng(0)
    state = sampler.create_state(target, rng.normal(size=(3, d)))
    numbers = rng.normal(size=(3, 40, 1, d)), rng.random((3, 40, 1, 6))
    batched = sampler.run_steps(target, state, *numbers)
    # The default implementation calls `run_step`, which is a batch of one.
    stepwise = Sampler.run_steps(sampler, target, state, *numbers)
    assert 0 < batched.info.independent_accepted_count.sum() < batched.info.accepted_count.sum()
    assert all(map(np.array_equal, batched.states, stepwise.states, strict=True))
    assert np.array_equal(batched.counts, stepwise.counts)


@pytest.mark.parametrize("method", METHODS)
def test_delayed_acceptance_is_exact_with_a_biased_model(
    create_linear_problem, bounded_problem, method
):
    for exact in (create_linear_problem(), bounded_problem):
        model = exact.posterior.model
        coarse = lambda u, model=model: 1.1 * model(u) + 0.5  # noqa: E731
        options = {"method": method, "chains": 24, "warmup": 40, "coarse": coarse}
        assert_moments_match(dci.sample(exact.posterior, 120, 0, **options), exact)


def test_delayed_acceptance_needs_fewer_fine_solves():
    posterior = benchmarks.stuart_teckentrup(2)
    chaos = dci.project(posterior.model, posterior.prior, degree=3)
    direct, delayed = (dci.sample(posterior, 400, 0, coarse=each) for each in (None, chaos))
    assert delayed.solves / delayed.ess.min() < direct.solves / direct.ess.min() / 3


def test_delayed_acceptance_visits_where_the_coarse_model_fails():
    posterior = dci.Posterior(lambda u: u, stats.norm(), [0.0], 1.0)
    chains = dci.sample(posterior, 400, 0, chains=32, coarse=lambda u: np.where(u > 0.5, np.nan, u))
    assert (chains.draws > 0.5).mean() == pytest.approx(stats.norm.sf(0.5**0.5), abs=0.08)


@pytest.mark.parametrize(("gradient", "method"), [(True, "hmc"), (False, "adaptive")])
def test_the_default_handles_many_well_constrained_parameters(
    create_linear_problem, gradient, method
):
    exact = create_linear_problem(80, 40, noise=0.01, gradient=gradient)
    chains = dci.sample(exact.posterior, 500, 0, warmup=200)
    assert chains.settings["method"] == method
    assert_moments_match(chains, exact)


def test_local_proposals_are_exact_with_many_parameters():
    """The posterior is far from Gaussian, so most independent proposals are rejected."""
    posterior = dci.Posterior(np.exp, stats.norm(np.zeros(24), 1), np.ones(24), 1.5)
    x = np.linspace(-7, 4, 2001)
    weights = np.exp(-(x**2) / 2 - (np.exp(x) - 1) ** 2 / 4.5)
    draws = dci.sample(posterior, 1000, 0, chains=16, warmup=400).draws
    assert draws.mean() == pytest.approx(np.average(x, weights=weights), abs=0.02)
    assert (draws**2).mean() == pytest.approx(np.average(x**2, weights=weights), abs=0.03)


def test_independent_proposals_are_batched_without_extra_solves(create_linear_problem):
    posterior, calls = create_linear_problem(gradient=False).posterior, []
    counted = posterior.changed(model=lambda u: calls.append(len(u)) or posterior.model(u))
    chains = dci.sample(counted, 2000, 0, warmup=400)
    assert len(calls) < 2400 / 3
    assert chains.solves == 4 * 2400 < sum(calls) < 1.1 * chains.solves


def test_a_model_that_raises_is_not_solved_repeatedly():
    batch_sizes = []

    def solve_model(u):
        batch_sizes.append(len(u))
        if (u > 1.5).any():
            raise RuntimeError("diverged")
        return u

    chains = dci.sample(dci.Posterior(solve_model, stats.norm(), [0.0], 1.0), 2000, 0)
    assert chains.failures > 100
    # Bisecting a batch of four repeats six solves; the mode search makes the others.
    assert sum(batch_sizes) < chains.solves + 6 * chains.failures + 500


def test_pcn_tunes_its_step(create_linear_problem):
    chains = dci.sample(create_linear_problem(noise=0.001).posterior, 1000, 0, method="pcn")
    assert chains.acceptance == pytest.approx(0.25, abs=0.07)


def test_separate_modes_get_their_exact_weights():
    chains = dci.sample(dci.Posterior(np.square, stats.norm(0.5, 1), [1.0], 0.02), 2000, 0)
    assert chains.mixed
    assert (chains.draws > 0).mean() == pytest.approx(1 / (1 + np.exp(-1)), abs=0.03)


@pytest.mark.parametrize("method", ["pcn", "hmc"])
def test_chains_in_separate_modes_fail_the_checks(method):
    posterior = dci.Posterior(np.square, stats.norm(), [1.0], 0.002)
    chains = dci.sample(posterior, 40, 0, method=method, warmup=3)
    assert not chains.mixed
    assert {"R-hat"} <= {check.name for check in chains.report().checks if not check.passed}


def test_a_thin_curved_ridge_is_followed():
    posterior = dci.Posterior(lambda u: u[:, 0] * u[:, 1], [stats.uniform(0, 3)] * 2, [1.0], 0.03)
    chains = dci.sample(posterior, 2000, 0)
    assert chains.ess.min() > 200
    assert chains.mean == pytest.approx((3 - 1 / 3) / np.log(9), abs=0.1)  # Density 1 / u.


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("failure", ["nan", "inf", "error"])
def test_failed_solves_are_rejected_and_counted(method, failure):
    def solve_model(u):
        if failure == "error" and (u > 0.5).any():
            raise RuntimeError("diverged")
        return np.where(u > 0.5, np.inf if failure == "inf" else np.nan, u)

    posterior = dci.Posterior(solve_model, stats.norm(), [0.0], 1.0)
    chains = dci.sample(posterior, 300, 0, method=method, chains=8, warmup=80)
    exact = stats.truncnorm(-np.inf, 0.5**0.5, scale=0.5**0.5)
    assert chains.draws.max() <= 0.5
    assert abs(chains.mean - exact.mean()) < 4 * chains.standard_error
    (check,) = [check for check in chains.report().checks if check.name == "Failed solves"]
    assert chains.failures > 50
    assert not check.passed and f"{chains.failures:,}" in check.detail


class Triangle:
    """Uniform on 0 < u1 < u2 < 1: a prior known only by its density and its samples."""

    def logpdf(self, u):
        return np.where((u[:, 0] > 0) & (u[:, 0] < u[:, 1]) & (u[:, 1] < 1), np.log(2), -np.inf)

    def sample(self, n, rng=None):
        return np.sort(np.random.default_rng(rng).random((n, 2)))


@pytest.mark.parametrize("method", METHODS)
def test_a_user_defined_prior(method):
    def solve_model(u):
        assert np.isfinite(Triangle().logpdf(u)).all()
        return u[:, 0] + u[:, 1]

    posterior = dci.Posterior(solve_model, Triangle(), [0.6], 0.3)
    assert isinstance(posterior.prior, Triangle)
    points = Triangle().sample(400_000, 1)
    exact = np.average(points, axis=0, weights=np.exp(posterior.log_likelihood(points)))
    chains = dci.sample(posterior, 400, 0, method=method, chains=16, warmup=80)
    assert (abs(chains.mean - exact) < 4 * chains.standard_error).all()
    assert chains.failures == 0
    assert chains.log_likelihood[0] == pytest.approx(posterior.log_likelihood(chains.draws[0]))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda u: 1 / 0, {}, "ZeroDivisionError"),
        (lambda u: u * np.nan, {}, "NaN"),
        (lambda u: np.hstack([u, u]), {}, "2 outputs, but there are 1 data"),
        (np.sin, {"method": "nuts"}, "adaptive, hmc, pcn"),
        (np.sin, {"draws": 10**12}, "draws must be from"),
        (np.sin, {"start": np.full((2000, 1), 0.5)}, "number of starts"),
        (np.sin, {"start": [[3.0]]}, "prior's support"),
        (np.sin, {"coarse": 3}, "callable"),
    ],
)
def test_invalid_input_is_rejected(model, options, message):
    with pytest.raises(ValueError, match=message):
        dci.sample(dci.Posterior(model, stats.uniform(), [0.0], 1.0), **options)


@pytest.mark.parametrize(
    ("prior", "data", "options", "message"),
    [
        ([stats.uniform()] * 10_001, 1, {}, "Unless the prior is Gaussian"),
        (stats.norm(), 10**6, {"chains": 1000}, "chains must be from 1 to 100,"),
        (stats.norm(), 10**6, {"coarse": np.sin}, "warmup must be from 0 to 124,"),
    ],
)
def test_too_large_a_run_is_rejected_before_any_solve(prior, data, options, message):
    posterior = dci.Posterior(
        lambda u: pytest.fail("The model was solved."), prior, np.zeros(data), 1.0
    )
    with pytest.raises(ValueError, match=message):
        dci.sample(posterior, **options)


def test_pcn_takes_no_finite_differences_in_many_parameters(create_linear_problem):
    exact = create_linear_problem(2000, 2, noise=50, gradient=False)
    chains = dci.sample(exact.posterior, 200, 0, method="pcn", warmup=40, thin=2)
    assert exact.model.solve_count < chains.solves + 100
    assert np.mean(((chains.mean - exact.mean) / chains.standard_error) ** 2) < 1.5


def test_by_default_sampling_continues_until_the_chains_have_mixed(tmp_path):
    posterior = dci.Posterior(lambda u: u[:, :1], stats.norm([0, 0], 1), [0.5], 0.1)
    options = {"rng": 0, "method": "pcn"}
    chains = dci.sample(posterior, store=tmp_path, **options)
    draw_count = chains.draws.shape[1]
    assert chains.mixed
    assert draw_count == chains.settings["draws"] > 2000
    assert not dci.sample(posterior, draw_count - 2000, **options).mixed
    for repeated in (
        dci.sample(posterior, draw_count, **options),
        dci.sample(posterior, store=tmp_path, **options),
    ):
        assert np.array_equal(repeated.draws, chains.draws)
        assert np.array_equal(repeated.log_likelihood, chains.log_likelihood)
        assert repeated.acceptance == pytest.approx(chains.acceptance)
        assert repeated.solves == chains.solves


def test_chains_that_cannot_mix_stop_at_the_limit():
    posterior = dci.Posterior(np.square, stats.norm(0, 1), [1.0], 0.02)
    chains = dci.sample(posterior, rng=0, method="pcn", chains=2)
    assert chains.draws.shape == (2, 20_000, 1)
    assert not chains.mixed
