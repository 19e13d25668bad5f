"""From one grouping of a search to the next: by choice, by hints or by hand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from miscela.analysis.hints import locate, named_rows, rows_at
from miscela.analysis.job import Job
from miscela.analysis.methods.clusters import offering, outcome_of
from miscela.analysis.values import check_pairs, pairs_in
from miscela.clustering.grouping import Level
from miscela.data.threads import serial_blas
from miscela.errors import InputError
from miscela.fitting.clusters.search import ClusterSearch, merged
from miscela.report.findings import Levels, Outcome

Names = Sequence[str | None]

_COMPARED_ROWS = 20_000


@dataclass(frozen=True)
class Step:
    """A grouping, with the job that it answers."""

    job: Job
    outcome: Outcome
    then: tuple[str, ...] = ()
    """The calls that led to it, where the job's options do not."""

    def named(self, names: Names) -> "Step":
        names = names if any(name is not None for name in names) else ()
        return replace(self, outcome=replace(self.outcome, model=self.outcome.model._named(names)))

    def regroup(self, k: int) -> "Step":
        return self._chosen(self._job(k=k), self._levels.search, ())

    def alternative(self, index: int) -> "Step":
        levels, job, n = self._levels, self._job(), len(self._levels.alternatives)
        if not (isinstance(index, Integral) and 0 <= index < n):
            raise InputError(f"There is no alternative {index!r}. There are {n}, numbered from 0.")
        at = levels.offered.index(levels.alternatives[index])
        outcome = offering(job, levels.search, levels.offered, at, named_rows(job))
        return self._with_names(Step(job, outcome, (*self.then, f"alternative({index})")))

    def steer(self, together: Any = (), apart: Any = ()) -> "Step":
        """A new answer about a pair takes the place of an earlier one."""
        yes, no = check_pairs("together", together), check_pairs("apart", apart)
        options = self.job.options
        job = self._job(
            together=(*(x for x in options.together if x not in no), *yes),
            apart=(*(x for x in options.apart if x not in yes), *no),
            k=options.k if self._levels.at == 0 else "auto",
        )
        named, levels = named_rows(job), self._levels
        own = None if levels.at == 0 else replace(levels.level, is_numbered=True)
        return self._chosen(job, levels.search.steered(named and named.hints, own), self.then)

    @serial_blas
    def question(self, avoid: Sequence[int]) -> tuple[int, int]:
        if not all(isinstance(row, Integral) for row in avoid):
            raise InputError("avoid takes a list of rows, by their positions from 0.")
        options = self._job().options
        asked = [row for pair in pairs_in(options.together + options.apart) for row in pair]
        counts = options.counts() if self._levels.at == 0 else None
        rows = self._levels.search.groups.question(counts, rows_at(self.job, [*asked, *avoid]))
        if rows is None:
            raise InputError("There are no two rows left to ask about.")
        first, second = sorted(locate(self.job, rows))
        return first, second

    def split(self, group: int, k: int) -> "Step":
        if not (isinstance(k, Integral) and k > 1):
            raise InputError(f"A group splits into a whole number of groups from 2, not {k!r}.")
        self._job()
        level = self._levels.search.split(self._levels.level, group, int(k))
        return self._edited(level, self._names + [None] * (k - 1), f"split({group}, {k})")

    def merge(self, groups: list[int]) -> "Step":
        if len({*groups}) < 2:
            raise InputError("merge needs two or more different groups.")
        names = self._names
        names[min(groups)] = next((names[x] for x in groups if names[x] is not None), None)
        names = [name for at, name in enumerate(names) if at == min(groups) or at not in groups]
        level = merged(self._levels.level, groups, self.outcome.model.weights)
        return self._edited(level, names, f"merge({', '.join(map(str, groups))})")

    @property
    def _levels(self) -> Levels:
        assert self.outcome.levels
        return self.outcome.levels

    @property
    def _names(self) -> list[str | None]:
        model = self.outcome.model
        return [*model._group_names, *[None] * (len(model.weights) - len(model._group_names))]

    def _job(self, **changes: Any) -> Job:
        if self.job.options.scheduler is not None:
            raise InputError("The Dask cluster's rows are gone. Call miscela.cluster again.")
        unwritten: dict[str, Any] = dict.fromkeys(["out", "save", "report", "rules"])
        return replace(self.job, options=replace(self.job.options, ask=0, **unwritten, **changes))

    def _chosen(self, job: Job, search: ClusterSearch, then: tuple[str, ...]) -> "Step":
        outcome = offering(job, search, search.levels(job.counts()), 0, named_rows(job))
        return self._with_names(Step(job, outcome, then))

    def _edited(self, level: Level, names: Names, call: str) -> "Step":
        job, levels = self._job(), self._levels
        found = levels.search.settle(level)
        outcome = outcome_of(job, levels.search, found, levels.offered, None, named_rows(job))
        return Step(job, outcome, (*self.then, call)).named(names)

    @serial_blas
    def _with_names(self, step: "Step") -> "Step":
        """A name goes to the group that has most of the same rows, if there is one."""
        names, rows = step._names, self._levels.search.draw.rows[:_COMPARED_ROWS]
        if not self.outcome.model._group_names:
            return step
        before, after = (each._levels.level.model.predict(rows) for each in (self, step))
        for group, name in enumerate(self._names):
            if name is not None and len(own := after[(before == group) & (after >= 0)]):
                heir = np.bincount(own).argmax()
                if (own == heir).sum() > ((before == group) | (after == heir)).sum() / 2:
                    names = [None if each == name else each for each in names]
                    names[heir] = name
        return step.named(names)
