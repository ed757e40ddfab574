import numpy as np
import pytest
from scipy.fft import dct
from scipy.interpolate import make_smoothing_spline

from pde_dci import linear

LINE = np.linspace(0, 1, 41)
SQUARE = linear.Box.of([(0, 1), (0, 1)]).centres([8, 8])


def compute_u(x):
    return np.exp(x[:, 0] ** 2 + x[:, -1])


def compute_f(x):
    return 1 + (2 * x[:, 0] + 1) ** 2 / 2 if x.shape[1] == 1 else 1.5 + 2 * x[:, 0] ** 2


def simulate_measurements(n=2000, dimension=1, noise=0.01, solution=compute_u, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((n, dimension))
    return x, solution(x) + noise * rng.standard_normal(n)


def test_a_fixed_prior_gives_the_dense_gaussian_process():
    x, y = simulate_measurements(200, noise=0.1, solution=lambda x: np.sin(9 * x[:, 0]))
    noise = np.linspace(0.05, 0.2, 200)
    fit = linear.fit(
        linear.Direct(), x, y, noise, smoothness=1.5, prior=linear.Matern(0.1, scale=0.7)
    )

    def compute_kernel(a, b):
        r = np.sqrt(3) * np.abs(a[:, None] - b) / 0.1
        return 1e4 + 0.49 * (1 + r) * np.exp(-r)

    gain = np.linalg.solve(
        compute_kernel(x[:, 0], x[:, 0]) + np.diag(noise**2), compute_kernel(x[:, 0], LINE)
    )
    expected_std = np.sqrt(
        np.diag(compute_kernel(LINE, LINE) - compute_kernel(LINE, x[:, 0]) @ gain)
    )
    assert np.abs((fit.mean(LINE) - y @ gain) / expected_std).max() < 0.15
    assert fit.draws(LINE, 4000, 0).std(axis=0) == pytest.approx(expected_std, rel=0.06)


def test_integrated_brownian_motion_gives_the_smoothing_spline():
    x = np.linspace(1, 4, 300)
    y = np.sin(3 * x) + 0.1 * np.random.default_rng(0).standard_normal(300)
    fit = linear.fit(linear.Direct(), x, y, 0.1, prior=linear.IntegratedBrownian(1, scale=2.0))
    assert fit.mean(x) == pytest.approx(
        make_smoothing_spline(x, y, lam=(0.1 / 2) ** 2)(x), abs=2e-3
    )


def test_white_noise_shrinks_each_coefficient_by_the_closed_form_factor():
    equation, i = linear.Heat(1.0), np.arange(1, 31)
    system, data = equation.singular_system(30), 0.01 * np.random.default_rng(0).standard_normal(30)
    prior = linear.SingularSeries(scale=2.0)
    fit = linear.fit_white_noise(equation, data, 0.01, smoothness=1.0, prior=prior)
    v = system.values * data / (system.values**2 + 0.01**2 * i**2 / 4)
    assert fit.mean(SQUARE, of="v") == pytest.approx(system.right(SQUARE) @ v, abs=1e-4)


@pytest.mark.parametrize("smoothness", ["empirical", "hierarchical"])
@pytest.mark.parametrize("alpha", [0.6, 2.0])
def test_the_smoothness_of_a_draw_from_the_prior_is_learned(alpha, smoothness):
    rng, equation = np.random.default_rng(0), linear.Volterra(10.0)
    v = np.arange(1, 201) ** (-0.5 - alpha) * rng.standard_normal(200)
    data = equation.singular_system(200).values * v + 2e-7 * rng.standard_normal(200)
    fit = linear.fit_white_noise(equation, data, 2e-7, smoothness=smoothness)
    assert fit.smoothness == pytest.approx(alpha, abs=0.2)


@pytest.mark.parametrize("options", [{}, {"smoothness": "hierarchical"}, {"batches": 3}])
def test_a_change_of_units_rescales_the_result(options):
    x, y = simulate_measurements(800, 2)
    fit = linear.fit(linear.Schrodinger(compute_u), x, y, **options)
    domain = [(5, 5.001)] * 2
    equation = linear.Schrodinger(lambda x: 1e7 * compute_u((x - 5) * 1000), domain=domain)
    scaled = linear.fit(equation, 5 + x / 1000, 1e7 * y, **options)
    assert scaled.band(5 + SQUARE / 1000, n=50) == pytest.approx(
        1e6 * fit.band(SQUARE, n=50), rel=1e-3
    )


def test_regression_is_invariant_to_an_offset():
    x, y = simulate_measurements()
    original, shifted = (linear.fit(linear.Direct(), x, y + c).mean(LINE) - c for c in (0, 1e8))
    assert shifted == pytest.approx(original, abs=1e-5)


def test_bands_widen_over_a_gap_in_the_data_and_cover_the_truth_up_to_the_boundary():
    x, y = simulate_measurements(4000, noise=0.002)
    is_measured, points = np.abs(x[:, 0] - 0.5) > 0.25, LINE[:, None]
    full_band = linear.fit(linear.Schrodinger(compute_u), x, y).band(points)
    lower, upper = linear.fit(linear.Schrodinger(compute_u), x[is_measured], y[is_measured]).band(
        points
    )
    assert (upper - lower)[20] > 2 * np.ptp(full_band[:, 20])
    assert np.mean((lower < compute_f(points)) & (compute_f(points) < upper)) > 0.9


def test_grids_three_dimensions_and_exact_values_are_supported():
    x = linear.Box.of([(0, 1)] * 3).centres([10, 10, 10])
    y = compute_u(x) + 1e-3 * np.random.default_rng(0).standard_normal(1000)
    assert linear.fit(linear.Schrodinger(compute_u), x, y).mean(x[555]) == pytest.approx(
        compute_f(x[[555]]), rel=0.03
    )
    exact = linear.fit(linear.Schrodinger(compute_u), LINE, compute_u(LINE[:, None]))
    assert exact.mean(LINE[2:-2]) == pytest.approx(compute_f(LINE[2:-2, None]), rel=0.01)


def test_data_without_signal_do_not_collapse_the_bands():
    fit = linear.fit(linear.Schrodinger(1.0), *simulate_measurements(solution=lambda x: 1), 0.01)
    lower, upper = fit.band(LINE)
    assert (lower < -1e-3).all() and (upper > 1e-3).all()


def test_fine_detail_is_not_attributed_to_noise():
    fit = linear.fit(
        linear.Direct(), *simulate_measurements(1000, 1, 0.1, lambda x: 0.2 * np.sin(120 * x[:, 0]))
    )
    assert fit.noise == pytest.approx(0.1, rel=0.1)


def test_f_is_not_determined_where_u_crosses_zero():
    def compute_wave(x):
        return np.cos(2.5 * x[:, 0])

    fit = linear.fit(
        linear.Schrodinger(compute_wave), *simulate_measurements(solution=compute_wave), 0.01
    )
    points = np.append(np.linspace(0, 1, 1001), np.pi / 5)
    with pytest.warns(linear.RecoveryWarning, match="not determined.*near zero"):
        mean, draws = fit.mean(points), fit.draws(points, 200, 0)
    assert np.isnan(mean[-1]) and np.isfinite(mean[np.abs(points - np.pi / 5) > 0.1]).all()
    assert np.nanmax(np.abs(draws)) < 15


@pytest.mark.parametrize(("slope", "inflow"), [(0, {"left": 1.0}), (1, None)])
def test_darcy_needs_a_flow_and_a_value_where_it_enters(slope, inflow):
    def compute_pressure(x):
        return 1 - slope * x[:, 0]

    fit = linear.fit(
        linear.Darcy(compute_pressure, 0.0, inflow),
        *simulate_measurements(solution=compute_pressure),
        0.01,
    )
    assert not fit.determined(LINE).any()
    assert not linear.report(fit).passed


def test_a_wrong_noise_level_gives_a_warning():
    with pytest.warns(linear.RecoveryWarning, match="times the stated noise"):
        assert linear.fit(
            linear.Schrodinger(compute_u), *simulate_measurements(noise=0.015), 0.01
        ).doubts


def test_a_grossly_wrong_noise_level_is_rejected_and_fine_detail_is_not():
    with pytest.raises(ValueError, match=r"scatter (9\.\d|10) times"):
        linear.fit(linear.Schrodinger(compute_u), *simulate_measurements(3000, 2), 0.001)
    detailed = simulate_measurements(1000, solution=lambda x: np.sin(300 * x[:, 0]))
    assert linear.fit(linear.Direct(), *detailed, 0.01).misfit < 1.1


def test_one_seed_draws_the_same_functions_at_any_points():
    fit = linear.fit(linear.Schrodinger(compute_u), *simulate_measurements(500, 2), 0.01, batches=4)
    assert fit.draws(SQUARE, 5, 1)[:, :3] == pytest.approx(fit.draws(SQUARE[:3], 5, 1))
    assert compute_f in fit.ball(n=100)
    assert 0.0 not in fit.ball(n=100)


@pytest.mark.parametrize("split", ["smooth", "random"])
@pytest.mark.parametrize("equation", [linear.Direct(), linear.Schrodinger(compute_u)])
def test_batches_stay_near_the_full_posterior(equation, split):
    data = *simulate_measurements(4000, 2), 0.01
    full, batched = linear.fit(equation, *data), linear.fit(equation, *data, batches=4, split=split)
    std = full.draws(SQUARE, 200, 0).std(axis=0)
    assert np.mean(np.abs(batched.mean(SQUARE) - full.mean(SQUARE)) / std) < 1
    assert np.median(batched.draws(SQUARE, 200, 0).std(axis=0) / std) == pytest.approx(1, abs=0.4)


def test_regions_too_small_for_a_derivative_are_merged_unless_overlap_is_set():
    data = linear.Schrodinger(compute_u), *simulate_measurements(2000, 2), 0.01
    assert linear.fit(*data, batches=100).batches == 16
    assert linear.fit(*data, batches=20, overlap=1).batches == 20


@pytest.mark.parametrize("is_inclusion", [True, False])
def test_tapering_reduces_the_error_for_an_inclusion_and_barely_changes_it_otherwise(
    is_inclusion, monkeypatch
):
    def compute_solution(x):
        bump = np.exp(-np.sum((x - 0.5) ** 2, axis=1) / 0.03)
        return 1 + 0.02 * (bump if is_inclusion else np.cos(3 * x[:, 0] + 4 * x[:, 1]))

    def compute_error():
        v = sum(
            compute_solution(SQUARE + h) + compute_solution(SQUARE - h) for h in 1e-4 * np.eye(2)
        )
        v = (v - 4 * compute_solution(SQUARE)) / 1e-8
        data = [simulate_measurements(4000, 2, 0.002, compute_solution, seed) for seed in range(4)]
        means = [
            linear.fit(linear.Schrodinger(compute_solution), *xy).mean(SQUARE, "v") for xy in data
        ]
        return np.linalg.norm(means - v)

    tapered_error = compute_error()
    monkeypatch.setattr(linear.Matern, "faded", lambda *_: None)
    assert tapered_error < compute_error() * (0.9 if is_inclusion else 1.1)


def test_results_do_not_depend_on_the_ranks(run_script):
    code = """
        import numpy as np
        from pde_dci import linear, parallel
        rng = np.random.default_rng(0)
        x, equation = rng.random(140_000), linear.Schrodinger(np.exp)
        y = np.exp(x) + 0.1 * rng.standard_normal(len(x))
        for options in ({}, {"batches": 6}, {"batches": 6, "split": "random"}):
            distributed, serial = (
                linear.fit(equation, x, y, comm=comm, **options).draws(x[:5], 3, 0)
                for comm in (None, parallel.SERIAL_COMM)
            )
            np.testing.assert_allclose(distributed, serial)
    """
    result = run_script(code, ranks=2)
    assert result.returncode == 0, result.stderr


def test_a_new_equation_is_one_subclass():
    class Reaction(linear.Schrodinger):
        def coefficient(self, field, points):
            return field.v(points) / field.u(points) ** 2

    def compute_solution(x):
        return 2 / (1 + x[:, 0]) ** 2  # u″ = 3u²

    fit = linear.fit(
        Reaction(compute_solution), *simulate_measurements(noise=1e-3, solution=compute_solution)
    )
    assert fit.mean([0.3, 0.6]) == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": 3 * LINE}, "outside the domain"),
        ({"x": LINE / 100}, "too small a part of the default domain"),
        ({"x": np.ones((41, 4))}, "1 or 2 or 3 coordinates"),
        ({"y": LINE[1:]}, "one row per measurement"),
        ({"y": LINE * np.nan}, "NaN"),
        ({"noise": 0}, "positive"),
        ({"batches": 20}, "batches must be from 1 to 5"),
        ({"smoothness": "auto"}, "'empirical'"),
        ({"smoothness": 1, "prior": linear.SquaredExponential()}, "has a fixed smoothness"),
        ({"equation": linear.Schrodinger((1, 2))}, "an array of 2 values"),
        ({"prior": linear.Matern([1, 2])}, "one length or 1"),
        ({"overlap": -1}, "overlap must be"),
        ({"split": "both"}, "split must be"),
        ({"equation": linear.Schrodinger(lambda x: np.ones(7))}, "returned 7 values"),
        ({"equation": linear.Schrodinger(np.nan)}, "NaN or infinite at"),
        ({"equation": linear.Schrodinger}, "Expected an equation"),
    ],
)
def test_bad_input_is_rejected(change, message):
    with pytest.raises(ValueError, match=message):
        linear.fit(**{"equation": linear.Schrodinger(1.0), "x": LINE, "y": 1 + LINE, **change})


