"""The directions of some rows, as rows of their own: what cosine k-means is fitted to."""

from collections.abc import Callable
from functools import partial

import numpy as np

from miscela.data.blocks import select, weights_of
from miscela.data.mapped import MappedRows, on_changed
from miscela.data.rows import Rows
from miscela.errors import InputError
from miscela.kernels.directions import unit_rows, with_direction
from miscela.kernels.mixing import Block
from miscela.trees import Tree


class DirectionRows(MappedRows):
    """Scaled to length one a block at a time. A row with no direction counts nowhere."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows, _directions, rows.columns, rows.census)

    def check_fittable(self) -> None:
        self._data.check_fittable()
        if not self.sum(_count):
            raise InputError("Every row is all zeros, so none has a direction.")

    def sum(self, function: Callable[[Block], Tree]) -> Tree:
        return self._data.sum(partial(on_changed, function, with_direction))

    def sample(self, size: int, rng: np.random.Generator) -> Block:
        block = super().sample(size, rng)
        assert block.weights is not None
        if not block.weights.any():
            raise InputError("Nearly every row is all zeros, with no direction. Leave those out.")
        return block if block.weights.all() else select(block, np.flatnonzero(block.weights))


def _directions(block: Block) -> Block:
    """Rows without one keep their place, at weight zero."""
    rows, has_direction = unit_rows(block)
    return Block(rows, has_direction * weights_of(block))


def _count(block: Block) -> int:
    return int(block.rows.shape[0])
