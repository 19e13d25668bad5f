"""The figures of the page: which suit these findings, their captions, and their SVG."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from matplotlib import style
from matplotlib.figure import Figure

from miscela.report.drawing import curves, lines, planes, scatter
from miscela.report.drawing.histogram import histogram
from miscela.report.drawing.levels import flows
from miscela.report.drawing.profile_lines import profile_lines, width_of
from miscela.report.drawing.profiles import height_of, profiles, shown_traits
from miscela.report.drawing.scene import Scene
from miscela.report.drawing.simulation import simulation
from miscela.report.findings import UNCERTAIN_BELOW, Effects, Findings, PlotSample
from miscela.report.traits import ON_SCORES, noise_share
from miscela.words import percent, short

# Narrow enough that the lettering can still be read on a phone.
_WIDTH, _HEIGHT = 5.0, 3.6
_MOST_PAIRED, _FEWEST_PROFILED = 4, 3
_NO_BARS = ". With --intervals, it shows their uncertainty."
_SETTINGS = {
    "figure.constrained_layout.use": True,
    # As text, the browser can find a font for any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "miscela",
    "savefig.dpi": 220,
}


class Picture(NamedTuple):
    address: str
    """A data URI. As an image, an SVG can neither run a script nor clash with another."""
    caption: str


@contextmanager
def plain_style() -> Iterator[None]:
    """Keeps the user's matplotlib settings out of the page, and ours out of theirs."""
    with style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


