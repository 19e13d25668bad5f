"""One run of EM on a mixture, and how good its outcome is."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from miscela import em, policy
from miscela.arrays import Floats
from miscela.budget import Budget
from miscela.data.rows import Rows
from miscela.diagnostics import Status
from miscela.em.compiled.loop import HOPE, WATCH_EVERY
from miscela.em.compiled.program import TooNarrow
from miscela.em.result import Step, Stop
from miscela.errors import CollapseError
from miscela.families.base import Degeneracy
from miscela.fitting.settings import Settings
from miscela.objectives.mixture import MixtureEM, MixtureParams, MixtureStats
from miscela.progress import Progress, silent

_GAP = 0.01
_UNSEEN_WORK = 10**9  # multiplications: a fraction of a second with no progress and no Ctrl-C
_FEWEST_UNSEEN = 100  # iterations; with fewer, too many runs would have to begin again in Python
_COLLAPSING = (
    "A component is collapsing onto tied or too few rows. Use reg_covar='auto', fewer components "
    "or a simpler covariance_type."
)
_HOPELESS = 1e40  # narrower than any rounding of a double
_SOUND_STOPS = (Stop.CONVERGED, Stop.ITERATION_LIMIT)
_POLISH_WORK = 2e7
_LEAST_POLISH, _MOST_POLISH = 20, 500


@dataclass(frozen=True, eq=False)
class Run:
    model: MixtureEM
    result: em.Result
    row_weight: float = 1.0
    """The weight that counts as one row: less than one if weights were scaled down."""

    @property
    def params(self) -> MixtureParams:
        params: MixtureParams = self.result.params
        return params

    @property
    def objective(self) -> float:
        return float(self.result.trace[-1])

    @cached_property
    def counts(self) -> Floats:
        """(k,) the effective number of rows in each component."""
        counts: Floats = self.result.stats.counts / self.row_weight
        return counts

    @cached_property
    def degeneracies(self) -> list[Degeneracy]:
        degeneracies = self.model.family.degeneracies(self.params.components, self.counts)
        faulty = {each.component for each in degeneracies if each.status}
        return degeneracies + [
            Degeneracy(index, Status.SPURIOUS, f"holds only {_rows(count)}, too few to be a group")
            for index, count in self.strays.items()
            if index not in faulty
        ]

    @cached_property
    def strays(self) -> dict[int, float]:
        """The components that hold a mere handful of rows, with their counts."""
        counts = self.counts.tolist()
        total, k = sum(counts), len(counts)
        handful = min(
            policy.HANDFUL, max(policy.HANDFUL_SHARE * total, 2.5), max(total / (2 * k), 1.5)
        )
        return {index: count for index, count in enumerate(counts) if k > 1 and count < handful}

    @property
    def faults(self) -> list[Degeneracy]:
        """The degeneracies that another fit could have avoided."""
        return [each for each in self.degeneracies if each.status]

    @cached_property
    def penalised_objective(self) -> float:
        """The objective, less what components gained by being too narrow."""
        return self.objective - self.row_weight * sum(each.penalty for each in self.degeneracies)

    @property
    def is_floored(self) -> bool:
        return self.model.without_floor() is not self.model

    @property
    def collapsed(self) -> bool:
        return any(each.status is Status.COLLAPSED for each in self.degeneracies)


def _rows(count: float) -> str:
    return "one row" if round(count) == 1 else f"{count:.0f} rows"


def iterate(
    model: MixtureEM,
    start: MixtureParams,
    data: Rows,
    *,
    gap: float = _GAP,
    max_iter: int = 10_000,
    accelerate: bool = True,
    bar: float = -math.inf,
    narrowest: float = math.inf,
    progress: Progress = silent,
    budget: Budget | None = None,
    **options: Any,
) -> Run:
    """Every run of EM on a mixture goes through here. Further options are those of `em.fit`.

    A run ends early once it shows no hope of reaching `bar`, or the budget is spent. It collapses
    once a component's narrowness is beyond `narrowest`.
    """
    if not options:
        result = _in_compiled_code(model, start, data, gap, max_iter, accelerate, bar, narrowest)
        if result:
            for iteration in range(1, len(result.trace) if progress is not silent else 0):
                progress("Fitting", iteration, None)
            return Run(model, result, data.row_weight)
    latest = -math.inf

    def watch(step: Step) -> bool:
        nonlocal latest
        progress("Fitting", step.iteration, None)
        # A variance can shrink for hundreds of iterations before it is singular in floating point.
        is_watched = narrowest < math.inf and step.iteration % WATCH_EVERY == 0
        if is_watched and model.family.narrowness(step.params.components) > narrowest:
            raise CollapseError(_COLLAPSING)
        gain, latest = step.objective - latest, step.objective
        return latest + HOPE * gain < bar or bool(budget and budget.is_spent)

    options |= {"gap": gap, "max_iter": max_iter, "accelerate": accelerate, "callback": watch}
    return Run(model, em.fit(model, data, start, **options), data.row_weight)


def _in_compiled_code(
    model: MixtureEM,
    start: MixtureParams,
    data: Rows,
    gap: float,
    max_iter: int,
    accelerate: bool,
    bar: float,
    narrowest: float,
) -> em.Result | None:
    """None if the model has no compiled steps, or if the run is too long to wait for unseen."""
    k, block = len(start.weights), data.only_block
    if not (block and (program := model.program(k, block))):
        return None
    most = min(max_iter, _UNSEEN_WORK // (len(block.rows) * program.n_params + program.update_cost))
    if most < min(max_iter, _FEWEST_UNSEEN) or (state := program.pack(*start[:2])) is None:
        return None
    settings = float(data.total_weight), float(data.row_weight), gap, int(most), accelerate
    try:
        trace, stop, n_passes = program.fit(block, state, *settings, bar, narrowest)
    except TooNarrow:
        raise CollapseError(_COLLAPSING) from None
    if stop is Stop.ITERATION_LIMIT and most < max_iter:
        return None
    params = MixtureParams(state[:k], program.components(state))
    counts = state[program.n_params : program.n_params + k]
    stats = MixtureStats(counts, 0.0, program.statistics(state))
    return em.Result(params, state.item(-1), stats, trace, stop, n_passes)


def finish(
    model: MixtureEM,
    start: MixtureParams,
    data: Rows,
    settings: Settings,
    collapsed: bool = False,
    progress: Progress = silent,
) -> Run:
    """Fit by exact maximum likelihood, or with the variance floor if that collapses and is allowed.

    `collapsed` says that it is known to. Without the floor, a collapse raises `CollapseError`.
    """
    exact = model.without_floor()
    if exact is model or not settings.allows_floor:
        return _run(exact, start, data, settings, progress, _HOPELESS)
    if not collapsed:
        with suppress(CollapseError):
            outcome = _run(exact, start, data, settings, progress, policy.SINGULAR)
            if not outcome.collapsed and outcome.result.stop in _SOUND_STOPS:
                return outcome
    # What was saved is on its way to the collapse. Stored checkpoints fix the suffix.
    return _run(model, start, data, settings.for_run("guarded"), progress, math.inf)


def polish(run: Run, data: Rows, settings: Settings) -> Run:
    """Where passes cost next to nothing, go on from "near enough" to the optimum itself."""
    model, result = run.model, run.result
    n_rows = data.total_weight / run.row_weight
    affordable = int(_POLISH_WORK / (n_rows * model.row_cost(len(run.counts))))
    max_iter = min(affordable, _MOST_POLISH, settings.max_iter - result.n_iter)
    is_automatic = settings.tol == "auto" and settings.param_tol is None
    if not (is_automatic and result.converged and max_iter >= _LEAST_POLISH):
        return run
    with suppress(CollapseError):
        more = iterate(
            model, run.params, data, gap=1e-8, max_iter=max_iter, accelerate=settings.accelerate
        ).result
        trace, n_passes = np.append(result.trace, more.trace[1:]), result.n_passes + more.n_passes
        joined = more._replace(trace=trace, n_passes=n_passes, stop=result.stop)
        polished = replace(run, result=joined)
        if more.stop in _SOUND_STOPS and len(polished.faults) <= len(run.faults):
            return polished
    return run


def judged_as_resumed(run: Run, data: Rows, settings: Settings) -> Run:
    """A numeric `tol` asks for a step after a small gain, which calls of one step never take."""
    tol, result = settings.tol, run.result
    if tol == "auto" or not result.n_iter or result.stop is not Stop.ITERATION_LIMIT:
        return run
    is_small = abs(result.trace[-1] - result.trace[-2]) < tol * data.total_weight
    return replace(run, result=result._replace(stop=Stop.CONVERGED)) if is_small else run


def _run(
    model: MixtureEM,
    start: MixtureParams,
    data: Rows,
    settings: Settings,
    progress: Progress,
    narrowest: float,
) -> Run:
    names = "tol", "param_tol", "checkpoint"
    unusual = {x: value for x in names if (value := getattr(settings, x)) not in (None, "auto")}
    return iterate(
        model,
        start,
        data,
        max_iter=settings.max_iter,
        accelerate=settings.accelerate,
        narrowest=narrowest,
        progress=progress,
        **unusual,
    )
