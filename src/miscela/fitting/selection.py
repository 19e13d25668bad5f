"""Choosing the number of components and the covariance structure."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from miscela import em
from miscela.covariance import Structure
from miscela.data.threads import in_order
from miscela.fitting.criteria import Candidate, choose, rank
from miscela.fitting.eligibility import Review
from miscela.fitting.grid import Cell, Grid
from miscela.fitting.heldout import cross_validate
from miscela.fitting.runs import Run
from miscela.fitting.sample import Sample
from miscela.fitting.sampled import challenge
from miscela.fitting.trials import CONTENDERS, Trials

MOST_AUTO_COMPONENTS = 50
_REFINED = 2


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
            structures = [candidate.structure for candidate in leaders[:CONTENDERS]]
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
            trials = Trials(recipe, recipe.data)
            trials.finish_contenders(self.table, len(self.screen), self._roughs, self.grid.progress)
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
            grid.explore(grid.promising(cells)[:CONTENDERS])
        trials = Trials(grid.recipe, self.screen.rows, self.screen.scale)
        threads = grid.threads_for(len(self.screen), cells)
        screened = in_order(
            lambda cell: trials.first_round(cell, grid.ranked(cell)), cells, threads
        )
        for done, (cell, candidate) in enumerate(zip(cells, screened, strict=True)):
            grid.progress("Comparing", done + 1, len(cells))
            self.table[cell] = candidate
        if grid.recipe.settings.search and len(self.screen) > len(grid.search.sample):
            for cell in sorted(cells, key=lambda cell: self._rank(self.table[cell]))[:_REFINED]:
                self._refine(cell, trials)
        if self._by == "heldout":
            for cell, score in cross_validate(grid, self.screen, counts, structures).items():
                self.table[cell] = replace(self.table[cell], heldout=score)
        trials.see_through(self.table, cells)

    def _refine(self, cell: Cell, trials: Trials) -> None:
        """Search on among the screen's rows, where a small group can earn a component."""
        if (run := self.table[cell].run) and cell.n_components > 1:
            search = replace(self.grid.search, sample=self.screen)
            runs = search.refine(replace(run, model=self.grid.recipe.model(*cell)))
            self.table[cell] = min(self.table[cell], trials.first_round(cell, runs), key=self._rank)

    def _roughs(self, cell: Cell) -> list[Run]:
        """Where a screened candidate can set out from on all the rows, the best first."""
        grid, run = self.grid, self.table[cell].run
        assert run is not None
        if not grid.recipe.settings.search:
            return [run]
        guarded = replace(run, model=grid.recipe.model(*cell))
        search = replace(grid.search, sample=self.screen)
        return challenge(guarded, search, grid.recipe.data, grid.rng) or [run]

    def _guarded_cost(self, cell: Cell) -> float:
        candidate = self.table[cell]
        assert candidate.run is not None
        model, start = self.grid.recipe.model(*cell), candidate.run.params
        run = Run(model, em.fit(model, self.screen.rows, start, gap=0.5, max_iter=100))
        windfall = run.objective - run.merit
        log_likelihood = self.screen.scale * (run.result.log_likelihood - windfall)
        return replace(candidate, log_likelihood=log_likelihood).cost(self._by)
