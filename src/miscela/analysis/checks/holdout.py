"""A model against rows that it was not fitted to."""

import math
from collections.abc import Iterator

import numpy as np

from miscela import censoring
from miscela.analysis.options import Options
from miscela.analysis.predictions import Predictions
from miscela.arrays import Floats, Mask
from miscela.errors import InputError
from miscela.models.density import Density
from miscela.models.model import FittedModel
from miscela.report.findings import ColumnCheck, Holdout

_MOST_KEPT = 5_000
_N_SIMULATED = 20_000
_MOST_SIMULATED = 10_000_000  # cells
_UNEVEN = 5  # times the spread of the fitted rows' scores
_FALSE_ALARMS = 0.01  # the chance that any column of a true model is said to differ


class Scores:
    """The weighted mean of rows' scores and its standard error, gathered batch by batch."""

    def __init__(self) -> None:
        self.weight = self.total = self._squares = 0.0
        self._count = 0

    def add(self, scores: Floats, weights: Floats) -> None:
        scores, weights = scores[weights > 0], weights[weights > 0]
        with np.errstate(over="ignore"):
            self.weight += float(weights.sum())
            self.total += float(weights @ scores)
            self._squares += float(weights @ scores**2)
        self._count += len(scores)

    @property
    def mean(self) -> float:
        return self.total / self.weight if self.weight else math.nan

    @property
    def size(self) -> float:
        """Weights are frequencies, unless they were scaled down."""
        return max(self.weight, self._count)

    @property
    def spread(self) -> float:
        return math.sqrt(max(self._squares / self.weight - self.mean * self.mean, 0))

    @property
    def error(self) -> float:
        return self.spread / math.sqrt(max(self.size - 1, 1))


class HoldoutCheck:
    def __init__(self, is_held: Mask) -> None:
        self._n_held, self._is_kept = int(is_held.sum()), np.zeros_like(is_held)
        self._is_kept[np.flatnonzero(is_held)[:: math.ceil(self._n_held / _MOST_KEPT)]] = True
        self._fitted, self._held = Scores(), Scores()
        self._kept: list[tuple[Floats, Floats]] = []

    def add(self, predictions: Predictions) -> None:
        batch = predictions.batch
        weights = batch.weights * predictions.is_scored
        self._fitted.add(predictions.scores, weights * ~batch.held)
        self._held.add(predictions.scores, weights * batch.held)
        kept = self._is_kept[batch.rows.start : batch.rows.stop] & (weights > 0)
        self._kept.append((batch.values[kept], weights[kept]))

    def result(self, model: FittedModel, options: Options, rng: np.random.Generator) -> Holdout:
        fitted, held = self._fitted, self._held
        if not held.weight:
            raise InputError("The held-out rows have no values to score. Raise --holdout.")
        rows, weights = map(np.concatenate, zip(*self._kept, strict=True))
        which = "chosen at random" if options.holdout_by == "random" else "the last in the file"
        if options.time_column:
            which = f"the latest by {options.time_column}"
        density = model._density
        checks = list(_check_columns(density, rows, weights, fitted.size, rng)) if density else []
        error = math.hypot(fitted.error, held.error)
        is_uneven = held.spread > _UNEVEN * fitted.spread
        return Holdout(self._n_held, which, fitted.mean, held.mean, error, checks, rows, is_uneven)


def _check_columns(
    density: Density, rows: Floats, weights: Floats, n_fitted: float, rng: np.random.Generator
) -> Iterator[ColumnCheck]:
    """Kolmogorov and Smirnov's test, allowing for the error of the fit as well."""
    numeric = [at for at, names in enumerate(density.columns.categories) if names is None]
    lows, highs = censoring.exact_range(rows)
    drawn = density.draw(min(_N_SIMULATED, _MOST_SIMULATED // rows.shape[1]), rng)[0]
    rows, drawn = (each.clip(lows, highs) for each in (density.as_modelled(rows), drawn))
    for at in numeric:
        is_seen = ~np.isnan(rows[:, at])
        if not is_seen.any() or lows[at] >= highs[at]:
            continue
        real, own, simulated = rows[is_seen, at], weights[is_seen], np.sort(drawn[:, at])
        shares, size = own / own.sum(), max(own.sum(), len(real))
        variance = 1 / size + 1 / len(simulated) + 1 / n_fitted
        limit = math.sqrt(variance * math.log(2 * len(numeric) / _FALSE_ALARMS) / 2)
        mean = float(shares @ real)
        yield ColumnCheck(
            density.columns.names[at],
            mean,
            float(simulated.mean()),
            math.sqrt(shares @ (real - mean) ** 2),
            float(simulated.std()),
            _greatest_gap(real, shares, simulated) > limit,
        )


def _greatest_gap(real: Floats, shares: Floats, simulated: Floats) -> float:
    """Between the two distribution functions, each taken halfway up its steps.

    Rounded values rise in steps where the model is smooth, and that is no misfit.
    """
    values, positions = np.unique(real, return_inverse=True)
    steps = np.bincount(positions, shares)
    below = simulated.searchsorted(values) + simulated.searchsorted(values, "right")
    return float(abs(steps.cumsum() - steps / 2 - below / (2 * len(simulated))).max())
