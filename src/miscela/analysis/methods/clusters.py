"""Groups of any shape: the best grouping of a search, or an earlier model's on new rows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np

from miscela.analysis.conditions import by_column, importance_of
from miscela.analysis.hints import Named, named_rows, unhonoured
from miscela.analysis.job import Job
from miscela.analysis.methods.method import Method
from miscela.analysis.options import Options
from miscela.analysis.refitting.change import Change
from miscela.analysis.values import numbers_in
from miscela.arrays import Floats
from miscela.clustering.blocks import on_threads
from miscela.clustering.display import exemplars
from miscela.clustering.grouping import Level
from miscela.clustering.views import Distance
from miscela.data.threads import serial_blas
from miscela.domains import CATEGORY, REAL
from miscela.errors import InputError
from miscela.families.family import FamilyType
from miscela.fitting.clusters.search import ClusterSearch, Found, Settings
from miscela.report.findings import Choice, Convergence, Levels, Outcome

_CLUMPS = "the rows lie in clumps that one population seldom makes"
# Where a column might wrap around: its least value, and its period.
_CIRCLES = ((0, 360), (-180, 360), (0, 24), (0, 2 * np.pi), (-np.pi, 2 * np.pi))
_NEAR_END = 1 / 12  # of a period


def check(options: Options, families: Mapping[str, FamilyType]) -> None:
    if any(each.domain not in (REAL, CATEGORY) or each.is_robust for each in families.values()):
        raise InputError("For cluster, --family can only say which columns are categorical.")


def fit(job: Job) -> Outcome:
    counts, search, named = job.counts(), _search(job), named_rows(job)
    search = search.steered(named.hints) if named else search
    outcome = offering(job, search, search.levels(counts), 0, named)
    search.lift_time_limit()
    return outcome


def refit(job: Job) -> Outcome:
    search, earlier = _search(job), job.options.start
    found = search.refit(earlier)
    found = found._replace(model=found.model._named(earlier._group_names))
    search.lift_time_limit()
    return Change(earlier, job).told(outcome_of(job, search, found, (), None, None))


def offering(
    job: Job, search: ClusterSearch, offered: Sequence[Level], at: int, named: Named | None
) -> Outcome:
    """With one of the offered groupings, and the others as its alternatives."""
    level, model = search.settle(offered[at])
    homes = level.model.homes
    is_edited = homes is None or not np.array_equal(homes, np.eye(*homes.shape))
    found = Found(level, model._named(() if is_edited else job.data.classes or ()))
    return outcome_of(job, search, found, offered, at, named)


@serial_blas
def outcome_of(
    job: Job,
    search: ClusterSearch,
    found: Found,
    offered: Sequence[Level],
    at: int | None,
    named: Named | None,
) -> Outcome:
    level, rows, counts = found.level, search.draw.rows, job.options.counts()
    with on_threads(job.data.threads):
        typical = exemplars(level.model, rows)
    levels = Levels(
        search=search,
        level=level,
        offered=offered,
        at=at,
        is_chosen=counts is None or len(counts) > 1,
        evidence=_evidence(search) if offered else None,
        exemplars=typical,
        n_hints=len(named.hints.pairs) + int((named.hints.classes >= 0).sum()) if named else 0,
        unhonoured=[*unhonoured(named, level.model)] if named else [],
    )
    choice = Choice({"n_clusters": level.model.n_groups}, [], "agreement")
    warnings = [*_cut_circles(found, rows)]
    return Outcome(found.model, choice, Convergence(True, np.empty(0)), warnings, levels=levels)


def _search(job: Job) -> ClusterSearch:
    options, file = job.options, job.dataset.file
    cyclic: Mapping[Any, float] = by_column(file.head, numbers_in(options.cyclic))
    importance: Mapping[Any, float] = importance_of(file, options)
    metric = cast(Distance, options.metric)
    settings = Settings(metric, options.noise, options.min_size, cyclic, importance)
    return ClusterSearch(job.data, settings, options.seed, job.context.budget)


def _evidence(search: ClusterSearch) -> str | None:
    """The signs are shown only where the best grouping bears them out."""
    if search.levels(None)[0].model.n_groups == 1:
        return None
    usual = "the hints say so" if search.groups.hints else _CLUMPS
    return next(iter(search.groups.judge.signs), usual)


def _cut_circles(found: Found, rows: Floats) -> Iterator[str]:
    """Only the user knows whether a column wraps around, but two groups at its ends suggest so."""
    model = found.model
    ends, centres = np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)]), model.means
    for at in found.level.model.root.space.numeric:
        for start, period in _CIRCLES:
            (low, high), means = ((x[:, at] - start) / period for x in (ends, centres))
            if low >= 0 and high <= 1 and means.min() < _NEAR_END and means.max() > 1 - _NEAR_END:
                yield (
                    f"Column {model.columns[at]!r} has a group at each end of {start:.3g} to "
                    f"{start + period:.3g}. If it wraps around, as an angle or a time of day does, "
                    f"they may be one: say so with --cyclic {model.columns[at]}={period:.6g}."
                )


METHOD = Method(fit, check, takes_every_kind=True, refit=refit)
