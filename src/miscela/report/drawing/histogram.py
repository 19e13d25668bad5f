"""One column: its rows as bars, and the model over them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from miscela import censoring
from miscela.arrays import Floats
from miscela.domains import POSITIVE
from miscela.kernels.mixing import Block
from miscela.models.density import Density
from miscela.report.drawing import style
from miscela.report.drawing.bins import aligned_edges
from miscela.report.drawing.scene import Scene
from miscela.report.drawing.style import FAINT, INK, LITERAL, colour_of
from miscela.report.traits import Trait, cutoffs_within, largest
from miscela.words import short

_CURVE_POINTS = 300
_MOST_CATEGORIES, _MOST_CUTOFFS, _MOST_SINGLE_COUNTS = 12, 6, 50
_WIDE_RATIO = 30  # of the greatest value to the least, for a logarithmic axis
_LOG_BINS = 8, 24


def histogram(ax: Axes, scene: Scene, position: int) -> None:
    panel(ax, scene, position)
    style.legend_above(ax, style.group_keys(scene.model, marker="s"))


def panel(ax: Axes, scene: Scene, position: int) -> None:
    """Everything but the legend."""
    if not (trait := scene.numeric.get(position)):
        _category_bars(ax, scene, position)
        return
    values, edges = scene.rows[:, position], edges_for(scene, trait)
    style.label_axes(ax, trait.label(), "Rows")
    ax.yaxis.set_major_locator(style.whole_ticks())
    seen = values[~np.isnan(values)]
    # Panels of several columns share their axes, and so keep them linear.
    density = scene.model._density
    is_skewed = trait.family.domain is POSITIVE or (density and density.forms[position].warp)
    is_alone = is_skewed and len(scene.model.columns) == 1
    if is_alone and len(seen) and seen.max() > _WIDE_RATIO * seen.min() > 0:
        edges = _log_axis(ax, seen)
    if trait.is_count:
        ax.xaxis.set_major_locator(style.whole_ticks())
    if density:
        _curves(ax, scene, density, trait, edges)
    else:
        for colour, counts, below in _stacked(scene, values, edges):
            ax.stairs(below + counts, edges, baseline=below, fill=True, color=colour, alpha=0.8)
    low, high = ax.set_xlim(edges[0], edges[-1])
    _cutoffs(ax, cutoffs_within(scene.model, values.clip(low, high)), trait)
    style.left_out(ax, int(np.sum((values < low) | (values > high))))
    n_censored = censoring.is_censored(scene.sample.rows[:, position]).sum()
    style.left_out(ax, n_censored, "shown at the limit", "censored row")


def edges_for(scene: Scene, trait: Trait) -> Floats:
    values = scene.rows[:, trait.position]
    low, high = scene.extent(values, trait.values)
    n_rows = scene.total_weight if scene.sample.weights is not None else len(values)
    # Scott's (1979) rule, with the spread within groups, so that they stay apart.
    width = 3 * trait.averaged(trait.spreads) / np.cbrt(max(n_rows, 1))
    if trait.is_count and high - low <= _MOST_SINGLE_COUNTS:
        width = 0.0
    edges = aligned_edges(np.append(values[(values > low) & (values < high)], [low, high]), width)
    # A bar that is half outside the domain would seem to fall short of the curve.
    overhang = trait.family.domain.lowest - 0.5 * trait.is_count - edges[0]
    return edges + max(overhang, 0)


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
    """Returns their heights."""
    counts, _ = np.histogram(scene.rows[:, position], edges, weights=scene.weights)
    ax.bar(edges[:-1], counts, np.diff(edges), align="edge", color=colour, ec="white", lw=0.5)
    return counts


def _stacked(scene: Scene, values: Floats, edges: Floats) -> Iterator[tuple[str, Floats, Floats]]:
    """For each colour, its rows in each bin, and those of the colours before it."""
    below = np.zeros(len(edges) - 1)
    for group, own in style.alike(scene.groups):
        counts, _ = np.histogram(values, edges, weights=scene.weights * own)
        yield colour_of(group), counts, below
        below = below + counts


def _curves(ax: Axes, scene: Scene, density: Density, trait: Trait, edges: Floats) -> None:
    """Bars, under the rows that the model expects in a bar, from each group and from all."""
    # A group that has collapsed on a value would otherwise flatten the bars.
    ceiling = 1.5 * bars(ax, scene, trait.position, edges).max() or 1
    low, high, is_logged = edges[0], edges[-1], ax.get_xscale() == "log"
    spaced = np.geomspace if is_logged else np.linspace
    points = np.union1d(spaced(low, high, _CURVE_POINTS), trait.values)
    if is_count := trait.is_count:
        points = np.unique(points.round().clip(0))
    points = points[(points >= low) & (points <= high)]
    if (domain := trait.family.domain).rule:
        points = points[~domain.outside(points)]
    values, sides = density.forms[trait.position].bounded(points)
    points = points[(sides == 0) & ~np.isnan(values)]  # At a limit or a heap there is no density.
    line = density.outline(np.array([trait.position]))
    densities = np.exp(line.log_joint(Block(points[:, None])))
    n_seen = scene.weights[~np.isnan(scene.rows[:, trait.position])].sum()
    width = points * np.log(edges[1] / low) if is_logged else edges[1] - low
    scale = n_seen * np.maximum(width, is_count)

    def draw(curve: Floats, **look: Any) -> None:
        ax.plot(points, np.ma.masked_greater(scale * curve, ceiling), **look)

    is_dotted = is_count and len(points) <= _MOST_SINGLE_COUNTS
    for group, curve in enumerate(densities.T):
        draw(curve, color=colour_of(group), lw=1.8, marker="." * is_dotted)
    if len(density.weights) > 1:
        whole = densities.sum(1) + np.exp(line.mixing.log_noise)
        draw(whole, color=INK, lw=0.9, label="All groups")


def _cutoffs(ax: Axes, cutoffs: list[float], trait: Trait) -> None:
    _, top = ax.set_ylim(bottom=0)
    if not cutoffs:
        return
    ax.set_ylim(top=1.1 * top)
    ax.vlines(cutoffs, 0, top, color=INK, lw=1, ls="--", label="Cut-off", gid="cutoff")
    if len(cutoffs) <= _MOST_CUTOFFS:
        for cutoff in cutoffs:
            ax.text(cutoff, top, trait.cutoff_format(cutoff), ha="center", va="bottom", size=9)


def _category_bars(ax: Axes, scene: Scene, position: int) -> None:
    categories, codes = scene.model._schema.categories[position] or (), scene.rows[:, position]
    edges = np.arange(-0.5, len(categories), dtype=np.float64)
    shown = largest(np.histogram(codes, edges, weights=scene.weights)[0], _MOST_CATEGORIES)
    places = -np.arange(len(shown))
    for colour, counts, below in _stacked(scene, codes, edges):
        ax.barh(places, counts[shown], left=below[shown], color=colour)
    ax.set_yticks(places, [short(categories[at], 20) for at in shown], **LITERAL)
    style.label_axes(ax, "Rows", short(scene.model.columns[position]))
    style.left_out(ax, len(categories) - len(shown), "not shown", "rarer value")
