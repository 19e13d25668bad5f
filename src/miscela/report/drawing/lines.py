"""Each group's regression, or its share, along one predictor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import PercentFormatter

from miscela.arrays import Floats, Integers
from miscela.models.conditional import ConditionalModel, Observations
from miscela.objectives.conditional.panel import log_shares
from miscela.report.drawing import style
from miscela.report.drawing.style import LITERAL, colour_of, marker_of
from miscela.words import short

_POINTS = 200
_DEGREE, _UNEXPLAINED = 5, 0.01
_MOST_TRAJECTORIES, _MOST_TICKS = 300, 6
_JITTER = 0.03


def leading(model: ConditionalModel, rows: Observations, names: Sequence[str]) -> str:
    """The first of these predictors that is a scale, with more than a few values."""

    def richness(name: str) -> tuple[bool, int]:
        values = model._predictors.values(rows, name)
        return not _is_coded(model, name), min(len(np.unique(values)), 5)

    return max(names, key=richness)


def regressions(
    ax: Axes, model: ConditionalModel, rows: Observations, response: int, along: str
) -> None:
    """Lines over the rows, or over each subject's trajectory."""
    predictors, groups = model._predictors, model._assess(rows).groups
    x, y = predictors.values(rows, along), rows.responses[:, response]
    grid, design = _path(x, predictors.row_design(rows), rows.weights, _is_coded(model, along))
    label, levels = short(model.columns[response]), model._schema.categories[response]
    if levels:
        label = f"Chance that {label} is {short(levels[1], 20)}"
        y = y + np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(y))
    is_traced = not levels and not _is_coded(model, along) and _trajectories(ax, rows, x, y, groups)
    size, alpha = (5, 0.35) if is_traced or len(x) > 1_000 else (12, 0.5)
    for group in np.unique(groups).tolist():
        own, marker, colour = groups == group, marker_of(group), colour_of(group)
        ax.scatter(
            x[own], y[own], size, [colour], marker=marker, alpha=alpha, lw=0, rasterized=True
        )
    limits = ax.get_ylim()
    _curves(ax, model, along, grid, model._means_at(design)[:, :, response])
    ax.set_ylim(limits)  # a line may leave the rows far behind
    if not levels and model._families[response].domain.is_discrete:
        ax.yaxis.set_major_locator(style.whole_ticks(_MOST_TICKS))
    style.label_axes(ax, short(along), label)
    style.legend_above(ax, style.group_entries(model.weights))


def shares(ax: Axes, model: ConditionalModel, rows: Observations, along: str) -> None:
    predictors, logits = model._predictors, model._conditions.logits
    assert logits is not None
    x = predictors.values(rows, along)
    design = predictors.unit_design(rows)[rows.units.of_rows]
    grid, design = _path(x, design, rows.weights, _is_coded(model, along))
    _curves(ax, model, along, grid, np.exp(log_shares(logits, design)))
    ax.set_ylim(0, 1)
    ax.set_yticks(np.linspace(0, 1, 5))
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    style.label_axes(ax, short(along), "Share")
    style.legend_above(ax, style.group_entries(model.weights))


def _is_coded(model: ConditionalModel, name: str) -> bool:
    return model._predictors.categories(name) is not None


def _path(x: Floats, design: Floats, weights: Floats, is_coded: bool) -> tuple[Floats, Floats]:
    """Values of x, and the design at them. Terms such as x² follow x; the rest stay at means."""
    is_whole = ~np.isnan(design).any(1)
    x, design, weights = x[is_whole], design[is_whole], weights[is_whole]
    values, means = np.unique(x), np.average(design, 0, weights)
    grid = values if is_coded else np.linspace(values[0], values[-1], _POINTS)

    def expanded(at: Floats) -> Floats:
        if is_coded:
            return np.asarray(at[:, None] == values, np.float64)
        scaled = 2 * (at - values[0]) / (float(np.ptp(values)) or 1.0) - 1
        return np.polynomial.legendre.legvander(scaled, min(_DEGREE, len(values) - 1))

    fitted = np.linalg.lstsq(expanded(x), design - means)[0]
    follows = (design - means - expanded(x) @ fitted).var(0) < _UNEXPLAINED * design.var(0)
    return grid, means + expanded(grid) @ (fitted * follows)


def _trajectories(ax: Axes, rows: Observations, x: Floats, y: Floats, groups: Integers) -> bool:
    """Whether there were any to draw."""
    units = rows.units.of_rows
    order = np.lexsort((x, units))
    order = order[~np.isnan(x + y)[order]]
    paths = np.split(order, np.flatnonzero(np.diff(units[order])) + 1)
    paths = [path for path in paths if len(path) > 1][:_MOST_TRAJECTORIES]
    lines = [np.column_stack((x[path], y[path])) for path in paths]
    colours = [colour_of(groups[path[0]]) for path in paths]
    ax.add_collection(LineCollection(lines, colors=colours, linewidths=0.6, alpha=0.3))
    return bool(paths)


def _curves(ax: Axes, model: ConditionalModel, along: str, grid: Floats, heights: Floats) -> None:
    levels = model._predictors.categories(along)
    for group, own in enumerate(heights.T):
        marks = {"marker": marker_of(group), "ms": 8, "mec": "white", "ls": ":"}
        look: dict[str, Any] = marks if levels else {}
        ax.plot(grid, own, color=colour_of(group), lw=1.2 if levels else 2.4, zorder=3, **look)
    if levels:
        ax.set_xticks(grid, [short(levels[int(code)], 12) for code in grid], **LITERAL)
        ax.set_xlim(grid[0] - 0.4, grid[-1] + 0.4)
    else:
        ax.xaxis.set_major_locator(style.whole_ticks(_MOST_TICKS))
