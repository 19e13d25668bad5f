"""What the plain passes need in order to work on any array-API array, where it lies.

A GPU works through a queue while Python runs ahead, and stands idle whenever the host has to wait
for a value. So a pass sends each parameter once, never branches on what the device has found, and
leaves its sums there to be fetched together.
"""

import math
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from miscela.arrays import Array
from miscela.errors import InputError
from miscela.kernels.mixing import Block
from miscela.trees import Tree, leaves, map_leaves, with_leaves

_TILE_VALUES = 2**21  # outside a workspace
_ARRAYS_IN_MEMORY = 32  # a tile has up to eight arrays at once, which then take a quarter
_FEWEST_VALUES = 2**10


class _WrongGuess(Exception):
    """Something that `rarely` took to be false was true."""


@dataclass
class _Pass:
    n_values: int
    may_guess: bool
    met_rarity: bool = False
    guesses: list[Array] = field(default_factory=list)
    sent: dict[tuple[Any, ...], Array] = field(default_factory=dict)


_PASS: ContextVar[_Pass | None] = ContextVar("pass", default=None)


class Workspace:
    """The memory that a device has beside some rows, in which passes over them run."""

    def __init__(self, n_bytes: int) -> None:
        self.n_values = max(n_bytes // (8 * _ARRAYS_IN_MEMORY), _FEWEST_VALUES)
        """The most that one working array may hold."""
        self._may_guess = True

    def run(self, work: Callable[[], Tree]) -> Tree:
        """Make one pass. It starts again after a wrong guess, or if the memory runs out."""
        while True:
            state = _Pass(self.n_values, self._may_guess)
            token = _PASS.set(state)
            try:
                result = work()
                fetch(())  # checks any guesses that are left
            except _WrongGuess:
                self._may_guess = False
            except _memory_errors():
                if self.n_values <= _FEWEST_VALUES:
                    raise
                self.n_values //= 2
            else:
                self._may_guess = not state.met_rarity
                return result
            finally:
                _PASS.reset(token)


def memory_of(array: Array) -> int:
    """The bytes that its device has in all. Unlike those that are free, they repeat."""
    device = array.device
    if hasattr(device, "mem_info"):  # CuPy
        return int(device.mem_info[1])
    if getattr(device, "type", None) in ("cuda", "xpu"):  # PyTorch
        backend = getattr(sys.modules["torch"], device.type)
        return int(backend.get_device_properties(device).total_memory)
    import psutil

    return int(psutil.virtual_memory().total)


def namespace(array: Array) -> Any:
    if isinstance(array, np.ndarray | np.generic):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def is_on_device(value: Any) -> bool:
    return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)


def to_device(values: Array, like: Array) -> Array:
    """A NumPy array, as float64 on the device of another array. It is not to be changed.

    Within a pass the same values are sent only once, however many tiles ask for them.
    """
    values, state = np.array(values, np.float64, order="C"), _PASS.get()
    if state is None or not is_on_device(like):
        return _send(values, like)
    key = values.shape, values.tobytes()
    if key not in state.sent:
        state.sent[key] = _send(values, like)
    return state.sent[key]


def beside(parameters: Tree, rows: Array) -> Tree:
    """A tree of NumPy arrays, sent to the rows' device if they are on one."""
    return (
        map_leaves(partial(to_device, like=rows), parameters) if is_on_device(rows) else parameters
    )


def to_host(array: Array) -> Array:
    if isinstance(array, np.ndarray):
        return array
    # PyTorch and CuPy by their own means: only their latest releases export to another device.
    if hasattr(array, "cpu"):
        check_readable(array)
        array = array.detach().cpu()
        return (array.float() if "bfloat" in str(array.dtype) else array).numpy()  # NumPy has none.
    return array.get() if hasattr(array, "get") else np.from_dlpack(array, device="cpu").copy()


def fetch(sums: Tree) -> Tree:
    """With the leaves that are on a device as float64 on the host, after a single transfer."""
    state, found = _PASS.get(), leaves(sums)
    remote = [at for at, leaf in enumerate(found) if is_on_device(leaf)]
    arrays = [found[at] for at in remote] + (state.guesses if state else [])
    if not arrays:
        return sums
    xp, start = namespace(arrays[0]), 0
    flat = [xp.reshape(xp.astype(each, xp.float64, copy=False), (-1,)) for each in arrays]
    packed = to_host(xp.concat(flat))
    for at in remote:
        shape = tuple(found[at].shape)
        found[at] = packed[start : (start := start + math.prod(shape))].reshape(shape)[()]
    if packed[start:].any():
        raise _WrongGuess
    if state:
        state.guesses.clear()
    return with_leaves(sums, found)


def rarely(conditions: Array) -> bool:
    """Whether any of these is true, for a branch that is seldom taken.

    Rather than wait for the answer, a pass on a device guesses "no" and checks when its sums come
    back. If it was wrong it starts again, and waits for such answers until a pass has no "yes".
    """
    state, answer = _PASS.get(), namespace(conditions).any(conditions)
    if state is None or not is_on_device(answer):
        return bool(answer)
    if state.may_guess:
        state.guesses.append(answer)
        return False
    is_true = bool(answer)
    state.met_rarity |= is_true
    return is_true


def in_c_order(array: Array) -> Array:
    if isinstance(array, np.ndarray):
        return np.ascontiguousarray(array)
    xp = namespace(array)
    return xp.reshape(xp.reshape(array, (-1,)), array.shape)


def take_columns(rows: Array, positions: Any) -> Array:
    if isinstance(rows, np.ndarray):
        return rows.take(positions, axis=1)
    xp = namespace(rows)
    return xp.take(rows, xp.astype(to_device(positions, rows), xp.int64), axis=1)


def refuse_on_device(block: Block, what: str) -> None:
    if is_on_device(block.rows):
        raise InputError(
            f"{what} are not supported in arrays on a device, such as a GPU. Pass a NumPy array."
        )


def check_readable(tensor: Array) -> None:
    if tensor.is_meta or tensor.is_sparse:
        raise InputError("A meta or sparse tensor has no dense values to read. Give a dense one.")


def tiles(block: Block, values_per_row: int) -> Iterator[tuple[slice, Block]]:
    """At least one part of the block, each as large as the working memory allows."""
    n_values = state.n_values if (state := _PASS.get()) else _TILE_VALUES
    return cut(block, max(1, n_values // values_per_row))


def cut(block: Block, step: int) -> Iterator[tuple[slice, Block]]:
    """At least one part of the block, each of so many rows or of those that are left."""
    n_rows = block.rows.shape[0]
    for start in range(0, max(n_rows, 1), step):
        at = slice(start, min(start + step, n_rows))
        weights, labels = (None if part is None else part[at] for part in block[1:3])
        yield at, Block(block.rows[at, :], weights, labels, block.has_missing)


def _send(values: Array, like: Array) -> Array:
    xp = namespace(like)
    if hasattr(like, "cpu"):  # By default, PyTorch waits for the device after each copy to it.
        return xp.asarray(values, device="cpu").to(like.device, non_blocking=True)
    return xp.asarray(values, device=like.device)


def _memory_errors() -> tuple[type[Exception], ...]:
    """CuPy's is a `MemoryError`, but PyTorch's is not."""
    torch = sys.modules.get("torch")
    return (MemoryError, torch.cuda.OutOfMemoryError) if torch else (MemoryError,)
