"""What the EM loop needs from data: a sum over blocks, in a fixed order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from miscela.data.threads import add_up, count_threads
from miscela.errors import InputError
from miscela.trees import Tree

Piece = TypeVar("Piece")

_FEWEST_VALUES = 2**16  # below this, handing a block to a thread costs as much as its work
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
    def mean_weight(self) -> float:
        return 1.0


def block_bounds(n_rows: int, row_size: int, fewest_rows: int = 1) -> list[slice]:
    """Cut rows into blocks by their shape alone, so that sums repeat on any machine."""
    values = min(max(n_rows * row_size // _BLOCKS_WANTED, _FEWEST_VALUES), _MOST_VALUES)
    rows = max(min(values // max(row_size, 1), _MOST_ROWS), fewest_rows)
    step = -(-rows // _ROW_MULTIPLE) * _ROW_MULTIPLE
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
        return add_up(function, self._items, self._threads)

    @property
    def total_weight(self) -> float:
        return self._n_observations


def check_repeatable(data: Any) -> None:
    if isinstance(data, Iterator):
        raise InputError(
            "An iterator can be read only once, and a fit makes many passes. Give a list or an "
            "array, stream a file with miscela.stream(path), or feed the batches to partial_fit."
        )


def as_source(data: Any, n_jobs: int | None = None) -> Source[Any]:
    """Blocks for a user's model: some rows of an array, or one item of a list."""
    if isinstance(data, Source):
        return data
    if isinstance(data, list):
        return Items(data, len(data), n_jobs)
    check_repeatable(data)
    rows = np.atleast_1d(data)
    bounds = block_bounds(len(rows), rows[:1].size)
    return Items([rows[bound] for bound in bounds], len(rows), n_jobs)
