"""The one way in which miscela compiles a function."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import miscela.kernels.supported  # noqa: F401

# isort: split
import numba
from numba.core import codegen, config, event
from numba.core.compiler_lock import global_compiler_lock

from miscela.kernels.cache import Cache
from miscela.kernels.compiler import Compiler

Function = TypeVar("Function", bound=Callable[..., Any])

# NUMBA_CPU_NAME and NUMBA_CPU_FEATURES choose another processor than this one.
CPU_FEATURES: str = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
CHECK_BOUNDS = bool(config.BOUNDSCHECK)

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": Compiler,
}


def jit(function: Function) -> Function:
    """Compile on first use, without the GIL and with IEEE arithmetic, and keep the result."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # Without a cache, each process compiles for itself.
        dispatcher._cache = Cache(function)
    return cast(Function, dispatcher)


def inner(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Compile as a part of each `jit` function that calls it; see `helpers`."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS, **options)(function)


def is_saved(kernel: Any, signature: Any) -> bool:
    """Whether another process would find a `jit` function compiled for these argument types."""
    cache = kernel._cache
    return isinstance(cache, Cache) and cache.saved(signature, kernel.targetctx) is not None


@contextmanager
def on_compile(callback: Callable[[], object]) -> Iterator[None]:
    """Call back once, as soon as any thread starts to compile what the cache does not hold."""
    with event.install_listener("numba:compile", _FirstStart(callback)):
        yield


class _FirstStart(event.Listener):  # type: ignore[misc]
    def __init__(self, callback: Callable[[], object]) -> None:
        self._waiting = [callback]

    def on_start(self, _: object) -> None:
        if self._waiting:  # Numba compiles under a global lock.
            self._waiting.pop()()

    def on_end(self, _: object) -> None:
        """Numba requires this method."""


if hasattr(os, "register_at_fork"):
    # A child that was forked while another thread compiled would wait for that thread for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
