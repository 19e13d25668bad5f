"""A table's rows by the values of some columns, and what each part is called."""

import hashlib
import math
import os
import re
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import polars as pl

from miscela.arrays import Integers
from miscela.errors import InputError
from miscela.files import AnyPath
from miscela.tables import HeldTable
from miscela.tables.values import PADDING, as_label
from miscela.tables.writing import NAME_BYTES
from miscela.words import short

_MOST_PARTS = 100_000
_FIRST_LETTERS = 40


def split(file: HeldTable, columns: Sequence[str], is_file: bool) -> dict[Hashable, Integers]:
    """Each value's rows, in the order of the values. Those with no value are last, as None."""
    keys = pl.DataFrame({str(at): _keys(file, name, is_file) for at, name in enumerate(columns)})
    names = keys.columns
    parts = keys.with_columns(rows=pl.int_range(keys.height)).group_by(names).agg("rows")
    parts = parts.sort(names, nulls_last=True)
    if parts.height > _MOST_PARTS or 1 < parts.height == keys.height:
        raise InputError(
            f"--by would cut {keys.height:,} rows into {parts.height:,} parts. It takes a column "
            f"whose values repeat, with at most {_MOST_PARTS:,} of them."
        )
    values = parts[names].rows() if len(names) > 1 else parts["0"].to_list()
    return {value: rows.to_numpy() for value, rows in zip(values, parts["rows"], strict=True)}


def _keys(file: HeldTable, name: str, is_file: bool) -> pl.Series:
    """Text stays as it is, so that NA can be a region, unless it is a file's column of numbers."""
    cells, values = (table := file.head).given(name), table.frame[name]
    if cells.dtype.is_nested() or cells.dtype == pl.Object:
        raise InputError(f"--by cannot take column {name!r}, whose type is {cells.dtype}.")
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return values
    text = as_label(cells) if is_file else cells.cast(pl.String).str.strip_chars(PADDING)
    text = text.set((text == "").fill_null(False), None)
    if is_file and (typed := table.typed_column(name)).dtype.is_numeric():
        # 1.1 and 1.10 may be different versions.
        n_spellings = text.filter(typed.is_not_null()).n_unique()
        return typed if n_spellings == typed.drop_nulls().n_unique() else text
    return file.tidying.of_column(text)


def values_in(value: Hashable) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def label(value: Hashable) -> str:
    """For a reader."""
    return ", ".join("(none)" if each is None else short(str(each)) for each in values_in(value))


def as_json(value: Hashable) -> Any:
    def plain(each: Any) -> Any:
        is_number = isinstance(each, int) or (isinstance(each, float) and math.isfinite(each))
        return each if each is None or is_number else str(each)

    return [*map(plain, value)] if isinstance(value, tuple) else plain(value)


def path_for(path: AnyPath, value: Hashable) -> Path:
    """model.json becomes model-north.json. Whatever could act in a path is spelt out, as %2F."""
    words = ("(none)" if each is None else quote(str(each), safe="") for each in values_in(value))
    whole, spelt = Path(path), ",".join(words)
    if len(os.fsencode(f"{whole.name}-{spelt}")) > NAME_BYTES:  # A letter may take nine bytes so.
        start = re.sub(r"\W+", "_", label(value))[:_FIRST_LETTERS]
        spelt = f"{start}+{hashlib.sha256(spelt.encode()).hexdigest()[:12]}"
    return whole.with_name(f"{whole.stem}-{spelt}{whole.suffix}")
