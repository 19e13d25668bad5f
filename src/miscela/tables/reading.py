"""A table from any source, whole or in batches."""

import codecs
import copy
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import polars as pl
import polars.selectors as cs

from miscela import censoring
from miscela.arrays import Floats, Integers
from miscela.errors import InputError
from miscela.files import AnyPath
from miscela.machine import claim_polars
from miscela.tables.frames import stored_index, to_polars
from miscela.tables.options import ReadOptions
from miscela.tables.roles import MOST_CATEGORIES
from miscela.tables.sources import InputFiles, array_piece
from miscela.tables.table import ROW_NAMES, RawRows, Span, Spelling, Table, excerpt
from miscela.tables.tidying import Tidying
from miscela.tables.values import find_orders, find_spellings, read_values, unpacked
from miscela.trees import Tree

_REPEATS = 10
_INDEX = re.compile(rf"__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)?|{ROW_NAMES}")


def read_table(source: Any, options: ReadOptions | None = None) -> Table:
    """Read a path, "-" for standard input, a pandas, Polars or Arrow table, or an array."""
    claim_polars()
    options = options or ReadOptions()
    notes: list[str] = []
    if isinstance(source, str | os.PathLike):
        files = InputFiles(source, options)
        return _settled(list(files.pieces(notes, in_batches=False)), files, options, notes)
    table = _settled([array_piece(to_polars(source), "the data")], None, options, notes)
    metadata = getattr(source.schema, "metadata", None) if hasattr(source, "num_rows") else None
    return replace(table, index=table.index | stored_index((metadata or {}).get(b"pandas")))


def read_numbers(cells: Sequence[str | None], description: str, missing: Sequence[str]) -> Floats:
    """Text that must all be numbers, gaps or limits, as the cells that `censoring` describes."""
    claim_polars()
    text, options = pl.DataFrame({"x": cells}, {"x": pl.String}), ReadOptions(missing=(*missing,))
    spellings = find_spellings(text, options, False, [], all_numbers=True)
    table = read_values(Table(description, text, text, ()), spellings, options)
    for is_bad, _ in table.faults.values():
        row = int(is_bad.argmax())
        raise InputError(
            f"There is text in {description}, row {row}, where numbers are needed: could not "
            f"convert string to float: {excerpt(str(cells[row]))}. Correct it, leave the column "
            "out, or fit it as categories with Mixture."
        )
    return censoring.censored(table.frame["x"].cast(pl.Float64).to_numpy(), table.sides("x"))


def _settled(
    pieces: list[RawRows], files: InputFiles | None, options: ReadOptions, notes: list[str]
) -> Table:
    """The table that these pieces make, with their text read as they spell it."""
    name, texts = (files.name, files.text_files.values()) if files else ("the data", ())
    if all(piece.cells.is_empty() for piece in pieces):
        raise InputError(f"There are no rows of data in {name}.")
    table = Table.of(name, pieces)
    cells = table.cells
    spellings = find_spellings(cells, options, any(x.dialect[0] == "," for x in texts), notes)
    table = read_values(table, spellings, options)
    frame, codebook = table.frame, files.codebook if files else {}
    worded = (x.as_text(cells[name]) for name, x in codebook.items() if x.is_nominal(frame[name]))
    return replace(
        table,
        notes=tuple(dict.fromkeys(notes)),
        cells=cells.with_columns(worded),
        index=frozenset(filter(_INDEX.fullmatch, cells.columns)).union(
            files.index if files else ()
        ),
        keys=frozenset(files.keys if files else ()),
        codebook=codebook,
        spellings=spellings,
        decimal="," if any(each.decimal == "," for each in spellings.values()) else ".",
        needs_mark=any(codecs.lookup(text.encoding).name != "utf-8" for text in texts),
        orders=find_orders(table, options),
    )


