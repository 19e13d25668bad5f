"""The directions of some rows, as rows of their own: what cosine k-means is fitted to."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from miscela.arrays import Integers
from miscela.data.blocks import select
from miscela.data.rows import Census, Rows
from miscela.errors import InputError
from miscela.kernels.directions import unit_rows, with_direction
from miscela.kernels.mixing import Block
from miscela.trees import Tree


class DirectionRows(Rows):
    """Scaled to length one a block at a time. A row with no direction counts nowhere."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self.columns, self.threads = rows, rows.columns, rows.threads

    @cached_property
    def census(self) -> Census:
        return self._rows.census

    def check_fittable(self) -> None:
        self._rows.check_fittable()
        if not self.sum(_count):
            raise InputError("Every row is all zeros, so none has a direction.")

    def sum(self, function: Callable[[Block], Tree]) -> Tree:
        return self._rows.sum(partial(_on_those_that_count, function))

    def map(self, function: Callable[[Block], Tree]) -> Tree:
        return self._rows.map(partial(_on_every_row, function))

    def take(self, indices: Integers) -> Block:
        """Those without a direction keep their place, at weight zero."""
        block = self._rows.take(indices)
        rows, has_direction = unit_rows(block)
        return Block(rows, has_direction * (1.0 if block.weights is None else block.weights))

    def sample(self, size: int, rng: np.random.Generator) -> Block:
        block = super().sample(size, rng)
        assert block.weights is not None
        if not block.weights.any():
            raise InputError("Nearly every row is all zeros, with no direction. Leave those out.")
        return block if block.weights.all() else select(block, np.flatnonzero(block.weights))


def _on_those_that_count(function: Callable[[Block], Tree], block: Block) -> Tree:
    return function(with_direction(block))


def _on_every_row(function: Callable[[Block], Tree], block: Block) -> Tree:
    return function(Block(unit_rows(block)[0], block.weights))


def _count(block: Block) -> int:
    return int(block.rows.shape[0])
