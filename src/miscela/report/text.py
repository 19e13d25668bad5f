"""The findings as plain text."""

from collections.abc import Iterable, Iterator

from miscela.layout import headed, joined, paragraph, table
from miscela.report import estimates, fit_table, grids, movement, sentences
from miscela.report.findings import Findings

MOST_ROWS, _MOST_COMPARISONS = 5, 3


def summary(findings: Findings, width: int = 100, with_warnings: bool = True) -> str:
    """What a reader needs at a glance, in lines of at most `width` where that is possible."""
    return joined(_blocks(findings, width, with_warnings))


def warned(warnings: Iterable[str], width: int) -> str:
    return "\n".join(paragraph(warning, width, "Warning") for warning in warnings)


def exhibited(exhibits: Iterable[estimates.Exhibit], width: int) -> Iterator[str]:
    for heading, caption, grid in exhibits:
        yield paragraph(caption, width, heading)
        yield table(grid, width)


def comparisons(findings: Findings) -> Iterator[str]:
    """The excluded columns come first, and are all shown."""
    most = max(_MOST_COMPARISONS, len(findings.source.excluded))
    return map(sentences.comparison, findings.comparisons[:most])


def _blocks(findings: Findings, width: int, with_warnings: bool) -> Iterator[str]:
    yield paragraph(sentences.answer(findings), width)
    yield table(grids.groups(findings), width)
    yield table(grids.keywords(findings), width)
    yield from exhibited(movement.exhibits(findings), width)
    yield headed(width, ("Fit", fit_table.verdicts(findings)))
    if fits := fit_table.if_wanted(findings):
        yield table(fit_table.criteria(fits), width)
        yield table(fit_table.patterns(fits), width)
    yield from exhibited(estimates.exhibits(findings), width)
    if with_warnings:
        yield warned(sentences.warnings(findings), width)
    yield headed(
        width,
        ("Data", sentences.reading(findings)),
        ("Model", [*sentences.model(findings), " ".join(sentences.convergence(findings))]),
        ("Choice", sentences.choice(findings)),
        ("Compared", comparisons(findings)),
        ("Rows", [*sentences.uncertain(findings), *sentences.unusual(findings)]),
    )
    yield table(grids.unusual_rows(findings, MOST_ROWS), width)
    if check := findings.holdout:
        yield headed(width, ("Holdout", sentences.holdout(check, findings.model._score)))
        yield table(grids.holdout(check), width)
    if bootstrap := findings.intervals:
        yield paragraph(sentences.intervals(bootstrap), width, "Intervals")
        yield table(grids.intervals(findings, bootstrap), width)
