"""Type aliases for the DOLFINx and UFL objects that the subpackages share."""

from collections.abc import Sequence

import dolfinx
import numpy as np
import ufl
from numpy.typing import NDArray
from scipy import sparse

from pde_dci._types import Array

type Int32Array = NDArray[np.int32]  # DOLFINx's indices of cells, facets and degrees of freedom.
type Matrix = Array | sparse.sparray
type Unknown = dolfinx.fem.Function | ufl.Argument
type PrescribedValue = float | Array | ufl.core.expr.Expr | Sequence[PrescribedValue] | None
type Symbol = dolfinx.fem.Constant | dolfinx.fem.Function | ufl.Argument
