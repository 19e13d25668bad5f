"""Looking for the best optimum of one model: varied starts, then split-and-remove moves."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, islice

import numpy as np

from miscela import policy
from miscela.budget import SEARCHING
from miscela.em.compiled.loop import HOPE
from miscela.fitting.run import Run
from miscela.fitting.search.moves import perturbations, rank_splits, removal_losses
from miscela.fitting.search.runner import Start, at
from miscela.fitting.search.search import CAREFUL, SHORT, Effort, Search
from miscela.objectives.mixture import MixtureEM

_SAME_OPTIMUM = 2.0  # short runs stop this far from theirs
_AMPLE_ROWS = 20  # for each parameter: a row then has too little pull to hold itself in place
_STARTS = (1, 4), (2, 12), (6, 48)  # the fewest and the most, at each effort
_QUORUM, _AGREED, _SAFETY = 4, 0.5, 8
# Agreeing starts, rows for each parameter and mean uncertainty, with any of which a full search
# next to never finds a better optimum.
_PLAIN = (3, 6, 0.005), (4, 15, 0.02), (4, 30, 0.1)
_GAUSSIAN_ENOUGH = 10.0  # a Gaussian component promises more about once in a hundred times
_MOVES = "moving groups to better places"
_BRISK, _PATIENCE = Effort(1.0, 30), 4


def count_agreeing(runs: Sequence[Run]) -> int:
    """How many of these runs ended at the optimum of the first."""
    return sum(abs(run.objective - runs[0].objective) < _SAME_OPTIMUM for run in runs)


def explore(
    search: Search,
    model: MixtureEM,
    k: int,
    rng: np.random.Generator,
    known: Iterable[Run] = (),
    bar: float = -math.inf,
) -> list[Run]:
    """Runs from many starts, the best first. Little is spent on those below `bar`."""
    n_starts, patience = _breadth(search, model, k)
    fresh = islice(search.fresh(k, rng), max(n_starts, search.settings.n_init))
    # Many starts are the same groups, whose run need not be made again.
    short = cache(lambda start: list(search.runs(model, [start], SHORT, bar)))
    careful = cache(lambda run: search.resume(run, CAREFUL, bar))
    outcomes = map(short, _in_time(search, fresh))
    runs = search.rank(chain(known, *islice(outcomes, _QUORUM)))
    if _leave_no_doubt(search, runs):
        return runs
    runs += chain(*outcomes)
    special = search.unscaled(k, rng) if model.family.compares_columns else []
    runs = search.rank([*runs, *search.runs(model, special + search.by_subspaces(model, k), SHORT)])
    leaders = 1 + n_starts // 4
    runs = search.rank([*map(careful, runs[:leaders]), *runs[leaders:]])
    for turn in range(min(2, len(runs)) if 1 < k < len(search.sample) else 0):
        runs[turn] = _improved(search, runs[turn], patience, rng, bar)
        # An optimum that only one start leads to may not be the best, so climb from another.
        if count_agreeing(search.rank(runs)) > 1 or runs[0].objective < bar:
            break
    return search.rank(runs)


def refine(search: Search, run: Run, least_gain: float = policy.BETTER) -> list[Run]:
    """Go on from the best run of another sample. The best comes first."""
    resumed = list(search.runs(run.model, [at(run.params)], _BRISK))
    moved = _improvements(search, resumed[0], _PATIENCE, gain=least_gain) if resumed else ()
    return search.rank([*resumed, *moved])


def _improved(search: Search, run: Run, patience: int, rng: np.random.Generator, bar: float) -> Run:
    """Move whole components, and then a few rows."""
    best = [run, *_improvements(search, run, patience, bar)][-1]
    k, model = len(best.counts), best.model
    scarcity = _AMPLE_ROWS * model.count_parameters(k) / len(search.sample)
    if scarcity < 1 or best.collapsed or best.objective < bar:
        return best
    budget, n_init = search.settings.budget, search.settings.n_init
    wanted = min(8 * scarcity**2, 100) * budget.pick(0.1, 1, 4)
    most = max(int(min(_affordable(search, model, k), wanted)), 3, 10 * (n_init - 1))
    n_failed = n_returned = 0
    trials = _perturbations(search, best, rng)
    # Where trials keep coming back, no other optimum is near. Fewer rows hide one better.
    while (
        n_failed < most and n_returned < 3 * scarcity * n_init and budget.allows(_MOVES, SEARCHING)
    ):
        least = search.worth(best) - _SAME_OPTIMUM
        trial = next(search.runs(model, [next(trials)], SHORT, least), best)
        n_failed += 1
        n_returned = n_returned + 1 if count_agreeing([best, trial]) > 1 else 0
        if search.worth(trial) > search.worth(best) + policy.BETTER:
            best = search.rank([search.resume(trial, CAREFUL), trial])[0]
            trials, n_failed = _perturbations(search, best, rng), 0
    return best


def _perturbations(search: Search, run: Run, rng: np.random.Generator) -> Iterator[Start]:
    memberships = np.array(run.model.assign(run.params, True, search.sample.block).memberships)
    return map(search.from_memberships, perturbations(memberships[:, : len(run.counts)], rng))


def _improvements(
    search: Search, best: Run, patience: int, least: float = -math.inf, gain: float = policy.BETTER
) -> Iterator[Run]:
    """Move a component from where it is least needed to where one is, while that helps."""
    while search.settings.budget.allows(_MOVES, SEARCHING):
        bar = search.worth(best) + gain
        trials = search.runs(best.model, islice(_swaps(search, best), patience), SHORT, bar)
        better = next((trial for trial in trials if search.worth(trial) > bar), None)
        if better is None:
            return
        best = search.rank([search.resume(better, CAREFUL, least), better])[0]
        yield best
        if best.objective + HOPE * (best.objective - bar) < least:
            return


def _swaps(search: Search, run: Run) -> Iterator[Start]:
    """Each removal with each split, in order of the sum of their ranks."""
    opened: list[Iterator[Start]] = []
    most = 1 if len(run.counts) == 2 else None  # a lone component gets all the rows either way
    for reduced in islice(search.removals(run.model, run.params), most):
        opened.append(search.splits(run.model, reduced))
        for splits in opened:
            yield from islice(splits, 1)


def _leave_no_doubt(search: Search, runs: Sequence[Run]) -> bool:
    """Whether the starts agree on groups that stand apart, and that no split would improve."""
    is_thorough = search.settings.n_init > 1 or search.settings.budget.pick(False, False, True)
    if is_thorough or len(runs) < _QUORUM:
        return False
    best, weights = runs[0], search.sample.weights
    k, model = len(best.counts), best.model
    n_agreeing = sum(best.objective - run.objective <= _AGREED for run in runs)
    rows_each = len(weights) / model.count_parameters(k)
    limits = [most for starts, rows, most in _PLAIN if n_agreeing >= starts and rows_each >= rows]
    if not limits or best.has_faults or model.noisy:
        return False
    assignment = model.assign(best.params, False, search.sample.block)
    if weights @ (1 - assignment.certainty) > max(limits) * weights.sum():
        return False
    groups = assignment.groups.astype(np.int64)
    splits = rank_splits(search.starts.scaled_within(groups), weights, groups, k)
    least_loss = removal_losses(assignment, weights, best.params.weights).min()
    return all(split.promise < min(_GAUSSIAN_ENOUGH, least_loss / _SAFETY) for split in splits)


def _in_time(search: Search, starts: Iterable[Start]) -> Iterator[Start]:
    for start in starts:
        yield start
        if not search.settings.budget.allows("further starts", SEARCHING):
            return


def _breadth(search: Search, model: MixtureEM, k: int) -> tuple[int, int]:
    """Starts, and failed moves in a row: many where a pass is cheap, a few where it is not."""
    fewest, most = search.settings.budget.pick(*_STARTS)
    n_starts = int(min(max(_affordable(search, model, k), fewest), most))
    return n_starts, min(n_starts, most * 5 // 6)


def _affordable(search: Search, model: MixtureEM, k: int) -> float:
    return search.settings.budget.pick(1e6, 6e6, 6e7) / (len(search.sample) * model.row_cost(k))
