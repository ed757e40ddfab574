import numpy as np
import pytest

import pde_dci as dci
from pde_dci._validation import validate_integer, validate_rows, validate_weights


def test_a_flat_array_is_one_column_or_one_row():
    assert validate_rows([1, 2, 3], "x").shape == (3, 1)
    assert validate_rows([1, 2, 3], "x", 3).shape == (1, 3)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.zeros((2, 5)), r"\(n, 2\).*\(2, 5\)"),
        ([[1, np.nan]], "NaN or infinite"),
        (np.ma.array([[1, 2]], mask=[[0, 1]]), "NaN or infinite"),
        ([[1j, 2]], "imaginary"),
        ([["a", "b"]], "real numbers"),
        ([[1, 2], [3]], "real numbers"),
    ],
)
def test_bad_arrays_are_rejected(values, message):
    with pytest.raises(ValueError, match=message):
        validate_rows(values, "x", 2)


@pytest.mark.parametrize("value", [0, 11, 1.5, np.nan, np.inf, "3", True, None, 10**400])
def test_bad_counts_are_rejected(value):
    with pytest.raises(ValueError, match="size must be"):
        validate_integer(value, "size", maximum=10)


def test_huge_weights_are_normalised():
    assert validate_weights([1e308, 1e308], 2).tolist() == [0.5, 0.5]


def test_runs_are_frozen_and_copy_their_arrays():
    outputs = np.arange(3.0)
    runs = dci.Runs(np.zeros((3, 2)), outputs)
    outputs[0] = 9
    assert runs.outputs[0, 0] == 0
    with pytest.raises(ValueError, match="read-only"):
        runs.outputs[0] = 1
    with pytest.raises(AttributeError):
        runs.outputs = outputs


def test_a_read_only_view_of_a_changing_array_is_copied_too():
    source = np.zeros((3, 1))
    runs = dci.Runs(source, np.broadcast_to(source, (3, 1)))
    source[0] = 9
    assert runs.outputs[0, 0] == 0


def test_runs_need_matching_rows_and_names():
    with pytest.raises(ValueError, match=r"\(3, 2\) and \(4, 1\)"):
        dci.Runs(np.zeros((3, 2)), np.zeros(4))
    with pytest.raises(ValueError, match="2 different names"):
        dci.Runs(np.zeros((3, 2)), np.zeros(3), ["a", "a"])
    named = dci.Runs(np.zeros((3, 2)), np.zeros(3), np.array(["a", "b"]), "heat")
    assert (named.parameter_names, named.output_names) == (("a", "b"), ("heat",))
