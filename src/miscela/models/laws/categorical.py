"""Categorical components as distributions."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.families.categorical import CategoricalFamily, Categoricals
from miscela.kernels.mixing import Block
from miscela.models.document import Fields
from miscela.models.laws.law import Law, Spectrum


class CategoricalLaw(Law):
    """Independent columns, each with a table of (k, categories) probabilities."""

    name = "categorical"
    discrete = True
    coded = True

    family: CategoricalFamily
    components: Categoricals

    def __init__(self, tables: Sequence[Floats]) -> None:
        self.family = CategoricalFamily(tuple(table.shape[1] for table in tables))
        self.components = Categoricals(np.ascontiguousarray(np.hstack(tables)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._tables,)

    @classmethod
    def of(cls, family: CategoricalFamily, components: Categoricals) -> Self:
        return cls(family.tables(components))

    @classmethod
    def decode(cls, fields: Fields, n_components: int, columns: Columns) -> Self:
        tables = fields.entries("probabilities", len(columns))
        sizes = (len(categories or ()) for categories in columns.categories)
        return cls([tables.shares(f"[{at}]", n_components, size) for at, size in enumerate(sizes)])

    def encode(self) -> dict[str, Any]:
        return {"probabilities": [table.tolist() for table in self._tables]}

    @property
    def covariances(self) -> Floats:
        return np.full((len(self.components.probabilities), *[len(self._tables)] * 2), np.nan)

    @property
    def traits(self) -> dict[str, Any]:
        return {"probabilities": self._tables}

    def marginal(self, kept: Integers) -> Self:
        tables = self._tables
        return type(self)([tables[column] for column in kept])

    def impute(self, block: Block, memberships: Array) -> Array:
        rows = block.rows.copy()
        for codes, table in zip(rows.T, self._tables, strict=True):
            missing = np.isnan(codes)
            codes[missing] = (memberships[missing] @ table).argmax(1)
        return rows

    def surprises(self, block: Block, groups: Integers) -> Floats:
        codes = np.nan_to_num(block.rows).astype(np.intp)
        cells = [_surprises(table)[groups, codes[:, at]] for at, table in enumerate(self._tables)]
        return np.where(np.isnan(block.rows), np.nan, np.column_stack(cells))

    def spectra(self, group: int) -> list[Spectrum]:
        return [Spectrum(_surprises(table)[group], table[group]) for table in self._tables]

    @property
    def _tables(self) -> list[Floats]:
        return self.family.tables(self.components)


def _surprises(table: Floats) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(table.max(1, keepdims=True)) - np.log(table)
