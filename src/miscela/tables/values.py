"""What the text in a column stands for: numbers, in whichever spelling, or labels."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from miscela.answers import MISSING_TEXT
from miscela.censoring import SIGN
from miscela.tables.options import ReadOptions
from miscela.tables.table import DEFUSED, Fault, Spelling, Table, exceeds, sides_of

# "None" and "-" can be real labels, so these are missing only among numbers, in any letter case.
MISSING_NUMBER = (
    *sorted({text.lower() for text in MISSING_TEXT}),
    *("-", "--", "---", "–", "—", "..", "...", "…", "\\n", "#na", "#null!", "n.a", "-nan"),
    *("none", "missing", "unknown"),
)
PADDING = " \t\r\n\x00\u00a0\u202f\u200b\ufeff\u3000"

_SAMPLE_CELLS = 200_000
_FEWEST_EXACT = 3  # distinct values. With fewer, "<5" and ">5" are the names of bands.
_LIMIT = f"^{SIGN}"
_GROUPING = " \u00a0\u202f\u2009'’"
# As East Asian keyboards type them. NFKC would also turn 2² into 22.
_FULL_WIDTH = {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789.,+-"}
_CURRENCY = "[$€£¥₹]"
_UNIT = rf"^[-+−]?({_CURRENCY})|[0-9]\s*((?:[\p{{L}}%‰°℃]|{_CURRENCY})[^0-9\s]{{0,7}})$"


def find_spellings(
    cells: pl.DataFrame,
    options: ReadOptions,
    comma_separated: bool,
    notes: list[str],
    all_numbers: bool = False,
) -> dict[str, Spelling]:
    """The spelling of each text column that is mostly numbers, judged by its first values."""
    text = cells.select(cs.string())
    if not text.width:
        return {}
    counts = _count_forms(text, options)
    numeric = {name: count for name, count in counts.items() if all_numbers or _is_numeric(count)}
    shown = {name: max(".,", key=c.__getitem__) for name, c in numeric.items() if c["."] or c[","]}
    marks = set(shown.values())
    spellings = {name: Spelling() for name in text.columns if name not in counts}
    for name, count in numeric.items():
        decimal = options.decimal or shown.get(name) or _likely_mark(count, marks, comma_separated)
        spellings[name] = Spelling(decimal or ".", count["unit"], doubtful=decimal is None)
        if count["unit"]:
            notes.append(f"Read column {name!r} as numbers, without its {count['unit']!r}.")
        if decimal == "." and count["1,234"]:
            notes.append(f"Commas in column {name!r} group thousands.")
    if any(spelling.decimal == "," for spelling in spellings.values()):
        notes.append("Numbers have decimal commas.")
    return spellings


def read_values(table: Table, spellings: Mapping[str, Spelling], options: ReadOptions) -> Table:
    """The table with the values that its cells stand for, and with their faults."""
    columns, faults, censored = [], {}, set()
    codes = pl.Series(options.missing, dtype=pl.String).str.replace(",", ".", literal=True)
    codes = codes.cast(pl.Float64, strict=False).drop_nulls()
    for cells in table.cells:
        name, values = cells.name, cells
        if values.dtype == pl.String and name in spellings:
            values, fault, has_limits = _read_numbers(values, spellings[name], options)
            if has_limits:
                censored.add(name)
            if fault:
                faults[name] = fault
        elif values.dtype in (pl.String, pl.Categorical, pl.Enum):
            values = as_label(values)
            values = without(values, values.is_in(MISSING_TEXT))
            if declared := [text.lower() for text in options.missing]:
                values = without(values, values.str.to_lowercase().is_in(declared))
        elif values.dtype in (pl.Decimal, pl.Null):
            values = values.cast(pl.Float64)
        # A sum is the cheapest test on a table of any shape.
        if values.dtype.is_float() and math.isnan(values.sum()):
            values = without(values, values.is_nan())
        if len(codes) and values.dtype.is_numeric():
            is_code = is_among(values, codes)
            if name in censored:
                is_code &= pl.Series(sides_of(cells) == 0)
            values = without(values, is_code)
        columns.append(values)
    return replace(table, frame=pl.DataFrame(columns), faults=faults, censored=frozenset(censored))


def is_among(values: pl.Series, codes: Iterable[float]) -> pl.Series:
    """In the column's own precision, since -999.9 has other digits in single than in double."""
    kind = pl.Float32 if values.dtype == pl.Float32 else pl.Float64
    return values.cast(kind, strict=False).is_in(pl.Series(codes, dtype=kind).implode())


