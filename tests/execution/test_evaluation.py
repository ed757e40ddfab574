import numpy as np
import pytest
from scipy import stats

import pde_dci as dci
from pde_dci.execution.evaluation import BatchSizeController

ROWS = np.arange(200.0).reshape(100, 2)


@pytest.mark.parametrize("model", [lambda x: x.T[:, :1], lambda x: x[1:], lambda x: x.sum(), print])
def test_a_wrong_shape_is_rejected_with_both_shapes(model):
    with pytest.raises(dci.ModelError, match=r"shape \(\d+, 2\) the model returned (shape|None)"):
        dci.evaluate(model, ROWS)


@pytest.mark.parametrize("model", [lambda p: p[0] * p[1], lambda p: np.sum(p**2), lambda p: p[0]])
def test_a_function_of_one_sample_is_pointed_to_pointwise(model):
    with pytest.raises(dci.ModelError, match="pointwise"):
        dci.evaluate(model, ROWS)


def test_models_may_squeeze_overwrite_and_reuse_their_arrays():
    buffer = np.empty((100, 2))

    def model(x):
        x *= 2
        buffer[: len(x)] = x
        return buffer[: len(x)].squeeze()

    rows = ROWS.copy()
    assert (dci.evaluate(model, rows) == 2 * ROWS).all()
    assert (rows == ROWS).all()


def test_a_failure_names_its_parameters_and_keeps_the_runs_before_it():
    def model(x):
        if (x[:, 0] == 120).any():
            raise ArithmeticError("diverged")
        return x.sum(axis=1)

    with pytest.raises(dci.ModelError, match=r"\[120, 121\].*diverged") as caught:
        dci.evaluate(model, ROWS)
    assert (caught.value.finished.parameters == ROWS[:60]).all()
    assert (caught.value.finished.outputs[:, 0] == ROWS[:60].sum(axis=1)).all()


def test_nan_outputs_name_their_parameters():
    with pytest.raises(dci.ModelError, match=r"\[nan\] at parameters \[50, 51\]"):
        dci.evaluate(lambda x: np.where(x[:, 0] == 50, np.nan, 1), ROWS)


@pytest.mark.parametrize(
    ("setup_seconds", "call_seconds", "row_seconds", "min_size", "max_size"),
    [
        (0, 0, 1.0, 1, 1),
        (5, 0, 1.0, 1, 1),
        (0, 0, 0.01, 5, 10),
        (2, 1e-5, 1e-7, 10**5, 10**6),
        (0, 1.0, 1e-3, 1000, 3000),
    ],
)
def test_blocks_are_short_yet_amortise_the_cost_of_a_call(
    setup_seconds, call_seconds, row_seconds, min_size, max_size
):
    controller = BatchSizeController()
    for call in range(30):
        controller.record_call(
            controller.block_size,
            setup_seconds * (call == 0) + call_seconds + row_seconds * controller.block_size,
        )
    assert min_size <= controller.block_size <= max_size


@pytest.mark.parametrize("initial", [stats.skewnorm(3), stats.multivariate_t([0, 0])])
def test_a_larger_sample_extends_a_smaller_one(initial):
    shorter, longer = (dci.run(np.sin, initial, samples, rng=3) for samples in (300, 5000))
    assert (longer.parameters[:300] == shorter.parameters).all()
    assert len(np.unique(longer.parameters[:, 0])) == 5000


def test_runs_follow_the_initial_distribution_and_record_their_seed():
    initial = dci.Independent(k=stats.lognorm(0.5), h=stats.uniform(0, 2))
    runs = dci.run(lambda x: x.prod(axis=1), initial, 20_000, rng=0)
    assert runs.parameter_names == ("k", "h")
    assert stats.kstest(runs.parameters[:, 0], stats.lognorm(0.5).cdf).pvalue > 0.01
    unseeded = dci.run(np.sin, initial, 10)
    assert (dci.run(np.sin, initial, 10, unseeded.seed).outputs == unseeded.outputs).all()


def test_too_many_samples_are_rejected_before_any_solve():
    with pytest.raises(ValueError, match="100,000,000"):
        dci.run(pytest.fail, stats.norm(), 10**12)


def test_too_many_output_values_are_rejected_after_one_solve():
    with pytest.raises(ValueError, match="1,000,000,000 values"):
        dci.evaluate(lambda x: np.zeros((len(x), 10**5)), np.zeros((10**5, 1)))
