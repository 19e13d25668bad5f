"""Rows of numbers for the built-in models, wherever they are kept."""

import threading
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from operator import setitem

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.blocks import Census, to_host
from miscela.data.categories import Names
from miscela.data.columns import Columns
from miscela.data.source import Source
from miscela.data.summaries import Examples, Ranges
from miscela.data.threads import for_each
from miscela.errors import InputError
from miscela.kernels.devices import namespace
from miscela.kernels.mixing import Block
from miscela.trees import Tree, map_leaves

__all__ = ["Census", "Rows"]

OfBlock = Callable[[Block], Tree]
"""What a pass works out for each block: statistics to add up, or arrays of per-row output."""

_LABELLED_SHARE = 4  # at most one in this many rows of a sample is there for its label


class Rows(Source[Block]):
    """A table of numbers with optional weights and labels.

    `sum` and `take` leave out rows with no weight, or with neither a value nor a label, and `sum`
    passes no empty block. An infinite value raises an error that names its column.
    """

    columns: Columns
    threads: int
    is_remote = False
    """Whether no more than a sample of the rows may come to this machine."""
    classes: Names | None = None
    """What the labels 0, 1, ... stand for, where they were read from a file's column."""

    @property
    @abstractmethod
    def census(self) -> Census:
        """Counted once, on first use."""

    @abstractmethod
    def map(self, function: OfBlock[Tree]) -> Tree:
        """Join the per-row arrays of `function(block)` over all rows; lazily on a cluster."""

    @abstractmethod
    def take(self, indices: Integers) -> Block:
        """The rows at these rising positions among the used rows, as NumPy arrays."""

    def take_all(self) -> Block:
        return self.take(np.arange(self.census.n_used))

    @property
    def only_block(self) -> Block | None:
        """The one block that `sum` passes, if there is just one and it is at hand."""
        return None

    def in_any_order(self) -> "Rows":
        """These rows, or if `map` would refuse them for having no fixed order, a copy it takes."""
        return self

    def sample(self, size: int, rng: np.random.Generator) -> Block:
        """At most `size` rows from all over the data: the same ones from every kind of source.

        Rows of rare labels are among them, and fill at most a quarter of the sample.
        """
        census = self.census
        if census.n_used <= size:
            return self.take_all()
        chosen = rng.choice(census.n_used, size, replace=False, shuffle=False)
        if census.n_labelled:
            limit = max(size // (_LABELLED_SHARE * (census.highest_label + 1)), 1)
            rare = self.sum(partial(Examples.of, limit)).rare(size)[:size]
            others = rng.permutation(np.setdiff1d(chosen, rare))
            chosen = np.concatenate([rare, others])[:size]
        return self.take(np.sort(chosen))

    @cached_property
    def ranges(self) -> tuple[Floats, Floats]:
        """(d,) least and (d,) greatest values of the used rows. Costs a pass on first use."""
        ranges = self.sum(Ranges.of)
        return ranges.low, ranges.high

    def check_fittable(self) -> None:
        """Refuse data that nothing can be learned from."""
        self._check_used()
        census = self.census
        for index in np.flatnonzero(census.n_missing == census.n_used).tolist():
            raise InputError(
                f"Every value in {self.columns.describe(index)} is missing (NaN). Leave it out."
            )

    def _check_used(self) -> None:
        if self.census.n_rows == 0:
            raise InputError("The data is empty: it has 0 rows.")
        if self.census.n_used == 0:
            raise InputError(
                "Every sample weight is zero, or every value is missing (NaN), so no row counts."
            )

    @property
    def total_weight(self) -> float:
        return self.census.total_weight

    @property
    def row_weight(self) -> float:
        return min(self.census.total_weight / self.census.n_used, 1.0)

    @cached_property
    def has_sampling_weights(self) -> bool:
        """Whether weights differ and are not all whole, so that they cannot be counts of rows."""
        squares, n_fractional = self.sum(_weight_sums)
        is_even = squares * self.census.n_used <= (1 + 1e-9) * self.total_weight**2
        return bool(n_fractional and not is_even)

    @cached_property
    def is_single(self) -> bool:
        return bool(self.take(np.arange(0)).rows.dtype == np.float32)


def map_blocks(function: Callable[[slice], Tree], bounds: list[slice], threads: int) -> Tree:
    """The per-row arrays of `function(bound)` for all the rows, where the pieces are made."""
    if len(bounds) == 1:
        return function(bounds[0])
    lock = threading.Lock()
    whole: list[Tree] = []

    def allocate(piece: Array) -> Array:
        shape = (bounds[-1].stop, *piece.shape[1:])
        return namespace(piece).empty(shape, dtype=piece.dtype, device=piece.device)

    def fill(index: int) -> None:
        pieces = function(bound := bounds[index])
        with lock:
            if not whole:
                whole.append(map_leaves(allocate, pieces))
        map_leaves(lambda array, piece: setitem(array, (bound, ...), piece), whole[0], pieces)

    for_each(fill, len(bounds), threads)
    return whole[0]


def _weight_sums(block: Block) -> Floats:
    weights = np.zeros(0) if block.weights is None else to_host(block.weights).astype(np.float64)
    return np.array([weights @ weights, np.count_nonzero(weights % 1)])
