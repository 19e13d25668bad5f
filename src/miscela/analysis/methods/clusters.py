"""Groups of any shape, at the best level or at another."""

from collections.abc import Mapping
from functools import partial
from typing import cast

import numpy as np

from miscela.analysis.job import Job
from miscela.analysis.methods.method import Method
from miscela.analysis.options import Options
from miscela.arrays import Floats, Integers
from miscela.budget import Budget
from miscela.clustering import Level
from miscela.clustering.space import Distance
from miscela.data.threads import serial_blas
from miscela.domains import CATEGORY, REAL
from miscela.errors import InputError
from miscela.families.family import FamilyType
from miscela.fitting.clusters import ClusterSearch
from miscela.report.findings import Choice, Convergence, Levels, Outcome
from miscela.words import listed

_DISSOLVED = 0.5  # Hennig (2007)


def check(options: Options, families: Mapping[str, FamilyType]) -> None:
    if any(each.domain not in (REAL, CATEGORY) or each.is_robust for each in families.values()):
        raise InputError("For cluster, --family can only say which columns are categorical.")


def fit(job: Job) -> Outcome:
    counts, metric, budget = job.counts(), cast(Distance, job.options.metric), job.context.budget
    search = ClusterSearch(job.data, metric, job.options.seed, budget)
    outcome = _outcome(search, counts)
    search.groups.budget = Budget(budget.effort)  # `regroup` may come at any time.
    return outcome


@serial_blas
def _outcome(search: ClusterSearch, counts: list[int] | None) -> Outcome:
    """At the best level among these numbers of groups."""
    groups, level = search.groups, _level(search, counts)
    stability = groups.stability(level)
    levels = Levels(
        is_chosen=counts is None or len(counts) > 1,
        evidence=groups.evidence,
        stability=stability,
        alternatives=groups.others(level),
        exemplars=[search.rows[positions] for positions in groups.exemplars(level)],
        labels=partial(_labels, search, level),
        project=partial(_project, search, level),
        n_sampled=len(groups.points),
        outcome_among=partial(_outcome, search),
    )
    choice = Choice({"n_clusters": level.n_groups}, [], "consensus")
    warnings = []
    if weak := np.flatnonzero(stability < _DISSOLVED).tolist():
        warnings.append(
            f"Group{'s' * (len(weak) > 1)} {listed(map(str, weak))} did not come back when the "
            "rows were resampled, and may be chance. Look at a level with fewer groups."
        )
    convergence = Convergence(True, np.empty(0))
    return Outcome(search.model(level), choice, convergence, warnings, levels=levels)


def _level(search: ClusterSearch, counts: list[int] | None) -> Level:
    if counts is None or len(counts) == 1:
        return search.level(counts[0] if counts else None)
    ranked = search.groups.best.n_groups, *search.groups.alternatives
    nearest = min(counts, key=lambda count: abs(count - ranked[0]))
    return search.level(next((k for k in ranked if k in counts), nearest))


def _labels(search: ClusterSearch, shown: Level, k: int) -> Integers:
    return (shown if k == shown.n_groups else search.level(k)).labels


def _project(search: ClusterSearch, level: Level, rows: Floats) -> Floats:
    return search.groups.space.transform(rows) @ search.groups.map_axes(level)


METHOD = Method(fit, check, takes_every_kind=True)
