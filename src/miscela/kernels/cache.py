"""Compiled code on disk, kept so that it cannot go stale.

Numba names the folders and serialises the code, but its own bookkeeping falls short in five ways:

- It watches only the file that defines a function, and serves old code after a helper changes.
- Processes that save different signatures at once can both claim one numbered file, and leave an
  index that points at the wrong code.
- A full disk or a damaged file raises an error, where compiling again would do.
- It reads no folder that it cannot write, such as one in a container's image.
- It loads the whole compiler, and SciPy's linear algebra, before it reads anything. That takes
  longer than a small fit.

So here each signature has a file of its own, named after all that its code depends on.
"""

import hashlib
import pickle
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, config, serialize
from numba.core.runtime import rtsys

from miscela.errors import InputError
from miscela.files import replacing

_IMPORT = re.compile(rb"^ *(?:from|import) miscela([\w.]*)(?: import (\([^)]*|.*))?", re.MULTILINE)
_PACKAGE = Path(__file__).parents[1]
_COMPILER = numba.__version__, llvmlite.__version__, np.__version__
_CHECKS_BOUNDS = bool(config.BOUNDSCHECK)

LOADS_ONLY = ContextVar("loads_only", default=False)
"""While it is set, a call that would have to compile raises `NotCached`."""


class NotCached(Exception):
    """The cache does not hold the code that a call needs."""


class _Locator(caching.InTreeCacheLocator):  # type: ignore[misc]
    def ensure_cache_path(self) -> None:
        """`Cache` finds its own folders, when it first needs them."""


class _Serialiser(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class Cache(caching.FunctionCache):  # type: ignore[misc]
    """Raises `RuntimeError` or `OSError` if the function has no source file."""

    _impl_class = _Serialiser

    def __init__(self, function: Callable[..., Any]) -> None:
        if function.__closure__:
            raise TypeError("A closure cannot be cached: its name does not say what it holds.")
        super().__init__(function)
        source = Path(function.__code__.co_filename)
        self.function = function
        self._stem = f"{source.stem}.{function.__name__}"
        self._fingerprint = fingerprint(source)

    def load_overload(self, signature: Any, context: Any) -> Any:
        if not (payload := self.saved(signature, context)):
            if LOADS_ONLY.get():
                raise NotCached
            return None
        rtsys.initialize(context)
        return self._impl.rebuild(context, pickle.loads(payload))

    def saved(self, signature: Any, context: Any) -> bytes | None:
        """The code for this signature, from the first folder that has it whole."""
        name = self._file_name(signature, context.codegen())
        for folder in self._folders:
            with suppress(OSError):
                checksum, _, payload = (folder / name).read_bytes().partition(b"\n")
                if checksum.decode("latin-1") == _hash(payload):
                    return payload
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        path = self._folders[-1] / self._file_name(signature, compiled.codegen)
        payload = serialize.dumps(self._impl.reduce(compiled))
        with suppress(OSError, InputError):
            for other in path.parent.glob(f"{self._stem}-*.nbc"):
                if self._fingerprint not in other.name:
                    other.unlink(missing_ok=True)
            with replacing(path) as draft:
                draft.write_bytes(_hash(payload).encode() + b"\n" + payload)

    @cached_property
    def _folders(self) -> list[Path]:
        """Numba's, in its order, as far as the first that can be written."""
        named = [caching.UserProvidedCacheLocator] if config.CACHE_DIR else []
        folders = []
        for kind in *named, caching.InTreeCacheLocator, caching.UserWideCacheLocator:
            locator = kind(self.function, self.function.__code__.co_filename)
            folders.append(Path(locator.get_cache_path()))
            with suppress(OSError):
                locator.ensure_cache_path()
                break
        return folders

    def _file_name(self, signature: Any, codegen: Any) -> str:
        # The base names the version of Python, and the tuple names the processor.
        target = self._impl.filename_base, codegen.magic_tuple(), _COMPILER, _CHECKS_BOUNDS
        variant = _hash(repr((signature, target)).encode())
        return f"{self._stem}-{self._fingerprint}-{variant}.nbc"


@cache
def fingerprint(file: Path) -> str:
    """A hash of a file and of all that it imports from miscela, at any remove."""
    files, seen, hashes = [file], {file}, []
    for path in files:
        own, imported = _read(path)
        hashes.append(own)
        files.extend(sorted(imported - seen))
        seen |= imported
    return _hash("".join(hashes).encode())


@cache
def _read(file: Path) -> tuple[str, set[Path]]:
    source = file.read_bytes()
    return _hash(source), {path for path in _candidates(source) if path.is_file()}


def _candidates(source: bytes) -> Iterator[Path]:
    """Every file that an import might mean, since `from a import b` may name a module b."""
    for module, names in _IMPORT.findall(source):
        stem = _PACKAGE.joinpath(*module.decode().split("."))
        members = re.findall(r"\w+", names.decode()) if stem.is_dir() else []
        for path in stem, *(stem / member for member in members):
            yield path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
