"""Choosing the number of components and the covariance structure."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from miscela import policy
from miscela.budget import SEARCHING, Budget
from miscela.covariance import Structure
from miscela.data.threads import in_order
from miscela.diagnostics import Status
from miscela.fitting.run import Run, iterate
from miscela.fitting.sample import Sample
from miscela.fitting.search.climb import explore, refine
from miscela.fitting.search.sampled import challenge
from miscela.fitting.selection.candidates import Candidate, choose, rank
from miscela.fitting.selection.eligibility import Review
from miscela.fitting.selection.factors import next_factors, probe_factors
from miscela.fitting.selection.grid import Grid
from miscela.fitting.selection.heldout import cross_validate
from miscela.fitting.selection.race import CandidateKey
from miscela.fitting.selection.refinement import Refinement

_RIVAL_ROUNDS = 2  # the first can change who leads
_REVIEW_WORK = 5e8  # multiplications


@dataclass(eq=False)
class Selection:
    """Searches on one sample, compares on a larger, and finishes on all the data."""

    grid: Grid
    comparison: Sample
    table: dict[CandidateKey, Candidate] = field(default_factory=dict)
    rival: Candidate | None = None
    """A candidate that was ruled out although it scores far better than the choice."""

    def run(self) -> list[Candidate]:
        """Every candidate. The best of those that converged is the choice."""
        builder = self.grid.builder
        counts: Sequence[int] = builder.counts
        structures = builder.first_structures
        while counts:
            self._add(counts, structures)
            self._vary_factors()
            counts, structures = self._further(sorted(self.table, key=self._place))
        winner = choose(self._all, self._by).n_components
        is_new = any(CandidateKey(winner, x) not in self.table for x in builder.first_structures)
        if is_new and self._budget.allows(f"every shape of {winner} groups", SEARCHING):
            self._add([winner], builder.first_structures)
        if builder.settings.search and self._by != "heldout":
            self._search_rivals()
        if self._by != "heldout" and builder.settings.allows_floor:
            review = Review(self.table, self._by, cache(self._floored_cost))
            review.demote_those_that_fit_the_rounding()
            self.rival = review.weigh_the_ruled_out()
            if builder.settings.search:
                self._replace_spurious()
        if not self.comparison.is_whole:
            refinement = Refinement(builder, builder.data)
            refinement.finish_contenders(
                self.table, len(self.comparison), self._short_runs, self.grid.progress
            )
        return self._all

    @property
    def _all(self) -> list[Candidate]:
        return list(self.table.values())

    @property
    def _by(self) -> str:
        return self.grid.builder.settings.criterion

    @property
    def _budget(self) -> Budget:
        return self.grid.builder.settings.budget

    def _rank(self, candidate: Candidate) -> tuple[int, float]:
        return rank(candidate, self._by)

    def _place(self, key: CandidateKey) -> tuple[int, float]:
        return self._rank(self.table[key])

    def _further(self, ranked: Sequence[CandidateKey]) -> tuple[range, list[Structure]]:
        """If the number is open and the largest leads: more, in the structures that do best."""
        top = max(key.n_components for key in (*ranked, *self.grid.tried))
        last = min(top + max(top // 3, 3), policy.MOST_AUTO_COMPONENTS, len(self.comparison))
        is_open = self.grid.builder.settings.open_ended and not self._budget.warnings
        if not (is_open and ranked and ranked[0].n_components == top):
            return range(0), []
        leaders = [key.structure for key in ranked if key.n_components == top]
        return range(top + 1, last + 1), leaders[: policy.CONTENDERS]

    def _add(self, counts: Sequence[int], structures: Sequence[Structure]) -> None:
        grid, keys = self.grid, [CandidateKey(k, each) for k in counts for each in structures]
        grid.fill(counts, structures)
        # In a race, short runs decide how far to go, so that no search is spent on the way.
        while grid.is_raced and self._by != "heldout":
            more, leaders = self._further(grid.race.ranked(grid.best))
            if not any(grid.builder.can_fit(k, each) for k in more for each in leaders):
                break
            grid.fill(more, leaders)
            keys += [CandidateKey(k, each) for k in more for each in leaders]
        keys += probe_factors(grid) if self._by != "heldout" else []
        if grid.builder.settings.search:
            grid.explore(self._worth_searching(grid.promising(keys)))
        refinement = Refinement(grid.builder, self.comparison.rows, self.comparison.scale)
        threads = grid.threads_for(len(self.comparison), keys)
        self.table.update({key: self._unfitted(key, refinement) for key in keys})
        fitted = grid.race.finalists(keys) if grid.is_raced else grid.promising(keys)

        def fit(key: CandidateKey) -> Candidate | None:
            is_due = key == fitted[0] or self._budget.allows(
                "finishing the other models", SEARCHING
            )
            return refinement.first_round(key, grid.ranked(key)) if is_due else None

        for done, candidate in enumerate(in_order(fit, fitted, threads)):
            grid.progress("Comparing", done + 1, len(fitted))
            self.table[fitted[done]] = candidate or self.table[fitted[done]]
        if grid.builder.settings.search and len(self.comparison) > len(grid.search.sample):
            for key in sorted(keys, key=self._place)[: self._budget.pick(1, 2, 4)]:
                self._refine(key, refinement)
        if self._by == "heldout":
            for key, score in cross_validate(grid, self.comparison, counts, structures).items():
                self.table[key] = replace(self.table[key], heldout=score)
        refinement.see_through(self.table, keys)

    def _unfitted(self, key: CandidateKey, refinement: Refinement) -> Candidate:
        """What is said of a candidate that is not brought to convergence."""
        grid, candidate = self.grid, self.grid.builder.candidate(*key)
        if run := grid.best.get(key):
            log_likelihood = run.result.log_likelihood * grid.search.sample.scale
            candidate = replace(candidate, log_likelihood=log_likelihood)
            if run.has_faults:
                status = Status.COLLAPSED if run.collapsed else Status.SPURIOUS
                return candidate.marked(status, "in a short run, and too far behind to win")
            return candidate.marked(Status.SCREENED_OUT, "too far behind after a short run")
        if key in grid.skipped:
            return candidate.marked(Status.SCREENED_OUT, grid.skipped[key])
        return refinement.first_round(key, [])

    def _worth_searching(self, ranked: Sequence[CandidateKey]) -> list[CandidateKey]:
        grid, most = self.grid, self._budget.pick(1, policy.CONTENDERS, 3 * policy.CONTENDERS)
        if not grid.is_raced:
            return list(ranked[:most])
        return [*ranked[:1], *filter(grid.race.could_win, ranked[1 : (most + 1) // 2])]

    def _search_rivals(self) -> None:
        """A margin means little unless the runner-up was searched as well as the winner.

        The likeliest rivals have a component more or fewer, in the winner's structure or the best.
        """
        grid = self.grid
        refinement = Refinement(grid.builder, self.comparison.rows, self.comparison.scale)
        for _ in range(self._budget.pick(0, _RIVAL_ROUNDS, 2 * _RIVAL_ROUNDS)):
            winner = choose(self._all, self._by)
            k = winner.n_components
            others = [each for each in self._all if each.n_components != k]
            rivals = [winner, *sorted(others, key=self._rank)[:1]]
            keys = [CandidateKey(each.n_components, each.structure) for each in rivals]
            beside = [CandidateKey(count, winner.structure) for count in (k - 1, k + 1)]
            keys += filter(grid.race.could_win, beside) if grid.is_raced else beside
            keys = [
                key for key in dict.fromkeys(keys) if key in grid.best and key not in grid.explored
            ]
            if not keys or not self._budget.allows("searching the runners-up", SEARCHING):
                return
            grid.explore(keys)
            for key in keys:
                found = refinement.first_round(key, grid.ranked(key))
                self.table[key] = min(self.table[key], found, key=self._rank)
            refinement.see_through(self.table, keys)

    def _replace_spurious(self) -> None:
        """A spurious optimum must not hide a sound one of the same model that is nearly as good."""
        grid, search = self.grid, replace(self.grid.search, sound_only=True)
        refinement = Refinement(grid.builder, self.comparison.rows, self.comparison.scale)
        hopes = {
            key: each.cost(self._by)
            + 2 * self.comparison.scale * (run.objective - run.penalised_objective)
            for key, each in self.table.items()
            if each.status is Status.SPURIOUS
            and (run := each.run)
            and run.faults
            and each is not self.rival
        }
        leading = choose(self._all, self._by).structure
        keys = sorted(hopes, key=lambda key: (key.structure != leading, hopes[key]))
        for key in keys[: self._budget.pick(1, policy.CONTENDERS, 2 * policy.CONTENDERS)]:
            winner = choose(self._all, self._by)
            others = (c for c in self._all if c.is_sound and c.n_components != winner.n_components)
            if hopes[key] > min(others, key=self._rank, default=winner).cost(self._by):
                continue
            known = search.rank(grid.tried[key])[:1]
            runs = explore(search, grid.builder.model(*key), key.n_components, grid.rng, known)
            # A run that is barely sound can slide into the spurious optimum as it converges.
            fits = (refinement.first_round(key, [run]) for run in runs if not run.faults)
            found = next((each for each in fits if each.is_sound), None)
            if found and found.cost(self._by) < hopes[key] + policy.OUTCLASSED:
                self.table[key], grid.explored[key] = found, runs

    def _vary_factors(self) -> None:
        """Go on until the criterion itself, on finished fits, prefers no other number."""
        while analysers := [each for each in self._all if each.structure.n_factors]:
            leader = choose(analysers, self._by)
            key = CandidateKey(leader.n_components, leader.structure)
            counts, structures = next_factors(self.grid, key, self.table)
            if len(structures) == 1:
                return
            self.grid.forget_offers()
            self._add(counts, structures)

    def _refine(self, key: CandidateKey, refinement: Refinement) -> None:
        """Search on in the comparison sample, where a small group can earn a component."""
        if (run := self.table[key].run) and key.n_components > 1:
            search = replace(self.grid.search, sample=self.comparison)
            runs = refine(search, replace(run, model=self.grid.builder.model(*key)))
            self.table[key] = min(
                self.table[key], refinement.first_round(key, runs), key=self._rank
            )

    def _short_runs(self, key: CandidateKey) -> list[Run]:
        """Where a screened candidate can set out from on all the rows, the best first."""
        grid, run = self.grid, self.table[key].run
        assert run is not None
        if not grid.builder.settings.search:
            return [run]
        floored = replace(run, model=grid.builder.model(*key))
        search = replace(grid.search, sample=self.comparison)
        return challenge(floored, search, grid.builder.data, grid.rng) or [run]

    def _floored_cost(self, key: CandidateKey) -> float:
        candidate = self.table[key]
        assert candidate.run is not None
        model, start = self.grid.builder.model(*key), candidate.run.params
        max_iter = int(min(max(_REVIEW_WORK / self.grid.pass_work(key), 3), 100))
        run = iterate(model, start, self.comparison.rows, gap=0.5, max_iter=max_iter)
        penalty = run.objective - run.penalised_objective
        log_likelihood = self.comparison.scale * (run.result.log_likelihood - penalty)
        return replace(candidate, log_likelihood=log_likelihood).cost(self._by)