class TableStream:
    """CSV or Parquet files, or a Delta table, read again for each pass in bounded memory.

    `head` is the first batch. It settles which columns are numbers, and how they are spelled.
    """

    _widths: Mapping[str, int] = {}
    """Of the columns of lists that are unpacked."""
    measurements: list[str] | None = None
    """The columns to fit, if the source itself says which they are."""
    tidying = Tidying()
    is_remote = False
    """Whether its rows are on other machines, where `gather` goes to them."""

    @property
    def first_row(self) -> int:
        """The position of the first of the rows at hand."""
        return 0

    def __init__(self, path: AnyPath, options: ReadOptions | None = None) -> None:
        self._options = options or ReadOptions()
        self._source = InputFiles(path, self._options)
        self.name = self._source.name
        if not self._source.can_stream:
            raise InputError(
                f"{self.name} cannot be streamed: only CSV and Parquet files and Delta tables "
                "can be read again in pieces. Leave out --stream, or save it as Parquet."
            )
        notes: list[str] = []
        pieces = _first(self._source.pieces(notes))
        head = _settled(pieces, self._source, self._options, notes)
        numeric = dict.fromkeys(head.frame.select(cs.numeric()).columns, Spelling())
        self.head = replace(head, spellings={**numeric, **head.spellings})
        #: How the source was read. A full pass adds what only the end shows, such as a footer.
        self.notes = self.head.notes

    def batches(self, columns: Sequence[str] = (), check: bool = True) -> Iterator[Table]:
        """One pass, in file order. Named columns come alone; with `check`, a bad cell raises."""
        names = self.head.find(columns)
        for piece in self._pieces(self._stored(names)):
            batch = self._typed([piece])
            if check:
                batch.check(names)
            yield batch

    def gather(self, work: Callable[[], Tree], columns: Sequence[str] = ()) -> Tree:
        """The sum of `work()` over the table's parts. It reads these columns, or all, once."""
        return work()

    def looked_ahead(self, columns: Sequence[str]) -> tuple["TableStream", dict[str, pl.Series]]:
        """More values of the columns that have few in the head alone, as in a sorted table.

        The copy reads a column that is empty in the head as those values are spelled.
        """
        plain = self.head.cells.select(
            cs.numeric() | cs.string() | cs.categorical() | cs.by_dtype(pl.Boolean, pl.Null)
        )
        few = {x.name: x for x in plain if x.name in columns and x.n_unique() <= MOST_CATEGORIES}
        grown = {}
        for batch in self.batches([*few], check=False) if few else ():
            for name, seen in [*few.items()]:
                # Several rows of each value, so that codes are still seen to repeat.
                some = batch.cells[[name]].filter(pl.int_range(pl.len()).over(name) < _REPEATS)
                both = pl.concat([seen.to_frame(), some], how="vertical_relaxed").to_series()
                if both.n_unique() > seen.n_unique():
                    grown[name] = few[name] = both
                if both.n_unique() > MOST_CATEGORIES:
                    del few[name]
            if not few:
                break
        spellings, later = {**self.head.spellings}, {}
        for name, values in grown.items():
            table = read_table(values, self._options)
            later[name] = table.frame[name]
            if not self.head.frame[name].count():
                spellings |= table.spellings
        other = self._with_head(spellings=spellings)
        return other.with_text([x for x in later if later[x].dtype == pl.String]), later

    def with_tidying(self, tidying: Tidying) -> "TableStream":
        """A copy that also takes these codes for gaps, and these spellings for one answer."""
        other = self._with_head(frame=tidying.applied(self.head.frame))
        codes = {x: (*self.tidying.codes.get(x, ()), *own) for x, own in tidying.codes.items()}
        other.tidying = Tidying(
            {**self.tidying.codes, **codes}, {**self.tidying.answers, **tidying.answers}
        )
        return other

    def with_text(self, columns: Collection[str]) -> "TableStream":
        """A copy that takes the text in these columns as it is, however much looks like numbers.

        Codes that have labels give way to those.
        """
        head = self.head
        given = {name: head.cells[name] for name in columns if head.given(name).dtype == pl.String}
        for name in columns:
            variable, codes = head.codebook.get(name), head.frame[name]
            if variable and variable.values and codes.dtype.is_numeric():
                given[name] = variable.as_text(codes)
        if not given:
            return self
        cells = pl.DataFrame(given)
        text = read_values(Table(self.name, cells, cells, ()), {}, self._options)
        return self._with_head(
            frame=head.frame.with_columns(self.tidying.applied(text.frame)),
            faults={name: fault for name, fault in head.faults.items() if name not in given},
            censored=head.censored.difference(given),
            orders={**head.orders, **find_orders(text, self._options)},
            spellings={name: own for name, own in head.spellings.items() if name not in given},
        )

    def with_orders(self, orders: Mapping[str, tuple[str, ...]]) -> "TableStream":
        """A copy whose columns of text have these orders, unless they have their own."""
        text = {name: x for name, x in orders.items() if self.head.frame[name].dtype == pl.String}
        return self._with_head(orders={**text, **self.head.orders})

    def note(self, sentences: Iterable[str]) -> None:
        """Add to the notes those that are not there yet."""
        self.notes = tuple(dict.fromkeys([*self.notes, *sentences]))

    def with_vectors(self, columns: Sequence[str]) -> tuple["TableStream", list[str]]:
        """A copy that unpacks the lists of numbers among these columns, and the columns' names."""
        other, names = copy.copy(self), []
        for name in columns:
            lists = self.head.cells.get_column(_packed(name), default=None)
            if lists is None or not getattr(lists.dtype, "inner", pl.Null).is_numeric():
                names.append(name)
                continue
            width = len(next(iter(lists.drop_nulls()), ()))
            other._widths = {**other._widths, lists.name: width}
            names += [f"{name}[{at}]" for at in range(width)] if name == lists.name else [name]
        other.head = other._unpacked(self.head)
        return other, names

    def shares(self) -> list[InputFiles]:
        """The table in pieces that other processes can read, each on its own."""
        self._source.check_unchanged()
        return list(self._source.shares(self.head.cells.columns))

    def read_share(self, share: InputFiles, columns: Sequence[str]) -> Table:
        share.check_unchanged()
        names = self._stored(columns)
        pieces = [piece for piece in share.pieces([], names, in_batches=False) if len(piece.cells)]
        return self._typed(pieces or [array_piece(self.head.cells[names].clear(), self.name)])

    def without_rows(self) -> "TableStream":
        """A copy that is small enough to send to another process, to read shares there."""
        head = self.head
        light = self._with_head(
            frame=head.frame.clear(), cells=head.cells.clear(), spans=(), faults={}
        )
        del light._source
        return light

    def _settle(self, pieces: list[RawRows]) -> None:
        self.head = _settled(pieces, None, self._options, [])
        self.notes = self.head.notes

    def _with_head(self, **changes: Any) -> "TableStream":
        other = copy.copy(self)
        other.head = replace(self.head, **changes)
        return other

    def _pieces(self, names: list[str]) -> Iterator[RawRows]:
        notes: list[str] = []
        self._source.check_unchanged()
        try:
            yield from self._source.pieces(notes, names)
        except InputError:
            self._source.check_unchanged()  # A file that is being rewritten looks damaged.
            raise
        self._source.check_unchanged()
        self.note(notes)

    def _stored(self, columns: Sequence[str]) -> list[str]:
        return list({_packed(x) if _packed(x) in self._widths else x: None for x in columns})

    def _typed(self, pieces: list[RawRows]) -> Table:
        table = read_values(Table.of(self.name, pieces), self.head.spellings, self._options)
        return self._unpacked(replace(table, frame=self.tidying.applied(table.frame)))

    def _unpacked(self, table: Table) -> Table:
        for name in filter(table.cells.__contains__, self._widths):
            table = unpacked(table, name, self._widths[name])
        return table