@pytest.mark.parametrize(
    ("dimension", "noise", "batches"), [(1, 0.01, 1), (1, 0.01, 5), (2, 0.01, 1), (1, None, 1)]
)
def test_exact_data_give_no_warnings(dimension, noise, batches):
    fit = linear.fit(
        linear.Schrodinger(compute_u),
        *simulate_measurements(5000, dimension, noise=0),
        noise,
        batches,
    )
    points = LINE[:, None] if dimension == 1 else SQUARE
    assert not fit.doubts
    assert fit.mean(points) == pytest.approx(compute_f(points), rel=0.1)


@pytest.mark.parametrize(
    ("dimension", "batches", "message"),
    [(1, 20_000, "from 1 to 10,000"), (2, 2000, "from 1 to 1,000"), (1, 5000, "points in total")],
)
def test_too_many_batches_are_rejected(dimension, batches, message):
    with pytest.raises(ValueError, match=message):
        linear.fit(
            linear.Schrodinger(compute_u),
            *simulate_measurements(200_000, dimension),
            0.01,
            batches,
            overlap=1250,
        )


@pytest.mark.parametrize("size", [1e12, -1, 0, np.nan, 2.5])
def test_an_invalid_size_is_rejected(size):
    fit = linear.fit(linear.Direct(), LINE, LINE, 0.1)
    for call in (
        lambda: linear.fit(linear.Direct(), LINE, LINE, batches=size),
        lambda: fit.draws([0.5], size),
        lambda: fit.band([0.5], n=size),
        lambda: fit.ball(n=size),
        lambda: fit.box.centres([size]),
        lambda: linear.Volterra(1.0).singular_system(size),
    ):
        with pytest.raises(ValueError, match=r"must be (from|an integer)"):
            call()


