"""What `miscela.fit` and `miscela.cluster` return with `by`."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from miscela import layout
from miscela.analysis.parts.splitting import as_json, label, path_for, values_in
from miscela.analysis.predictions import beside
from miscela.analysis.result import Analysis, beside_pandas
from miscela.arrays import Integers
from miscela.data.source import library_of
from miscela.files import AnyPath
from miscela.layout import TextTable
from miscela.progress import Progress
from miscela.report import sentences, text
from miscela.report.findings import shape_of
from miscela.tables import Table, cells_to_write, check_table_output, write_table
from miscela.words import counted, listed, percent, short, visible

_MOST_SHOWN, _MOST_TOLD, _MOST_SHARES = 30, 10, 6


@dataclass(eq=False, repr=False)
class Parts(Mapping[Any, Analysis]):
    """A mapping from each value of `by` to its `Analysis`, in the order of the values.

    With several columns the values are tuples. Rows with no value make the part None.
    """

    _by: tuple[str, ...]
    _rows: Mapping[Hashable, Integers]
    _analyses: Mapping[Hashable, Analysis]
    _failures: Mapping[Hashable, str]
    _fitted: Sequence[str]
    _table: Table
    _source: Any

    def __getitem__(self, value: Any) -> Analysis:
        if value in self._failures:
            raise KeyError(f"{self._name(value)} could not be fitted: {self._failures[value]}")
        return self._analyses[value]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._analyses)

    def __len__(self) -> int:
        return len(self._analyses)

    @property
    def failures(self) -> dict[Any, str]:
        """For each part that could not be fitted, the reason. These are not among the keys."""
        return dict(self._failures)

    @property
    def warnings(self) -> list[str]:
        """The failures, and the commonest of the parts' own warnings."""
        return self._warnings_of(self)

    def assign(self) -> Any:
        """Every input row, in order, with what its own part's model says of it.

        As `Analysis.assign`. A group's number counts only within its part, and the rows of a part
        that failed have none.
        """
        if (library := library_of(self._source)) == "pandas":
            return beside_pandas(self._source, self._added())
        frame = beside(self._table.typed(), self._added())
        return frame.to_arrow() if library == "pyarrow" else frame

    def write(self, path: AnyPath) -> None:
        """Write the rows of `assign` as .csv, .tsv, .parquet or .xlsx."""
        table = self._table
        check_table_output(path, [self._source], table.frame.height)
        fitted = [x for x in self._fitted if x in table.frame and x not in table.faults]
        write_table(beside(cells_to_write(table, path, fitted), self._added()), path, like=table)

    def to_dict(self) -> dict[str, Any]:
        """Each part's record with its `value`, and the `failures`, as `--json` prints them."""
        return {
            "by": list(self._by),
            "n_rows": self._table.frame.height,
            "parts": [{"value": as_json(x), **own.to_dict()} for x, own in self.items()],
            "failures": [
                {"value": as_json(value), "n_rows": len(self._rows[value]), "error": reason}
                for value, reason in self._failures.items()
            ],
            "warnings": self._notices,
        }

    def __repr__(self) -> str:
        return self._summary(100, with_warnings=True)

    def _for_each(self, path: AnyPath | None) -> list[tuple[AnyPath | None, Analysis]]:
        return [] if path is None else [(path_for(path, x), own) for x, own in self.items()]

    def _write(self, progress: Progress, path: AnyPath) -> None:
        self.write(path)

    @property
    def _notices(self) -> list[str]:
        """On the rows that did not go where a reader might think."""
        told = [
            f"{self._name(value)} ({counted(len(self._rows[value]), 'row')}) could not be fitted: "
            f"{visible(reason)}"
            for value, reason in islice(self._failures.items(), _MOST_TOLD)
        ]
        if others := [*map(label, self._failures)][_MOST_TOLD:]:
            told.append(f"{counted(len(others), 'more part')} failed: {listed(others)}.")
        if n_rows := sum(len(rows) for x, rows in self._rows.items() if None in values_in(x)):
            told.append(
                f"{counted(n_rows, 'row')} had no value of {' or '.join(map(short, self._by))}, "
                "and so went under (none), which is None in Python."
            )
        return told

    def _warnings_of(self, values: Iterable[Hashable]) -> list[str]:
        where = defaultdict(list)
        for value in values:
            for warning in self[value].warnings:
                where[warning].append(value)
        told = [
            f"{self._name(first)}{f' and {len(others):,} more' * bool(others)}: {warning}"
            for warning, (first, *others) in sorted(where.items(), key=lambda x: -len(x[1]))
        ]
        if (n_more := len(told) - _MOST_TOLD) > 1:
            told[_MOST_TOLD:] = [f"The parts' own records (--json) have {n_more:,} more warnings."]
        return [*self._notices, *told]

    def _name(self, value: Hashable) -> str:
        return f"{label(self._by)} = {label(value)}"

    def _added(self) -> pl.DataFrame:
        frames = [own._assigner.added() for own in self.values()]
        widest = max(frames, key=lambda frame: frame.width)  # which sets the order of the columns
        added = pl.concat([widest.clear(1), *frames], how="diagonal_relaxed")
        positions = np.zeros(self._table.frame.height, int)  # at first, of that row of gaps
        positions[np.concatenate([self._rows[value] for value in self])] = np.arange(1, len(added))
        return added[positions]

    def _summary(self, width: int, with_warnings: bool) -> str:
        n_failed, by = len(self._failures), listed(map(short, self._by))
        sizes = Counter(len(own._assigner.model.weights) for own in self.values())
        kinds = (f"{n:,} with {counted(k, 'group')}" for k, n in sorted(sizes.items()))
        answer = (
            f"The {counted(self._table.frame.height, 'row')} were fitted by {by}, in "
            f"{counted(len(self._rows), 'part')}: "
            f"{listed([*kinds, *[f'{n_failed:,} that failed'] * bool(n_failed)], 12)}."
        )
        findings = next(iter(self.values()))._findings
        about = findings.source._replace(n_missing={}, n_empty=0, weights=None)
        told = self._warnings_of(islice(self, _MOST_SHOWN)) if with_warnings else []
        blocks = [
            layout.paragraph(answer, width),
            layout.table(self._grid(), width),
            text.warned(told, width),
            layout.headed(width, ("Data", sentences.reading(replace(findings, source=about)))),
        ]
        return layout.joined(blocks)

    def _grid(self) -> TextTable:
        rows = []
        for value, own in islice(self._rows.items(), _MOST_SHOWN):
            cells = ["failed", "", "", ""]
            if analysis := self._analyses.get(value):
                shares = analysis.model.weights
                cells = [
                    str(len(shares)),
                    shape_of(analysis._findings.choice.chosen) or "",
                    listed(map(percent, shares), _MOST_SHARES),
                    str(len(analysis.warnings) or ""),
                ]
            rows.append([label(value), f"{len(own):,}", *cells])
        header = [label(self._by), "Rows", "Groups", "Shape", "Shares", "Warnings"]
        shown = [at for at in range(len(header)) if any(row[at] for row in rows)]
        note = f"The first {_MOST_SHOWN} of {len(self._rows):,} parts."
        words = [shown.index(at) for at in (0, 3, 4) if at in shown]
        header, *rows = ([row[at] for at in shown] for row in (header, *rows))
        return TextTable(header, rows, note * (len(self._rows) > _MOST_SHOWN), words)
