"""Which candidates are worth their passes, where fitting them all with care would take long."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import filterfalse, islice
from typing import NamedTuple

from miscela import policy
from miscela.covariance import Entrywise, Structure
from miscela.em.compiled.loop import HOPE
from miscela.fitting.build import ModelBuilder
from miscela.fitting.run import Run

_SCOUTS = ("VII", "VVI", "EEE", "VVV")  # the freest of each kind, which can find what others miss
_RISES = 2  # of its cost in a row, after which a scout retires and the count stops rising
_FEW_ANGLES = 0, 600, 5_000  # at each effort: those of 35 and 100 columns
_CHANCE_GAIN = 0.8  # Wilks: a needless parameter adds 1 to twice the log-likelihood, on average


class CandidateKey(NamedTuple):
    n_components: int
    structure: Structure


Row = Sequence[CandidateKey]
"""Candidates with one number of components."""


@dataclass(frozen=True, eq=False)
class Race:
    """Costs are the criterion on all the data as the sample foretells it, in the sample's units."""

    builder: ModelBuilder
    best: Mapping[CandidateKey, Run]
    scale: float
    """The weight in the data that a unit of the sample's stands for."""

    def cost(self, key: CandidateKey) -> float:
        run = self.best.get(key)
        return self._penalty(key) - 2 * run.penalised_objective if run else math.inf

    def ranked(self, keys: Iterable[CandidateKey]) -> list[CandidateKey]:
        """Those that have a run, with the degenerate ones last."""
        run = (key for key in keys if key in self.best)
        return sorted(run, key=lambda key: (self.best[key].has_faults, self.cost(key)))

    def scouts(self, row: Row) -> Row:
        """The structures that are tried with every number of components, until they retire."""
        below, offered = self._below(row), {key.structure.name for key in row}

        def is_scout(structure: Structure) -> bool:
            is_typical = structure.name in _SCOUTS or not offered.intersection(_SCOUTS)
            is_alone = not isinstance(structure, Entrywise)
            return (is_typical or is_alone) and not self._has_retired(below, structure)

        scouts = [key for key in row if is_scout(key.structure) and not self.keeps_collapsing(key)]
        return scouts or self.leaders(row) or row[:1]

    def leaders(self, row: Row) -> Row:
        """Those whose structures did best with fewer components."""
        below = self._below(row)
        earlier = self.ranked(CandidateKey(below, key.structure) for key in row)
        sound = [key for key in earlier[:2] if below > 1 and not self._sits_on_ties(key)]
        near = {key.structure for key in sound if self.could_win(key)}
        near = near if any(key in self.best for key in row) else {x.structure for x in earlier[:1]}
        if not self.builder.settings.open_ended:  # each count that was asked for is reported
            near |= {key.structure for key in self.ranked(self.best)[:1]}
        return [key for key in row if key.structure in near]

    def has_peaked(self, k: int) -> bool:
        """Whether the last few counts below `k` each did worse than the one before, and far."""
        firsts = {key.n_components: key for key in reversed(self.ranked(self.best))}
        recent = [firsts.get(count) for count in range(k - _RISES - 1, k)]
        costs = [self.cost(key) for key in recent if key]
        is_rising = len(costs) > _RISES and costs == sorted(costs)
        return is_rising and not any(self.could_win(key) for key in recent[1:] if key)

    def bar(self, key: CandidateKey) -> float:
        """The objective that would bring a candidate within reach of the leader."""
        leaders = self.ranked(self.best)[:1]
        least = min(map(self.cost, leaders), default=math.inf)
        return (self._penalty(key) - least - policy.OUTCLASSED) / 2

    def short_bar(self, key: CandidateKey) -> float:
        """A new component can be slow to take hold, so the leader's structure is given time."""
        is_leading = any(x.structure == key.structure for x in self.ranked(self.best)[:1])
        return -math.inf if is_leading else self.bar(key)

    def could_win(self, key: CandidateKey) -> bool:
        """By where its best run was heading. A degenerate one may yet be replaced or excused."""
        return key in self.best and _heading(self.best[key]) >= self.bar(key)

    def is_bounded(self, key: CandidateKey, row: Iterable[CandidateKey]) -> bool:
        """Whether a freer structure has done so badly that this one cannot win.

        It can gain no more than that one, less what that one's further parameters gain by chance.
        """
        own, bar = self._count(key), self.bar(key)
        return any(
            _heading(self.best[freer]) - _CHANCE_GAIN * (self._count(freer) - own) / 2 < bar
            for freer in row
            if freer in self.best and _contains(freer.structure, key.structure)
        )

    def lacks_rows(self, key: CandidateKey) -> bool:
        """Whether its shared axes would creep on for hundreds of costly steps, fitting noise."""
        few = self.builder.settings.budget.pick(*_FEW_ANGLES)
        return self.builder.count_shared_angles(key.structure) > max(few, len(self.builder.sample))

    def twin(self, key: CandidateKey, row: Row) -> CandidateKey | None:
        """An earlier name for the same model that has had a run, as one component has several."""
        earlier = (x for x in row[: row.index(key)] if x.n_components == 1 and x in self.best)
        return next((x for x in earlier if self._count(x) == self._count(key)), None)

    def contenders(self, keys: Iterable[CandidateKey]) -> list[CandidateKey]:
        """Those that could win, and the best with each number of components. The best is first."""
        ranked = self.ranked(keys)
        firsts = {key.n_components: key for key in reversed(ranked)}
        hopeful = self._hopeful(ranked)
        return [key for key in ranked if firsts[key.n_components] == key or key in hopeful]

    def finalists(self, keys: Iterable[CandidateKey]) -> list[CandidateKey]:
        """The contenders to finish. Of counts not asked for, only the runner-up is needed."""
        keys = self.contenders(keys)
        if not self.builder.settings.open_ended:
            return keys
        runners_up = [key for key in keys if key.n_components != keys[0].n_components][:1]
        wanted = {*keys[:1], *runners_up, *self._hopeful(keys)}
        return [key for key in keys if key in wanted]

    def keeps_collapsing(self, key: CandidateKey) -> bool:
        """Whether its structure has lately collapsed on many tied rows, as it would again."""
        earlier = sorted(
            (x for x in self.best if x.structure == key.structure and x[0] < key.n_components),
            key=lambda x: x.n_components,
        )
        return len(earlier) >= _RISES and all(map(self._sits_on_ties, earlier[-_RISES:]))

    def _sits_on_ties(self, key: CandidateKey) -> bool:
        return self.best[key].collapsed and not self.best[key].has_only_strays

    def _hopeful(self, ranked: Iterable[CandidateKey]) -> set[CandidateKey]:
        """Of the degenerate, a few may yet be mended or excused, and one may call for a warning."""
        hopeful = list(filter(self.could_win, ranked))
        faulty = [key for key in hopeful if self.best[key].has_faults]
        mendable = islice(filterfalse(self._sits_on_ties, faulty), policy.CONTENDERS)
        return {*hopeful} - {*faulty} | {*faulty[:1], *mendable}

    def _below(self, row: Row) -> int:
        counts = (key.n_components for key in self.best)
        return max((count for count in counts if count < row[0].n_components), default=0)

    def _has_retired(self, k: int, structure: Structure) -> bool:
        counts = sorted({key.n_components for key in self.best if key.n_components <= k})
        if counts and CandidateKey(k, structure) not in self.best:
            return True
        costs = [self.cost(CandidateKey(count, structure)) for count in counts]
        return len(costs) > _RISES and min(costs[-_RISES:]) > min(costs[:-_RISES])

    def _count(self, key: CandidateKey) -> int:
        return self.builder.count_parameters(*key)

    def _penalty(self, key: CandidateKey) -> float:
        """A fit to a sample is too good by half a unit for each parameter."""
        builder, share = self.builder, min(1 / self.scale, 1.0)
        is_bayesian = builder.settings.criterion in ("bic", "icl")
        charge = math.log(builder.data.total_weight) if is_bayesian else 2.0
        return self._count(key) * (charge / self.scale + 1 - share)


def _heading(run: Run) -> float:
    trace = run.result.trace
    gain = max(trace.item(-1) - trace.item(-2), 0.0) if len(trace) > 1 else 0.0
    return run.objective + HOPE * gain


def _contains(freer: Structure, other: Structure) -> bool:
    return isinstance(freer, Entrywise) and isinstance(other, Entrywise) and freer.contains(other)
