"""A column that was not fitted, compared across the groups by the BCH method.

Rows are put in the wrong group now and then, which draws the groups' plain means together. Weighing
each row by the inverse of the table of such errors undoes that (Bolck, Croon and Hagenaars, 2004;
Vermunt, 2010). All that is needed adds up batch by batch.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from miscela.analysis.conditions import holds_categories
from miscela.analysis.options import Options
from miscela.analysis.predictions import Predictions
from miscela.arrays import Floats
from miscela.data.categories import find_codes, sort_categories
from miscela.data.frames import Column
from miscela.errors import InputError
from miscela.report.findings import Distal
from miscela.tables import Table
from miscela.tables.roles import MOST_CATEGORIES
from miscela.words import counted, short

_SINGULAR = 1e8  # condition number
_ROUND_OFF = 1e-10


class OutcomeSums:
    """For each assigned group: its memberships, and the outcome's moments or its levels' counts.

    Those are summed with the weights, and with their squares.
    """

    def __init__(self, table: Table, options: Options, column: str, n_groups: int) -> None:
        self._column, self._is_categorical = column, holds_categories(table, options, column)
        self._order, self._n_groups = table.orders.get(column, ()), n_groups
        size = n_groups + options.noise
        self._memberships, self._moments = np.zeros((size, size)), np.zeros((2, 3, size))
        self._levels: dict[str, Floats] = {}
        self._origin: float | None = None
        self._n_missing = 0

    def add(self, predictions: Predictions) -> None:
        batch, units, size = predictions.batch, predictions.rows.units, len(self._memberships)
        values, names = self._values(predictions)
        values = units.constant(values, f"the outcome {self._column!r}")
        weights = units.add_up(predictions.unit_weights[:, None])[:, 0]
        firsts = np.unique(units.of_rows, return_index=True)[1]
        weights *= ~batch.held[firsts]
        groups = predictions.bins[firsts]
        for sums, own in zip(self._memberships, predictions.memberships[firsts].T, strict=True):
            sums += np.bincount(groups, weights * own, size)
        is_seen = ~np.isnan(values) & (weights > 0)
        self._n_missing += int((weights > 0).sum() - is_seen.sum())
        groups, weights, values = groups[is_seen], weights[is_seen], values[is_seen]

        def summed(terms: Floats) -> Floats:
            return np.array([np.bincount(groups, weights**power * terms, size) for power in (1, 2)])

        for code in np.unique(values).astype(int).tolist() if self._is_categorical else ():
            self._levels[names[code]] = self._levels.get(names[code], 0) + summed(values == code)
            if len(self._levels) > MOST_CATEGORIES:
                raise InputError(
                    f"The outcome {self._column!r} has more than {MOST_CATEGORIES} categories. "
                    "Merge some, or make it numbers."
                )
        if len(values) and self._origin is None:
            self._origin = float(np.median(values))
        for power in range(3):
            self._moments[:, power] += summed((values - (self._origin or 0.0)) ** power)

    def result(self, row_weight: float, has_sampling_weights: bool) -> Distal:
        """With a sandwich covariance that takes the table of errors as known."""
        k, levels = self._n_groups, self._ordered_levels() if self._is_categorical else None
        counts, firsts, _ = self._sums(levels, 1, row_weight)
        width = firsts.shape[1]
        errors = self._memberships / np.maximum(self._memberships.sum(1, keepdims=True), 1e-300)
        is_regular = np.linalg.cond(errors) < _SINGULAR
        weights = np.linalg.inv(errors)[:, :k] if is_regular else np.zeros((len(errors), k))
        totals = counts @ weights
        if not (totals > 0).all():
            unknown = np.full((k, width), np.nan)
            return Distal(
                self._column, levels, unknown, unknown, np.nan, 0, np.nan, self._n_missing
            )
        weights = weights / totals
        means = weights.T @ firsts
        # With sampling weights, a row adds its weight squared to the variance.
        counts, firsts, seconds = self._sums(levels, 1 + has_sampling_weights, row_weight)
        scatter = (
            seconds[:, None, :, None]
            - np.einsum("sa,db->sadb", firsts, means)[:, None]
            - np.einsum("ca,sb->scab", means, firsts)[:, :, :, None]
            + np.einsum("s,ca,db->scadb", counts, means, means)
        )
        covariance = np.einsum("sc,sd,scadb->cadb", weights, weights, scatter).reshape(
            k * width, -1
        )
        spreads = np.sqrt(np.maximum(covariance.diagonal(), 0)).reshape(k, width)
        test = _wald(means, covariance, width - bool(levels))
        means += 0.0 if levels else self._origin or 0.0
        return Distal(self._column, levels, means, spreads, *test, self._n_missing)

    def _ordered_levels(self) -> tuple[str, ...]:
        given = filter(self._levels.__contains__, self._order)
        return tuple(dict.fromkeys([*given, *sort_categories(self._levels)]))

    def _sums(
        self, levels: Sequence[str] | None, power: int, row_weight: float
    ) -> tuple[Floats, Floats, Floats]:
        """Of 1, the outcome or its indicators, and their products, by this power of the weights."""
        counts, sums, squares = self._moments[power - 1] / row_weight**power
        if not levels:
            return counts, sums[:, None], squares[:, None, None]
        firsts = np.column_stack([self._levels[x][power - 1] for x in levels]) / row_weight**power
        return counts, firsts, firsts[:, :, None] * np.eye(len(levels))

    def _values(self, predictions: Predictions) -> tuple[Floats, Sequence[str]]:
        """Numbers, or positions among the names."""
        table = predictions.batch.table
        if not self._is_categorical:
            return table.numbers([self._column])[:, 0], []
        table.check([self._column])
        found, positions = Column.of(table.frame[self._column]).factors
        names = sort_categories(found)
        return find_codes(found, names)[positions], names


def _wald(means: Floats, covariance: Floats, n_free: int) -> tuple[float, int, float]:
    """That all the groups have the same means, in their first `n_free` columns."""
    from scipy.special import chdtrc

    k, width = means.shape
    contrasts = np.kron(np.diff(np.eye(k), axis=0), np.eye(n_free, width))
    variances, axes = np.linalg.eigh(contrasts @ covariance @ contrasts.T)
    if not len(variances) or variances[-1] <= 0:
        return np.nan, 0, np.nan
    differences = axes.T @ contrasts @ means.ravel()
    is_tested = variances > _ROUND_OFF * variances[-1]
    statistic = float((differences[is_tested] ** 2 / variances[is_tested]).sum())
    return statistic, int(is_tested.sum()), float(chdtrc(is_tested.sum(), statistic))


def diagnose_outcome(outcome: Distal, unit: str) -> Iterator[str]:
    name = short(outcome.column)
    if np.isnan(outcome.means).any():
        yield (
            f"The outcome {name} cannot be compared across the groups, since one of them has too "
            f"few {unit}s of its own with a value. Try fewer groups."
        )
        return
    if outcome.n_missing:
        yield (
            f"The outcome {name} is missing for {counted(outcome.n_missing, unit)}. They shaped "
            "the groups, but are left out of its comparison."
        )
    if outcome.categories and (outcome.means < -_ROUND_OFF).any():
        yield (
            f"The correction for misclassification takes a proportion of {name} below zero. Read "
            "it as about zero, and the test as rough, or merge rare categories."
        )
