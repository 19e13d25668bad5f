"""A sparse matrix or an AnnData as a table that is made dense a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from miscela.data.matrices import Annotated, Densified
from miscela.errors import InputError
from miscela.machine import claim_polars
from miscela.tables.options import ReadOptions
from miscela.tables.reading import TableStream, read_table
from miscela.tables.table import ROW_NAMES, Table, distinct_names

_BATCH_VALUES = 2**21


class MatrixTable(TableStream):
    """Its `cells` are only what is known of the rows, so the matrix is never written back out."""

    def __init__(
        self, source: Annotated, columns: str | Sequence[str] | None, options: ReadOptions
    ) -> None:
        n, width = source.matrix.shape
        if not n:
            raise InputError("There are no rows of data in the data.")
        known = (
            {ROW_NAMES: np.arange(n)}
            if source.notes is None
            else source.notes.reset_index(names=ROW_NAMES)
        )
        self._known, self._options = read_table(known, options), options
        # A gene may have the name of a column of `obs`, or of another gene.
        names = distinct_names([*source.names, *self._known.frame.columns])
        renamed = dict(zip(self._known.frame.columns, names[width:], strict=True))
        frame, cells = self._known.frame.rename(renamed), self._known.cells.rename(renamed)
        self._known = replace(self._known, frame=frame, cells=cells)
        if columns is None:
            positions = source.chosen()
        else:
            asked = {*map(str, columns.split(",") if isinstance(columns, str) else columns)}
            positions = np.flatnonzero(
                [bool({x, str(at)} & asked) for at, x in enumerate(names[:width])]
            )
        self.measurements = [names[at] for at in positions]
        self._dense, self.name = Densified(source.matrix, positions), self._known.name
        self.notes = (
            (f"Only the {len(positions):,} of {width:,} columns that vary most were fitted.",)
            if columns is None and len(positions) < width
            else ()
        )
        self.head = next(self.batches())

    def batches(self, columns: Sequence[str] = (), check: bool = True) -> Iterator[Table]:
        claim_polars()
        start = 0
        for known in self._known.slices(_BATCH_VALUES // max(self._dense.shape[1], 1)):
            values = self._dense[start : (start := start + known.frame.height)]
            fitted = pl.from_numpy(
                np.asfortranarray(values, float), self.measurements, orient="row"
            )
            batch = replace(known, frame=fitted.fill_nan(None).hstack(known.frame))
            if check:
                batch.check(columns)
            yield batch
