"""The one way in which miscela compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(function: Function) -> Function:
    """Compile on first use, without the GIL and with IEEE arithmetic."""
    return cast(Function, numba.njit(nogil=True, error_model="numpy", cache=True)(function))
