"""The one way in which miscela compiles a function, and a cache that cannot go stale.

Numba watches only the file in which a function is defined, so it would serve old code after a
change to a helper in another file. It also names cache files after the function, so we add to the
name a fingerprint of everything that the code could depend on.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import codegen, config, event

Function = TypeVar("Function", bound=Callable[..., Any])

# NUMBA_CPU_NAME and NUMBA_CPU_FEATURES choose another processor than this one.
CPU_FEATURES: str = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
CHECK_BOUNDS = bool(config.BOUNDSCHECK)

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_IMPORT = re.compile(rb"^(?:from|import) miscela\.([\w.]+)", re.MULTILINE)
_PACKAGE = Path(__file__).parents[1]


def jit(function: Function) -> Function:
    """Compile on first use, without the GIL and with IEEE arithmetic, and keep the result."""
    function.__qualname__ += "_" + _fingerprint(Path(function.__code__.co_filename))
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No folder is writable.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def helper(function: Function) -> Function:
    """Compile a part of a `jit` function, which can neither allocate nor be called from Python.

    It counts no references to arrays, and so is quicker both to compile and to call.
    """
    return cast(Function, numba.njit(_nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function))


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


@cache
def _fingerprint(file: Path) -> str:
    """A hash of the compiler's settings, the file, and all that it imports from miscela."""
    digest = hashlib.sha256(f"{CPU_FEATURES} {CHECK_BOUNDS} {config.OPT!r}".encode())
    files = [file]
    for path in files:
        source = path.read_bytes()
        digest.update(source)
        for name in _IMPORT.findall(source):
            stem = _PACKAGE.joinpath(*name.decode().split("."))
            imported = sorted(stem.glob("*.py")) if stem.is_dir() else [stem.with_suffix(".py")]
            files.extend(new for new in imported if new not in files)
    return digest.hexdigest()[:12]
