"""Two columns: rows as points, and groups as ellipses or regions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from miscela.arrays import Array, Floats
from miscela.models.density import Density
from miscela.report.drawing import planes, style
from miscela.report.drawing.histogram import histogram
from miscela.report.drawing.planes import Plane
from miscela.report.drawing.scene import Scene
from miscela.report.drawing.style import INK, Entry, colour_of, marker_of
from miscela.words import NOISE, percent

COVERAGE = 0.9
_MOST_POINTS, _MOST_RINGS, _MOST_VECTOR_POINTS, _MOST_NUMBERS = 5000, 100, 500, 60
_MARGIN = 0.06
_PIXELS, _OUTLINE_POINTS = 500, 101


def scatter(ax: Axes, scene: Scene, plane: Plane) -> None:
    style.legend_above(ax, _draw(ax, scene, plane))


def dots(ax: Axes, scene: Scene, plane: Plane) -> None:
    """The rows alone, with nothing of the model to lead the eye."""
    shown, _ = _frame(ax, scene, plane)
    ax.scatter(*plane.points[shown].T, color=INK, alpha=0.5, linewidths=0, **_look(shown, 0.5))


def regions(ax: Axes, scene: Scene, first: int, second: int) -> None:
    """Shade each point of the plane by the group of a row that had only these two values."""
    entries = _draw(ax, scene, planes.of_columns(scene, first, second))
    x, y = (np.linspace(*limits, _PIXELS) for limits in (ax.get_xlim(), ax.get_ylim()))
    x, y = (
        np.maximum(along.round(), 0) if scene.domains[at].is_discrete else along
        for along, at in ((x, first), (y, second))
    )
    model = scene.model._marginal((first, second))
    grid = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    groups = model.predict(model._coded(grid)).reshape(_PIXELS, _PIXELS)
    palette = [*map(colour_of, range(len(model.weights))), colour_of(NOISE)]
    image = to_rgba_array(palette, alpha=0.14)[groups]
    # Neighbours can share a colour when there are many groups.
    image[1:, 1:][(groups[1:, 1:] != groups[:-1, 1:]) | (groups[1:, 1:] != groups[1:, :-1])] = 0.4
    extent = (*ax.get_xlim(), *ax.get_ylim())
    ax.imshow(image, origin="lower", extent=extent, aspect="auto", zorder=0)
    style.legend_above(ax, entries)


def pairs(axes: Any, scene: Scene, positions: Sequence[int]) -> None:
    """Histograms on the diagonal of a square of axes, points below it, and a legend above it."""
    entries = style.group_entries(scene.model.weights, scene.names, with_shapes=True)
    for (row, column), ax in np.ndenumerate(axes):
        if column > row:
            ax.set_axis_off()
            continue
        if column == row:
            histogram(ax, scene, positions[row], with_legend=False)
            ax.set(yticks=[], ylabel="")
            ax.spines["left"].set_visible(False)
        else:
            plane = planes.of_columns(scene, positions[column], positions[row])
            drawn = _draw(ax, scene, plane, is_small=True)
            entries = max(entries, drawn, key=len)
            axes[column, column].set_xlim(ax.get_xlim())
        ax.tick_params(labelsize=8, labelbottom=row == len(positions) - 1, labelleft=column == 0)
        ax.locator_params(nbins=4, axis="x")
        style.narrow_labels(ax)
        ax.xaxis.label.set_visible(row == len(positions) - 1)
        ax.yaxis.label.set_visible(column == 0)
    if entries:
        style.legend(axes[0, -1], entries, loc="upper right")


def _draw(ax: Axes, scene: Scene, plane: Plane, is_small: bool = False) -> list[Entry]:
    """Everything but the legend, whose entries are returned."""
    shown, n_beyond = _frame(ax, scene, plane)
    entries = style.group_entries(scene.model.weights, scene.names, with_shapes=True)
    entries += _points(ax, scene, plane.points, shown, is_small)
    if density := scene.model._density:
        entries += _ellipses(ax, density, plane, is_small)
    if 1 < len(plane.centres) <= _MOST_NUMBERS and not is_small:
        for group, (x, y) in enumerate(plane.centres):
            tag = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": colour_of(group)}
            ax.annotate(str(group), (x, y), ha="center", va="center", size=8, bbox=tag)
    has_gap = np.isnan(plane.points).any(1) & ~np.isnan(scene.rows).all(1)
    return entries + style.left_out(n_beyond) + style.left_out(has_gap.sum(), "hidden by gaps")


def _frame(ax: Axes, scene: Scene, plane: Plane) -> tuple[Array, int]:
    """Set the labels and limits. Returns the rows to draw, and how many lie beyond the limits."""
    style.label_axes(ax, *plane.labels)
    low, high = np.transpose([*map(scene.extent, plane.points.T, plane.centres.T)])
    margin = _MARGIN * np.where(high > low, high - low, abs(high) + 1)
    ax.set_xlim(low[0] - margin[0], high[0] + margin[0])
    ax.set_ylim(low[1] - margin[1], high[1] + margin[1])
    shown = np.flatnonzero(((plane.points >= low) & (plane.points <= high)).all(1))
    n_beyond = int(np.sum(~np.isnan(plane.points).any(1))) - len(shown)
    if len(shown) > _MOST_POINTS:
        shown = np.random.default_rng(0).choice(shown, _MOST_POINTS, replace=False)
    return shown, n_beyond


def _look(shown: Array, scale: float) -> dict[str, Any]:
    area = np.clip(350 / math.sqrt(len(shown) + 1), 4, 26)
    return {"s": scale * area, "rasterized": scale < 1 or len(shown) > _MOST_VECTOR_POINTS}


def _points(ax: Axes, scene: Scene, points: Floats, shown: Array, is_small: bool) -> list[Entry]:
    look, groups = _look(shown, 0.35 if is_small else 1), style.looks_of(scene.groups[shown])
    for group in np.unique(groups).tolist():
        x, y = points[shown[groups == group]].T
        colour, marker = colour_of(group), marker_of(group)
        ax.scatter(x, y, color=colour, marker=marker, alpha=0.7, linewidths=0, **look)
    entries: list[Entry] = []
    if NOISE in groups:
        entries.append((style.symbol(marker_of(NOISE), colour_of(NOISE), mew=0), "Noise"))
    if len(uncertain := shown[scene.is_uncertain[shown]]):
        # Many rings would bury the points, so they fade as they crowd.
        alpha = max(min(_MOST_RINGS / len(uncertain), 0.9), 0.15)
        look |= {"s": 3 * look["s"], "linewidths": 0.4 if is_small else 0.7, "alpha": alpha}
        ax.scatter(*points[uncertain].T, facecolors="none", edgecolors=INK, gid="uncertain", **look)
        entries.append((style.symbol("o", INK, mfc="none", ms=7, mew=0.7), "Uncertain"))
    return entries


def _ellipses(ax: Axes, density: Density, plane: Plane, is_small: bool) -> list[Entry]:
    """In two dimensions, P(D² > r²) is exp(-r²/2), or (1 + r²/ν)^(-ν/2) for Student's t."""
    if not all(density.families[at].has_covariance for at in plane.positions or ()):
        return []
    squares = np.full(len(density.weights), -2 * math.log1p(-COVERAGE))
    if (dofs := density.attribute("dofs")) is not None:
        squares = dofs * np.expm1(squares / dofs)
    # As a Lissajous figure, which stays exact when the columns' units differ by any factor.
    angles = np.linspace(0, 2 * np.pi, _OUTLINE_POINTS)
    for group, ((x, y), covariance) in enumerate(
        zip(plane.centres, plane.covariances, strict=True)
    ):
        spreads = np.sqrt(covariance.diagonal())
        lag = np.arccos(np.clip(covariance[0, 1] / spreads.prod(), -1, 1))
        width, height = np.sqrt(squares[group]) * spreads
        outline = x + width * np.cos(angles), y + height * np.cos(angles - lag)
        ax.plot(*outline, color=colour_of(group), lw=0.9 if is_small else 1.4, gid="ellipse")
    return [(Line2D([], [], color=style.MUTED, lw=1.4), f"{percent(COVERAGE)} of a group")]
