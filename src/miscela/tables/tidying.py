"""Cells as people type them: codes for no answer, and several spellings of one answer."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from miscela.answers import MISSING_TEXT, synonyms
from miscela.arrays import Floats, Integers
from miscela.tables.codes import find_codes, may_be_code, spelt
from miscela.tables.table import Table
from miscela.tables.values import as_label, is_among, without
from miscela.words import listed, short

_MOST_ANSWERS = 1_000  # in a column whose spellings are compared, unless it tells rows apart
_MOST_KEPT, _ENDS = 10_000, 100  # distinct values of a column, and those at each end of it
_NOTHING = np.empty(0), np.empty(0, np.intp)
_MOST_TOLD = 5


class Tidying(NamedTuple):
    """By column."""

    codes: Mapping[str, tuple[float, ...]] = {}
    answers: Mapping[str, Mapping[str, str]] = {}
    """The spelling that stands for each of the others."""

    def applied(self, frame: pl.DataFrame) -> pl.DataFrame:
        names = (name for name in {**self.codes, **self.answers} if name in frame)
        return frame.with_columns(map(self.of_column, map(frame.get_column, names)))

    def of_column(self, values: pl.Series) -> pl.Series:
        if values.dtype == pl.String and (answers := self.answers.get(values.name)):
            values = values.replace(answers)
        if codes := self.codes.get(values.name):
            values = without(values, is_among(values, codes))
        return values

    def sentences(self, columns: Collection[str]) -> Iterator[str]:
        """What was done in these."""
        names = defaultdict(list)
        for name in filter(self.codes.__contains__, columns):
            names[listed(map(spelt, self.codes[name]))].append(short(name))
        if gaps := [f"{codes} in {listed(own, _MOST_TOLD)}" for codes, own in names.items()]:
            yield f"Read as missing: {'; '.join(gaps[:_MOST_TOLD])}. --as-typed keeps them."
        if merged := [*filter(self.answers.__contains__, columns)]:
            other, usual = map(short, next(iter(self.answers[merged[0]].items())))
            yield (
                f"Took spellings such as {other!r} and {usual!r} for one answer in "
                f"{listed(map(short, merged), _MOST_TOLD)}. --as-typed keeps them apart."
            )


def find_tidying(head: Table, batches: Iterable[Table], keys: Collection[str]) -> Tidying:
    """From a pass over the rows. The `keys` tell rows apart or weigh them, and have no codes."""
    numbers = [name for name in head.frame.select(cs.numeric()).columns if name not in keys]
    text = *head.frame.select(cs.string()).columns, *head.faults
    words = {name: Counter[str]() for name in text if name in head.cells}
    tallies: dict[str, tuple[Floats, Integers]] = {}
    for at, batch in enumerate(batches):
        frame = batch.frame.select(cs.by_name(numbers) & cs.numeric())
        for name, *ends in zip(
            frame.columns, *frame.min().rows(), *frame.max().rows(), strict=True
        ):
            if name in tallies or any(end is not None and may_be_code(end) for end in ends):
                # A code that first shows far down is judged against the head as well.
                for table in [head] * (at > 0 and name not in tallies) + [batch]:
                    tallies[name] = _tallied(table, name, *tallies.get(name, _NOTHING))
        for name, counts in [*words.items()]:
            cells = batch.cells[name].alias("cell")
            if (
                name in keys
                or max(len(counts), cells.head(10 * _MOST_ANSWERS).n_unique()) <= _MOST_ANSWERS
            ):
                counts.update(dict(as_label(cells).drop_nulls().value_counts().rows()))
            else:
                del words[name]
    codes = {name: {*find_codes(*tally)} for name, tally in tallies.items()}
    for name in filter(head.codebook.__contains__, numbers):
        codes[name] = codes.get(name, set()) | head.codebook[name].non_answers(head.frame[name])
    answers = {name: _answers_among(counts) for name, counts in words.items()}
    return Tidying(
        {name: tuple(sorted(own)) for name, own in codes.items() if own},
        {name: own for name, own in answers.items() if own},
    )


def _tallied(table: Table, name: str, values: Floats, counts: Integers) -> tuple[Floats, Integers]:
    """Distinct values and their counts, with a column's exact ones added. Many are thinned out."""
    own = table.frame[name].cast(pl.Float64).to_numpy()
    own, n_rows = np.unique(own[np.isfinite(own) & (table.sides(name) == 0)], return_counts=True)
    values, places = np.unique(np.append(values, own), return_inverse=True)
    counts = np.bincount(places, np.append(counts, n_rows)).astype(np.intp)
    ranks = np.arange(len(values))
    is_kept = (np.minimum(ranks, ranks[::-1]) < _ENDS) | (
        ranks % (len(values) // _MOST_KEPT + 1) == 0
    )
    return values[is_kept], counts[is_kept]


def _answers_among(counts: Counter[str]) -> dict[str, str]:
    """Each set goes by its commonest spelling in full."""
    found: dict[str, str] = {}
    for alike in synonyms(name for name in counts if name not in MISSING_TEXT):
        usual, *others = sorted(alike, key=lambda name: (len(name) == 1, -counts[name], name))
        found |= dict.fromkeys(others, usual)
    return found
