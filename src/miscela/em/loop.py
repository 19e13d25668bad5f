"""The one EM loop."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Any, Literal

import numpy as np

from miscela.arrays import Floats
from miscela.data.source import as_source


class Stop(StrEnum):
    CONVERGED = "converged"
    ITERATION_LIMIT = "iteration limit"
    OBJECTIVE_FELL = "objective fell"
    NOT_FINITE = "objective not finite"


@dataclass(frozen=True)
class Step:
    """The state after a pass, as a callback sees it."""

    iteration: int
    params: Any
    objective: float


@dataclass(frozen=True)
class Result:
    params: Any
    log_likelihood: float
    """At `params`, without the penalty."""
    stats: Any
    """Summed at `params`."""
    trace: Floats
    """The objective (log-likelihood plus penalty) at the start and after each iteration."""
    stop: Stop
    n_passes: int

    @property
    def converged(self) -> bool:
        return self.stop is Stop.CONVERGED

    @property
    def n_iter(self) -> int:
        return len(self.trace) - 1


def fit(
    model: Any,
    data: Any,
    start: Any,
    *,
    accelerate: bool = True,
    tol: float | Literal["auto"] = "auto",
    param_tol: float | None = None,
    gap: float = 0.01,
    max_iter: int = 10_000,
    n_jobs: int | None = None,
    callback: Callable[[Step], None] | None = None,
) -> Result:
    source = as_source(data, n_jobs)
    penalty = getattr(model, "penalty", lambda _: 0.0)
    params, stop = start, Stop.ITERATION_LIMIT
    log_likelihood, stats = source.sum(partial(model.expect, params))
    trace = [log_likelihood + penalty(params)]
    while len(trace) <= max_iter:
        before, params = params, model.maximize(params, stats)
        log_likelihood, stats = source.sum(partial(model.expect, params))
        trace.append(log_likelihood + penalty(params))
        if callback:
            callback(Step(len(trace) - 1, params, trace[-1]))
        gain = trace[-1] - trace[-2]
        previous = trace[-2] - trace[-3] if len(trace) > 2 else np.inf
        if param_tol is not None:
            done = np.abs(model.movement(before, params)).max() <= param_tol
        elif tol == "auto":
            done = gain <= 0 or (len(trace) > 3 and gain * previous < gap * (previous - gain) / 4)
        else:
            done = abs(previous) < tol * source.total_weight
        if done:
            stop = Stop.CONVERGED
            break
    return Result(params, log_likelihood, stats, np.array(trace), stop, len(trace))
