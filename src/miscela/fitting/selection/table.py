"""The best runs of every candidate on one sample, and how far each is behind the leader."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter, call

import numpy as np

from miscela import policy
from miscela.context import Context
from miscela.data.threads import in_order
from miscela.diagnostics import Status
from miscela.fitting.candidates import Candidate, Key, assess
from miscela.fitting.effort import Effort
from miscela.fitting.problem import Problem
from miscela.fitting.run import Run
from miscela.fitting.sample import Sample
from miscela.fitting.search.search import CAREFUL, SAME_OPTIMUM, SHORT, Search
from miscela.fitting.search.starts import Start

SINGULAR = "a covariance matrix became singular"

# In the criterion, for each parameter of a fit to a sample. It is 1 for a regular model, but spare
# components are free to seek out the sample's noise.
_OPTIMISM = 2.5
_KEPT_RUNS = 5  # the others stand by in case the best collapses as it converges
_STRETCH = 2.0  # in the criterion for each row, which is the cost of spreads e times too wide


@dataclass(eq=False, slots=True)
class Entry:
    """A candidate's sound runs, or its degenerate ones, so that neither kind hides the other."""

    key: Key
    runs: list[Run]
    """The best first."""
    cost: float = math.inf
    """The criterion on all the data as the best run foretells it, in the sample's units."""
    converged: set[Run] = field(default_factory=set)

    @property
    def run(self) -> Run:
        return self.runs[0]

    @property
    def sits_on_ties(self) -> bool:
        """Whether it has collapsed on many rows, as another run of its structure would."""
        return self.run.collapsed and not self.run.count_outlying()

    @property
    def standing(self) -> tuple[bool, float]:
        return not self.run.is_sound, self.cost


