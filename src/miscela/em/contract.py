"""Testing a user's model against what the loop assumes of it."""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from miscela.data.source import take_rows
from miscela.em.loop import fit
from miscela.em.metrics import LearnedMetric
from miscela.em.model import Model, Point, Problem
from miscela.em.packing import Packing
from miscela.em.result import Result, Stop
from miscela.errors import InputError
from miscela.trees import add, describe, leaves

_Method = Callable[[Any, Any], Any]

_NUDGES = (1e-3, -1e-3, 3e-2, -3e-2)
_REAL_GAIN = 1e-4  # far more than a converged fit leaves


def check_model(model: Model, data: Any, start: Any, *, max_iter: int = 500) -> None:
    """Test a model against the contract of `fit`, and raise `InputError` at the first breach.

    - Parameters and statistics are numbers, arrays or tuples of them, and keep their shapes.
    - Both methods leave their arguments alone, and depend on nothing else.
    - Cutting the rows into other blocks gives the same log-likelihood and statistics.
    - The objective is finite and never falls.
    - Where EM comes to rest, the objective is at a maximum.

    Parameters
    ----------
    model, data, start
        As for `fit`. A small part of the data will do.
    max_iter : int
        The most textbook iterations to run. The last test is made only if they converge.
    """
    problem = Problem(model, data, n_jobs=1)
    _check_leaves(start)
    problem.source.sum(partial(_check_expect, problem.expect, start))
    point = problem.evaluate(start)
    if not np.isfinite(point.objective):
        raise InputError(f"At the start: {Stop.NOT_FINITE.advice}")
    updated = _check_maximize(problem, point)
    if not isinstance(data, list):
        # After a step, since a start is often too symmetric to show a fault.
        tolerance = 1e-3 if problem.is_single else 1e-7
        problem.source.sum(partial(_check_sums, problem.expect, updated, tolerance))
    result = fit(model, data, start, accelerate=False, max_iter=max_iter, n_jobs=1)
    _check_path(problem, point, result)


def _check_leaves(params: Any) -> None:
    for leaf in leaves(params):
        if leaf is not None and (isinstance(leaf, list) or np.asarray(leaf).dtype.kind == "O"):
            raise InputError(
                f"The parameters include a {type(leaf).__name__}, which cannot be accelerated or "
                "saved. Use numbers, arrays and tuples; a NamedTuple gives them names."
            )


def _check_expect(expect: _Method, params: Any, block: Any) -> None:
    _call_purely("expect", expect, params, block)


def _check_maximize(problem: Problem, point: Point) -> Any:
    updated = _call_purely("maximize", problem.maximize, point.params, point.stats)
    _check_leaves(updated)
    if describe(updated) != describe(point.params):
        raise InputError(
            f"maximize returns parameters of the shapes {describe(updated)}, but the start has "
            f"{describe(point.params)}. They must be the same."
        )
    problem.evaluate(updated)
    if not _is_close(problem.maximize(point.params, point.stats), updated):
        raise InputError(
            "maximize depends on something that expect left behind. Blocks run on several threads "
            "or machines, so return it among the statistics instead."
        )
    return updated


def _call_purely(name: str, method: _Method, *arguments: Any) -> Any:
    """Call twice, on copies, so that a faulty method cannot spoil the user's own."""
    copies = copy.deepcopy(arguments)
    outcome = copy.deepcopy(method(*copies))
    if not _is_close(copies, arguments, tolerance=0.0):
        raise InputError(f"{name} changes its arguments. Work on a copy, or return new arrays.")
    if not _is_close(method(*copies), outcome):
        raise InputError(
            f"{name} gives another result when it is called again. It must depend on its "
            "arguments alone; seed any random numbers afresh in each call."
        )
    return outcome


def _check_sums(expect: _Method, params: Any, tolerance: float, block: Any) -> None:
    n_rows = leaves(block)[0].shape[0]
    if n_rows < 2:
        return
    whole, cut = expect(params, block), max(n_rows // 3, 1)
    try:
        first, rest = (expect(params, take_rows(block, at)) for at in np.s_[:cut, cut:])
    except (IndexError, ValueError) as error:
        raise _cannot_be_cut(f"expect fails on a part of the rows ({error})") from error
    if not describe(first) == describe(rest) == describe(whole):
        raise _cannot_be_cut("The statistics grow with the rows. Return their sums")
    total = add(first, rest)
    for index, what in enumerate(("log-likelihood does", "statistics do")):
        # A sum that cancels keeps the rounding of its terms, so they set the scale.
        if not _is_close(total[index], whole[index], tolerance, first[index]):
            raise _cannot_be_cut(f"The {what} not add across blocks. Return sums, not means")


def _cannot_be_cut(complaint: str) -> InputError:
    return InputError(
        f"{complaint}. An array is cut into blocks of rows; if it must stay whole, as a sequence "
        "or a table of counts must, give the data as a list: [array]."
    )


def _check_path(problem: Problem, first: Point, result: Result) -> None:
    trace = result.trace
    if result.stop is Stop.OBJECTIVE_FELL:
        raise InputError(
            f"The objective fell from {trace[-2]:.10g} to {trace[-1]:.10g} in iteration "
            f"{result.n_iter}. Either maximize does not maximise the expected log-likelihood, or "
            "expect reports the wrong one. A prior belongs in a method penalty(params)."
        )
    if result.stop is Stop.NOT_FINITE:
        raise InputError(f"In iteration {result.n_iter}: {result.stop.advice}")
    if not (result.converged and problem.monotone):
        return
    last = Point(result.params, result.stats, result.log_likelihood, trace[-1])
    gain = max((near.objective for near in _nearby(problem, first, last)), default=0) - trace[-1]
    if gain > _REAL_GAIN + problem.greatest_error(last.objective):
        raise InputError(
            f"EM came to rest where the objective is not at a maximum: a point close by is higher "
            f"by {gain:.3g}. Check maximize against the log-likelihood that expect reports."
        )


def _nearby(problem: Problem, first: Point, last: Point) -> Iterator[Point]:
    """The last point, and others along the line from the first. The M-step keeps them valid."""
    yield last
    packing, metric = Packing(last[:2]), LearnedMetric(last.params)
    metric.step(last.params, first.params)
    for nudge in _NUDGES:
        with suppress(Exception), np.errstate(all="ignore"):
            state = (1 + nudge) * packing.pack(last[:2]) - nudge * packing.pack(first[:2])
            params = problem.maximize(*packing.unpack(state, last[:2]))
            if metric.admits(params):
                yield problem.evaluate(params)


def _is_close(found: Any, expected: Any, tolerance: float = 1e-10, scale: Any = None) -> bool:
    """Relative to the largest entry of each leaf. Leaves that are not numbers are not compared."""
    trees = found, expected, expected if scale is None else scale
    for same in zip(*map(leaves, trees), strict=True):
        try:
            one, other, term = (np.asarray(leaf, np.float64) for leaf in same)
        except (TypeError, ValueError):
            continue
        sizes = np.abs(np.append(other, term))
        error = tolerance * sizes[np.isfinite(sizes)].max(initial=0)
        if one.shape != other.shape or not np.allclose(one, other, 0, error, equal_nan=True):
            return False
    return True
