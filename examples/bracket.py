"""How stiff are the two metals of a bracket, given how far a batch of them sags under load?

pde-dci converge examples/bracket.py:problem --out results
"""

from pathlib import Path

import numpy as np
from scipy import stats
from ufl import div, grad, inner, sym

import pde_dci as dci
from pde_dci import fem

GIGAPASCAL, MILLIMETRE = 1e9, 1e-3
POISSON = 0.3
TRACTION = 2e6  # Pascals, downwards, around the bolt hole.

mesh = fem.read_mesh(Path(__file__).with_name("bracket.msh"))
u, v = mesh.functions(degree=2, shape=(2,))
post, arm = fem.parameters(mesh, "post", "arm")


def build_stiffness(modulus):
    """σ(u) : ε(v) in plane stress, for Young's modulus in gigapascals."""
    strains = inner(sym(grad(u)), sym(grad(v))) + POISSON / (1 - POISSON) * div(u) * div(v)
    return modulus * GIGAPASCAL / (1 + POISSON) * strains


# -∇·σ(u) = 0, with the foot clamped and a load on the hole
a = build_stiffness(post) * mesh.dx("post") + build_stiffness(arm) * mesh.dx("arm")
L = -TRACTION * v[1] * mesh.ds("hole")
sag = fem.average(-u[1] / MILLIMETRE, "hole")
model = fem.PDEModel(a == L, u, dirichlet={"foot": (0, 0)}, outputs={"sag": sag})

initial = dci.Independent(post=stats.lognorm(0.1, scale=200), arm=stats.lognorm(0.15, scale=70))
problem = dci.Problem(model, initial, observed=stats.norm(0.26, 0.008))

if __name__ == "__main__":
    runs = dci.run(model, initial, samples=10_000, rng=0)
    moduli = np.average(runs.parameters, axis=0, weights=dci.update(runs, problem.observed).weights)
    print(f"Updated means: post {moduli[0]:.0f} GPa, arm {moduli[1]:.0f} GPa")
