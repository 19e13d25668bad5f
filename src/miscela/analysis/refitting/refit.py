"""Going on from an earlier model, so that a group's number keeps its meaning.

EM from the earlier groups is usually all there is to it. But a group whose rows have gone would
take half of a neighbour's, and one that has moved far would be lost. So where a group dwindles or
rows change sides, that fit must beat one without the group, and one from a new search. But BIC is
not enough: wherever the model is only roughly right, it favours dividing a neighbour, or another
cut of the same rows. Neither is worth a change in what the numbers mean.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from miscela import policy
from miscela.analysis.job import Job
from miscela.analysis.refitting.comparison import (
    changed_categories,
    deserted,
    has_widened,
    matching,
    movement,
)
from miscela.arrays import Floats, Integers
from miscela.diagnostics import Diagnostic
from miscela.errors import InputError
from miscela.fitting.resumption import Resumption
from miscela.fitting.sample import weights_of
from miscela.kernels.mixing import Block
from miscela.models.model import Grouping
from miscela.report.findings import Outcome
from miscela.words import group_label, group_title, percent

_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 10_000_000
_DWINDLED = 0.25  # of a group's earlier share
_SETTLED, _RECOGNISED = 0.8, 0.5  # of a group's rows, that were its own under the earlier model
_CLEARLY_BETTER = 10.0  # in BIC, after Kass and Raftery (1995)
_WORTHWHILE = 0.1  # in BIC, for each row
_BEYOND_CHANCE = 4  # standard deviations of a count
_MOST_DROPPED = 10


class _Attempt(NamedTuple):
    start: Resumption
    places: Integers
    """The earlier groups that the outcome's stand for."""
    outcome: Outcome
    model: Grouping
    """With its groups in those places."""

    def beats(self, rival: "_Attempt", margin: float = 0.0) -> bool:
        return self.outcome.cost + margin < rival.outcome.cost


