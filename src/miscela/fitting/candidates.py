"""A finished candidate, and the criteria by which candidates are compared."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from miscela import policy
from miscela.covariance import Structure
from miscela.data.rows import Rows
from miscela.diagnostics import Status, worded
from miscela.em import Stop
from miscela.fitting.run import Run
from miscela.kernels.memberships import summarise
from miscela.kernels.mixing import Assignment, Block
from miscela.objectives.mixture import MixtureEM, MixtureParams

_STANDING = {status: place for place, status in enumerate(Status)}


class Key(NamedTuple):
    """Which candidate."""

    n_components: int
    structure: Structure


@dataclass(frozen=True)
class Candidate:
    n_components: int
    structure: Structure
    covariance_type: str | None
    """The structure as the user named it; None if no column is continuous."""
    n_parameters: int
    total_weight: float
    status: Status
    reason: str = ""
    """Why the status is not that of convergence."""
    run: Run | None = None
    log_likelihood: float = math.nan
    icl_penalty: float = math.nan
    """-Σ log(largest membership), which ICL charges for overlap."""
    heldout: float | None = None
    """The cross-validated log-likelihood of a row."""
    weight_unit: float = 1.0

    @property
    def reported_likelihood(self) -> float:
        """With the weights on the user's own scale. The criteria have them on that of rows."""
        return self.log_likelihood * self.weight_unit

    @property
    def key(self) -> Key:
        return Key(self.n_components, self.structure)

    def fitted(self, run: Run, data: Rows) -> "Candidate":
        """With the figures of a run on all the rows, and its status."""
        fitted = self.assessed(run, data)
        return fitted.stopped(run.result.stop) if run.is_sound else fitted.faulted(run)

    def faulted(self, run: Run) -> "Candidate":
        """With the status of a degenerate run, and its worst fault as the reason."""
        status = run.verdict.status
        assert status
        reason = next((each.reason for each in run.faults if each.status is status), "is narrow")
        return self.marked(status, worded("a {component} {reason}", reason=reason))

    def assessed(self, run: Run, data: Rows) -> "Candidate":
        log_likelihood, icl_penalty = assess(run.model, run.params, data)
        return replace(self, run=run, log_likelihood=log_likelihood, icl_penalty=icl_penalty)

    def stopped(self, stop: Stop) -> "Candidate":
        if stop is Stop.CONVERGED:
            return self.marked(Status.CONVERGED)
        return self.marked(
            Status.NOT_CONVERGED, "time limit" if stop is Stop.ABANDONED else str(stop)
        )

    def marked(self, status: Status, reason: str = "") -> "Candidate":
        return replace(self, status=status, reason=reason)

    @property
    def status_text(self) -> str:
        """The status with its reason, for people to read."""
        return worded(
            "{status}: {why}" if self.reason else "{status}", status=self.status, why=self.reason
        )

    @property
    def is_sound(self) -> bool:
        return self.status is Status.CONVERGED

    @property
    def bic(self) -> float:
        return self.n_parameters * math.log(self.total_weight) - 2 * self.log_likelihood

    @property
    def icl(self) -> float:
        return self.bic + 2 * self.icl_penalty

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    def cost(self, criterion: str) -> float:
        """The criterion on the scale of BIC, where lower is better."""
        if criterion == "heldout":
            return math.inf if self.heldout is None else -2 * self.heldout * self.total_weight
        cost: float = getattr(self, criterion)
        return math.inf if math.isnan(cost) else cost

    def as_row(self) -> dict[str, Any]:
        names = "n_components covariance_type log_likelihood n_parameters bic icl aic"
        row = {name: getattr(self, name) for name in names.split()} | {
            "status": str(self.status_text),
            "log_likelihood": self.reported_likelihood,
        }
        row |= self.structure.details
        return row if self.heldout is None else row | {"heldout": self.heldout}


def rank(candidate: Candidate, criterion: str) -> tuple[int, float]:
    """Sound fits first, then degenerate ones, which are chosen only if there is no other."""
    run, status = candidate.run, candidate.status
    if run and status is Status.NOT_CONVERGED and run.result.stop is Stop.ABANDONED:
        status = Status.CONVERGED  # it ran out of time, and would only have got better
    return _STANDING[status] if run else len(Status), candidate.cost(criterion)


def choose(candidates: Iterable[Candidate], criterion: str) -> Candidate:
    """The best. One group is the same model under several names, of which the first is taken."""
    ranked = [(rank(candidate, criterion), candidate) for candidate in candidates]
    (standing, cost), best = min(ranked, key=itemgetter(0))

    def tie(other: Candidate) -> float:
        """Runs of the same model stop a little apart."""
        is_same = (other.n_components, other.n_parameters) == (1, best.n_parameters)
        return policy.BETTER if is_same else policy.TIE

    return next(each for place, each in ranked if place <= (standing, cost + tie(each)))


def assess(model: MixtureEM, params: MixtureParams, data: Rows) -> tuple[float, float]:
    """The log-likelihood with no floor, prior or hard assignment, and ICL's penalty."""
    return total_up(partial(model.without_floor().assign, params, False), data)


def total_up(assign: Callable[[Block], Assignment], data: Rows) -> tuple[float, float]:
    """The log-likelihood and ICL's penalty, from what `assign` says of each row."""
    log_likelihood, icl_penalty = data.sum(partial(_total_block, assign))
    return float(log_likelihood), float(icl_penalty)


def _total_block(assign: Callable[[Block], Assignment], block: Block) -> tuple[float, float]:
    return summarise(assign(block), block.weights)


def statuses_of(candidates: Iterable[Candidate]) -> dict[str, str]:
    """The `Status` behind each text in their rows, as plain data that an estimator can keep."""
    return {str(each.status_text): each.status.value for each in candidates}
