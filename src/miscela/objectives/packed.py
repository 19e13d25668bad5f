"""A mixture on one small block, whose parameters stay in flat states until they are looked at.

A search makes thousands of runs, and never reads the parameters of most.
"""

import math
from typing import Any, Self

from miscela.arrays import Floats
from miscela.data.rows import Rows
from miscela.em.acceleration import when_to_extrapolate
from miscela.em.compiled.program import Program
from miscela.em.compiled.steps import fixed
from miscela.em.result import Result, Stop
from miscela.objectives.mixture import MixtureEM, MixtureParams, MixtureStats

_UNSEEN_WORK = 10**9  # multiplications: a fraction of a second with no progress and no Ctrl-C
_FEWEST_UNSEEN = 100  # iterations; with fewer, too many runs would have to begin again in Python


class PackedMixture:
    def __init__(self, program: Program, model: MixtureEM, k: int, data: Rows) -> None:
        assert data.only_block
        self.program, self.k = program, k
        self._data = program.bind(fixed(data.only_block))
        self._weight, self.unit = float(data.total_weight), float(data.row_weight)
        work = len(data.only_block.rows) * model.row_cost(k) + model.family.update_cost(k)
        self._most_iterations = _UNSEEN_WORK // work

    @classmethod
    def of(cls, model: MixtureEM, k: int, data: Rows) -> Self | None:
        """None unless the model has compiled steps, and the data is small."""
        program = (block := data.only_block) and model.program(k, block)
        return cls(program, model, k, data) if program else None

    def pack(self, params: MixtureParams) -> Floats | None:
        return self.program.pack(params.weights, params.components)

    def unpack(self, state: Floats) -> MixtureParams:
        return MixtureParams(state[: self.k], self.program.components(state))

    def start(self, memberships: Floats) -> Floats:
        return self.program.start(self._data, memberships)

    def score(self, state: Floats) -> float:
        return self.program.score(self._data, state)

    def fit(
        self,
        start: Floats,
        gap: float,
        max_iter: int,
        bar: float = -math.inf,
        narrowest: float = math.inf,
        accelerate: bool = True,
    ) -> "PackedResult | None":
        """None if the run is too long to wait for unseen, and so is left to the Python loop."""
        most = min(max_iter, self._most_iterations)
        if most < min(max_iter, _FEWEST_UNSEEN):
            return None
        warm_up, slow_rate = when_to_extrapolate(self._weight / self.unit, max_iter)
        pace = most, warm_up if accelerate else most, slow_rate
        state, options = start.copy(), (self._weight, self.unit, gap, *pace, bar, narrowest)
        trace, stop, n_passes = self.program.fit(self._data, state, options)
        if stop is Stop.ITERATION_LIMIT and most < max_iter:
            return None
        return PackedResult(self, state, trace, stop, n_passes)


class PackedResult:
    """Has the members of `em.Result`."""

    __slots__ = "_params", "mixture", "n_passes", "state", "stop", "trace"

    def __init__(
        self, mixture: PackedMixture, state: Floats, trace: Floats, stop: Stop, n_passes: int
    ) -> None:
        self.mixture, self.state = mixture, state
        self.trace, self.stop, self.n_passes = trace, stop, n_passes
        self._params: MixtureParams | None = None

    @property
    def converged(self) -> bool:
        return self.stop is Stop.CONVERGED

    @property
    def n_iter(self) -> int:
        return len(self.trace) - 1

    @property
    def params(self) -> MixtureParams:
        self._params = self._params or self.mixture.unpack(self.state)
        return self._params

    @property
    def counts(self) -> Floats:
        start = self.mixture.program.n_params
        return self.state[start : start + self.mixture.k]

    @property
    def stats(self) -> MixtureStats:
        return MixtureStats(self.counts, 0.0, self.mixture.program.statistics(self.state))

    @property
    def log_likelihood(self) -> float:
        return self.state.item(-1)

    def judge(self) -> tuple[int, float]:
        return self.mixture.program.judge(self.state, self.mixture.unit)

    def _replace(self, **changes: Any) -> Result:
        return Result(*(getattr(self, name) for name in Result._fields))._replace(**changes)
