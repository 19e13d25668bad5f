"""A Delta Lake table, whose log Polars reads through the deltalake package."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import polars as pl

from miscela.errors import InputError
from miscela.tables.table import first_line


class Snapshot(NamedTuple):
    """One version of a table, so that the passes agree whatever is committed between them."""

    uri: str
    version: int
    partition_columns: tuple[str, ...]

    @classmethod
    def latest(cls, path: Path) -> Self:
        try:
            from deltalake import DeltaTable
        except ImportError as error:
            raise InputError(
                f"{path} is a Delta Lake table, which needs the deltalake package. "
                "Install it with: pip install 'miscela[delta]'"
            ) from error
        uri = path.resolve().as_uri()
        with delta_errors(path):
            table = DeltaTable(uri)
            return cls(uri, table.version(), tuple(table.metadata().partition_columns))

    def scan(self) -> pl.LazyFrame:
        return pl.scan_delta(self.uri, version=self.version)


@contextmanager
def delta_errors(path: Path) -> Iterator[None]:
    from deltalake.exceptions import DeltaError

    try:
        yield
    except DeltaError as error:
        reason = first_line(error).rstrip(".")
        raise InputError(f"Cannot read the Delta Lake table {path}: {reason}.") from error
