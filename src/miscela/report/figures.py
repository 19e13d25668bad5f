"""The figures of the page: which suit these findings, their captions, and their SVG."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeVarTuple

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

from miscela.fitting.inference.table import FitTable
from miscela.models.conditional import TransitionModel
from miscela.report.atlas import Atlas
from miscela.report.describing import meaningful
from miscela.report.drawing import chains, curves, lines, planes, scatter
from miscela.report.drawing.histogram import histogram
from miscela.report.drawing.levels import flows
from miscela.report.drawing.profile_lines import profile_lines, width_of
from miscela.report.drawing.profiles import height_of, profiles, shown_traits
from miscela.report.drawing.scene import Scene
from miscela.report.drawing.simulation import simulation
from miscela.report.findings import UNCERTAIN_BELOW, Choice, Effects, Findings, Levels, PlotSample
from miscela.report.traits import ON_SCORES
from miscela.words import percent, short

# Narrow enough that the lettering can still be read on a phone.
_WIDTH = 5.0
_LOW, _MEDIUM, _TALL = 3.3, 3.6, 3.9
_MOST_PAIRED, _FEWEST_PROFILED, _MOST_BANDED = 4, 3, 30
_SETTINGS = {
    "figure.constrained_layout.use": True,
    # As text, the browser can find a font for any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "miscela",
    "savefig.dpi": 220,
}

Args = TypeVarTuple("Args")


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
        self._findings, self._scene, self._model = findings, Scene.of(findings), findings.model
        self._n_columns, self._n_numeric = len(self._model.columns), len(self._scene.numeric)
        self._regressed = findings.effects if self._model._predictors.given else None
        self._is_mostly_numeric = 2 * self._n_numeric >= self._n_columns

    def main(self) -> Picture:
        scene = self._scene
        if self._regressed:
            return self._regressions(self._regressed)
        if not self._is_mostly_numeric:
            return self._profiles()
        if self._n_numeric == 1:
            return self._histogram(*scene.numeric)
        if self._model._density or self._n_columns != 2:
            return self._scatter(planes.clearest(scene), scene)
        caption = "Each point is a row, and each shaded region belongs to one centre."
        return _picture(caption + self._sampled(scene), _TALL, scatter.regions, scene, [0, 1])

    def detail(self) -> Picture | None:
        """The columns that the main figure leaves out."""
        size = self._n_columns
        if self._regressed or not self._is_mostly_numeric or size == self._n_numeric <= 2:
            return None
        if size > min(self._n_numeric, _MOST_PAIRED):
            return self.profiles()
        caption = "Every pair of columns, and each column by itself."
        return _picture(
            caption, 6.0, scatter.pairs, self._scene, range(size), width=6.5, panels=(size, size)
        )

    def shares(self) -> Picture | None:
        """How they depend on a covariate, or change over time."""
        effects = self._findings.effects
        if effects and isinstance(chain := effects.model, TransitionModel):
            caption = "The first rows of a series, coloured by the likeliest path."
            if chains.is_panel(chain):
                caption = "Each bar is a group's expected share, and each band is those who move."
            return _picture(caption, _LOW, chains.transitions, chain, effects.shown)
        if not (effects and (model := effects.model).covariates):
            return None
        along = lines.leading(model, effects.shown, model.covariates)
        caption = f"Each group's share by {short(along)}{_others(model.covariates)}."
        return _picture(caption, _LOW, lines.shares, model, effects.shown, along)

    def map(self, atlas: Atlas) -> Picture:
        if self._n_columns == self._n_numeric == 1:
            return self._histogram(0)
        return self._scatter(atlas.plane, atlas.scene)

    def profiles(self) -> Picture | None:
        traits = meaningful(shown_traits(self._model), self._model, bool(self._findings.texts))
        return self._profiles() if self._findings.n_groups > 1 and traits else None

    def levels(self, levels: Levels, atlas: Atlas) -> Picture | None:
        k = self._findings.n_groups
        others = [x.model for x in levels.alternatives if x.model.n_groups <= _MOST_BANDED]
        if not others or k > _MOST_BANDED:
            return None
        models = sorted([levels.level.model, *others], key=lambda model: model.n_groups)
        labels = np.array([model.predict(atlas.scene.rows) for model in models])
        labels, shown = labels[:, (labels >= 0).all(0)], models.index(levels.level.model)
        caption = "Each bar is a group, and each band is rows, coloured as in this report."
        return _picture(caption, _LOW, flows, [*labels], shown)

    def selection(self, choice: Choice) -> Picture:
        caption = "Each line is one shape of group. Fits that were ruled out leave gaps."
        if choice.criterion == "gap":
            caption = "More groups always lower this sum. Look for where it stops falling steeply."
        return _picture(caption, _LOW, curves.selection, choice)

    def elbow(self, table: FitTable) -> Picture | None:
        caption = "Look for the lowest point, or for where the lines level off."
        return _picture(caption, _LOW, curves.elbow, table) if len(table.rows) > 1 else None

    def profile_lines(self) -> Picture | None:
        findings, model = self._findings, self._model
        if self._regressed or not findings.fit_table:
            return None
        if findings.n_groups == 1 or self._n_columns < _FEWEST_PROFILED:
            return None
        caption = "Each group's profile. With --intervals, it shows their uncertainty."
        if intervals := findings.intervals:
            caption = f"Each group's profile, with {percent(intervals.level)} intervals."
        return _picture(caption, 3.8, profile_lines, model, intervals, width=width_of(model))

    def trace(self) -> Picture | None:
        converged, objectives, *_ = self._findings.convergence
        if len(objectives) < 3 or (converged and curves.is_level(objectives)):
            return None
        caption = "The last run, from the best start. It should level off."
        return _picture(caption, 2.0, curves.trace, objectives, self._model._score.objective, 0)

    def simulation(self) -> Picture | None:
        scene, holdout, title = self._scene, self._findings.holdout, "Real"
        if not self._model._density or not scene.numeric:
            return None
        if holdout and holdout.rows is not None and len(holdout.rows):
            scene = replace(scene, sample=PlotSample(holdout.rows), total_weight=holdout.n_rows)
            title = "Held out"
        caption = (
            f"{title.replace(' ', '-')} rows beside as many drawn from the model. "
            "If it fits, the two look alike."
        )
        if self._model._noise_share:
            caption += " Noise is not drawn from the model."
        positions = planes.clearest_columns(scene)
        return _picture(caption, 2.7, simulation, scene, positions, 0, title, panels=(1, 2))

    def _regressions(self, effects: Effects) -> Picture:
        model, rows = effects.model, effects.shown
        count, along = min(self._n_columns, _MOST_PAIRED), lines.leading(model, rows, model.given)

        def draw(axes: Any) -> None:
            for response, ax in enumerate(np.ravel(axes)):
                lines.regressions(ax, model, rows, response, along, effects)

        caption = (
            f"Each thick line is a group's regression{_others(model.given)}, "
            "and its band is a 95% interval. "
            "Each point is a row, in the colour of its likeliest group."
        )
        caption += self._sampled(self._scene)
        return _picture(caption, max(_MEDIUM, 2.6 * count), draw, panels=(count, 1))

    def _profiles(self) -> Picture:
        model = self._model
        caption = "What sets each group apart: red is above average, blue below."
        if any(trait.is_score for trait in shown_traits(model)):
            caption += f" {ON_SCORES}"
        return _picture(caption, height_of(model), profiles, model)

    def _histogram(self, position: int) -> Picture:
        caption = "The bars count the rows."
        if self._model._density:
            caption += " The curves are what the model expects."
        return _picture(
            caption + self._sampled(self._scene), _MEDIUM, histogram, self._scene, position
        )

    def _scatter(self, plane: planes.Plane, scene: Scene) -> Picture:
        caption = "Each point is a row"
        if not plane.is_flat:
            caption += ", placed near those that are like it (t-SNE). Long distances mean little"
        elif not plane.positions:
            caption += ", seen from the direction in which the groups are furthest apart"
        elif self._n_columns > 2:
            names = " and ".join(plane.labels)
            caption += f", placed by {names} and grouped by all {self._n_columns:,} columns"
        if scene.is_uncertain.any():
            caption += f". A ringed row is less than {percent(UNCERTAIN_BELOW)} sure of its group"
        return _picture(f"{caption}.{self._sampled(scene)}", _TALL, scatter.scatter, scene, plane)

    def _sampled(self, scene: Scene) -> str:
        n_drawn = len(scene.rows)
        return f" Drawn from a sample of {n_drawn:,} rows." * (n_drawn < self._findings.n_fitted)


def _others(predictors: list[str]) -> str:
    return ", with unrelated predictors at their means" * (len(predictors) > 1)


def _picture(
    caption: str,
    height: float,
    draw: Callable[[Any, *Args], None],
    *args: *Args,
    width: float = _WIDTH,
    panels: tuple[int, int] = (1, 1),
) -> Picture:
    """What `draw` makes of new axes and these arguments."""
    figure, svg = Figure((width, height)), io.BytesIO()
    draw(figure.subplots(*panels), *args)
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    encoded = base64.b64encode(svg.getvalue()).decode()
    return Picture(f"data:image/svg+xml;base64,{encoded}", caption)
