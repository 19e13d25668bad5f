"""One column: its rows as bars, and the model over them."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from miscela import censoring
from miscela.arrays import Floats
from miscela.domains import POSITIVE
from miscela.kernels.mixing import Block
from miscela.models.density import Density
from miscela.report.drawing import style
from miscela.report.drawing.bins import aligned_edges, suggested_width
from miscela.report.drawing.scene import Scene
from miscela.report.drawing.style import FAINT, INK, LITERAL, Entry, colour_of
from miscela.report.traits import Trait, cutoffs_within, largest
from miscela.words import short

_CURVE_POINTS = 300
_MOST_CATEGORIES, _MOST_CUTOFFS, _MOST_SINGLE_COUNTS = 12, 6, 50
_WIDE_RATIO = 30  # of the greatest value to the least, for a logarithmic axis
_LOG_BINS = 8, 24


def histogram(ax: Axes, scene: Scene, position: int, with_legend: bool = True) -> None:
    if scene.domains[position].is_coded:
        _category_bars(ax, scene, position, with_legend)
        return
    trait = next(trait for trait in scene.traits if trait.position == position)
    values, edges = scene.rows[:, position], edges_for(scene, trait)
    style.label_axes(ax, trait.label(), "Rows")
    ax.yaxis.set_major_locator(style.whole_ticks())
    if is_logged := _suits_log_axis(scene, trait):
        edges = _log_axis(ax, values[~np.isnan(values)])
    if trait.is_count:
        ax.xaxis.set_major_locator(style.whole_ticks())
    entries = style.group_entries(scene.model.weights, scene.names)
    if not (density := scene.model._density):
        for group, below, above in _stacked(scene, values, edges):
            ax.stairs(above, edges, baseline=below, fill=True, color=colour_of(group), alpha=0.8)
    else:
        counts = bars(ax, scene, position, edges)
        entries += _curves(ax, scene, density, trait, edges, is_logged)
        # A group that has collapsed on a value would otherwise flatten the bars.
        ax.set_ylim(0, min(ax.get_ylim()[1], 1.5 * counts.max() or 1))
    ax.set_xlim(edges[0], edges[-1])
    entries += _cutoffs(ax, scene, trait, edges)
    entries += style.left_out(int(np.sum((values < edges[0]) | (values > edges[-1]))))
    n_censored = int(censoring.is_censored(scene.sample.rows[:, position]).sum())
    entries += style.left_out(n_censored, "shown at the limit", "censored row")
    top = ax.get_ylim()[1]
    style.legend_above(ax, entries * with_legend)
    _keep_below(ax, top)


def edges_for(scene: Scene, trait: Trait) -> Floats:
    values = scene.rows[:, trait.position]
    low, high = scene.extent(values, trait.values)
    n_rows = scene.total_weight if scene.sample.weights is not None else len(values)
    width = suggested_width(trait.spreads, scene.model.weights, n_rows)
    if trait.is_count and high - low <= _MOST_SINGLE_COUNTS:
        width = 0.0
    edges = aligned_edges(np.append(values[(values > low) & (values < high)], [low, high]), width)
    # A bar that is half outside the domain would seem to fall short of the curve.
    overhang = trait.family.domain.lowest - 0.5 * trait.is_count - edges[0]
    return edges + overhang if overhang > 0 else edges


def _suits_log_axis(scene: Scene, trait: Trait) -> bool:
    """Panels of several columns share their axes, and so keep them linear."""
    values = scene.rows[~np.isnan(scene.rows)]
    is_alone = trait.family.domain is POSITIVE and len(scene.model.columns) == 1
    return bool(is_alone and len(values) and values.max() > _WIDE_RATIO * values.min())


def _log_axis(ax: Axes, values: Floats) -> Floats:
    """Set it up, and give the edges of bars that are equally wide on it."""
    low, high = values.min(), values.max()
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 1e3 * low else (1,)))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    # Bars narrower than the rounding of the small values would show a comb of false peaks.
    rounding = np.log1p(np.diff(np.unique(values)).min() / np.quantile(values, 0.1))
    return np.geomspace(low, high, int(np.clip(np.log(high / low) / rounding, *_LOG_BINS)) + 1)


def bars(ax: Axes, scene: Scene, position: int, edges: Floats, colour: str = FAINT) -> Floats:
    counts = _count(scene.rows[:, position], scene.weights, edges)
    ax.bar(edges[:-1], counts, np.diff(edges), align="edge", color=colour, ec="white", lw=0.5)
    return counts


def _count(values: Floats, weights: Floats, edges: Floats) -> Floats:
    is_seen = ~np.isnan(values)
    return np.histogram(values[is_seen], edges, weights=weights[is_seen])[0]


def _stacked(scene: Scene, values: Floats, edges: Floats) -> Iterator[tuple[int, Floats, Floats]]:
    below, groups = np.zeros(len(edges) - 1), style.looks_of(scene.groups)
    for group in np.unique(groups).tolist():
        above = below + _count(values, scene.weights * (groups == group), edges)
        yield group, below, above
        below = above


def _curves(
    ax: Axes, scene: Scene, density: Density, trait: Trait, edges: Floats, is_logged: bool
) -> list[Entry]:
    """How many rows the model expects in a bar at each point, from each group and from all."""
    spaced = np.geomspace if is_logged else np.linspace
    points = np.union1d(spaced(edges[0], edges[-1], _CURVE_POINTS), trait.values)
    if is_count := trait.is_count:
        points = np.unique(np.maximum(points.round(), 0))
    points = points[(points >= edges[0]) & (points <= edges[-1])]
    if (domain := trait.family.domain).rule:
        points = points[~domain.outside(points)]
    line = density.outline(np.array([trait.position]))
    densities = np.exp(line.log_joint(Block(points[:, None])))
    n_seen = scene.weights[~np.isnan(scene.rows[:, trait.position])].sum()
    width = points * np.log(edges[1] / edges[0]) if is_logged else edges[1] - edges[0]
    scale = n_seen * np.maximum(width, is_count)
    is_dotted = is_count and len(points) <= _MOST_SINGLE_COUNTS
    for group, curve in enumerate(scale * densities.T):
        ax.plot(points, curve, color=colour_of(group), lw=1.8, marker="." * is_dotted)
    if len(density.weights) == 1:
        return []
    whole = densities.sum(1) + np.exp(line.mixing.log_noise)
    (curve,) = ax.plot(points, scale * whole, color=INK, lw=0.9)
    return [(curve, "All groups")]


def _cutoffs(ax: Axes, scene: Scene, trait: Trait, edges: Floats) -> list[Entry]:
    cutoffs = cutoffs_within(scene.model, np.clip(scene.rows[:, 0], edges[0], edges[-1]))
    show = trait.cutoff_format
    top = ax.get_ylim()[1] * (1.1 if cutoffs else 1)
    ax.set_ylim(0, top)
    for cutoff in cutoffs:
        ax.plot([cutoff] * 2, [0, 0.93 * top], color=INK, lw=1, ls="--", gid="cutoff")
        if len(cutoffs) <= _MOST_CUTOFFS:
            ax.text(cutoff, 0.935 * top, show(cutoff), ha="center", size=9)
    return [(Line2D([], [], color=INK, lw=1, ls="--"), "Cut-off")] * bool(cutoffs)


def _keep_below(ax: Axes, top: float) -> None:
    """Cut off the curves that would run through the legend."""
    for curve in ax.get_lines():
        heights = np.asarray(curve.get_ydata())
        curve.set_ydata(np.where(heights > top, np.nan, heights))


def _category_bars(ax: Axes, scene: Scene, position: int, with_legend: bool) -> None:
    categories, codes = scene.model._schema.categories[position] or (), scene.rows[:, position]
    edges = np.arange(-0.5, len(categories), dtype=np.float64)
    totals = _count(codes, scene.weights, edges)
    shown = largest(totals, _MOST_CATEGORIES)
    places = -np.arange(len(shown))
    for group, below, above in _stacked(scene, codes, edges):
        ax.barh(places, (above - below)[shown], left=below[shown], color=colour_of(group))
    ax.set_yticks(places, [short(categories[at], 20) for at in shown], **LITERAL)
    style.label_axes(ax, "Rows", short(scene.model.columns[position]))
    others = style.left_out(len(categories) - len(shown), "not shown", "rarer value")
    style.legend_above(
        ax, [*style.group_entries(scene.model.weights, scene.names), *others] * with_legend
    )
