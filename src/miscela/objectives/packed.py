"""The outcome of a compiled run, whose parameters stay in a flat state until they are looked at.

A search makes thousands of runs, and never reads the parameters of most.
"""

from typing import Any

from miscela.arrays import Floats
from miscela.em.compiled.program import Program
from miscela.em.result import Result, Stop
from miscela.objectives.mixture import MixtureParams, MixtureStats


class PackedResult:
    """Has the members of `em.Result`."""

    __slots__ = "_params", "k", "n_passes", "program", "state", "stop", "trace"

    def __init__(
        self, program: Program, k: int, state: Floats, trace: Floats, stop: Stop, n_passes: int
    ) -> None:
        self.program, self.k, self.state = program, k, state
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
        if self._params is None:
            self._params = MixtureParams(self.state[: self.k], self.program.components(self.state))
        return self._params

    @property
    def counts(self) -> Floats:
        return self.state[self.program.n_params :][: self.k]

    @property
    def stats(self) -> MixtureStats:
        return MixtureStats(self.counts, 0.0, self.program.statistics(self.state))

    @property
    def log_likelihood(self) -> float:
        return self.state.item(-1)

    def _replace(self, **changes: Any) -> Result:
        return Result(*(getattr(self, name) for name in Result._fields))._replace(**changes)
