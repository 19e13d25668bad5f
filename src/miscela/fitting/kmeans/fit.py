"""A whole k-means fit: starts from a sample, exact passes over the data, and the choice of k."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from miscela import em
from miscela.arrays import Array, Floats
from miscela.budget import SEARCHING
from miscela.data.blocks import is_sparse, to_host
from miscela.data.rows import Rows
from miscela.em import Step, Stop
from miscela.errors import InputError
from miscela.fitting.kmeans import many
from miscela.fitting.kmeans.directions import DirectionRows
from miscela.fitting.kmeans.sample import KMeansSample, draw_sample, sample_size
from miscela.fitting.kmeans.search import random_centres, seed_centres, shakes_for
from miscela.fitting.kmeans.selection import measure_gaps, suggest
from miscela.fitting.kmeans.settings import KMeansSettings
from miscela.kernels import nearest
from miscela.kernels.mixing import Block
from miscela.kernels.nearest import ClusterTotals, moves
from miscela.kernels.nearest.bench import is_small
from miscela.models.centres import Centres, centres_from
from miscela.objectives.kmeans import KMeansEM
from miscela.progress import Progress, silent

_NEGLIGIBLE_STEP = 3e-4  # of a cluster's radius
_EFFORTS = 0.25, 1.0, 4.0  # multiples of the usual search
_SEARCH = "the whole search for better centres"
_SEARCH_WORK = 2e10  # rows × columns × clusters × passes that any search may take...
_SEARCH_PASSES = 200  # ...or as much as this many passes over the data


@dataclass(frozen=True)
class KMeansFit:
    model: Centres
    inertia: float
    stop: Stop
    trace: Floats
    """The inertia at the start and after each iteration over all the data."""
    totals: ClusterTotals
    """Summed about the model's centres."""
    warnings: list[str]
    selection: list[dict[str, Any]] = field(default_factory=list)
    """For each k: `n_clusters`, `inertia`, `status`, and if several, `gap` and `gap_error`."""

    @property
    def n_iter(self) -> int:
        return len(self.trace) - 1

    @property
    def converged(self) -> bool:
        return self.stop is Stop.CONVERGED


def fit_kmeans(
    data: Rows,
    settings: KMeansSettings,
    rng: np.random.Generator,
    progress: Progress = silent,
    callback: Callable[[Step], None] | None = None,
) -> KMeansFit:
    """Fit each number of clusters, and return the fit for the one that `selection` suggests.

    Clusters come largest first, and in the order of their centres where sizes tie, unless the
    start was given.
    """
    counts, data = settings.candidates, rows_for(settings, data)
    data.check_fittable()
    if counts[-1] > data.census.n_rows:
        raise InputError(
            f"There are more clusters than rows: n_samples={data.census.n_rows} should be >= "
            f"n_clusters={counts[-1]}. Ask for fewer clusters."
        )
    if len(counts) > 1 and not settings.draws_start:
        raise InputError("A given start fixes the number of clusters, so give only one number.")
    fitter = _Fitter(data, settings, rng, progress, callback)
    runs: list[_KMeansRun] = []
    for k in counts:
        if runs and not settings.budget.allows(f"{k} or more clusters", SEARCHING):
            break
        runs.append(fitter.best_run(k))
        if len(counts) > 1:
            progress("choosing k", len(runs), len(counts))
    fits = [_finish(run.result, data, settings) for run in runs]
    selection: list[dict[str, Any]] = [
        {"n_clusters": k, "inertia": fit.inertia, "status": str(fit.stop)}
        for k, fit in zip(counts, fits, strict=False)
    ]
    if len(fits) == 1:
        return replace(fits[0], selection=selection)
    starts = [run.start for run in runs]
    gaps, errors = measure_gaps(
        fitter.sample, starts, data.total_weight, rng, settings.budget, settings.spherical
    )
    for entry, gap, error in zip(selection, gaps.tolist(), errors.tolist(), strict=True):
        entry.update(gap=gap, gap_error=error)
    chosen = suggest(gaps, errors)
    warnings = fits[chosen].warnings
    if chosen == len(counts) - 1:
        warnings = [
            *warnings,
            f"The most clusters tried, {counts[-1]}, did best. Try more: widen the range.",
        ]
    return replace(fits[chosen], selection=selection, warnings=warnings)


class _KMeansRun(NamedTuple):
    start: Array
    """In the sample's coordinates."""
    result: em.Result


