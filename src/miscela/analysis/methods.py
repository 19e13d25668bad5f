"""A mixture or k-means fitted as the options ask, and its outcome in the report's terms."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from miscela.analysis.options import Options
from miscela.covariance import STRUCTURES, structure_named
from miscela.data.rows import Rows
from miscela.errors import InputError
from miscela.fitting.kmeans import KMeansSettings, fit_kmeans
from miscela.fitting.mixture import fit_mixture
from miscela.fitting.progress import Progress
from miscela.fitting.selection.candidates import CONVERGED, Candidate, choose
from miscela.fitting.settings import AUTO_COUNTS, Settings
from miscela.fitting.support import check_matrix_sizes
from miscela.models.centres import Centres
from miscela.models.mixture import MixtureModel
from miscela.report.findings import Choice, Convergence, Intervals

_PLAIN_WORDS = {
    "Component": "Group",
    "component": "group",
    "components": "groups",
    "covariance_type": "--covariance",
    "Use the 'diag' or 'spherical' covariance": "Use --covariance diag or spherical",
    "Use reg_covar='auto', fewer": "Use fewer",
    "Raise max_iter, or fit": "Fit",
    "reached max_iter": "reached its limit of iterations",
}
_JARGON = re.compile("|".join([r"(?<!\w)'[^']*'", *(rf"(?<!\S){w}\b" for w in _PLAIN_WORDS)]))


class Outcome(NamedTuple):
    model: MixtureModel | Centres
    choice: Choice
    convergence: Convergence
    warnings: list[str]
    intervals: Intervals | None = None


@dataclass(frozen=True)
class Method:
    options: Options
    rng: np.random.Generator
    progress: Progress

    def check_size(self, families: Mapping[str, str]) -> None:
        """Refuse matrices that cannot work, before any pass over the rows."""
        n_columns = _count_continuous(families)
        if self.options.is_kmeans or not n_columns:
            return
        names = [each.replace("auto", "full") for each in self.options.covariances()]
        with _in_plain_words():
            structures = [structure_named(name, n_columns) for name in names]
            check_matrix_sizes((self.options.counts() or AUTO_COUNTS)[-1], n_columns, structures)

    def fit(self, data: Rows, families: Mapping[str, str]) -> Outcome:
        counts, census = self.options.counts(), data.census
        if counts and counts[0] > census.n_used:
            raise InputError(
                f"{counts[0]:,} groups need at least as many rows, and there are only "
                f"{census.n_used:,} to fit. Lower -k."
            )
        n_known = len(data.classes or ())
        if counts and counts[-1] < n_known:
            raise InputError(
                f"Column {self.options.labels!r} names {n_known} groups, which is more than -k "
                "allows. Raise -k, or leave it out."
            )
        with _in_plain_words():
            if self.options.is_kmeans:
                counts = [k for k in counts or AUTO_COUNTS if k <= census.n_used]
                outcome = self._kmeans(data, counts)
            else:
                unless_given = n_known if census.n_labelled == census.n_used else "auto"
                outcome = self._mixture(data, families, counts or unless_given)
        return outcome._replace(warnings=list(map(_reworded, outcome.warnings)))

    def _mixture(self, data: Rows, families: Mapping[str, str], counts: Any) -> Outcome:
        options, kinds = self.options, set(families.values())
        if {"student", "gaussian"} <= kinds:
            raise InputError("--family cannot mix gaussian and student columns. Choose one.")
        names, notes = options.covariances(), []
        if names == ["auto"] and 1 < data.census.n_used <= _count_continuous(families):
            names = [name for name, each in STRUCTURES.items() if each.form == "diagonal"]
            notes = [
                "There are no more rows than columns, too few to tell how columns vary together, "
                "so only axis-aligned groups were tried."
            ]
        settings = Settings(
            counts,
            names,
            options.criterion,
            noise=options.noise,
            dof="estimate" if "student" in kinds else None,
            families={name: kind for name, kind in families.items() if kind == "poisson"},
            checkpoint=options.checkpoint,
        )
        fit = fit_mixture(data, settings, self.rng, self.progress)
        result = fit.run.result
        outcome = Outcome(
            fit.model._named(data.classes or ()),
            _choice(fit.chosen, fit.candidates, options.criterion),
            Convergence(result.converged, result.trace, *(fit.agreement or ())),
            [*filter(None, [result.stop.advice]), *notes, *fit.warnings],
        )
        if not options.intervals:
            return outcome
        from miscela.analysis.intervals import intervals
        from miscela.fitting.bootstrap import bootstrap

        found = intervals(fit.model, bootstrap(fit, data, settings, self.rng, self.progress))
        if found is None:
            outcome.warnings.append(
                "No intervals can be given, since most bootstrap refits collapsed or did not "
                "converge. Try fewer groups, or a simpler --covariance."
            )
        return outcome._replace(intervals=found)

    def _kmeans(self, data: Rows, counts: list[int]) -> Outcome:
        settings = KMeansSettings(counts, checkpoint=self.options.checkpoint)
        fit = fit_kmeans(data, settings, self.rng, self.progress)
        chosen = fit.selection[counts.index(len(fit.model.weights))]
        others = (each for each in fit.selection if each is not chosen)
        runner_up = max(others, key=lambda each: each["gap"], default=None)
        return Outcome(
            fit.model,
            Choice(chosen, fit.selection, "gap", runner_up),
            Convergence(fit.converged, fit.trace),
            fit.warnings,
        )


def _count_continuous(families: Mapping[str, str]) -> int:
    return sum(family in ("gaussian", "student") for family in families.values())


@contextmanager
def _in_plain_words() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(_reworded(str(error))) from error


def _reworded(sentence: str) -> str:
    """The engine speaks as the estimators do. Quoted names and paths are the user's, and stay."""
    return _JARGON.sub(lambda found: _PLAIN_WORDS.get(found[0], found[0]), sentence)


def _choice(chosen: Candidate, candidates: list[Candidate], criterion: str) -> Choice:
    def other_count(candidate: Candidate) -> dict[str, Any] | None:
        is_sound = candidate.status.startswith((CONVERGED, "screened out"))
        is_other = candidate.n_components != chosen.n_components
        return candidate.as_row() if is_sound and is_other else None

    others = [each for each in candidates if each.n_components != chosen.n_components]
    return Choice(
        chosen.as_row(),
        [each.as_row() for each in candidates],
        criterion,
        other_count(choose(others or candidates, criterion)),
        other_count(choose(candidates, "icl")),
    )
