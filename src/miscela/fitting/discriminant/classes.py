"""One Gaussian for each known class, under any covariance structure."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from miscela import em, policy
from miscela.arrays import Floats
from miscela.covariance import Structure, factorize, structure_named
from miscela.data.rows import Rows
from miscela.diagnostics import Status
from miscela.em.result import Stop
from miscela.errors import CollapseError, InputError
from miscela.families.gaussian import GaussianFamily, Gaussians
from miscela.fitting.candidates import Candidate
from miscela.fitting.continuous import Continuous
from miscela.fitting.diagnostics import name_columns
from miscela.fitting.discriminant.scatter import Scatter, Scatters, Shrinkage
from miscela.fitting.finish import finish
from miscela.fitting.run import Run
from miscela.fitting.sample import Sample
from miscela.fitting.settings import Settings
from miscela.objectives.labelled import LabelledEM
from miscela.objectives.mixture import MixtureEM, MixtureParams, MixtureStats
from miscela.words import listed

_TOLERANCE_WITH_MISSING = 1e-11
_TRACE = 1e-9  # of the floor: it keeps a matrix invertible, and changes no slope
_EXPLAINED = 1e-6  # with less of its variance left, a column follows from the others
_MOST_NAMED = 5
_SAMPLE_ROWS = 2_000
_LEAST_REACH = 1e-3  # of a column's size: the step that a constant one is taken to have


@dataclass(frozen=True, eq=False)
class Classes:
    """Rows whose labels are all known, as positions among `names`."""

    data: Rows
    names: Sequence[Any]
    settings: Settings
    rng: np.random.Generator
    shrinkage: Shrinkage = None

    @cached_property
    def counts(self) -> Floats:
        """(c,) the weight of each class's rows, which a stream's own weights can make zero."""
        counts = self._first_pass[0] if self._has_missing else self._scatters.about_zero.counts
        for label in np.flatnonzero(counts == 0).tolist():
            raise InputError(f"There are no rows of {self._name([label])}. Leave it out.")
        return counts

    @property
    def scatter(self) -> Scatter:
        """Pooled over the classes. The rows must be complete."""
        return self._scatters.shaped((1, len(self.data.columns), len(self.data.columns)))

    def fit(self, structure: Structure, name: Any, priors: Floats, n_priors: int) -> Candidate:
        """Maximum likelihood, or the floored fit if some class has a singular matrix."""
        family = GaussianFamily(structure, len(self.data.columns))
        n_parameters = family.count_parameters(len(priors)) + n_priors
        candidate = Candidate(
            1, structure, name, n_parameters, self.data.total_weight, Status.CONVERGED
        )
        try:
            run = (self._iterate if self._has_missing else self._solve)(family, priors)
        except CollapseError as error:
            culprit = self._name([] if error.component is None else [error.component])
            return candidate.marked(
                Status.COLLAPSED,
                f"the covariance matrix of {culprit} is singular. Use reg_covar='auto', or a "
                "simpler covariance_type.",
            )
        candidate = candidate.stopped(run.result.stop)
        if run.is_floored:
            # Flatness that all the data shares is no reason to prefer another structure.
            family = cast(GaussianFamily, run.model.family)
            flat = family.count_flat_directions
            if flat(run.params.components).max() > flat(self._overall(family)).max():
                reason = "a class has a singular covariance matrix"
                candidate = candidate.marked(Status.COLLAPSED, reason)
        log_likelihood = run.result.log_likelihood
        return replace(candidate, run=run, log_likelihood=log_likelihood, icl_penalty=0.0)

    def _iterate(self, bare: GaussianFamily, priors: Floats) -> Run:
        """By EM, over rows with gaps. The log-likelihood is without any floor."""
        family = self._continuous.family(bare.structure)
        start = MixtureParams(priors, self._overall(family)._replace(means=self._first_pass[1]))

        def solved(family: GaussianFamily, tol: Any = _TOLERANCE_WITH_MISSING) -> Run:
            model = LabelledEM(family, fixed_weights=True)
            return finish(model, start, self.data, replace(self.settings, tol=tol))

        if not (run := solved(family)).is_floored:
            return run
        run = solved(self._floored_where_flat(family, partial(solved, tol="auto")))
        total = self.data.sum(partial(LabelledEM(bare).expect, run.params))[0]
        return replace(run, result=run.result._replace(log_likelihood=float(total)))

    def _solve(self, bare: GaussianFamily, priors: Floats) -> Run:
        """By one M-step, from the sums of complete rows.

        The log-likelihood is without any floor or shrinkage.
        """
        k, structure = len(priors), bare.entrywise
        shape = structure.count_matrices(k) or k, *structure.shape(bare.n_columns)
        shrunk, plain = self._scatters.shrunk(shape, self.shrinkage), self._scatters.shaped(shape)
        # With no earlier matrices to resume from, a structure is solved to the end.
        start, stats = Gaussians(shrunk.means, cast(Any, None)), shrunk.stats

        def solved(family: GaussianFamily) -> Run:
            params = MixtureParams(priors, family.update(start, stats.components, stats.counts))
            total = plain.log_likelihood(bare, params)
            result = em.Result(params, total, stats, np.array([total]), Stop.CONVERGED, 0)
            return Run(MixtureEM(family), result, self.data.row_weight)

        if not self.settings.allows_floor:
            return solved(replace(bare, ridge=float(self.settings.reg_covar)))
        with suppress(CollapseError):
            if not self._is_singular(bare, (run := solved(bare)).params.components):
                return run
        return solved(self._floored_where_flat(self._continuous.family(structure), solved))

    def _floored_where_flat(
        self, family: GaussianFamily, solved: Callable[[GaussianFamily], Run]
    ) -> GaussianFamily:
        """The floor only on columns that are constant in a class, or follow from earlier ones.

        On any other it would flatten the slope, most of all for a flag. But where a class has
        too few rows for the columns, all of them are to blame.
        """
        structure, floor = family.structure, family.floor
        counts = self.counts / self.data.row_weight
        assert floor is not None
        n_free = (counts - 1).sum() if structure.is_shared else counts.min() - 1
        if n_free < (1 if structure.is_diagonal else family.n_columns):
            return family
        with suppress(CollapseError):
            run = solved(replace(family, floor=_TRACE * floor))
            matrices = run.params.components.covariances.matrices
            own = structure.diagonals(matrices)
            left = structure.diagonals(factorize(matrices, len(counts)).whiteners) ** -2
            is_flat = (left < np.maximum(floor / policy.SINGULAR, _EXPLAINED * own)).any(0)
            return replace(family, floor=np.where(is_flat, floor, _TRACE * floor))
        return family

    def _is_singular(self, bare: GaussianFamily, components: Gaussians) -> bool:
        # Judging the rounding takes longer than the fit, and no step is longer than the range.
        low, high = self.data.ranges
        coarsest = np.maximum(high - low, _LEAST_REACH * np.maximum(high, -low)) ** 2 / 12
        return (
            replace(bare, floor=coarsest).narrowness(components) > policy.SINGULAR
            and self._continuous.family(bare.structure).narrowness(components) > policy.SINGULAR
        )

    def diagnostics(self, run: Run) -> Iterator[str]:
        if not run.result.converged:
            yield run.result.stop.advice
        if not run.is_floored:
            return
        degeneracies = run.model.family.degeneracies(run.params.components, run.counts)
        degeneracies = [each for each in degeneracies if each.status is not Status.SPURIOUS]
        columns = name_columns(
            self.data.columns, sorted({i for f in degeneracies for i in f.columns})
        )
        yield (
            f"The covariance matrix of {self._name([each.component for each in degeneracies])} is "
            f"singular{f' (in {columns})' if columns else ''}: there are too few rows, or a column "
            "is constant or follows from the others. Variances are kept above the rounding of the "
            "values. A simpler covariance_type, shrinkage='auto' or a number for reg_covar may "
            "predict better."
        )

    def _name(self, labels: list[int]) -> str:
        if not labels or len(labels) == len(self.names) > 1:
            return "the classes"
        return listed((f"class {self.names[label]!r}" for label in labels), _MOST_NAMED)

    def _overall(self, family: GaussianFamily) -> Gaussians:
        """The Gaussian of the whole sample, once for each class. It has any structure."""
        whole = family.start(self._sample.block, self._sample.weights[:, None])
        return family.select(whole, np.zeros(len(self.names), np.intp))

    @cached_property
    def _has_missing(self) -> bool:
        return bool(self.data.census.n_missing.any())

    @cached_property
    def _scatters(self) -> Scatters:
        return Scatters(self.data, len(self.names))

    @cached_property
    def _sample(self) -> Sample:
        return Sample.draw(self.data, _SAMPLE_ROWS, self.rng)

    @cached_property
    def _continuous(self) -> Continuous:
        positions = tuple(range(len(self.data.columns)))
        return Continuous(self.settings, self.data, self._sample, positions)

    @cached_property
    def _first_pass(self) -> tuple[Floats, Floats]:
        """Each class's count, and a mean for EM to start from, where rows have gaps."""
        family = self._continuous.family(structure_named("diag", len(self.data.columns)))
        params = MixtureParams(np.ones(len(self.names)), self._overall(family))
        stats: MixtureStats = self.data.sum(partial(LabelledEM(family).expect, params))[1]
        shifts = stats.components.first / np.where(stats.counts, stats.counts, 1)[:, None]
        return stats.counts, params.components.means + shifts