def as_label(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String).str.strip_chars(PADDING).str.normalize("NFC")
    return text.str.replace(DEFUSED, "${1}")


def find_orders(table: Table, options: ReadOptions) -> dict[str, tuple[str, ...]]:
    """For each column of text: the order of the options if it has those answers, or its type's."""
    orders = {}
    for text in table.frame.select(cs.string()):
        if options.order and text.drop_nulls().is_in(options.order).all():
            orders[text.name] = tuple(options.order)
        elif isinstance(kind := table.cells[text.name].dtype, pl.Enum):
            orders[text.name] = tuple(dict.fromkeys(as_label(kind.categories)))
    return orders


def unpacked(table: Table, name: str, width: int) -> Table:
    """With a column of lists as name[0], name[1]… too. A list of another length is a fault."""
    names = [f"{name}[{at}]" for at in range(width)]
    if all(map({*table.frame.columns}.__contains__, names)):
        return table
    lists, faults = table.cells[name].cast(pl.List(pl.Float64)), dict(table.faults)
    if (is_odd := lists.list.len() != width).any():
        faults[names[0]] = _fault(is_odd, f"is in a list whose length is not {width}.")
        lists = lists.list.gather([*range(width)], null_on_oob=True)
    items = pl.from_numpy(lists.list.to_array(width).to_numpy(), names, orient="row").fill_nan(None)
    return replace(table, frame=table.frame.with_columns(items), faults=faults)


def _fault(is_bad: pl.Series, complaint: str) -> Fault:
    return Fault(is_bad.fill_null(False).to_numpy(), complaint)


def _is_numeric(count: Mapping[str, int]) -> bool:
    limits = 0 if count["distinct_exact"] >= _FEWEST_EXACT else count["limits"]
    return 2 * (count["numbers"] - limits) >= count["present"]


def _count_forms(text: pl.DataFrame, options: ReadOptions) -> dict[str, dict[str, Any]]:
    """For each column with values: its unit, and how many values each decimal mark can read."""
    name, cell, limit, unit, point, comma = map(
        pl.col, ("name", "cell", "limit", "unit", "point", "comma")
    )
    rows = min(max(_SAMPLE_CELLS // text.width, 20), 2000)
    sample = _stack_values(text.head(rows).get_columns(), options)
    if text.height > rows:
        # A column that starts with gaps or limits is judged by the first values that it does have.
        dense = sample.filter((~limit).sum().over(name) >= 5)["name"].unique().to_list()
        if sparse := [text[each] for each in sorted({*text.columns} - {*dense})]:
            present = (column.filter(~_is_missing(column, options)) for column in sparse)
            firsts = [column.filter(sides_of(column) == 0).head(rows) for column in present]
            kept = sample.filter(name.is_in(dense) | limit)
            sample = pl.concat([kept, _stack_values(firsts, options)])

    affix = pl.coalesce(cell.str.extract(_UNIT, 1), cell.str.extract(_UNIT, 2))
    is_shared = pl.len().over(name, unit.str.to_lowercase()) >= 0.8 * pl.len().over(name)
    bare = cell.str.strip_suffix(unit).str.replace(_CURRENCY, "").str.strip_chars(PADDING)
    reads_point, reads_comma = (cell.str.contains(_number_pattern(mark)) for mark in ".,")
    is_number = point | comma
    kinds = {
        "numbers": is_number,
        "limits": is_number & limit,
        ".": point & ~comma,
        ",": comma & ~point,
        "1,234": point & cell.str.contains(","),
        "1.234": comma & cell.str.contains(r"\."),
    }
    counts = (
        sample.with_columns(unit=affix)
        .with_columns(unit=pl.when(is_shared).then(unit))
        .with_columns(cell=bare.fill_null(cell))
        .with_columns(point=reads_point, comma=reads_comma)
        .group_by(name, maintain_order=True)
        .agg(
            unit.max(),
            present=pl.len(),
            distinct_exact=cell.filter(is_number & ~limit).n_unique(),
            **{kind: cells.sum() for kind, cells in kinds.items()},
        )
    )
    return {count["name"]: count for count in counts.iter_rows(named=True)}


def _stack_values(columns: list[pl.Series], options: ReadOptions) -> pl.DataFrame:
    """The cells that are not missing, each beside its column's name."""
    owners = np.repeat(np.arange(len(columns)), [len(column) for column in columns])
    names = pl.Series([column.name for column in columns]).gather(owners)
    cells = _tidied(pl.concat(columns, rechunk=True))
    bare, is_limit = cells.str.replace(_LIMIT, ""), cells.str.contains(_LIMIT)
    stacked = pl.DataFrame({"name": names, "cell": bare, "limit": is_limit})
    return stacked.filter(~_is_missing(cells, options))


def _likely_mark(count: Mapping[str, int], marks: set[str], comma_separated: bool) -> str | None:
    """For a column that shows no decimal mark, by those of the others. None if in doubt."""
    if count["1.234"]:
        return None if "," in marks or count["1,234"] else "."
    if len(marks) == 1:
        return next(iter(marks))
    return None if count["1,234"] and (marks or not comma_separated) else "."


def _number_pattern(decimal: str) -> str:
    grouping = _GROUPING + ("," if decimal == "." else ".")
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}][0-9]{{3}})+)"
    digits = f"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return f"^[-+−]?(?:{digits}(?:[eE][-+−]?[0-9]+)?|[iI]nf(?:inity)?|INF)$"


