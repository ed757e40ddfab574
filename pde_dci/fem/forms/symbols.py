"""The symbols in a form that take their values from a row of parameters."""

from collections.abc import Iterable, Mapping
from typing import Any

import dolfinx
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pde_dci._types import Array
from pde_dci._validation import validate_names, validate_rows
from pde_dci.fem._types import Matrix, Symbol
from pde_dci.fem.forms.values import SymbolValues


class Constant(dolfinx.fem.Constant):
    """A Constant that sorts in order of creation.

    UFL orders operands by their repr, in which 10 precedes 9, so an identical form created later
    would sometimes miss the compilation cache.
    """

    def __repr__(self) -> str:
        return f"Constant({self.count():012})"


class Parameter(Constant):
    """A named scalar in a form, which takes one column of the parameters.

    Args:
        mesh: The mesh of the forms that use it.
        name: The name of its column.
    """

    def __init__(self, mesh: dolfinx.mesh.Mesh, name: str) -> None:
        super().__init__(mesh, 0.0)
        self.name = name


def parameters(mesh: dolfinx.mesh.Mesh, *names: str) -> tuple[Parameter, ...]:
    """Return one `Parameter` on `mesh` for each of `names`.

    >>> from pde_dci import fem
    >>> conductivity, power = parameters(fem.unit_interval(4), "conductivity", "power")
    >>> power.name
    'power'
    """
    return tuple(Parameter(mesh, name) for name in names)


class Field(dolfinx.fem.Function):
    """A function in a form whose degrees of freedom are `modes @ parameters`.

    Args:
        space: Its function space.
        name: The stem of its parameters' names, which are numbered from 1.
        modes: (dofs, m), dense or sparse, with a row for each of this rank's degrees of
            freedom, ghosts included. By default each degree of freedom is a parameter.

    Raises:
        ValueError: If `modes` is not finite, has the wrong row count, or is omitted on a mesh
            that several ranks share.

    >>> from pde_dci import fem
    >>> space = dolfinx.fem.functionspace(fem.unit_interval(4), ("DG", 0))
    >>> Field(space, "log_k", modes=np.ones((4, 2))).modes.shape
    (4, 2)
    """

    def __init__(
        self, space: dolfinx.fem.FunctionSpace, name: str, modes: ArrayLike | None = None
    ) -> None:
        super().__init__(space, name=name)
        dof_count = len(self.x.array)
        if modes is None and space.mesh.comm.size > 1:
            raise ValueError(f"On a shared mesh the field {name!r} needs its modes.")
        self.modes: Any  # Dense or sparse.
        if modes is None or sparse.issparse(modes):
            self.modes = sparse.csr_array(sparse.eye_array(dof_count) if modes is None else modes)
        else:
            self.modes = validate_rows(modes, "modes").copy()
        if self.modes.shape[0] != dof_count:
            raise ValueError(
                f"The modes of {name!r} need {dof_count} rows, one per degree of freedom, but have "
                f"shape {self.modes.shape}."
            )


type ParameterSymbols = (
    Parameter | Field | Iterable[Parameter | Field] | Mapping[str, dolfinx.fem.Constant | Field]
)


class ParameterLayout:
    """The mapping from columns of the parameters to symbols.

    Attributes:
        names: The name of each column.
        slices: Symbol → its columns.
    """

    def __init__(self, symbols: ParameterSymbols) -> None:
        if isinstance(symbols, Parameter | Field):
            symbols = [symbols]
        if isinstance(symbols, Mapping):
            pairs = list(symbols.items())
        else:
            pairs = [(s.name if isinstance(s, Parameter | Field) else None, s) for s in symbols]
        names: list[str] = []
        self.slices: dict[Symbol, slice] = {}
        for name, symbol in pairs:
            if name is None or not isinstance(symbol, dolfinx.fem.Constant | Field):
                raise ValueError(
                    "parameters must come from fem.parameters or fem.Field, or be a dict from "
                    f'names to DOLFINx Constants, such as {{"k": k}}. Found an unnamed '
                    f"{type(symbol).__name__}."
                )
            if symbol in self.slices:
                raise ValueError(
                    f"{name!r} is listed twice. Parameters need different names and symbols."
                )
            column_count = symbol.modes.shape[1] if isinstance(symbol, Field) else symbol.value.size
            self.slices[symbol] = slice(len(names), len(names) + column_count)
            names += validate_names(None, column_count, name)
        if not names:
            raise ValueError(
                "A model needs at least one parameter. Make some with fem.parameters, or name "
                'DOLFINx Constants, as in parameters={"k": k}.'
            )
        self.names = validate_names(names, len(names), "")
        self._transposed_modes: dict[Symbol, Matrix] = {
            s: s.modes.T for s in self.slices if isinstance(s, Field)
        }

    def split_rows(self, rows: Array) -> SymbolValues:
        """Return each symbol's values for (n, d) parameters."""
        return {
            symbol: symbol.modes @ rows.T[columns] if isinstance(symbol, Field) else rows.T[columns]
            for symbol, columns in self.slices.items()
        }

    def apply_chain_rule(self, terms: Iterable[SymbolValues], output_count: int) -> Array:
        """Sum (size, output_count) derivatives by symbols into (output_count, d) ones."""
        total = np.zeros((len(self.names), output_count))
        for derivatives in terms:
            for symbol in self.slices.keys() & derivatives.keys():
                modes, derivative = self._transposed_modes.get(symbol), derivatives[symbol]
                total[self.slices[symbol]] += derivative if modes is None else modes @ derivative
        return total.T

    def format_row(self, row: Array) -> str:
        """Format one row of parameters for a message."""
        assignments = [
            f"{name} = {float(x)!r}" for name, x in zip(self.names[:12], row, strict=False)
        ]
        return ", ".join(assignments) + (", …" if len(row) > len(assignments) else "")
