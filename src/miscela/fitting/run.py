"""The one door to EM for a mixture, and the verdict on what comes out of it."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from miscela import em, policy
from miscela.arrays import Floats
from miscela.context import Context
from miscela.data.rows import Rows
from miscela.diagnostics import Status
from miscela.em.acceleration import when_to_extrapolate
from miscela.em.compiled.loop import LOOKAHEAD, WATCH_EVERY
from miscela.em.compiled.program import COLLAPSING
from miscela.em.compiled.steps import fixed
from miscela.em.result import Step, Stop
from miscela.errors import CollapseError
from miscela.families.base import Degeneracy
from miscela.objectives.mixture import MixtureEM, MixtureParams
from miscela.objectives.packed import PackedResult

_UNSEEN_WORK = 2 * 10**9  # rows × state × iterations: under a second with no progress or Ctrl-C
_FEWEST_UNSEEN = 100  # iterations; with fewer, too many runs would have to begin again in Python
_STATUSES = None, None, Status.SPURIOUS, Status.COLLAPSED  # by the code of a compiled verdict


class Limits(NamedTuple):
    """When a run ends."""

    gap: float = 0.01
    """The log-likelihood that it may leave to be gained."""
    max_iter: int = 10_000
    accelerate: bool = True
    narrowest: float = math.inf
    """It collapses once a component's narrowness is beyond this."""


class Verdict(NamedTuple):
    status: Status | None
    """Collapsed or spurious, if any component is. None for a sound run."""
    penalty: float
    """The log-likelihood that components owe to being too narrow."""


@dataclass(eq=False, slots=True)
class Run:
    model: MixtureEM
    result: em.Result | PackedResult
    row_weight: float = 1.0
    """The weight that counts as one row: less than one if weights were scaled down."""
    _verdict: Verdict | None = None

    @property
    def params(self) -> MixtureParams:
        return self.result.params

    @property
    def objective(self) -> float:
        return self.result.trace.item(-1)

    @property
    def penalised_objective(self) -> float:
        return self.objective - self.verdict.penalty

    @property
    def projected_gain(self) -> float:
        """What a few more iterations would add at the pace of the last."""
        trace = self.result.trace
        return LOOKAHEAD * max(trace.item(-1) - trace.item(-2), 0.0) if len(trace) > 1 else 0.0

    @property
    def counts(self) -> Floats:
        """(k,) the effective number of rows in each component."""
        result = self.result
        counts: Floats = result.counts if isinstance(result, PackedResult) else result.stats.counts
        return counts / self.row_weight

    @property
    def is_floored(self) -> bool:
        return self.model.without_floor() is not self.model

    @property
    def verdict(self) -> Verdict:
        """What `degeneracies` come to. Compiled code finds it without their words."""
        if self._verdict is None:
            if isinstance(result := self.result, PackedResult):
                code, penalty = result.program.judge(result.state, self.row_weight)
                status = _STATUSES[code] or (Status.SPURIOUS if self._tiny else None)
            else:
                faults = self.faults
                code = max((_STATUSES.index(each.status) for each in faults), default=0)
                status, penalty = _STATUSES[code], sum(each.penalty for each in faults)
            self._verdict = Verdict(status, self.row_weight * penalty)
        return self._verdict

    @property
    def is_sound(self) -> bool:
        return self.verdict.status is None

    @property
    def collapsed(self) -> bool:
        return self.verdict.status is Status.COLLAPSED

    @property
    def degeneracies(self) -> list[Degeneracy]:
        own = self.model.family.degeneracies(self.params.components, self.counts)
        faulty = {each.component for each in own if each.status}
        return own + [
            Degeneracy(index, Status.SPURIOUS, f"holds only {_rows(count)}, too few to be a group")
            for index, count in self._tiny.items()
            if index not in faulty
        ]

    @property
    def faults(self) -> list[Degeneracy]:
        """The degeneracies that another fit could have avoided."""
        return [each for each in self.degeneracies if each.status]

    def count_outlying(self) -> int:
        """The degenerate components, if each holds a few outliers and no more; otherwise 0."""
        counts, tiny = self.counts, self._tiny
        is_small = counts < policy.NEGLIGIBLE_SHARE * counts.sum()
        if not (tiny or is_small.any()):
            return 0
        faulty = {each.component for each in self.faults}
        return len(faulty) * all(index in tiny or is_small[index] for index in faulty)

    def with_result(self, result: em.Result) -> "Run":
        """The same fit in another order or with another history, and so with the same verdict."""
        return replace(self, result=result)

    @property
    def _tiny(self) -> dict[int, float]:
        """The components that hold a mere handful of rows, with their counts."""
        counts = self.counts.tolist()
        total, k = sum(counts), len(counts)
        handful = min(
            policy.HANDFUL, max(policy.HANDFUL_SHARE * total, 2.5), max(total / (2 * k), 1.5)
        )
        return {index: count for index, count in enumerate(counts) if k > 1 and count < handful}


def run_em(
    model: MixtureEM,
    start: MixtureParams,
    data: Rows,
    limits: Limits,
    threshold: float = -math.inf,
    context: Context | None = None,
    **options: Any,
) -> Run:
    """Every run of EM on a mixture: compiled whole where that can be, and else by `em.fit`.

    It ends early once its projected objective is below `threshold`, or the time of `context` is
    spent. Further options are those of `em.fit`. Raises `CollapseError` if it breaks down.
    """
    gap, max_iter, accelerate, narrowest = limits
    k, unit, block = len(start.weights), data.row_weight, None if options else data.only_block
    program = block and model.program(k, block)
    if block and program and (state := program.pack(start.weights, start.components)) is not None:
        most = int(min(max_iter, _UNSEEN_WORK // (program.width * (len(block.rows) + 100))))
        if most >= min(max_iter, _FEWEST_UNSEEN):
            weight = float(data.total_weight)
            warm_up, slow_rate = when_to_extrapolate(weight / unit, max_iter)
            pace = gap, most, warm_up if accelerate else most, slow_rate, threshold, narrowest
            outcome = program.fit(program.bind(fixed(block)), state, (weight, unit, *pace))
            result = PackedResult(program, k, state, *outcome)
            if most == max_iter or result.stop is not Stop.ITERATION_LIMIT:
                if context:
                    for iteration in range(result.n_iter):
                        context.progress("Fitting", iteration + 1, None)
                return Run(model, result, unit)
    latest = -math.inf

    def is_to_end(step: Step) -> bool:
        nonlocal latest
        # A variance can shrink for hundreds of iterations before it is singular in floating point.
        is_watched = narrowest < math.inf and step.iteration % WATCH_EVERY == 0
        if is_watched and model.family.narrowness(step.params.components) > narrowest:
            raise CollapseError(COLLAPSING)
        gain, latest = step.objective - latest, step.objective
        if context:
            context.progress("Fitting", step.iteration, None)
            if not context.budget.allows("running EM until it converged"):
                return True
        return latest + LOOKAHEAD * gain < threshold

    options |= {"gap": gap, "max_iter": max_iter, "accelerate": accelerate, "callback": is_to_end}
    return Run(model, em.fit(model, data, start, **options), unit)


def _rows(count: float) -> str:
    return "one row" if round(count) == 1 else f"{count:.0f} rows"
