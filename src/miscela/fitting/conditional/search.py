"""The best optimum for each number of groups, each helped by the one before."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice, takewhile

import numpy as np

from miscela import policy
from miscela.arrays import Floats
from miscela.covariance import Structure
from miscela.diagnostics import Status
from miscela.errors import CollapseError
from miscela.fitting.conditional.study import StudyBuilder
from miscela.fitting.run import Run, finish, polish
from miscela.fitting.sample import Sample
from miscela.fitting.search.climb import CAREFUL, SHORT, Search, Start
from miscela.fitting.selection.candidates import Candidate, assess

_SAMPLED_ROWS, _FEWEST_UNITS, _UNITS_FOR_EACH_PARAMETER = 5_000, 500, 20
_AFFORDABLE = 2e7  # rows × cost of a row × starts, past which there are fewer starts
_FEWEST_STARTS = 8
_FINISHED = 3
_NEAR = 1.0  # log-likelihood by which a careful run may yet overtake another


@dataclass(eq=False)
class Ascent:
    """Goes up the numbers of groups: a light search of each structure, a full one of the best."""

    builder: StudyBuilder
    rng: np.random.Generator
    explored: dict[tuple[int, Structure], list[Run]] = field(default_factory=dict, init=False)
    _latest: dict[Structure, Run] = field(default_factory=dict, init=False)

    def candidates(self, k: int) -> list[Candidate]:
        builder, search = self.builder, self._search
        runs: dict[Structure, list[Run]] = {}
        fresh = list(islice(search.fresh(k, self.rng), 2))
        for structure in builder.structures:
            is_due = not any(runs.values()) or builder.settings.budget.allows("other shapes")
            if is_due and builder.can_fit(k, structure):
                starts = chain(self._splits(k, structure), fresh, self._offer(k, runs))
                runs[structure] = search.rank(search.runs(builder.model(structure), starts, SHORT))
        if k > 1 and runs:
            self._explore(k, self._leader(k, runs), runs)
            for structure in runs.keys() if len(runs) > 1 else ():
                borrowed = search.runs(builder.model(structure), self._offer(k, runs), CAREFUL)
                runs[structure] = search.rank([*runs[structure], *borrowed])
            self._explore(k, self._leader(k, runs), runs)
        self._latest = {structure: own[0] for structure, own in runs.items() if own}
        leader = self._leader(k, runs) if runs else None
        return [
            self._finished(builder.candidate(k, structure), runs[structure], structure == leader)
            for structure in runs
        ] or [builder.candidate(k, next(iter(builder.structures)))]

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

    def _splits(self, k: int, structure: Structure) -> Iterator[Start]:
        smaller = self._latest.get(structure)
        if smaller and len(smaller.counts) == k - 1:
            yield from islice(self._search.splits(smaller.model, smaller.params), 2)

    def _offer(self, k: int, runs: dict[Structure, list[Run]]) -> Iterator[Start]:
        """The groups that the best structure so far has found."""
        if k > 1 and any(runs.values()):
            run = runs[self._leader(k, runs)][0]
            found = run.model.assign(run.params, True, self._search.sample.block)
            yield self._search.from_memberships(np.array(found.memberships))

    def _explore(self, k: int, structure: Structure, runs: dict[Structure, list[Run]]) -> None:
        search, model = self._search, self.builder.model(structure)
        budget = self.builder.settings.budget
        if (k, structure) in self.explored or not budget.allows("more starts"):
            return
        affordable = _AFFORDABLE / (len(search.sample) * model.row_cost(k))
        count = int(np.clip(affordable, _FEWEST_STARTS, 12 * k) * budget.pick(0.3, 1, 5))
        starts = map(search.from_memberships, islice(self._scattered(k), count))
        in_time = takewhile(lambda _: budget.allows("more starts"), starts)
        short = search.rank([*runs[structure], *search.runs(model, in_time, SHORT)])
        leaders = takewhile(lambda _: budget.allows("more starts"), short[: 1 + count // 4])
        careful = [search.resume(run, CAREFUL) for run in leaders]
        found = search.rank([*careful, *short[len(careful) :]])
        if budget.allows("more starts"):
            found = search.explore(model, k, self.rng, found)
        runs[structure] = self.explored[k, structure] = found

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
        """On all the units. A run can collapse on the way, or be overtaken."""
        fits: list[Run] = []
        for run in _distinct(runs):
            best = self._search.best(fits)
            if (
                best
                and not best.faults
                and (not leads or run.objective < runs[0].objective - _NEAR)
            ):
                break
            with suppress(CollapseError):
                is_lost = run.collapsed and self._search.sample.is_whole
                data, settings = self.builder.study.units, self.builder.settings
                fits.append(finish(run.model, run.params, data, settings, is_lost))
            if fits and (len(fits) == _FINISHED or not leads):
                break
        if not (best := self._search.best(fits)):
            return candidate.marked(Status.COLLAPSED)
        return candidate.fitted(best, *assess(best.model, best.params, self.builder.study.units))


def _distinct(runs: Iterable[Run]) -> Iterator[Run]:
    latest = np.inf
    for run in runs:
        if abs(run.objective - latest) > policy.BETTER / 10:
            latest = run.objective
            yield run
