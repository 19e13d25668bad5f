"""From whatever a user asks to have plotted to what the pictures are drawn from."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.data.inputs import as_rows
from miscela.em import Result
from miscela.errors import InputError
from miscela.fitting.enumeration.table import FitTable
from miscela.models.conditional import Observations
from miscela.models.model import FittedModel, Grouping
from miscela.report.drawing.scene import Scene
from miscela.report.findings import Choice, Findings, Intervals, PlotSample, count_of

_MOST_ROWS, _MOST_CELLS = 100_000, 5_000_000

Column = str | int


def model_of(fit: Any) -> tuple[Grouping, Sequence[str]]:
    """The model of an analysis or an estimator, or a model itself, and its groups' names."""
    if findings := _findings(fit):
        return findings.model._pictured()[0], findings.group_names
    model = getattr(fit, "model_", fit)
    if not isinstance(model, FittedModel):
        raise _unfit(fit, "an analysis, a fitted estimator or a model")
    return model._pictured()


def scene_of(fit: Any, X: Any, weights: Any = None) -> Scene:
    model, names = model_of(fit)
    if X is None:
        if findings := _findings(fit):
            return Scene.of(findings)
        raise InputError("A model holds no rows, so give the rows to plot as X.")
    data = as_rows(X, weights, columns=model._schema, one_column=len(model._schema) == 1)
    if not data.census.n_used:
        raise InputError("X has no rows to plot.")
    size = min(_MOST_ROWS, _MOST_CELLS // len(model._schema))
    block = data.sample(size, np.random.default_rng(0))
    sample = PlotSample(np.asarray(block.rows, np.float64), block.weights)
    return Scene(model, sample, data.total_weight, names)


def conditioned(fit: Any, X: Any, option: str) -> tuple[Any, Observations]:
    """A model that was fitted with this option, and some rows with their predictors."""
    findings = _findings(fit)
    model: Any = findings.model if findings else fit
    if not getattr(model, option, None):
        raise InputError(f"This plot needs an analysis or a model that was fitted with {option}.")
    if X is None:
        if not (findings and findings.effects):
            raise InputError("A model holds no rows, so give the rows to plot as X.")
        return model, findings.effects.shown
    rows = model._read(X)
    if not len(complete := np.flatnonzero(model._predictors.is_complete(rows))):
        raise InputError("X has no rows to plot.")
    return model, rows.of_rows(complete)


def choice_of(fit: Any) -> Choice:
    if (findings := _findings(fit)) and not findings.levels:
        return findings.choice
    if not hasattr(fit, "selection_"):
        raise _unfit(fit, "an analysis or a fitted estimator that chose by a criterion")
    keys = "covariance_type", "n_factors"
    wanted = len(fit.model_.weights), *(getattr(fit, f"{key}_", None) for key in keys)
    chosen = next(c for c in fit.selection_ if (count_of(c), *map(c.get, keys)) == wanted)
    criterion, statuses = getattr(fit, "criterion", "gap"), getattr(fit, "_statuses", {})
    return Choice(chosen, fit.selection_, criterion, statuses=statuses)


def intervals_of(fit: Any) -> Intervals | None:
    findings = _findings(fit)
    return findings.intervals if findings else None


def fit_table_of(fit: Any) -> FitTable:
    if not ((findings := _findings(fit)) and findings.fit_table):
        raise _unfit(fit, "the analysis of a mixture, from miscela.fit")
    return findings.fit_table


def trace_of(fit: Any) -> tuple[Floats, str, int]:
    """The objectives, what they measure, and the iteration of the first."""
    if (findings := _findings(fit)) and not findings.levels:
        return findings.convergence.trace, findings.model._score.objective, 0
    if isinstance(fit, Result):
        return fit.trace, "Objective", 0
    if not hasattr(fit, "lower_bounds_"):
        raise _unfit(fit, "an analysis, a fitted mixture estimator or the result of em.fit")
    return np.asarray(fit.lower_bounds_), "Objective for a row", 1


def positions_of(model: Grouping, columns: Column | Iterable[Column]) -> list[int]:
    keys = [columns] if isinstance(columns, str | int | np.integer) else columns
    return [model._schema.position(key) for key in keys]


def check_numeric(model: Grouping, positions: Sequence[int], most: int) -> None:
    """For a picture that needs from two to `most` different columns of numbers."""
    for at in positions:
        if model._schema.categories[at] is not None:
            raise InputError(
                f"The categories of {model._schema.describe(at)} have no place on an axis. "
                "Use histogram or profiles."
            )
    if not 2 <= len(set(positions)) == len(positions) <= most:
        raise InputError(
            f"This plot needs {'2' if most == 2 else f'from 2 to {most}'} different numeric "
            f"columns, not {len(set(positions))}. For one, use histogram; for many, profiles."
        )


def _findings(fit: Any) -> Findings | None:
    findings = getattr(fit, "_findings", None)
    return findings if isinstance(findings, Findings) else None


def _unfit(fit: Any, wanted: str) -> InputError:
    return InputError(f"This plot needs {wanted}, and this {type(fit).__name__} is not one.")
