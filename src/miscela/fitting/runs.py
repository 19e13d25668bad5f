"""One run of EM on a mixture, and how good its outcome is."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from miscela import em
from miscela.arrays import Floats
from miscela.data.rows import Rows
from miscela.errors import CollapseError
from miscela.families.family import Flaw
from miscela.fitting.settings import Settings
from miscela.models.mixture import MixtureEM, MixtureParams

_HANDFUL = 5.5
_HANDFUL_SHARE = 0.03  # in a small table, a handful of rows can be a real group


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
        counts: Floats = self.result.stats.mass / self.row_weight
        return counts

    @cached_property
    def flaws(self) -> list[Flaw]:
        flaws = self.model.family.flaws(self.params.components, self.counts)
        counts = self.counts.tolist()
        handful = min(_HANDFUL, max(_HANDFUL_SHARE * sum(counts), 1.5)) if len(counts) > 1 else 0
        flawed = {flaw.component for flaw in flaws if flaw.status != "degenerate"}
        return flaws + [
            Flaw(index, "spurious", f"holds only {_rows(count)}, too few to be a group")
            for index, count in enumerate(counts)
            if count < handful and index not in flawed
        ]

    @property
    def faults(self) -> list[Flaw]:
        """The flaws that another fit could have avoided."""
        return [flaw for flaw in self.flaws if flaw.status != "degenerate"]

    @cached_property
    def merit(self) -> float:
        """The objective, less what components gained by being too narrow."""
        return self.objective - self.row_weight * sum(flaw.windfall for flaw in self.flaws)

    @property
    def collapsed(self) -> bool:
        return any(flaw.status == "collapsed" for flaw in self.flaws)


def _rows(count: float) -> str:
    return "one row" if round(count) == 1 else f"{count:.0f} rows"


def finish(
    model: MixtureEM,
    start: MixtureParams,
    data: Rows,
    settings: Settings,
    collapsed: bool = False,
    callback: Callable[[Any], None] | None = None,
) -> Run:
    """Fit by exact maximum likelihood, or under the guard if that collapses and is allowed.

    `collapsed` says that it is known to. Without the guard, a collapse raises `CollapseError`.
    """

    def run(model: MixtureEM) -> Run:
        result = em.fit(
            model,
            data,
            start,
            accelerate=settings.accelerate,
            tol=settings.tol,
            param_tol=settings.param_tol,
            max_iter=settings.max_iter,
            callback=callback,
            checkpoint=settings.checkpoint,
        )
        return Run(model, result, min(data.mean_weight, 1.0))

    exact = model.unguarded()
    if exact is model or not settings.guards:
        return run(exact)
    if not collapsed:
        try:
            outcome = run(exact)
        except CollapseError:
            pass
        else:
            if not outcome.collapsed and outcome.result.stop in ("converged", "iteration limit"):
                return outcome
    return run(model)
