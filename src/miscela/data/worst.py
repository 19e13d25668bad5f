"""The rows that a model fits worst, gathered by a `sum` over blocks."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from miscela.arrays import Array, Floats
from miscela.data.blocks import is_sparse, join, reweighted, select, to_host, weights_of
from miscela.kernels.mixing import Block
from miscela.kernels.nearest.seeds import largest

Misfit = Callable[[Block], Array]


@dataclass(frozen=True)
class Worst:
    """Up to `count` rows, dense and weighted, with the greatest misfit first."""

    count: int
    block: Block
    misfits: Floats

    @staticmethod
    def of(misfit: Misfit, count: int, block: Block, above: float = -math.inf) -> "Worst":
        misfits = to_host(misfit(block))
        own = select(block, at := largest(misfits, count, above))
        rows = own.rows.toarray() if is_sparse(own.rows) else own.rows
        return Worst(count, own._replace(rows=rows, weights=weights_of(own)), misfits[at])

    def __add__(self, other: "Worst") -> "Worst":
        if not (count := min(self.count, other.count)):
            return NO_ROWS
        misfits = np.concatenate((self.misfits, other.misfits))
        return Worst.of(lambda _: misfits, count, join([self.block, other.block]))

    def among(self, sample: Block, misfit: Misfit, scale: float) -> Block:
        """A sample with these rows in place of their like, and with the weights of the data.

        An even sample, whose rows each stand for `scale` as many, is likely to miss a far outlier
        or a rare group. Rows that tie with the last may be any number, and so are left to it.
        """
        edge = self.misfits[-1]
        usual = select(sample, np.flatnonzero(misfit(sample) <= edge))
        rare = select(self.block, np.flatnonzero(self.misfits > edge))
        return join([reweighted(usual, scale), rare])


NO_ROWS = Worst(0, Block(np.empty((0, 0))), np.empty(0))
