"""Paragraphs and tables as plain text, with no markup for a terminal to act on."""

import shutil
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from miscela.words import visible

_GUTTER = "  "
_HEADING_WIDTH = 10


class TextTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    words: Sequence[int] = (0,)
    """The columns that hold words, and so are aligned to the left."""
    marked: int | None = None
    """A row to stress."""
    title: str = ""
    """Goes with it when it is copied from a page."""


def screen_width() -> int:
    return min(shutil.get_terminal_size((100, 0)).columns, 120)


def joined(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks))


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
