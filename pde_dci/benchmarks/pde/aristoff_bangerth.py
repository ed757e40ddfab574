"""The posterior of a membrane's 64 conductivities, from 169 deflections.

Aristoff and Bangerth, "A benchmark for the Bayesian inversion of coefficients in partial
differential equations", SIAM Review (2023).
"""

from typing import Any

import dolfinx
import numpy as np
from scipy import sparse
from ufl import dot, exp, grad

import pde_dci as dci
from pde_dci import bayes, fem
from pde_dci._cache import lock_cache_directory
from pde_dci._types import Array

TRUTH = np.zeros(64)  # The ln θ that generates the data, on square ix + 8 iy.
TRUTH[[9, 10, 17, 18]], TRUTH[[45, 46, 53, 54]] = np.log(0.1), np.log(10)
POINTS = np.array([(i / 14, j / 14) for i in range(1, 14) for j in range(1, 14)])


def aristoff_bangerth(cells: int = 32) -> dci.Posterior:
    """Return the posterior of ln θ, where θ is constant on each square of an 8×8 grid.

    Args:
        cells: The number of bilinear elements per side.

    Raises:
        ValueError: `cells` is not a positive multiple of 8, or the mesh is too large.
    """
    # The density of θ is exp(-ln²θ / 8), and dθ = θ d(ln θ) shifts the mean of ln θ to 4.
    prior = bayes.Gaussian(np.full(64, 4.0), 2.0**2)
    return dci.Posterior(build_model(create_mesh(cells)), prior, load_measurements(), noise=0.05)


def create_mesh(cells: int, **options: Any) -> fem.Mesh:
    if cells % 8:
        raise ValueError(f"cells must be a multiple of 8, to fit the coefficient, not {cells}.")
    return fem.unit_square(cells, shape="quadrilateral", **options)


def build_model(mesh: fem.Mesh, degree: int = 1, **options: Any) -> fem.PDEModel:
    """The map from ln θ to the deflections at `POINTS`."""
    u, v = mesh.functions(degree)
    log_theta = create_coefficient(mesh)

    # -∇·(θ ∇u) = 10, with u = 0 on the boundary
    a = exp(log_theta) * dot(grad(u), grad(v)) * mesh.dx(degree=2 * degree)
    L = 10 * v * mesh.dx
    outputs = {"u": fem.probe(u, POINTS)}
    return fem.PDEModel(a == L, u, dirichlet={"boundary": 0}, outputs=outputs, **options)


def create_coefficient(mesh: fem.Mesh) -> fem.Field:
    space = dolfinx.fem.functionspace(mesh, ("DG", 0))
    ix, iy = (8 * space.tabulate_dof_coordinates()[:, :2].T).astype(int)
    return fem.Field(space, "log_theta", sparse.eye_array(64, format="csr")[ix + 8 * iy])


def load_measurements() -> Array:
    """The noise-free data, from cubic elements on 256×256 squares. The solve is cached on disk."""
    with lock_cache_directory("benchmarks") as directory:  # One rank solves; the others read.
        path = directory / "aristoff-bangerth-1.npy"
        if not path.exists():
            temporary_path = path.with_suffix(".new.npy")
            np.save(
                temporary_path, build_model(create_mesh(256), degree=3, solver="direct")(TRUTH)[0]
            )
            temporary_path.replace(path)
        return np.load(path)
