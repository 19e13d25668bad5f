"""One pass over the input rows, and the findings that it completes."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from miscela.analysis.checks.accumulators import (
    Cells,
    Exemplars,
    Lowest,
    Overlaps,
    Seen,
    Sizes,
    Typos,
)
from miscela.analysis.checks.association import Crosstab, quartiles_of
from miscela.analysis.checks.drift import baseline_of
from miscela.analysis.checks.holdout import HoldoutCheck
from miscela.analysis.checks.keywords import Keywords
from miscela.analysis.checks.outcomes import OutcomeSums, diagnose_outcome
from miscela.analysis.checks.suitability import diagnose_model
from miscela.analysis.conditions import RELATED, named, with_missing
from miscela.analysis.job import CHECKING, Job, generator
from miscela.analysis.remarks import on_censoring
from miscela.diagnostics import in_plain_words
from miscela.files import without_folder
from miscela.kernels.mixing import Block
from miscela.models.model import Grouping
from miscela.progress import silent
from miscela.report.findings import UNCERTAIN_BELOW, Findings, Outcome, PlotSample, Provenance
from miscela.tables.table import ReadingWarning

_UNUSUAL = 0.001
_MOST_COMPARED = 50
_PICTURED_ROWS = 5_000


def with_baseline(job: Job, outcome: Outcome) -> Grouping:
    """The model, once it knows the table's codes and the histograms to compare new rows with."""
    model, dataset = outcome.model, job.dataset
    model._schema = with_missing(model._schema, dataset.names, dataset.file, job.options)
    if model._baseline is None and not model._predictors:
        n_parameters = outcome.choice.chosen.get("n_parameters")
        model._baseline = baseline_of(model, job.data, n_parameters, job.options.seed)
    return model


def survey(job: Job, outcome: Outcome, command: str) -> Findings:
    """The outcome, with all that the input rows show when the model is put to them."""
    options, dataset, data, model = job.options, job.dataset, job.data, with_baseline(job, outcome)
    k, density, head = len(model.weights), model._density, dataset.file.head
    cells, sizes, seen = Cells(len(model.columns)), Sizes(k), Seen(k, len(model.columns))
    compares = named(head, options, "outcomes")
    fences = {x.column: x for x in job.fences if x.column in compares and not options.keep_typos}
    typos = Typos(job.fences, left_out=(*dataset.fences, *fences.values()))
    exemplars = Exemplars(outcome.levels.exemplars if outcome.levels else ())
    uncertain = Lowest("membership", UNCERTAIN_BELOW) if model._has_memberships else None
    tells_unusual = (density and model._has_typicality) or options.unusual
    unusual = Lowest("typicality", options.unusual or _UNUSUAL) if tells_unusual else None
    overlaps = Overlaps(model.weights) if density else None
    holdout = None if dataset.held is None else HoldoutCheck(dataset.held)
    # The rows of a chain depend on each other, so the usual test would not hold.
    crosstabs = _crosstabs(job, k + options.noise) if k > 1 and not options.transitions else []
    # A cluster is the rows that it is given, and not a latent class that they are mistaken for.
    sums = [OutcomeSums(job, x, k, not outcome.levels, fences.get(x)) for x in compares]
    keywords = Keywords(job.choice.text, k) if job.choice.text else None
    _add_up(
        job,
        outcome,
        [cells, sizes, seen, typos, exemplars, uncertain, unusual, overlaps, holdout],
        of_other_columns=[*crosstabs, *sums, keywords],
    )

    rng = generator(options.seed, CHECKING)
    sample = data.sample(_PICTURED_ROWS, rng)
    unit, size = dataset.weight_unit, dataset.size_of_sample
    outcomes = [each.result(outcome.confusions) for each in sums]
    one_row = data.total_weight / size if size else data.row_weight
    comparisons = filter(None, (each.result(one_row, unit) for each in crosstabs))
    excluded = job.choice.excluded
    notes = *dataset.file.notes, *job.choice.warnings
    warnings = [
        *(without_folder(note, head.name) for note in notes if isinstance(note, ReadingWarning)),
        *job.context.budget.warnings,
        *map(in_plain_words, outcome.warnings),
        *sizes.warnings(),
        *diagnose_model(outcome, sample, data),
    ]
    for each in outcomes:
        warnings += diagnose_outcome(each, "subject" if options.subject else "row")
    return Findings(
        # The findings outlive the fitted rows, which `tabulate` holds.
        **vars(replace(outcome, warnings=warnings, tabulate=None)),
        fit_table=outcome.tabulate() if outcome.tabulate else None,
        source=_provenance(job, cells),
        total_weight=data.total_weight * unit,
        sample=_pictured(outcome, sample),
        command=command,
        texts=keywords.result() if keywords else None,
        uncertain=uncertain.found if uncertain else None,
        unusual=unusual.found if unusual else None,
        typos=typos.found,
        overlaps=overlaps.result() if overlaps else (),
        blends=bool(overlaps and overlaps.blends),
        comparisons=sorted(comparisons, key=lambda x: (x.column not in excluded, -x.cramers_v)),
        holdout=holdout.result(model, options, rng) if holdout else None,
        outcomes=outcomes,
        size_of_sample=size,
        dof=job.design.dof if job.design else math.inf,
        exemplars=exemplars.result(),
        unseen=seen.unseen(),
    )


