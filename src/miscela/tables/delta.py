"""A Delta Lake table, whose log Polars reads through the deltalake package."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

import polars as pl

from miscela.errors import InputError
from miscela.extras import needing
from miscela.tables.folders import keys_of
from miscela.tables.table import first_line


class Snapshot(NamedTuple):
    """One version of a table, so that the passes agree whatever is committed between them."""

    root: Path
    version: int
    partition_columns: tuple[str, ...]

    @classmethod
    def latest(cls, path: Path) -> Self:
        with needing("delta", f"{path} is a Delta Lake table, which"):
            from deltalake import DeltaTable
        with delta_errors(path):
            table = DeltaTable((root := path.resolve()).as_uri())
            sizes = _logged_sizes(table, root)
        for file, size in sizes.items():  # Polars trusts the log, and panics if a file is shorter.
            if file.is_file() and file.stat().st_size < size:
                raise InputError(f"Cannot read {file}: it is cut short. Copy the table again.")
        return cls(root, table.version(), tuple(table.metadata().partition_columns))

    def scan(self) -> pl.LazyFrame:
        from deltalake import DeltaTable

        table = DeltaTable(self.root.as_uri(), self.version)
        schema = (scan := pl.scan_delta(table)).collect_schema()
        keys = {name: schema[name] for name in self.partition_columns}
        stored = {name: kind for name, kind in schema.items() if name not in keys}
        files = [*_logged_sizes(table, self.root)]
        named = dict.fromkeys(keys_of(files[0]) if files else (), pl.String)
        is_only_files = table.protocol().min_reader_version == 1 and {*named} >= {*keys}
        if not (files and is_only_files and all(map(Path.is_file, files))):
            return scan
        # That scan ends Spark's INT96 timestamps in 2262. With older packages it also trips on
        # a space in the path, or on a folder above the table that is named like a partition.
        return pl.scan_parquet(
            files,
            glob=False,
            schema=stored,
            hive_schema=named | keys if keys else None,
            hive_partitioning=bool(keys),
            cast_options=pl.ScanCastOptions(
                datetime_cast=["downcast", "upcast", "convert-timezone"],
                missing_struct_fields="insert",
                extra_struct_fields="ignore",
                integer_cast="upcast",
                categorical_to_string="allow",
            ),
            missing_columns="insert",
            extra_columns="ignore",
        ).select(schema.names())


def _logged_sizes(table: Any, root: Path) -> dict[Path, int]:
    added = pl.DataFrame(table.get_add_actions())["path", "size_bytes"]
    return {root / unquote(name): size for name, size in added.iter_rows()}


@contextmanager
def delta_errors(path: Path) -> Iterator[None]:
    from deltalake.exceptions import DeltaError

    try:
        yield
    except DeltaError as error:
        reason = first_line(error).rstrip(".")
        raise InputError(f"Cannot read the Delta Lake table {path}: {reason}.") from error
