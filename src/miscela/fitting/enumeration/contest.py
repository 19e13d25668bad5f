"""The search in one bootstrap replicate, for whether a further component gains as much as it did.

A p-value needs only the answer to that, and not the gain itself. So the search ends as soon as the
gain is reached and a second look at the smaller model confirms it. It is longest where it is close.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from miscela import policy
from miscela.arrays import Floats
from miscela.fitting.enumeration.newcomers import newcomers, standardised
from miscela.fitting.enumeration.trials import GLANCE, Trial, Trials
from miscela.fitting.search.search import SHORT, Effort
from miscela.objectives.mixture import MixtureParams

_ONWARD, _FINAL = Effort(0.05, 200), Effort(0.01, 1_000)
_RANDOM_STARTS = 2  # in a round
_RETURNS = 3  # to the best optimum, after which no better one is expected


@dataclass(eq=False)
class Contest:
    trials: Trials
    gain: float
    """The log-likelihood that one more component gained in the real rows."""
    rng: np.random.Generator
    _fewer: float = field(default=-math.inf, init=False)

    def is_reached(self, truth: MixtureParams, n_rounds: int) -> bool | None:
        """None if not even the model that the rows were drawn from can be fitted."""
        trials, gain = self.trials, self.gain
        if not (null := trials.run(truth, _ONWARD)):
            return None
        best, n_returns = 0.0, 0
        for _, starts in zip(range(n_rounds), self._rounds(null), strict=False):
            leader = trials.leader(starts)
            if leader and gain > _most_after_short_run(leader.worth - null.worth):
                leader = trials.resume(leader, SHORT)
                if leader and gain > _most_after_short_run(max(leader.worth - null.worth, best)):
                    return False
            if not (leader := leader and trials.resume(leader, _ONWARD)):
                continue
            found = leader.worth - null.worth
            is_known = best > 0 and abs(found - best) < policy.BETTER / 2
            if not is_known and gain <= _most_without_floor(found) and self._holds(null, leader):
                return True
            n_returns = n_returns + 1 if is_known else n_returns * (found < best)
            best = max(best, found)
            if n_returns == _RETURNS or gain > _most_from_more_starts(best):
                break
        return False

    def _holds(self, null: Trial, larger: Trial) -> bool:
        """Whether a gain stands against the best of the smaller models that it suggests."""
        trials, every = self.trials, np.arange(larger.n_components)
        if self._fewer == -math.inf:
            self._fewer = self._exact(null)
        if (more := self._exact(larger)) - self._fewer >= self.gain and len(every) > 2:
            params = trials.params(larger)
            reduced = (trials.model.select(params, every[every != each]) for each in every)
            glances = filter(None, (trials.run(each, GLANCE) for each in reduced))
            for glance in sorted(glances, key=lambda trial: -trial.worth)[:2]:
                self._fewer = max(self._fewer, self._exact(glance))
        return max(more - self._fewer, 0) >= self.gain

    def _exact(self, trial: Trial) -> float:
        """Its worth at the optimum without the floor, unless it collapses there."""
        exact = self.trials.resume(trial, _FINAL, floored=False)
        return exact.worth if exact and not exact.collapsed else trial.worth

    def _rounds(self, null: Trial) -> Iterator[Floats]:
        """Memberships for a few starts at a time. Each round tries another row that fits badly."""
        model, block, k = self.trials.model, self.trials.block, null.n_components
        _, log_densities, _, before = model.assign(self.trials.params(null), True, block)
        points = standardised(model.family.embed(block))
        for misfit in log_densities.argsort():
            directions = self.rng.normal(size=(k, points.shape[1]))
            chances = self.rng.random((k + 1 + _RANDOM_STARTS, 2))
            yield newcomers(points, np.asarray(before), misfit, directions, chances)


# Generous bounds on what a gain in log-likelihood may yet become.


def _most_after_short_run(gain: float) -> float:
    return 3 * max(gain, 0) + 12


def _most_from_more_starts(gain: float) -> float:
    return 2 * gain + 5


def _most_without_floor(gain: float) -> float:
    return 1.2 * gain + 0.5
