"""The last run of a fit: on all the rows, by the user's settings, and without the floor."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from miscela import policy
from miscela.budget import Budget
from miscela.context import Context
from miscela.data.rows import Rows
from miscela.em.result import Stop
from miscela.errors import CollapseError
from miscela.fitting.run import Limits, Run, run_em
from miscela.fitting.settings import Settings
from miscela.objectives.mixture import MixtureEM, MixtureParams

_HOPELESS = 1e40  # narrower than any rounding of a double
_SOUND_STOPS = (Stop.CONVERGED, Stop.ITERATION_LIMIT, Stop.ABANDONED)
_INSTANT = 1e6  # multiplications in a pass, below which a time limit gains nothing by stopping EM
_POLISH_WORK = 2e7
_LEAST_POLISH, _MOST_POLISH = 20, 500


def finish(
    model: MixtureEM,
    start: MixtureParams,
    data: Rows,
    settings: Settings,
    context: Context | None = None,
    collapsed: bool = False,
) -> Run:
    """The maximum-likelihood fit, or the one with the variance floor if that collapses.

    `collapsed` says that it is known to. Where the settings allow no floor, a collapse raises
    `CollapseError`.
    """
    is_timed = context and context.budget.time_limit
    if context and is_timed and _pass_work(model, start, data) < _INSTANT:
        context = replace(context, budget=Budget())

    def converge(model: MixtureEM, settings: Settings, narrowest: float) -> Run:
        names = "tol", "param_tol", "checkpoint"
        unusual = {x: value for x in names if (value := getattr(settings, x)) not in (None, "auto")}
        limits = Limits(0.01, settings.max_iter, settings.accelerate, narrowest)
        return run_em(model, start, data, limits, context=context, **unusual)

    exact = model.without_floor()
    if exact is model or not settings.allows_floor:
        return converge(exact, settings, _HOPELESS)
    if not collapsed:
        with suppress(CollapseError):
            run = converge(exact, settings, policy.SINGULAR)
            if not run.collapsed and run.result.stop in _SOUND_STOPS:
                return run
    # What was saved is on its way to the collapse. Stored checkpoints fix the suffix.
    return converge(model, settings.for_run("guarded"), math.inf)


def polish(run: Run, data: Rows, settings: Settings) -> Run:
    """Where passes cost next to nothing, go on from "near enough" to the optimum itself."""
    model, result = run.model, run.result
    affordable = int(_POLISH_WORK / _pass_work(model, run.params, data))
    max_iter = min(affordable, _MOST_POLISH, settings.max_iter - result.n_iter)
    is_automatic = settings.tol == "auto" and settings.param_tol is None
    if not (is_automatic and result.converged and max_iter >= _LEAST_POLISH):
        return run
    with suppress(CollapseError):
        polished = run_em(model, run.params, data, Limits(1e-8, max_iter, settings.accelerate))
        more = polished.result
        if more.stop in _SOUND_STOPS and polished.verdict.status in (None, run.verdict.status):
            trace = np.concatenate((result.trace, more.trace[1:]))
            n_passes = result.n_passes + more.n_passes
            joined = more._replace(trace=trace, n_passes=n_passes, stop=result.stop)
            return polished.with_result(joined)
    return run


def judged_as_resumed(run: Run, data: Rows, settings: Settings) -> Run:
    """A numeric `tol` asks for a step after a small gain, which calls of one step never take."""
    tol, result = settings.tol, run.result
    if tol == "auto" or not result.n_iter or result.stop is not Stop.ITERATION_LIMIT:
        return run
    is_small = abs(result.trace[-1] - result.trace[-2]) < tol * data.total_weight
    return run.with_result(result._replace(stop=Stop.CONVERGED)) if is_small else run


def _pass_work(model: MixtureEM, params: MixtureParams, data: Rows) -> float:
    return data.total_weight / data.row_weight * model.row_cost(len(params.weights))
