"""How the groups split from one level to the next, as bands that flow between stacked bars."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from miscela.arrays import Integers
from miscela.report.drawing.style import FAINT, INK, colour_of
from miscela.words import counted

_BAR, _GAPS = 0.07, 0.12  # half a bar's width, and the space between groups in all
_LEAST_NUMBERED = 0.035


def flows(ax: Axes, levels: Sequence[Integers], shown: int) -> None:
    """`levels` are the same rows' groups, coarsest first. Bands take the colours of one level."""
    colours, n = levels[shown], len(levels[shown])
    # Rows keep one order through all the levels, as far as they nest, so that few bands cross.
    ranks = np.lexsort(levels[::-1]).argsort()
    orders = [np.argsort(np.bincount(each, ranks) / np.bincount(each)).argsort() for each in levels]
    places = [order[each] for order, each in zip(orders, levels, strict=True)]
    gaps = [_GAPS / max(len(order) - 1, 1) for order in orders]
    blend = (1 - np.cos(np.linspace(0, np.pi, 30))) / 2
    for at in range(len(levels) - 1):
        paths, sizes = np.unique([places[at], places[at + 1], colours], axis=1, return_counts=True)
        shares, tops = sizes / n, np.empty((2, len(sizes)))
        for side in 0, 1:
            order = np.lexsort((paths[2], paths[1 - side], paths[side]))
            tops[side, order] = np.cumsum(shares[order]) - shares[order]
            tops[side] += paths[side] * gaps[at + side]
        x = np.linspace(at + _BAR, at + 1 - _BAR, len(blend))
        for (left, right), share, group in zip(tops.T, shares, paths[2], strict=True):
            top = left + (right - left) * blend
            ax.fill_between(x, top, top + share, color=colour_of(group), alpha=0.45, lw=0)
    for at, order in enumerate(orders):
        groups = order.argsort()
        shares = np.bincount(levels[at])[groups] / n
        tops = np.cumsum(shares) - shares + gaps[at] * np.arange(len(groups))
        fills = [colour_of(group) if at == shown else FAINT for group in groups]
        ax.bar(at, shares, 2 * _BAR, tops, color=fills)
        for group, top, share in zip(groups, tops, shares, strict=True):
            if share > _LEAST_NUMBERED:
                ink = "white" if at == shown else INK
                ax.text(
                    at, top + share / 2, str(group), ha="center", va="center", size=8, color=ink
                )
    ax.set_xticks(range(len(levels)), [counted(len(order), "group") for order in orders])
    ax.get_xticklabels()[shown].set_fontweight("bold")
    ax.set(yticks=[], ylim=(1 + _GAPS, 0))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
