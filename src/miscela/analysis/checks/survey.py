"""One pass over the input rows, and the findings that it completes."""

import math
from collections import Counter
from dataclasses import replace
from itertools import chain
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
from miscela.analysis.checks.columns import diagnose_columns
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
    model, stream = outcome.model, job.dataset.stream
    earlier = job.options.start._schema.missing if job.options.start else ()
    schema = with_missing(model._schema, stream.names, stream.file, job.options)
    model._schema = replace(schema, missing=tuple(dict([*earlier, *schema.missing]).items()))
    if model._baseline is None and not model._predictors:
        n_parameters = outcome.choice.chosen.get("n_parameters")
        model._baseline = baseline_of(model, job.data, n_parameters, job.options.seed)
    return model


def survey(job: Job, outcome: Outcome, command: str) -> Findings:
    """The outcome, with all that the input rows show when the model is put to them."""
    options, dataset, data, model = job.options, job.dataset, job.data, with_baseline(job, outcome)
    k, density, head = len(model.weights), model._density, dataset.file.head
    # The rows of a chain depend on each other, so the usual test would not hold.
    is_compared, design = k > 1 and not options.transitions, job.design
    compared = job.choice.comparable[:_MOST_COMPARED] if is_compared else ()

    cells, sizes, seen = Cells(len(model.columns)), Sizes(k), Seen(k, len(model.columns))
    compares = named(head, options, "outcomes")
    fences = {x.column: x for x in job.fences if x.column in compares and not options.keep_typos}
    typos = Typos(job.fences, left_out=(*dataset.stream.fences, *fences.values()))
    exemplars = Exemplars(outcome.levels.exemplars if outcome.levels else ())
    uncertain = unusual = overlaps = holdout = None
    if model._has_memberships:
        uncertain = Lowest("membership", UNCERTAIN_BELOW)
    if (density and model._has_typicality) or options.unusual:
        unusual = Lowest("typicality", options.unusual or _UNUSUAL)
    if density:
        overlaps = Overlaps(model.weights)
    if dataset.held is not None:
        holdout = HoldoutCheck(dataset.held)
    crosstabs = [Crosstab(name, k + options.noise, design) for name in compared]
    crosstabs += [
        Crosstab(name, k + options.noise, design, quartiles_of(head.frame[name]))
        for name in job.choice.excluded[:_MOST_COMPARED]
        if is_compared and name not in compared and head.frame[name].dtype.is_numeric()
    ]
    # A cluster is the rows that it is given, and not a latent class that they are mistaken for.
    is_latent = not outcome.levels
    sums = [OutcomeSums(head, options, x, k, is_latent, fences.get(x), design) for x in compares]
    keywords = Keywords(k) if job.choice.text else None

    every = cells, sizes, seen, typos, exemplars, uncertain, unusual, overlaps, holdout, keywords
    every, crosstabs, sums = _added_up(
        job, outcome, (every, crosstabs, sums), bool(crosstabs or sums or keywords)
    )
    cells, sizes, seen, typos, exemplars, uncertain, unusual, overlaps, holdout, keywords = every

    rng = generator(options.seed, CHECKING)
    sample = data.sample(_PICTURED_ROWS, rng)
    unit, is_sampled = dataset.stream.weight_unit, dataset.size_of_sample is not None
    outcomes = [each.result(data.row_weight, is_sampled, outcome.confusions) for each in sums]
    one_row = (
        data.total_weight / dataset.size_of_sample if dataset.size_of_sample else data.row_weight
    )
    comparisons = filter(None, (each.result(one_row, unit) for each in crosstabs))
    excluded = job.choice.excluded
    notes = *dataset.file.notes, *job.choice.warnings
    warnings = [
        *(without_folder(note, head.name) for note in notes if isinstance(note, ReadingWarning)),
        *job.context.budget.warnings,
        *map(in_plain_words, outcome.warnings),
        *sizes.warnings(),
        *diagnose_columns(model, sample, data),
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
        size_of_sample=dataset.size_of_sample,
        dof=design.dof if design else math.inf,
        exemplars=exemplars.result(),
        unseen=seen.unseen(),
    )


def _added_up(job: Job, outcome: Outcome, accumulators: Any, whole: bool) -> Any:
    """The accumulators in these sequences, once they have seen every row, wherever that is."""
    assigner, file = job.assigner(outcome), job.dataset.file
    progress, tree = (
        silent if file.is_remote else job.context.progress,
        (*map(tuple, accumulators),),
    )

    def work() -> Any:
        for predictions in assigner.predictions(whole):
            for accumulator in filter(None, chain(*tree)):
                accumulator.add(predictions)
            progress("Checking rows", predictions.batch.rows.stop, None)
        return tree

    return file.gather(work, () if whole else job.dataset.stream.wanted)


def _provenance(job: Job, cells: Cells) -> Provenance:
    stream, skipped = job.dataset.stream, job.choice.skipped
    wordings = {name: own.label for name, own in stream.file.head.codebook.items()}
    uses = Counter(wordings.values())
    censored = map(on_censoring, stream.names, cells.n_censored, cells.n_above)
    read = *stream.wanted, *job.choice.comparable, *named(stream.file.head, job.options, *RELATED)
    stream.file.note(
        [*stream.file.tidying.sentences([*dict.fromkeys(read)]), *filter(None, censored)]
    )
    if design := job.design:
        stream.file.note([design.sentence()])
    notes = (x for x in stream.file.notes if not isinstance(x, ReadingWarning))
    return Provenance(
        Path(stream.file.name).name or stream.file.name,
        cells.n_rows,
        [without_folder(note, stream.file.name) for note in notes],
        dict.fromkeys(skipped, "not in the model") if job.options.start else skipped,
        {name: int(n) for name, n in zip(stream.names, cells.n_missing, strict=True) if n},
        cells.n_empty,
        stream.weights,
        stream.classes,
        {name: wording for name, wording in wordings.items() if uses[wording] == 1},
        job.choice.excluded,
    )


def _pictured(outcome: Outcome, sample: Block) -> PlotSample:
    model, (rows, weights, labels, _), groups = outcome.model, sample, None
    if outcome.effects:
        shown = outcome.effects.shown
        rows, weights, groups = shown.responses, shown.weights, model._assess(shown).groups
    elif labels is not None:
        groups = model._with_known(model.predict(model._coded(rows)), labels)
    return PlotSample(rows, None if weights is None or (weights == 1).all() else weights, groups)
