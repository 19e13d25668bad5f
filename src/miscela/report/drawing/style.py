"""Colours, legends and labels that all the pictures share."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from miscela.arrays import Floats, Integers
from miscela.words import NOISE, counted, group_title, percent

INK, MUTED, FAINT = "#1f2933", "#7b8794", "#d5dae0"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For any text that holds a user's, so that $x$ is not read as mathematics."""
MOST_IN_LEGEND, LEGEND_SIZE = 10, 9

# Okabe and Ito's colours for colour-blind readers come first; shapes survive a printer.
_COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00"),
    *("#56b4e9", "#6a3d9a", "#8c564b", "#999933", "#882255"),
)
_MARKERS = "os^DvP<>ph"
_NARROW_LABEL = 21
_LETTER_WIDTH, _HANDLE_WIDTH, _LINE_HEIGHT = 0.55, 2.3, 1.5  # in sizes of the font

Entry = tuple[Artist, str]


def colour_of(group: int) -> str:
    return MUTED if group == NOISE else _COLOURS[group % len(_COLOURS)]


def marker_of(group: int) -> str:
    return "X" if group == NOISE else _MARKERS[group % len(_MARKERS)]


def looks_of(groups: Integers) -> Integers:
    """The first group that looks like each one. Those that look alike are drawn in one go."""
    return np.where(groups == NOISE, NOISE, groups % len(_COLOURS))


def symbol(marker: str, colour: str, **style: Any) -> Line2D:
    return Line2D([], [], marker=marker, color=colour, linestyle="none", **style)


def group_entries(
    shares: Floats, names: Sequence[str] = (), with_shapes: bool = False
) -> list[Entry]:
    """None if there is one group, or too many to list."""
    if not 1 < len(shares) <= MOST_IN_LEGEND:
        return []
    return [
        (
            symbol(marker_of(group) if with_shapes else "s", colour_of(group)),
            f"{group_title(group, names)}: {percent(share)}",
        )
        for group, share in enumerate(shares)
    ]


def label_axes(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x, **LITERAL)
    ax.set_ylabel(y, **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)


def whole_ticks(most: Any = "auto") -> MaxNLocator:
    return MaxNLocator(most, integer=True, steps=[1, 2, 5, 10])


def narrow_labels(ax: Axes) -> None:
    """For one of several small panels."""
    for label in (ax.xaxis.label, ax.yaxis.label):
        label.set(size=9, text=textwrap.fill(label.get_text(), _NARROW_LABEL))


def legend(ax: Axes, entries: Sequence[Entry], **placing: Any) -> None:
    box = ax.legend(*zip(*entries, strict=True), frameon=False, **placing)
    box.set_in_layout(False)
    for text in box.get_texts():
        text.set(**LITERAL)


def legend_above(ax: Axes, entries: Sequence[Entry]) -> None:
    """A legend within the axes, in room that is made for it above what is drawn."""
    if not entries:
        return

    width, height = (pixels * 72 / ax.figure.dpi for pixels in ax.bbox.size)
    n_columns = _columns_that_fit([len(label) for _, label in entries], width / LEGEND_SIZE)
    n_lines = math.ceil(len(entries) / n_columns)
    legend(
        ax,
        entries,
        loc="upper left",
        ncols=n_columns,
        fontsize=LEGEND_SIZE,
        borderaxespad=0,
        handlelength=1.2,
        handletextpad=0.4,
        columnspacing=1.0,
    )
    room = min((n_lines * _LINE_HEIGHT + 0.5) * LEGEND_SIZE / height, 0.6)
    low, high = ax.get_ylim()
    ax.set_ylim(low, low + (high - low) / (1 - room))


def _columns_that_fit(lengths: Sequence[int], width: float) -> int:
    """The fewest columns that give the fewest lines."""
    for n_lines in range(1, len(lengths)):
        columns = np.array_split(lengths, math.ceil(len(lengths) / n_lines))
        if sum(column.max() * _LETTER_WIDTH + _HANDLE_WIDTH for column in columns) <= width:
            return len(columns)
    return 1


def left_out(count: int, why: str = "off the scale", noun: str = "row") -> list[Entry]:
    """Owns up to what a picture does not show."""
    return [(symbol("none", INK), f"{counted(count, noun)} {why}")] if count else []