def _read_numbers(
    cells: pl.Series, spelling: Spelling, options: ReadOptions
) -> tuple[pl.Series, Fault | None, bool]:
    """The values, the first fault, and whether some of the values are limits."""
    if spelling == Spelling():
        # Nearly every column is plain, and a cast is ten times as fast as the patterns below.
        values = cells.cast(pl.Float64, strict=False)
        is_whole = values.null_count() == cells.null_count()
        if is_whole or _is_missing(cells.filter(values.is_null()), options).all():
            return _exact(values, cells), None, False

    text = _tidied(without(cells, _is_missing(cells, options)))
    if has_limits := text.str.contains(_LIMIT).any():
        text = text.str.replace(_LIMIT, "")
    if spelling.unit:
        unit = re.escape(spelling.unit)
        text = text.str.replace(rf"(?i)^([-+−]?){unit}\s*|\s*{unit}$", "${1}")
    plain = dict.fromkeys(_GROUPING + ".,", "") | {spelling.decimal: ".", "−": "-"}
    unreadable = ~text.str.contains(_number_pattern(spelling.decimal))
    values = without(text, unreadable).str.replace_many(plain).cast(pl.Float64)

    fault = None
    if spelling.doubtful and (marked := text.str.contains("[.,]")).any():
        advice = "Say which mark is the decimal one, with --decimal ',' or --decimal '.'."
        fault = _fault(marked, f"may hold decimals or thousands. {advice}")
    elif count := int(unreadable.sum()):
        others = f" (nor {'is' if count == 2 else 'are'} {count - 1:,} more)" if count > 1 else ""
        fault = _fault(
            unreadable,
            f"is not a number like the rest of the column{others}. Correct it, declare it with "
            "--missing if it means a missing value, or leave the column out with --columns.",
        )
    return values, fault, has_limits


def _exact(values: pl.Series, cells: pl.Series) -> pl.Series:
    """Whole numbers as such, if floats would round different keys to the same."""
    if not exceeds(values, 2.0**53 - 1):
        return values
    whole = (cells.cast(kind, strict=False) for kind in (pl.Int64, pl.UInt64, pl.Int128))
    return next((each for each in whole if each.count() == values.count()), values)


def _tidied(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars(PADDING).str.replace_many(_FULL_WIDTH)


def _is_missing(cells: pl.Series, options: ReadOptions) -> pl.Series:
    spellings = [*MISSING_NUMBER, *(text.lower() for text in options.missing)]
    return cells.str.strip_chars(PADDING).str.to_lowercase().is_in(spellings).fill_null(True)


def without(values: pl.Series, unwanted: pl.Series) -> pl.Series:
    return values.set(unwanted.fill_null(False), None) if unwanted.any() else values
