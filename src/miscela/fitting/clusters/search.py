"""One search of a table, and the groupings that follow from it."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import NamedTuple, get_args

import numpy as np

from miscela.arrays import Floats, Mask
from miscela.budget import Budget
from miscela.clustering.blocks import on_threads
from miscela.clustering.following import followed, recoded
from miscela.clustering.grouping import SAMPLE_SIZES, GroupSearch, Level, Wishes
from miscela.clustering.hints import Hints
from miscela.clustering.partitions import renumber
from miscela.clustering.reach import Reach
from miscela.clustering.sampling import Draw, Lowest
from miscela.clustering.views import Distance, Kinds
from miscela.data.columns import Columns
from miscela.data.rows import Rows
from miscela.data.threads import serial_blas
from miscela.errors import InputError, check_choice
from miscela.fitting.clusters.profiles import Profiler, on_host
from miscela.kernels.mixing import Block
from miscela.models.clusters import Clusters
from miscela.models.model import UNLIKE

_EXTREME = 1e70  # whose fourth power is finite
# Of the draw in which many small groups are sought.
_DRAWN_ROWS, _DRAWN_VALUES = (30_000, 100_000, 300_000), (2**22, 2**23, 2**25)  # by effort
_MOST_IMPORTANT = 1000
_ROWS_TO_SPLIT, _ROWS_FOR_A_PART, _FEWEST_TRIED = 500, 20, 5


@dataclass(frozen=True)
class Settings:
    """The options of `miscela.cluster` that shape the search."""

    metric: Distance = "auto"
    noise: bool = False
    min_size: float | None = None
    cyclic: Mapping[str | int, float] | None = None
    importance: Mapping[str | int, float] | None = None


class Found(NamedTuple):
    """A level whose groups have their final numbers, and its model."""

    level: Level
    model: Clusters


class ClusterSearch:
    """One search, from which every grouping follows."""

    @serial_blas
    def __init__(self, data: Rows, settings: Settings, seed: int, budget: Budget) -> None:
        check_choice("metric", settings.metric, get_args(Distance))
        data.check_fittable()
        self.data, self._seed, self._budget, columns = data, seed, budget, data.columns
        self._wishes = Wishes(bool(settings.noise), _least_share(settings.min_size, data))
        coded = [at for at, names in enumerate(columns.categories) if names is not None]
        importance = {columns.position(x): own for x, own in (settings.importance or {}).items()}
        if not all(isinstance(x, Real) and 0 <= x <= _MOST_IMPORTANT for x in importance.values()):
            raise InputError(f"--importance takes numbers from 0 to {_MOST_IMPORTANT:,}.")
        importance = {at: max(own, 1e-9) for at, own in importance.items() if own != 1}
        periods = _periods(settings.cyclic or {}, columns)
        self._kinds = Kinds(coded, periods, settings.metric, importance)
        size = min(budget.pick(*_DRAWN_ROWS), budget.pick(*_DRAWN_VALUES) // len(columns))
        self.draw = self._drawn(max(size, budget.pick(*SAMPLE_SIZES) + 1))
        _check_sizes(self.draw.rows, columns)

    @cached_property
    def groups(self) -> GroupSearch:
        """A refit needs none."""
        with on_threads(self.data.threads):
            return self._among(self.draw, self._wishes, self._budget)

    def lift_time_limit(self) -> None:
        """Another grouping may be asked for at any time."""
        self._budget = Budget(self._budget.effort)
        if "groups" in vars(self):
            self.groups.budget = self._budget

    def steered(self, hints: Hints | None, favourite: Level | None = None) -> "ClusterSearch":
        other = copy.copy(self)
        other.groups = self.groups.steered(hints, favourite)
        return other

    def levels(self, counts: Sequence[int] | None) -> Sequence[Level]:
        """The best grouping with one of these numbers of groups, then others worth a look."""
        with on_threads(self.data.threads):
            return self.groups.levels(counts)

    def settle(self, level: Level, reach: Reach | None = None) -> Found:
        """With what each group is like.

        Unless they are numbered, they go from the largest, and any that is too small is dropped.
        """
        columns, rows = self.data.columns, self.draw.rows
        profiler = Profiler(columns, self._kinds.periods, np.nan_to_num(np.fmin.reduce(rows)))
        least = self._wishes.least_share * self.data.total_weight * (1 - 1e-9)
        with on_threads(self.data.threads):
            sums = self.data.sum(partial(profiler.sums, level.model))
            kept, sizes = np.arange(level.model.n_groups), sums.weights[:-1]
            if not level.is_numbered:
                # Equal groups go by their means, which the order of the rows does not affect.
                order = np.lexsort((*sums.first[:-1].round(6).T[:3], -sizes.round(9)))
                kept = order[: max(np.count_nonzero((sizes > 0) & (sizes >= least)), 1)]
                level = level.keeping(kept)
            if len(kept) < len(sizes):
                return self.settle(level)
            reach = reach or Reach.of(level.model.root, rows)
        return Found(level, Clusters(level.model, profiler.profile(sums, kept), columns, reach))

    @serial_blas
    def split(self, level: Level, group: int, k: int) -> Level:
        """By a small search of the group's own rows, in the space that suits them."""
        size = max(_ROWS_TO_SPLIT, _ROWS_FOR_A_PART * k)
        draw = self._drawn(size, lambda rows: level.model.predict(rows) == group)
        if len(draw.rows) < 2 * k:
            raise InputError(
                f"Group {group} has {len(draw.rows):,} different rows, too few for {k:,} groups."
            )
        wishes = Wishes(most_groups=max(k + 1, _FEWEST_TRIED))
        parts = next(self._among(draw, wishes, Budget()).among([k]))
        stability = np.append(level.stability, parts.stability[1:])
        stability[group] = parts.stability[0]
        model = level.model.divided(group, parts.model.root)
        return Level(model, np.nan, stability, level.n_searched, is_numbered=True)

    @serial_blas
    def refit(self, earlier: Clusters) -> Found:
        """Rows that fit no earlier group do not move one, unless they are most of the rows."""
        model, rows = recoded(earlier._core, earlier._schema, self.data.columns), self.draw.rows
        is_used = replace(earlier._reach, model=model.root).typicality(rows) >= UNLIKE
        is_used |= is_used.mean() < 0.5
        model = followed(model, rows[is_used], self.draw.worth[is_used])
        level = Level(model, np.nan, np.full(model.n_groups, np.nan), len(rows), is_numbered=True)
        return self.settle(level, Reach.of(model.root, rows[is_used]))

    def _drawn(self, size: int, wanted: Callable[[Floats], Mask] | None = None) -> Draw:
        return Draw.gathered(self.data.sum(partial(_lottery, size, self._seed, wanted)))

    def _among(self, draw: Draw, wishes: Wishes, budget: Budget) -> GroupSearch:
        farthest = partial(_farthest, self.data)
        return GroupSearch(draw, farthest, self._kinds, wishes, self._seed, budget)


def merged(level: Level, groups: Sequence[int], weights: Floats) -> Level:
    """They take the lowest of their numbers, and the later groups close up."""
    numbers = np.arange(level.model.n_groups)
    numbers[groups] = min(groups)
    return replace(level, confidence=np.nan).renumbered(renumber(numbers), weights)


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


def _lottery(size: int, seed: int, wanted: Callable[[Floats], Mask] | None, block: Block) -> Lowest:
    rows, weights = on_host(block)
    own = wanted(rows) if wanted else slice(None)
    return Draw.lottery(rows[own], weights[own], size, seed)


def _farthest(data: Rows, score: Callable[[Floats], Floats], size: int) -> Floats:
    return data.sum(partial(_highest, score, size)).settled().rows


def _highest(score: Callable[[Floats], Floats], size: int, block: Block) -> Lowest:
    rows, weights = on_host(block)
    return Lowest.of(rows, weights, -score(rows), size, by_weight=False)
