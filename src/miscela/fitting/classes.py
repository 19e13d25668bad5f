"""One Gaussian for each known class, under any covariance structure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.covariance import Structure, structure_named
from miscela.data.rows import Rows
from miscela.diagnostics import Status
from miscela.errors import CollapseError, InputError
from miscela.families.gaussian import GaussianFamily, Gaussians
from miscela.fitting.continuous import Continuous
from miscela.fitting.diagnostics import name_columns
from miscela.fitting.run import Run, finish
from miscela.fitting.sample import Sample
from miscela.fitting.selection.candidates import Candidate
from miscela.fitting.settings import Settings
from miscela.objectives.labelled import LabelledEM
from miscela.objectives.mixture import MixtureParams, MixtureStats

_TOLERANCE_WITH_MISSING = 1e-11
_MOST_NAMED = 5


@dataclass(frozen=True, eq=False)
class Classes:
    """Rows whose labels are all known, as positions among `names`."""

    data: Rows
    names: Sequence[Any]
    settings: Settings
    sample: Sample

    @property
    def counts(self) -> Floats:
        """(c,) the weight of each class's rows."""
        return self._first_pass[0]

    def fit(self, structure: Structure, name: Any, priors: Floats, n_priors: int) -> Candidate:
        """Maximum likelihood, or the floored fit if some class has a singular matrix."""
        family, has_missing = self._continuous.family(structure), self.data.census.n_missing.any()
        model = LabelledEM(family, fixed_weights=True, has_missing=bool(has_missing))
        n_parameters = model.count_parameters(len(priors)) + n_priors
        candidate = Candidate(
            1, structure, name, n_parameters, self.data.total_weight, Status.CONVERGED
        )
        overall = self._overall(family)
        start = MixtureParams(priors, overall._replace(means=self._first_pass[1]))
        settings = replace(self.settings, tol=_TOLERANCE_WITH_MISSING if has_missing else "auto")
        try:
            run = finish(model, start, self.data, settings)
        except CollapseError as error:
            return candidate.marked(Status.COLLAPSED, self._describe_collapse(error.component))
        candidate, log_likelihood = candidate.stopped(run.result.stop), run.result.log_likelihood
        if run.is_floored:
            log_likelihood = self.data.sum(partial(model.without_floor().expect, run.params))[0]
            # Flatness that all the data shares is no reason to prefer another structure.
            flat = family.count_flat_directions
            if flat(run.params.components).max() > flat(overall).max():
                reason = "a class has a singular covariance matrix"
                candidate = candidate.marked(Status.COLLAPSED, reason)
        return replace(candidate, run=run, log_likelihood=log_likelihood, icl_penalty=0.0)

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
            "values. A simpler covariance_type, or a number for reg_covar, may predict better."
        )

    def _describe_collapse(self, label: int | None) -> str:
        return (
            f"the covariance matrix of {self._name([] if label is None else [label])} "
            "is singular. Use reg_covar='auto', or a simpler covariance_type."
        )

    def _name(self, labels: list[int]) -> str:
        if not labels or len(labels) == len(self.names) > 1:
            return "the classes"
        more = f" and {len(labels) - _MOST_NAMED} more" if labels[_MOST_NAMED:] else ""
        return ", ".join(f"class {self.names[label]!r}" for label in labels[:_MOST_NAMED]) + more

    def _overall(self, family: GaussianFamily) -> Gaussians:
        """The Gaussian of the whole sample, once for each class. It has any structure."""
        whole = family.start(self.sample.block, self.sample.weights[:, None])
        return family.select(whole, np.zeros(len(self.names), np.intp))

    @cached_property
    def _continuous(self) -> Continuous:
        positions = tuple(range(len(self.data.columns)))
        return Continuous(self.settings, self.data, self.sample, positions)

    @cached_property
    def _first_pass(self) -> tuple[Floats, Floats]:
        """Each class's count and mean. Squares summed about any other point would lose digits."""
        family = self._continuous.family(structure_named("diag", len(self.data.columns)))
        params = MixtureParams(np.ones(len(self.names)), self._overall(family))
        stats: MixtureStats = self.data.sum(partial(LabelledEM(family).expect, params))[1]
        for label in np.flatnonzero(stats.counts == 0).tolist():
            raise InputError(f"There are no rows of {self._name([label])}. Leave it out.")
        shifts = stats.components.first / stats.counts[:, None]
        return stats.counts, params.components.means + shifts
