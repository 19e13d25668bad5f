"""Pictures of a fit, drawn with matplotlib.

Each function takes `fit`: the result of `miscela.fit`, a fitted estimator, or a model. Those that
show rows also take `X`, which an analysis does without, and `sample_weight`. Each draws on `ax`,
or else on a new figure, and returns the axes. Columns are given by name or position.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVarTuple

import numpy as np
from matplotlib.axes import Axes

from miscela.errors import InputError
from miscela.report import subjects
from miscela.report.drawing import chains, curves, lines, planes
from miscela.report.drawing import histogram as _histogram
from miscela.report.drawing import profile_lines as _profile_lines
from miscela.report.drawing import profiles as _profiles
from miscela.report.drawing import scatter as _scatter
from miscela.report.drawing.scene import Scene
from miscela.report.drawing.simulation import simulation
from miscela.report.subjects import Column, numeric_positions
from miscela.report.traits import telling_positions, traits_of

__all__ = [
    "elbow",
    "histogram",
    "pairs",
    "profile_lines",
    "profiles",
    "regions",
    "regressions",
    "scatter",
    "selection",
    "shares",
    "simulated",
    "trace",
    "transitions",
]

_USUAL_PAIRS, _MOST_PAIRS = 4, 10

Args = TypeVarTuple("Args")


def histogram(
    fit: Any,
    X: Any = None,
    column: Column | None = None,
    *,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """One column's rows as bars, under each group's curve.

    The bars are aligned to the grid to which the values were rounded. A model of one column also
    shows its cut-offs. For k-means, and for categories, the bars are split by group.

    Parameters
    ----------
    column : str or int, optional
        By default, the one in which the groups differ most.
    """
    scene = subjects.scene_of(fit, X, sample_weight)
    position = scene.model._schema.position(_telling_column(scene) if column is None else column)
    return _drawn(ax, _histogram.histogram, scene, position)


def scatter(
    fit: Any,
    X: Any = None,
    columns: Sequence[Column] | None = None,
    *,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Rows coloured by group, with an ellipse around 90% of each, and uncertain rows ringed.

    Parameters
    ----------
    columns : pair of str or int, optional
        By default, the two that best part the groups. With more than six numeric columns, the
        default is the projection that does so.
    """
    scene = subjects.scene_of(fit, X, sample_weight)
    pair = _pair(scene, columns)
    plane = planes.clearest(scene) if columns is None else planes.of_columns(scene, pair)
    return _drawn(ax, _scatter.scatter, scene, plane)


