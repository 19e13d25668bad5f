"""Bringing a selection's candidates to convergence, with effort only for those that could win."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from miscela import policy
from miscela.budget import SEARCHING
from miscela.data.rows import Rows
from miscela.diagnostics import Status
from miscela.em import Stop
from miscela.errors import CollapseError
from miscela.fitting.build import ModelBuilder
from miscela.fitting.run import Run, finish
from miscela.fitting.selection.candidates import Candidate, assess, choose
from miscela.fitting.selection.eligibility import excused
from miscela.fitting.selection.race import CandidateKey
from miscela.progress import Progress

_SECOND_CHANCES = 4
_FIRST_ROUND_WORK = 1e8  # multiplications
_FEWEST_ITERATIONS = 30
_FINISHED = (Status.CONVERGED, Status.NOT_CONVERGED)


@dataclass(frozen=True, eq=False)
class Refinement:
    """Fits on some rows, each of which stands for `scale` times its weight in the data."""

    builder: ModelBuilder
    rows: Rows
    scale: float = 1.0

    def first_round(self, key: CandidateKey, short_runs: Iterable[Run]) -> Candidate:
        """A bounded fit from the best short run, or the next best if it unexpectedly collapses."""
        if not self.builder.can_fit(*key):
            return self.builder.candidate(*key).marked(Status.TOO_FEW_ROWS)
        short_runs = iter(short_runs)
        if (best := next(short_runs, None)) is None:
            return self._failed(key)
        first = self._fit(key, best, self._affordable(key, best))
        if best.collapsed or first.status is not Status.COLLAPSED:
            return first
        for short in islice((run for run in short_runs if not run.collapsed), _SECOND_CHANCES):
            candidate = self._fit(key, short, self._affordable(key, short))
            if candidate.status is not Status.COLLAPSED:
                return candidate
        return first

    def see_through(
        self, table: dict[CandidateKey, Candidate], keys: Iterable[CandidateKey]
    ) -> None:
        """Go on with the fits that were cut short, as long as they might catch up."""
        settings = self.builder.settings
        for key in sorted(keys, key=lambda key: table[key].cost(settings.criterion)):
            candidate, run = table[key], table[key].run
            if run is None or not was_cut_short(run, settings.max_iter) or run.faults:
                continue
            costs = (each.cost(settings.criterion) for each in table.values() if each.is_sound)
            trace = run.result.trace
            hope = policy.DECISIVE + 2 * policy.OPTIMISM * self.scale * (
                trace[-1] - trace[len(trace) // 2]
            )
            if candidate.cost(settings.criterion) - hope < min(costs, default=math.inf):
                table[key] = replace(self._fit(key, run), heldout=candidate.heldout)
            else:
                table[key] = candidate.marked(Status.SCREENED_OUT, "too far behind to win")

    def finish_contenders(
        self,
        table: dict[CandidateKey, Candidate],
        n_screened: int,
        short_runs: Callable[[CandidateKey], Iterable[Run]],
        progress: Progress,
    ) -> None:
        """Of a table made on a sample, only a few candidates are worth passes over all the data."""
        screened, budget = dict(table), self.builder.settings.budget
        finished: list[CandidateKey] = []
        for key, candidate in screened.items():
            if candidate.run and candidate.status in (Status.CONVERGED, Status.SCREENED_OUT):
                reason = "its figures are scaled up from a sample"
                table[key] = candidate.marked(Status.SCREENED_OUT, reason)

        def finish_on_all(key: CandidateKey, n_done: int) -> None:
            progress("Finishing on all rows", n_done, policy.CONTENDERS)
            before = screened[key]
            after = self.first_round(key, short_runs(key))
            table[key] = replace(
                excused(after) if before.is_excused else after, heldout=before.heldout
            )
            finished.append(key)

        for key in self._queue(screened, self.rows.census.n_used / n_screened):
            n_sound = sum(table[each].status in _FINISHED for each in finished)
            if n_sound == budget.pick(1, policy.CONTENDERS, 2 * policy.CONTENDERS):
                break
            if n_sound and not budget.allows("the runners-up on all the rows", SEARCHING):
                break
            finish_on_all(key, n_sound)
        # For want of a sound candidate a degenerate one is chosen, which also has to see every row.
        while (best := choose(table.values(), self.builder.settings.criterion)).run:
            if (key := CandidateKey(best.n_components, best.structure)) in finished:
                break
            finish_on_all(key, 0)
        self.see_through(table, finished)

    def _queue(self, table: dict[CandidateKey, Candidate], ratio: float) -> Sequence[CandidateKey]:
        """In turn, the best by a fair and by a frugal guess at the cost on all the rows."""
        hopeful = [
            key
            for key, candidate in table.items()
            if candidate.run
            and candidate.status is not Status.COLLAPSED
            and not candidate.fits_rounding
        ]

        def ranked(caution: int) -> list[CandidateKey]:
            # The sample's fit is too good by half a unit for each parameter, times the ratio.
            charge, by = caution * (ratio - 1), self.builder.settings.criterion
            return sorted(hopeful, key=lambda c: table[c].cost(by) + charge * table[c].n_parameters)

        pairs = zip(ranked(4), ranked(1), strict=True)
        return list(dict.fromkeys(key for pair in pairs for key in pair))

    def _affordable(self, key: CandidateKey, short: Run) -> int | None:
        work = self.rows.census.n_used * short.model.row_cost(key.n_components)
        if short.collapsed:
            return min(max(int(_FIRST_ROUND_WORK / work), 4), _FEWEST_ITERATIONS)
        if self.builder.settings.tol != "auto":
            return None
        return max(int(_FIRST_ROUND_WORK / work), _FEWEST_ITERATIONS)

    def _fit(self, key: CandidateKey, short: Run, most_iterations: int | None = None) -> Candidate:
        builder = self.builder
        model, settings = builder.model(*key), builder.settings
        if self.rows is builder.data:
            settings = settings.for_run(f"{key.n_components}-{key.structure.label}")
        elif settings.checkpoint:
            settings = replace(settings, checkpoint=None)
        if most_iterations and most_iterations < settings.max_iter:
            settings = replace(settings, max_iter=most_iterations)
        try:
            run = finish(model, short.params, self.rows, settings, short.collapsed)
        except CollapseError:
            return self._failed(key)
        totals = assess(model, run.params, self.rows)
        return builder.candidate(*key).fitted(run, *(float(self.scale * each) for each in totals))

    def _failed(self, key: CandidateKey) -> Candidate:
        reason = "a covariance matrix became singular"
        return self.builder.candidate(*key).marked(Status.COLLAPSED, reason)


def was_cut_short(run: Run, max_iter: int) -> bool:
    """Whether a run ended at a limit of ours rather than at the user's."""
    return run.result.stop is Stop.ITERATION_LIMIT and run.result.n_iter < max_iter
