"""From rows, settings and priors to a variational posterior."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from miscela import covariance
from miscela.context import Context
from miscela.data.columns import Columns
from miscela.data.rows import Rows
from miscela.diagnostics import Status
from miscela.errors import InputError
from miscela.families.variational import Posteriors
from miscela.fitting.candidates import Key, assess
from miscela.fitting.continuous import Continuous
from miscela.fitting.diagnostics import name_columns
from miscela.fitting.finish import finish, judged_as_resumed, polish
from miscela.fitting.problem import Fit, Problem
from miscela.fitting.run import Run
from miscela.fitting.search.samples import with_rare_rows
from miscela.fitting.search.search import Search
from miscela.fitting.search.starts import plain
from miscela.fitting.search.views import Views
from miscela.fitting.settings import Settings
from miscela.fitting.variational.priors import Priors
from miscela.fitting.variational.search import best_start
from miscela.models.mixture import MixtureModel
from miscela.objectives.mixture import MixtureParams
from miscela.objectives.variational import VariationalEM

_MOST_SORTS = 3
_TIED_COUNTS = 1e-6
_SWAMPED = 10
_FEWEST_ROWS = 10  # a smaller component is rightly mostly prior


class VariationalProblem(Problem):
    """Its one candidate has the most components that may be used."""

    def __init__(
        self, data: Rows, settings: Settings, priors: Priors, rng: np.random.Generator
    ) -> None:
        if len(settings.counts) > 1:
            raise InputError(
                "n_components must be one number: the most components that may be used."
            )
        self.priors = priors
        super().__init__(data, settings, rng)

    def _build(self, key: Key) -> VariationalEM:
        positions = tuple(range(len(self.data.columns)))
        continuous = Continuous(self.settings, self.data, self.sample, positions)
        return self.priors.model(key.n_components, continuous)


def fit_variational(problem: VariationalProblem, context: Context) -> Fit:
    """Its run's trace is of the evidence lower bound.

    Components come largest first, unless a start is given, whose weights are then the components'
    counts. A numeric `tol` applies to the total bound.
    """
    data, settings, rng = problem.data, problem.settings, context.rng
    k, structure = key = Key(settings.counts[0], next(iter(problem.structures)))
    model = problem.model(key)
    assert isinstance(model, VariationalEM)
    search = Search(Views(problem.sample, model), problem.sample.rows, settings, context.budget)
    if settings.tol != "auto":
        settings = replace(settings, tol=settings.tol / data.total_weight)

    def converged(start: MixtureParams, max_iter: int = settings.max_iter) -> Run:
        # Without the floor, a constant column would reward whichever component has most rows.
        is_flat, own = (
            model.family.gaussian.n_flat_directions > 0,
            replace(settings, max_iter=max_iter),
        )
        return polish(finish(model, start, data, own, context, is_flat), data, own)

    def largest_first(start: MixtureParams) -> Run:
        """Under a Dirichlet process the order matters, and this one has the highest bound."""
        run = converged(model.arranged(start, k))
        for _ in range(_MOST_SORTS):
            before, left = run.result, settings.max_iter - run.result.n_iter
            if not (before.converged and left) or (np.diff(run.counts) < _TIED_COUNTS).all():
                break
            run = converged(model.arranged(run.params, k), left)
            trace = np.append(before.trace, run.result.trace[1:])
            run = run.with_result(run.result._replace(trace=trace))
        return run

    if settings.start is not None:
        counts, means, matrices = map(np.asarray, settings.start[:3])
        gaussians = model.family.gaussian.from_arrays(means, matrices, np.ones(k))
        run = converged(MixtureParams(counts / counts.sum(), Posteriors(gaussians, counts)))
        run = judged_as_resumed(run, data, settings)
    elif settings.search:
        context.progress("Searching", 0, None)
        if k > 1 and not problem.sample.is_whole:
            search = search.on(with_rare_rows(search.views, k, data, rng)[0])
        run = largest_first(best_start(search, k, data, rng))
    else:
        starts = (plain(search.views, settings.init_params, k, rng) for _ in range(settings.n_init))
        run = search.rank(largest_first(start(model)) for start in starts)[0]
    predictive, params = model.predictive(run.params)
    log_likelihood, icl_penalty = assess(predictive, params, data)
    chosen = problem.candidate(key, Status.CONVERGED).stopped(run.result.stop)
    chosen = replace(chosen, run=run, log_likelihood=log_likelihood, icl_penalty=icl_penalty)
    warnings = [*_diagnostics(run, structure, problem.priors, data.columns)]
    mixture = MixtureModel(predictive, params, data.columns, run.counts)
    return Fit(problem, mixture, chosen, run, [chosen], warnings)


def _diagnostics(
    run: Run, structure: covariance.Structure, priors: Priors, columns: Columns
) -> Iterator[str]:
    if run.is_floored:
        named = name_columns(
            columns, sorted({at for degeneracy in run.degeneracies for at in degeneracy.columns})
        )
        yield (
            f"Some component has next to no spread{f' in {named}' if named else ''}: its rows "
            "repeat one value, or a column follows from the others. Variances are kept above the "
            "rounding of the values."
        )
    elif priors.covariance_prior is None and (swamped := _swamped_columns(run, structure)):
        yield (
            f"The priors make a component over {_SWAMPED} times as wide as its rows are in "
            f"{name_columns(columns, swamped)}. They are the same for all components, and this "
            "one is far tighter than the others, or far from them. Give a smaller "
            "covariance_prior and mean_precision_prior, or use GaussianMixture."
        )


def _swamped_columns(run: Run, structure: covariance.Structure) -> list[int]:
    (means, covariances, _), (counts, _, sums) = run.params.components.gaussians, run.result.stats
    scatter = covariance.centre(means, sums.first, sums.second, sums.scaled_counts)[1]
    own, fitted = map(structure.diagonals, (scatter, covariances.matrices))
    if structure.is_spherical:
        own = own.mean(1, keepdims=True)
    counts = counts.sum(keepdims=True) if len(own) < len(counts) else counts
    is_swamped = (fitted * counts[:, None] > _SWAMPED**2 * own)[counts >= _FEWEST_ROWS]
    return np.flatnonzero(is_swamped.any(0)).tolist()
