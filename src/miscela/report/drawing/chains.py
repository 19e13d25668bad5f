"""A hidden Markov model: its flows from wave to wave, or a series by its groups."""

import numpy as np
from matplotlib.axes import Axes

from miscela.models.conditional import Observations, TransitionModel
from miscela.report.drawing import style
from miscela.report.drawing.levels import bands, frame, stack
from miscela.report.drawing.style import FAINT, LITERAL, colour_of
from miscela.words import short

_MOST_WAVES, _MOST_STEPS = 12, 600


def is_panel(model: TransitionModel) -> bool:
    return model.subject is not None and _count_waves(model) <= _MOST_WAVES


def transitions(ax: Axes, model: TransitionModel, rows: Observations) -> None:
    if is_panel(model):
        _flows(ax, model)
    else:
        _series(ax, model, rows)
    style.legend_above(ax, style.group_keys(model, marker="s"))


def _count_waves(model: TransitionModel) -> int:
    waves, n_rows = model._clock.waves, model._conditions.population.rows_for_a_subject
    return max(n_rows, 2) if waves is None or len(waves) > _MOST_WAVES else len(waves)


def _flows(ax: Axes, model: TransitionModel) -> None:
    """What the model expects of subjects from their first rows on."""
    k, n_waves, shares = model.n_components, _count_waves(model), np.asarray(model.initial)
    sources, targets = np.indices((k, k)).reshape(2, -1)
    for wave in range(n_waves):
        stack(ax, wave, shares, [*map(colour_of, range(k))])
        moves = shares[:, None] * model.transitions
        if wave < n_waves - 1:
            bands(ax, wave, moves.ravel(), sources, targets, sources)
        shares = moves.sum(0)
    frame(ax, [str(wave + 1) for wave in range(n_waves)])
    ax.set_xlabel("Step")


def _series(ax: Axes, model: TransitionModel, rows: Observations) -> None:
    """The start of the first subject's, in the column that tells the groups apart best."""
    predictors, path = model._predictors, model._path(rows)
    name = predictors.time or ""
    times = predictors.values(rows, name)
    own = np.flatnonzero((rows.units.of_rows == 0) | (model.subject is None))
    own = own[times[own].argsort()][:_MOST_STEPS]
    at = int(np.nan_to_num(np.ptp(model.means, 0) / model._spreads.mean(0), nan=-1).argmax())
    places = np.column_stack([times[own], rows.responses[own, at]])
    ax.plot(*places.T, color=FAINT, lw=0.8, zorder=0)
    style.points(ax, places, path[own], s=10)
    if levels := model._schema.categories[at]:
        ax.set_yticks(range(len(levels)), [short(level, 12) for level in levels], **LITERAL)
    since = "".join(f" (days since {each.origin})" for _, each in predictors.calendars)
    style.label_axes(ax, short(name) + since, short(model.columns[at]))
