from .analytic.borehole import borehole as borehole
from .analytic.chi_square import chi_square as chi_square
from .analytic.decay import decay as decay
from .analytic.ishigami import ishigami as ishigami
from .analytic.quintic import quintic as quintic
from .analytic.sobol_g import sobol_g as sobol_g
from .analytic.stuart_teckentrup import stuart_teckentrup as stuart_teckentrup
from .analytic.wing_weight import wing_weight as wing_weight
from .pde.aristoff_bangerth import aristoff_bangerth as aristoff_bangerth
from .pde.conductivity import conductivity as conductivity
from .pde.darcy import darcy as darcy
from .pde.diffusion import diffusion as diffusion

__all__: list[str]

def list_benchmarks() -> dict[str, str]: ...
