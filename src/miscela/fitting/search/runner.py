"""Starts, and runs from them on a sample: in compiled code where the model has any."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from miscela.arrays import Floats, Integers
from miscela.fitting.run import Run, iterate
from miscela.fitting.sample import Sample
from miscela.fitting.search.starts import memberships_of, unnumbered
from miscela.kernels.mixing import Block
from miscela.objectives.mixture import MixtureEM, MixtureParams
from miscela.objectives.packed import PackedMixture, PackedResult

Start: TypeAlias = Callable[[MixtureEM], MixtureParams]
"""Makes starting parameters for a model, or raises `CollapseError`."""


@dataclass(slots=True, eq=False)
class FromMemberships:
    block: Block
    memberships: Floats

    @property
    def k(self) -> int:
        return int(self.memberships.shape[1])

    def __call__(self, model: MixtureEM) -> MixtureParams:
        return model.start(self.block, self.memberships)


class FromGroups:
    """Equal to any start from the same groups, however they are numbered."""

    def __init__(self, block: Block, groups: Integers, k: int) -> None:
        self._block, self._groups, self.k = block, groups, k
        self._key = unnumbered(groups, k)

    @property
    def memberships(self) -> Floats:
        return memberships_of(self._groups, self.k)

    def __call__(self, model: MixtureEM) -> MixtureParams:
        return model.start(self._block, self.memberships)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FromGroups) and self._key == other._key


@dataclass(slots=True, eq=False)
class _FromState:
    mixture: PackedMixture
    state: Floats

    def __call__(self, model: MixtureEM) -> MixtureParams:
        return self.mixture.unpack(self.state)


def at(params: MixtureParams) -> Start:
    return lambda _: params


def at_end_of(run: Run) -> Start:
    result = run.result
    if isinstance(result, PackedResult):
        return _FromState(result.mixture, result.state)
    return at(run.params)


class Runner:
    """Each method raises `CollapseError` if the start collapses."""

    def __init__(self, sample: Sample) -> None:
        self._sample, self._unit = sample, sample.rows.row_weight
        self._packed: dict[tuple[MixtureEM, int], PackedMixture | None] = {}

    def run(self, model: MixtureEM, start: Start, gap: float, max_iter: int, bar: float) -> Run:
        start = self._made(model, start)
        if type(start) is _FromState and (
            done := start.mixture.fit(start.state, gap, max_iter, bar)
        ):
            return Run(model, done, self._unit)
        return iterate(model, start(model), self._sample.rows, gap=gap, max_iter=max_iter, bar=bar)

    def score(self, model: MixtureEM, start: Start) -> tuple[float, Start]:
        """The objective before any iteration, and the start in a form that is ready to run."""
        start = self._made(model, start)
        if type(start) is _FromState:
            return start.mixture.score(start.state), start
        return model.expect(start(model), self._sample.block)[0], start

    def _made(self, model: MixtureEM, start: Start) -> Start:
        if type(start) is _FromState and start.mixture is self._mixture(model, start.mixture.k):
            return start
        if isinstance(start, FromMemberships | FromGroups):
            mixture = self._mixture(model, start.k)
            if mixture and mixture.program.can_start:
                return _FromState(mixture, mixture.start(start.memberships))
        params = start(model)
        mixture = self._mixture(model, len(params.weights))
        if mixture and (state := mixture.pack(params)) is not None:
            return _FromState(mixture, state)
        return at(params)

    def _mixture(self, model: MixtureEM, k: int) -> PackedMixture | None:
        if (model, k) not in self._packed:
            self._packed.setdefault((model, k), PackedMixture.of(model, k, self._sample.rows))
        return self._packed[model, k]
