"""Groups of any shape, at the best level or at another."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import cast

import numpy as np

from miscela.analysis.checks.suitability import has_scaled_weights
from miscela.analysis.methods.method import Method, Outcome
from miscela.arrays import Floats, Integers
from miscela.budget import Budget
from miscela.clustering import Level
from miscela.clustering.space import Distance
from miscela.data.rows import Rows
from miscela.data.threads import serial_blas
from miscela.domains import CATEGORY, REAL
from miscela.errors import InputError
from miscela.families.family import FamilyType
from miscela.fitting.clusters import ClusterSearch
from miscela.fitting.sample import weights_of
from miscela.kernels.mixing import Block
from miscela.report.findings import Choice, Convergence, Levels
from miscela.words import listed

_DISSOLVED = 0.5  # Hennig (2007)


class ClusterMethod(Method):
    verb, takes_every_kind, is_robust = "cluster", True, True
    refused = (
        "method",
        "covariance",
        "criterion",
        "noise",
        "labels",
        "intervals",
        "unusual",
        "holdout",
        "checkpoint",
        "n_factors",
    )
    refusal = "is an option of fit, not of cluster."
    _search: ClusterSearch

    def check_size(self, families: Mapping[str, FamilyType]) -> None:
        if any(each.domain not in (REAL, CATEGORY) or each.is_robust for each in families.values()):
            raise InputError("For cluster, --family can only say which columns are categorical.")

    def fit(self, data: Rows, families: Mapping[str, FamilyType]) -> Outcome:
        counts, metric = self._counts(data), cast(Distance, self.options.metric)
        self._search = ClusterSearch(data, metric, self.options.seed, self.budget)
        outcome = self.outcome(counts)
        self._search.groups.budget = Budget(self.budget.effort)  # `regroup` may come at any time.
        return outcome

    @serial_blas
    def outcome(self, counts: list[int] | None) -> Outcome:
        """At the best level among these numbers of groups, from the search that `fit` made."""
        search = self._search
        groups, level = search.groups, self._level(search, counts)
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
        )
        choice = Choice({"n_clusters": level.n_groups}, [], "consensus")
        warnings = []
        if weak := np.flatnonzero(stability < _DISSOLVED).tolist():
            warnings.append(
                f"Group{'s' * (len(weak) > 1)} {listed(map(str, weak))} did not come back when the "
                "rows were resampled, and may be chance. Look at a level with fewer groups."
            )
        convergence = Convergence(True, np.empty(0))
        return Outcome(
            search.model(level), choice, convergence, warnings, _scaled_weights, levels=levels
        )

    @staticmethod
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


def _scaled_weights(sample: Block) -> Iterator[str]:
    if has_scaled_weights(weights_of(sample)):
        yield (
            "Weights count as repeats of a row, in the tests against other columns too. If they "
            "are survey weights or shares, scale them to average 1."
        )
