"""From whatever a user asks to have plotted to what the pictures are drawn from."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.data.inputs import as_rows
from miscela.em import Result
from miscela.errors import InputError
from miscela.fitting.inference.table import FitTable
from miscela.models.conditional import Observations
from miscela.models.model import FittedModel, Grouping
from miscela.report.drawing.lines import leading
from miscela.report.drawing.scene import Scene
from miscela.report.findings import Choice, Findings, PlotSample, count_of

_MOST_ROWS, _MOST_CELLS = 100_000, 5_000_000

Column = str | int


def model_of(fit: Any) -> Grouping:
    """That of an analysis or an estimator, or a model itself, with the names that plots show."""
    model = findings.model if (findings := findings_of(fit)) else getattr(fit, "model_", fit)
    if not isinstance(model, FittedModel):
        raise _unfit(fit, "an analysis, a fitted estimator or a model")
    pictured, names = model._pictured()
    return pictured._named(names)


def scene_of(fit: Any, X: Any, weights: Any) -> Scene:
    model = model_of(fit)
    if X is None:
        if findings := findings_of(fit):
            return Scene.of(findings)
        raise InputError("A model holds no rows, so give the rows to plot as X.")
    width = len(model._schema)
    data = as_rows(X, weights, columns=model._schema, one_column=width == 1)
    if not data.census.n_used:
        raise InputError("X has no rows to plot.")
    block = data.sample(min(_MOST_ROWS, _MOST_CELLS // width), np.random.default_rng(0))
    sample = PlotSample(np.asarray(block.rows, np.float64), block.weights)
    return Scene(model, sample, data.total_weight)


def conditioned(fit: Any, X: Any, option: str, along: str | None) -> tuple[Any, Observations, str]:
    """As `observed`, with the predictor to draw along."""
    model, rows = observed(fit, X, option)
    if along not in (None, *(names := getattr(model, option))):
        raise InputError(f"along must be one of {names}, not {along!r}.")
    return model, rows, along or leading(model, rows, names)


def observed(fit: Any, X: Any, option: str) -> tuple[Any, Observations]:
    """A model that was fitted with this option, and some rows."""
    findings = findings_of(fit)
    model: Any = findings.model if findings else fit
    if not len(getattr(model, option, ())):
        raise InputError(f"This plot needs an analysis or a model that was fitted with {option}.")
    if X is None:
        if findings and findings.effects:
            return model, findings.effects.shown
        raise InputError("A model holds no rows, so give the rows to plot as X.")
    rows = model._read(X)
    if not len(complete := np.flatnonzero(model._predictors.is_complete(rows))):
        raise InputError("X has no rows to plot.")
    return model, rows.of_rows(complete)


def choice_of(fit: Any) -> Choice:
    if (findings := findings_of(fit)) and not findings.levels:
        return findings.choice
    if not hasattr(fit, "selection_"):
        raise _unfit(fit, "an analysis or a fitted estimator that chose by a criterion")
    keys = "covariance_type", "n_factors"
    wanted = len(fit.model_.weights), *(getattr(fit, f"{key}_", None) for key in keys)
    chosen = next(c for c in fit.selection_ if (count_of(c), *map(c.get, keys)) == wanted)
    criterion, statuses = getattr(fit, "criterion", "gap"), getattr(fit, "_statuses", {})
    return Choice(chosen, fit.selection_, criterion, statuses=statuses)


def fit_table_of(fit: Any) -> FitTable:
    if not ((findings := findings_of(fit)) and findings.fit_table):
        raise _unfit(fit, "the analysis of a mixture, from miscela.fit")
    return findings.fit_table


def trace_of(fit: Any) -> tuple[Floats, str, int]:
    """The objectives, what they measure, and the iteration of the first."""
    if (findings := findings_of(fit)) and not findings.levels:
        return findings.convergence.trace, findings.model._score.objective, 0
    if isinstance(fit, Result):
        return fit.trace, "Objective", 0
    if not hasattr(fit, "lower_bounds_"):
        raise _unfit(fit, "an analysis, a fitted mixture estimator or the result of em.fit")
    return np.asarray(fit.lower_bounds_), "Objective for a row", 1


def numeric_positions(scene: Scene, columns: Sequence[Column], most: int = 2) -> list[int]:
    """For a picture that needs from two to `most` different columns of numbers."""
    positions = positions_of(scene, columns)
    for at in positions:
        if at not in scene.numeric:
            raise InputError(
                f"The categories of {scene.model._schema.describe(at)} have no place on an axis. "
                "Use histogram or profiles."
            )
    if not 2 <= (count := len(set(positions))) == len(positions) <= most:
        raise InputError(
            f"This plot needs {'2' if most == 2 else f'from 2 to {most}'} different numeric "
            f"columns, not {count}. For one, use histogram; for many, profiles."
        )
    return positions


def positions_of(scene: Scene, columns: Column | Iterable[Column]) -> list[int]:
    keys = [columns] if isinstance(columns, str | int | np.integer) else columns
    return [*map(scene.model._schema.position, keys)]


def findings_of(fit: Any) -> Findings | None:
    return getattr(fit, "_findings", None)


def _unfit(fit: Any, wanted: str) -> InputError:
    return InputError(f"This plot needs {wanted}, and this {type(fit).__name__} is not one.")
