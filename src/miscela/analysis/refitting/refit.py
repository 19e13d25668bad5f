"""Going on from an earlier mixture or k-means model, so that a group's number keeps its meaning.

EM from the earlier groups is usually all there is to it. But a group whose rows have gone would
take half of a neighbour's, and one that has moved far would be lost. So where a group dwindles or
rows change sides, that fit must beat one without the group, and one from a new search. But BIC is
not enough: it favours dividing a neighbour, another cut of the same rows, or giving a number to
rows of a new kind. So no fit is taken unless the rows that fit an earlier group stay in it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from miscela import policy
from miscela.analysis.job import Job
from miscela.analysis.refitting.change import NOTABLE, Change
from miscela.analysis.refitting.comparison import deserted, has_widened, matching
from miscela.arrays import Floats, Integers
from miscela.data.blocks import weights_of
from miscela.data.memory import MemoryRows
from miscela.diagnostics import Diagnostic
from miscela.errors import InputError
from miscela.fitting.resumption import Resumption
from miscela.kernels.mixing import Block
from miscela.models.model import Grouping
from miscela.report.findings import Outcome

_DWINDLED = 0.25  # of a group's earlier share
_SETTLED = 0.8  # of a group's rows, that were its own under the earlier model
_CLEARLY_BETTER = 10.0  # in BIC, after Kass and Raftery (1995)
_WORTHWHILE = 0.1  # in BIC, for each row
_BEYOND_CHANCE = 4  # standard deviations of a count
_MOST_DROPPED = 10

_SEARCHED = (
    "A new search fits these rows far better than the earlier groups do. Its groups took the "
    "numbers of the nearest earlier ones, so check that they mean the same."
)
_WITHOUT_UNLIKE = (
    "The rows that fit no earlier group were kept from the fit, since they would have changed what "
    "the groups mean. Each is given the nearest."
)
_KEPT = (
    "Left free, the fit would become another grouping, so it was held to the earlier groups. For "
    "that other grouping, fit without --start."
)
_HELD = "The groups were moved by one step only."


class _Attempt(NamedTuple):
    job: Job
    places: Integers
    """The earlier groups that the outcome's stand for."""
    outcome: Outcome
    model: Grouping
    """With its groups in those places."""
    notes: tuple[str, ...] = ()

    def beats(self, rival: "_Attempt", margin: float = 0.0) -> bool:
        return self.outcome.cost + margin < rival.outcome.cost


@dataclass(frozen=True)
class Refit(Change):
    fit: Callable[[Job], Outcome]

    def run(self) -> Outcome:
        every, dwindled = np.arange(len(self.earlier.weights)), self._dwindled()
        best = refusal = None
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
        if best is None or dwindled or self.origins(best.model).min() < _SETTLED:
            best = (self._better_by_search(best) if best else self._search()) or best
        if best is None:
            assert refusal
            raise refusal
        has_newcomers = not dwindled and NOTABLE < self.share_unlike < 0.5
        if not self.keeps_groups(best.model) or (
            has_newcomers and has_widened(self.earlier, best.model)
        ):
            best = self._restrained(np.setdiff1d(every, absent))
            best = best._replace(notes=(_KEPT, *best.notes))
        return self._finished(best)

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
        if not found or deserted(self.earlier, found.model) or not self.keeps_groups(found.model):
            return None
        return found if found.beats(rival, margin) else None

    def _search(self) -> _Attempt | None:
        if not self.job.context.budget.allows("a new search for groups that may have moved far"):
            return None
        options = replace(self.job.options, intervals=False)
        try:
            found = self.fit(replace(self.job, options=options)).model
        except InputError:
            return None
        groups = matching(self.earlier, found, self.staying(found)[:-1, :-1])
        tried = self._try(found, groups, np.arange(len(found.weights)))
        return tried and tried._replace(notes=(_SEARCHED,))

    def _restrained(self, groups: Integers) -> _Attempt:
        """On the rows that fit an earlier group, and if need be for one step only."""
        start, job, notes = self._from(self.earlier, groups), self.job, tuple[str, ...]()
        if self.is_unlike.any():
            fits = ~self.is_unlike
            rows, weights = self.sample.rows[fits], weights_of(self.sample)[fits]
            start = start._replace(sample=Block(rows, weights, None, self.sample.has_missing))
            job = replace(job, data=MemoryRows(rows, weights, columns=job.data.columns))
            notes = (_WITHOUT_UNLIKE,)
        found = self._fit(start, groups, job)._replace(notes=notes)
        if self.keeps_groups(found.model):
            return found
        found = self._fit(start._replace(is_one_step=True), groups, job)
        warnings = [each for each in found.outcome.warnings if "converge" not in each]
        return found._replace(
            outcome=replace(found.outcome, warnings=warnings), notes=(*notes, _HELD)
        )

    def _try(self, model: Grouping, groups: Integers, places: Integers) -> _Attempt | None:
        try:
            return self._fit(self._from(model, groups), places)
        except InputError:
            return None

    def _fit(self, start: Resumption, places: Integers, job: Job | None = None) -> _Attempt:
        options = replace(self.job.options, k=len(places), intervals=False)
        outcome = self.fit(job := replace(job or self.job, options=options, start=start))
        return _Attempt(job, places, outcome, outcome.model._among(self.earlier, places))

    def _from(self, model: Grouping, groups: Integers) -> Resumption:
        return Resumption(model, groups, self.sample, self.job.data.columns, self.job.options.seed)

    def _finished(self, best: _Attempt) -> Outcome:
        job, places, outcome, model, notes = best
        wants_intervals = self.job.options.intervals
        if len(places) < len(self.earlier.weights):
            lost = ["No intervals are given, since a group has vanished."] * wants_intervals
            warnings = [*lost, *map(_renumbered, outcome.warnings)]
            outcome = replace(outcome, warnings=warnings, tabulate=None)
        elif wants_intervals and _HELD in notes:
            notes += ("No intervals are given, since the fit is not at its optimum.",)
        elif wants_intervals:
            outcome = self.fit(replace(job, options=replace(job.options, intervals=True)))
            model = outcome.model._among(self.earlier, places)
        return self.told(replace(outcome, model=model, warnings=[*notes, *outcome.warnings]))

    @cached_property
    def _counts(self) -> Floats:
        """(k,) the sample's rows in each earlier group."""
        start = self._from(self.earlier, np.arange(len(self.earlier.weights)))
        return weights_of(self.sample) / self.job.data.row_weight @ start.memberships()


def _renumbered(warning: str) -> str:
    """The fit that gave a warning about its components did not count those that have vanished."""
    aside = " (This counts only the groups that remain, from 0.)"
    return warning.plain + aside if isinstance(warning, Diagnostic) else warning
