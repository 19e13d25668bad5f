"""The best fit with each number of components.

A selection spends its effort on the candidates that could win. A table that compares the numbers
needs each of them at its own optimum, so each gets the search that it would get alone.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np

from miscela import policy
from miscela.budget import SEARCHING
from miscela.diagnostics import Status
from miscela.errors import CollapseError, InputError
from miscela.fitting.enumeration.problems import Fit, MixtureProblem
from miscela.fitting.selection.candidates import Candidate, choose, rank
from miscela.fitting.settings import Settings
from miscela.progress import Progress

# Multiplications in one pass of every fit. The first is a second or two, the other some minutes.
_UNASKED_WORK, _ASKED_WORK = 1e7, 2e8
_STARTS = 20
_PAST = 2  # groups


def is_worth_searching(problem: MixtureProblem[Fit], fit: Fit, settings: Settings) -> bool:
    """Whether the numbers were named or are all that was chosen, and the searches affordable."""
    counts = {each.n_components for each in fit.candidates}
    has_one_shape = len({each.structure for each in fit.candidates}) == 1
    work = problem.data.census.n_used * sum(map(fit.run.model.row_cost, counts))
    allowed = _UNASKED_WORK * has_one_shape if settings.open_ended else _ASKED_WORK
    return len(counts) > 1 and work <= settings.budget.pick(0, allowed, np.inf)


def best_of_each_count(candidates: Collection[Candidate], criterion: str) -> dict[int, Candidate]:
    """Of any structure, as the selection left them."""
    counts = sorted({each.n_components for each in candidates})
    return {k: choose([c for c in candidates if c.n_components == k], criterion) for k in counts}


def search_for_table(
    problem: MixtureProblem[Fit],
    fit: Fit,
    with_fewer: bool,
    settings: Settings,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Fit, list[int], dict[int, Candidate]]:
    """The choice, the numbers that get a row, and their fits, `with_fewer` by one for each.

    Where no numbers were named, the rows end a little past the choice, wherever that moves to.
    Fits with still more groups have the most optima, so they would take most of the time.
    """
    asked = sorted({each.n_components for each in fit.candidates})
    reach = settings.budget.pick(_PAST, _PAST, np.inf) if settings.open_ended else np.inf
    counts: list[int] = []
    table: dict[int, Candidate] = {}
    due: list[int]
    while due := [k for k in asked[len(counts) :] if k <= fit.chosen.n_components + reach]:
        needed = sorted({*due, *(k - 1 for k in due if with_fewer)} - {0, *counts})
        fit, found = search_each_count(problem, fit, needed, settings, rng, progress)
        counts, table = counts + due, table | found
    return fit, counts, table


def search_each_count(
    problem: MixtureProblem[Fit],
    fit: Fit,
    counts: Collection[int],
    settings: Settings,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Fit, dict[int, Candidate]]:
    """In the chosen structure. Also gives the choice, which a better optimum may have changed."""
    structure, criterion = fit.chosen.structure, settings.criterion
    known = {each.n_components: each for each in fit.candidates if each.structure == structure}
    alone = replace(settings, only=structure, n_init=_STARTS, checkpoint=None)
    table, refits = dict(known), {}
    for done, (k, own) in enumerate(zip(counts, rng.spawn(len(counts)), strict=True)):
        if k in known and (problem.has_searched(fit, k) or not _is_searchable(known[k])):
            continue
        if not settings.budget.allows("a full search for each number of groups", SEARCHING):
            break
        progress("Searching each number of groups", done, len(counts))
        with suppress(InputError, CollapseError):  # too few rows for so many
            refit = problem.fit(replace(alone, n_components=k), own)
            if k not in known or _is_better(refit.chosen, known[k], known[k] is fit.chosen):
                refits[k] = refit
                table[k] = replace(refit.chosen, heldout=known[k].heldout if k in known else None)
    asked = {each.n_components for each in fit.candidates}
    rounded, best = next((each for each in known.values() if each.fits_rounding), None), fit.chosen
    for k in sorted(refits.keys() & asked):
        if k != fit.chosen.n_components and rank(table[k], criterion) >= rank(best, criterion):
            continue
        if rounded and k > fit.chosen.n_components:  # more groups fit the rounding better still
            table[k] = table[k].marked(rounded.status, rounded.reason)
        elif best is fit.chosen or rank(table[k], criterion) < rank(best, criterion):
            best = table[k]
    merged = {(each.n_components, each.structure): each for each in fit.candidates}
    merged |= {(k, structure): table[k] for k in refits.keys() & asked}
    if best is not fit.chosen:
        fit = replace(refits[best.n_components], chosen=best)
    fit = replace(fit, candidates=list(merged.values()))
    return fit, {k: table[k] for k in counts if k in table}


def _is_searchable(candidate: Candidate) -> bool:
    """The selection's verdicts on outliers and on rounding stand."""
    is_judged = candidate.fits_rounding or candidate.is_excused
    return not is_judged and candidate.status is not Status.TOO_FEW_ROWS


def _is_better(new: Candidate, old: Candidate, is_chosen: bool) -> bool:
    """A sound fit before a degenerate one, and then the likelier. The choice yields to no tie."""
    standing, old_standing = rank(new, "bic")[0], rank(old, "bic")[0]
    if standing != old_standing:
        return standing < old_standing
    return new.log_likelihood > old.log_likelihood + is_chosen * policy.BETTER / 10
