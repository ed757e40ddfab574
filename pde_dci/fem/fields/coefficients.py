"""Random fields as coefficients in forms, and their credible bands as Functions."""

from collections.abc import Callable
from typing import Any

import dolfinx
import numpy as np
import ufl
from numpy.typing import ArrayLike

from pde_dci._blocks import split_range
from pde_dci._types import Array
from pde_dci._validation import validate_rows
from pde_dci.fem.forms.symbols import Field
from pde_dci.fem.meshes.mesh import create_lagrange_space
from pde_dci.fields.series import Series

_VALUES_PER_BLOCK = 2**22


def random_field(series: Series, mesh: dolfinx.mesh.Mesh, name: str, degree: int = 1) -> Field:
    """Interpolate a Gaussian series as a coefficient for forms.

    Args:
        series: The random field.
        mesh: The mesh of the forms.
        name: The stem of the parameters' names.
        degree: The degree of the Lagrange elements; 0 gives one value per cell.

    Returns:
        A Field whose parameters are standard normal.

    Raises:
        ValueError: If `degree` is out of range, or `mesh` extends outside the series' domain.

    >>> from pde_dci import fem, fields
    >>> series = fields.karhunen_loeve(fields.matern(0.3), [(0, 1)], modes=5)
    >>> random_field(series, fem.unit_interval(10), "log_k").modes.shape
    (11, 5)
    """
    space = create_lagrange_space(mesh, degree, min_degree=0)
    points = space.tabulate_dof_coordinates()[:, : mesh.geometry.dim]
    return Field(space, name, series.modes(points))


def positive(field: Any, floor: float = 0) -> Any:
    """Apply the link Φ(F) = floor + (1 - floor) exp(F), for which Φ(0) = 1.

    Args:
        field: F, as a UFL expression or an array.
        floor: The lower bound of the result.

    Returns:
        Φ(F), of the same type as `field`.

    Raises:
        ValueError: Unless 0 <= floor < 1.

    >>> positive(np.array([-np.inf, 0]), floor=0.25).tolist()
    [0.25, 1.0]
    """
    if not 0 <= floor < 1:
        raise ValueError(f"floor must be at least 0 and below 1, not {floor}.")
    exp = ufl.exp if isinstance(field, ufl.core.expr.Expr) else np.exp
    return floor + (1 - floor) * exp(field)


def credible_band(
    field: Field, draws: ArrayLike, link: Callable[[Array], Array] = positive, level: float = 0.95
) -> dict[str, dolfinx.fem.Function]:
    """Compute a pointwise credible band of Φ(F).

    Args:
        field: The random field F.
        draws: (s, m) draws of the field's parameters, such as `Chains.pooled`.
        link: Φ, a monotone function of arrays.
        level: The posterior probability that Φ(F) is within the band at each node.

    Returns:
        The Functions "estimate", which is Φ(E[F]), "lower" and "upper", for `write_fields`.

    Raises:
        ValueError: Unless `draws` has m columns and several rows, and 0 < level < 1.

    >>> from pde_dci import fem
    >>> space = dolfinx.fem.functionspace(fem.unit_interval(1), ("DG", 0))
    >>> band = credible_band(Field(space, "F"), np.linspace(-1, 1, 201), level=0.5)
    >>> {name: np.log(f.x.array).round(9).item() + 0 for name, f in band.items()}
    {'estimate': 0.0, 'lower': -0.5, 'upper': 0.5}
    """
    rows = validate_rows(draws, f"The draws of {field.name}", field.modes.shape[1])
    if not (0 < level < 1 and len(rows) > 1):
        raise ValueError(f"A band needs several draws, and a level between 0 and 1, not {level}.")
    names = "estimate", "lower", "upper"
    band = {name: dolfinx.fem.Function(field.function_space, name=name) for name in names}
    estimate, lower, upper = (function.x.array for function in band.values())
    estimate[:] = link(field.modes @ rows.mean(axis=0))
    for block in split_range(len(estimate), 1 + _VALUES_PER_BLOCK // len(rows)):
        quantiles = np.quantile(
            field.modes[block] @ rows.T, [0.5 - level / 2, 0.5 + level / 2], axis=1
        )
        lower[block], upper[block] = np.sort(link(quantiles), axis=0)
    return band
