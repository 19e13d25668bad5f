"""A model's groups as a small table, in text or HTML."""

import html
from collections.abc import Sequence
from typing import NamedTuple

from miscela.arrays import Array, Floats
from miscela.data.columns import Columns

_MOST_GROUPS, _MOST_COLUMNS, _LONGEST_TEXT = 12, 6, 24


class Overview(NamedTuple):
    title: str
    cells: list[list[str]]
    """The first row is the header."""

    @staticmethod
    def of(
        title: str,
        headings: tuple[str, str],
        labels: Sequence[object],
        weights: Floats,
        means: Array,
        columns: Columns,
    ) -> "Overview":
        """Each group's label, weight, and mean or likeliest category in the first few columns."""
        more = ["..."] * (len(columns) > _MOST_COLUMNS)
        cells = [[*headings, *map(_shown, columns.names[:_MOST_COLUMNS]), *more]]
        for label, weight, row in zip(labels[:_MOST_GROUPS], weights, means, strict=False):
            typical = [
                f"{value:.5g}" if categories is None else _shown(categories[int(value)])
                for value, categories in zip(row[:_MOST_COLUMNS], columns.categories, strict=False)
            ]
            cells.append([_shown(str(label)), f"{weight:.3g}", *typical, *more])
        if len(labels) > _MOST_GROUPS:
            cells.append(["..."] * len(cells[0]))
        return Overview(title, cells)

    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.cells, strict=True)]
        return "\n".join(
            [self.title, *("  ".join(map(str.rjust, row, widths)) for row in self.cells)]
        )

    def html(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in cells) + "</tr>"

        header, *body = self.cells
        # The classes keep a notebook from reading $x$ as mathematics.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f"<caption>{html.escape(self.title)}</caption><thead>{row(header, 'th')}</thead>"
            f"<tbody>{''.join(row(cells, 'td') for cells in body)}</tbody></table>"
        )


def _shown(text: str) -> str:
    text = text if text.isprintable() else repr(text)[1:-1]
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."
