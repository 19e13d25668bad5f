"""Bringing a selection's candidates to convergence, with effort only for those that could win."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from miscela.data.rows import Rows
from miscela.em import Stop
from miscela.errors import CollapseError
from miscela.fitting.criteria import CONVERGED, Candidate, assess, choose
from miscela.fitting.eligibility import FITS_ROUNDING, excused
from miscela.fitting.grid import Cell
from miscela.fitting.progress import Progress
from miscela.fitting.recipe import Recipe
from miscela.fitting.runs import Run, finish

CONTENDERS = 4
_SECOND_CHANCES = 4
_FIRST_ROUND_WORK = 1e8  # multiplications
_FEWEST_ITERATIONS = 30
_OPTIMISM = 5  # a plateau can end: allow for this many times the gain of the later iterations
_MARGIN = 10.0
_UNFLAWED = (CONVERGED, "not converged")


@dataclass(frozen=True, eq=False)
class Trials:
    """Fits on some rows, each of which stands for `scale` times its weight in the data."""

    recipe: Recipe
    rows: Rows
    scale: float = 1.0

    def first_round(self, cell: Cell, roughs: Iterable[Run]) -> Candidate:
        """A bounded fit from the best rough run, or the next best if it unexpectedly collapses."""
        if not self.recipe.can_fit(*cell):
            return replace(self.recipe.candidate(*cell), status="too few rows for its parameters")
        roughs = iter(roughs)
        if (best := next(roughs, None)) is None:
            return self._failed(cell)
        first = self._fit(cell, best, self._affordable(cell, best))
        if best.collapsed or not first.status.startswith("collapsed"):
            return first
        for rough in islice((run for run in roughs if not run.collapsed), _SECOND_CHANCES):
            candidate = self._fit(cell, rough, self._affordable(cell, rough))
            if not candidate.status.startswith("collapsed"):
                return candidate
        return first

    def see_through(self, table: dict[Cell, Candidate], cells: Iterable[Cell]) -> None:
        """Go on with the fits that were cut short, as long as they might catch up."""
        settings = self.recipe.settings
        for cell in sorted(cells, key=lambda cell: table[cell].cost(settings.criterion)):
            candidate, run = table[cell], table[cell].run
            if run is None or not was_cut_short(run, settings.max_iter) or run.faults:
                continue
            costs = (each.cost(settings.criterion) for each in table.values() if each.is_sound)
            trace = run.result.trace
            hope = _MARGIN + 2 * _OPTIMISM * self.scale * (trace[-1] - trace[len(trace) // 2])
            if candidate.cost(settings.criterion) - hope < min(costs, default=math.inf):
                table[cell] = replace(self._fit(cell, run), heldout=candidate.heldout)
            else:
                table[cell] = replace(candidate, status="screened out: too far behind to win")

    def finish_contenders(
        self,
        table: dict[Cell, Candidate],
        n_screened: int,
        roughs: Callable[[Cell], Iterable[Run]],
        progress: Progress,
    ) -> None:
        """Of a table made on a sample, only a few candidates are worth passes over all the data."""
        screened = dict(table)
        finished: list[Cell] = []
        for cell, candidate in screened.items():
            if candidate.is_sound or candidate.status.startswith("screened out"):
                status = "screened out: its figures are scaled up from a sample"
                table[cell] = replace(candidate, status=status)

        def finish_on_all(cell: Cell, n_done: int) -> None:
            progress("Finishing on all rows", n_done, CONTENDERS)
            before = screened[cell]
            after = self.first_round(cell, roughs(cell))
            table[cell] = replace(
                excused(after) if before.is_excused else after, heldout=before.heldout
            )
            finished.append(cell)

        for cell in self._queue(screened, self.rows.census.n_used / n_screened):
            n_sound = sum(table[each].status.startswith(_UNFLAWED) for each in finished)
            if n_sound == CONTENDERS:
                break
            finish_on_all(cell, n_sound)
        # For want of a sound candidate a flawed one is chosen, which also has to see every row.
        while (best := choose(table.values(), self.recipe.settings.criterion)).run:
            if (cell := Cell(best.n_components, best.structure)) in finished:
                break
            finish_on_all(cell, 0)
        self.see_through(table, finished)

    def _queue(self, table: dict[Cell, Candidate], ratio: float) -> Sequence[Cell]:
        """In turn, the best by a fair and by a frugal guess at the cost on all the rows."""
        hopeful = [
            cell
            for cell, candidate in table.items()
            if candidate.run and not candidate.status.startswith(("collapsed", FITS_ROUNDING))
        ]

        def ranked(caution: int) -> list[Cell]:
            # The sample's fit is too good by half a unit for each parameter, times the ratio.
            charge, by = caution * (ratio - 1), self.recipe.settings.criterion
            return sorted(hopeful, key=lambda c: table[c].cost(by) + charge * table[c].n_parameters)

        pairs = zip(ranked(4), ranked(1), strict=True)
        return list(dict.fromkeys(cell for pair in pairs for cell in pair))

    def _affordable(self, cell: Cell, rough: Run) -> int | None:
        if rough.collapsed:
            return _FEWEST_ITERATIONS
        if self.recipe.settings.tol != "auto":
            return None
        work = self.rows.census.n_used * rough.model.row_cost(cell.n_components)
        return max(int(_FIRST_ROUND_WORK / work), _FEWEST_ITERATIONS)

    def _fit(self, cell: Cell, rough: Run, most_iterations: int | None = None) -> Candidate:
        recipe = self.recipe
        model, settings = recipe.model(*cell), replace(recipe.settings, checkpoint=None)
        if self.rows is recipe.data:
            settings = recipe.settings.for_run(f"{cell.n_components}-{cell.structure.name}")
        if most_iterations:
            settings = replace(settings, max_iter=min(settings.max_iter, most_iterations))
        try:
            run = finish(model, rough.params, self.rows, settings, rough.collapsed)
        except CollapseError:
            return self._failed(cell)
        totals = assess(model, run.params, self.rows)
        return recipe.candidate(*cell).fitted(run, *(float(self.scale * each) for each in totals))

    def _failed(self, cell: Cell) -> Candidate:
        status = "collapsed: a covariance matrix became singular"
        return replace(self.recipe.candidate(*cell), status=status)


def was_cut_short(run: Run, max_iter: int) -> bool:
    """Whether a run ended at a limit of ours rather than at the user's."""
    return run.result.stop is Stop.ITERATION_LIMIT and run.result.n_iter < max_iter
