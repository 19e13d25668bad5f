"""The profile plot of a paper: a line for each group across the columns, with its intervals."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from miscela.arrays import Floats
from miscela.models.model import Grouping
from miscela.report.drawing import style
from miscela.report.drawing.style import FAINT, LITERAL, MOST_IN_LEGEND, colour_of, look_of
from miscela.report.findings import Intervals
from miscela.report.traits import Trait, largest, most_telling, traits_of
from miscela.words import short

_MOST_POINTS = 30
_SAME_SCALE = 3.0  # overall standard deviations, within which columns share an axis
_DODGE = 0.07  # between the groups' points, so that no interval hides another
_LETTERS = 56  # that fit side by side under a figure of the usual width


def width_of(model: Grouping) -> float:
    """In inches, for a figure that holds only this."""
    return float(np.clip(1.5 + 0.28 * len(_traits(model)), 5.5, 9))


def profile_lines(ax: Axes, model: Grouping, intervals: Intervals | None) -> None:
    shares, traits = model.weights, _traits(model)
    groups = largest(shares, MOST_IN_LEGEND)
    centres, scales, label = _axis(traits)
    values = (np.array([trait.values for trait in traits]).T - centres) / scales
    breaks = _breaks(traits)
    for at, group in enumerate(groups):
        x = np.arange(len(traits)) + _DODGE * (at - (len(groups) - 1) / 2)
        line = np.insert([x, values[group]], breaks, np.nan, axis=1)
        ax.plot(*line, lw=1.3, ms=4.5, label=style.key_of(model, group), **look_of(group))
        if intervals:
            bounds = (_bounds(intervals, traits, group) - centres) / scales
            ax.vlines(x, *bounds, color=colour_of(group), lw=1, alpha=0.8)
    for at in breaks:
        ax.axvline(at - 0.5, ymax=0.88, color=FAINT, lw=0.8, zorder=0)
    if label == "Probability":
        ax.set(ylim=(-0.03, 1.03), yticks=np.linspace(0, 1, 6))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    elif centres.any():
        ax.axhline(0, color=FAINT, lw=0.8, zorder=0)
    ax.set_xlim(-0.5, len(traits) - 0.5)
    _name_columns(ax, traits, label)
    style.left_out(ax, len(shares) - len(groups), "not shown", "smaller group")
    style.legend_above(ax)


def _traits(model: Grouping) -> list[Trait]:
    return most_telling(traits_of(model, as_scores=True), _MOST_POINTS)


def _axis(traits: Sequence[Trait]) -> tuple[Floats, Floats, str]:
    """What to take from each trait and divide it by, so that all fit one axis, and its label."""
    means, spreads = np.transpose([trait.overall for trait in traits])
    as_they_are = np.zeros_like(means), np.ones_like(means)
    is_chance = [trait.category is not None for trait in traits]
    if all(is_chance):
        return *as_they_are, "Probability"
    if not any(is_chance) and max(spreads.max(), np.ptp(means)) <= _SAME_SCALE * spreads.min():
        is_ranked = all(trait.is_score for trait in traits)
        return *as_they_are, "Mean score" if is_ranked else "Mean"
    return means, np.where(spreads > 0, spreads, 1), "Standard deviations from the overall mean"


def _breaks(traits: Sequence[Trait]) -> list[int]:
    """The points before which the lines break, to set a column's several categories apart."""
    positions = [trait.position for trait in traits]
    keys = [at if positions.count(at) > 1 else None for at in positions]
    return [at for at in range(1, len(keys)) if keys[at] != keys[at - 1]]


def _bounds(intervals: Intervals, traits: Sequence[Trait], group: int) -> Floats:
    """(2, traits)."""
    known = {
        (each.column, each.category): (each.low, each.high)
        for each in intervals.estimates
        if each.group == group and each.quantity != "spread"
    }
    return np.transpose([known[trait.column, trait.category] for trait in traits])


def _name_columns(ax: Axes, traits: Sequence[Trait], label: str) -> None:
    """A category that all the points share is named once, on the other axis."""
    categories = {trait.category for trait in traits}
    labels = [trait.label(34) for trait in traits]
    if len(categories) == 1 and (category := categories.pop()) is not None:
        label, labels = f"{label} of {short(category, 30)}", [short(x.column, 30) for x in traits]
    ax.set_xticks(range(len(traits)), labels, size=9, **LITERAL)
    if max(map(len, labels)) * len(labels) > _LETTERS:
        for text in ax.get_xticklabels():
            text.set(rotation=40, ha="right", rotation_mode="anchor")
    style.label_axes(ax, "", textwrap.fill(label, 28))
