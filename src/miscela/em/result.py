"""What the loop reports, on the way and at the end."""

from enum import StrEnum
from typing import Any, NamedTuple

from miscela.arrays import Floats
from miscela.diagnostics import either


class Stop(StrEnum):
    """Why a fit ended. Only `CONVERGED` means that it reached an optimum."""

    CONVERGED = "converged"
    ITERATION_LIMIT = "iteration limit"
    OBJECTIVE_FELL = "objective fell"
    NOT_FINITE = "objective not finite"
    ABANDONED = "abandoned"

    @property
    def advice(self) -> str:
        """What happened and what to do about it; empty after convergence."""
        return _ADVICE[self]


_ADVICE = {
    Stop.CONVERGED: "",
    Stop.ITERATION_LIMIT: either(
        "EM reached max_iter before it converged. Raise max_iter, or fit a simpler model.",
        "EM reached its limit of iterations before it converged. Fit a simpler model.",
    ),
    Stop.OBJECTIVE_FELL: (
        "The objective fell by more than rounding, which exact EM never allows. Either the fit is "
        "close to singular, or the M-step does not maximise the objective that the E-step "
        "reports: test a model of your own with miscela.em.check_model."
    ),
    Stop.NOT_FINITE: (
        "The objective is NaN or infinite. Start where every row has a positive density, and "
        "look for a variance or a probability that has reached zero."
    ),
    Stop.ABANDONED: "The callback ended the fit before it converged.",
}


class Step(NamedTuple):
    """The state after an iteration, as a callback sees it.

    Attributes
    ----------
    iteration : int
        Counted from 1.
    params
        The parameters after this iteration.
    objective : float
        The log-likelihood plus any penalty, at `params`.
    remaining : float
        An estimate of what the objective has yet to gain, or infinity while there is none. It
        is often too low early in a fit, before the slowest direction has shown itself.
    """

    iteration: int
    params: Any
    objective: float
    remaining: float


class Result(NamedTuple):
    """The outcome of `fit`.

    Attributes
    ----------
    params
        The last parameters, in the form that `maximize` returns.
    log_likelihood : float
        The total at `params`, without the penalty.
    stats
        The statistics at `params`, summed over blocks.
    trace : ndarray of shape (n_iter + 1,)
        The objective (log-likelihood plus penalty) at the start and after each iteration.
    stop : Stop
        Why the fit ended; `stop.advice` says what to do about it.
    n_passes : int
        Passes over the data, including any spent on rejected extrapolations.
    """

    params: Any
    log_likelihood: float
    stats: Any
    trace: Floats
    stop: Stop
    n_passes: int

    @property
    def converged(self) -> bool:
        """Whether the stopping rule was met."""
        return self.stop is Stop.CONVERGED

    @property
    def n_iter(self) -> int:
        """The number of updates that led to `params`."""
        return len(self.trace) - 1
