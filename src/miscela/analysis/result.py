"""What `miscela.fit` and `miscela.cluster` return."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from miscela.analysis.checks.survey import survey
from miscela.analysis.predictions import Assigner
from miscela.analysis.repeating import repeat_command
from miscela.arrays import Integers
from miscela.data.source import library_of
from miscela.data.spark import SparkTable
from miscela.data.threads import limited_to
from miscela.errors import InputError
from miscela.files import AnyPath
from miscela.frames import renaming
from miscela.models.rules import Rules
from miscela.progress import Progress
from miscela.report import clusters, sentences, text
from miscela.report.findings import Findings, Pinned
from miscela.report.record import record
from miscela.tables import Table, check_output, check_table_output
from miscela.words import short

if TYPE_CHECKING:
    from miscela.analysis.steps import Step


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
        A pandas frame with the input's index, an Arrow table or a Spark DataFrame, if that is
        what was fitted. Otherwise a Polars frame.
        """
        source, assigner = self._own_source, self._assigner
        if library_of(source) == "pandas":
            return beside_pandas(source, assigner.added())
        if isinstance(file := assigner.dataset.file, SparkTable):
            return file.beside(assigner.added)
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
        write_page(self._templates[0], self._findings, path, self._pinned())

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain data, as `--json` prints them."""
        return record(self._findings)

    def rename(self, names: Mapping[Any, str | None]) -> Self:
        """A copy in which these groups have these names, which its model keeps. None is no name."""
        if not isinstance(names, Mapping):
            raise InputError('rename takes a dict from groups to names, such as {0: "Lapsed"}.')
        model, given = self.model, {self._number(group): name for group, name in names.items()}
        own = dict(enumerate(model._group_names)) | given
        every = [own.get(group) for group in range(len(model.weights))]
        for name in (name for name in every if name is not None):
            if not (isinstance(name, str) and name.strip()):
                raise InputError(f"A group's name must be some text, not {name!r}.")
            if every.count(name) > 1:
                raise InputError(f"Two groups cannot both be named {short(name)!r}.")
        model, renamed = model._named(every if any(every) else ()), copy.copy(self)
        effects = self._findings.effects and self._findings.effects._replace(model=model)
        renamed._findings = replace(self._findings, model=model, effects=effects)
        renamed._assigner = replace(self._assigner, model=model)
        return renamed

    def rules(self, max_rules: int | None = None) -> Rules:
        """A few rules on the table's own columns that give most rows their group.

        They are a model with `predict`, `to_sql`, `save`, `n_rules` and `fidelity`, and print as
        text. There are as few as do the job, and by default at most 12, or two for each group.
        """
        from miscela.analysis.rules import rules_for

        return rules_for(self._findings, max_rules)

    def _save_rules(self, path: AnyPath) -> None:
        self.rules().save(path)

    def _number(self, group: Any) -> int:
        names, k = self.model._group_names, len(self.model.weights)
        if isinstance(group, str) and group in names:
            return int(names.index(group))
        if isinstance(group, Integral) and 0 <= int(group) < k:
            return int(group)
        raise InputError(f"There is no group {group!r}. They are numbered from 0 to {k - 1}.")

    def _pinned(self) -> Pinned | None:
        """The rows of its page's map, if it has one."""
        return None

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
    """The groups that `miscela.cluster` found: an `Analysis` that can be steered.

    Each method that gives an analysis leaves this one as it is. A group may be given by its name.
    """

    _step: "Step"

    _templates = "clusters.html", "clusters_notebook.html"

    def regroup(self, k: int) -> Self:
        """The best grouping of the same search with `k` groups."""
        return self._next(self._step.regroup(k))

    def alternative(self, index: int) -> Self:
        """The analysis for that entry of the record's `alternatives`, with no new search."""
        return self._next(self._step.alternative(index))

    def question(self, avoid: Iterable[int] = ()) -> tuple[int, int]:
        """The positions of the two rows of which it would help most to know if they share a group.

        It does not ask about a row twice, nor about those in `avoid`.
        """
        return self._step.question([*avoid] if isinstance(avoid, Iterable) else [avoid])

    def steer(self, together: Any = (), apart: Any = ()) -> Self:
        """The grouping that suits these pairs of rows, by position, and all the earlier ones."""
        return self._next(self._step.steer(together, apart))

    def split(self, group: int | str, k: int = 2) -> Self:
        """With a group divided. Its largest part keeps its number, and the others come last."""
        return self._next(self._step.split(self._number(group), k))

    def merge(self, *groups: int | str) -> Self:
        """With these groups as one, which has the lowest of their numbers. Later ones close up."""
        return self._next(self._step.merge([*map(self._number, groups)]))

    def rename(self, names: Mapping[Any, str | None]) -> Self:
        renamed = super().rename(names)
        renamed._step = self._step.named(renamed.model._group_names)
        return renamed

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain data, as `--json` prints them."""
        return clusters.record(self._findings)

    def _asked(self, n_questions: int) -> Self:
        from miscela.analysis.asking import ask

        return self._next(ask(self._step, n_questions))

    def _next(self, step: "Step") -> Self:
        job, outcome, source = step.job, step.outcome, self._own_source
        command = repeat_command(source, job.options, step.then)
        with limited_to(job.options.n_jobs):
            return type(self)(survey(job, outcome, command), job.assigner(outcome), source, step)

    def _pinned(self) -> Pinned:
        from miscela.analysis.pinning import pinned_rows

        return pinned_rows(self._findings, self._assigner)

    def _summary(self, width: int, with_warnings: bool) -> str:
        return clusters.summary(self._findings, width, with_warnings)
