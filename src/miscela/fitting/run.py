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
from miscela.em.compiled.program import COLLAPSED, NARROW, SPURIOUS, USUAL, TooNarrow
from miscela.em.result import Step, Stop
from miscela.errors import CollapseError
from miscela.families.base import Degeneracy
from miscela.fitting.settings import Settings
from miscela.objectives.mixture import MixtureEM, MixtureParams
from miscela.objectives.packed import PackedMixture, PackedResult
from miscela.progress import Progress, silent

_GAP = 0.01
_TO_THE_END = "running EM until it converged"
_VERDICTS = {None: NARROW, Status.SPURIOUS: SPURIOUS, Status.COLLAPSED: COLLAPSED}
_COLLAPSING = (
    "A component is collapsing onto tied or too few rows. Use reg_covar='auto', fewer components "
    "or a simpler covariance_type."
)
_HOPELESS = 1e40  # narrower than any rounding of a double
_SOUND_STOPS = (Stop.CONVERGED, Stop.ITERATION_LIMIT, Stop.ABANDONED)
_POLISH_WORK = 2e7
_LEAST_POLISH, _MOST_POLISH = 20, 500


@dataclass(frozen=True, eq=False)
class Run:
    model: MixtureEM
    result: em.Result | PackedResult
    row_weight: float = 1.0
    """The weight that counts as one row: less than one if weights were scaled down."""

    @property
    def params(self) -> MixtureParams:
        params: MixtureParams = self.result.params
        return params

    @property
    def objective(self) -> float:
        return self.result.trace.item(-1)

    @cached_property
    def counts(self) -> Floats:
        """(k,) the effective number of rows in each component."""
        result = self.result
        counts: Floats = result.counts if isinstance(result, PackedResult) else result.stats.counts
        return counts / self.row_weight

    @cached_property
    def degeneracies(self) -> list[Degeneracy]:
        is_usual = isinstance(self.result, PackedResult) and self._verdict[0] == USUAL
        family = self.model.family
        degeneracies = [] if is_usual else family.degeneracies(self.params.components, self.counts)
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

    @property
    def outlying(self) -> set[int]:
        """The degenerate components that hold a handful of rows, or a negligible share of them."""
        negligible = self.counts < policy.NEGLIGIBLE_SHARE * self.counts.sum()
        return {*self.strays, *(x.component for x in self.faults if negligible[x.component])}

    @cached_property
    def has_only_strays(self) -> bool:
        return {each.component for each in self.faults} <= self.outlying

    @property
    def has_faults(self) -> bool:
        return self._verdict[0] >= SPURIOUS or bool(self.strays)

    @property
    def penalised_objective(self) -> float:
        """The objective, less what components gained by being too narrow."""
        return self.objective - self.row_weight * self._verdict[1]

    @property
    def is_floored(self) -> bool:
        return self.model.without_floor() is not self.model

    @property
    def collapsed(self) -> bool:
        return self._verdict[0] == COLLAPSED

    @cached_property
    def _verdict(self) -> tuple[int, float]:
        """What the search needs of `degeneracies`, which compiled code finds in far less time."""
        if isinstance(self.result, PackedResult):
            return self.result.judge()
        worst = max((_VERDICTS[each.status] for each in self.degeneracies), default=USUAL)
        return worst, sum(each.penalty for each in self.degeneracies)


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
    packed = None if options else PackedMixture.of(model, len(start.weights), data)
    if packed and (state := packed.pack(start)) is not None:
        try:
            result = packed.fit(state, gap, int(max_iter), bar, narrowest, accelerate)
        except TooNarrow:
            raise CollapseError(_COLLAPSING) from None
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
        return latest + HOPE * gain < bar or bool(budget and not budget.allows(_TO_THE_END))

    options |= {"gap": gap, "max_iter": max_iter, "accelerate": accelerate, "callback": watch}
    return Run(model, em.fit(model, data, start, **options), data.row_weight)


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
        polished = iterate(
            model, run.params, data, gap=1e-8, max_iter=max_iter, accelerate=settings.accelerate
        )
        more = polished.result
        if more.stop in _SOUND_STOPS and len(polished.faults) <= len(run.faults):
            trace = np.concatenate((result.trace, more.trace[1:]))
            n_passes = result.n_passes + more.n_passes
            joined = more._replace(trace=trace, n_passes=n_passes, stop=result.stop)
            return replace(run, result=joined)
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
        budget=settings.budget,
        **unusual,
    )
