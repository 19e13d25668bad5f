"""The findings as plain text."""

from collections.abc import Iterable, Iterator
from functools import partial

from miscela.layout import headed, joined, paragraph, table
from miscela.report import estimates, fit_table, grids, movement, sentences
from miscela.report.findings import Findings
from miscela.words import visible

_MOST_ROWS, _MOST_COMPARISONS = 5, 3


def summary(findings: Findings, width: int = 100, with_warnings: bool = True) -> str:
    """What a reader needs at a glance, in lines of at most `width` where that is possible."""
    return joined(_blocks(findings, width, with_warnings))


def warnings(findings: Findings) -> list[str]:
    """The warnings of `summary`, for those who print them elsewhere."""
    return list(map(visible, sentences.warnings(findings)))


def warned(warnings: Iterable[str], width: int) -> str:
    return headed(width, *(("Warning", [warning]) for warning in warnings))


def _blocks(findings: Findings, width: int, with_warnings: bool) -> Iterator[str]:
    topics = partial(headed, width)
    yield paragraph(sentences.answer(findings), width)
    yield table(grids.groups(findings), width)
    yield topics(("Moved", movement.sentences(findings)))
    yield table(movement.table(findings), width)
    yield topics(("Fit", fit_table.verdicts(findings)))
    if fit_table.is_wanted(findings):
        yield table(fit_table.criteria(findings), width)
        yield table(fit_table.patterns(findings), width)
    for heading, caption, grid in estimates.exhibits(findings):
        yield topics((heading, [caption]))
        yield table(grid, width)
    if with_warnings:
        yield warned(sentences.warnings(findings), width)
    yield topics(
        ("Data", sentences.reading(findings)),
        ("Model", [*sentences.model(findings), " ".join(sentences.convergence(findings))]),
        ("Choice", sentences.choice(findings)),
        ("Compared", map(sentences.comparison, findings.comparisons[:_MOST_COMPARISONS])),
        ("Rows", [*sentences.uncertain(findings), *sentences.unusual(findings)]),
    )
    if (unusual := findings.unusual) and unusual.rows:
        worst = unusual._replace(rows=unusual.rows[:_MOST_ROWS])
        yield table(grids.unusual_rows(findings, worst), width)
    if check := findings.holdout:
        yield topics(("Holdout", sentences.holdout(check, findings.model._score)))
        yield table(grids.holdout(check), width)
    if bootstrap := findings.intervals:
        yield topics(("Intervals", [sentences.intervals(bootstrap)]))
        yield table(grids.intervals(findings, bootstrap), width)
