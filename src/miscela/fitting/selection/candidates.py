"""A finished candidate, and the criteria by which candidates are compared."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from miscela.covariance import Structure
from miscela.data.rows import Rows
from miscela.fitting.run import Run
from miscela.kernels.memberships import summarise
from miscela.kernels.mixing import Assignment, Block
from miscela.objectives.mixture import MixtureEM, MixtureParams

CONVERGED = "converged"
_TIE = 1e-6


@dataclass(frozen=True)
class Candidate:
    n_components: int
    structure: Structure
    covariance_type: str | None
    """The structure as the user named it; None if no column is continuous."""
    n_parameters: int
    total_weight: float
    status: str
    """`CONVERGED`, or why not."""
    run: Run | None = None
    log_likelihood: float = math.nan
    icl_penalty: float = math.nan
    """-Σ log(largest membership), which ICL charges for overlap."""
    heldout: float | None = None
    """The cross-validated log-likelihood of a row."""
    is_excused: bool = False
    """Whether it may be chosen although far outliers have components to themselves."""

    def fitted(self, run: Run, log_likelihood: float, icl_penalty: float) -> "Candidate":
        status = CONVERGED if self.is_excused and run.result.converged else _status_of(run)
        return replace(
            self, status=status, run=run, log_likelihood=log_likelihood, icl_penalty=icl_penalty
        )

    @property
    def is_sound(self) -> bool:
        return self.status == CONVERGED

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
        names = "n_components covariance_type log_likelihood n_parameters bic icl aic status"
        row = {name: getattr(self, name) for name in names.split()}
        return row if self.heldout is None else row | {"heldout": self.heldout}


def rank(candidate: Candidate, criterion: str) -> tuple[int, float]:
    """Sound fits first, then flawed ones, which are chosen only if there is no other."""
    standings = (CONVERGED, "not converged", "screened out", "spurious", "collapsed")
    kind = candidate.status.partition(":")[0]
    standing = standings.index(kind) if candidate.run and kind in standings else len(standings)
    return standing, candidate.cost(criterion)


def choose(candidates: Iterable[Candidate], criterion: str) -> Candidate:
    """The best. One group is the same model under several names, of which the first is taken."""
    ranked = [(rank(candidate, criterion), candidate) for candidate in candidates]
    standing, cost = min(place for place, _ in ranked)
    return next(candidate for place, candidate in ranked if place <= (standing, cost + _TIE))


def _status_of(run: Run) -> str:
    if faults := run.faults:
        return f"{faults[0].status}: a component {faults[0].reason}"
    return CONVERGED if run.result.converged else f"not converged: {run.result.stop}"


def assess(model: MixtureEM, params: MixtureParams, data: Rows) -> tuple[float, float]:
    """The log-likelihood with no guard, penalty or hard assignment, and ICL's doubt."""
    return total_up(partial(model.without_floor().assign, params, False), data)


def total_up(assign: Callable[[Block], Assignment], data: Rows) -> tuple[float, float]:
    """The log-likelihood and ICL's doubt, from what `assign` says of each row."""
    log_likelihood, icl_penalty = data.sum(partial(_total_block, assign))
    return float(log_likelihood), float(icl_penalty)


def _total_block(assign: Callable[[Block], Assignment], block: Block) -> tuple[float, float]:
    return summarise(assign(block), block.weights)
