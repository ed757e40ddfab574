"""The error that approximate maps, meshes and density estimates cause in the update."""

from pde_dci.convergence.budget import error_budget
from pde_dci.convergence.sequences import over_elements, over_meshes, projected
from pde_dci.convergence.study import converge

__all__ = ["converge", "error_budget", "over_elements", "over_meshes", "projected"]
