"""The best optimum of every candidate model, each helped by the solutions of its neighbours."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from miscela.arrays import Integers
from miscela.covariance import Structure
from miscela.data.threads import in_order
from miscela.fitting.progress import Progress
from miscela.fitting.recipe import Recipe
from miscela.fitting.runs import Run
from miscela.fitting.search import Search, Start, at

_COSTLY_PASS = 400_000  # multiplications
_THREADED_WORK = 40_000  # in a smaller pass, threads would mostly wait for Python


class Breadth(NamedTuple):
    """How many starts of each kind a candidate gets."""

    fresh: int
    splits: int
    offered: int
    borrowed: int


# Small tables have many optima and cheap passes. On larger ones the leaders are searched later.
_WIDE, _NARROW = Breadth(2, 2, 4, 1), Breadth(1, 1, 4, 1)


class Cell(NamedTuple):
    n_components: int
    structure: Structure


@dataclass(eq=False)
class Grid:
    recipe: Recipe
    search: Search
    rng: np.random.Generator
    threads: int
    progress: Progress
    best: dict[Cell, Run] = field(default_factory=dict, init=False)
    tried: dict[Cell, list[Run]] = field(default_factory=dict, init=False)
    explored: dict[Cell, list[Run]] = field(default_factory=dict, init=False)
    _offered: set[tuple[int, bytes]] = field(default_factory=set, init=False)

    def fill(self, counts: Sequence[int], structures: Sequence[Structure]) -> None:
        """Go up the counts splitting components, and come down removing them."""
        rows = [[Cell(k, structure) for structure in structures] for k in counts]
        rows = [[cell for cell in row if self.recipe.can_fit(*cell)] for row in rows]
        for done, (k, row) in enumerate(zip(counts, rows, strict=True)):
            self.progress("Searching", done, len(counts))
            fresh = list(islice(self.search.fresh(k, self.rng), self._breadth(k).fresh))
            self._improve(row, partial(self._from_below, fresh))
            if round_ := [cell for cell in row if self.recipe.model(*cell).family.compares_columns]:
                unscaled = self.search.unscaled(k, self.rng, thorough=False)
                self._improve(round_, partial(self._from, unscaled))
            self._exchange(row)
        for _, row in pairwise(reversed(rows)):
            self._improve(row, self._from_above)
            self._exchange(row)

    def explore(self, cells: Sequence[Cell]) -> None:
        """Give these candidates the full search."""
        seeds = dict(zip(cells, self.rng.spawn(len(cells)), strict=True))

        def explore_one(cell: Cell) -> list[Run]:
            model, known = self.recipe.model(*cell), self.best[cell]
            runs = self.search.explore(model, cell.n_components, seeds[cell], [known])
            self.explored[cell] = runs
            return runs

        self._improve(cells, explore_one)

    def promising(self, cells: Iterable[Cell]) -> list[Cell]:
        """The cells that have a rough fit, by its BIC, with the flawed ones last."""
        charge = math.log(self.search.sample.weights.sum())

        def standing(cell: Cell) -> tuple[bool, float]:
            run = self.best[cell]
            cost = charge * run.model.count_parameters(cell.n_components) - 2 * run.merit
            return bool(run.faults), cost

        return sorted((cell for cell in cells if cell in self.best), key=standing)

    def ranked(self, cell: Cell) -> Iterator[Run]:
        """A candidate's runs from the best down. The others are ranked only if they are wanted."""
        if best := self.best.get(cell):
            yield best
            yield from self.search.rank(run for run in self.tried[cell] if run is not best)

    def threads_for(self, n_rows: int, cells: Sequence[Cell]) -> int:
        k = max((cell.n_components for cell in cells), default=0)
        work = n_rows * k * (len(self.recipe.data.columns) + 2)
        return self.threads if work > _THREADED_WORK else 1

    def _breadth(self, k: int) -> Breadth:
        model = self.recipe.model(k, list(self.recipe.structures)[-1])
        return _NARROW if len(self.search.sample) * model.row_cost(k) > _COSTLY_PASS else _WIDE

    def _improve(self, cells: Sequence[Cell], attempt: Callable[[Cell], Iterable[Run]]) -> None:
        def best_for(cell: Cell) -> Run | None:
            runs = list(attempt(cell))
            self.tried.setdefault(cell, []).extend(runs)
            return self.search.best([self.best[cell], *runs] if cell in self.best else runs)

        # All results are in before any is stored, so that none depends on the order of threads.
        found = list(in_order(best_for, cells, self.threads_for(len(self.search.sample), cells)))
        self.best.update({cell: run for cell, run in zip(cells, found, strict=True) if run})

    def _from_below(self, fresh: list[Start], cell: Cell) -> Iterable[Run]:
        starts = fresh
        if smaller := self.best.get(Cell(cell.n_components - 1, cell.structure)):
            splits = self.search.splits(smaller.model, smaller.params)
            starts = [*islice(splits, self._breadth(cell.n_components).splits), *starts]
        return self._from(starts, cell)

    def _from(self, starts: Iterable[Start], cell: Cell) -> Iterable[Run]:
        return self.search.race(self.recipe.model(*cell), starts, self.best.get(cell))

    def _from_above(self, cell: Cell) -> Iterable[Run]:
        larger = self.best.get(Cell(cell.n_components + 1, cell.structure))
        if larger is None or cell.n_components == 1:
            return []
        reduced = islice(self.search.removals(larger.model, larger.params), 1)
        return self._from(map(at, reduced), cell)

    def _exchange(self, row: Sequence[Cell]) -> None:
        """Let each structure try the groupings that the others found, each grouping once."""
        if len(row) < 2 or row[0].n_components == 1:
            return
        block, k = self.search.sample.block, row[0].n_components
        breadth, offers = self._breadth(k), {}
        for cell in self.promising(row)[: breadth.offered]:
            if not (run := self.best[cell]).collapsed:
                groups, _, _, memberships = run.model.assign(run.params, True, block)
                if (grouping := (len(row), _unnumbered(groups))) not in self._offered:
                    self._offered.add(grouping)
                    offers[cell] = self.search.from_memberships(np.array(memberships)[:, :k].copy())

        def borrow(cell: Cell) -> Iterable[Run]:
            model = self.recipe.model(*cell)
            others = (start for owner, start in offers.items() if owner != cell)
            return self._from(self.search.shortlist(model, others, breadth.borrowed), cell)

        self._improve(row, borrow)


def _unnumbered(groups: Integers) -> bytes:
    """The same for any numbering of the same groups."""
    _, firsts, codes = np.unique(groups, return_index=True, return_inverse=True)
    return firsts[codes].tobytes()
