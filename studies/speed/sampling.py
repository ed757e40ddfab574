"""Likelihoods, gradients and samplers, beside a DOLFINx loop, tuned pCN and CUQIpy.

Samplers are compared by the processor time for one effective draw of the slowest parameter, with
warm-up and the search for modes included. Set CUQIPY_PYTHON to a Python that has CUQIpy.
"""

import harness

# isort: split

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dolfinx
import numpy as np
import sampling_peer
import ufl
from dolfinx.fem.petsc import LinearProblem

import pde_dci as dci
from pde_dci import bayes
from pde_dci._types import Array
from pde_dci.bayes.mcmc import diagnostics
from pde_dci.bayes.target import Target
from pde_dci.benchmarks.pde.aristoff_bangerth import (
    POINTS,
    TRUTH,
    aristoff_bangerth,
    create_coefficient,
    create_mesh,
)
from pde_dci.report import Check

DIRECT = {
    "LU": {"pc_type": "lu"},
    "Cholesky": {"pc_type": "cholesky", "pc_factor_mat_ordering_type": "nd"},
    "CHOLMOD": {"pc_type": "cholesky", "pc_factor_mat_solver_type": "cholmod"},
}


def create_dolfinx_misfit(solver: str, data: Array) -> Callable[[Array], float]:
    """The negative log-likelihood by DOLFINx alone, with its forms and probes' cells made once."""
    mesh = create_mesh(32)
    space = mesh.functions()[0].function_space
    u, v, theta = ufl.TrialFunction(space), ufl.TestFunction(space), create_coefficient(mesh)
    boundary_dofs = dolfinx.fem.locate_dofs_topological(space, 1, mesh.facets("boundary"))
    problem = LinearProblem(
        theta * ufl.dot(ufl.grad(u), ufl.grad(v)) * ufl.dx(degree=2),
        10 * v * ufl.dx,
        bcs=[dolfinx.fem.dirichletbc(0.0, boundary_dofs, space)],
        petsc_options_prefix=f"{solver}_",
        petsc_options={"ksp_type": "preonly", **DIRECT[solver]},
    )
    points, geometry = np.pad(POINTS, [(0, 0), (0, 1)]), dolfinx.geometry
    candidates = geometry.compute_collisions_points(geometry.bb_tree(mesh, 2), points)
    collisions = geometry.compute_colliding_cells(mesh, candidates, points)
    cells = collisions.array[collisions.offsets[:-1]]

    def compute_misfit(row: Array) -> float:
        theta.x.array[:] = theta.modes @ np.exp(row)
        solution: Any = problem.solve()
        return (((solution.eval(points, cells)[:, 0] - data) / 0.05) ** 2).sum() / 2

    return compute_misfit


def measure_solves(posterior: dci.Posterior) -> Iterator[harness.Comparison | Check]:
    """One row per call, as a single chain makes them."""
    rows = TRUTH + np.random.default_rng(0).standard_normal((50, 64))
    target = Target(posterior)
    z = target.whitening.to_standard(rows)[:, None]

    jobs: dict[str, Any] = {
        name: (create_dolfinx_misfit(name, posterior.data), rows) for name in DIRECT
    }
    jobs |= {
        "likelihood": (target.compute_potential, z),
        "gradient": (target.compute_potential_and_gradient, z),
    }
    times, results = dict.fromkeys(jobs, np.inf), {}
    for _ in range(12):  # Interleaved, so that a load spike affects all equally.
        for name, (function, inputs) in jobs.items():
            start_time = time.process_time()
            results[name] = [function(row) for row in inputs]
            times[name] = min(times[name], (time.process_time() - start_time) / len(rows))
    best, seconds = min(DIRECT, key=times.__getitem__), times["likelihood"]
    error = abs(np.ravel(results["likelihood"]) / results[best] - 1).max()
    job, peer = "Aristoff–Bangerth likelihood", f"DOLFINx, {best}"
    yield harness.Comparison(
        job, seconds, peer, times[best], 4, f"within {error:.0e}", error < 1e-9
    )
    cost = times["gradient"] / seconds
    yield Check("Its gradient", cost <= 2.5, f"{cost:.2f} likelihoods with its value, for 2.5")


def time_sampling(
    posterior: dci.Posterior, draws: int, **options: Any
) -> tuple[float, bayes.Chains]:
    start_time = time.process_time()
    chains = dci.sample(posterior, draws, 0, **options)
    return (time.process_time() - start_time) / chains.ess.min(), chains


def compare_with_pcn(posterior: dci.Posterior) -> harness.Comparison:
    """pCN gets more solves than the default, and starts from the same Laplace approximation.

    It does not mix in any time that a script can wait, so its ESS is overestimated.
    """
    seconds, chains = time_sampling(posterior, 1000)
    peer_seconds, pcn_chains = time_sampling(posterior, 1000, method="pcn", thin=16)
    accuracy = ", ".join(
        f"size {each.ess.min():.0f} and R-hat {each.rhat.max():.2f} from {each.solves:,} solves"
        for each in (chains, pcn_chains)
    )
    job = "Aristoff–Bangerth, an effective draw"
    return harness.Comparison(
        job, seconds, "tuned pCN", peer_seconds, 10, accuracy, bool(chains.rhat.max() < 1.05)
    )


def compare_with_cuqipy(name: str) -> harness.Comparison | Check:
    problem, job = sampling_peer.PROBLEMS[name], f"{name.capitalize()}, an effective draw"
    prior = bayes.Gaussian(problem.mean, problem.std**2)
    posterior = dci.Posterior(problem, prior, sampling_peer.generate_data(problem), problem.noise)
    seconds, chains = time_sampling(posterior, 2000)
    results = {}
    with tempfile.TemporaryDirectory() as directory:
        for sampler in sampling_peer.SAMPLERS[name]:
            path, draws = Path(directory, "draws.npz"), 600 if sampler == "NUTS" else 3000
            python = os.environ.get("CUQIPY_PYTHON", sys.executable)
            command = [python, sampling_peer.__file__, name, sampler, str(draws), str(path)]
            process = subprocess.run(command, capture_output=True, text=True)
            if process.returncode:
                return Check(job, False, f"Set CUQIPY_PYTHON. {process.stderr.splitlines()[-1]}")
            with np.load(path) as saved:
                peer_draws = saved["draws"]
                results[sampler] = (
                    saved["seconds"] / diagnostics.compute_bulk_ess(peer_draws).min(),
                    peer_draws,
                )
    best = min(results, key=lambda sampler: results[sampler][0])
    peer_seconds, peer_draws = results[best]
    errors = np.hypot(
        chains.standard_error, chains.std / np.sqrt(diagnostics.compute_mean_ess(peer_draws))
    )
    z_score = (abs(peer_draws.mean(axis=(0, 1)) - chains.mean) / errors).max()
    accuracy = f"means within {z_score:.1f} standard errors"
    return harness.Comparison(
        job, seconds, f"CUQIpy, {best}", peer_seconds, 2, accuracy, z_score < 4.5
    )


def measure_sampling() -> Iterator[harness.Comparison | Check]:
    posterior = aristoff_bangerth()
    yield from measure_solves(posterior)
    yield compare_with_pcn(posterior)
    yield from map(compare_with_cuqipy, sampling_peer.PROBLEMS)


if __name__ == "__main__":
    harness.run_speed_study("Bayesian sampling", measure_sampling)
