"""The result of `cluster`: groups of any shape, and what each is like in the table's own terms."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from miscela.arrays import Array, Floats
from miscela.data.blocks import to_host
from miscela.data.columns import Columns
from miscela.data.rows import Rows
from miscela.fields import Fields
from miscela.kernels.mixing import Assignment, Block
from miscela.models.centres import Centres
from miscela.models.model import Grouping, frozen
from miscela.words import short

if TYPE_CHECKING:
    from miscela.clustering.model import GroupModel


class Profile(NamedTuple):
    """The rows that each group was given."""

    weights: Floats
    means: Floats
    """(k, d), with the commonest code of a categorical column."""
    spreads: Floats
    tables: list[Floats]
    """(k, categories) shares, for each categorical column."""


class Clusters(Grouping):
    """The groups that `miscela.cluster` found, as a model that assigns any row.

    A row is scaled and projected as the fitted ones were, and there each group is a few Gaussians.
    NaN is a missing value, and a row with no value at all gets the group -1.
    """

    _kind, _version, _is_scored = "clusters", 2, False

    def __init__(self, core: "GroupModel", profile: Profile, columns: Columns) -> None:
        self._core, self._profile, self._schema = core, profile, columns

    @property
    def weights(self) -> Array:
        """(k,) each group's share of the fitted rows, the largest first."""
        return frozen(self._profile.weights)

    @property
    def means(self) -> Array:
        """(k, d) in the columns' units. A categorical column has its commonest one's position."""
        return frozen(self._profile.means)

    @property
    def spreads(self) -> Array:
        """(k, d) standard deviations, which are 0 for a categorical column."""
        return frozen(self._profile.spreads)

    def predict(self, X: Any) -> Array:
        """(n,) each row's likeliest group."""
        return self._rows(X).map(lambda block: self._assign(block).groups)

    def predict_proba(self, X: Any) -> Array:
        """(n, k) memberships."""
        return self._rows(X).map(lambda block: self._assign(block).memberships)

    _spreads = spreads

    def _assign(self, block: Block) -> Assignment:
        """With scores of 0: a density over a projection would pass for one over the columns."""
        rows = to_host(block.rows)
        memberships = self._core.predict_proba(rows)
        groups, is_empty = memberships.argmax(1), np.isnan(rows).all(1)
        groups[is_empty], memberships[is_empty] = -1, self._profile.weights
        return Assignment(groups, np.zeros(len(rows)), memberships.max(1), memberships)

    def _evaluate(self, rows: Rows, with_memberships: bool) -> Assignment:
        return rows.map(self._assign)

    @property
    def _tables(self) -> dict[int, Floats]:
        coded = (at for at, names in enumerate(self._schema.categories) if names)
        return dict(zip(coded, self._profile.tables, strict=True))

    def _marginal(self, kept: Sequence[int]) -> Grouping:
        """Only the centres and spreads, unless all the columns are kept."""
        if list(kept) == list(range(len(self._schema))):
            return self
        return Centres(self.weights, self.means, self.spreads, self._schema)._marginal(kept)

    def _sentences(self, figures: Mapping[str, Any]) -> Iterator[str]:
        steps = self._core.space.describe([*map(short, self._schema.names)])
        yield f"Rows were compared by: {'; '.join(steps)}." if steps else "No column varies."

    def _record(self) -> dict[str, Any]:
        space = self._core.space.describe(self._schema.names)
        return {"probabilities": self._probabilities, "space": space}

    def _encode(self) -> dict[str, Any]:
        from miscela.clustering import storage

        weights, means, spreads, tables = self._profile
        profile = {"weights": weights, "means": means, "spreads": spreads}
        return profile | ({"probabilities": tables} if tables else {}) | storage.encode(self._core)

    @classmethod
    def _decode(cls, fields: Fields, columns: Columns) -> Self:
        from miscela.clustering import storage

        weights = fields.shares("weights", None)
        k, d = len(weights), len(columns)
        means = fields.numbers("means", k, d)
        spreads = fields.positive("spreads", k, d, or_zero=True)
        coded, tables = {at: len(x) for at, x in enumerate(columns.categories) if x}, []
        if coded:
            entries = fields.entries("probabilities", len(coded))
            tables = [entries.shares(f"[{at}]", k, size) for at, size in enumerate(coded.values())]
        if any(not np.isin(means[:, at], range(size)).all() for at, size in coded.items()):
            raise fields.complaint("means", "must hold the positions of categories")
        return cls(storage.decode(fields, d, k), Profile(weights, means, spreads, tables), columns)

    def _title(self) -> str:
        return f"Clusters: {self._size}"
