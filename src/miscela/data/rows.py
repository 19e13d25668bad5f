"""Rows of numbers for the built-in models, wherever they are kept."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from miscela.arrays import Integers
from miscela.data.columns import Columns
from miscela.data.source import Source
from miscela.errors import InputError
from miscela.kernels.mixing import Block
from miscela.trees import Tree


class Census(NamedTuple):
    """Counts from a first pass. All but the first leave out rows of weight zero."""

    n_rows: int
    n_used: int
    total_weight: float
    n_missing: Integers
    """(d,) missing cells in each column."""


class Rows(Source[Block]):
    """A table of numbers with optional weights and labels.

    `sum` and `take` leave out rows of weight zero, and `sum` passes no empty block.
    An infinite value raises an error that names its column.
    """

    columns: Columns
    threads: int

    @property
    @abstractmethod
    def census(self) -> Census:
        """Counted once, on first use."""

    @abstractmethod
    def map(self, function: Callable[[Block], Tree]) -> Tree:
        """Join the per-row arrays of `function(block)` over all rows; lazily on a cluster."""

    @abstractmethod
    def take(self, indices: Integers) -> Block:
        """The rows at these rising positions among the used rows, as NumPy arrays."""

    def sample(self, size: int, rng: np.random.Generator) -> Block:
        """At most `size` rows from all over the data: the same ones from every kind of source."""
        n_used = self.census.n_used
        if n_used <= size:
            return self.take(np.arange(n_used))
        return self.take(np.sort(rng.choice(n_used, size, replace=False, shuffle=False)))

    def check_fittable(self) -> None:
        """Refuse data that nothing can be learned from."""
        census = self.census
        if census.n_rows == 0:
            raise InputError("The data is empty: it has 0 rows.")
        if census.n_used == 0:
            raise InputError("Every sample weight is zero, so there is nothing to fit.")
        for index in np.flatnonzero(census.n_missing == census.n_used).tolist():
            raise InputError(
                f"Every value in {self.columns.describe(index)} is missing (NaN). Leave it out."
            )

    @property
    def total_weight(self) -> float:
        return self.census.total_weight

    @property
    def mean_weight(self) -> float:
        return self.census.total_weight / self.census.n_used
