"""The findings as plain text, with no markup for a terminal to act on."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from miscela.report import estimates, fit_table, grids, movement, sentences
from miscela.report.findings import Findings
from miscela.report.grids import TextTable
from miscela.words import visible

_GUTTER = "  "
_HEADING_WIDTH = 10
_MOST_ROWS, _MOST_COMPARISONS = 5, 3


def summary(findings: Findings, width: int = 100, with_warnings: bool = True) -> str:
    """What a reader needs at a glance, in lines of at most `width` where that is possible."""
    return "\n\n".join(filter(None, _blocks(findings, width, with_warnings)))


def warnings(findings: Findings) -> list[str]:
    """The warnings of `summary`, for those who print them elsewhere."""
    return list(map(visible, sentences.warnings(findings)))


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
        yield topics(*(("Warning", [warning]) for warning in sentences.warnings(findings)))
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


def headed(width: int, *topics: tuple[str, Iterable[str]]) -> str:
    return "\n".join(
        paragraph(sentence, width, " " if at else heading)
        for heading, said in topics
        for at, sentence in enumerate(said)
    )


def paragraph(text: str, width: int, heading: str = "") -> str:
    margin = _HEADING_WIDTH if heading else 0
    return textwrap.fill(
        visible(text),
        max(width, 2 * _HEADING_WIDTH),
        initial_indent=heading.ljust(margin),
        subsequent_indent=" " * margin,
        break_long_words=False,
        break_on_hyphens=False,
    )


def table(grid: TextTable, width: int) -> str:
    """A table that is too wide goes on below, with its first column repeated."""
    if not grid.rows:
        return ""
    first, *others = (
        _aligned(cells, to_left=at in grid.words)
        for at, cells in enumerate(zip(grid.header, *grid.rows, strict=True))
    )
    panels = [[first]]
    for column in others:
        needed = _length(_GUTTER.join(cells[0] for cells in [*panels[-1], column]))
        if needed > width and len(panels[-1]) > 1:
            panels.append([first])
        panels[-1].append(column)
    lines = ((_GUTTER.join(row).rstrip() for row in zip(*panel, strict=True)) for panel in panels)
    body = "\n\n".join(map("\n".join, lines))
    return f"{body}\n{paragraph(grid.note, width)}" if grid.note else body


def _aligned(cells: Sequence[str], to_left: bool) -> list[str]:
    cells = list(map(visible, cells))
    width = max(map(_length, cells))
    padded = ((cell, " " * (width - _length(cell))) for cell in cells)
    return [cell + padding if to_left else padding + cell for cell, padding in padded]


def _length(text: str) -> int:
    """In a terminal, where some characters take two places and some none."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
