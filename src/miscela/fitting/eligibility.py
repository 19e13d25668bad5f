"""A second look at who may win a selection, under the guard, which gives nothing for ties."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from miscela.fitting.criteria import CONVERGED, Candidate, choose
from miscela.fitting.grid import Cell
from miscela.fitting.runs import Run

FITS_ROUNDING = "spurious: its components fit the rounding of the values"
_DECISIVE = 10.0  # a difference in BIC that is very strong evidence (Kass and Raftery, 1995)
_OUTCLASSED = 50.0  # far more than a chance pattern among a few rows tends to earn
_RIVALS = 4
_NEGLIGIBLE_SHARE = 0.01


@dataclass(frozen=True)
class Review:
    """Changes the statuses in a table of candidates."""

    table: dict[Cell, Candidate]
    criterion: str
    guarded_cost: Callable[[Cell], float]

    def demote_those_that_fit_the_rounding(self) -> None:
        """On a coarse grid, narrow components gain likelihood by sitting on the grid's points."""
        sound = [cell for cell, candidate in self.table.items() if candidate.is_sound]
        contenders, least = [], math.inf
        for cell in sorted(sound, key=self._cost):
            if self._cost(cell) > least:
                break
            contenders.append(cell)
            least = min(least, self.guarded_cost(cell))
        for cell in contenders:
            if self.guarded_cost(cell) <= least + _DECISIVE:
                break
            self.table[cell] = replace(self.table[cell], status=FITS_ROUNDING)

    def weigh_the_ruled_out(self) -> Candidate | None:
        """The flawed candidate that scores far better than the leader, if there is one.

        One far outlier can make every sound fit lump the real groups together. A candidate that
        finds more groups, and whose only fault is to give such rows a component, is let through.
        """
        leader = choose(self.table.values(), self.criterion)
        if not leader.is_sound:
            return None
        bar = self.guarded_cost(Cell(leader.n_components, leader.structure)) - _OUTCLASSED
        flawed = [cell for cell, each in self.table.items() if each.run and each.run.faults]
        hopeful = [cell for cell in sorted(flawed, key=self._cost) if self._cost(cell) < bar]
        with_strays = [cell for cell in hopeful if _has_only_strays(self.table[cell])]
        rivals = hopeful[:_RIVALS] + with_strays[:_RIVALS]
        best = min(rivals, key=self.guarded_cost, default=None)
        if best is None or self.guarded_cost(best) >= bar:
            return None
        if best in with_strays and _count_groups(self.table[best]) > leader.n_components:
            self.table[best] = excused(self.table[best])
            return None
        return self.table[best]

    def _cost(self, cell: Cell) -> float:
        return self.table[cell].cost(self.criterion)


def excused(candidate: Candidate) -> Candidate:
    if not _has_only_strays(candidate):
        return candidate
    return replace(candidate, status=CONVERGED, is_excused=True)


def _count_groups(candidate: Candidate) -> int:
    return candidate.n_components - len(_strays(candidate.run) if candidate.run else ())


def _has_only_strays(candidate: Candidate) -> bool:
    run = candidate.run
    return run is not None and {flaw.component for flaw in run.faults} <= _strays(run)


def _strays(run: Run) -> set[int]:
    """The flawed components that hold a handful of rows, or a negligible share of them."""
    negligible = run.counts < _NEGLIGIBLE_SHARE * run.counts.sum()
    return {*run.strays, *(flaw.component for flaw in run.faults if negligible[flaw.component])}
