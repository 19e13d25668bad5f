"""A model's compiled steps, with the way from its parameters to a flat state and back."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.em.compiled import loop
from miscela.em.compiled.steps import SIGNATURE, SOUND, START, Data, Fixed
from miscela.em.result import Stop
from miscela.em.secants import depth_for
from miscela.errors import CollapseError
from miscela.kernels.indirect import address_of

Options = tuple[float, float, float, int, int, float, float, float]
"""The arguments of `loop.run` from `total_weight` on."""

USUAL, NARROW, SPURIOUS, COLLAPSED = range(4)
"""The worst that is true of any component. To be as narrow as all the data is, is no fault."""

COLLAPSING = (
    "A component is collapsing onto tied or too few rows. Use reg_covar='auto', fewer components "
    "or a simpler covariance_type."
)
"""Why a run ends once a component is narrower than its caller allows."""


class Program(ABC):
    """For one number of components. A state begins with their weights, as its statistics do with
    their counts."""

    monotone = True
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
        self._no_stats = np.zeros(n_stats + 1)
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

    def judge(self, state: Floats, unit: float) -> tuple[int, float]:
        """The verdict and total penalty of the family's `degeneracies`. A row weighs `unit`."""
        return USUAL, 0.0

    def pack(self, weights: Floats, components: Any) -> Floats | None:
        """None if the components lack something that the steps need."""
        state = np.concatenate((weights, *self.arrays(components), self._no_stats), axis=None)
        return state if len(state) == self.width else None

    def bind(self, rows: Fixed) -> Data:
        return *rows, self._integers, self._numbers

    def start(self, data: Data, memberships: Floats) -> Floats:
        state = np.empty(self.width)
        if (code := self._steps(START, data, state, memberships.ravel(), state)) != SOUND:
            raise self.collapse(int(code))
        return state

    def fit(self, data: Data, state: Floats, options: Options) -> tuple[Floats, Stop, int]:
        """Move `state` to where EM ends. Returns the trace, the stop and the number of passes."""
        trace, stop, n_passes, code = loop.run(
            self._address, data, state, self._sizes, self.monotone, *options
        )
        if stop == loop.FAILED:
            raise self.collapse(code)
        if stop == loop.TOO_NARROW:
            raise CollapseError(COLLAPSING)
        return trace, loop.STOPS[stop], n_passes
