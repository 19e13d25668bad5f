"""From rows, settings and priors to a variational posterior."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from miscela import covariance
from miscela.data.columns import Columns
from miscela.data.rows import Rows
from miscela.diagnostics import Status
from miscela.errors import InputError
from miscela.families.variational import Posteriors
from miscela.fitting.continuous import Continuous
from miscela.fitting.diagnostics import name_columns
from miscela.fitting.run import Run, finish, judged_as_resumed, polish
from miscela.fitting.sample import Sample
from miscela.fitting.search.sampled import search_size, with_rare_rows
from miscela.fitting.search.search import Search
from miscela.fitting.selection.candidates import Candidate, assess
from miscela.fitting.selection.race import CandidateKey
from miscela.fitting.settings import GivenStart, Settings
from miscela.fitting.support import check_support
from miscela.fitting.variational.priors import Priors
from miscela.fitting.variational.search import best_start
from miscela.models.mixture import MixtureModel
from miscela.objectives.mixture import MixtureParams
from miscela.objectives.variational import VariationalEM
from miscela.progress import Progress, silent

_MOST_SORTS = 3
_TIED_COUNTS = 1e-6
_SWAMPED = 10
_FEWEST_ROWS = 10  # a smaller component is rightly mostly prior


@dataclass(frozen=True)
class VariationalFit:
    model: MixtureModel
    em: VariationalEM
    run: Run
    """Its trace is of the evidence lower bound."""
    candidate: Candidate
    warnings: list[str]


def fit_variational(
    data: Rows,
    settings: Settings,
    priors: Priors,
    rng: np.random.Generator,
    progress: Progress = silent,
) -> VariationalFit:
    """Components come largest first, unless `settings.start` is given.

    The weights of a start are the components' counts. A numeric `tol` applies to the total bound.
    """
    if len(settings.counts) > 1:
        raise InputError("n_components must be one number: the most components that may be used.")
    k, d = settings.counts[0], len(data.columns)
    structure = covariance.structure_named(priors.covariance_type, d)
    check_support(settings, data, [structure])
    sample = Sample.draw(data, search_size(k, d, [structure]), rng)
    model = priors.model(k, Continuous(settings, data, sample, tuple(range(d))))
    search = Search(sample, model.family.embed, settings)
    if settings.tol != "auto":
        settings = replace(settings, tol=settings.tol / data.total_weight)
    finisher = _Finisher(model, data, settings, progress)
    if settings.start is not None:
        run = finisher.resumed(settings.start)
    elif settings.search:
        progress("Searching", 0, None)
        if k > 1 and not sample.is_whole:
            rare = with_rare_rows(search, model, CandidateKey(k, structure), data, rng)
            search = replace(search, sample=rare[0])
        run = finisher.largest_first(best_start(search, model, k, data, rng))
    else:
        groups = (search.starts.plain(settings.init_params, k, rng) for _ in range(settings.n_init))
        starts = (search.from_groups(each, k)(model) for each in groups)
        run = search.rank(map(finisher.largest_first, starts))[0]
    plain, params = model.predictive(run.params)
    log_likelihood, icl_penalty = assess(plain, params, data)
    known = k, structure, priors.covariance_type, model.count_parameters(k), data.total_weight
    candidate = Candidate(*known, Status.CONVERGED, "", run, log_likelihood, icl_penalty).stopped(
        run.result.stop
    )
    mixture = MixtureModel(plain, params, data.columns, run.counts)
    return VariationalFit(
        mixture, model, run, candidate, [*_diagnostics(run, structure, priors, data.columns)]
    )


@dataclass(frozen=True, eq=False)
class _Finisher:
    """Runs over all the data."""

    model: VariationalEM
    data: Rows
    settings: Settings
    progress: Progress

    def largest_first(self, start: MixtureParams) -> Run:
        """Under a Dirichlet process the order matters, and this one has the highest bound."""
        k = len(start.weights)
        run = self._run(self.model.arranged(start, k))
        for _ in range(_MOST_SORTS):
            before = run.result
            left = self.settings.max_iter - before.n_iter
            if not (before.converged and left) or (np.diff(run.counts) < _TIED_COUNTS).all():
                break
            rest = replace(self, settings=replace(self.settings, max_iter=left))
            run = rest._run(self.model.arranged(run.params, k))
            trace = np.append(before.trace, run.result.trace[1:])
            run = replace(run, result=run.result._replace(trace=trace))
        return run

    def resumed(self, start: GivenStart) -> Run:
        counts, means, matrices, *_ = start
        assert counts is not None
        assert means is not None
        assert matrices is not None
        gaussians = self.model.family.gaussian.from_arrays(means, matrices, np.ones(len(means)))
        run = self._run(MixtureParams(counts / counts.sum(), Posteriors(gaussians, counts)))
        return judged_as_resumed(run, self.data, self.settings)

    def _run(self, start: MixtureParams) -> Run:
        # Without the floor, a constant column would reward whichever component has most rows.
        is_flat = self.model.family.gaussian.n_flat_directions > 0
        run = finish(self.model, start, self.data, self.settings, is_flat, self.progress)
        return polish(run, self.data, self.settings)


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
            f"{name_columns(columns, swamped)}. They are taken from all the data, which misleads "
            "where groups are tight and far apart, or there is a far outlier. Give a smaller "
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
