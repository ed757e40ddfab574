import numpy as np
import pytest

from pde_dci.distributions import convert_distribution


@pytest.fixture
def compute_true_error():
    """The root-mean-square error of a surrogate of one output, from 20,000 test points."""

    def compute_error(surrogate, model, initial):
        points = convert_distribution(initial).sample(20_000, 99)
        return np.sqrt(np.mean((surrogate(points).ravel() - model(points).ravel()) ** 2))

    return compute_error


@pytest.fixture
def record_calls():
    """Wrap a model so that `.points` lists every row it was called on."""

    def wrap_model(model):
        def call_model(parameters):
            call_model.points.extend(map(tuple, parameters))
            return model(parameters)

        call_model.points = []
        return call_model

    return wrap_model
