from pathlib import Path

import numpy as np
import pytest
from scipy import integrate

from pde_dci import Report, benchmarks
from pde_dci.bayes.target import Target


@pytest.fixture(scope="module")
def membrane():
    pytest.importorskip("dolfinx")
    return benchmarks.aristoff_bangerth()


def test_the_published_log_likelihoods(membrane):
    theta = [np.ones(64), np.full(64, 10), np.arange(1, 65)]
    published = [-228.510844004, -5708.64422369, -6412.82113914]
    assert membrane.log_likelihood(np.log(theta)) == pytest.approx(published, rel=1e-9)


def test_the_prior_of_theta_is_the_published_one(membrane):
    log_theta = np.random.default_rng(0).normal(size=(3, 64))
    in_theta = membrane.prior.logpdf(log_theta) - log_theta.sum(axis=1)
    assert np.ptp(in_theta + (log_theta**2).sum(axis=1) / 8) < 1e-10


def test_the_adjoint_gradient_matches_differences(membrane):
    target, (z, direction) = Target(membrane), np.random.default_rng(0).normal(size=(2, 1, 64))
    derivative = (
        target.compute_potential(z + 1e-5 * direction)
        - target.compute_potential(z - 1e-5 * direction)
    ) / 2e-5
    assert target.has_gradient
    assert target.compute_potential_and_gradient(z)[1] @ direction[0] == pytest.approx(
        derivative, rel=1e-5
    )


def test_the_solver_script_on_a_shared_mesh(membrane, run_python, tmp_path):
    result = run_python(
        Path(__file__).parents[2] / "solvers/solve_aristoff_bangerth.py", "--theta", 1, ranks=2
    )
    assert result.returncode == 0, result.stderr
    (value,) = Report.load(tmp_path / "results").table("misfit")["log_likelihood"]
    assert value == pytest.approx(-228.510844004, rel=1e-9)
    assert (tmp_path / "results" / "aristoff_bangerth.pvd").exists()


def test_the_pressure_converges_to_its_integral():
    def compute_resistance(x):
        return 1 / (0.01 + (0.9 * np.sin(2 * np.pi * x) - 0.7 * np.sin(4 * np.pi * x)) / 600)

    c = (
        integrate.quad(lambda x: x * compute_resistance(x), 0, 1)[0]
        / integrate.quad(compute_resistance, 0, 1)[0]
    )
    exact = integrate.quad(lambda x: (c - x) * compute_resistance(x), 0, 0.25)[0]
    errors = [
        benchmarks.stuart_teckentrup(2, n).model([0.9, -0.7])[0, 3] - exact for n in (64, 128)
    ]
    assert errors[0] / errors[1] == pytest.approx(4, abs=0.1)


def test_ranks_that_share_a_mesh_sample_collectively(run_script):
    pytest.importorskip("dolfinx")
    code = """
        import numpy as np
        from mpi4py import MPI
        from ufl import dot, exp, grad
        import pde_dci as dci
        from pde_dci import bayes, fem

        def sample_draws(comm):
            mesh = fem.unit_interval(4, comm=comm)
            (u, v), (k,) = mesh.functions(), fem.parameters(mesh, "k")
            equation = exp(k) * dot(grad(u), grad(v)) * mesh.dx == 8 * v * mesh.dx
            outputs = {"q": fem.probe(u, 0.5)}
            model = fem.PDEModel(equation, u, dirichlet={"boundary": 0}, outputs=outputs)
            posterior = dci.Posterior(model, bayes.Gaussian(0), [2.0], 0.1)
            return dci.sample(posterior, 5, 0, chains=2, warmup=2, start=[0.0]).draws

        assert np.allclose(sample_draws(MPI.COMM_WORLD), sample_draws(MPI.COMM_SELF))
    """
    result = run_script(code, ranks=2, timeout=120)
    assert result.returncode == 0, result.stderr
