"""Latent classes: columns of categories that are independent within each component."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from miscela import policy
from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.domains import CATEGORY
from miscela.em.compiled.program import Program
from miscela.errors import InputError
from miscela.families.base import OVERSHOOT, check_counts
from miscela.families.compiled.categorical import CategoricalProgram
from miscela.families.family import Family, Spectrum
from miscela.fields import Fields
from miscela.kernels import categorical as kernel
from miscela.kernels.mixing import Block

_START_BLUR = 0.05  # the share of a starting component that is the data as a whole
_MOST_INDICATORS = 32  # for one column, so that a column of names cannot fill the memory


class Categoricals(NamedTuple):
    probabilities: Floats
    """(k, Σ n_categories): the columns' categories end to end."""


@dataclass(frozen=True)
class CategoricalFamily(Family[Categoricals]):
    """f(x) = Π_j p_kj(x_j), over the cells that a row has (Lazarsfeld and Henry, 1968).

    EM multiplies a probability at each step, so one that has sunk near zero looks converged
    even where it ought to rise again. A Dirichlet prior is the floor that prevents this.
    """

    name, title, domain, since_format = "categorical", "categorical", CATEGORY, 1
    stored_options = ("pseudo_count",)
    legend = "Categories show their share of the group."
    has_free_spread = False
    _stored: ClassVar[str] = "probabilities"
    """The field of the components that determines them, and its key in model files."""
    _read: ClassVar[Any] = staticmethod(Fields.shares)
    """Reads one column's table of that field."""

    n_categories: tuple[int, ...]
    pseudo_count: float = 0.0
    """Added to the count of every category in every component."""

    @classmethod
    def for_data(cls, columns: Columns, sample: Block) -> Self:
        return cls(tuple(len(each or ()) for each in columns.categories), policy.PSEUDO_COUNT)

    def log_densities(self, components: Categoricals, block: Block) -> Array:
        return kernel.log_densities(components.probabilities, self._offsets, block.rows)

    def statistics(self, components: Categoricals, block: Block, responsibilities: Array) -> Floats:
        return kernel.count(self._offsets, block.rows, responsibilities)

    def update(self, components: Categoricals, stats: Floats, counts: Floats) -> Categoricals:
        check_counts(counts, stats)
        before = components.probabilities
        return Categoricals(kernel.normalize(stats, self._offsets, self.pseudo_count, before))

    def start(self, block: Block, responsibilities: Floats) -> Categoricals:
        counts = kernel.count(self._offsets, block.rows, responsibilities)
        sizes = np.array(self.n_categories)
        uniform = np.repeat(1 / sizes, sizes)[None]
        overall = kernel.normalize(counts.sum(1, keepdims=True), self._offsets, 0.0, uniform)
        overall += _START_BLUR * (uniform - overall)
        own = kernel.normalize(
            counts, self._offsets, 0.0, overall.repeat(responsibilities.shape[1], 0)
        )
        return Categoricals(own + _START_BLUR * (overall - own))

    def reorder(self, stats: Floats, order: Integers) -> Floats:
        return stats.take(order, axis=1)

    def count_parameters(self, n_components: int) -> int:
        return n_components * (sum(self.n_categories) - len(self.n_categories))

    def movement(self, before: Categoricals, after: Categoricals) -> Floats:
        """2 Δ√p, which stays finite on the boundary."""
        change: Floats = np.sqrt(abs(after.probabilities)) - np.sqrt(abs(before.probabilities))
        return 2 * change

    def draw(self, components: Categoricals, groups: Integers, rng: np.random.Generator) -> Floats:
        rows = np.empty((len(groups), len(self.n_categories)))
        tables = self.tables(components)
        for group in np.unique(groups):
            members = np.flatnonzero(groups == group)
            for column, table in enumerate(tables):
                rows[members, column] = rng.choice(table.shape[1], len(members), p=table[group])
        return rows

    def expectations(self, components: Categoricals) -> Floats:
        return np.column_stack([table.argmax(1) for table in self.tables(components)]).astype(float)

    def tables(self, components: Categoricals) -> list[Floats]:
        """For each column, (k, its categories) probabilities."""
        return self._by_column(components.probabilities)

    def embed(self, block: Block) -> Floats:
        """An indicator for each category, and only one for a column of two."""
        parts = []
        for codes, size in zip(block.rows.T[:, :, None], self.n_categories, strict=True):
            shown = np.arange(1 if size == 2 else min(size, _MOST_INDICATORS))
            parts.append(np.where(np.isnan(codes), np.nan, codes % _MOST_INDICATORS == shown))
        return np.hstack(parts)

    def penalty(self, components: Categoricals) -> float:
        if not self.pseudo_count:
            return 0.0
        floored = np.maximum(components.probabilities, kernel.LEAST_PROBABILITY)
        return self.pseudo_count * float(np.log(floored).sum())

    def program(self, n_components: int, block: Block) -> Program | None:
        if type(self) is not CategoricalFamily or block.labels is not None:
            return None
        numbers = self.pseudo_count, OVERSHOOT
        return CategoricalProgram(Categoricals, self._offsets, n_components, *numbers)

    def without_floor(self) -> Self:
        return replace(self, pseudo_count=0.0) if self.pseudo_count else self

    def encode(self, components: Categoricals) -> dict[str, Any]:
        return {self._stored: self._by_column(getattr(components, self._stored))}

    def attributes(self, components: Categoricals) -> dict[str, Any]:
        return {"probabilities": self.tables(components)}

    @classmethod
    def decode(
        cls, fields: Fields, n_components: int, columns: Columns
    ) -> tuple[Self, Categoricals]:
        tables = fields.entries(cls._stored, len(columns))
        sizes = enumerate(len(categories or ()) for categories in columns.categories)
        return cls._of([cls._read(tables, f"[{at}]", n_components, size) for at, size in sizes])

    def variances(self, components: Categoricals) -> Floats:
        return np.full((len(components.probabilities), len(self.n_categories)), np.nan)

    def marginal(self, components: Categoricals, kept: Integers) -> tuple[Self, Categoricals]:
        tables = self.encode(components)[self._stored]
        return self._of([tables[column] for column in kept])

    def impute(self, components: Categoricals, block: Block, memberships: Array) -> Array:
        rows = block.rows.copy()
        for codes, table in zip(rows.T, self.tables(components), strict=True):
            missing = np.isnan(codes)
            codes[missing] = (memberships[missing] @ table).argmax(1)
        return rows

    def surprises(
        self, components: Categoricals, block: Block, groups: Integers, counts: Floats | None
    ) -> Floats:
        codes = np.nan_to_num(block.rows).astype(np.intp)
        cells = [
            _surprises(table)[groups, codes[:, at]]
            for at, table in enumerate(self.tables(components))
        ]
        return np.where(np.isnan(block.rows), np.nan, np.column_stack(cells))

    def spectra(self, components: Categoricals, group: int) -> list[Spectrum]:
        return [
            Spectrum(_surprises(table)[group], table[group]) for table in self.tables(components)
        ]

    @classmethod
    def _of(cls, tables: list[Floats]) -> tuple[Self, Categoricals]:
        sizes = tuple(table.shape[1] for table in tables)
        return cls(sizes), Categoricals(np.ascontiguousarray(np.hstack(tables)))

    def _lacks(self, wanted: str) -> InputError:
        return InputError(
            "A categorical column has no order, so it has no cdf, quantile or cutoffs. "
            "Its distribution is in the model's `probabilities`."
        )

    def _by_column(self, values: Floats) -> list[Floats]:
        return np.split(values, self._offsets[1:-1], axis=1)

    @cached_property
    def _offsets(self) -> Integers:
        return np.cumsum((0, *self.n_categories))


def _surprises(table: Floats) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(table.max(1, keepdims=True)) - np.log(table)
