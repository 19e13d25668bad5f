"""A way to fit a model as the options ask, and its outcome in the report's terms."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np

from miscela.analysis.dataset import Dataset
from miscela.analysis.options import Options
from miscela.budget import Budget
from miscela.data.rows import Rows
from miscela.errors import InputError
from miscela.families.family import FamilyType
from miscela.fitting.enumeration.table import FitTable
from miscela.fitting.resumption import Resumption
from miscela.kernels.mixing import Block
from miscela.models.model import Grouping
from miscela.progress import Progress
from miscela.report.findings import Choice, Convergence, Effects, Intervals, Levels, Movement


class Outcome(NamedTuple):
    model: Grouping
    choice: Choice
    convergence: Convergence
    warnings: list[str]
    diagnose: Callable[[Block], Iterable[str]]
    """Further warnings, from a sample of the fitted rows."""
    intervals: Intervals | None = None
    levels: Levels | None = None
    effects: Effects | None = None
    fit_table: Callable[[], FitTable] | None = None
    cost: float = math.nan
    """A BIC by which to compare the fits from several starts, if this had one."""
    movement: Movement | None = None


@dataclass(frozen=True)
class Method(ABC):
    options: Options
    rng: np.random.Generator
    progress: Progress
    budget: Budget
    start: Resumption | None = field(default=None, kw_only=True)

    verb: ClassVar[str]
    """On the command line."""
    family: ClassVar[FamilyType | None] = None
    """The family whose columns it takes, if it takes no others."""
    takes_every_kind: ClassVar[bool] = False
    """Whether, unless columns are named, it takes categories beside the measurements."""
    is_robust: ClassVar[bool] = False
    """Whether far values do it no harm, so that possible typos stay in."""
    refused: ClassVar[tuple[str, ...]] = ()
    """The options that do not apply."""
    refusal: ClassVar[str] = ""

    def check_options(self) -> None:
        for name in self.refused:
            if getattr(self.options, name) != getattr(Options, name):
                raise InputError(f"{name} {self.refusal}")

    def check_size(self, families: Mapping[str, FamilyType]) -> None:  # noqa: B027
        """Refuse what cannot work, before any pass over the rows."""

    def on(self, dataset: Dataset) -> Self:
        """Ready for this table, if it needs more of it than the fitted columns."""
        return self

    @abstractmethod
    def fit(self, data: Rows, families: Mapping[str, FamilyType]) -> Outcome: ...

    @staticmethod
    def _at_edge(
        k: int, counts: Sequence[int], data: Rows, prefers_fewer: Callable[[], bool]
    ) -> list[str]:
        """A warning if the choice may only be the nearest allowed to a better one."""
        if len(counts) > 1 and k == counts[-1] < data.census.n_used:
            return [
                f"The choice of {k} groups is the largest that was allowed, so more groups may be "
                "better. Widen the range of -k."
            ]
        fewest = max(len(data.classes or ()), data.census.highest_label + 1, 1)
        if len(counts) > 1 and k == counts[0] > fewest and prefers_fewer():
            return [
                f"The choice of {k} groups is the smallest that was allowed, and fewer score "
                "better. Start the range of -k at 1."
            ]
        return []

    def _counts(self, data: Rows) -> list[int] | None:
        counts, n_rows, n_known = self.options.counts(), data.census.n_used, len(data.classes or ())
        if counts and counts[0] > n_rows:
            raise InputError(
                f"{counts[0]:,} groups need at least as many rows, and there are only "
                f"{n_rows:,} to fit. Lower -k."
            )
        if counts and counts[-1] < n_known:
            raise InputError(
                f"Column {self.options.labels!r} names {n_known} groups, which is more than -k "
                "allows. Raise -k, or leave it out."
            )
        return counts
