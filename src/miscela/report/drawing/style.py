"""Colours, legends and labels that all the pictures share."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from miscela.arrays import Array, Floats, Integers
from miscela.models.model import Grouping
from miscela.words import NOISE, counted, group_title, percent

INK, MUTED, FAINT = "#1f2933", "#7b8794", "#d5dae0"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For any text that holds a user's, so that $x$ is not read as mathematics."""
MOST_IN_LEGEND = 10

# Okabe and Ito's colours for colour-blind readers come first; shapes survive a printer.
_COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00"),
    *("#56b4e9", "#6a3d9a", "#8c564b", "#999933", "#882255"),
)
_MARKERS = "os^DvP<>ph"
_NARROW_LABEL = 21


def colour_of(group: int) -> str:
    return MUTED if group == NOISE else _COLOURS[group % len(_COLOURS)]


def look_of(group: int) -> dict[str, Any]:
    """The colour and the marker, as keywords."""
    marker = "X" if group == NOISE else _MARKERS[group % len(_MARKERS)]
    return {"color": colour_of(group), "marker": marker}


def alike(groups: Integers) -> Iterator[tuple[int, Array]]:
    """Each group that has a look of its own, and which rows have that look, to draw in one go."""
    looks = np.where(groups == NOISE, NOISE, groups % len(_COLOURS))
    return ((group, looks == group) for group in np.unique(looks))


def points(ax: Axes, places: Floats, groups: Integers, **look: Any) -> None:
    for group, own in alike(groups):
        x, y = places[own].T
        ax.scatter(x, y, lw=0, **look_of(group), **look)


def key_of(model: Grouping, group: int) -> str:
    return f"{group_title(group, model._group_names)}: {percent(model.weights[group])}"


def group_keys(model: Grouping, **look: Any) -> list[Line2D]:
    """For a legend. None if there is one group, or too many to list."""
    k = len(model.weights)
    groups = range(k if 1 < k <= MOST_IN_LEGEND else 0)
    return [Line2D([], [], ls="", label=key_of(model, x), **look_of(x) | look) for x in groups]


def add_key(ax: Axes, label: str, ls: str = "", **look: Any) -> None:
    """An entry for the legend, apart from anything that is drawn."""
    ax.add_line(Line2D([], [], ls=ls, label=label, **look))


def left_out(ax: Axes, count: int, why: str = "off the scale", noun: str = "row") -> None:
    """Own up, in the legend, to what a picture does not show."""
    if count:
        add_key(ax, f"{counted(count, noun)} {why}")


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


def legend(ax: Axes, keys: Sequence[Any], **placing: Any) -> Legend:
    box = ax.legend(handles=keys, frameon=False, **placing)
    box.set_in_layout(False)
    for text in box.get_texts():
        text.set(**LITERAL)
    return box


def legend_above(ax: Axes, first: Sequence[Line2D] = ()) -> None:
    """These keys and then the labelled artists, in room that is made above what is drawn."""
    if not (keys := [*first, *ax.get_legend_handles_labels()[0]]):
        return
    for n_lines in range(1, len(keys) + 1):
        box = legend(
            ax,
            keys,
            loc="upper left",
            ncols=math.ceil(len(keys) / n_lines),
            fontsize=9,
            borderaxespad=0,
            handlelength=1.2,
            handletextpad=0.4,
            columnspacing=1.0,
        ).get_window_extent()
        if box.width <= ax.bbox.width:
            break
    room = min(box.height / ax.bbox.height, 0.6)
    low, high = ax.get_ylim()
    ax.set_ylim(low, low + (high - low) / (1 - room))