class HeldTable(TableStream):
    """A table in memory, for code that takes a stream. Its `head` is all of it."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.name, self.head, self.notes = table.name, table, table.notes
        self._options = options

    def batches(self, columns: Sequence[str] = (), check: bool = True) -> Iterator[Table]:
        claim_polars()
        yield self.head

    def looked_ahead(self, columns: Sequence[str]) -> tuple[TableStream, dict[str, pl.Series]]:
        return self, {}

    def take(self, rows: Integers) -> "HeldTable":
        """The rows at these rising positions."""
        return _TakenRows(self, rows)


class _TakenRows(HeldTable):
    """They are copied only when they are read."""

    def __init__(self, whole: HeldTable, rows: Integers) -> None:
        vars(self).update({name: x for name, x in vars(whole).items() if name != "head"})
        self._take = partial(whole.head.take, rows)

    @cached_property
    def head(self) -> Table:  # type: ignore[override]
        return self._take()

    def __getstate__(self) -> dict[str, Any]:
        """Without the rest of the table."""
        return vars(self) | {"head": self.head, "_take": None}


class PartitionedTable(TableStream):
    """A Dask frame, of which one partition at a time is computed for each pass."""

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self._frame, self._options, self.name = frame, options, "the data"
        self._settle(_first(self._pieces([])))

    def _pieces(self, names: list[str]) -> Iterator[RawRows]:
        claim_polars()
        start = 0
        for partition in self._frame.partitions:
            if len(cells := to_polars(partition)):
                span = Span(self.name, "row", range(start, start := start + len(cells)))
                yield RawRows(cells[names] if names else cells, span)


def _first(pieces: Iterable[RawRows]) -> list[RawRows]:
    """A table may start with a part that is too small to judge the columns by."""
    taken = []
    for piece in pieces:
        taken.append(piece)
        if sum(each.cells.height * each.cells.width for each in taken) >= 100_000:
            break
    return taken


def can_stream(path: AnyPath) -> bool:
    return InputFiles(path, ReadOptions()).can_stream


def _packed(column: str) -> str:
    return re.sub(r"\[\d+\]$", "", column)