def test_too_large_a_table_is_rejected():
    with pytest.raises(ValueError, match="points of a grid"):
        linear.Box.of([(0, 1)] * 3).centres([10**4] * 3)
    with pytest.raises(ValueError, match="must be from 1 to 1,000,"):
        linear.Volterra(1.0).singular_system(10**5).right(np.ones(10**5))
    with pytest.raises(ValueError, match="number of measurements"):
        linear.fit(linear.Direct(), *np.broadcast_to(0.5, (2, 10**12)))
    with pytest.raises(ValueError, match="to 100,000,"):
        linear.fit(linear.Direct(), LINE, LINE, 0.1).band(np.zeros(10**6), n=10**6)


def test_blended_batches_cover_a_nonsmooth_truth_nearly_as_the_full_posterior_does():
    # A cosine series of Sobolev smoothness 1, with pseudorandom signs.
    i, grid = np.arange(1.0, 4097), np.linspace(0, 1, 2**15 + 1)
    weights = np.pad(i**-1.5 * np.sign(np.sin(i**2)), (1, 0))
    values = dct(weights, 1, n=len(grid)) / np.sqrt(2)

    def compute_truth(x):
        return np.interp(x[:, 0], grid, values)

    is_covered = []
    for seed in range(20):
        x, y = simulate_measurements(2000, 1, 0.1, compute_truth, seed=[1, seed])
        fits = [linear.fit(linear.Direct(), x, y, 0.1, batches) for batches in (1, 20)]
        is_covered.append([compute_truth in fit.ball(n=100) for fit in fits])
    full, blended = np.mean(is_covered, axis=0)
    assert full >= 0.7
    assert blended >= full - 0.15


def test_rounding_errors_do_not_trigger_refinement():
    fit = linear.fit(linear.Schrodinger(2.0), *simulate_measurements(noise=0, solution=lambda x: 2))
    assert fit.modes < 100
    assert fit.mean(LINE) == pytest.approx(0, abs=1e-9)
