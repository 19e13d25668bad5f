"""Latent classes. A state holds weights and probabilities, and then both kinds of counts."""

import math
from typing import Any

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.em.compiled.program import Program
from miscela.em.compiled.steps import EXPECT, MAXIMIZE, MOVEMENT, SOUND, Data
from miscela.errors import CollapseError
from miscela.families.compiled.weights import log_weights, move_weights, update_weights
from miscela.kernels import categorical as kernel
from miscela.kernels.e_step import normalize_rows
from miscela.kernels.indirect import window
from miscela.kernels.jit import jit
from miscela.kernels.linalg import copy


class CategoricalProgram(Program):
    can_start = False

    def __init__(
        self, kind: Any, offsets: Integers, k: int, pseudo_count: float, overshoot: float
    ) -> None:
        """A count may be negative by `overshoot` times the total, and is then taken as zero."""
        size = k * (1 + int(offsets[-1]))
        numbers = np.array([pseudo_count, overshoot])
        super().__init__(_steps, np.append(k, offsets), numbers, size, size, size, size + 1)
        self._kind, self._k = kind, k

    def arrays(self, components: Any) -> tuple[Floats, ...]:
        return (components.probabilities,)

    def components(self, state: Floats) -> Any:
        return self._kind(state[self._k : self.n_params].reshape(self._k, -1))

    def statistics(self, state: Floats) -> Floats:
        return state[self.n_params + self._k : -1].reshape(-1, self._k)

    def collapse(self, code: int) -> CollapseError:
        return CollapseError("A category has a negative count.")


@jit
def _steps(task: int, data: Data, state: Floats, other: Floats, out: Floats) -> float:
    rows, weights, _, integers, numbers = data
    k, offsets = integers[0], integers[1:]
    places = offsets[-1]
    size, pseudo_count = k * places, numbers[0]
    probabilities, counts = window(state, k, (k, places)), window(state, k + size, (k,))
    cells = window(state, 2 * k + size, (places, k))
    if task == EXPECT:
        table, log_shares = kernel.log_densities(probabilities, offsets, rows), np.empty(k)
        log_weights(state, log_shares)
        objective, totals = normalize_rows(table, log_shares, weights)
        copy(totals, counts, k)
        copy(kernel.count(offsets, rows, table).ravel(), cells.ravel(), size)
        state[-1] = objective
        for place in range(k, k + size * (pseudo_count > 0)):
            objective += pseudo_count * math.log(max(state[place], kernel.LEAST_PROBABILITY))
        return objective
    if task == MAXIMIZE:
        updated = kernel.normalize(cells, offsets, pseudo_count, probabilities)
        copy(updated.ravel(), out[k:], size)
        is_sound = update_weights(counts, out) and cells.min() >= -numbers[1] * counts.sum()
        return SOUND if is_sound else 0
    if task == MOVEMENT:
        move_weights(state, other, k, out)
        for component in range(k):
            root = 2 * math.sqrt(state[component])
            for place in range(k + component * places, k + (component + 1) * places):
                out[place] = root * (math.sqrt(abs(other[place])) - math.sqrt(abs(state[place])))
    return 0.0
