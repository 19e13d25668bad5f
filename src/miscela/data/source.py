"""What the EM loop needs from data: a sum over blocks, in a fixed order."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Any, Generic, TypeVar

import numpy as np

from miscela.data.threads import add_up, count_threads
from miscela.errors import InputError
from miscela.trees import Tree, leaves, map_leaves

Piece = TypeVar("Piece")

DEVICE_LIBRARIES = ("array_api_strict", "cupy", "torch")

FEWEST_VALUES = 2**16  # below this, handing a block to a thread costs as much as its work
_MOST_VALUES = 2**20
_MOST_ROWS = 2**16  # bounds a block's rows-by-components temporaries
_BLOCKS_WANTED = 32
_ROW_MULTIPLE = 512  # whole strips for every register width


class Source(ABC, Generic[Piece]):
    """Data that can be passed over any number of times."""

    @abstractmethod
    def sum(self, function: Callable[[Piece], Tree]) -> Tree:
        """Add up `function(block)`, in an order that does not depend on threads or workers."""

    @property
    @abstractmethod
    def total_weight(self) -> float:
        """The number of observations, for tolerances that are stated for each one."""

    @property
    def row_weight(self) -> float:
        """What one observation weighs. Weights above 1 are counts; those below set a scale."""
        return 1.0

    @property
    def is_single(self) -> bool:
        """Whether blocks are in single precision, so that sums over them are coarse."""
        return False


def block_bounds(n_rows: int, row_size: int, fewest_rows: int = 1) -> list[slice]:
    """Cut rows into blocks by their shape alone, so that sums repeat on any machine."""
    values = min(max(n_rows * row_size // _BLOCKS_WANTED, FEWEST_VALUES), _MOST_VALUES)
    rows = max(min(values // max(row_size, 1), _MOST_ROWS), fewest_rows)
    return in_steps(n_rows, math.ceil(rows / _ROW_MULTIPLE) * _ROW_MULTIPLE)


def in_steps(count: int, step: int) -> list[slice]:
    """Consecutive slices of `step` that cover `count`."""
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


class Items(Source[Any]):
    """Blocks that a user's own model receives as they are."""

    def __init__(self, items: Sequence[Any], n_observations: int, n_jobs: int | None) -> None:
        if not items:
            raise InputError("The data is empty.")
        self._items = items
        self._n_observations = n_observations
        self._threads = count_threads(n_jobs)

    def sum(self, function: Callable[[Any], Tree]) -> Tree:
        return add_up(function, self._items, self._threads)

    @property
    def total_weight(self) -> float:
        return self._n_observations

    @property
    def is_single(self) -> bool:
        return any(getattr(leaf, "dtype", None) == np.float32 for leaf in leaves(self._items[0]))


def check_repeatable(data: Any) -> None:
    if isinstance(data, Iterator):
        raise InputError(
            "An iterator can be read only once, and a fit makes many passes. Give a list or an "
            "array, stream a file with miscela.stream(path), or feed the batches to partial_fit."
        )


def library_of(data: Any) -> str:
    """Which package an array comes from, found without importing any."""
    packages = [kind.__module__.partition(".")[0] for kind in type(data).__mro__]
    return next((name for name in packages if name in ("dask", *DEVICE_LIBRARIES)), packages[0])


def in_blocks(data: Any, n_jobs: int | None) -> Items:
    """A list's items, or some rows each of an array or a data frame, or of each in a tuple."""
    if isinstance(data, list):
        return Items(data, len(data), n_jobs)
    members = [_sliceable(each) for each in members_of(data)]
    lengths = [member.shape[0] for member in members]
    if len({*lengths}) > 1:
        raise InputError(
            f"The arrays of a tuple are cut into blocks together, but their lengths are {lengths}. "
            "Make them equally long, or give a list of blocks."
        )
    bounds = block_bounds(lengths[0], sum(math.prod(each.shape[1:]) for each in members))
    whole = getattr(data, "_make", tuple)(members) if members_of(data) is data else members[0]
    return Items([take_rows(whole, bound) for bound in bounds], lengths[0], n_jobs)


def members_of(data: Any) -> Sequence[Any]:
    is_tuple = isinstance(data, tuple) and any(hasattr(each, "shape") for each in data)
    return data if is_tuple else [data]


def take_rows(block: Any, bound: slice) -> Any:
    """Some rows of an array or a data frame, or of each in a tuple."""
    return map_leaves(lambda rows: _slice(rows, bound), block)


def _sliceable(data: Any) -> Any:
    if isinstance(data, Mapping | Set):
        raise InputError(f"The data is a {type(data).__name__}. Give a tuple of arrays, or a list.")
    return data if len(getattr(data, "shape", ())) else np.atleast_1d(data)


def _slice(rows: Any, bound: slice) -> Any:
    if library_of(rows) in DEVICE_LIBRARIES:
        return rows[bound, ...]
    return getattr(rows, "iloc", rows)[bound]
