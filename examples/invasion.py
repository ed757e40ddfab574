"""How fast does a species spread and breed, given how much of a habitat it has filled?

pde-dci converge examples/invasion.py:problem --out results
"""

from scipy import stats
from ufl import dot, exp, grad

import pde_dci as dci
from pde_dci import fem


def build_model(factor=1.0, degree=2):
    """The model on a mesh whose size, and time step, are divided by `factor`."""
    mesh = fem.unit_interval(round(30 * factor))
    u, v = mesh.functions(degree)
    spread, growth = fem.parameters(mesh, "spread", "growth")
    colony = exp(-((mesh.x[0] / 0.15) ** 2))
    time = fem.Time(u, end=1.0, steps=round(20 * factor), initial=colony)

    # ∂u/∂t = D Δu + r u (1 - u), with no flux through the ends, by the midpoint rule
    rate, midpoint = (u - time.previous) / time.dt, (u + time.previous) / 2
    F = (rate - growth * midpoint * (1 - midpoint)) * v * mesh.dx
    F += spread * dot(grad(midpoint), grad(v)) * mesh.dx
    return fem.PDEModel(F == 0, u, time=time, outputs={"filled": fem.average(u)})


initial = dci.Independent(spread=stats.uniform(0.01, 0.03), growth=stats.uniform(2, 3))
problem = dci.Problem(build_model(), initial, observed=stats.norm(0.45, 0.03), refine=build_model)
