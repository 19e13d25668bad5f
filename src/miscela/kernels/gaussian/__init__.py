"""Passes over a block of rows for Gaussian and Student-t components.

Rows in a NumPy array go to the compiled pass. Any other array stays on its device, where the plain
pass works on it. Parameters are NumPy arrays either way, and what is found stays with the rows.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from miscela.kernels.gaussian import fused, plain
from miscela.kernels.gaussian.shapes import Moments as Moments
from miscela.kernels.gaussian.shapes import Shapes as Shapes
from miscela.kernels.helpers import Function
from miscela.kernels.stand_ins import StandIn


def _either(anywhere: Function, compiled: Callable[..., Any], block_at: int) -> Function:
    on_host = StandIn(anywhere, compiled)

    def run(*arguments: Any) -> Any:
        is_on_host = isinstance(arguments[block_at].rows, np.ndarray)
        return (on_host if is_on_host else anywhere)(*arguments)

    return cast(Function, run)


expect = _either(plain.passes.expect, fused.expect, 2)
assign = _either(plain.passes.assign, fused.assign, 2)
log_densities = _either(plain.passes.log_densities, fused.log_densities, 1)
distances = _either(plain.passes.distances, fused.distances, 1)
moments = _either(plain.passes.moments, fused.moments, 1)
impute = _either(plain.passes.impute, fused.impute, 1)