def regions(
    fit: Any,
    X: Any = None,
    columns: Sequence[Column] | None = None,
    *,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """As `scatter`, over the region that each centre or group claims.

    If the model has more columns, the regions are those of a row with only these two known,
    so some points lie in another group's region.
    """
    scene = subjects.scene_of(fit, X, sample_weight)
    return _drawn(ax, _scatter.regions, scene, _pair(scene, columns))


def pairs(
    fit: Any,
    X: Any = None,
    columns: Sequence[Column] | None = None,
    *,
    sample_weight: Any = None,
    ax: Any = None,
) -> Any:
    """A `scatter` of each pair of m columns, and a `histogram` of each column.

    Parameters
    ----------
    columns : sequence of str or int, optional
        From 2 to 10. By default, the four in which the groups differ most.
    ax : array of Axes of shape (m, m), optional
    """
    scene = subjects.scene_of(fit, X, sample_weight)
    if columns is None:
        columns = planes.telling_columns(scene, _USUAL_PAIRS)
    positions = numeric_positions(scene, columns, _MOST_PAIRS)
    size = len(positions)
    axes = _grid_of_axes(ax, (size, size), (1.7 * size + 1.5, 1.6 * size + 1))
    _scatter.pairs(axes, scene, positions)
    return axes


def profiles(fit: Any, *, ax: Axes | None = None) -> Axes:
    """Each group's means, rates and shares of categories, shaded by distance from the average.

    Of many columns, it shows the 20 in which the groups differ most.
    """
    model = subjects.model_of(fit)
    return _drawn(ax, _profiles.profiles, model, inches=(6.4, _profiles.height_of(model)))


def profile_lines(fit: Any, *, ax: Axes | None = None) -> Axes:
    """The profile plot: a line for each group through its means, or its items' probabilities.

    An analysis with `intervals=True` gets a bar for each 95% interval. Ordinal columns show their
    mean score, and columns on different scales are standardised. Of many, it shows
    the 30 in which the groups differ most.
    """
    model, findings = subjects.model_of(fit), subjects.findings_of(fit)
    intervals = findings.intervals if findings else None
    inches = _profile_lines.width_of(model) + 1, 4.4
    return _drawn(ax, _profile_lines.profile_lines, model, intervals, inches=inches)


def regressions(
    fit: Any,
    X: Any = None,
    column: Column | None = None,
    along: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Each group's regression over its rows, or over its subjects' trajectories.

    Parameters
    ----------
    column : str or int, optional
        The response. By default, the first.
    along : str, optional
        One of `given`: by default, the first that is a scale. Terms that follow from it, such as
        its square, move with it, and the others stay at their means.
    """
    model, rows, along = subjects.conditioned(fit, X, "given", along)
    response = model._schema.position(column or 0)
    findings = subjects.findings_of(fit)
    return _drawn(
        ax, lines.regressions, model, rows, response, along, findings.effects if findings else None
    )


def transitions(fit: Any, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """A panel's flows from wave to wave, or the first rows of a long series by their groups."""
    return _drawn(ax, chains.transitions, *subjects.observed(fit, X, "transitions"))


def shares(fit: Any, X: Any = None, along: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each group's share along one of the covariates, which is chosen as in `regressions`."""
    return _drawn(ax, lines.shares, *subjects.conditioned(fit, X, "covariates", along))


def selection(fit: Any, *, ax: Axes | None = None) -> Axes:
    """BIC, or whichever criterion chose, against the number of groups.

    For k-means it is the sum of squared distances. `fit` is an analysis or an estimator.
    """
    return _drawn(ax, curves.selection, subjects.choice_of(fit))


def elbow(fit: Any, *, ax: Axes | None = None) -> Axes:
    """AIC, BIC and sample-size adjusted BIC against the number of groups, for an analysis."""
    return _drawn(ax, curves.elbow, subjects.fit_table_of(fit))


def trace(fit: Any, *, ax: Axes | None = None) -> Axes:
    """The objective at each iteration of the last run.

    `fit` is an analysis, a mixture estimator, or the result of `miscela.em.fit`.
    """
    return _drawn(ax, curves.trace, *subjects.trace_of(fit))


def simulated(
    fit: Any,
    X: Any = None,
    columns: Column | Sequence[Column] | None = None,
    *,
    sample_weight: Any = None,
    seed: int = 0,
    ax: Any = None,
) -> Any:
    """The real rows beside as many drawn from the mixture, on the same scales.

    Parameters
    ----------
    columns : str or int, or a pair of them, optional
        One gives histograms, and two give points. By default, those that best part the groups.
    ax : pair of Axes, optional
    """
    scene = subjects.scene_of(fit, X, sample_weight)
    if not scene.model._density:
        raise InputError(
            "K-means has no distribution to draw rows from, nor has cluster. Fit a mixture instead."
        )
    if columns is None:
        columns = planes.clearest_columns(scene) or _telling_column(scene)
    positions = subjects.positions_of(scene, columns)
    if len(positions) != 1:
        numeric_positions(scene, positions)
    axes = _grid_of_axes(ax, (2,), (8, 3.8))
    simulation(axes, scene, positions, seed)
    return axes


def _telling_column(scene: Scene) -> int:
    return telling_positions(traits_of(scene.model), 1)[0]


def _pair(scene: Scene, columns: Sequence[Column] | None) -> list[int]:
    return numeric_positions(scene, planes.clearest_columns(scene) if columns is None else columns)


def _grid_of_axes(given: Any, shape: tuple[int, ...], inches: tuple[float, float]) -> Any:
    if given is None:
        return _new_axes(inches, *(1, *shape)[-2:])
    if np.shape(given) != shape:
        raise InputError(f"ax must be an array of axes of shape {shape}, not {np.shape(given)}.")
    return np.asarray(given)


def _drawn(
    ax: Axes | None, draw: Callable[[Axes, *Args], None], *args: *Args, inches: Any = None
) -> Axes:
    """These axes, or else new ones, once `draw` has been given them and the arguments."""
    draw(ax := ax or _new_axes(inches), *args)
    return ax


def _new_axes(inches: Any, *shape: int) -> Any:
    # Importing pyplot chooses a backend, which those who bring their own axes may not want.
    from matplotlib import pyplot

    return pyplot.subplots(*shape, layout="constrained", figsize=inches)[1]
