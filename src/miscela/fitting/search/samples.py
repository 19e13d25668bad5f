"""From a sample towards all the rows, for data that is too large to search whole."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from miscela.arrays import Floats
from miscela.data.rows import Rows
from miscela.fitting.kmeans import partition
from miscela.fitting.run import Limits, Run
from miscela.fitting.sample import Sample, Worst
from miscela.fitting.search import moves
from miscela.fitting.search.search import SAME_OPTIMUM, SHORT, Plan, Search
from miscela.fitting.search.starts import at, from_groups, pilot
from miscela.fitting.search.views import Views
from miscela.kernels.mixing import Block
from miscela.objectives.mixture import MixtureEM, MixtureParams

_RARE_ROWS = 128
_BRISK, _TRIAL = Limits(1.0, 30), Limits(max_iter=3)
FEW_MOVES = Plan(n_rounds=1, n_swaps=4)
_CHANCE_STATISTIC = 25  # Jarque and Bera's, which a hundred Gaussian axes seldom reach


def with_rare_rows(
    views: Views, k: int, data: Rows, rng: np.random.Generator, *others: Sample
) -> list[Sample]:
    """The sample of `views` and any others, each with the rows that a pilot fit explains worst."""
    model = views.model
    misfit = partial(_misfit, model, from_groups(views.sample, pilot(views, k, rng), k)(model))
    worst = data.sum(partial(Worst.of, misfit, _RARE_ROWS))
    return [sample.including(worst, misfit) for sample in (views.sample, *others)]


def widen(search: Search, run: Run, data: Rows, rng: np.random.Generator) -> list[Run]:
    """Runs worth finishing, the best first, from the best run on a smaller sample than `search`'s.

    A small group has too few rows in that one to earn a component. But a search on a sample can
    also fit its noise, and then has to beat a fresh start on all the rows.
    """
    k, sample = len(run.counts), search.views.sample
    if sample.is_whole:
        return [search.climb(search.resume(run, _BRISK), rng, FEW_MOVES)]
    run = search.resume(run, SHORT)
    # Where groups are too faint for the sample, moves on it can do more harm than good.
    trials = _trials(search, run, data, rng) if _count_doubtful(sample, run) else []
    if search.rank(trials)[:1] != trials[:1] or _leaves_nothing_to_split(search.views, run):
        return [*search.rank(trials), run]
    # Each parameter of a new component gains half a unit by fitting the sample's noise.
    least_gain, resumed = run.model.count_parameters(k) / (2 * k), search.resume(run, _BRISK)
    best = search.climb(resumed, rng, FEW_MOVES, least_gain=least_gain)
    return [*(trials if best is resumed else challenge(search, best, data, rng)), best]


def challenge(search: Search, run: Run, data: Rows, rng: np.random.Generator) -> list[Run]:
    """If a run may be fitting the sample's noise, it and a fresh one, ranked on all the rows."""
    sample = search.views.sample
    is_doubtful = not sample.is_whole and _count_doubtful(sample, run)
    return search.rank(_trials(search, run, data, rng)) if is_doubtful else []


def _trials(search: Search, run: Run, data: Rows, rng: np.random.Generator) -> list[Run]:
    """A run and then one from k-means, each after a few iterations on all the rows.
    None, if the two agree.

    K-means has few parameters, so it sees groups that a sample is too small to give a shape.
    """
    views, k = search.views, len(run.counts)
    within = views.reduced(views.scaled_within(pilot(views, k, rng)), k)
    groups = partition(within, views.sample.weights, min(k, len(within)), rng, search=True)
    rivals = [run, *search.runs(run.model, [from_groups(views.sample, groups, k)])]
    if abs(rivals[-1].objective - run.objective) < SAME_OPTIMUM:
        return []
    on_all = replace(search, rows=data)
    return [each for x in rivals for each in on_all.runs(x.model, [at(x.params)], _TRIAL)]


def _misfit(model: MixtureEM, params: MixtureParams, block: Block) -> Floats:
    misfit: Floats = -model.assign(params, False, block._replace(labels=None)).log_density
    return misfit


def _leaves_nothing_to_split(views: Views, run: Run) -> bool:
    """Whether each component is a free Gaussian whose rows look like one."""
    if not run.model.is_free_gaussian(run.params):
        return False
    groups = run.model.assign(run.params, False, views.sample.block).groups
    statistics = moves.split_statistics(views, run.model, groups, len(run.counts))[0]
    return bool(statistics.max() < _CHANCE_STATISTIC)


def _count_doubtful(sample: Sample, run: Run) -> int:
    """How many components add no more than a search can find in a sample by chance."""
    if (k := len(run.counts)) == 1:
        return 0
    chance = run.model.count_parameters(k) / k * math.log(len(sample))
    assignment = run.model.assign(run.params, False, sample.block)
    return int((moves.removal_losses(assignment, sample, run.params) < chance).sum())
