"""Watches the whole suite for calls of kernels that `warm_up` would not have compiled."""

import math
import traceback
from contextlib import contextmanager
from pathlib import Path

import numba
import pytest
from numba import types

import miscela
from miscela.kernels import compiler, stand_ins
from miscela.kernels.cache import Cache
from miscela.warmup.signatures import signatures

NUMBA, PACKAGE = Path(numba.__file__).parent, Path(miscela.__file__).parent


@contextmanager
def standing_in():
    """Every stand-in takes its kernel's place, however large the work or warm the cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stand_ins.account, "seconds", -math.inf)
        patch.setattr(stand_ins, "_LARGE", math.inf)
        patch.setattr(stand_ins.StandIn, "is_uncached", property(lambda _: True), raising=False)
        yield


def is_from_the_package():
    """Whether the caller is its Python code, and neither a test nor another kernel."""
    files = (Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(None))
    caller = next(
        file for file in files if file != Path(__file__) and not file.is_relative_to(NUMBA)
    )
    return caller.is_relative_to(PACKAGE) and caller != Path(compiler.__file__)


def spelt(kind):
    """As warmup/signatures.py would write it."""
    if isinstance(kind, types.Array) and kind.layout == "C":
        text = f"array({kind.dtype}, {kind.ndim})"
        return text if kind.mutable else f"const({text})"
    if isinstance(kind, types.BaseNamedTuple):
        return f"{kind.instance_class.__name__}._make([{', '.join(map(spelt, kind))}])"
    if isinstance(kind, types.BaseTuple):
        return f"({', '.join(map(spelt, kind))},)"
    return "boolean" if kind == types.boolean else str(kind)


@pytest.fixture(scope="session")
def unlisted_calls():
    listed, found, load = set(signatures()), [], Cache.load_overload

    def watch(cache, arguments, context):
        name = f"{cache.function.__module__}:{cache.function.__name__}"
        if (name, arguments) not in listed and is_from_the_package():
            words = [f'"{name.removeprefix("miscela.")}"', *map(spelt, arguments)]
            found.append(f"({', '.join(words)}),")
        return load(cache, arguments, context)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cache, "load_overload", watch)
        yield found


@pytest.fixture(autouse=True)
def warm_up_keeps_up(unlisted_calls):
    yield
    entries = "\n".join(unlisted_calls)
    unlisted_calls.clear()
    if entries:
        pytest.fail(f"Add to miscela/warmup/signatures.py:\n{entries}", pytrace=False)
