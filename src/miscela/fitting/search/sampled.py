"""Searching data that is too large to search whole: on a sample, a wider one, then all the rows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from miscela import policy
from miscela.arrays import Floats
from miscela.covariance import Structure
from miscela.data.rows import Rows
from miscela.errors import CollapseError
from miscela.fitting.columns import count_searched
from miscela.fitting.run import Run, iterate
from miscela.fitting.sample import Sample, worst_rows
from miscela.fitting.search.climb import explore, refine
from miscela.fitting.search.moves import greatest_promise
from miscela.fitting.search.runner import at
from miscela.fitting.search.search import SHORT, Search
from miscela.fitting.selection.race import CandidateKey
from miscela.kernels.mixing import Block
from miscela.objectives.mixture import MixtureEM, MixtureParams

_FEWEST_SEARCH_ROWS = 2_000
_WIDENING = 8
_RARE_ROWS = 128
_TRIAL_ITERATIONS = 4
_CHANCE_PROMISE = 25  # Jarque and Bera's statistic, which a hundred Gaussian axes seldom reach


def search_size(n_components: int, n_columns: int, structures: Sequence[Structure]) -> int:
    own_matrices = any(structure.count_matrices(2) == 2 for structure in structures)
    if all(structure.is_low_rank for structure in structures):
        own_matrices, n_columns = True, max(x.count_dimensions(n_columns) for x in structures)
    for_each = max(100, 16 * (n_columns + 1) * own_matrices)
    return max(_FEWEST_SEARCH_ROWS, 16 * n_columns, n_components * for_each)


def explore_samples(
    search: Search, model: MixtureEM, key: CandidateKey, data: Rows, rng: np.random.Generator
) -> tuple[list[Run], list[Run]]:
    """Runs worth finishing, and the runs on the first sample alone. In each the best is first."""
    k = key.n_components
    width = count_searched(search.settings.families, data.columns)
    wider = Sample.draw(data, _WIDENING * search_size(k, width, [key.structure]), rng)
    sample, wider = with_rare_rows(search, model, key, data, rng, wider)
    runs = explore(replace(search, sample=sample), model, k, rng)
    # A small group has too few rows in the first sample to earn a component there.
    widened = _widened(runs[0], replace(search, sample=wider), data, rng) if runs else []
    return [*widened, *runs], runs


def challenge(run: Run, search: Search, data: Rows, rng: np.random.Generator) -> list[Run]:
    """If a run may be fitting the sample's noise, it and a fresh one, ranked on all the rows."""
    return search.rank(_trials(run, search, data, rng)) if _count_doubtful(run, search) else []


def with_rare_rows(
    search: Search,
    model: MixtureEM,
    key: CandidateKey,
    data: Rows,
    rng: np.random.Generator,
    *others: Sample,
) -> list[Sample]:
    """The search's sample and any others, each with the rows that a pilot fit explains worst."""
    groups = search.starts.pilot(key.n_components, rng)
    misfit = partial(_misfit, model, search.from_groups(groups, key.n_components)(model))
    worst = worst_rows(data, misfit, _RARE_ROWS)
    return [sample.including(worst, misfit) for sample in (search.sample, *others)]


def _misfit(model: MixtureEM, params: MixtureParams, block: Block) -> Floats:
    misfit: Floats = -model.assign(params, False, block._replace(labels=None)).log_density
    return misfit


def _widened(run: Run, search: Search, data: Rows, rng: np.random.Generator) -> list[Run]:
    """Go on from the best run of a smaller sample, with moves unless they could only fit noise."""
    k, least_gain = len(run.counts), policy.BETTER
    if not search.sample.is_whole:
        run = next(search.runs(run.model, [at(run.params)], SHORT), run)
        if _leaves_nothing_to_split(run, search):
            return [*challenge(run, search, data, rng), run]
        # Where most groups are too faint for the sample, a search on it can do more harm than good.
        if 2 * _count_doubtful(run, search) >= k:
            trials = _trials(run, search, data, rng)
            if trials and search.best(trials) is not trials[0]:
                return [*search.rank(trials), run]
        # Each parameter of a new component gains half a unit by fitting the sample's noise.
        least_gain = run.model.count_parameters(k) / (2 * k)
    refined = refine(search, run, least_gain)
    return [*challenge(refined[0], search, data, rng), *refined] if refined else []


def _trials(run: Run, search: Search, data: Rows, rng: np.random.Generator) -> list[Run]:
    """A run and then a fresh one, each after a few iterations on all the rows."""
    rivals = [run, *search.afresh(run.model, len(run.counts), rng)]
    return list(_tried_on(data, rivals, min(_TRIAL_ITERATIONS, search.settings.max_iter)))


def _leaves_nothing_to_split(run: Run, search: Search) -> bool:
    """Whether each component is a free Gaussian whose rows look like one."""
    if not run.model.is_free_gaussian(run.params):
        return False
    groups = run.model.assign(run.params, False, search.sample.block).groups
    view = search.starts.scaled_within(groups)
    return greatest_promise(view, search.sample.weights, groups, len(run.counts)) < _CHANCE_PROMISE


def _count_doubtful(run: Run, search: Search) -> int:
    """How many components add no more than a search can find in a sample by chance."""
    k = len(run.counts)
    chance = run.model.count_parameters(k) / k * math.log(len(search.sample))
    return int((search.removal_losses(run.model, run.params) < chance).sum()) if k > 1 else 0


def _tried_on(data: Rows, rivals: Iterable[Run], max_iter: int) -> Iterator[Run]:
    for rival in rivals:
        with suppress(CollapseError):
            yield iterate(rival.model, rival.params, data, max_iter=max_iter)
