"""Two columns: rows as points, and groups as ellipses or regions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from miscela.arrays import Array, Floats
from miscela.families.forms import PLAIN, Form
from miscela.models.density import Density
from miscela.report.drawing import planes, style
from miscela.report.drawing.histogram import panel
from miscela.report.drawing.planes import Plane
from miscela.report.drawing.scene import Scene
from miscela.report.drawing.style import INK, MUTED, colour_of
from miscela.words import NOISE, percent

COVERAGE = 0.9
_MOST_POINTS, _MOST_RINGS, _MOST_VECTOR_POINTS, _MOST_NUMBERS = 5000, 100, 500, 60
_PIXELS = 500
_ANGLES = np.linspace(0, math.tau, 101)[:, None]


def scatter(ax: Axes, scene: Scene, plane: Plane) -> None:
    _draw(ax, scene, plane)
    style.legend_above(ax, style.group_keys(scene.model))


def dots(ax: Axes, scene: Scene, plane: Plane) -> None:
    """The rows alone, with nothing of the model to lead the eye."""
    shown, _ = _frame(ax, scene, plane)
    ax.scatter(*plane.points[shown].T, color=INK, alpha=0.5, linewidths=0, **_look(shown, 0.5))


def regions(ax: Axes, scene: Scene, pair: Sequence[int]) -> None:
    """Shade each point of the plane by the group of a row that had only these two values."""
    _draw(ax, scene, planes.of_columns(scene, pair))
    x, y = ax.get_xlim(), ax.get_ylim()
    grid = np.dstack(np.meshgrid(np.linspace(*x, _PIXELS), np.linspace(*y, _PIXELS)))
    is_count = [scene.numeric[at].is_count for at in pair]
    rows = np.where(is_count, grid.round().clip(0), grid).reshape(-1, 2)
    model = scene.model._marginal(pair)
    groups = model.predict(model._coded(rows)).reshape(_PIXELS, _PIXELS)
    palette = [*map(colour_of, range(len(model.weights))), MUTED]
    image = to_rgba_array(palette, alpha=0.14)[groups]
    # Neighbours can share a colour when there are many groups.
    inner = groups[1:, 1:]
    image[1:, 1:][(inner != groups[:-1, 1:]) | (inner != groups[1:, :-1])] = 0.4
    ax.imshow(image, origin="lower", extent=(*x, *y), aspect="auto", zorder=0)
    style.legend_above(ax, style.group_keys(scene.model))


def pairs(axes: Any, scene: Scene, positions: Sequence[int]) -> None:
    """Histograms on the diagonal of a square of axes, points below it, and a legend above it."""
    keys: list[Any] = []
    for (row, column), ax in np.ndenumerate(axes):
        if column > row:
            ax.set_axis_off()
            continue
        if column == row:
            panel(ax, scene, positions[row])
            ax.set(yticks=[], ylabel="")
            ax.spines.left.set_visible(False)
        else:
            plane = planes.of_columns(scene, [positions[column], positions[row]])
            _draw(ax, scene, plane, is_small=True)
            keys = max(keys, ax.get_legend_handles_labels()[0], key=len)
            axes[column, column].set_xlim(ax.get_xlim())
        is_bottom, is_left = row == len(axes) - 1, column == 0
        ax.tick_params(labelsize=8, labelbottom=is_bottom, labelleft=is_left)
        ax.locator_params(nbins=4, axis="x")
        style.narrow_labels(ax)
        ax.xaxis.label.set_visible(is_bottom)
        ax.yaxis.label.set_visible(is_left)
    if keys := style.group_keys(scene.model) + keys:
        style.legend(axes[0, -1], keys, loc="upper right")


def _draw(ax: Axes, scene: Scene, plane: Plane, is_small: bool = False) -> None:
    """Everything but the legend."""
    shown, n_beyond = _frame(ax, scene, plane)
    _points(ax, scene, plane.points, shown, is_small)
    if density := scene.model._density:
        _ellipses(ax, density, plane, is_small)
    if 1 < len(plane.centres) <= _MOST_NUMBERS and not is_small:
        for group, centre in enumerate(plane.centres):
            tag = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": colour_of(group)}
            ax.annotate(str(group), centre, ha="center", va="center", size=8, bbox=tag)
    has_gap = np.isnan(plane.points).any(1) & ~np.isnan(scene.rows).all(1)
    style.left_out(ax, n_beyond)
    style.left_out(ax, has_gap.sum(), "hidden by gaps")


def _frame(ax: Axes, scene: Scene, plane: Plane) -> tuple[Array, int]:
    """Set the labels and limits. Returns the rows to draw, and how many lie beyond the limits."""
    style.label_axes(ax, *plane.labels)
    x, y = limits = plane.limits(scene)
    low, high = limits.T
    ax.set(xlim=x, ylim=y)
    if not plane.has_scale:
        ax.set(xticks=[], yticks=[])
    shown = np.flatnonzero(((plane.points >= low) & (plane.points <= high)).all(1))
    n_beyond = int(np.sum(~np.isnan(plane.points).any(1))) - len(shown)
    if len(shown) > _MOST_POINTS:
        shown = np.random.default_rng(0).choice(shown, _MOST_POINTS, replace=False)
    return shown, n_beyond


def _look(shown: Array, scale: float) -> dict[str, Any]:
    area = np.clip(350 / math.sqrt(len(shown) + 1), 4, 26)
    return {"s": scale * area, "rasterized": scale < 1 or len(shown) > _MOST_VECTOR_POINTS}


def _points(ax: Axes, scene: Scene, points: Floats, shown: Array, is_small: bool) -> None:
    look, groups = _look(shown, 0.35 if is_small else 1), scene.groups[shown]
    style.points(ax, points[shown], groups, alpha=0.7, **look)
    if NOISE in groups:
        style.add_key(ax, "Noise", mew=0, **style.look_of(NOISE))
    if len(uncertain := shown[scene.is_uncertain[shown]]):
        # Many rings would bury the points, so they fade as they crowd.
        alpha = np.clip(_MOST_RINGS / len(uncertain), 0.15, 0.9)
        look |= {"s": 3 * look["s"], "lw": 0.4 if is_small else 0.7, "alpha": alpha}
        ax.scatter(*points[uncertain].T, facecolors="none", edgecolors=INK, gid="uncertain", **look)
        style.add_key(ax, "Uncertain", marker="o", color=INK, mfc="none", ms=7, mew=0.7)


def _ellipses(ax: Axes, density: Density, plane: Plane, is_small: bool) -> None:
    """In two dimensions, P(D² > r²) is exp(-r²/2), or (1 + r²/ν)^(-ν/2) for Student's t."""
    if not all(density.latent.families[at].has_covariance for at in plane.positions):
        return
    centres, covariances, forms = plane.centres, plane.covariances, [PLAIN, PLAIN]
    if density.forms and plane.positions:  # They are ellipses behind the forms.
        pair = density.latent.marginal(np.array(plane.positions))
        forms = [density.forms[at] for at in plane.positions]
        centres, covariances = pair.means, pair.covariances
    squares = np.full(len(density.weights), -2 * math.log1p(-COVERAGE))
    if (dofs := density.attribute("dofs")) is not None:
        squares = dofs * np.expm1(squares / dofs)
    # As a Lissajous figure, which stays exact in any units, and for a group with no width.
    for group, covariance in enumerate(covariances):
        spreads = np.sqrt(covariance.diagonal())
        lag = np.arccos(np.clip(covariance[0, 1] / spreads.prod(), -1, 1))
        outline = centres[group] + squares[group] ** 0.5 * spreads * np.cos(_ANGLES - [0, lag])
        shown = map(Form.shown, forms, outline.T)
        ax.plot(*shown, color=colour_of(group), lw=0.9 if is_small else 1.4, gid="ellipse")
    style.add_key(ax, f"{percent(COVERAGE)} of a group", color=MUTED, lw=1.4, ls="-")
