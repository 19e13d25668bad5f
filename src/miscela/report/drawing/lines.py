"""Each group's regression, or its share, along one predictor."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import PercentFormatter
from numpy.polynomial.legendre import legvander

from miscela.arrays import Array, Floats, Integers
from miscela.fitting.inference.design import critical_value
from miscela.models.conditional import ConditionalModel, Observations
from miscela.objectives.conditional.links import LINKS
from miscela.objectives.conditional.panel import log_shares
from miscela.report.drawing import style
from miscela.report.drawing.style import LITERAL, colour_of
from miscela.report.findings import Effects
from miscela.words import short

_POINTS = 200
_DEGREE, _UNEXPLAINED = 5, 0.01
_MOST_TRAJECTORIES, _MOST_TICKS = 300, 6
_JITTER = 0.03


def leading(model: ConditionalModel, rows: Observations, names: Sequence[str]) -> str:
    """The first of these predictors that is a scale, with more than a few values."""
    predictors = model._predictors

    def richness(name: str) -> tuple[bool, int]:
        n_values = len(np.unique(predictors.values(rows, name)))
        return not predictors.categories(name), min(n_values, 5)

    return max(names, key=richness)


def regressions(
    ax: Axes,
    model: ConditionalModel,
    rows: Observations,
    response: int,
    along: str,
    effects: Effects | None,
) -> None:
    """Lines over the rows, or over each subject's trajectory. An analysis gives them bands."""
    predictors, groups = model._predictors, model._assess(rows).groups
    x, y = predictors.values(rows, along), rows.responses[:, response]
    label, levels = short(model.columns[response]), model._schema.categories[response]
    if levels:
        label = f"Chance that {label} is {short(levels[1], 20)}"
        y = y + np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(y))
    elif model._families[response].domain.is_discrete:
        ax.yaxis.set_major_locator(style.whole_ticks(_MOST_TICKS))
    places, is_coded = np.column_stack((x, y)), levels or predictors.categories(along)
    is_traced = not is_coded and _trajectories(ax, rows.units.of_rows, places, groups)
    size, alpha = (5, 0.35) if is_traced or len(x) > 1_000 else (12, 0.5)
    style.points(ax, places, groups, s=size, alpha=alpha, rasterized=True)
    ax.set_ylim(auto=False)  # a line may leave the rows far behind
    grid, design = _path(model, rows, along, predictors.row_design(rows))
    _curves(ax, model, along, grid, model._means_at(design)[:, :, response], label)
    if effects and not predictors.categories(along):
        _bands(ax, effects, response, grid, design)


def _bands(ax: Axes, effects: Effects, response: int, grid: Floats, design: Floats) -> None:
    """Pointwise 95% intervals of each group's mean."""
    model, (coefficients, covariance) = effects.model, effects.coefficients
    name, link = model.columns[response], LINKS[model._families[response].name]
    for group in range(model.n_components):
        own = np.flatnonzero([(x.group, x.response) == (group, name) for x in coefficients])
        if np.isfinite(block := covariance[np.ix_(own, own)]).all():
            middle = design @ [coefficients[at].estimate for at in own]
            reach = critical_value(np.inf) * np.sqrt(np.vecdot(design @ block, design).clip(0))
            ends = link.mean(middle - reach), link.mean(middle + reach)
            ax.fill_between(grid, *ends, color=colour_of(group), alpha=0.25, lw=0, zorder=2.5)


def shares(ax: Axes, model: ConditionalModel, rows: Observations, along: str) -> None:
    logits = model._conditions.logits
    assert logits is not None
    design = model._predictors.unit_design(rows)[rows.units.of_rows]
    grid, design = _path(model, rows, along, design)
    ax.set(ylim=(0, 1), yticks=np.linspace(0, 1, 5))
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    _curves(ax, model, along, grid, np.exp(log_shares(logits, design)), "Share")


def _path(
    model: ConditionalModel, rows: Observations, along: str, design: Floats
) -> tuple[Floats, Floats]:
    """Values of x, and the design at them. Terms such as x² follow x; the rest stay at means."""
    is_whole, is_coded = ~np.isnan(design).any(1), model._predictors.categories(along)
    x, design = model._predictors.values(rows, along)[is_whole], design[is_whole]
    values, means = np.unique(x), np.average(design, 0, rows.weights[is_whole])
    ends = values[0], values[-1]
    grid = values if is_coded else np.linspace(*ends, _POINTS)

    def expanded(at: Floats) -> Array:
        if is_coded:
            return np.equal.outer(at, values)
        return legvander(np.interp(at, ends, [-1, 1]), min(_DEGREE, len(values) - 1))

    fitted = np.linalg.lstsq(expanded(x), design - means)[0]
    follows = (design - expanded(x) @ fitted).var(0) < _UNEXPLAINED * design.var(0)
    return grid, means + expanded(grid) @ (fitted * follows)


def _trajectories(ax: Axes, units: Integers, places: Floats, groups: Integers) -> bool:
    """Whether there were any to draw."""
    order = np.lexsort((places[:, 0], units))
    order = order[~np.isnan(places[order]).any(1)]
    paths = np.split(order, np.flatnonzero(np.diff(units[order])) + 1)
    paths = [path for path in paths if len(path) > 1][:_MOST_TRAJECTORIES]
    lines, colours = [places[x] for x in paths], [colour_of(groups[x[0]]) for x in paths]
    ax.add_collection(LineCollection(lines, colors=colours, linewidths=0.6, alpha=0.3))
    return bool(paths)


def _curves(
    ax: Axes, model: ConditionalModel, along: str, grid: Floats, heights: Floats, label: str
) -> None:
    levels = model._predictors.categories(along)
    for group, own in enumerate(heights.T):
        if levels:
            ax.plot(grid, own, ":", lw=1.2, ms=8, mec="white", zorder=3, **style.look_of(group))
        else:
            ax.plot(grid, own, color=colour_of(group), lw=2.4, zorder=3)
    if levels:
        ax.set_xticks(grid, [short(levels[int(code)], 12) for code in grid], **LITERAL)
        ax.set_xlim(grid[0] - 0.4, grid[-1] + 0.4)
    else:
        ax.xaxis.set_major_locator(style.whole_ticks(_MOST_TICKS))
    style.label_axes(ax, short(along), label)
    style.legend_above(ax, style.group_keys(model, marker="s"))