@dataclass(frozen=True)
class Refit:
    earlier: Grouping
    job: Job
    fit: Callable[[Job], Outcome]

    def run(self) -> Outcome:
        every, dwindled = np.arange(len(self.earlier.weights)), self._dwindled()
        best, refusal = None, None
        try:
            best = self._fit(self._from(self.earlier, every), every)
        except InputError as error:
            refusal = error
        kept, absent = every, [group for group in dwindled if self._counts[group] < 0.5]
        spare = deserted(self.earlier, best.model) if best and dwindled else set()
        for dropped in [absent] * (len(absent) > 1) + [[x] for x in dwindled[:_MOST_DROPPED]]:
            fewer = np.setdiff1d(kept, dropped)
            tried = self._try(self.earlier, fewer, fewer) if 0 < len(fewer) < len(kept) else None
            if tried and (not best or spare >= {*dropped} or tried.beats(best)):
                best, kept = tried, fewer
        searched = None
        if best is None or dwindled or self._origins(best.model).min() < _SETTLED:
            best = (searched := self._better_by_search(best) if best else self._search()) or best
        if best is None:
            assert refusal
            raise refusal
        return self._finished(best, was_searched=searched is not None)

    def _dwindled(self) -> list[int]:
        """The groups that the earlier model finds few of these rows for, the emptiest first."""
        counts = self._counts
        fewest = policy.HANDFUL if self.earlier._density else 1  # a centre needs no spread
        least = np.maximum(_DWINDLED * self.earlier.weights * counts.sum(), fewest)
        return [group for group in np.argsort(counts).tolist() if counts[group] < least[group]]

    def _better_by_search(self, rival: _Attempt) -> _Attempt | None:
        """Only if the rows have changed. Otherwise it would just cut them up in another way."""
        expected = self.earlier.weights * self._counts.sum()
        least = np.minimum(_DWINDLED * expected, expected - _BEYOND_CHANCE * np.sqrt(expected))
        if (self._counts < least).any():
            margin = _CLEARLY_BETTER
        elif has_widened(self.earlier, rival.model):
            margin = max(_CLEARLY_BETTER, _WORTHWHILE * self.job.data.total_weight)
        else:
            return None
        found = self._search()
        is_better = found and found.beats(rival, margin) and not deserted(self.earlier, found.model)
        return found if is_better else None

    def _search(self) -> _Attempt | None:
        if not self.job.context.budget.allows("a new search for groups that may have moved far"):
            return None
        options = replace(self.job.options, intervals=False)
        try:
            found = self.fit(replace(self.job, options=options)).model
        except InputError:
            return None
        return self._try(found, matching(self.earlier, found), np.arange(len(found.weights)))

    def _try(self, model: Grouping, groups: Integers, places: Integers) -> _Attempt | None:
        try:
            return self._fit(self._from(model, groups), places)
        except InputError:
            return None

    def _fit(self, start: Resumption, places: Integers, intervals: bool = False) -> _Attempt:
        options = replace(self.job.options, k=len(places), intervals=intervals)
        outcome = self.fit(replace(self.job, options=options, start=start))
        return _Attempt(start, places, outcome, outcome.model._among(self.earlier, places))

    def _from(self, model: Grouping, groups: Integers) -> Resumption:
        return Resumption(model, groups, self._sample, self.job.data.columns, self.job.options.seed)

    def _finished(self, best: _Attempt, was_searched: bool) -> Outcome:
        (start, places, outcome, model), wants_intervals = best, self.job.options.intervals
        if len(places) < len(self.earlier.weights):
            lost = ["No intervals are given, since a group has vanished."] * wants_intervals
            warnings = [*lost, *map(_renumbered, outcome.warnings)]
            outcome = replace(outcome, warnings=warnings, tabulate=None)
        elif wants_intervals:
            _, _, outcome, model = self._fit(start, places, intervals=True)
        told = [*self._warnings(model, was_searched), *changed_categories(self.earlier, model)]
        moved = movement(self.earlier, model, self._flows(model))
        return replace(outcome, model=model, warnings=[*told, *outcome.warnings], movement=moved)

    def _warnings(self, model: Grouping, was_searched: bool) -> Iterator[str]:
        names, origins = self.earlier._group_names, self._origins(model)
        if was_searched:
            yield (
                "A new search fits these rows far better than the earlier groups do. Its groups "
                "took the numbers of the nearest earlier ones, so check that they mean the same."
            )
        for group in np.flatnonzero(model.weights == 0).tolist():
            yield (
                f"{group_title(group, names)} has vanished: too few of these rows are like it. "
                "It keeps its number with a share of 0, and a later refit can bring it back."
            )
        for group in np.flatnonzero(origins < _RECOGNISED)[:_MOST_DROPPED]:
            yield (
                f"Group {group_label(group, names)} may not be the same group as before: the "
                f"earlier model puts {percent(1 - origins[group])} of its rows elsewhere."
            )

    def _origins(self, model: Grouping) -> Floats:
        """Of each group's rows, the share that the earlier model puts in it too."""
        flows = self._flows(model)[:, :-1]
        sizes = flows.sum(0)
        return np.where(sizes > 0, flows.diagonal() / np.where(sizes > 0, sizes, 1), 1.0)

    def _flows(self, model: Grouping) -> Floats:
        """The sample's rows by their earlier group and their later. Noise, as -1, is last."""
        before, after = (self._from(x, np.arange(0)).labels() for x in (self.earlier, model))
        flows = np.zeros((len(model.weights) + 1,) * 2)
        np.add.at(flows, (before, after), weights_of(self._sample))
        return flows

    @cached_property
    def _counts(self) -> Floats:
        """(k,) the sample's rows in each earlier group."""
        start = self._from(self.earlier, np.arange(len(self.earlier.weights)))
        return weights_of(self._sample) / self.job.data.row_weight @ start.memberships()

    @cached_property
    def _sample(self) -> Block:
        size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(self.earlier.means.shape))
        return self.job.data.sample(size, self.job.context.rng)


def _renumbered(warning: str) -> str:
    """The fit that gave a warning about its components did not count those that have vanished."""
    aside = " (This counts only the groups that remain, from 0.)"
    return warning.plain + aside if isinstance(warning, Diagnostic) else warning
