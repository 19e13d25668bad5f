"""The search in one bootstrap replicate, for whether a further component gains as much as it did.

A p-value needs only the answer to that, and not the gain itself. So the search ends as soon as the
gain is reached and a second look at the smaller model confirms it, and is longest where it is close.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from miscela.arrays import Floats
from miscela.fitting.enumeration.newcomers import newcomers, standardised
from miscela.fitting.run import Run
from miscela.fitting.search.climb import Effort, Search
from miscela.fitting.search.runner import at, at_end_of
from miscela.objectives.mixture import MixtureEM, MixtureParams

_GLANCE, _ONWARD, _FINAL = Effort(1.0, 3), Effort(0.05, 200), Effort(0.01, 1_000)
_HOPELESS = 5.0  # log-likelihood that, on top of doubling the gain, further starts do not find
_FLOOR_COST = 0.5  # log-likelihood that the floor may hide, on top of a fifth of the gain
_RANDOM_STARTS = 2


def worth(run: Run) -> float:
    """The log-likelihood, less what degenerate components gained by being narrow."""
    return run.result.log_likelihood - (run.objective - run.penalised_objective)


@dataclass(eq=False)
class Contest:
    search: Search
    model: MixtureEM
    """With the floor, for any number of components."""
    rng: np.random.Generator
    _fewer: float = field(default=-math.inf, init=False)

    def reaches(self, truth: MixtureParams, gain: float, n_rounds: int) -> bool | None:
        """Whether one more component gains so much log-likelihood. None if nothing can be fitted."""
        search, model = self.search, self.model
        if not (null := next(search.runs(model, [at(truth)], _ONWARD), None)):
            return None
        base, best = worth(null), 0.0
        for _, starts in zip(range(n_rounds), self._rounds(null), strict=False):
            leaders = search.leader(model, starts, _GLANCE.max_iter)
            for run in search.runs(model, leaders, _ONWARD):
                found = worth(run) - base
                is_new, best = abs(found - best) > _ONWARD.gap, max(best, found)
                if is_new and 1.2 * found + _FLOOR_COST >= gain and self._holds(null, run, gain):
                    return True
            if 2 * best + _HOPELESS < gain:
                break
        return False

    def _holds(self, null: Run, run: Run, gain: float) -> bool:
        """Whether a run's gain stands against the best of the smaller models that it suggests."""
        if self._fewer == -math.inf:
            self._fewer = self._exact(null)
        if (more := self._exact(run)) - self._fewer < gain:
            return False
        search, model, every = self.search, self.model, np.arange(len(run.counts))
        if len(every) > 2:
            reduced = (at(model.select(run.params, every[every != each])) for each in every)
            for glance in search.rank(search.runs(model, reduced, _GLANCE))[:2]:
                self._fewer = max(self._fewer, self._exact(search.resume(glance, _ONWARD)))
        return more - self._fewer >= gain

    def _exact(self, run: Run) -> float:
        """Its worth without the floor, unless it collapses there."""
        exact = next(self.search.runs(self.model.without_floor(), [at_end_of(run)], _FINAL), run)
        return worth(run if exact.collapsed else exact)

    def _rounds(self, null: Run) -> Iterator[Floats]:
        """Memberships for a few starts at a time. Each round tries another row that fits badly."""
        block, rng = self.search.sample.block, self.rng
        _, log_densities, _, before = self.model.assign(null.params, True, block)
        points, k = standardised(self.search.embed(block)), before.shape[1]
        for misfit in log_densities.argsort():
            directions = rng.normal(size=(k, points.shape[1]))
            chances = rng.random((k + 1 + _RANDOM_STARTS, 2))
            yield newcomers(points, before, misfit, directions, chances)
