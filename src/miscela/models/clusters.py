"""The result of `cluster`: groups of any shape, and what each is like in the table's own terms."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.blocks import to_host
from miscela.data.columns import Columns
from miscela.data.matrices import matched
from miscela.data.rows import Rows
from miscela.export.rules import ProjectedRule
from miscela.fields import Fields
from miscela.kernels.mixing import Assignment, Block
from miscela.models.centres import Centres
from miscela.models.model import Grouping, frozen
from miscela.models.predictors import Observations
from miscela.words import short

if TYPE_CHECKING:
    from miscela.clustering.hierarchy import Hierarchy
    from miscela.clustering.reach import Reach


MOST_MEMBERSHIPS = 50
"""With more groups, a table of rows gets no column for each."""


class Profile(NamedTuple):
    """The rows that each group was given."""

    weights: Floats
    means: Floats
    """(k, d), with the commonest code of a categorical column."""
    spreads: Floats
    tables: list[Floats]
    """(k, categories) shares, for each categorical column."""
    noise: float = 0.0
    """The share of the rows that are in no group."""


class Clusters(Grouping):
    """The groups that `miscela.cluster` found, as a model that assigns any row.

    A row is scaled and projected as the fitted ones were, and there each group is a few Gaussians.
    NaN is a missing value. A row with no value at all gets the group -1, and so does noise.
    """

    _kind, _is_scored, _has_typicality = "clusters", False, True

    def __init__(
        self, core: "Hierarchy", profile: Profile, columns: Columns, reach: "Reach"
    ) -> None:
        self._core, self._profile, self._schema, self._reach = core, profile, columns, reach

    @property
    def weights(self) -> Array:
        """(k,) each group's share of the fitted rows."""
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
        return self._rows(X).map(self._label)

    def predict_proba(self, X: Any) -> Array:
        """(n, k) memberships, with one more column, the last, for any noise."""
        return self._rows(X).map(lambda block: self._assign(block).memberships)

    def typicality(self, X: Any) -> Array:
        """(n,) about the share of the groups' own rows that lie farther out than each of these."""
        return self._typicality(self._rows(X))

    _spreads = spreads

    def _typicality(self, rows: Rows) -> Floats:
        return rows.map(lambda block: self._reach.typicality(to_host(block.rows)))

    def _with_known(self, groups: Integers, labels: Integers) -> Integers:
        return self._core.with_known(groups, labels)

    def _rule(self) -> ProjectedRule:
        return ProjectedRule(self._schema, self._core)

    def _refit_options(self) -> dict[str, Any]:
        space = self._core.root.space
        cyclic = {
            self.columns[at]: x for at, x in zip(space.cyclic, space.periods.tolist(), strict=True)
        }
        return {"verb": "cluster", "noise": self._core.root.has_noise, "cyclic": cyclic or None}

    @property
    def _version(self) -> int:
        from miscela.clustering import storage

        return storage.SINCE_FORMAT

    @property
    def _noise_share(self) -> float:
        return self._profile.noise

    def _rows(self, X: Any) -> Rows:
        return matched(X, self._schema) or super()._rows(X)

    def _label(self, block: Block) -> Array:
        rows = to_host(block.rows)
        return np.where(np.isnan(rows).all(1), -1, self._core.predict(rows))

    def _assign(self, block: Block) -> Assignment:
        """With scores of 0: a density over a projection would pass for one over the columns."""
        rows = to_host(block.rows)
        memberships = self._core.predict_proba(rows)
        groups = memberships.argmax(1) if self._core.is_plain else self._core.predict(rows)
        is_empty = np.isnan(rows).all(1)
        memberships[is_empty] = [*self.weights, self._noise_share][: memberships.shape[1]]
        certainty = memberships[np.arange(len(rows)), groups]
        groups[is_empty | (groups == len(self.weights))] = -1
        return Assignment(groups, np.zeros(len(rows)), certainty, memberships)

    def _evaluate(self, rows: Rows, with_memberships: bool) -> Assignment:
        return rows.map(self._assign)

    def _outputs(self, assignment: Assignment, rows: Observations) -> dict[str, Array]:
        if len(self.weights) <= MOST_MEMBERSHIPS:
            return super()._outputs(assignment, rows)
        return {"uncertainty": 1 - assignment.certainty}

    @property
    def _tables(self) -> dict[int, Floats]:
        coded = (at for at, names in enumerate(self._schema.categories) if names)
        return dict(zip(coded, self._profile.tables, strict=True))

    def _marginal(self, kept: Sequence[int]) -> Grouping:
        """Only the centres and spreads, unless all the columns are kept."""
        if list(kept) == list(range(len(self._schema))):
            return self
        return Centres(
            self.weights / self.weights.sum(), self.means, self.spreads, self._schema
        )._marginal(kept)

    def _sentences(self, figures: Mapping[str, Any]) -> Iterator[str]:
        steps = self._core.root.space.describe([*map(short, self._schema.names)])
        yield f"Rows were compared by: {'; '.join(steps)}." if steps else "No column varies."

    def _record(self) -> dict[str, Any]:
        space = self._core.root.space.describe(self._schema.names)
        noise = {"noise": self._noise_share} if self._core.root.has_noise else {}
        return {"probabilities": self._probabilities, "space": space, **noise}

    def _encode(self) -> dict[str, Any]:
        from miscela.clustering import storage

        weights, means, spreads, tables, noise = self._profile
        shares = np.append(weights, noise) if self._core.root.has_noise else weights
        profile: dict[str, Any] = {"weights": shares, "means": means, "spreads": spreads}
        profile |= {"probabilities": tables} if tables else {}
        return profile | storage.encode(self._core, self._reach)

    @classmethod
    def _decode(cls, fields: Fields, columns: Columns) -> Self:
        from miscela.clustering import storage

        means = fields.numbers("means", None, len(columns))
        (k, d), (core, reach) = means.shape, storage.decode(fields, len(columns), len(means))
        weights, noise = np.split(fields.shares("weights", k + core.root.has_noise), [k])
        spreads = fields.positive("spreads", k, d, or_zero=True)
        coded, tables = {at: len(x) for at, x in enumerate(columns.categories) if x}, []
        if coded:
            entries = fields.entries("probabilities", len(coded))
            tables = [entries.shares(f"[{at}]", k, size) for at, size in enumerate(coded.values())]
        if any(not np.isin(means[:, at], range(size)).all() for at, size in coded.items()):
            raise fields.complaint("means", "must hold the positions of categories")
        return cls(
            core, Profile(weights, means, spreads, tables, float(noise.sum())), columns, reach
        )

    def _title(self) -> str:
        return f"Clusters: {self._size}"
