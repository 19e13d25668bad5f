"""One pass over the input rows, and the findings that it completes."""

from collections import Counter
from typing import Protocol

import numpy as np

from miscela.analysis.checks import accumulators
from miscela.analysis.checks.association import Crosstab
from miscela.analysis.checks.columns import diagnose_columns, missing_codes
from miscela.analysis.checks.holdout import HoldoutCheck
from miscela.analysis.checks.outcomes import OutcomeSums, diagnose_outcome
from miscela.analysis.conditions import holds_categories, named, related_numbers
from miscela.analysis.methods.method import Outcome
from miscela.analysis.options import Options
from miscela.analysis.predictions import Assigner, Predictions
from miscela.analysis.typos import Fence, find_fences
from miscela.data.memory import MemoryRows
from miscela.data.rows import Rows
from miscela.diagnostics import in_plain_words
from miscela.kernels.mixing import Block
from miscela.models.conditional import ConditionalModel
from miscela.progress import Progress
from miscela.report.findings import UNCERTAIN_BELOW, Findings, PlotSample, Provenance
from miscela.tables import ColumnChoice, HeldTable
from miscela.tables.table import ReadingWarning

_UNUSUAL = 0.001
_MOST_COMPARED = 50
_PICTURED_ROWS = 5_000


class _Accumulator(Protocol):
    def add(self, predictions: Predictions) -> None: ...


class Survey:
    def __init__(
        self,
        outcome: Outcome,
        assigner: Assigner,
        choice: ColumnChoice,
        fences: tuple[Fence, ...],
        options: Options,
    ) -> None:
        self._assigner, self._choice, self._options = assigner, choice, options
        self._outcome, model, dataset = outcome, assigner.model, assigner.dataset
        self._exemplars = accumulators.Exemplars(outcome.levels.exemplars if outcome.levels else ())
        k, density = len(model.weights), model._density
        self._missing = accumulators.MissingCounts(choice.used)
        self._typos = accumulators.Typos(fences, left_out=bool(dataset.stream.fences))
        self._sizes = accumulators.Sizes(k)
        compared = choice.comparable[:_MOST_COMPARED] if k > 1 else ()
        self._crosstabs = [Crosstab(name, k + options.noise) for name in compared]
        self._uncertain = (
            accumulators.Lowest("certainty", UNCERTAIN_BELOW) if model._has_memberships else None
        )
        threshold = options.unusual or _UNUSUAL
        has_typicality = density and density.offers("surprises")
        self._unusual = accumulators.Lowest("typicality", threshold) if has_typicality else None
        self._overlaps = accumulators.Overlaps(model.weights) if density else None
        self._holdout = None if dataset.held is None else HoldoutCheck(int(dataset.held.sum()))
        head = dataset.file.head
        self._outcomes = [
            OutcomeSums(
                name,
                holds_categories(head, options, name),
                head.orders.get(name, ()),
                k,
                options.noise,
            )
            for name in named(head, options, "outcomes")
        ]
        self._related = related_numbers(head, options)
        # The head of a stream does not show where the other values lie.
        held = self._related if isinstance(dataset.file, HeldTable) else None
        self._related_typos = accumulators.Typos(find_fences(held) if held else (), left_out=False)

    def run(self, progress: Progress) -> None:
        optional = (self._uncertain, self._unusual, self._overlaps, self._holdout)
        every: list[_Accumulator] = [self._missing, self._typos, self._sizes, *self._crosstabs]
        every += [self._exemplars, self._related_typos, *self._outcomes]
        every += filter(None, optional)
        for predictions in self._assigner.predictions(
            whole=bool(self._crosstabs or self._outcomes)
        ):
            for accumulator in every:
                accumulator.add(predictions)
            progress("Checking rows", self._missing.n_rows, None)

    def findings(self, data: Rows, command: str, rng: np.random.Generator) -> Findings:
        outcome = self._outcome
        model, row_weight = outcome.model, data.row_weight
        compared = filter(None, (each.result(row_weight) for each in self._crosstabs))
        sample = data.sample(_PICTURED_ROWS, rng)
        modelled = sample._replace(rows=model._as_modelled(sample.rows))
        checks = [*diagnose_columns(model, sample, data), *outcome.diagnose(modelled)]
        if related := self._related:
            checks += missing_codes(related.columns, related.sample(_PICTURED_ROWS, rng).rows)
        has_errors = bool(self._outcomes or outcome.effects or outcome.intervals)
        is_sampled = has_errors and data.has_sampling_weights
        outcomes = [each.result(row_weight, is_sampled) for each in self._outcomes]
        for each in outcomes:
            checks += diagnose_outcome(each, "subject" if self._options.subject else "row")
        notes = (*self._assigner.dataset.file.notes, *self._choice.warnings)
        of_reading = [str(note) for note in notes if isinstance(note, ReadingWarning)]
        return Findings(
            model=model,
            source=self._source(),
            total_weight=data.total_weight,
            choice=outcome.choice,
            convergence=outcome.convergence,
            sample=_pictured(outcome, sample),
            command=command,
            group_names=data.classes or model._group_names,
            warnings=[
                *of_reading,
                *map(in_plain_words, outcome.warnings),
                *self._sizes.warnings(),
                *checks,
            ],
            uncertain=self._uncertain.result() if self._uncertain else None,
            unusual=self._unusual.result() if self._unusual else None,
            typos=[*self._typos.found, *self._related_typos.found],
            overlaps=self._overlaps.result() if self._overlaps else (),
            blends=bool(self._overlaps and self._overlaps.blends),
            comparisons=sorted(compared, key=lambda comparison: -comparison.cramers_v),
            holdout=self._holdout.result(model, self._options, rng) if self._holdout else None,
            intervals=outcome.intervals,
            levels=outcome.levels,
            movement=outcome.movement,
            effects=outcome.effects,
            fit_table=outcome.fit_table() if outcome.fit_table else None,
            outcomes=outcomes,
            has_sampling_weights=is_sampled,
            exemplars=self._exemplars.result(),
        )

    def _source(self) -> Provenance:
        stream, missing = self._assigner.dataset.stream, self._missing
        wordings = {name: own.label for name, own in stream.file.head.codebook.items()}
        uses = Counter(wordings.values())
        return Provenance(
            stream.file.name,
            missing.n_rows,
            [note for note in stream.file.notes if not isinstance(note, ReadingWarning)],
            self._choice.skipped,
            dict(missing.n_missing),
            missing.n_empty,
            stream.weights,
            stream.classes,
            {name: wording for name, wording in wordings.items() if uses[wording] == 1},
        )


def _pictured(outcome: Outcome, sample: Block) -> PlotSample:
    if effects := outcome.effects:
        assert isinstance(outcome.model, ConditionalModel)
        shown, groups = effects.shown, outcome.model._assess(effects.shown).groups
        return PlotSample(
            shown.responses, None if (shown.weights == 1).all() else shown.weights, groups
        )
    rows, weights, labels, _ = sample
    weights = None if weights is None or (weights == 1).all() else weights
    if labels is None:
        return PlotSample(rows, weights)
    predicted = outcome.model.predict(MemoryRows(rows, columns=outcome.model._schema))
    predicted[labels >= 0] = labels[labels >= 0]
    return PlotSample(rows, weights, predicted)
