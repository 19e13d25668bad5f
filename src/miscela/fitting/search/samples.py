"""From a sample towards all the rows, for data that is too large to search whole."""

import math
from functools import partial

import numpy as np

from miscela import policy
from miscela.arrays import Floats
from miscela.data.rows import Rows
from miscela.data.worst import Worst
from miscela.fitting.kmeans import partition
from miscela.fitting.run import Run
from miscela.fitting.sample import Sample
from miscela.fitting.search import moves
from miscela.fitting.search.search import PATIENT, Plan, Search
from miscela.fitting.search.starts import at, from_groups, pilot
from miscela.fitting.search.views import Views
from miscela.kernels.mixing import Block
from miscela.objectives.mixture import MixtureEM, MixtureParams

_RARE_ROWS = 128
_FEW_MOVES = Plan(n_rounds=1, n_swaps=6)
_NEEDED = 3  # times what a component gains by chance
_CHANCE_STATISTIC = 40  # Jarque and Bera's, which a hundred Gaussian axes seldom reach


def with_rare_rows(
    views: Views, k: int, data: Rows, rng: np.random.Generator, *others: Sample
) -> list[Sample]:
    """The sample of `views` and any others, each with the rows that a pilot fit explains worst."""
    model = views.model
    misfit = partial(_misfit, model, from_groups(views.sample, pilot(views, k, rng), k)(model))
    worst = data.sum(partial(Worst.of, misfit, _RARE_ROWS))
    return [sample.including(worst, misfit) for sample in (views.sample, *others)]


def widen(search: Search, run: Run, rng: np.random.Generator) -> list[Run]:
    """Runs worth finishing, the best first, from the best run on a smaller sample than `search`'s.

    That sample may have been too small to give its groups a shape. K-means has few parameters, so
    it gets a chance wherever a component is in doubt. And a small group may have had too few rows
    to earn a component, so moves are tried wherever a component is spare or could be split.
    """
    views, model, k = search.views, run.model, len(run.counts)
    sample, starts = views.sample, [at(run.params)]
    assignment = model.assign(run.params, False, sample.block)
    # Each parameter of a new component gains half a unit by fitting the sample's noise.
    chance = model.count_parameters(k) / (2 * k)
    losses = moves.removal_losses(assignment, sample, run.params)
    if k > 1 and losses.min() < 2 * chance * math.log(len(sample)):
        within = views.reduced(views.scaled_within(assignment.groups % (k + 1)), k)
        groups = partition(within, sample.weights, min(k, len(sample)), rng, search=True)
        starts.insert(0, from_groups(sample, groups, k))
    runs = search.runs(model, starts) or [run]
    if _calls_for_no_move(views, runs[0], rng, chance):
        return runs
    least_gain = policy.BETTER if sample.is_whole else chance
    resumed = (search.resume(each, PATIENT) for each in runs)
    return search.rank(search.climb(x, rng, _FEW_MOVES, least_gain=least_gain) for x in resumed)


def _misfit(model: MixtureEM, params: MixtureParams, block: Block) -> Floats:
    misfit: Floats = -model.assign(params, False, block._replace(labels=None)).log_density
    return misfit


def _calls_for_no_move(views: Views, run: Run, rng: np.random.Generator, chance: float) -> bool:
    """Whether each component is needed, and is a free Gaussian whose rows look like one.

    Rows are dealt out by their memberships, since the likeliest would cut overlapping groups short.
    """
    if not run.model.is_free_gaussian(run.params):
        return False
    assignment = run.model.assign(run.params, True, views.sample.block)
    if moves.removal_losses(assignment, views.sample, run.params).min() < _NEEDED * chance:
        return False
    bounds = np.asarray(assignment.memberships)[:, :-1].cumsum(1)
    groups = (bounds < rng.random((len(bounds), 1))).sum(1)
    statistics = moves.split_statistics(views, run.model, groups, len(run.counts))[0]
    return bool(statistics.max() < _CHANCE_STATISTIC)
