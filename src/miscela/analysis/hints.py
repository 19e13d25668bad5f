"""From rows that the user names by position to their values, and back."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from miscela.analysis.dataset import Batch
from miscela.analysis.job import Job
from miscela.analysis.predictions import BATCH_VALUES
from miscela.analysis.values import pairs_in
from miscela.arrays import Floats, Integers
from miscela.clustering.hierarchy import Hierarchy
from miscela.clustering.hints import Hints
from miscela.clustering.sampling import luck_of
from miscela.data.merging import positions_of
from miscela.errors import InputError
from miscela.report.findings import Hint

# Of each class. More would tell no more about which grouping is meant.
_MOST_KNOWN = 100


class Named(NamedTuple):
    hints: Hints
    #: Where each of their rows is among the input rows.
    positions: Integers


def named_rows(job: Job) -> Named | None:
    """The rows of `together` and `apart`, and then some with a label."""
    together, apart = pairs_in(job.options.together), pairs_in(job.options.apart)
    pairs = np.array([*together, *apart], np.intp).reshape(-1, 2)
    paired, pairs = np.unique(pairs, return_inverse=True)
    rows = rows_at(job, paired)
    if (is_empty := np.isnan(rows).all(1)).any():
        raise InputError(f"Row {paired[is_empty][0]} has no value in any fitted column.")
    known, classes, places = (
        _known(job) if job.options.labels else (rows[:0], paired[:0], paired[:0])
    )
    if not len(paired) + len(known):
        return None
    hints = Hints(
        np.vstack([rows, known]),
        np.append(np.full(len(rows), -1), classes),
        pairs.reshape(-1, 2),
        np.arange(len(together) + len(apart)) < len(together),
        max(len(job.data.classes or ()), int(classes.max(initial=-1)) + 1),
    )
    return Named(hints, np.append(paired, places))


def unhonoured(named: Named, model: Hierarchy) -> Iterator[Hint]:
    hints, positions = named
    given = model.predict(hints.rows)
    for at in np.flatnonzero(~hints.are_honoured(given)):
        yield Hint(
            "together" if hints.are_together[at] else "apart", positions[hints.pairs[at]].tolist()
        )
    for position in np.sort(positions[model.with_known(given, hints.classes) != given]).tolist():
        yield Hint("label", [position])


def rows_at(job: Job, positions: Sequence[int] | Integers) -> Floats:
    positions, n_rows = np.asarray(positions, np.intp), 0
    rows = np.empty((len(positions), len(job.data.columns)))
    for batch in _batches(job) if len(positions) else ():
        start, n_rows = batch.rows.start, batch.rows.stop
        own = (positions >= start) & (positions < n_rows)
        rows[own] = batch.values[positions[own] - start]
        if n_rows > positions.max():
            break
    for position in positions[(positions < 0) | (positions >= n_rows)].tolist():
        raise InputError(f"There is no row {position:,}. Rows go by their position, from 0.")
    return rows


def locate(job: Job, rows: Floats) -> list[int]:
    """The first input row that has the values of each."""
    found = np.full(len(rows), -1)
    for batch in _batches(job):
        own = positions_of(rows, batch.values)
        found = np.where((found < 0) & (own >= 0), batch.rows.start + own, found)
        if found.min() >= 0:
            break
    return [*map(int, found)]


def _known(job: Job) -> tuple[Floats, Integers, Integers]:
    """The values, class and position of some rows of each class, in any order of the table."""
    kept: list[tuple[Floats, Integers, Integers]] = []
    for batch in _batches(job):
        assert batch.labels is not None
        own = np.flatnonzero(
            (batch.labels >= 0) & (batch.weights > 0) & ~np.isnan(batch.values).all(1)
        )
        kept.append((batch.values[own], batch.labels[own], batch.rows.start + own))
        rows, classes, places = map(np.concatenate, zip(*kept, strict=True))
        order = np.lexsort((luck_of(rows, job.options.seed), classes))
        order = order[
            np.arange(len(order)) - classes[order].searchsorted(classes[order]) < _MOST_KNOWN
        ]
        kept = [found := (rows[order], classes[order], places[order])]
    return found


def _batches(job: Job) -> Iterator[Batch]:
    size = max(BATCH_VALUES // len(job.dataset.names), 100)
    return job.dataset.batches(job.data.columns, job.data.classes, size)
