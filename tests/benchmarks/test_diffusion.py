"""The diffusion benchmark against its closed form and the values in its paper."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import pde_dci as dci
from pde_dci import benchmarks

NODES = np.array(list(itertools.product(0.1 * special.roots_hermitenorm(20)[0], repeat=2)))


def test_the_closed_form_gives_the_reference_value():
    assert benchmarks.diffusion(cells=2).exact(np.array([[0.3, -0.2]])) == pytest.approx(
        0.4308480789
    )


def test_the_papers_mesh_is_accurate_at_all_400_nodes():
    problem = benchmarks.diffusion()
    outputs = dci.evaluate(problem.model, NODES)
    assert problem.model.parameter_names == ("lambda1", "lambda2")
    assert abs(outputs - problem.exact(NODES)).max() == pytest.approx(2.0e-4, abs=5e-6)
    assert problem.model.full_solves < 25
    assert outputs[::21] == pytest.approx(problem.refine(fast=False)(NODES[::21]), abs=1e-11)


def test_the_papers_pushforward_error_at_degree_five():
    problem = benchmarks.diffusion()
    expansion = dci.project(problem.model, problem.initial, degree=5, points=20)
    samples = np.random.RandomState(123456).normal(0, 0.1, (2, 10_000)).T
    exact, approximate = (
        stats.gaussian_kde(q)(q)
        for q in (problem.exact(samples).ravel(), expansion(samples).ravel())
    )
    assert np.sqrt(np.mean((exact - approximate) ** 2)) == pytest.approx(1.83e-5, rel=0.02)


@pytest.mark.parametrize(("degree", "expected_order"), [(1, 2), (2, 3), (3, 4)])
@pytest.mark.parametrize("cell_counts", [(5, 10, 20), (7, 13, 37)], ids=["aligned", "cut"])
def test_the_output_converges_at_least_at_the_elements_order(degree, expected_order, cell_counts):
    problem, parameters = benchmarks.diffusion(cells=10), np.array([[0.9, -0.7]])
    errors = [
        abs(problem.refine(n / 10, degree=degree)(parameters) - problem.exact(parameters)).item()
        for n in cell_counts
    ]
    fitted_order = -np.polyfit(np.log(cell_counts), np.log(errors), 1)[0]
    assert fitted_order > expected_order - 0.1
    if degree == 1:  # The mean of a higher-degree solution may superconverge.
        assert fitted_order < expected_order + 0.1
