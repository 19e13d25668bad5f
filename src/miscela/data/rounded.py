"""Rows in single precision, for passes that are twice as fast and need only be nearly right."""

from functools import cached_property, partial

import numpy as np

from miscela.data.blocks import join
from miscela.data.rows import OfBlock, Rows
from miscela.data.source import Source, block_bounds, take_rows
from miscela.data.threads import add_up
from miscela.kernels.mixing import Block
from miscela.trees import Tree

_KEPT_VALUES = 2**22  # 16 MB; more are rounded again in each pass


class RoundedRows(Source[Block]):
    """Complete rows from any source, rounded to float32."""

    def __init__(self, data: Rows) -> None:
        self._data = data

    def sum(self, function: OfBlock[Tree]) -> Tree:
        if self._kept:
            return add_up(function, self._kept, self._data.threads)
        return self._data.sum(partial(_on_rounded, function))

    @property
    def total_weight(self) -> float:
        return self._data.total_weight

    @cached_property
    def _kept(self) -> list[Block]:
        """Cut afresh, so that the sums are rounded alike whatever the source."""
        n_rows, width = self._data.census.n_used, len(self._data.columns)
        is_too_much = self._data.is_remote or n_rows * width > _KEPT_VALUES
        if is_too_much or not (pieces := self._data.sum(_in_a_list)):
            return []
        whole = join(pieces)
        return [
            Block(*take_rows(whole[:3], bound)) for bound in block_bounds(n_rows, (width + 1) // 2)
        ]


def _rounded(block: Block) -> Block:
    if not isinstance(block.rows, np.ndarray):
        return block
    with np.errstate(over="ignore"):
        return block._replace(rows=block.rows.astype(np.float32))


def _on_rounded(function: OfBlock[Tree], block: Block) -> Tree:
    return function(_rounded(block))


def _in_a_list(block: Block) -> list[Block]:
    """Rows on a device stay there."""
    return [_rounded(block)] if isinstance(block.rows, np.ndarray) else []
