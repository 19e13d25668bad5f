"""One pass over the input rows, and the findings that it completes."""

from collections import Counter
from dataclasses import replace

from miscela.analysis.checks.accumulators import Cells, Exemplars, Lowest, Overlaps, Sizes, Typos
from miscela.analysis.checks.association import Crosstab, quartiles_of
from miscela.analysis.checks.columns import diagnose_columns, missing_codes
from miscela.analysis.checks.drift import baseline_of
from miscela.analysis.checks.holdout import HoldoutCheck
from miscela.analysis.checks.keywords import Keywords
from miscela.analysis.checks.outcomes import OutcomeSums, diagnose_outcome
from miscela.analysis.checks.suitability import diagnose_model
from miscela.analysis.conditions import named, related_numbers
from miscela.analysis.job import CHECKING, Job, generator
from miscela.analysis.remarks import on_censoring
from miscela.analysis.typos import find_fences
from miscela.diagnostics import in_plain_words
from miscela.kernels.mixing import Block
from miscela.models.model import Grouping
from miscela.report.findings import UNCERTAIN_BELOW, Findings, Outcome, PlotSample, Provenance
from miscela.tables import HeldTable
from miscela.tables.table import ReadingWarning

_UNUSUAL = 0.001
_MOST_COMPARED = 50
_PICTURED_ROWS = 5_000


def with_baseline(job: Job, outcome: Outcome) -> Grouping:
    """The model, once it has the histograms that `miscela score` compares new rows with."""
    model = outcome.model
    if model._baseline is None and not model._predictors:
        n_parameters = outcome.choice.chosen.get("n_parameters")
        model._baseline = baseline_of(model, job.data, n_parameters, job.options.seed)
    return model


def survey(job: Job, outcome: Outcome, command: str) -> Findings:
    """The outcome, with all that the input rows show when the model is put to them."""
    options, dataset, data, model = job.options, job.dataset, job.data, with_baseline(job, outcome)
    k, density, head = len(model.weights), model._density, dataset.file.head
    related = related_numbers(head, options)
    # The head of a stream does not show where the other values lie.
    fences = find_fences(related) if related and isinstance(dataset.file, HeldTable) else ()
    compared = job.choice.comparable[:_MOST_COMPARED] if k > 1 else ()

    cells, sizes = Cells(len(model.columns)), Sizes(k)
    typos = Typos(job.fences + fences, left_out=dataset.stream.fences)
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
    crosstabs = [Crosstab(name, k + options.noise) for name in compared]
    crosstabs += [
        Crosstab(name, k + options.noise, quartiles_of(head.frame[name]))
        for name in job.choice.excluded[:_MOST_COMPARED]
        if k > 1 and name not in compared and head.frame[name].dtype.is_numeric()
    ]
    # A cluster is the rows that it is given, and not a latent class that they are mistaken for.
    is_latent = not outcome.levels
    sums = [OutcomeSums(head, options, x, k, is_latent) for x in named(head, options, "outcomes")]
    keywords = Keywords(k) if job.choice.text else None

    every = cells, sizes, typos, exemplars, uncertain, unusual, overlaps, holdout, keywords
    for predictions in job.assigner(outcome).predictions(whole=bool(crosstabs or sums or keywords)):
        for accumulator in *every, *crosstabs, *sums:
            if accumulator:
                accumulator.add(predictions)
        job.context.progress("Checking rows", cells.n_rows, None)

    rng = generator(options.seed, CHECKING)
    sample = data.sample(_PICTURED_ROWS, rng)
    is_sampled = bool(sums or outcome.effects or outcome.intervals) and data.has_sampling_weights
    outcomes = [each.result(data.row_weight, is_sampled) for each in sums]
    comparisons = filter(None, (each.result(data.row_weight) for each in crosstabs))
    excluded = job.choice.excluded
    notes = *dataset.file.notes, *job.choice.warnings
    warnings = [
        *(str(note) for note in notes if isinstance(note, ReadingWarning)),
        *job.context.budget.warnings,
        *map(in_plain_words, outcome.warnings),
        *sizes.warnings(),
        *diagnose_columns(model, sample, data),
        *diagnose_model(outcome, sample, data),
    ]
    if related:
        warnings += missing_codes(related.columns, related.sample(_PICTURED_ROWS, rng).rows)
    for each in outcomes:
        warnings += diagnose_outcome(each, "subject" if options.subject else "row")
    return Findings(
        # The findings outlive the fitted rows, which `tabulate` holds.
        **vars(replace(outcome, warnings=warnings, tabulate=None)),
        fit_table=outcome.tabulate() if outcome.tabulate else None,
        source=_provenance(job, cells),
        total_weight=data.total_weight,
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
        has_sampling_weights=is_sampled,
        exemplars=exemplars.result(),
    )


def _provenance(job: Job, cells: Cells) -> Provenance:
    stream, skipped = job.dataset.stream, job.choice.skipped
    wordings = {name: own.label for name, own in stream.file.head.codebook.items()}
    uses = Counter(wordings.values())
    censored = map(on_censoring, stream.names, cells.n_censored, cells.n_above)
    stream.file.note(filter(None, censored))
    return Provenance(
        stream.file.name,
        cells.n_rows,
        [note for note in stream.file.notes if not isinstance(note, ReadingWarning)],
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
