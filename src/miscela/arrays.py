"""Names for the kinds of array that the engine passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
# Rows, and what is computed for each row: NumPy, SciPy CSR, Dask or any array-API array.
Array: TypeAlias = Any
