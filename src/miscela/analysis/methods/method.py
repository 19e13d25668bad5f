"""What the pipeline needs of a way to find groups, and what those ways share."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from miscela.analysis.job import Job
from miscela.analysis.options import Options
from miscela.data.rows import Rows
from miscela.families.family import FamilyType
from miscela.report.findings import Outcome


class Method(NamedTuple):
    fit: Callable[[Job], Outcome]
    check: Callable[[Options, Mapping[str, FamilyType]], None] | None = None
    """Refuses the columns' families if they cannot work, before any pass over the rows."""
    family: FamilyType | None = None
    """The family whose columns it takes, if it takes no others."""
    takes_every_kind: bool = False
    """Whether, unless columns are named, it takes categories beside the measurements."""
    refit: Callable[[Job], Outcome] | None = None
    """Goes on from `start`, if `fit` cannot resume from given groups."""


def at_edge(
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
