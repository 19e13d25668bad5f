"""Whether new rows look like those that a model was fitted to, in words."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from miscela.words import counted, listed, percent, rounding_for, short

_MOST_DIFFERENCES = 12
_FEW_ROWS = 100


class Difference(NamedTuple):
    """The plainest sign that a column, the groups' shares or the rows' fit has changed."""

    kind: Literal["column", "mean", "groups", "fit"]
    column: str | None
    rows: str
    """Completes "40% of the rows …". Empty for a mean."""
    before: float
    now: float
    """The shares of such rows, or the means. NaN if it is not known."""
    size: float
    """Cohen's h, or for means his d."""


class Drift(NamedTuple):
    differences: Sequence[Difference]
    n_rows: int
    has_baseline: bool
    """Without one, only means and the shares of categories can be compared."""

    @property
    def columns(self) -> list[str]:
        return [each.column for each in self.differences if each.column is not None]

    def record(self) -> dict[str, Any]:
        return {
            "differs": bool(self.differences),
            "columns": self.columns,
            "differences": self.differences,
            "has_baseline": self.has_baseline,
        }


def sentences(drift: Drift | None) -> Iterator[str]:
    if drift is None:
        yield "Rows are not compared for a model that depends on other columns."
        return
    if not drift.differences:
        caveat = f" With {counted(drift.n_rows, 'row')}, only a large change would show."
        subject = "These rows look" if drift.has_baseline else "On average, these rows are"
        yield f"{subject} like those that were fitted." + caveat * (drift.n_rows < _FEW_ROWS)
    elif drift.columns:
        where = listed(map(short, drift.columns))
        yield f"These rows differ from those that were fitted, in {where}."
    else:
        yield "These rows differ from those that were fitted, though no one column shows it."
    of_columns = [each for each in drift.differences if each.column is not None]
    others = [each for each in drift.differences if each.column is None]
    yield from map(_worded, [*of_columns[:_MOST_DIFFERENCES], *others])
    if not drift.has_baseline:
        yield (
            "The model file has no histograms of the fitted rows, so only means and the shares of "
            "categories were compared, and a change of spread would not show. Models from "
            "`miscela fit`, `kmeans` and `cluster` have them."
        )


def _worded(difference: Difference) -> str:
    kind, column, rows, before, now, size = difference
    lead = "" if column is None else f"{short(column)}: "
    if kind == "mean":
        show = rounding_for([abs((now - before) / size)])
        return f"{lead}the mean is {show(now)}, against {show(before)} in the model."
    if math.isnan(before):
        return f"{lead}{percent(now)} of the rows {rows}."
    decimals = int(max(before, now) < 0.1)
    now_shown, before_shown = (percent(round(share, 6), decimals) for share in (now, before))
    return f"{lead}{now_shown} of the rows {rows}, against {before_shown} before."
