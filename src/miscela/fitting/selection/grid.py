"""The best optimum of every candidate model, each helped by the solutions of its neighbours."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from miscela.arrays import Integers
from miscela.budget import SEARCHING
from miscela.covariance import Structure
from miscela.data.threads import in_order
from miscela.fitting.build import ModelBuilder
from miscela.fitting.run import Run
from miscela.fitting.search.climb import explore
from miscela.fitting.search.runner import Start, at
from miscela.fitting.search.search import Search
from miscela.fitting.search.starts import unnumbered
from miscela.fitting.selection.race import CandidateKey, Race, Row
from miscela.progress import Progress

_COSTLY_PASS = 400_000  # multiplications
_MOST_UNRACED = 6e7  # for one pass of every candidate: the whole table then takes about a second
_MOST_CHALLENGE = 1e8, 6e8, 2e10  # for one pass of a structure that is no scout, at each effort
_THREADED_WORK = 40_000  # in a smaller pass, threads would mostly wait for Python


class Breadth(NamedTuple):
    """How many starts of each kind a candidate gets."""

    fresh: int
    splits: int
    offered: int
    borrowed: int


# Small tables have many optima and cheap passes. On larger ones the leaders are searched later.
_WIDE, _NARROW = Breadth(2, 2, 4, 1), Breadth(1, 1, 4, 1)


@dataclass(eq=False)
class Grid:
    builder: ModelBuilder
    search: Search
    rng: np.random.Generator
    threads: int
    progress: Progress
    best: dict[CandidateKey, Run] = field(default_factory=dict, init=False)
    tried: dict[CandidateKey, list[Run]] = field(default_factory=dict, init=False)
    explored: dict[CandidateKey, list[Run]] = field(default_factory=dict, init=False)
    skipped: dict[CandidateKey, str] = field(default_factory=dict, init=False)
    """Why a candidate got no run, if it has none."""
    is_raced: bool = field(default=False, init=False)
    _work: int = field(default=0, init=False)
    _offered: set[tuple[int, bytes]] = field(default_factory=set, init=False)

    def fill(self, counts: Sequence[int], structures: Sequence[Structure]) -> None:
        """Go up the counts splitting components, and come down removing them."""
        rows = [[CandidateKey(k, structure) for structure in structures] for k in counts]
        rows = [[key for key in row if self.builder.can_fit(*key)] for row in rows]
        rows, budget = [row for row in rows if row], self.builder.settings.budget
        self._work += sum(self.pass_work(key) for row in rows for key in row)
        # Further counts have the most optima, so a table that began with care is slow to drop it.
        most = _MOST_UNRACED * budget.pick(0, 1, 40) * (3 if self.best else 1)
        self.is_raced |= self._work > most
        # Scouts go first, so that the rest know from the outset what they have to beat.
        for step in (self._scout, self._challenge_scouts) if self.is_raced else (self._climb,):
            rows_done = self._ascend(rows, step)
        for _, row in pairwise(reversed(rows_done)):
            if budget.allows("starts from larger models", SEARCHING):
                row = self.race.contenders(row) if self.is_raced else row
                self._improve(row, self._from_above)
                self._exchange(row)

    @cached_property
    def race(self) -> Race:
        return Race(self.builder, self.best, self.search.sample.scale)

    def pass_work(self, key: CandidateKey) -> int:
        model, k = self.builder.model(*key), key.n_components
        return len(self.search.sample) * model.row_cost(k) + model.family.update_cost(k)

    def explore(self, keys: Sequence[CandidateKey]) -> None:
        """Give these candidates the full search."""
        seeds = dict(zip(keys, self.rng.spawn(len(keys)), strict=True))

        def explore_one(key: CandidateKey) -> list[Run]:
            model, known = self.builder.model(*key), self.best[key]
            bar = self.race.bar(key) if self.is_raced else -math.inf
            runs = explore(self.search, model, key.n_components, seeds[key], [known], bar)
            self.explored[key] = runs
            return runs

        self._improve(keys, explore_one)

    def promising(self, keys: Iterable[CandidateKey]) -> list[CandidateKey]:
        """The candidates that have a short run, by its BIC, with the degenerate ones last."""
        charge = math.log(self.search.sample.weights.sum())

        def standing(key: CandidateKey) -> tuple[bool, float]:
            run = self.best[key]
            cost = charge * self.builder.count_parameters(*key) - 2 * run.penalised_objective
            return run.has_faults, cost

        return sorted((key for key in keys if key in self.best), key=standing)

    def ranked(self, key: CandidateKey) -> Iterator[Run]:
        """A candidate's runs from the best down. The others are ranked only if they are wanted."""
        if best := self.best.get(key):
            yield best
            yield from self.search.rank(run for run in self.tried[key] if run is not best)

    def forget_offers(self) -> None:
        """So that structures that come late can borrow the groupings found before them."""
        self._offered.clear()

    def threads_for(self, n_rows: int, keys: Sequence[CandidateKey]) -> int:
        k = max((key.n_components for key in keys), default=0)
        work = n_rows * k * (len(self.builder.data.columns) + 2)
        return self.threads if work > _THREADED_WORK else 1

    def _ascend(self, rows: Sequence[Row], step: Callable[[Row], None]) -> Sequence[Row]:
        """Take a step in each row while that is worth the time. Returns the rows that had one."""
        settings = self.builder.settings
        for done, row in enumerate(rows):
            k, rest = row[0].n_components, [key for each in rows[done:] for key in each]
            if self.is_raced and settings.open_ended and self.race.has_peaked(k):
                self.skipped |= dict.fromkeys(rest, "past the best number of groups")
                return rows[:done]
            is_begun = any(key in self.best for key in row)
            what = "every shape of the groups" if is_begun else f"{k} or more groups"
            if self.best and not settings.budget.allows(what, SEARCHING):
                self.skipped |= dict.fromkeys(rest, "not tried within the time limit")
                return rows[:done]
            self.progress("Searching", done, len(rows))
            step(row)
        return rows

    def _scout(self, row: Row) -> None:
        self._climb(self.race.scouts(row))

    def _challenge_scouts(self, row: Row) -> None:
        """The leaders with fewer components start afresh, and the rest from the best grouping."""
        race = self.race
        if entrants := [key for key in race.leaders(row) if key not in self.tried]:
            self._climb(entrants)
            self._exchange([key for key in row if key in self.best])
        for leader in race.ranked(row)[:1]:
            grouping = self._grouping_of(self.best[leader])[1]
            others = [key for key in row if key not in self.tried]
            for key in sorted(others, key=lambda key: -self.builder.count_parameters(*key)):
                if twin := race.twin(key, row):
                    self.skipped[key] = f"the same model as {twin.structure.name}"
                elif race.is_bounded(key, row):
                    self.skipped[key] = "it cannot make up for its parameters"
                elif race.keeps_collapsing(key):
                    self.skipped[key] = "it collapses with fewer groups"
                elif race.lacks_rows(key):
                    self.skipped[key] = "too few rows for shared axes in so many columns"
                elif self.pass_work(key) > self.builder.settings.budget.pick(*_MOST_CHALLENGE):
                    self.skipped[key] = "too slow on so many columns at this effort"
                else:
                    self._improve([key], partial(self._from, [grouping]))

    def _climb(self, row: Row) -> None:
        """Fit these candidates from starts of their own, and from each other's groupings."""
        k = row[0].n_components
        fresh = list(islice(self.search.fresh(k, self.rng), self._breadth(k).fresh))
        self._improve(row, partial(self._from_below, fresh))
        if round_ := [key for key in row if self.builder.model(*key).family.compares_columns]:
            unscaled = self.search.unscaled(k, self.rng, thorough=False)
            self._improve(round_, partial(self._from, unscaled))
        self._exchange(row)

    def _grouping_of(self, run: Run) -> tuple[Integers, Start]:
        groups, _, _, memberships = run.model.assign(run.params, True, self.search.sample.block)
        own = np.array(memberships)[:, : len(run.counts)]
        return groups, self.search.from_memberships(np.ascontiguousarray(own))

    def _breadth(self, k: int) -> Breadth:
        model = self.builder.model(k, self.builder.first_structures[-1])
        return (
            _NARROW
            if self.is_raced or len(self.search.sample) * model.row_cost(k) > _COSTLY_PASS
            else _WIDE
        )

    def _improve(
        self, keys: Sequence[CandidateKey], attempt: Callable[[CandidateKey], Iterable[Run]]
    ) -> None:
        def best_for(key: CandidateKey) -> Run | None:
            runs = list(attempt(key))
            self.tried.setdefault(key, []).extend(runs)
            return self.search.best([self.best[key], *runs] if key in self.best else runs)

        # All results are in before any is stored, so that none depends on the order of threads.
        found = list(in_order(best_for, keys, self.threads_for(len(self.search.sample), keys)))
        self.best.update({key: run for key, run in zip(keys, found, strict=True) if run})

    def _from_below(self, fresh: list[Start], key: CandidateKey) -> Iterable[Run]:
        starts = [*self.search.by_subspaces(self.builder.model(*key), key.n_components), *fresh]
        if smaller := self.best.get(CandidateKey(key.n_components - 1, key.structure)):
            splits = self.search.splits(smaller.model, smaller.params)
            starts = [*islice(splits, self._breadth(key.n_components).splits), *starts]
        return self._from(starts, key)

    def _from(self, starts: Iterable[Start], key: CandidateKey) -> Iterable[Run]:
        bar = self.race.short_bar(key) if self.is_raced else -math.inf
        return self.search.race(self.builder.model(*key), starts, self.best.get(key), bar)

    def _from_above(self, key: CandidateKey) -> Iterable[Run]:
        larger = self.best.get(CandidateKey(key.n_components + 1, key.structure))
        if larger is None or key.n_components == 1:
            return []
        reduced = islice(self.search.removals(larger.model, larger.params), 1)
        return self._from(map(at, reduced), key)

    def _exchange(self, row: Row) -> None:
        """Let each structure try the groupings that the others found, each grouping once."""
        if len(row) < 2 or row[0].n_components == 1:
            return
        breadth, offers = self._breadth(row[0].n_components), {}
        for key in self.promising(row)[: breadth.offered]:
            if not (run := self.best[key]).collapsed:
                groups, start = self._grouping_of(run)
                grouping = len(row), unnumbered(groups, key.n_components)
                if grouping not in self._offered:
                    self._offered.add(grouping)
                    offers[key] = start

        def borrow(key: CandidateKey) -> Iterable[Run]:
            model = self.builder.model(*key)
            others = (start for owner, start in offers.items() if owner != key)
            return self._from(self.search.shortlist(model, others, breadth.borrowed), key)

        self._improve(row, borrow)
