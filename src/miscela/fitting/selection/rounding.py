"""On a coarse grid, narrow components gain likelihood by sitting on the grid's points."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from miscela import policy
from miscela.diagnostics import Status, worded
from miscela.fitting.candidates import Candidate
from miscela.fitting.problem import Problem
from miscela.fitting.run import Limits, run_em

_REASON = worded("its {component}s fit the rounding of the values")
_WORK = 5e8  # multiplications in the run of each


def fits_of_the_rounding(problem: Problem, candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    """Marked as spurious, the leaders that fall decisively behind under the variance floor."""
    criterion, costs, leaders = problem.settings.criterion, list[float](), []
    for candidate in sorted((x for x in candidates if x.is_sound), key=lambda x: x.cost(criterion)):
        if candidate.cost(criterion) > min(costs, default=math.inf):
            break
        leaders.append(candidate)
        costs.append(_with_floor(problem, candidate).cost(criterion))
    for candidate, cost in zip(leaders, costs, strict=True):
        if cost <= min(costs) + policy.DECISIVE:
            return
        yield candidate.marked(Status.SPURIOUS, _REASON)


def _with_floor(problem: Problem, candidate: Candidate) -> Candidate:
    run, model, responses = candidate.run, problem.model(candidate.key), problem.responses
    assert run
    n_cells = responses.total_weight * len(responses.columns)
    if run.is_sound and n_cells * model.family.narrowness(run.params.components) < 1:
        return candidate  # the floor would cost it next to nothing
    work = problem.data.census.n_used * model.row_cost(candidate.n_components)
    run = run_em(model, run.params, problem.data, Limits(0.5, int(min(max(_WORK / work, 2), 100))))
    return replace(candidate, log_likelihood=run.result.log_likelihood - run.verdict.penalty)
