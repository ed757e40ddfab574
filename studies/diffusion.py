"""The anisotropic-diffusion study: section 8.2 of Butler, Wildey and Zhang (2022).

400 finite-element solves give a polynomial chaos expansion, and its truncations give the
push-forward and updated densities. pushforward.png and updated.png are the paper's Figures 4 and 5.
"""

from pde_dci import benchmarks
from pde_dci.cli import convergence_study

# To study another problem, pass its pde_dci.Problem here.
convergence_study(benchmarks.diffusion, __doc__)
