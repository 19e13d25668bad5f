"""Groups found on a draw of the rows, then described by a pass over all of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, get_args

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.budget import Budget
from miscela.clustering.grouping import SAMPLE_SIZES, GroupSearch, Level, Wishes
from miscela.clustering.model import GroupModel
from miscela.clustering.partitions import members
from miscela.clustering.sampling import Draw, Lowest
from miscela.clustering.views import Distance, Kinds
from miscela.data.blocks import to_host
from miscela.data.columns import Columns
from miscela.data.rows import Rows
from miscela.data.threads import serial_blas
from miscela.errors import InputError, check_choice
from miscela.fitting.sample import weights_of
from miscela.kernels.mixing import Block
from miscela.models.clusters import Clusters, Profile

_EXTREME = 1e70  # whose fourth power is finite
# Of the draw in which many small groups are sought.
_DRAWN_ROWS, _DRAWN_VALUES = (30_000, 100_000, 300_000), (2**22, 2**23, 2**25)  # by effort


@dataclass(frozen=True)
class Settings:
    """The options of `miscela.cluster` that shape the search."""

    metric: Distance = "auto"
    noise: bool = False
    min_size: float | None = None
    cyclic: Mapping[str | int, float] | None = None


class Found(NamedTuple):
    """A level whose groups are numbered from the largest, and its model."""

    level: Level
    model: Clusters


class ClusterSearch:
    """One search, from which every grouping follows."""

    @serial_blas
    def __init__(self, data: Rows, settings: Settings, seed: int, budget: Budget) -> None:
        check_choice("metric", settings.metric, get_args(Distance))
        data.check_fittable()
        self.data, columns = data, data.columns
        self._wishes = Wishes(bool(settings.noise), _least_share(settings.min_size, data))
        coded = [at for at, names in enumerate(columns.categories) if names is not None]
        self._kinds = Kinds(coded, _periods(settings.cyclic or {}, columns), settings.metric)
        size = min(budget.pick(*_DRAWN_ROWS), budget.pick(*_DRAWN_VALUES) // len(columns))
        size = max(size, budget.pick(*SAMPLE_SIZES) + 1)
        draw = Draw.gathered(data.sum(partial(_lottery, size, seed)))
        _check_sizes(draw.rows, columns)
        farthest = partial(_farthest, data)
        self.groups = GroupSearch(draw, farthest, self._kinds, self._wishes, seed, budget)

    @serial_blas
    def levels(self, counts: Sequence[int] | None) -> list[Level]:
        """The best grouping with one of these numbers of groups, then others worth a look."""
        if counts and counts[0] * self._wishes.least_share > 1 + 1e-9:
            raise InputError(f"There are too few rows for {counts[0]:,} groups of that --min-size.")
        return self.groups.levels(counts)

    @serial_blas
    def settle(self, level: Level) -> Found:
        """Without any group that all the rows show to be too small, and with what each is like."""
        columns, periods = self.data.columns, self._kinds.periods
        origin = np.nan_to_num(np.fmin.reduce(self.groups.draw.rows))
        least = self._wishes.least_share * self.data.total_weight * (1 - 1e-9)
        while True:
            sums = self.data.sum(partial(_sums, level.model, columns, periods, origin))
            sizes = sums.weights[:-1]
            # Equal groups are ordered by their means, which the order of the rows does not affect.
            order = np.lexsort((*sums.first[:-1].round(6).T[:3], -sizes.round(9)))
            kept = order[: max(np.count_nonzero((sizes > 0) & (sizes >= least)), 1)]
            level = replace(level, model=level.model.keeping(kept), stability=level.stability[kept])
            if len(kept) == len(sizes):
                profile = _profile(sums, kept, columns, periods, origin)
                return Found(level, Clusters(level.model, profile, columns))


def _least_share(min_size: float | None, data: Rows) -> float:
    if min_size is None:
        return 0.0
    if isinstance(min_size, bool | str) or not 0 < min_size < np.inf:
        raise InputError(
            f"--min-size must be a number of rows, or a share below 1, not {min_size!r}."
        )
    n_rows = (
        data.census.n_used if data.has_sampling_weights else data.total_weight / data.row_weight
    )
    if min_size > n_rows:
        raise InputError(f"--min-size is {min_size:,g}, and there are only {n_rows:,.0f} rows.")
    return min_size if min_size < 1 else min_size / n_rows


def _periods(cyclic: Mapping[str | int, float], columns: Columns) -> dict[int, float]:
    periods = {columns.position(name): period for name, period in cyclic.items()}
    for at, period in periods.items():
        if columns.categories[at] is not None:
            raise InputError(f"--cyclic needs numbers, and {columns.describe(at)} has categories.")
        if isinstance(period, bool | str) or not 0 < period < np.inf:
            raise InputError(
                f"The period of {columns.describe(at)} must be a number above 0, not {period!r}."
            )
    return periods


def _check_sizes(rows: Floats, columns: Columns) -> None:
    sizes = np.fmax.reduce(abs(rows))
    for at in np.flatnonzero((sizes > _EXTREME) | ((sizes > 0) & (sizes < 1 / _EXTREME))).tolist():
        raise InputError(
            f"The values in {columns.describe(at)} reach {sizes[at]:.3g}, too extreme to square. "
            "Change their unit, or make them missing if they are codes."
        )


def _on_host(block: Block) -> tuple[Floats, Floats]:
    return np.asarray(to_host(block.rows), float), np.asarray(to_host(weights_of(block)), float)


def _lottery(size: int, seed: int, block: Block) -> Lowest:
    return Draw.lottery(*_on_host(block), size, seed)


def _farthest(data: Rows, score: Callable[[Floats], Floats], size: int) -> Floats:
    return data.sum(partial(_highest, score, size)).settled().rows


def _highest(score: Callable[[Floats], Floats], size: int, block: Block) -> Lowest:
    rows, weights = _on_host(block)
    return Lowest.of(rows, weights, -score(rows), size, by_weight=False)


class _Sums(NamedTuple):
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


def _sums(
    model: GroupModel, columns: Columns, periods: Mapping[int, float], origin: Floats, block: Block
) -> _Sums:
    (rows, weights), k = _on_host(block), model.n_groups + 1
    groups, is_seen = model.predict(rows) % k, ~np.isnan(rows)
    flags, offsets = members(groups, k), np.where(is_seen, rows - origin, 0)
    flags.data = weights
    turns = np.nan_to_num(np.exp(2j * np.pi * rows[:, [*periods]] / [*periods.values()]))
    counts: list[Array] = []
    for codes, seen, names in zip(rows.T, is_seen.T, columns.categories, strict=True):
        if names is not None:
            cells = groups[seen] * len(names) + codes[seen].astype(np.intp)
            counts.append(np.bincount(cells, weights[seen], k * len(names)).reshape(k, -1))
    moments = flags @ is_seen, flags @ offsets, flags @ offsets**2
    return _Sums(flags.sum(1), *moments, flags @ turns, tuple(counts))


def _profile(
    sums: _Sums, order: Integers, columns: Columns, periods: Mapping[int, float], origin: Floats
) -> Profile:
    seen, first, second, turns = (each[order] for each in sums[1:5])
    # A group that has no value in a column is shown with the overall mean.
    overall = sums.first.sum(0) / sums.seen.sum(0)
    means = np.divide(first, seen, out=np.tile(overall, (len(seen), 1)), where=seen > 0)
    squares = np.divide(second, seen, out=means**2, where=seen > 0)
    spreads = np.sqrt(np.where(squares > (1 + 1e-12) * means**2, squares - means**2, 0))
    means += origin
    for (at, period), own in zip(periods.items(), turns.T, strict=True):
        # The circular mean, and the angular deviation (Batschelet, 1981).
        start, length = min(origin[at], 0), abs(own) / np.maximum(seen[:, at], 1e-300)
        means[:, at] = start + (np.angle(own) / (2 * np.pi) * period - start) % period
        spreads[:, at] = np.sqrt(2 * (1 - length).clip(0)) / (2 * np.pi) * period
    tables = [np.where(x[order].any(1, keepdims=True), x[order], x.sum(0)) for x in sums.counts]
    tables = [each / each.sum(1, keepdims=True) for each in tables]
    coded = (at for at, names in enumerate(columns.categories) if names)
    for at, table in zip(coded, tables, strict=True):
        means[:, at], spreads[:, at] = table.argmax(1), 0
    shares = sums.weights / sums.weights.sum()
    return Profile(shares[order], means, spreads, tables, float(shares[-1]))
