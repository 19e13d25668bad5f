"""A model's compiled steps, with the way from its parameters to a flat state and back."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.em.acceleration import when_to_extrapolate
from miscela.em.compiled import loop
from miscela.em.compiled.steps import SIGNATURE, SOUND, START, data_of
from miscela.em.secants import depth_for
from miscela.errors import CollapseError
from miscela.kernels.indirect import address_of
from miscela.kernels.mixing import Block


class TooNarrow(Exception):
    """A component passed the narrowness that the caller allowed."""


class Program(ABC):
    """For one number of components. A state begins with their weights, as its statistics do with
    their counts."""

    monotone = True
    update_cost = 0
    """About the multiplications in an M-step."""
    can_start = True
    """Whether its steps include START."""

    def __init__(
        self,
        steps: Any,
        integers: Integers,
        numbers: Floats,
        n_params: int,
        n_stats: int,
        n_moves: int,
        n_plain_moves: int,
    ) -> None:
        """`n_plain_moves` is the length of the model's own `movement`, which may repeat itself."""
        self._steps, self._address = steps, address_of(steps, SIGNATURE)
        self._integers, self._numbers = integers, numbers
        self.n_params, self.width = n_params, n_params + n_stats + 1
        self._sizes = n_params, n_moves, depth_for(n_plain_moves, self.width)

    @abstractmethod
    def arrays(self, components: Any) -> tuple[Floats, ...]:
        """The components' part of a state."""

    @abstractmethod
    def components(self, state: Floats) -> Any: ...

    @abstractmethod
    def statistics(self, state: Floats) -> Any: ...

    @abstractmethod
    def collapse(self, code: int) -> CollapseError: ...

    def pack(self, weights: Floats, components: Any) -> Floats | None:
        """None if the components lack something that the steps need."""
        arrays = self.arrays(components)
        if len(weights) + sum([array.size for array in arrays]) != self.n_params:
            return None
        state = np.empty(self.width)
        np.concatenate((weights, *arrays), axis=None, out=state[: self.n_params])
        return state

    def start(self, block: Block, memberships: Floats) -> Floats:
        state, data = np.empty(self.width), data_of(block, self._integers, self._numbers)
        code = self._steps(START, data, state, memberships.ravel(), state)
        if code != SOUND:
            raise self.collapse(int(code))
        return state

    def fit(
        self,
        block: Block,
        state: Floats,
        total_weight: float,
        unit: float,
        gap: float,
        max_iter: int,
        accelerate: bool,
        bar: float = -math.inf,
        narrowest: float = math.inf,
    ) -> tuple[Any, ...]:
        """Move `state` to where EM ends. Returns the last fields of a `Result`."""
        warm_up, slow_rate = when_to_extrapolate(total_weight / unit, max_iter)
        trace, stop, n_passes, code = loop.run(
            self._address,
            data_of(block, self._integers, self._numbers),
            state,
            self._sizes,
            total_weight,
            unit,
            self.monotone,
            gap,
            max_iter,
            warm_up if accelerate else max_iter,
            slow_rate,
            bar,
            narrowest,
        )
        if stop == loop.COLLAPSED:
            raise self.collapse(code)
        if stop == loop.TOO_NARROW:
            raise TooNarrow
        return trace, loop.STOPS[stop], n_passes
