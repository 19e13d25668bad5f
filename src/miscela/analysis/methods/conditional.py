"""A mixture with covariates on its shares, regressions in its groups, or subjects for its rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from miscela.analysis.checks.suitability import diagnose_conditional
from miscela.analysis.conditions import find_predictors, incomplete_rows, observe
from miscela.analysis.dataset import Dataset
from miscela.analysis.methods.method import Outcome
from miscela.analysis.methods.mixture import MixtureMethod, advice_on, choice_of
from miscela.covariance.forms import structure_named
from miscela.data.rows import Rows
from miscela.errors import InputError
from miscela.families.family import FamilyType
from miscela.fitting.build import structures_to_try
from miscela.fitting.columns import count_covarying
from miscela.fitting.conditional import Coefficient, Study, coefficients_of, fit_conditional
from miscela.fitting.enumeration.problems import ConditionalProblem
from miscela.fitting.enumeration.table import enumerate_groups
from miscela.fitting.sample import weights_of
from miscela.fitting.settings import Settings
from miscela.fitting.support import check_combinations, check_support
from miscela.objectives.conditional.links import LINKS
from miscela.report.findings import Convergence, Effects
from miscela.words import counted, listed, short

_PICTURED_ROWS = 5_000


@dataclass(frozen=True)
class ConditionalMethod(MixtureMethod):
    dataset: Dataset | None = None

    is_robust = True  # a far response may only have a far predictor

    def on(self, dataset: Dataset) -> Self:
        return replace(self, dataset=dataset)

    def check_size(self, families: Mapping[str, FamilyType]) -> None:
        if not self.options.given:
            super().check_size(families)
        for name, family in families.items() if self.options.given else ():
            if family.name not in LINKS:
                _check_given("other families", f"the {family.name} family, which {name!r} has")

    def fit(self, data: Rows, families: Mapping[str, FamilyType]) -> Outcome:
        for at in sorted(data.columns.censored) if self.options.given else ():
            _check_given("censored responses", f"censored cells, as in {data.columns.describe(at)}")
        study = self._study(data)
        counts, n_units = self.options.counts(), study.fitted.units.size
        if counts and counts[0] > n_units:
            unit = "subject" if self.options.subject else "row"
            raise InputError(
                f"{counts[0]:,} groups need at least as many {unit}s, and there are only "
                f"{n_units:,} to fit. Lower -k."
            )
        settings, notes = self._settings(study.responses, families, counts)
        if study.predictors.given:
            settings, notes = self._for_regressions(settings, data, families), []
        check_support(settings, study.responses, structures_to_try(settings, data.columns))
        problem = ConditionalProblem(study.units, study)
        fit, table = enumerate_groups(problem, settings, self.options.lrt, self.rng, self.progress)
        result, k = fit.run.result, fit.model.n_components
        coefficients = coefficients_of(fit, self.budget, self.progress)

        def prefers_fewer() -> bool:
            fewer = replace(settings, n_components=k - 1)
            rival = fit_conditional(study, fewer, self.rng.spawn(1)[0]).chosen
            return rival.cost(settings.criterion) < fit.chosen.cost(settings.criterion)

        warnings = [
            *self._left_out(study),
            *advice_on(result.stop),
            *notes,
            *fit.warnings,
            *_unbounded(coefficients),
            *self._at_edge(k, counts or (), study.units, prefers_fewer),
        ]
        effects = self._effects(study, coefficients)
        outcome = Outcome(
            fit.model,
            choice_of(fit.chosen, fit.candidates, settings.criterion),
            Convergence(result.converged, result.trace, *(fit.agreement or ())),
            warnings,
            partial(diagnose_conditional, fit.model, data, effects.shown),
            effects=effects,
            fit_table=table,
        )
        return self._with_intervals(outcome, problem, fit, settings)

    def _study(self, data: Rows) -> Study:
        assert self.dataset
        responses, weights = data.map(lambda block: (block.rows, weights_of(block)))
        counts = weights if self.options.subject else weights * ~np.isnan(responses).all(1)
        predictors = find_predictors(self.dataset.file, self.options, counts)
        rows = observe(self.dataset.file, predictors, responses, counts)
        return Study(data.columns, predictors, rows)

    def _for_regressions(
        self, settings: Settings, data: Rows, families: Mapping[str, FamilyType]
    ) -> Settings:
        """Each group has its own residual variances, unless others are asked for."""
        for name, levels in zip(families, data.columns.categories, strict=True):
            if levels is not None and len(levels) == 1:
                raise InputError(f"The response {name!r} has only one value. Leave it out.")
            if levels is not None and len(levels) > 2:
                what = f"a response of {len(levels):,} categories, as {name!r} is"
                _check_given("more than two categories", what)
        n_linear = count_covarying(families.values())
        own = "V" if n_linear == 1 else "VVI"
        names = [name.replace("auto", own) for name in self.options.covariances()]
        for name in names if n_linear else ():
            if name.lower() == "factor" or (
                structure_named(name, n_linear).name not in ("E", "V", "EEI", "VVI")
            ):
                _check_given("correlated responses", f"--covariance {name}")
        return replace(settings, covariance_type=names)

    def _left_out(self, study: Study) -> Iterator[str]:
        assert self.dataset
        table, rows = self.dataset.file.head, study.observations
        counts = (rows.weights > 0) & ~np.isnan(rows.responses).all(1)
        is_lacking = counts & ~study.predictors.is_complete(rows)
        for which in incomplete_rows(table, study.predictors, rows, is_lacking):
            yield (
                f"{which}, and {'was' if is_lacking.sum() == 1 else 'were'} left out of the fit. "
                "If such gaps are not at random, the estimates may be biased."
            )

    def _effects(self, study: Study, coefficients: list[Coefficient]) -> Effects:
        rows, units = study.fitted, study.fitted.units
        shown = self.rng.permutation(units.size) < _PICTURED_ROWS * units.size / len(rows.weights)
        return Effects(
            coefficients,
            len(rows.weights),
            units.size,
            study.units.total_weight,
            rows.of_rows(np.flatnonzero(shown[units.of_rows])),
        )


def _check_given(feature: str, words: str) -> None:
    check_combinations({"given": "--given", feature: words})


def _unbounded(coefficients: Sequence[Coefficient]) -> Iterator[str]:
    places = [
        f"{short(term)} for {'the share' if response is None else short(response)} "
        f"{'of' if response is None else 'in'} group {group}"
        for group, response, term, _, error in coefficients
        if error == np.inf
    ]
    if places:
        yield (
            f"The data sets no bound on {counted(len(places), 'coefficient')}, so no standard "
            f"error is given: {listed(places, 4)}. Either a predictor separates the groups or the "
            "responses completely, so that the true estimate is infinite, or the model is not "
            "identified. Merge rare categories, or try fewer predictors or groups."
        )
