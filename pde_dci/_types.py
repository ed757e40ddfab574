"""Type aliases that the whole package shares."""

from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Indices = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]
type Seed = int | np.random.Generator | None
type FilePath = str | PathLike[str]
