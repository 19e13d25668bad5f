"""Groups of any shape: the best grouping, or another from the same search."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import cast

import numpy as np

from miscela.analysis.job import Job
from miscela.analysis.methods.method import Method
from miscela.analysis.options import Options
from miscela.analysis.values import periods_in
from miscela.arrays import Floats, Integers
from miscela.budget import Budget
from miscela.clustering.display import exemplars, map_axes
from miscela.clustering.grouping import Level
from miscela.clustering.model import GroupModel
from miscela.clustering.views import Distance
from miscela.data.threads import serial_blas
from miscela.domains import CATEGORY, REAL
from miscela.errors import InputError
from miscela.families.family import FamilyType
from miscela.fitting.clusters import ClusterSearch, Found, Settings
from miscela.report.findings import Alternative, Choice, Convergence, Levels, Outcome

_PICTURED_ROWS = 2000
# Where a column might wrap around: its least value, and its period.
_CIRCLES = ((0, 360), (-180, 360), (0, 24), (0, 2 * np.pi), (-np.pi, 2 * np.pi))
_NEAR_END = 1 / 12  # of a period


def check(options: Options, families: Mapping[str, FamilyType]) -> None:
    if any(each.domain not in (REAL, CATEGORY) or each.is_robust for each in families.values()):
        raise InputError("For cluster, --family can only say which columns are categorical.")


def fit(job: Job) -> Outcome:
    options, counts, budget = job.options, job.counts(), job.context.budget
    periods = periods_in(options.cyclic)
    names = job.dataset.file.head.find(periods)
    cyclic = dict[str | int, float](zip(names, periods.values(), strict=True))
    settings = Settings(cast(Distance, options.metric), options.noise, options.min_size, cyclic)
    search = ClusterSearch(job.data, settings, options.seed, budget)
    outcome = _among(search, counts)
    search.groups.budget = Budget(budget.effort)  # `regroup` may come at any time.
    return outcome


def _among(search: ClusterSearch, counts: list[int] | None) -> Outcome:
    return _outcome(search, search.levels(counts), counts is None or len(counts) > 1, 0)


@serial_blas
def _outcome(search: ClusterSearch, offered: Sequence[Level], is_chosen: bool, at: int) -> Outcome:
    """With one of the offered groupings, and the others as its alternatives."""
    found, rows = search.settle(offered[at]), search.groups.draw.rows
    level, pictured = found.level, rows[:_PICTURED_ROWS]
    alternatives = [
        Alternative(
            other.model.n_groups,
            other.confidence,
            partial(other.model.predict, pictured),
            partial(_outcome, search, offered, is_chosen, place),
        )
        for place, other in enumerate(offered)
        if place != at
    ]
    levels = Levels(
        is_chosen=is_chosen,
        evidence=_evidence(search, level),
        confidence=level.confidence,
        stability=level.stability,
        alternatives=alternatives,
        exemplars=exemplars(level.model, rows),
        labels=partial(level.model.predict, pictured),
        project=partial(_project, level.model, pictured),
        n_sampled=level.n_searched,
        outcome_among=partial(_among, search),
    )
    choice = Choice({"n_clusters": level.model.n_groups}, [], "agreement")
    warnings = [*_cut_circles(found, rows)]
    return Outcome(found.model, choice, Convergence(True, np.empty(0)), warnings, levels=levels)


def _evidence(search: ClusterSearch, level: Level) -> str | None:
    """The signs are shown only where the best grouping bears them out."""
    if search.levels(None)[0].model.n_groups == 1:
        return None
    return next(
        iter(search.groups.signs), "the rows lie in clumps that one population seldom makes"
    )


def _project(model: GroupModel, pictured: Floats, rows: Floats) -> Floats:
    labels: Integers = model.predict(pictured)
    return model.space.transform(rows) @ map_axes(model.space.transform(pictured), labels)


def _cut_circles(found: Found, rows: Floats) -> Iterator[str]:
    """Only the user knows whether a column wraps around, but two groups at its ends suggest so."""
    model = found.model
    for at in found.level.model.space.numeric:
        for start, period in _CIRCLES:
            values, means = ((x[:, at] - start) / period for x in (rows, model.means))
            is_inside = np.nanmin(values) >= 0 and np.nanmax(values) <= 1
            if is_inside and means.min() < _NEAR_END and means.max() > 1 - _NEAR_END:
                yield (
                    f"Column {model.columns[at]!r} has a group at each end of {start:.3g} to "
                    f"{start + period:.3g}. If it wraps around, as an angle or a time of day does, "
                    f"they may be one: say so with --cyclic {model.columns[at]}={period:.6g}."
                )


METHOD = Method(fit, check, takes_every_kind=True)
