"""A model's groups as a small table."""

import html
from collections.abc import Sequence

from miscela.arrays import Array, Floats
from miscela.data.columns import Columns
from miscela.layout import TextTable
from miscela.words import short

_MOST_GROUPS, _MOST_COLUMNS, _LONGEST_TEXT = 12, 6, 24


def overview(
    weights: Floats,
    means: Array,
    columns: Columns,
    headings: Sequence[str],
    labels: Sequence[object] = range(_MOST_GROUPS),
) -> TextTable:
    """Each group's label, weight, and mean or likeliest category in the first few columns."""
    more = ["..."] * (len(columns) > _MOST_COLUMNS)
    header, rows = [*headings, *map(_shown, columns.names[:_MOST_COLUMNS]), *more], []
    for label, weight, row in zip(labels[:_MOST_GROUPS], weights, means, strict=False):
        typical = [
            f"{value:.5g}" if categories is None else _shown(categories[int(value)])
            for value, categories in zip(row[:_MOST_COLUMNS], columns.categories, strict=False)
        ]
        rows.append([_shown(label), f"{weight:.3g}", *typical, *more])
    if len(weights) > _MOST_GROUPS:
        rows.append(["..."] * len(header))
    return TextTable(header, rows, words=())


def as_html(title: str, table: TextTable) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in cells) + "</tr>"

    # The classes keep a notebook from reading $x$ as mathematics.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f"<caption>{html.escape(title)}</caption><thead>{row(table.header, 'th')}</thead>"
        f"<tbody>{''.join(row(cells, 'td') for cells in table.rows)}</tbody></table>"
    )


def _shown(label: object) -> str:
    return short(str(label), _LONGEST_TEXT)