@dataclass
class _Fitter:
    """One run at a time, with what the runs share worked out on first use."""

    data: Rows
    settings: KMeansSettings
    rng: np.random.Generator
    progress: Progress
    callback: Callable[[Step], None] | None

    @cached_property
    def sample(self) -> KMeansSample:
        return draw_sample(self.data, self.settings.candidates[-1], self.rng)

    @cached_property
    def param_tol(self) -> float:
        if self.settings.tol == "auto":
            return _NEGLIGIBLE_STEP**2
        if self.settings.tol == 0:
            return 0.0
        totals = self.data.sum(partial(nearest.totals, first_row(self.data)))
        variances = totals.squares / totals.observed - (totals.sums / totals.observed) ** 2
        return self.settings.tol * max(float(variances.mean()), 0.0)

    def best_run(self, k: int) -> _KMeansRun:
        best = self._run(k, 0)
        for turn in range(1, self.settings.n_runs):
            if not self.settings.budget.allows("further starts", SEARCHING):
                break
            best = max(best, self._run(k, turn), key=lambda run: run.result.log_likelihood)
        return best

    def _run(self, k: int, turn: int) -> _KMeansRun:
        settings = self.settings
        if blocks := self._blocks_for_many(k):
            start = centres = self._search_many(blocks, k)
        elif settings.draws_start:
            start = self._search(k)
            centres = self.sample.lift(start)
        else:
            start = centres = check_centres(settings.init, k, first_row(self.data))
        is_auto = settings.tol == "auto"
        model = KMeansEM(is_auto and settings.searches, is_auto, settings.spherical)
        result = em.fit(
            model,
            self.data,
            model.start(centres),
            accelerate=False,
            param_tol=self.param_tol,
            max_iter=settings.max_iter,
            callback=self._on_step,
            checkpoint=settings.checkpoint_for(k, turn),
        )
        if result.stop is Stop.ABANDONED:
            settings.budget.allows("iterating to convergence")  # for the warning's sake
        return _KMeansRun(start, result)

    def _search(self, k: int) -> Array:
        block, rows, settings = self.sample.block, self.sample.filled, self.settings
        assert block.weights is not None
        centres, budget = self._draw(rows, block.weights, k), settings.budget
        if not (settings.search and budget.allows(_SEARCH, SEARCHING)):
            return centres
        effort, work = budget.pick(*_EFFORTS), rows.size * k
        passes = max(_SEARCH_WORK / work, _SEARCH_PASSES * self.data.census.n_used / len(rows))

        def may_go_on(n_breaths: int, n_passes: float) -> bool:
            return n_passes < effort * passes and self._may_search(n_breaths)

        options = settings.spherical, may_go_on, *shakes_for(block, k, effort)
        return moves.search(block, centres, self.rng, *options).centres

    def _blocks_for_many(self, k: int) -> list[Block]:
        """The rows for the search among many clusters, or none if it does not apply."""
        data, settings = self.data, self.settings
        if not (settings.searches and many.applies(data, k)):
            return []
        row_bytes = first_row(data).nbytes
        if data.census.n_used > sample_size(k, row_bytes) and (held := many.hold(data, row_bytes)):
            return held
        return [] if is_small(self.sample.block, k) else many.cut(self.sample.block)

    def _search_many(self, blocks: list[Block], k: int) -> Array:
        seeds = self._draw(*many.thin(blocks, k, self.rng), k)
        effort = self.settings.budget.pick(*_EFFORTS)
        # Between rows of length one, the Euclidean search finds the same groups.
        return many.refine(blocks, seeds, self.rng, self.data.threads, effort, self._may_search)

    def _draw(self, rows: Array, weights: Floats, k: int) -> Array:
        draw = random_centres if self.settings.init == "random" else seed_centres
        return draw(rows, weights, k, self.rng)

    def _may_search(self, n_moves: int) -> bool:
        self.progress("searching", n_moves, None)
        return self.settings.budget.allows(_SEARCH, SEARCHING)

    def _on_step(self, step: Step) -> bool:
        self.progress("iterating", step.iteration, None)
        if self.callback:
            self.callback(step)
        return self.settings.budget.is_spent


def rows_for(settings: KMeansSettings, data: Rows) -> Rows:
    """Those between which the distances are Euclidean."""
    if settings.spherical and len(data.columns) < 2:
        raise InputError(
            "The cosine metric needs at least two columns, to give a direction, but there is "
            "1 feature(s)."
        )
    return DirectionRows(data) if settings.spherical else data


def first_row(data: Rows) -> Array:
    """(1, d) in the precision of the data, with zeros in any gaps."""
    rows = data.take(np.arange(1)).rows
    return np.nan_to_num(rows.toarray() if is_sparse(rows) else rows)


def check_centres(init: Array, k: int, like: Array) -> Array:
    """A given start as k rows of the same width and precision as the rows `like`."""
    given = init(k) if callable(init) else init
    try:
        centres = np.array(
            given.toarray() if is_sparse(given) else to_host(given), like.dtype, order="C"
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"init must be an array of numbers: {error}.") from None
    problem = f"The shape of the initial centers {centres.shape} does not match the number of"
    if centres.ndim != 2 or len(centres) != k:
        raise InputError(f"{problem} clusters {k}. Give one row for each cluster.")
    if centres.shape[1] != like.shape[1]:
        raise InputError(f"{problem} features of the data {like.shape[1]}.")
    if not np.isfinite(centres).all():
        raise InputError("The initial centers contain NaN or infinity. Give finite numbers.")
    return centres


def _finish(result: em.Result, data: Rows, settings: KMeansSettings) -> KMeansFit:
    centres, totals = result.params.centres, result.stats.totals
    if not np.isfinite(result.log_likelihood):
        raise InputError("The squared distances overflow. Rescale the largest columns.")
    if settings.draws_start:
        order = np.lexsort((*centres.T[:8][::-1], -totals.counts))
        centres, totals = centres[order], ClusterTotals(*(part[order] for part in totals))
    warnings = []
    if (n_found := np.count_nonzero(totals.counts)) < len(centres):
        warnings.append(
            f"Number of distinct clusters ({n_found}) found smaller than n_clusters "
            f"({len(centres)}). Possibly due to duplicate points in X. Ask for fewer clusters."
        )
    if result.stop is Stop.ITERATION_LIMIT and settings.tol != 0:
        warnings.append(
            f"K-means did not converge in {settings.max_iter} iterations. Raise max_iter."
        )
    elif result.stop not in (Stop.CONVERGED, Stop.ITERATION_LIMIT, Stop.ABANDONED):
        warnings.append(f"K-means stopped before it converged: {result.stop}.")
    model = centres_from(centres, totals, data.columns, settings.metric)
    return KMeansFit(
        model, abs(result.log_likelihood), result.stop, -result.trace, totals, warnings
    )
