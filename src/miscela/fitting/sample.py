"""The rows on which starts are made and optima are searched for."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.data.blocks import join, reweighted, to_host, weights_of
from miscela.data.columns import Columns
from miscela.data.memory import MemoryRows
from miscela.data.merging import merge_equal_rows
from miscela.data.rows import Rows
from miscela.data.summaries import Examples
from miscela.data.worst import Misfit, Worst
from miscela.kernels.devices import take_columns
from miscela.kernels.mixing import Block

_RARE_SHARE = 0.01
_FEWEST_EXAMPLES = 16


@dataclass(frozen=True, eq=False)
class Sample:
    """Distinct float64 rows in sorted order, weighted so that a typical row counts about once."""

    block: Block
    columns: Columns
    scale: float
    """The weight in the data that a unit of weight here stands for."""
    is_whole: bool

    @classmethod
    def draw(cls, data: Rows, size: int, rng: np.random.Generator) -> "Sample":
        return cls.of(data.sample(size, rng), data)

    @classmethod
    def of(cls, block: Block, data: Rows) -> "Sample":
        is_whole = len(block.rows) == data.census.n_used
        weights = weights_of(block) / data.row_weight
        block = _distinct(block._replace(rows=block.rows.astype(np.float64), weights=weights))
        return cls(block, data.columns, data.total_weight / weights.sum(), is_whole)

    @cached_property
    def rows(self) -> Rows:
        rows, weights, labels, _ = self.block
        return MemoryRows(rows, weights, labels, self.columns, n_jobs=1)

    @cached_property
    def weights(self) -> Floats:
        return weights_of(self.block)

    def __len__(self) -> int:
        return len(self.block.rows)

    def including(self, worst: Worst, misfit: Misfit) -> "Sample":
        """With the data's worst-fitting rows, so that they can be given a component."""
        if self.is_whole:
            return self
        block = worst.among(self.block, misfit, self.scale)
        return replace(self, block=_distinct(reweighted(block, 1 / self.scale)))

    def with_rare_values(self, data: Rows) -> "Sample":
        """Add rows that show how a column varies, if it is nearly always missing or one value."""
        if self.is_whole:
            return self
        rows, weights = self.block.rows, self.weights
        modes, shares = np.empty(rows.shape[1]), _least_shares(rows, weights)
        for column in np.flatnonzero(shares < _RARE_SHARE):
            modes[column], shares[column] = _mode(rows[:, column], weights)
        if not len(thin := np.flatnonzero(shares < _RARE_SHARE)):
            return self
        limit = max(len(self) // len(thin), _FEWEST_EXAMPLES)
        found = data.sum(partial(_rare_values, thin, modes[thin], limit))
        if not found.positions:
            return self
        rare = data.take(np.sort(np.concatenate(list(found.positions.values()))))
        rare = reweighted(rare, 1 / self.scale)
        return replace(self, block=_distinct(join([self.block._replace(weights=weights), rare])))


def _mode(column: Floats, weights: Floats) -> tuple[float, float]:
    """The commonest value, and the share of the rows that have another."""
    seen = ~np.isnan(column)
    if not seen.any():
        return np.nan, 0.0
    values, codes = np.unique(column[seen], return_inverse=True)
    counts = np.bincount(codes, weights[seen])
    return values[counts.argmax()], (counts.sum() - counts.max()) / weights.sum()


def _least_shares(rows: Floats, weights: Floats) -> Floats:
    """Bounds on `_mode`'s shares that need no sorting: of two unequal values, one is no mode."""
    half = len(rows) // 2
    first, second = rows[:half], rows[half : 2 * half]
    lighter = np.minimum(weights[:half], weights[half : 2 * half])
    shares: Floats = lighter @ ((first < second) | (first > second)) / weights.sum()
    return shares


def _rare_values(columns: Integers, modes: Floats, limit: int, block: Block) -> Examples:
    """For each of these columns, the first rows that have a value other than its mode."""
    keys = to_host(take_columns(block.rows, columns))
    is_rare = (keys != modes) & ~np.isnan(keys)
    return Examples.of(limit, Block(keys, labels=np.where(is_rare.any(1), is_rare.argmax(1), -1)))


def _distinct(block: Block) -> Block:
    merged = merge_equal_rows(block)
    return merged._replace(weights=None) if (weights_of(merged) == 1).all() else merged
