"""Integer outputs and atoms, whose probabilities the weights must reproduce."""

import numpy as np
import pytest

import pde_dci as dci

METHODS = [dci.update, dci.reweight]


def draw_parameters(seed, dimension, measurement_count):
    """Return those of 5,000 runs, and those of a narrower population."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(5000, dimension)), rng.normal(0.4, 0.6, (measurement_count, dimension))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("offset", [0.5, 1.5])
def test_integer_outputs_get_the_measured_frequencies(offset, seed):
    parameters, population = draw_parameters(seed, 2, 300)
    outputs, measured = (
        np.floor(np.exp(offset + 0.6 * x[:, :1])) for x in (parameters, population)
    )
    weights = dci.update(dci.Runs(parameters, outputs), measured).weights
    levels = np.arange(100)
    differences = weights @ (outputs == levels) - np.mean(measured == levels, axis=0)
    assert np.abs(differences).sum() / 2 < 0.03


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("method", METHODS)
def test_an_atom_in_two_outputs_keeps_its_probability(method, seed):
    parameters, population = draw_parameters(seed, 2, 1000)
    result = method(dci.Runs(parameters, parameters.clip(0)), population.clip(0))
    expected = np.mean((population < 0).all(axis=1))
    assert result.weights @ (parameters < 0).all(axis=1) == pytest.approx(expected, abs=0.005)
    assert result.ess > 2200  # That of the exact ratio is about 2,700.
    assert dci.update_report(result).passed


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("method", METHODS)
def test_atoms_beside_a_continuous_output_keep_their_probabilities(method, seed):
    parameters, population = draw_parameters(seed, 3, 500)
    outputs, measured = (x.clip([0, -9, -9], [9, 9, 0.8]) for x in (parameters, population))
    weights = method(dci.Runs(parameters, outputs), measured).weights
    expected = np.mean(measured == [0, 0, 0.8], axis=0)
    assert weights @ (outputs == [0, 0, 0.8]) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("model", [np.floor, lambda p: p.clip(0)], ids=["integer", "clipped"])
@pytest.mark.parametrize("seed", range(2))
def test_the_pdf_of_outputs_with_atoms_has_the_measured_means(model, seed):
    rng = np.random.default_rng(seed)
    parameters, measurements = rng.normal(size=(3000, 2)), model(rng.normal(0.4, 0.6, (300, 2)))
    result = dci.update(dci.Runs(parameters, model(parameters)), measurements)
    outputs = model(rng.normal(size=(20_000, 2)))
    ratios = np.exp(result.log_ratio_at(outputs))
    assert ratios.mean() == pytest.approx(1, abs=0.1)
    assert ratios @ outputs / ratios.sum() == pytest.approx(measurements.mean(axis=0), abs=0.04)
