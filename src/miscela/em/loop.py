"""The one EM loop."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from miscela.em.acceleration import Accelerator, when_to_extrapolate
from miscela.em.checkpoint import Checkpoint
from miscela.em.model import Model, Point, Problem
from miscela.em.result import Result, Step, Stop
from miscela.em.scoring import Scoring
from miscela.em.stopping import Rule, choose_rule
from miscela.errors import InputError, check_number, check_whole
from miscela.files import AnyPath

_BUILT_IN_GAP = 0.01
_OWN_GAP = 1e-8


def fit(
    model: Model,
    data: Any,
    start: Any,
    *,
    accelerate: bool = True,
    tol: float | Literal["auto"] = "auto",
    param_tol: float | None = None,
    gap: float | None = None,
    max_iter: int = 10_000,
    n_jobs: int | None = None,
    callback: Callable[[Step], bool | None] | None = None,
    checkpoint: AnyPath | None = None,
) -> Result:
    """Maximise a model's likelihood by EM.

    Parameters
    ----------
    model : Model
        Anything with the methods `expect` and `maximize`.
    data : array or list
        `expect` is given some rows of an array at a time, or one item of a list.
    start
        The first parameters: a number, an array, or nested tuples of them.
    accelerate : bool
        Extrapolate when convergence is slow. False gives textbook EM.
    tol : "auto" or float
        "auto" stops when the objective is estimated to be within `gap` of its optimum. A number
        is scikit-learn's rule: stop one step after a gain of less than `tol` for each row or
        item. 0 runs exactly `max_iter` textbook iterations.
    param_tol : float, optional
        Stop instead when no parameter moves by more than this, relative to its scale.
    gap : float, optional
        What `tol="auto"` may leave of the total objective; 1e-8 by default.
    max_iter : int
        The most iterations to run. Reaching it is not convergence.
    n_jobs : int, optional
        Threads; all available cores by default. The result does not depend on it.
    callback : callable, optional
        Called with a `Step` after each iteration. Returning True ends the fit.
    checkpoint : path, optional
        A file to save progress in, at most once a second. If it exists, the fit resumes from it.

    Returns
    -------
    Result
    """
    problem = Problem(model, data, n_jobs)
    if gap is None:
        gap = _BUILT_IN_GAP if problem.is_built_in else _OWN_GAP
    check_whole("max_iter", max_iter, 0)
    check_number("tol", tol, "auto")
    check_number("param_tol", param_tol, None)
    check_number("gap", gap)
    rule = choose_rule(problem, start, tol, param_tol, gap)
    saver = None if checkpoint is None else Checkpoint(checkpoint, start)
    run = _LoopState(problem, start, max_iter, callback, saver)
    stop: Stop | None
    try:
        if not math.isfinite(run.point.objective):
            stop = Stop.NOT_FINITE
        elif rule is None:
            stop = run.exhaust()
        else:
            stop = run.converge(rule, accelerate)
            if stop is None:
                run.rewind()
                rule = choose_rule(problem, start, tol, param_tol, gap)
                assert rule is not None
                stop = run.converge(rule, accelerate=False)
                assert stop is not None
    finally:
        if saver:
            saver.save(run.point, run.trace)
    params, stats, log_likelihood, _ = run.point
    return Result(params, log_likelihood, stats, np.array(run.trace), stop, problem.n_passes)


class _LoopState:
    """The state of one fit."""

    def __init__(
        self,
        problem: Problem,
        start: Any,
        max_iter: int,
        callback: Callable[[Step], bool | None] | None,
        saver: Checkpoint | None,
    ) -> None:
        self._problem, self._max_iter = problem, max_iter
        self._callback, self._saver = callback, saver
        if saver:
            self.point, self.trace = saver.begin(problem)
        else:
            self.point = problem.evaluate(start)
            self.trace = [self.point.objective]
        self._last_plain: tuple[Point, int] | None = None

    def exhaust(self) -> Stop:
        """Run every iteration, even past a fall."""
        problem, rule, stop = self._problem, Rule(), Stop.ITERATION_LIMIT
        while len(self.trace) <= self._max_iter:
            before = self.point
            after = problem.evaluate(problem.maximize(before.params, before.stats))
            stop = self._fault(before, after) or stop
            rule.stepped(before, after)
            if self._accept(after, rule) and stop is Stop.ITERATION_LIMIT:
                return Stop.ABANDONED
            if stop is Stop.NOT_FINITE:
                break
        return stop

    def converge(self, rule: Rule, accelerate: bool) -> Stop | None:
        """Iterate until the rule is met. None means that extrapolation led somewhere invalid."""
        problem, trace = self._problem, self.trace
        n_rows = problem.total_weight / problem.unit if problem.movement else math.inf
        warm_up, slow_rate = when_to_extrapolate(n_rows, self._max_iter)
        scoring = Scoring.of(problem, rule, self.point.params, self._max_iter)
        if scoring:
            warm_up, slow_rate = 0, -math.inf  # its passes are cheaper, even where EM is quick
        warm = len(trace) + warm_up if accelerate else math.inf
        accelerator = None
        while len(trace) <= self._max_iter:
            before, stop = self.point, None
            if len(trace) >= warm and not accelerator and rule.rate > slow_rate:
                accelerator = scoring or Accelerator(problem, rule)
            try:
                updated = problem.maximize(before.params, before.stats)
                if rule.is_fixed_point(before.params, updated):
                    after, stop, rule.remaining = before, Stop.CONVERGED, 0.0
                elif (
                    accelerator
                    and not rule.is_ending
                    and (ahead := accelerator.extrapolate(before, updated))
                ):
                    after = ahead
                    self._last_plain = self._last_plain or (before, len(trace))
                else:
                    after = problem.evaluate(updated)
                    stop = self._fault(before, after)
                    if stop and self._last_plain:
                        return None
                    if not stop and rule.stepped(before, after):
                        stop = Stop.CONVERGED
            except (ArithmeticError, ValueError) as error:
                if self._last_plain and not isinstance(error, InputError):
                    return None
                raise
            if self._accept(after, rule) or stop:
                return stop or Stop.ABANDONED
        return Stop.ITERATION_LIMIT

    def rewind(self) -> None:
        """Go back to the last point that plain EM reached by itself."""
        assert self._last_plain is not None
        self.point, length = self._last_plain
        del self.trace[length:]
        self._last_plain = None

    def _fault(self, before: Point, after: Point) -> Stop | None:
        if before.objective <= after.objective < math.inf:
            return None
        if not math.isfinite(after.objective):
            return Stop.NOT_FINITE
        fall = before.objective - after.objective
        if self._problem.monotone and fall > self._problem.greatest_error(before.objective):
            return Stop.OBJECTIVE_FELL
        return None

    def _accept(self, point: Point, rule: Rule) -> bool:
        """Move to a point, and say whether the callback wants the fit to end."""
        self.point = point
        self.trace.append(point.objective)
        if self._saver:
            self._saver.offer(point, self.trace)
        if self._callback:
            step = Step(len(self.trace) - 1, point.params, point.objective, rule.remaining)
            return bool(self._callback(step))
        return False