class Figures:
    """Each method draws one, or gives None if these findings have no use for it."""

    def __init__(self, findings: Findings) -> None:
        self._findings, self._scene = findings, Scene.of(findings)
        self._regressed = findings.effects if findings.model._predictors.given else None
        self._is_mostly_numeric = 2 * len(self._scene.numeric) >= len(findings.model._schema)

    def main(self) -> Picture | None:
        scene = self._scene
        if self._regressed:
            return self._regressions(self._regressed)
        if not self._is_mostly_numeric:
            return self._profiles()
        figure = Figure((_WIDTH, _HEIGHT + 0.3 * (len(scene.numeric) > 1)))
        ax = figure.subplots()
        if len(scene.numeric) == 1:
            histogram(ax, scene, scene.numeric[0].position)
            caption = "The bars count the rows."
            if scene.model._density:
                caption += " The curves are what the model expects."
        elif not scene.model._density and len(scene.model._schema) == 2:
            scatter.regions(ax, scene, 0, 1)
            caption = "Each point is a row, and each shaded region belongs to one centre."
        else:
            plane = planes.clearest(scene)
            scatter.scatter(ax, scene, plane)
            caption = self._scatter_caption(plane)
        return _picture(figure, caption + self._sampling())

    def detail(self) -> Picture | None:
        """The columns that the main figure leaves out."""
        scene, n_columns = self._scene, len(self._scene.model._schema)
        n_numeric = len(scene.numeric)
        if self._regressed or not self._is_mostly_numeric or n_columns == n_numeric <= 2:
            return None
        if n_columns > min(n_numeric, _MOST_PAIRED):
            return self._profiles() if len(scene.model.weights) > 1 else None
        figure = Figure((1.3 * _WIDTH, 1.2 * _WIDTH))
        scatter.pairs(figure.subplots(n_columns, n_columns), scene, range(n_columns))
        return _picture(figure, "Every pair of columns, and each column by itself.")

    def shares(self) -> Picture | None:
        if not ((effects := self._findings.effects) and (model := effects.model).covariates):
            return None
        figure = Figure((_WIDTH, _HEIGHT - 0.4))
        along = lines.leading(model, effects.shown, model.covariates)
        lines.shares(figure.subplots(), model, effects.shown, along)
        return _picture(figure, f"Each group's share by {short(along)}{_others(model.covariates)}.")

    def map(self) -> Picture | None:
        """The rows of a clustering: by their own columns if two suffice, and else projected."""
        scene, levels = self._scene, self._findings.levels
        assert levels
        figure = Figure((_WIDTH, _HEIGHT + 0.4))
        ax, n_columns = figure.subplots(), len(scene.model._schema)
        if n_columns == 1:
            histogram(ax, scene, 0)
            return _picture(figure, "The bars count the rows." + self._sampling())
        if n_columns == len(scene.numeric) == 2:
            plane = planes.of_columns(scene, 0, 1)
        else:
            plane = planes.of_points(scene, levels.project(scene.rows))
        scatter.scatter(ax, scene, plane)
        if plane.positions is None:
            ax.set(xticks=[], yticks=[])
        return _picture(figure, self._scatter_caption(plane) + self._sampling())

    def profiles(self) -> Picture | None:
        return self._profiles() if len(self._scene.model.weights) > 1 else None

    def levels(self) -> Picture | None:
        levels, k = self._findings.levels, len(self._scene.model.weights)
        if not levels or not levels.alternatives:
            return None
        counts = sorted({k, *levels.alternatives})
        figure = Figure((_WIDTH, _HEIGHT - 0.4))
        flows(figure.subplots(), [*map(levels.labels, counts)], counts.index(k))
        caption = "Each bar is a group, and each band is rows, coloured as in this report."
        return _picture(figure, caption)

    def selection(self) -> Picture | None:
        if not self._findings.chose_count:
            return None
        figure = Figure((_WIDTH, _HEIGHT - 0.3))
        if self._findings.choice.criterion == "gap":
            caption = "More groups always lower this sum. Look for where it stops falling steeply."
        else:
            caption = "Each line is one shape of group. Fits that were ruled out leave gaps."
        curves.selection(figure.subplots(), self._findings.choice)
        return _picture(figure, caption)

    def elbow(self) -> Picture | None:
        table = self._findings.fit_table
        if not table or len(table.rows) < 2:
            return None
        figure = Figure((_WIDTH, _HEIGHT - 0.3))
        curves.elbow(figure.subplots(), table.rows, len(self._scene.model.weights))
        return _picture(figure, "Look for the lowest point, or for where the lines level off.")

    def profile_lines(self) -> Picture | None:
        scene, intervals = self._scene, self._findings.intervals
        if self._regressed or not self._findings.fit_table:
            return None
        if len(scene.model.weights) == 1 or len(scene.model.columns) < _FEWEST_PROFILED:
            return None
        figure = Figure((width_of(scene.model), _HEIGHT + 0.2))
        profile_lines(figure.subplots(), scene.model, scene.names, intervals)
        bars = f"with {percent(intervals.level)} intervals." if intervals else ""
        return _picture(figure, f"Each group's profile{f', {bars}' if bars else _NO_BARS}")

    def trace(self) -> Picture | None:
        converged, objectives, *_ = self._findings.convergence
        if len(objectives) < 3 or (converged and curves.is_level(objectives)):
            return None
        figure = Figure((_WIDTH, 2.0))
        curves.trace(figure.subplots(), objectives, self._findings.model._score.objective)
        return _picture(figure, "The last run, from the best start. It should level off.")

    def simulation(self) -> Picture | None:
        scene, holdout, title = self._scene, self._findings.holdout, "Real"
        if not scene.model._density or not scene.numeric:
            return None
        if holdout and holdout.rows is not None and len(holdout.rows):
            scene = replace(scene, sample=PlotSample(holdout.rows), total_weight=holdout.n_rows)
            title = "Held out"
        figure = Figure((_WIDTH, 2.7))
        simulation(figure.subplots(1, 2), scene, planes.clearest_columns(scene), 0, title)
        caption = "rows beside as many drawn from the model. If it fits, the two look alike."
        caption += " Noise is not drawn from the model." * (noise_share(scene.model) > 0)
        return _picture(figure, f"{title.replace(' ', '-')} {caption}")

    def _regressions(self, effects: Effects) -> Picture:
        model, rows = effects.model, effects.shown
        count = min(len(model.columns), _MOST_PAIRED)
        figure = Figure((_WIDTH, _HEIGHT if count == 1 else 2.6 * count))
        along = lines.leading(model, rows, model.given)
        for response, ax in enumerate(figure.subplots(count, squeeze=False)[:, 0]):
            lines.regressions(ax, model, rows, response, along)
        caption = f"Each thick line is a group's regression{_others(model.given)}. "
        caption += "Each point is a row, in the colour of its likeliest group."
        return _picture(figure, caption + self._sampling())

    def _profiles(self) -> Picture:
        scene = self._scene
        figure = Figure((_WIDTH, height_of(scene.model)))
        profiles(figure.subplots(), scene.model, scene.names)
        caption = "What sets each group apart: red is above average, blue below."
        has_scores = any(trait.is_score for trait in shown_traits(scene.model))
        return _picture(figure, caption + f" {ON_SCORES}" * has_scores)

    def _scatter_caption(self, plane: planes.Plane) -> str:
        scene, n_columns = self._scene, len(self._scene.model._schema)
        caption = "Each point is a row"
        if plane.positions is None:
            caption += ", seen from the direction in which the groups are furthest apart"
        elif n_columns > 2:
            names = " and ".join(short(scene.model.columns[at]) for at in plane.positions)
            caption += f", placed by {names} and grouped by all {n_columns:,} columns"
        if scene.is_uncertain.any():
            caption += f". A ringed row is less than {percent(UNCERTAIN_BELOW)} sure of its group"
        return f"{caption}."

    def _sampling(self) -> str:
        n_drawn, findings = len(self._scene.rows), self._findings
        is_part = n_drawn < findings.n_fitted - findings.source.n_empty * (not findings.effects)
        return f" Drawn from a sample of {n_drawn:,} rows." if is_part else ""


def _others(predictors: list[str]) -> str:
    return ", with unrelated predictors at their means" * (len(predictors) > 1)


def _picture(figure: Figure, caption: str) -> Picture:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return Picture(
        f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}", caption
    )
