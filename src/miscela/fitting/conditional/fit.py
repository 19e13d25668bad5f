"""From a study and settings to a model, and from a model to a study like the one it came from."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from miscela import policy
from miscela.arrays import Integers
from miscela.budget import SEARCHING
from miscela.covariance import Structure
from miscela.errors import InputError
from miscela.fitting.conditional.search import Ascent
from miscela.fitting.conditional.study import Study, StudyBuilder
from miscela.fitting.diagnostics import diagnose_fit, diagnose_selection
from miscela.fitting.run import Run, iterate
from miscela.fitting.search.climb import count_agreeing
from miscela.fitting.selection.candidates import Candidate, choose
from miscela.fitting.settings import Settings
from miscela.models.conditional import (
    ConditionalModel,
    CovariateModel,
    Observations,
    RegressionModel,
)
from miscela.models.conditional.model import Conditions
from miscela.models.conditional.population import Population
from miscela.models.mixture import MixtureModel
from miscela.models.predictors import Units
from miscela.objectives.conditional.panel import PanelFamily
from miscela.objectives.conditional.regression import RegressionFamily
from miscela.objectives.mixture import MixtureEM
from miscela.progress import Progress, silent


@dataclass(frozen=True)
class ConditionalFit:
    """Its members are those of a `MixtureFit`. Runs take `study.units` for their data."""

    model: ConditionalModel
    chosen: Candidate
    run: Run
    candidates: list[Candidate]
    agreement: tuple[int, int] | None
    warnings: list[str]
    study: Study
    searched: Collection[tuple[int, Structure]]
    """The numbers of groups, each with a structure, that had the full search."""


def fit_conditional(
    study: Study, settings: Settings, rng: np.random.Generator, progress: Progress = silent
) -> ConditionalFit:
    """Fit one mixture, or choose among several. Groups are in order of falling share."""
    study.responses.check_fittable()
    ascent = Ascent(StudyBuilder(study, settings, rng), rng)
    candidates = _select(ascent, settings, progress)
    leader = choose(candidates, settings.criterion)
    chosen = ascent.polished(leader)
    if chosen.run is None:
        raise InputError(
            f"No candidate could be fitted. The simplest: {candidates[0].status_text}. Lower -k."
        )
    run = _largest_first(chosen.run, study)
    chosen = chosen.fitted(run, chosen.log_likelihood, chosen.icl_penalty)
    runs = ascent.explored.get((chosen.n_components, chosen.structure), [])
    return ConditionalFit(
        model_of(run, study),
        chosen,
        run,
        [chosen if each is leader else each for each in candidates],
        (count_agreeing(runs), len(runs)) if len(runs) > 1 else None,
        [*_diagnose(run, study), *diagnose_selection(chosen, None, settings)],
        study,
        set(ascent.explored),
    )


def replicate(model: ConditionalModel, study: Study, rng: np.random.Generator) -> Study:
    """Responses drawn from the model at the study's predictors, with its gaps.

    A unit of weight w is drawn w times, or for a fraction that many times on average.
    """
    rows = study.fitted
    weights = rows.units.constant(rows.weights, "the weight")
    if (weights != 1).any():
        copies = (weights / study.units.row_weight + rng.random(len(weights))).astype(np.intp)
        rows = _repeated(rows, copies)
    drawn = np.where(np.isnan(rows.responses), np.nan, model._simulate(rows, rng)[0])
    return replace(study, observations=rows._replace(responses=drawn))


def model_of(run: Run, study: Study) -> ConditionalModel:
    """In the columns' own units, with group 0 as the baseline of the shares."""
    family, (own, logits) = run.model.family, run.params.components
    assert isinstance(family, PanelFamily)
    if study.covariates:
        logits = (logits - logits[0]) @ study.covariates.basis.T
    conditions = Conditions(study.predictors, logits, Population.of(study.fitted))
    inner, weights = family.inner, run.params.weights
    if not (study.given and isinstance(inner, RegressionFamily)):
        counts = run.result.stats.components.counts / run.row_weight
        params = run.params._replace(components=own)
        mixture = MixtureModel(MixtureEM(inner), params, study.columns, counts)
        return CovariateModel(mixture, conditions)
    found = study.units.map(lambda block: run.model.assign(run.params, True, block).memberships)
    shares = (family.panel.spread(np.asarray(found)) + 1e-300) * study.fitted.weights[:, None]
    means = np.einsum("nk,nkd->kd", shares / shares.sum(0), inner.means(own, study.given.design))
    coefficients = own.coefficients @ study.given.basis.T
    return RegressionModel(
        study.columns, inner.links, weights, coefficients, own.variances, means, conditions
    )


def _select(ascent: Ascent, settings: Settings, progress: Progress) -> list[Candidate]:
    """Each number of groups that was named gets the full search.

    If it is left open, it rises until a few in a row have brought no gain, and the full search
    goes to the winner and its neighbours.
    """
    budget, is_open = settings.budget, settings.open_ended
    table: dict[int, list[Candidate]] = {}

    def winner() -> int:
        return choose(chain(*table.values()), settings.criterion).n_components

    counts = range(1, policy.MOST_AUTO_COMPONENTS + 1) if is_open else settings.counts
    for done, k in enumerate(counts):
        if table and is_open and k - winner() > budget.pick(1, 2, 4):
            break
        if table and not budget.allows(f"{k} groups or more", SEARCHING):
            break
        progress("Searching", done, None if is_open else len(counts))
        table[k] = ascent.candidates(k, in_full=not is_open)
    waiting = set(table) if is_open else set()
    while near := [k for k in sorted(waiting) if abs(k - winner()) <= budget.pick(0, 1, 4)]:
        if not budget.allows("further starts", SEARCHING):
            break
        progress("Comparing", len(table) - len(waiting), None)
        waiting.remove(near[-1])
        table[near[-1]] = ascent.candidates(near[-1], in_full=True)
    return list(chain(*table.values()))


def _largest_first(run: Run, study: Study) -> Run:
    params = run.model.select(run.params, np.argsort(-run.params.weights, kind="stable"))
    stats = iterate(run.model, params, study.units, max_iter=0).result.stats
    return replace(run, result=run.result._replace(params=params, stats=stats))


def _diagnose(run: Run, study: Study) -> Iterator[str]:
    if study.given is None or all(each.status for each in run.degeneracies):
        yield from diagnose_fit(run, study.columns)
    else:
        yield (
            "A response follows exactly from its predictors. Its variance is kept above the "
            "rounding of the values, so this is not the plain maximum-likelihood fit."
        )


def _repeated(rows: Observations, copies: Integers) -> Observations:
    """Each unit so many times, from rows that are in the order of their units."""
    sources = np.repeat(np.arange(len(copies)), copies)
    bounds = np.searchsorted(rows.units.of_rows, np.arange(len(copies) + 1))
    sizes = np.diff(bounds)[sources]
    taken = np.arange(sizes.sum()) + np.repeat(bounds[sources] - (np.cumsum(sizes) - sizes), sizes)
    names = rows.units.names and [str(number) for number in range(len(sources))]
    units = Units(np.repeat(np.arange(len(sources)), sizes), names)
    return Observations(rows.responses[taken], rows.predictors[taken], units, np.ones(len(taken)))