def _crosstabs(job: Job, n_groups: int) -> list[Crosstab]:
    """Of the unfitted columns of categories, and of the excluded numbers by their quartiles."""
    cuts: dict[str, Any] = dict.fromkeys(job.choice.comparable[:_MOST_COMPARED], ())
    for name in job.choice.excluded[:_MOST_COMPARED]:
        if name not in cuts and (values := job.dataset.file.head.frame[name]).dtype.is_numeric():
            cuts[name] = quartiles_of(values)
    return [Crosstab(name, n_groups, job.design, own) for name, own in cuts.items()]


def _add_up(job: Job, outcome: Outcome, of_fitted: list[Any], of_other_columns: list[Any]) -> None:
    """Show every row to these accumulators, wherever the rows are. Any None is left out."""
    assigner, file, whole = job.assigner(outcome), job.dataset.file, any(of_other_columns)
    progress = silent if file.is_remote else job.context.progress
    accumulators = tuple(filter(None, of_fitted + of_other_columns))

    def work() -> Any:
        for predictions in assigner.predictions(whole):
            for accumulator in accumulators:
                accumulator.add(predictions)
            progress("Checking rows", predictions.batch.rows.stop, None)
        return accumulators

    # Other machines fill copies, and send back their sum.
    totals = file.gather(work, () if whole else job.dataset.wanted)
    for accumulator, total in zip(accumulators, totals, strict=True):
        vars(accumulator).update(vars(total))


def _provenance(job: Job, cells: Cells) -> Provenance:
    dataset, choice, file = job.dataset, job.choice, job.dataset.file
    wordings = {name: own.label for name, own in file.head.codebook.items()}
    uses = Counter(wordings.values())
    read = *dataset.wanted, *choice.comparable, *named(file.head, job.options, *RELATED)
    notes = (
        *(x for x in file.notes if not isinstance(x, ReadingWarning)),
        *file.tidying.sentences([*dict.fromkeys(read)]),
        *map(on_censoring, dataset.names, cells.n_censored, cells.n_above),
        job.design and job.design.sentence(),
    )
    return Provenance(
        Path(file.name).name or file.name,
        cells.n_rows,
        [without_folder(note, file.name) for note in notes if note],
        dict.fromkeys(choice.skipped, "not in the model") if job.options.start else choice.skipped,
        {name: int(n) for name, n in zip(dataset.names, cells.n_missing, strict=True) if n},
        cells.n_empty,
        dataset.weights,
        dataset.classes,
        {name: wording for name, wording in wordings.items() if uses[wording] == 1},
        choice.excluded,
    )


def _pictured(outcome: Outcome, sample: Block) -> PlotSample:
    model, (rows, weights, labels, _), groups = outcome.model, sample, None
    if outcome.effects:
        shown = outcome.effects.shown
        rows, weights, groups = shown.responses, shown.weights, model._assess(shown).groups
    elif labels is not None:
        groups = model._with_known(model.predict(model._coded(rows)), labels)
    return PlotSample(rows, None if weights is None or (weights == 1).all() else weights, groups)
