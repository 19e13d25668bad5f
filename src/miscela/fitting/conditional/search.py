"""The best optimum for each number of groups, each helped by the one before."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, takewhile

import numpy as np

from miscela import policy
from miscela.arrays import Floats
from miscela.budget import SEARCHING, Budget
from miscela.covariance import Structure
from miscela.diagnostics import Status
from miscela.errors import CollapseError
from miscela.fitting.conditional.study import StudyBuilder
from miscela.fitting.run import Run, finish, polish
from miscela.fitting.sample import Sample
from miscela.fitting.search.climb import explore
from miscela.fitting.search.runner import Start, at
from miscela.fitting.search.search import CAREFUL, SHORT, Search
from miscela.fitting.selection.candidates import Candidate, assess

_SAMPLED_ROWS, _FEWEST_UNITS, _UNITS_FOR_EACH_PARAMETER = 5_000, 500, 20
_AFFORDABLE = 2e7  # rows × cost of a row × starts, past which there are fewer starts
_FEWEST_STARTS, _MOST_STARTS = 8, 48
_AT_THE_FLOOR = 1 - 1 / policy.SINGULAR
_FINISHED = 3
_INSTANT = 1e6  # rows × cost of a row, below which a time limit gains nothing by stopping EM
_NEAR = 1.0  # log-likelihood by which a careful run may yet overtake another


@dataclass(eq=False)
class Ascent:
    """Gives each number of groups a light search of every structure, and on request a full one."""

    builder: StudyBuilder
    rng: np.random.Generator
    explored: dict[tuple[int, Structure], list[Run]] = field(default_factory=dict, init=False)
    _runs: dict[int, dict[Structure, list[Run]]] = field(default_factory=dict, init=False)

    def candidates(self, k: int, in_full: bool) -> list[Candidate]:
        """One for each structure that the rows allow."""
        builder, search = self.builder, self._search
        if k not in self._runs:
            self._runs[k] = self._glance(k)
        if not (runs := self._runs[k]):
            return [builder.candidate(k, next(iter(builder.structures)))]
        if k > 1:
            self._explore(k, self._leader(k, runs), in_full)
            for structure in runs if len(runs) > 1 and self._allows("other shapes") else ():
                borrowed = search.runs(builder.model(structure), self._offer(k, runs), SHORT)
                runs[structure] = search.rank([*runs[structure], *borrowed])
            if in_full:
                self._explore(k, self._leader(k, runs), in_full)
        leader = self._leader(k, runs)
        return [
            self._finished(builder.candidate(k, structure), own, in_full and structure == leader)
            for structure, own in runs.items()
        ]

    def polished(self, candidate: Candidate) -> Candidate:
        """At the optimum itself, where that is cheap."""
        if candidate.run is None:
            return candidate
        data = self.builder.study.units
        run = polish(candidate.run, data, self.builder.settings)
        return candidate.fitted(run, *assess(run.model, run.params, data))

    @cached_property
    def _search(self) -> Search:
        builder, study = self.builder, self.builder.study
        model = builder.model(next(iter(builder.structures)))
        n_rows = _SAMPLED_ROWS * builder.settings.budget.pick(1, 1, 4)
        size = max(
            n_rows * study.fitted.units.size // len(study.fitted.weights),
            _UNITS_FOR_EACH_PARAMETER * model.count_parameters(builder.settings.counts[-1]),
            _FEWEST_UNITS,
        )
        sample, family = Sample.draw(study.units, size, self.rng), model.family
        return Search(sample, family.embed, builder.settings, is_wide=family.is_for_wide_data)

    def _leader(self, k: int, runs: dict[Structure, list[Run]]) -> Structure:
        scale, criterion = self._search.sample.scale, self.builder.settings.criterion

        def standing(structure: Structure) -> tuple[bool, float]:
            if not runs[structure]:
                return True, np.inf
            run = runs[structure][0]
            scored = self.builder.candidate(k, structure)
            scored = scored.fitted(run, scale * run.penalised_objective, 0.0)
            return bool(run.faults), scored.cost(criterion)

        return min(runs, key=standing)

    def _allows(self, step: str) -> bool:
        return self.builder.settings.budget.allows(step, SEARCHING)

    def _glance(self, k: int) -> dict[Structure, list[Run]]:
        builder, search = self.builder, self._search
        runs: dict[Structure, list[Run]] = {}
        fresh = list(islice(search.fresh(k, self.rng), 2))
        for structure in builder.structures:
            is_due = not any(runs.values()) or self._allows("other shapes")
            if is_due and builder.can_fit(k, structure):
                starts = chain(self._moves(k, structure), fresh, self._offer(k, runs))
                raced = search.race(builder.model(structure), starts, None, -np.inf)
                runs[structure] = search.rank(raced)
        return runs

    def _moves(self, k: int, structure: Structure) -> Iterator[Start]:
        """From the best with a group fewer, and with a group more."""
        for smaller in self._runs.get(k - 1, {}).get(structure, [])[:1]:
            yield from islice(self._search.splits(smaller.model, smaller.params), 2)
        for larger in self._runs.get(k + 1, {}).get(structure, [])[:1]:
            yield from map(at, islice(self._search.removals(larger.model, larger.params), 2))

    def _offer(self, k: int, runs: dict[Structure, list[Run]]) -> Iterator[Start]:
        """The groups that the best structure so far has found."""
        if k > 1 and any(runs.values()):
            run = runs[self._leader(k, runs)][0]
            found = run.model.assign(run.params, True, self._search.sample.block)
            yield self._search.from_memberships(np.array(found.memberships))

    def _explore(self, k: int, structure: Structure, in_full: bool) -> None:
        """Many short runs, of which the best go on. In full, the engine's own search follows."""
        search, model, runs = self._search, self.builder.model(structure), self._runs[k]
        if (k, structure) in self.explored:
            return
        affordable = _AFFORDABLE / (len(search.sample) * model.row_cost(k))
        count = np.clip(affordable, _FEWEST_STARTS, _MOST_STARTS if in_full else _FEWEST_STARTS)
        count = int(count * self.builder.settings.budget.pick(0.3, 1, 5))

        def in_time(_: object) -> bool:
            return self._allows("further starts")

        scattered = map(search.from_memberships, islice(self._scattered(k), count))
        starts = takewhile(in_time, chain(self._moves(k, structure), scattered))
        short = search.rank([*runs[structure], *search.runs(model, starts, SHORT)])
        leaders = takewhile(in_time, short[: 1 + count // 4])
        careful = [search.resume(run, CAREFUL) for run in leaders]
        runs[structure] = search.rank([*careful, *short[len(careful) :]])
        if in_full and self._allows("further starts"):
            runs[structure] = explore(search, model, k, self.rng, runs[structure])
            self.explored[k, structure] = runs[structure]

    def _scattered(self, k: int) -> Iterator[Floats]:
        """Without end, memberships that found each group on a few units taken at random.

        Lines cross, so rows that lie close together need not belong together. Among few enough
        rows, though, there is a fair chance that most are of one group.
        """
        study, m = self.builder.study, len(self._search.sample)
        n_terms = len(study.given.basis) if study.given else 2
        fewest = -(-(n_terms + 1) * study.fitted.units.size // len(study.fitted.weights))
        while True:
            for size in (fewest, 2 * fewest, 5 * fewest):
                chosen = self.rng.permutation(m)[: k * size]
                memberships = np.full((m, k), 0.1 / m)
                memberships[chosen, np.arange(len(chosen)) % k] = 1
                yield memberships

    def _finished(self, candidate: Candidate, runs: list[Run], leads: bool) -> Candidate:
        """On all the units. A run can collapse on the way, and a leader can be overtaken."""
        search, data, settings = self._search, self.builder.study.units, self.builder.settings
        cost = self.builder.model(candidate.structure).row_cost(candidate.n_components)
        if cost * self.builder.study.fitted.units.size < _INSTANT:
            settings = replace(settings, budget=Budget(settings.budget.effort))
        fits: list[Run] = []
        for run in _distinct(runs, policy.BETTER / 10 if search.sample.is_whole else _NEAR):
            best = search.best(fits)
            if best and (not leads or len(fits) == _FINISHED):
                break
            if best and not best.faults and search.worth(run) < search.worth(runs[0]) - _NEAR:
                break
            is_flat = run.model.family.narrowness(run.params.components) > _AT_THE_FLOOR
            is_lost = (run.collapsed or is_flat) and search.sample.is_whole
            with suppress(CollapseError):
                fits.append(finish(run.model, run.params, data, settings, is_lost))
        if not (best := search.best(fits)):
            return candidate.marked(Status.COLLAPSED)
        return candidate.fitted(best, *assess(best.model, best.params, data))


def _distinct(runs: Iterable[Run], gap: float) -> Iterator[Run]:
    latest = np.inf
    for run in runs:
        if abs(run.objective - latest) > gap:
            latest = run.objective
            yield run
