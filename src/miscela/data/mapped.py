"""Rows that are worked out from others, a block at a time in each pass."""

from collections.abc import Callable
from functools import partial

from miscela.arrays import Integers
from miscela.data.columns import Columns
from miscela.data.rows import Census, OfBlock, Rows
from miscela.kernels.mixing import Block
from miscela.trees import Tree

Change = Callable[[Block], Block]


class MappedRows(Rows):
    """`change` keeps each row in its place, and travels to the workers, so it must hold no rows."""

    def __init__(self, data: Rows, change: Change, columns: Columns, census: Census) -> None:
        self._data, self._change, self._census = data, change, census
        self.columns, self.threads, self.is_remote = columns, data.threads, data.is_remote

    @property
    def census(self) -> Census:
        return self._census

    def sum(self, function: OfBlock[Tree]) -> Tree:
        return self._data.sum(partial(on_changed, function, self._change))

    def map(self, function: OfBlock[Tree]) -> Tree:
        return self._data.map(partial(on_changed, function, self._change))

    def take(self, indices: Integers) -> Block:
        return self._change(self._data.take(indices))


def on_changed(function: OfBlock[Tree], change: Change, block: Block) -> Tree:
    return function(change(block))
