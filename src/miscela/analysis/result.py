"""What `miscela.fit` and `miscela.cluster` return."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self, cast

import polars as pl

from miscela.analysis.predictions import Assigner, renaming
from miscela.arrays import Integers
from miscela.data.source import library_of
from miscela.files import AnyPath
from miscela.progress import Progress
from miscela.report import clusters, sentences, text
from miscela.report.findings import Findings
from miscela.report.record import record
from miscela.tables import Table, check_output, check_table_output


@dataclass(eq=False, repr=False)
class Analysis:
    """The groups that `miscela.fit` found. Print it, or show it in a notebook, for a summary."""

    _findings: Findings
    _assigner: Assigner
    _source: Any
    _rows: Integers | None = field(default=None, init=False)
    """Its own among the source's, if it is of one part."""

    _templates = "page.html", "notebook.html"

    @property
    def model(self) -> Any:
        """The fitted distribution, or for k-means the centres."""
        return self._findings.model

    @property
    def warnings(self) -> list[str]:
        """All that could make the answer wrong, as sentences."""
        return sentences.warnings(self._findings)

    def assign(self) -> Any:
        """Every input row, in order, with its own columns and what the model says of it.

        Those are `group`, the memberships `p_0` … `p_{k-1}`, `uncertainty` and `log_density`;
        for k-means, `group` and `distance`. `cluster` gives no `log_density`, and no
        memberships for more than 50 groups.

        Returns
        -------
        A pandas frame with the input's index, or an Arrow table, if that is what was fitted.
        Otherwise a Polars frame.
        """
        source, assigner = self._own_source, self._assigner
        if library_of(source) == "pandas":
            return beside_pandas(source, assigner.added())
        frame = pl.concat(assigner.frames(Table.typed), how="vertical_relaxed")
        return frame.to_arrow() if library_of(source) == "pyarrow" else frame

    def write(self, path: AnyPath) -> None:
        """Write the rows of `assign` as .csv, .tsv, .parquet or .xlsx, in bounded memory."""
        check_table_output(path, [self._source], self._findings.source.n_rows)
        self._assigner.write(path)

    def report(self, path: AnyPath) -> None:
        """Write one self-contained HTML page, with pictures, for a colleague to read."""
        from miscela.report.page import write_page

        check_output(path, [self._source])
        write_page(self._templates[0], self._findings, path)

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain data, as `--json` prints them."""
        return record(self._findings)

    @property
    def _own_source(self) -> Any:
        """Only of a pandas frame does an analysis use more than the kind."""
        is_cut = self._rows is not None and library_of(self._source) == "pandas"
        return self._source.iloc[self._rows] if is_cut else self._source

    def _for_each(self, path: AnyPath | None) -> "list[tuple[AnyPath | None, Analysis]]":
        """The file that each analysis gets from an option's path."""
        return [(path, self)]

    def _write(self, progress: Progress, path: AnyPath) -> None:
        self._assigner.write(path, progress)

    def __repr__(self) -> str:
        return self._summary(100, with_warnings=True)

    def _summary(self, width: int, with_warnings: bool) -> str:
        return text.summary(self._findings, width, with_warnings)

    def _repr_html_(self) -> str:
        from miscela.report.page import render

        return render(self._templates[1], self._findings)


def kept_copy(source: Any) -> Any:
    """Its owner may change a frame, or its array, before `assign` lines groups up with it."""
    return source.copy() if library_of(source) == "pandas" else source


def beside_pandas(source: Any, added: pl.DataFrame) -> Any:
    own = source.to_frame() if source.ndim == 1 else source
    own = own.rename(columns=renaming(list(own.columns), added.columns))
    return own.assign(**{column.name: column.to_numpy() for column in added})


@dataclass(eq=False, repr=False)
class ClusterAnalysis(Analysis):
    """The groups that `miscela.cluster` found: an `Analysis` that has other groupings too."""

    _regroup: Callable[[int, Any], Any]
    _alternative: Callable[[int, Any], Any]

    _templates = "clusters.html", "clusters_notebook.html"

    def regroup(self, k: int) -> Self:
        """The best grouping of the same search with `k` groups. This analysis stays as it is."""
        return cast(Self, self._regroup(k, self._own_source))

    def alternative(self, index: int) -> Self:
        """The analysis for that entry of the record's `alternatives`, with no new search."""
        return cast(Self, self._alternative(index, self._own_source))

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain data, as `--json` prints them."""
        return clusters.record(self._findings)

    def _summary(self, width: int, with_warnings: bool) -> str:
        return clusters.summary(self._findings, width, with_warnings)
