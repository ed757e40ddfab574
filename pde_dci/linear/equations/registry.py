"""The built-in equations, by the names that `pde-dci recover` accepts."""

from pde_dci.linear.equation import Equation
from pde_dci.linear.equations.darcy import Darcy
from pde_dci.linear.equations.direct import Direct
from pde_dci.linear.equations.heat import Heat
from pde_dci.linear.equations.schrodinger import Schrodinger
from pde_dci.linear.equations.volterra import Volterra

EQUATIONS: dict[str, type[Equation]] = {
    "darcy": Darcy,
    "direct": Direct,
    "heat": Heat,
    "schrodinger": Schrodinger,
    "volterra": Volterra,
}


def get_equation_class(name: str) -> type[Equation]:
    """The class registered as `name`, ignoring case."""
    if name.lower() not in EQUATIONS:
        raise ValueError(f"There is no equation {name!r}. Choose from {', '.join(EQUATIONS)}.")
    return EQUATIONS[name.lower()]
