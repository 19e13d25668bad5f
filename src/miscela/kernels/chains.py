"""The passes along Markov chains: forward and backward, the likeliest path, and a random one.

Chains lie end to end in a table that has a row for each step. No chance is below `LEAST_CHANCE`,
and each row is scaled by its likeliest state, so no sum can underflow.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from miscela.arrays import Floats, Integers, Mask
from miscela.kernels.jit import jit

LEAST_CHANCE = 1e-100
_NEGLIGIBLE = -400.0  # even beside a state that has only the least chance


class Smoothed(NamedTuple):
    memberships: Floats
    """(n, k) given the whole chain, times the weights."""
    log_densities: Floats
    """(n,) of each row, given those before it."""
    counts: Floats
    """(k + 1, k) the expected moves from each state, and last the expected first states."""


class Chains(NamedTuple):
    """Where some rows lie among all the steps, of which some may have no row."""

    is_first: Mask
    """For each step, whether a chain begins with it."""
    places: Integers | None
    """(n,) each row's step, unless every step has a row."""

    @classmethod
    def of(cls, begins: Mask, waits: Integers) -> Self:
        """From which rows are the first of their chains, and the steps with no row before each."""
        if not waits.any():
            return cls(begins, None)
        places = np.cumsum(waits + 1) - 1
        is_first = np.zeros(places[-1] + 1, bool)
        is_first[(places - waits)[begins]] = True
        return cls(is_first, places)

    def smooth(self, log_densities: Floats, chances: Floats, weights: Floats | None) -> Smoothed:
        """It may overwrite (n, k) `log_densities`. `chances` are laid out as `Smoothed.counts`."""
        table, n_steps = self._at_steps(log_densities), len(self.is_first)
        if weights is not None and self.places is not None:
            weights = weights.repeat(np.diff(self.places, prepend=-1))
        weights = np.ones(n_steps) if weights is None else np.array(weights)
        logs, counts = forward_backward(table, self.is_first, _floored(chances), weights)
        return Smoothed(self._at_rows(table), self._at_rows(logs), counts)

    def likeliest(self, log_densities: Floats, chances: Floats) -> Integers:
        table = self._at_steps(log_densities)
        return self._at_rows(viterbi(table, self.is_first, np.log(_floored(chances))))

    def draw(self, chances: Floats, rng: np.random.Generator) -> Integers:
        return self._at_rows(walk(rng.random(len(self.is_first)), self.is_first, _floored(chances)))

    def _at_steps(self, of_rows: Floats) -> Floats:
        if self.places is None:
            return np.ascontiguousarray(of_rows, np.float64)
        table = np.zeros((len(self.is_first), of_rows.shape[1]))
        table[self.places] = of_rows
        return table

    def _at_rows(self, of_steps: np.ndarray) -> np.ndarray:
        return of_steps if self.places is None else of_steps[self.places]


def _floored(chances: Floats) -> Floats:
    return np.maximum(chances, LEAST_CHANCE, order="C")


@jit
def forward_backward(
    table: Floats, is_first: Mask, chances: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Turns log densities into filtered memberships, and those into smoothed ones.

    The backward pass needs only the filtered ones, as in Rauch, Tung and Striebel's smoother.
    """
    n, k = table.shape
    logs, counts, expected, later = np.empty(n), np.zeros((k + 1, k)), np.empty(k), np.empty(k)
    for step in range(n):
        peak, total = -math.inf, 0.0
        for state in range(k):
            peak = max(peak, table[step, state])
            expected[state] = chances[k, state] if is_first[step] else 0.0
        for source in range(0 if is_first[step] else k):
            for state in range(k):
                expected[state] += table[step - 1, source] * chances[source, state]
        for state in range(k):
            gap = table[step, state] - peak
            table[step, state] = 0.0 if gap < _NEGLIGIBLE else math.exp(gap) * expected[state]
            total += table[step, state]
        for state in range(k):
            table[step, state] /= total
        logs[step] = peak + math.log(total)
    for step in range(n - 1, -1, -1):
        if step == n - 1 or is_first[step + 1]:
            for state in range(k):
                table[step, state] *= weights[step]
        else:
            for state in range(k):
                expected[state] = 0.0
            for source in range(k):
                for state in range(k):
                    expected[state] += table[step, source] * chances[source, state]
            for state in range(k):
                later[state] = table[step + 1, state] / expected[state]
            for source in range(k):
                filtered, total = table[step, source], 0.0
                for state in range(k):
                    moves = filtered * chances[source, state] * later[state]
                    counts[source, state] += moves
                    total += moves
                table[step, source] = total
        for state in range(k if is_first[step] else 0):
            counts[k, state] += table[step, state]
    return logs, counts


@jit
def viterbi(table: Floats, is_first: Mask, log_chances: Floats) -> Integers:
    n, k = table.shape
    best, sources, path = np.empty((n, k)), np.zeros((n, k), np.int32), np.empty(n, np.int64)
    for step in range(n):
        peak = -math.inf
        for state in range(k):
            score = log_chances[k, state] if is_first[step] else -math.inf
            for source in range(0 if is_first[step] else k):
                if best[step - 1, source] + log_chances[source, state] > score:
                    score = best[step - 1, source] + log_chances[source, state]
                    sources[step, state] = source
            best[step, state] = score + table[step, state]
            peak = max(peak, best[step, state])
        for state in range(k):
            best[step, state] -= peak
    for step in range(n - 1, -1, -1):
        is_last = step == n - 1 or is_first[step + 1]
        path[step] = best[step].argmax() if is_last else sources[step + 1, path[step + 1]]
    return path


@jit
def walk(draws: Floats, is_first: Mask, chances: Floats) -> Integers:
    k, path = chances.shape[1], np.empty(len(draws), np.int64)
    for step in range(len(draws)):
        source, left, state = k if is_first[step] else path[step - 1], draws[step], 0
        while state < k - 1 and left >= chances[source, state]:
            left -= chances[source, state]
            state += 1
        path[step] = state
    return path