@dataclass(eq=False)
class Table:
    problem: Problem
    search: Search
    context: Context
    entries: dict[tuple[Key, bool], Entry] = field(default_factory=dict, init=False)
    """By candidate, and by whether its runs are sound."""
    tried: set[Key] = field(default_factory=set, init=False)
    started: set[Key] = field(default_factory=set, init=False)
    """Those that had starts of their own, and not only their neighbours'."""
    skipped: dict[Key, str] = field(default_factory=dict, init=False)
    """Why a candidate was not tried."""
    searched: dict[Key, list[float]] = field(default_factory=dict, init=False)
    """Those that had the full search, each with the objectives that its starts led to."""
    lent: set[tuple[Key, int]] = field(default_factory=set, init=False)
    """Candidates, each with the hash of a grouping that it has started from."""

    def __post_init__(self) -> None:
        problem, self.effort = self.problem, Effort.of(self.context.budget)
        self.rng = np.random.default_rng(0)
        """The same for any seed, so that luck in one candidate's starts cannot steer the choice."""
        most = max(problem.settings.ranks, default=policy.FIRST_AUTO_FACTORS)
        self.structures = [each for each in problem.structures if each.n_factors <= most]
        """Those to begin with: all, unless the number of factors is left open."""
        self.asked = [Key(k, each) for k in problem.counts for each in self.structures]
        self._growth = len(self.search.views.sample) / len(problem.sample)
        work = self._growth * sum(map(problem.pass_work, filter(problem.can_fit, self.asked)))
        self.is_exhaustive = problem.has_cheap_passes and work <= self.effort.exhaustive_work
        """Whether passes are so cheap that every candidate is seen through."""

    @property
    def is_whole(self) -> bool:
        """Whether its sample has all the rows."""
        return self.search.views.sample.is_whole

    def of(self, key: Key) -> list[Entry]:
        """A candidate's entries, the sound one first."""
        return [x for x in (self.entries.get((key, True)), self.entries.get((key, False))) if x]

    def ranked(self, k: int | None = None) -> list[Entry]:
        """All the entries, or those with k components, with the degenerate ones last."""
        entries = (x for x in self.entries.values() if k in (None, x.key.n_components))
        return sorted(entries, key=attrgetter("standing"))

    def listed(self) -> list[Key]:
        """All that were asked for or tried, by their numbers and then in the structures' order."""
        places = {structure: at for at, structure in enumerate(self.problem.structures)}
        return sorted({*self.asked, *self.tried}, key=lambda key: (key[0], places[key.structure]))

    def candidate(self, key: Key) -> Candidate:
        """What is said of one that is not brought to convergence on all the rows."""
        described, sample = partial(self.problem.candidate, key), self.search.views.sample
        if not self.problem.can_fit(key):
            return described(Status.TOO_FEW_ROWS)
        for run in (entry.run for entry in self.of(key)):
            reason = "too far behind to win" if sample.is_whole else "by its figures on a sample"
            candidate = described(run.verdict.status or Status.SCREENED_OUT, reason)
            return replace(
                candidate, run=run, log_likelihood=run.result.log_likelihood * sample.scale
            )
        if key in self.tried:
            return described(Status.COLLAPSED, SINGULAR)
        return described(Status.SCREENED_OUT, self.skipped.get(key, "not tried in the time limit"))

    def ends(self, key: Key, is_sound: bool) -> list[float]:
        """Where its starts led, the best first. A neighbour's can come later, and do better."""
        ends, entry = self.searched.get(key, []), self.entries.get((key, is_sound))
        is_bettered = entry and ends and entry.run.objective > ends[0] + SAME_OPTIMUM
        return [entry.run.objective, *ends] if entry and is_bettered else ends

    def threshold(self, key: Key, leader: Entry | None) -> float:
        """The objective that would bring a candidate within reach of the leader."""
        least = leader.cost if leader else math.inf
        return (self._penalty(key) - least - policy.OUTCLASSED) / 2

    def could_win(self, entry: Entry, leader: Entry) -> bool:
        """Whether its cost, projected a few iterations on, is within reach of the leader's."""
        return entry.cost - 2 * entry.run.projected_gain <= leader.cost + policy.OUTCLASSED

    def contenders(self) -> list[Entry]:
        """The entries of the leader's kind that could win, the leader first."""
        ranked = self.ranked()
        alike = (each for each in ranked if each.run.is_sound == ranked[0].run.is_sound)
        return [each for each in alike if self.could_win(each, ranked[0])]

    def rivals(self) -> list[Entry]:
        """The degenerate entries that score far better than a sound leader, the best first."""
        ranked = self.ranked()
        return [each for each in ranked if each.cost < ranked[0].cost - policy.OUTCLASSED]

    def scaled_up(self, entry: Entry) -> Run:
        """Its best run, with the counts and so the verdict that it would have on all the rows."""
        run, scale = entry.run, self.search.views.sample.scale
        unit = self.problem.data.row_weight / scale
        return run if self.is_whole else Run(run.model, run.result, unit)

    def outlier_fits(self) -> list[Entry]:
        """The rivals whose only fault is to give a few outliers components to themselves.

        One far outlier can make every sound fit lump the real groups together, cut them up or
        stretch them. So these count as sound if the best rival is one, and the leader is so harmed.
        """
        rivals, sample = self.rivals(), self.search.views.sample
        if not rivals or not (n_outlying := rivals[0].run.count_outlying()):
            return []
        leader = self.ranked()[0]
        is_stretched = leader.cost - rivals[0].cost > _STRETCH * sample.weights.sum()
        if not is_stretched and _has_groups_of(leader.run, rivals[0].run, n_outlying, sample):
            return []
        return [x for x in rivals if self.could_win(x, rivals[0]) and x.run.count_outlying()]

    def leaders(self) -> list[Entry]:
        """The entries that may be chosen, the likeliest first."""
        return self.outlier_fits() or self.contenders()

    def try_starts(self, starts: Mapping[Key, Iterable[Start]]) -> None:
        """Give candidates a short run from each of some starts."""
        leader = min(self.entries.values(), key=attrgetter("standing"), default=None)
        tasks: dict[Key, Callable[[], list[Run]]] = {}
        for key, own in starts.items():
            # A new component can be slow to take hold, so the leader's structure is given time.
            runs_on = self.is_exhaustive or (leader and leader.key.structure == key.structure)
            threshold = -math.inf if runs_on else self.threshold(key, leader)
            if sound := self.entries.get((key, True)):
                threshold = max(threshold, sound.run.penalised_objective)
            tasks[key] = partial(self.search.runs, self.problem.model(key), own, SHORT, threshold)
        found = list(in_order(call, tasks.values(), self.threads(tasks)))
        for key, runs in zip(tasks, found, strict=True):
            self.add(key, runs)

    def converge(self, entries: Iterable[Entry]) -> bool:
        """Run their best runs on, in which some prove degenerate. Whether any had to."""
        due = [each for each in entries if each.run not in each.converged]
        threads = self.threads([each.key for each in due])
        resumed = list(in_order(lambda each: self.search.resume(each.run, CAREFUL), due, threads))
        for entry in due:
            self._keep(entry, entry.run.is_sound, entry.runs[1:])
        for entry, run in zip(due, resumed, strict=True):
            self.add(entry.key, [run], is_converged=True)
        return bool(due)

    def add(self, key: Key, runs: list[Run], is_converged: bool = False) -> None:
        self.tried.add(key)
        for is_sound in {run.is_sound for run in runs}:
            entry = self.entries.get((key, is_sound)) or Entry(key, [])
            own = [run for run in runs if run.is_sound == is_sound]
            self._keep(entry, is_sound, self.search.rank([*entry.runs, *own])[:_KEPT_RUNS])
            entry.converged = {*entry.converged, *own * is_converged} & {*entry.runs}

    def on(self, search: Search) -> "Table":
        """An empty table for other rows."""
        return replace(self, search=search)

    def threads(self, keys: Iterable[Key]) -> int:
        """For their runs, of which all are in before any is kept, so that no order matters."""
        keys = list(keys)
        return self.problem.threads_for(keys, self._growth) if len(keys) > 1 else 1

    def _keep(self, entry: Entry, is_sound: bool, runs: list[Run]) -> None:
        if not runs:
            del self.entries[entry.key, is_sound]
            return
        if not entry.runs or runs[0] is not entry.run:
            best, rows = runs[0], self.search.rows
            is_icl = self.problem.settings.criterion == "icl"
            overlap = assess(best.model, best.params, rows)[1] if is_icl else 0.0
            entry.cost = self._penalty(entry.key) + 2 * (overlap - best.penalised_objective)
        entry.runs, self.entries[entry.key, is_sound] = runs, entry

    def _penalty(self, key: Key) -> float:
        """The criterion's own, and what a fit to a sample owes to that sample's noise."""
        problem, scale = self.problem, self.search.views.sample.scale
        is_bayesian = problem.settings.criterion in ("bic", "icl")
        charge = math.log(problem.data.total_weight) if is_bayesian else 2.0
        unseen_share = max(1 - 1 / scale, 0.0)
        return problem.count_parameters(key) * (charge / scale + _OPTIMISM * unseen_share)


def _has_groups_of(run: Run, rival: Run, n_outlying: int, sample: Sample) -> bool:
    """Whether each of a run's components has most of the rows of one of a rival's larger ones."""
    k, larger = len(run.counts), rival.counts.argsort()[n_outlying:]
    if len(larger) != k:
        return False
    own, theirs = (
        x.model.assign(x.params, False, sample.block).groups % (k + 1 + n_outlying)
        for x in (run, rival)
    )
    return len({np.bincount(own[theirs == each], minlength=1).argmax() for each in larger}) == k
