"""A second look at who may win a selection, with the floor, under which ties gain nothing."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from miscela import policy
from miscela.diagnostics import Status, worded
from miscela.fitting.selection.candidates import Candidate, choose
from miscela.fitting.selection.race import CandidateKey

_FITS_ROUNDING = worded("its {component}s fit the rounding of the values")
_RIVALS = 4


@dataclass(frozen=True)
class Review:
    """Changes the statuses in a table of candidates."""

    table: dict[CandidateKey, Candidate]
    criterion: str
    floored_cost: Callable[[CandidateKey], float]

    def demote_those_that_fit_the_rounding(self) -> None:
        """On a coarse grid, narrow components gain likelihood by sitting on the grid's points."""
        sound = [key for key, candidate in self.table.items() if candidate.is_sound]
        contenders, least = [], math.inf
        for key in sorted(sound, key=self._cost):
            if self._cost(key) > least:
                break
            contenders.append(key)
            least = min(least, self.floored_cost(key))
        for key in contenders:
            if self.floored_cost(key) <= least + policy.DECISIVE:
                break
            self.table[key] = replace(self.table[key], fits_rounding=True).marked(
                Status.SPURIOUS, _FITS_ROUNDING
            )

    def weigh_the_ruled_out(self) -> Candidate | None:
        """The degenerate candidate that scores far better than the leader, if there is one.

        One far outlier can make every sound fit lump the real groups together. A candidate that
        finds more groups, and whose only fault is to give such rows a component, is let through.
        """
        leader = choose(self.table.values(), self.criterion)
        if not leader.is_sound:
            return None
        bar = (
            self.floored_cost(CandidateKey(leader.n_components, leader.structure))
            - policy.OUTCLASSED
        )
        degenerate = [key for key, each in self.table.items() if each.run and each.run.faults]
        hopeful = [key for key in sorted(degenerate, key=self._cost) if self._cost(key) < bar]
        with_strays = [key for key in hopeful if _has_only_strays(self.table[key])]
        rivals = hopeful[:_RIVALS] + with_strays[:_RIVALS]
        best = min(rivals, key=self.floored_cost, default=None)
        if best is None or self.floored_cost(best) >= bar:
            return None
        if best in with_strays and _count_groups(self.table[best]) > leader.n_components:
            self.table[best] = excused(self.table[best])
            return None
        return self.table[best]

    def _cost(self, key: CandidateKey) -> float:
        return self.table[key].cost(self.criterion)


def excused(candidate: Candidate) -> Candidate:
    if not _has_only_strays(candidate):
        return candidate
    return replace(candidate, is_excused=True).marked(Status.CONVERGED)


def _count_groups(candidate: Candidate) -> int:
    return candidate.n_components - len(candidate.run.outlying if candidate.run else ())


def _has_only_strays(candidate: Candidate) -> bool:
    return candidate.run is not None and candidate.run.has_only_strays
