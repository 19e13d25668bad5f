"""What each group is like in the table's own columns, added up block by block."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.clustering.hierarchy import Hierarchy
from miscela.clustering.partitions import members
from miscela.data.blocks import to_host, weights_of
from miscela.data.columns import Columns
from miscela.kernels.mixing import Block
from miscela.models.clusters import Profile


def on_host(block: Block) -> tuple[Floats, Floats]:
    return np.asarray(to_host(block.rows), float), np.asarray(to_host(weights_of(block)), float)


class Sums(NamedTuple):
    """For each group, and last for the noise."""

    weights: Floats
    #: (k + 1, d) the weights of the values that are there, and their moments.
    seen: Floats
    first: Floats
    second: Floats
    #: (k + 1, c) of each cyclic column, as points on the unit circle.
    turns: Floats
    #: (k + 1, categories) for each categorical column.
    counts: tuple[Floats, ...]


class Profiler(NamedTuple):
    columns: Columns
    periods: Mapping[int, float]
    #: (d,) about which the moments are taken, lest they cancel.
    origin: Floats

    def sums(self, model: Hierarchy, block: Block) -> Sums:
        (rows, weights), k = on_host(block), model.n_groups + 1
        groups: Integers = model.predict(rows)
        if block.labels is not None:
            groups = model.with_known(groups, np.asarray(block.labels))
        flags, is_seen = members(groups % k, k, weights), ~np.isnan(rows)
        offsets = np.where(is_seen, rows - self.origin, 0)
        turns = np.exp(2j * np.pi * rows[:, [*self.periods]] / [*self.periods.values()])
        counts = tuple(
            (flags[:, seen] @ members(codes[seen].astype(np.intp), len(names)).T).toarray()
            for codes, seen, names in zip(rows.T, is_seen.T, self.columns.categories, strict=True)
            if names
        )
        moments = flags @ is_seen, flags @ offsets, flags @ offsets**2
        return Sums(flags.sum(1), *moments, flags @ np.nan_to_num(turns), counts)

    def profile(self, sums: Sums, order: Integers) -> Profile:
        """Of the groups in this order."""
        seen, first, second, turns = (each[order] for each in sums[1:5])
        # A group that has no value in a column is shown with the overall mean.
        overall = sums.first.sum(0) / sums.seen.sum(0)
        means = np.divide(first, seen, out=np.tile(overall, (len(seen), 1)), where=seen > 0)
        squares = np.divide(second, seen, out=means**2, where=seen > 0)
        spreads = np.sqrt(np.where(squares > (1 + 1e-12) * means**2, squares - means**2, 0))
        means += self.origin
        for (at, period), own in zip(self.periods.items(), turns.T, strict=True):
            # The circular mean, and the angular deviation (Batschelet, 1981).
            start, length = min(self.origin[at], 0), abs(own) / np.maximum(seen[:, at], 1e-300)
            means[:, at] = start + (np.angle(own) / (2 * np.pi) * period - start) % period
            spreads[:, at] = np.sqrt(2 * (1 - length).clip(0)) / (2 * np.pi) * period
        tables = [np.where(x[order].any(1, keepdims=True), x[order], x.sum(0)) for x in sums.counts]
        tables = [each / each.sum(1, keepdims=True) for each in tables]
        coded = (at for at, names in enumerate(self.columns.categories) if names)
        for at, table in zip(coded, tables, strict=True):
            means[:, at], spreads[:, at] = table.argmax(1), 0
        shares = sums.weights / sums.weights.sum()
        return Profile(shares[order], means, spreads, tables, float(shares[-1]))
