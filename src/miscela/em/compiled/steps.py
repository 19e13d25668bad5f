"""What the compiled loop needs from a model: one function that does each of its steps.

`steps(task, data, state, other, out)` works on states: flat vectors that hold parameters, then the
statistics found at them, then the log-likelihood. It returns a number.
"""

from typing import Final

from numba import types

from miscela.arrays import Floats, Integers
from miscela.kernels.indirect import INDICES, MATRIX, VECTOR, caller
from miscela.kernels.mixing import fixed as fixed

EXPECT: Final = 0
"""Fill in the statistics and log-likelihood of `state`, and return the objective."""
MAXIMIZE: Final = 1
"""Write to `out` the parameters that follow `state`. Returns `SOUND`, or a code for the fault."""
MOVEMENT: Final = 2
"""Write to `out` the step from `state` to `other`, in the Fisher metric."""
NARROWNESS: Final = 3
"""Return what a family's method of this name does."""
START: Final = 4
"""Write to `out` the parameters for the (n, k) memberships in `other`. Returns as MAXIMIZE does."""
SOUND: Final = -1

Fixed = tuple[Floats, Floats, Integers]
"""Rows, and their weights and labels or else empty arrays, all read-only."""
Data = tuple[Floats, Floats, Integers, Integers, Floats]
"""Those, and the model's own integers and numbers."""

_FIXED = [each.copy(readonly=True) for each in (MATRIX, VECTOR, INDICES)]
SIGNATURE = types.float64(
    types.int64, types.Tuple([*_FIXED, INDICES, VECTOR]), VECTOR, VECTOR, VECTOR
)
call = caller(SIGNATURE)
