"""The outcome of a compiled run, whose parameters stay in a flat state until they are looked at.

A search makes thousands of runs, and never reads the parameters of most.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from miscela.arrays import Floats
from miscela.em.compiled.program import Program
from miscela.em.result import Result, Stop
from miscela.objectives.mixture import MixtureParams, MixtureStats


@dataclass(eq=False)
class PackedResult:
    """Has the members of `em.Result`."""

    program: Program
    k: int
    state: Floats
    trace: Floats
    stop: Stop
    n_passes: int

    @property
    def converged(self) -> bool:
        return self.stop is Stop.CONVERGED

    @property
    def n_iter(self) -> int:
        return len(self.trace) - 1

    @cached_property
    def params(self) -> MixtureParams:
        return MixtureParams(self.state[: self.k], self.program.components(self.state))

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
