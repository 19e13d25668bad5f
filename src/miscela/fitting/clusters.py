"""Groups found on a sample, then described by a pass over all the rows."""

from functools import partial
from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.budget import Budget
from miscela.clustering import GroupModel, GroupSearch, Level
from miscela.clustering.sampling import SAMPLE_SIZES
from miscela.clustering.space import Distance
from miscela.data.blocks import to_host
from miscela.data.columns import Columns
from miscela.data.rows import Rows
from miscela.data.threads import serial_blas
from miscela.errors import InputError
from miscela.fitting.sample import weights_of
from miscela.kernels.mixing import Block
from miscela.models.clusters import Clusters, Profile

MOST_GROUPS = 200
_EXTREME = 1e70  # whose fourth power is finite
_WEIGHTED_ROWS, _MOST_VALUES = 100_000, 2**23


class ClusterSearch:
    """One search, from which the model of any level follows."""

    @serial_blas
    def __init__(self, data: Rows, metric: Distance, seed: int, budget: Budget) -> None:
        data.check_fittable()
        # Rows are drawn again by their weights, which needs more to choose from.
        size = min(_WEIGHTED_ROWS, _MOST_VALUES // len(data.columns))
        is_weighted = data.total_weight != data.census.n_used
        size = max(size * is_weighted, budget.pick(*SAMPLE_SIZES))
        sample = data.sample(size, np.random.default_rng(seed))
        weights = None if (weights_of(sample) == 1).all() else sample.weights
        coded = [at for at, names in enumerate(data.columns.categories) if names is not None]
        self.data, self.rows = data, np.asarray(sample.rows, np.float64)
        sizes = np.fmax.reduce(abs(self.rows))
        for at in np.flatnonzero(
            (sizes > _EXTREME) | ((sizes > 0) & (sizes < 1 / _EXTREME))
        ).tolist():
            raise InputError(
                f"The values in {data.columns.describe(at)} reach {sizes[at]:.3g}, too extreme to "
                "square. Change their unit, or make them missing if they are codes."
            )
        self.groups = GroupSearch(
            self.rows, categorical=coded, weights=weights, metric=metric, seed=seed, budget=budget
        )

    @serial_blas
    def level(self, k: int | None) -> Level:
        """With k groups, or else the best."""
        if k is not None and k > MOST_GROUPS:
            raise InputError(
                f"{k:,} groups are past the limit of {MOST_GROUPS} that a sample can show. Ask for "
                "fewer, or use k-means."
            )
        return self.groups.best if k is None else self.groups.level(k)

    def model(self, level: Level) -> Clusters:
        columns, origin = self.data.columns, np.nan_to_num(np.fmin.reduce(self.rows))
        weights, seen, first, second, counts = self.data.sum(
            partial(_sums, level.model, columns, origin)
        )
        # A group that has no value in a column is shown with the overall mean.
        overall = first.sum(0) / seen.sum(0)
        means = np.divide(first, seen, out=np.tile(overall, (len(seen), 1)), where=seen > 0)
        squares = np.divide(second, seen, out=means**2, where=seen > 0)
        variances = np.where(squares > (1 + 1e-12) * means**2, squares - means**2, 0)
        tables = [np.where(each.any(1, keepdims=True), each, each.sum(0)) for each in counts]
        tables = [each / each.sum(1, keepdims=True) for each in tables]
        means, coded = means + origin, (at for at, names in enumerate(columns.categories) if names)
        for at, table in zip(coded, tables, strict=True):
            means[:, at], variances[:, at] = table.argmax(1), 0
        return Clusters(
            level.model,
            Profile(weights / weights.sum(), means, np.sqrt(variances), tables),
            columns,
        )


def _sums(
    model: GroupModel, columns: Columns, origin: Floats, block: Block
) -> tuple[Floats, Floats, Floats, Floats, tuple[Floats, ...]]:
    """For each group: its weight, each column's moments, and each category's weight."""
    rows, k = to_host(block.rows), model.n_groups
    weights = to_host(weights_of(block))
    groups, is_seen = model.predict(rows), ~np.isnan(rows)
    members, offsets = (
        (groups == np.arange(k)[:, None]) * weights,
        np.where(is_seen, rows - origin, 0),
    )
    counts: list[Any] = []
    for codes, seen, names in zip(rows.T, is_seen.T, columns.categories, strict=True):
        if names is not None:
            cells = groups[seen] * len(names) + codes[seen].astype(np.intp)
            counts.append(np.bincount(cells, weights[seen], k * len(names)).reshape(k, -1))
    return members.sum(1), members @ is_seen, members @ offsets, members @ offsets**2, tuple(counts)
