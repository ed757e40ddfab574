"""Problems with known answers. Each loads on first use, so only those in `pde/` need DOLFINx."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def list_benchmarks() -> dict[str, str]:
    """Return the one-line description of each benchmark, by name, without importing any."""
    return {
        "aristoff_bangerth": "Posterior of a membrane's 64 conductivities, from 169 deflections.",
        "borehole": "Water flow through a borehole: eight parameters of very different scales.",
        "chi_square": "Squared norms of normal vectors, with a χ² push-forward in any dimension.",
        "conductivity": "Posterior of a conductivity on a disc, from noisy point values.",
        "darcy": "Darcy flow through a log-normal permeability with 100 Karhunen–Loève modes.",
        "decay": "Exponential decay at an uncertain rate, by stochastic Galerkin.",
        "diffusion": "Anisotropic diffusion with a manufactured solution.",
        "ishigami": "The Ishigami function: three parameters, one acting only by interaction.",
        "quintic": "Q = λ⁵, whose push-forward density is singular, with piecewise-linear maps.",
        "sobol_g": "Sobol's g-function: a kink in every parameter, and known sensitivities.",
        "stuart_teckentrup": "Posterior of the bounded modes of a one-dimensional permeability.",
        "wing_weight": "The weight of a light aircraft's wing: ten parameters, five influential.",
    }
