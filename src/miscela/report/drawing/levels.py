"""How the groups split from one level to the next, as bands that flow between stacked bars."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from miscela.arrays import Floats, Integers
from miscela.report.drawing.style import FAINT, INK, colour_of
from miscela.words import counted

BAR, GAPS = 0.07, 0.12  # half a bar's width, and the space between groups in all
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
        starts = tops(shares, np.arange(len(groups)))
        bars = ax.bar(
            at, shares, 2 * BAR, starts, color=[*map(colour_of, groups)] if is_shown else FAINT
        )
        numbers = np.where(shares > _LEAST_NUMBERED, groups.astype(str), "")
        ax.bar_label(bars, numbers, label_type="center", size=8, color="white" if is_shown else INK)
    ax.set_xticks(range(len(levels)), [counted(len(order), "group") for order in orders])
    ax.get_xticklabels()[shown].set_fontweight("bold")
    ax.set(yticks=[], ylim=(1 + GAPS, 0))
    ax.tick_params(length=0)
    ax.set_frame_on(False)


def bands(
    ax: Axes, at: int, shares: Floats, lefts: Integers, rights: Integers, groups: Integers
) -> None:
    """From some places in the bar at `at` to some in the next, in the colours of these groups."""
    blend = (1 - np.cos(np.linspace(0, np.pi, 30))) / 2
    starts, ends = tops(shares, lefts), tops(shares, rights)
    x = np.linspace(at + BAR, at + 1 - BAR, len(blend))
    for start, end, share, group in zip(starts, ends, shares, groups, strict=True):
        top = start + (end - start) * blend
        ax.fill_between(x, top, top + share, color=colour_of(group), alpha=0.45, lw=0)


def tops(shares: Floats, places: Integers) -> Floats:
    """Where each piece begins, when they are stacked by their groups' places with gaps between."""
    order = np.argsort(places, kind="stable")
    ends: Floats = np.cumsum(shares[order])[order.argsort()]
    return ends - shares + GAPS * places / max(places.max(), 1)
