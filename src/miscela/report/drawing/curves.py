"""How the fit went: scores against the number of groups, and the objective against time."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from miscela.arrays import Floats
from miscela.fitting.enumeration.table import FitRow
from miscela.report import fit_table
from miscela.report.candidates import CRITERIA, cost_of
from miscela.report.drawing import style
from miscela.report.drawing.style import FAINT, INK, Entry, colour_of, marker_of
from miscela.report.findings import CandidateRow, Choice, count_of, shape_of

_MOST_NAMED = 4
_MOST_MARKED = 40
_LEVEL = 1e-4


def selection(ax: Axes, choice: Choice) -> None:
    """A line for each covariance structure, the leading few named; or k-means's distortion."""
    chosen, candidates, criterion, *_ = choice
    criterion = "inertia" if "inertia" in chosen else criterion
    lines: dict[str | None, list[CandidateRow]] = {}
    for candidate in sorted(candidates, key=count_of):
        lines.setdefault(shape_of(candidate), []).append(candidate)

    def cost(candidate: CandidateRow) -> float:
        is_shown = choice.status(candidate).is_credible or candidate == chosen
        return cost_of(candidate, criterion) if is_shown else math.inf

    entries: list[Entry] = []
    ranked = sorted(lines.items(), key=lambda line: min(map(cost, line[1])))
    for rank, (name, line) in enumerate(ranked):
        counts = list(map(count_of, line))
        scores = [each[criterion] if cost(each) < math.inf else math.nan for each in line]
        if rank >= _MOST_NAMED:
            (curve,) = ax.plot(counts, scores, color=FAINT, lw=0.9, marker=".", ms=3, zorder=1)
            entries += [(curve, "Others")] * (rank == _MOST_NAMED)
            continue
        (curve,) = ax.plot(counts, scores, color=colour_of(rank), marker=marker_of(rank), ms=4)
        entries += [(curve, name)] if name else []
    (ring,) = ax.plot(count_of(chosen), chosen[criterion], "o", color=INK, mfc="none", ms=12)
    if criterion == "inertia":
        label = "Sum of squared distances"
    else:
        label = (
            f"{CRITERIA[criterion]} ({'higher' if criterion == 'heldout' else 'lower'} is better)"
        )
        leaders = (each for _, line in ranked[:_MOST_NAMED] for each in line)
        _zoom_on_leaders(ax, [c for c in leaders if choice.status(c).is_credible], criterion)
    _frame(ax, label, [*map(count_of, candidates)])
    style.legend_above(ax, [*entries, (ring, "Chosen")])


def _zoom_on_leaders(ax: Axes, leaders: Sequence[CandidateRow], criterion: str) -> None:
    """Hopeless structures score so badly that they would flatten the contest."""
    scores = [each[criterion] for each in leaders if cost_of(each, criterion) < math.inf]
    if not scores:
        return
    low, high = min(scores), max(scores)
    span = max(high - low, _LEVEL * abs(high)) or 1.0
    ax.set_ylim(low - 0.08 * span, low + 1.04 * span)
    for curve in ax.get_lines():
        heights = np.asarray(curve.get_ydata(), np.float64)
        if curve.get_color() == FAINT:
            curve.set_ydata(np.where(heights > high, np.nan, heights))


def elbow(ax: Axes, rows: Sequence[FitRow], chosen: int) -> None:
    """A line for each criterion of the fit table, with a gap for a fit that was ruled out."""
    counts, entries = [row.n_components for row in rows], list[Entry]()
    for at, (name, title) in enumerate(fit_table.CRITERIA.items()):
        scores = [
            getattr(row, name) if row.status.is_credible or row.n_components == chosen else math.nan
            for row in rows
        ]
        (curve,) = ax.plot(counts, scores, color=colour_of(at), marker=marker_of(at), ms=4, lw=1.3)
        entries.append((curve, title))
    mark = ax.axvline(chosen, ymax=0.88, color=FAINT, lw=6, zorder=0, solid_capstyle="butt")
    _frame(ax, "Criterion (lower is better)", counts)
    style.legend_above(ax, [*entries, (mark, "Chosen")])


def trace(ax: Axes, objectives: Floats, label: str, first: int = 0) -> None:
    iterations = first + np.arange(len(objectives))
    marker = "o" if len(objectives) <= _MOST_MARKED else ""
    ax.plot(iterations, objectives, color=colour_of(0), marker=marker, ms=4)
    _label(ax, "Iteration", label)
    if is_level(objectives):
        ax.set_ylim(*(objectives[-1] + side * _LEVEL * abs(objectives[-1]) for side in (-1, 1)))


def is_level(objectives: Floats) -> bool:
    """A run from a good start gains next to nothing, which should not be blown up into a climb."""
    return bool(len(objectives) and np.ptp(objectives) < _LEVEL * abs(objectives[-1]))


def _frame(ax: Axes, label: str, counts: Sequence[int]) -> None:
    _label(ax, "Number of groups", label)
    ax.set_xlim(min(counts) - 0.4, max(counts) + 0.4)


def _label(ax: Axes, x: str, y: str) -> None:
    style.label_axes(ax, x, y)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
