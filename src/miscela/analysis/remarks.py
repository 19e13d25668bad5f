"""What a reader should know of the columns that are about to be fitted."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from miscela.tables import Table
from miscela.tables.table import excerpt
from miscela.words import counted, listed, short

_MOST_LABELS, _MOST_NAMED = 12, 5
_FEWEST_ITEMS = 3
_RATINGS = range(4, 8)  # points on a scale. With three, an order saves next to nothing.


def on_labels(table: Table, used: Sequence[str]) -> Iterator[str]:
    """From an SPSS or Stata file, whose columns still hold their codes."""
    variables = {name: table.codebook[name] for name in used if name in table.codebook}
    labels = [
        f"{short(name)} is {excerpt(own.label, 80)}"
        for name, own in variables.items()
        if own.label not in ("", name)
    ]
    if labels:
        yield f"By the file's labels, {listed(labels, _MOST_LABELS)}."


def on_ratings(table: Table, undecided: Collection[str]) -> Iterator[str]:
    """Several columns on one short scale, of which nobody has said what they are."""
    scales = defaultdict(list)
    for name in undecided:
        values = table.frame[name].drop_nulls()
        if not values.dtype.is_numeric() or values.head(200).n_unique() > _RATINGS[-1]:
            continue
        points = values.unique().sort().to_list()
        if len(points) in _RATINGS and points == [*range(int(points[0]), int(points[-1]) + 1)]:
            scales[points[0], points[-1]].append(name)
    for (low, high), names in scales.items():
        if len(names) >= _FEWEST_ITEMS:
            yield (
                f"The answers in {listed(map(short, names), _MOST_NAMED)} run from {low:g} to "
                f"{high:g}. If they are ratings, --family ordinal fits them as ordered steps."
            )


def on_censoring(column: str, n_cells: int, n_above: int) -> str | None:
    if not n_cells:
        return None
    sides = "above" if n_above else "below"
    if 0 < n_above < n_cells:
        sides = f"{n_cells - n_above:,} below and {n_above:,} above"
    return (
        f"Column {column!r} has {counted(n_cells, 'censored cell')}, {sides} a "
        "limit. Each counts by the chance of lying beyond its limit."
    )
