"""Answers in NumPy, for as long as compiling would cost more than it saves.

A small fit takes a second or two in NumPy, and compiling for it takes twenty. So a kernel with a
stand-in is used only if it is in the cache, until the process meets a large array or has spent as
long in stand-ins as compiling takes. From then on it compiles whatever it needs. That wastes at
most the time of one compilation, however much work is still to come.
"""

import math
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from miscela.kernels.cache import LOADS_ONLY, NotCached
from miscela.kernels.helpers import Function
from miscela.trees import leaves

_COMPILING_SECONDS = 15.0
_LARGE = 2**14  # values in one array
_IS_STANDING_IN = ContextVar("is_standing_in", default=False)


@dataclass
class Account:
    seconds: float = 0.0
    """The processor time that stand-ins have taken."""

    def compile_from_now_on(self) -> None:
        self.seconds = math.inf

    @property
    def is_worth_compiling(self) -> bool:
        return self.seconds > _COMPILING_SECONDS


account = Account()
"""Of this process."""


class StandIn:
    """Calls a kernel, or a function that calls kernels, or else a plain function in its place.

    The two take the same arguments, and give the same results but for rounding.
    """

    def __init__(self, plain: Callable[..., Any], compiled: Callable[..., Any]) -> None:
        self.plain, self.compiled = plain, compiled
        self.silent = np.errstate(all="ignore")(plain)  # as compiled code is
        self.is_uncached = False

    def __getattr__(self, name: str) -> Any:
        """To Numba it is the kernel, so that other kernels can call it."""
        return getattr(vars(self)["compiled"], name)

    def __call__(self, *arguments: Any) -> Any:
        if _IS_STANDING_IN.get():
            return self.plain(*arguments)
        if account.is_worth_compiling:
            return self.compiled(*arguments)
        if not self.is_uncached:
            try:
                return _with(LOADS_ONLY, self.compiled, arguments)
            except NotCached:
                self.is_uncached = True
        if any(getattr(leaf, "size", 0) > _LARGE for leaf in leaves(arguments)):
            account.compile_from_now_on()
            return self.compiled(*arguments)
        start = time.thread_time()
        result = _with(_IS_STANDING_IN, self.silent, arguments)
        account.seconds += time.thread_time() - start
        return result


def _with(flag: ContextVar[bool], function: Callable[..., Any], arguments: Any) -> Any:
    token = flag.set(True)
    try:
        return function(*arguments)
    finally:
        flag.reset(token)


def stand_in(plain: Callable[..., Any]) -> Callable[[Function], Function]:
    """Decorate compiled code with the function that stands in for it."""
    return cast("Callable[[Function], Function]", partial(StandIn, plain))


def interpreted(kernel: Function) -> Function:
    """Let a `jit` function's own Python stand in for it, where its loops are short.

    It should call NumPy's `log` and the like wherever those of `math` could raise an error.
    """
    return stand_in(cast(Any, kernel).py_func)(kernel)


def in_python(function: Function) -> Function:
    """The stand-in itself, for work that suits it better than the kernel."""
    return cast(Function, cast(StandIn, function).silent)
