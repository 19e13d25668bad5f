"""What the EM loop needs from data: a sum over blocks, in a fixed order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Generic, TypeVar

import numpy as np

from miscela.data.threads import count_threads, in_order
from miscela.errors import InputError
from miscela.trees import Tree, add

Piece = TypeVar("Piece")

_FEWEST_VALUES = 2**16  # below this, handing a block to a thread costs as much as its work
_MOST_VALUES = 2**20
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
    def mean_weight(self) -> float:
        return 1.0


def block_bounds(n_rows: int, row_size: int) -> list[slice]:
    """Cut rows into blocks by their shape alone, so that sums repeat on any machine."""
    values = min(max(n_rows * row_size // _BLOCKS_WANTED, _FEWEST_VALUES), _MOST_VALUES)
    step = -(-values // (max(row_size, 1) * _ROW_MULTIPLE)) * _ROW_MULTIPLE
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


class Items(Source[Any]):
    """Blocks that a user's own model receives as they are."""

    def __init__(self, items: Sequence[Any], n_observations: int, n_jobs: int | None) -> None:
        if not items:
            raise InputError("The data is empty.")
        self._items = items
        self._n_observations = n_observations
        self._threads = min(count_threads(n_jobs), len(items))

    def sum(self, function: Callable[[Any], Tree]) -> Tree:
        return reduce(add, in_order(function, self._items, self._threads))

    @property
    def total_weight(self) -> float:
        return self._n_observations


def as_source(data: Any, n_jobs: int | None = None) -> Source[Any]:
    """Blocks for a user's model: some rows of an array, or one item of a list."""
    if isinstance(data, Source):
        return data
    if isinstance(data, list):
        return Items(data, len(data), n_jobs)
    rows = np.atleast_1d(data)
    bounds = block_bounds(len(rows), rows[:1].size)
    return Items([rows[bound] for bound in bounds], len(rows), n_jobs)
