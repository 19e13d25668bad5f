"""A model whose groups have been merged, divided or given other numbers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats, Integers, Mask
from miscela.clustering.model import GroupModel
from miscela.clustering.partitions import Partition, members
from miscela.words import NOISE


class Division(NamedTuple):
    """The rows of some leaves go on to another model, whose groups are the next leaves."""

    leaves: Integers
    model: GroupModel


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """The root's groups are the first leaves, and leaf j belongs to group `groups[j]`.

    A row's leaf is settled before any merge or division, which therefore moves no other row.
    A group may have no leaf.
    """

    root: GroupModel
    divisions: tuple[Division, ...]
    groups: Partition
    n_groups: int
    #: (classes, n_groups) the groups that have become of each known class. It is not stored.
    homes: Mask | None = None

    @staticmethod
    def of(root: GroupModel) -> "Hierarchy":
        return Hierarchy(root, (), np.arange(root.n_groups), root.n_groups)

    @property
    def is_plain(self) -> bool:
        return not self.divisions and np.array_equal(self.groups, range(self.n_groups))

    def predict(self, rows: Floats) -> Partition:
        return np.append(self.groups, NOISE)[self.leaves(rows)]

    def with_known(self, groups: Integers, classes: Integers) -> Integers:
        """A row whose class is known, and not -1, goes to a group that has become of it."""
        if self.homes is None:
            return groups
        is_astray = (classes >= 0) & ~(self.homes[classes, groups] & (groups >= 0))
        return np.where(is_astray, self.homes.argmax(1)[classes], groups)

    def leaves(self, rows: Floats) -> Partition:
        found, n_leaves = self.root.predict(rows), self.root.n_groups
        for leaves, model in self.divisions:
            if (is_divided := np.isin(found, leaves)).any():
                found[is_divided] = n_leaves + model.predict(rows[is_divided])
            n_leaves += model.n_groups
        return found

    def predict_proba(self, rows: Floats) -> Floats:
        """(n, n_groups) memberships, and last any in the noise."""
        if self.is_plain:
            return self.root.predict_proba(rows)
        shares, noise = np.hsplit(self.root.predict_proba(rows), [self.root.n_groups])
        for leaves, model in self.divisions:
            total, shares[:, leaves] = shares[:, leaves].sum(1, keepdims=True), 0
            shares = np.hstack([shares, total * model.predict_proba(rows)])
        return np.hstack([shares @ members(self.groups, self.n_groups).T, noise])

    def renumbered(self, numbers: Integers, n_groups: int = 0) -> "Hierarchy":
        """Group g becomes `numbers[g]`. Those that get one number are merged."""
        n_groups = max(n_groups, int(numbers.max()) + 1)
        homes = None if self.homes is None else self.homes @ (numbers[:, None] == range(n_groups))
        return Hierarchy(
            self.root, self.divisions, numbers[self.groups].astype(np.intp), n_groups, homes
        )

    def divided(self, group: int, model: GroupModel) -> "Hierarchy":
        """The model's first group keeps the number, and its others get new ones."""
        division = Division(np.flatnonzero(self.groups == group), model)
        added = self.n_groups + np.arange(model.n_groups - 1)
        groups = np.concatenate([self.groups, [group], added])
        parents = [*range(self.n_groups), *[group] * len(added)]
        homes = None if self.homes is None else self.homes[:, parents]
        return Hierarchy(self.root, (*self.divisions, division), groups, len(parents), homes)
