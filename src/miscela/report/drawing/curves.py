"""How the fit went: scores against the number of groups, and the objective against time."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from miscela.arrays import Floats
from miscela.fitting.inference.table import FitTable
from miscela.report import fit_table
from miscela.report.drawing import style
from miscela.report.drawing.style import FAINT, INK, colour_of, look_of
from miscela.report.findings import CRITERIA, Choice, count_of, shape_of

_MOST_NAMED = 4
_MOST_MARKED = 40
_LEVEL = 1e-4


def selection(ax: Axes, choice: Choice) -> None:
    """A line for each covariance structure, the leading few named; or k-means's distortion."""
    if "inertia" in choice.chosen:
        choice = choice._replace(criterion="inertia")
    chosen, candidates, criterion, *_ = choice
    by_count = sorted(candidates, key=count_of)
    ax.margins(y=0.08)  # room for the ring
    for rank, name in enumerate(dict.fromkeys(map(shape_of, choice.ranked))):
        own = [each for each in by_count if shape_of(each) == name]
        counts = [*map(count_of, own)]
        scores = [each[criterion] if choice.is_scored(each) else math.nan for each in own]
        if rank < _MOST_NAMED:
            ax.plot(counts, scores, ms=4, label=name, **look_of(rank))
            continue
        # Hopeless structures score so badly that they would flatten the contest.
        _, top = ax.set_ylim(auto=False)
        within, name = np.ma.masked_greater(scores, top), "Others" * (rank == _MOST_NAMED)
        ax.plot(counts, within, color=FAINT, lw=0.9, marker=".", ms=3, zorder=1, label=name)
    ax.plot(count_of(chosen), chosen[criterion], "o", color=INK, mfc="none", ms=12, label="Chosen")
    label = "Sum of squared distances"
    if criterion != "inertia":
        better = "higher" if criterion == "heldout" else "lower"
        label = f"{CRITERIA[criterion]} ({better} is better)"
    _frame(ax, label, [*map(count_of, candidates)])


def elbow(ax: Axes, table: FitTable) -> None:
    """A line for each criterion of the fit table, with a gap for a fit that was ruled out."""
    counts, chosen = [row.n_components for row in table.rows], len(table.classification)
    for at, name in enumerate(fit_table.CRITERIA):
        scores = [
            getattr(row, name) if row.status.is_credible or row.n_components == chosen else math.nan
            for row in table.rows
        ]
        ax.plot(counts, scores, ms=4, lw=1.3, label=name.upper(), **look_of(at))
    ax.axvline(
        chosen, ymax=0.88, color=FAINT, lw=6, zorder=0, solid_capstyle="butt", label="Chosen"
    )
    _frame(ax, "Criterion (lower is better)", counts)


def trace(ax: Axes, objectives: Floats, label: str, first: int) -> None:
    iterations = first + np.arange(len(objectives))
    marker = "o" if len(objectives) <= _MOST_MARKED else ""
    ax.plot(iterations, objectives, color=colour_of(0), marker=marker, ms=4)
    _label(ax, "Iteration", label)
    if is_level(objectives):
        ax.set_ylim(objectives[-1] + np.array([-_LEVEL, _LEVEL]) * abs(objectives[-1]))


def is_level(objectives: Floats) -> bool:
    """A run from a good start gains next to nothing, which should not be blown up into a climb."""
    return bool(len(objectives) and np.ptp(objectives) < _LEVEL * abs(objectives[-1]))


def _frame(ax: Axes, label: str, counts: Sequence[int]) -> None:
    _label(ax, "Number of groups", label)
    ax.set_xlim(min(counts) - 0.4, max(counts) + 0.4)
    style.legend_above(ax)


def _label(ax: Axes, x: str, y: str) -> None:
    style.label_axes(ax, x, y)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
