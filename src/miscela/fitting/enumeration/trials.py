"""Runs of EM on one replicate, with none of what a fit keeps for its report.

A test makes a hundred thousand of them, so where the model has compiled steps they are called
directly. The Python loop serves all other models, and is the oracle of that shortcut.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

from miscela.arrays import Floats
from miscela.data.memory import MemoryRows
from miscela.em.acceleration import when_to_extrapolate
from miscela.em.compiled.program import COLLAPSED, Program
from miscela.em.compiled.steps import fixed
from miscela.errors import CollapseError
from miscela.fitting.run import iterate
from miscela.fitting.search.search import Effort
from miscela.kernels.mixing import Block
from miscela.objectives.mixture import MixtureEM, MixtureParams

GLANCE = Effort(1.0, 3)


class Trial(NamedTuple):
    worth: float
    """The log-likelihood, less what degenerate components gained by being narrow."""
    collapsed: bool
    n_components: int
    point: Any
    """Where it ended, in the form that its `Trials` keep."""


def best_of(trials: Iterable[Trial | None]) -> Trial | None:
    return max(filter(None, trials), key=lambda trial: trial.worth, default=None)


class Trials(ABC):
    """Each method gives None for a run that breaks down. `model` has the floor."""

    is_compiled = False

    def __init__(self, model: MixtureEM, block: Block) -> None:
        self.model, self.block = model, block

    @staticmethod
    def on(model: MixtureEM, block: Block, most_components: int) -> "Trials":
        is_compiled = model.program(most_components, block) is not None
        return (CompiledTrials if is_compiled else PlainTrials)(model, block)

    @abstractmethod
    def run(self, params: MixtureParams, effort: Effort) -> Trial | None: ...

    @abstractmethod
    def resume(self, trial: Trial, effort: Effort, floored: bool = True) -> Trial | None: ...

    @abstractmethod
    def params(self, trial: Trial) -> MixtureParams: ...

    def leader(self, starts: Floats) -> Trial | None:
        """The best after a glance from each of (m, n, k) memberships."""
        return best_of(map(self._glance, starts))

    def _glance(self, memberships: Floats) -> Trial | None:
        try:
            return self.run(self.model.start(self.block, memberships), GLANCE)
        except CollapseError:
            return None


class PlainTrials(Trials):
    def __init__(self, model: MixtureEM, block: Block) -> None:
        super().__init__(model, block)
        self._rows = MemoryRows(block.rows, block.weights, n_jobs=1)

    def run(self, params: MixtureParams, effort: Effort) -> Trial | None:
        return self._iterate(self.model, params, effort)

    def resume(self, trial: Trial, effort: Effort, floored: bool = True) -> Trial | None:
        model = self.model if floored else self.model.without_floor()
        return self._iterate(model, trial.point, effort)

    def params(self, trial: Trial) -> MixtureParams:
        params: MixtureParams = trial.point
        return params

    def _iterate(self, model: MixtureEM, params: MixtureParams, effort: Effort) -> Trial | None:
        try:
            run = iterate(model, params, self._rows, gap=effort.gap, max_iter=effort.max_iter)
        except CollapseError:
            return None
        if not math.isfinite(run.result.log_likelihood):
            return None
        worth = run.result.log_likelihood - (run.objective - run.penalised_objective)
        return Trial(worth, run.collapsed, len(params.weights), run.params)


class CompiledTrials(Trials):
    is_compiled = True

    def __init__(self, model: MixtureEM, block: Block) -> None:
        super().__init__(model, block)
        self._rows, self._programs = fixed(block), dict[tuple[int, bool], Program]()
        self._weight = float(len(block.rows) if block.weights is None else block.weights.sum())

    def run(self, params: MixtureParams, effort: Effort) -> Trial | None:
        k = len(params.weights)
        state = self._program(k).pack(params.weights, params.components)
        return None if state is None else self._iterate(k, True, state, effort)

    def resume(self, trial: Trial, effort: Effort, floored: bool = True) -> Trial | None:
        return self._iterate(trial.n_components, floored, trial.point.copy(), effort)

    def params(self, trial: Trial) -> MixtureParams:
        k, state = trial.n_components, trial.point
        return MixtureParams(state[:k], self._program(k).components(state))

    def leader(self, starts: Floats) -> Trial | None:
        program, leader = self._program(k := starts.shape[2]), None
        if not program.can_start:
            return super().leader(starts)
        objectives, states = program.glance(program.bind(self._rows), starts, GLANCE.max_iter)
        for objective, at in sorted(zip(objectives.tolist(), range(len(states)), strict=True))[
            ::-1
        ]:
            if objective <= (leader.worth if leader else -math.inf):  # a penalty only lowers it
                break
            leader = best_of([leader, self._judged(program, k, states[at])])
        return leader

    def _program(self, k: int, floored: bool = True) -> Program:
        if (k, floored) not in self._programs:
            model = self.model if floored else self.model.without_floor()
            program = model.program(k, self.block)
            assert program
            self._programs[k, floored] = program
        return self._programs[k, floored]

    def _iterate(self, k: int, floored: bool, state: Floats, effort: Effort) -> Trial | None:
        program, pace = self._program(k, floored), when_to_extrapolate(self._weight, effort[1])
        options = self._weight, 1.0, *effort, *pace, -math.inf, math.inf
        try:
            program.fit(program.bind(self._rows), state, options)
        except CollapseError:
            return None
        return self._judged(program, k, state) if math.isfinite(state[-1]) else None

    @staticmethod
    def _judged(program: Program, k: int, state: Floats) -> Trial:
        verdict, penalty = program.judge(state, 1.0)
        return Trial(state.item(-1) - penalty, verdict == COLLAPSED, k, state)
