"""How the groups split from one level to the next, as bands that flow between stacked bars."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.container import BarContainer

from miscela.arrays import Floats, Integers
from miscela.report.drawing.style import FAINT, INK, colour_of
from miscela.words import counted

_BAR, _GAPS = 0.07, 0.12  # half a bar's width, and the space between groups in all
_LEAST_NUMBERED = 0.035


def flows(ax: Axes, levels: Sequence[Integers], shown: int) -> None:
    """`levels` are the same rows' groups, coarsest first. Bands take the colours of one level."""
    colours = levels[shown]
    # Rows keep one order through all the levels, as far as they nest, so that few bands cross.
    ranks = np.lexsort(levels[::-1]).argsort()
    orders = [np.argsort(np.bincount(x, ranks) / np.bincount(x).clip(1)) for x in levels]
    places = [order.argsort()[each] for order, each in zip(orders, levels, strict=True)]
    for at in range(len(levels) - 1):
        paths, sizes = np.unique([places[at], places[at + 1], colours], axis=1, return_counts=True)
        bands(ax, at, sizes / len(colours), *paths)
    for at, groups in enumerate(orders):
        shares, is_shown = np.bincount(places[at], None, len(groups)) / len(colours), at == shown
        bars = stack(ax, at, shares, [*map(colour_of, groups)] if is_shown else FAINT)
        numbers = np.where(shares > _LEAST_NUMBERED, groups.astype(str), "")
        ax.bar_label(bars, numbers, label_type="center", size=8, color="white" if is_shown else INK)
    frame(ax, [counted(len(order), "group") for order in orders])
    ax.get_xticklabels()[shown].set_fontweight("bold")


def frame(ax: Axes, labels: Sequence[str]) -> None:
    ax.set_xticks(range(len(labels)), labels)
    ax.set(yticks=[], ylim=(1 + _GAPS, 0), frame_on=False)
    ax.tick_params(length=0)


def stack(ax: Axes, at: int, shares: Floats, colours: Sequence[str]) -> BarContainer:
    return ax.bar(at, shares, 2 * _BAR, _tops(shares, np.arange(len(shares))), color=colours)


def bands(
    ax: Axes, at: int, shares: Floats, lefts: Integers, rights: Integers, groups: Integers
) -> None:
    """From some places in the bar at `at` to some in the next, in the colours of these groups."""
    blend = (1 - np.cos(np.linspace(0, np.pi, 30))) / 2
    starts, ends = _tops(shares, lefts), _tops(shares, rights)
    x = np.linspace(at + _BAR, at + 1 - _BAR, len(blend))
    for start, end, share, group in zip(starts, ends, shares, groups, strict=True):
        top = start + (end - start) * blend
        ax.fill_between(x, top, top + share, color=colour_of(group), alpha=0.45, lw=0)


def _tops(shares: Floats, places: Integers) -> Floats:
    """Where each piece begins, when they are stacked by their groups' places with gaps between."""
    order = np.argsort(places, kind="stable")
    ends: Floats = np.cumsum(shares[order])[order.argsort()]
    return ends - shares + _GAPS * places / max(places.max(), 1)
