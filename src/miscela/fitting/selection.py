"""Choosing the number of components and the covariance structure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice

from miscela import em
from miscela.covariance import Structure
from miscela.data.rows import Rows
from miscela.data.threads import in_order
from miscela.errors import CollapseError
from miscela.fitting.criteria import CONVERGED, Candidate, assess, choose, rank
from miscela.fitting.eligibility import FITS_ROUNDING, Review, excused
from miscela.fitting.grid import Cell, Grid
from miscela.fitting.heldout import cross_validate
from miscela.fitting.runs import Run, finish
from miscela.fitting.sample import Sample

MOST_AUTO_COMPONENTS = 50
_HOPELESS_ITERATIONS = 20
_CONTENDERS = 4
_SECOND_CHANCES = 4


@dataclass(eq=False)
class Selection:
    """Searches on the grid's sample, compares on the screen, and finishes on all the data."""

    grid: Grid
    screen: Sample
    table: dict[Cell, Candidate] = field(default_factory=dict)
    rival: Candidate | None = None
    """A candidate that was ruled out although it scores far better than the choice."""

    def run(self) -> list[Candidate]:
        """Every candidate. The best of those that converged is the choice."""
        recipe = self.grid.recipe
        counts: Sequence[int] = recipe.counts
        structures = list(recipe.structures)
        while counts:
            self._add(counts, structures)
            top = counts[-1]
            if not recipe.settings.open_ended or choose(self._all, self._by).n_components < top:
                break
            leaders = sorted((c for c in self._all if c.n_components == top), key=self._rank)
            structures = [candidate.structure for candidate in leaders[:_CONTENDERS]]
            last = min(top + max(top // 3, 3), MOST_AUTO_COMPONENTS, len(self.screen))
            counts = range(top + 1, last + 1)
        winner = choose(self._all, self._by).n_components
        if any(Cell(winner, each) not in self.table for each in recipe.structures):
            self._add([winner], list(recipe.structures))
        if self._by != "heldout" and recipe.settings.guards:
            review = Review(self.table, self._by, cache(self._guarded_cost))
            review.demote_those_that_fit_the_rounding()
            self.rival = review.weigh_the_ruled_out()
        if not self.screen.is_whole:
            self._finish_contenders()
        return self._all

    @property
    def _all(self) -> list[Candidate]:
        return list(self.table.values())

    @property
    def _by(self) -> str:
        return self.grid.recipe.settings.criterion

    def _rank(self, candidate: Candidate) -> tuple[int, float]:
        return rank(candidate, self._by)

    def _add(self, counts: Sequence[int], structures: Sequence[Structure]) -> None:
        grid, cells = self.grid, [Cell(k, each) for k in counts for each in structures]
        grid.fill(counts, structures)
        if grid.recipe.settings.search:
            grid.explore(self._promising([cell for cell in cells if cell in grid.best]))
        screened = in_order(self._screen, cells, grid.threads_for(len(self.screen), cells))
        for done, (cell, candidate) in enumerate(zip(cells, screened, strict=True)):
            grid.progress("Comparing", done + 1, len(cells))
            self.table[cell] = candidate
        if self._by == "heldout":
            for cell, score in cross_validate(grid, self.screen, counts, structures).items():
                self.table[cell] = replace(self.table[cell], heldout=score)

    def _promising(self, cells: list[Cell]) -> list[Cell]:
        """The cells that could win, by the BIC of their rough fits."""
        charge = math.log(self.grid.search.sample.weights.sum())

        def cost(cell: Cell) -> float:
            run = self.grid.best[cell]
            return charge * run.model.count_parameters(cell.n_components) - 2 * run.merit

        return sorted(cells, key=lambda cell: (bool(self.grid.best[cell].faults), cost(cell)))[
            :_CONTENDERS
        ]

    def _screen(self, cell: Cell) -> Candidate:
        """Finish the best run, or one of the next best if it unexpectedly collapses."""
        best = self.grid.best.get(cell)
        first = self._finish(cell, best, self.screen.rows, self.screen.scale)
        if best is None or best.collapsed or not first.status.startswith("collapsed"):
            return first
        others = (run for run in self.grid.search.rank(self.grid.tried[cell]) if not run.collapsed)
        for run in islice((run for run in others if run is not best), _SECOND_CHANCES):
            candidate = self._finish(cell, run, self.screen.rows, self.screen.scale)
            if not candidate.status.startswith("collapsed"):
                return candidate
        return first

    def _finish(self, cell: Cell, rough: Run | None, data: Rows, scale: float) -> Candidate:
        recipe = self.grid.recipe
        blank = recipe.candidate(*cell)
        if not recipe.can_fit(*cell):
            return replace(blank, status="too few rows for so many parameters")
        failed = replace(blank, status="collapsed: a covariance matrix became singular")
        if rough is None:
            return failed
        model, settings = recipe.model(*cell), replace(recipe.settings, checkpoint=None)
        if data is recipe.data:
            settings = recipe.settings.for_run(f"{cell.n_components}-{cell.structure.name}")
        if rough.collapsed and data is not recipe.data:
            settings = replace(settings, max_iter=min(settings.max_iter, _HOPELESS_ITERATIONS))
        try:
            run = finish(model, rough.params, data, settings, rough.collapsed)
        except CollapseError:
            return failed
        log_likelihood, doubt = (float(scale * total) for total in assess(model, run.params, data))
        return blank.fitted(run, log_likelihood, doubt)

    def _guarded_cost(self, cell: Cell) -> float:
        candidate = self.table[cell]
        assert candidate.run is not None
        model, start = self.grid.recipe.model(*cell), candidate.run.params
        run = Run(model, em.fit(model, self.screen.rows, start, gap=0.5, max_iter=100))
        windfall = run.objective - run.merit
        log_likelihood = self.screen.scale * (run.result.log_likelihood - windfall)
        return replace(candidate, log_likelihood=log_likelihood).cost(self._by)

    def _finish_contenders(self) -> None:
        """Only a few candidates are worth passes over all the data."""
        data = self.grid.recipe.data
        ratio = data.census.n_used / len(self.screen.block.rows)
        hopeful = {
            cell: candidate
            for cell, candidate in self.table.items()
            if candidate.run and not candidate.status.startswith(("collapsed", FITS_ROUNDING))
        }

        def scaled_up(cell: Cell) -> float:
            # The sample's fit is too good by half a unit for each parameter, times the ratio.
            return hopeful[cell].cost(self._by) + (ratio - 1) * hopeful[cell].n_parameters

        def frugal(cell: Cell) -> float:
            return scaled_up(cell) + (ratio - 1) * 3 * hopeful[cell].n_parameters

        ranked = zip(sorted(hopeful, key=frugal), sorted(hopeful, key=scaled_up), strict=True)
        queue = list(dict.fromkeys(cell for pair in ranked for cell in pair))
        screened, n_sound = dict(self.table), 0
        for cell, candidate in screened.items():
            if candidate.status == CONVERGED:
                status = "screened out: its figures are scaled up from a sample"
                self.table[cell] = replace(candidate, status=status)
        for cell in queue:
            self.grid.progress("Finishing on all rows", n_sound, _CONTENDERS)
            finished = self._finish(cell, screened[cell].run, data, 1.0)
            finished = excused(finished) if screened[cell].is_excused else finished
            self.table[cell] = replace(finished, heldout=screened[cell].heldout)
            n_sound += finished.status.startswith((CONVERGED, "not converged"))
            if n_sound == _CONTENDERS:
                break
