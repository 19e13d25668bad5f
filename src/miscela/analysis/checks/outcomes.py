"""A column that was not fitted, compared across the groups: for a mixture, by the BCH method.

Rows are put in the wrong group now and then, which draws the groups' plain means together. Weighing
each row by the inverse of the table of such errors undoes that (Bolck, Croon and Hagenaars, 2004;
Vermunt, 2010). All that is needed adds up batch by batch.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, cast

import numpy as np

from miscela.analysis.checks.accumulators import Accumulator
from miscela.analysis.conditions import holds_categories
from miscela.analysis.dataset import strays
from miscela.analysis.options import Options
from miscela.analysis.predictions import Predictions
from miscela.analysis.typos import Fence
from miscela.arrays import Floats
from miscela.data.categories import find_codes, sort_categories
from miscela.data.frames import Column
from miscela.errors import InputError
from miscela.fitting.inference.design import Design, Wald
from miscela.report.findings import Distal, Pair
from miscela.tables import Table
from miscela.tables.roles import MOST_CATEGORIES
from miscela.words import counted, short

_SINGULAR = 1e8  # condition number
_MOST_TESTED = 1000  # means, whose covariance is held
_MOST_PAIRED = 20  # groups
_ROUND_OFF = 1e-10


class OutcomeSums(Accumulator):
    """For each assigned group: its memberships, and the outcome's moments or its levels' counts.

    Those are summed with the weights, and with their squares.
    """

    _additive = "_memberships", "_moments", "_levels", "_n_missing", "_n_unflagged"

    def __init__(
        self,
        table: Table,
        options: Options,
        column: str,
        n_groups: int,
        is_corrected: bool,
        fence: Fence | None,
        design: Design | None,
    ) -> None:
        self._design, self._seen = design, list[tuple[Any, ...]]()
        self._is_corrected, self._n_unflagged, self._fence = is_corrected, 0, fence
        self._column, self._is_categorical = column, holds_categories(table, options, column)
        self._order, self._n_groups = table.orders.get(column, ()), n_groups
        size = n_groups + options.noise
        self._memberships, self._moments = np.zeros((size, size)), np.zeros((2, 3, size))
        self._levels: dict[str, Floats] = {}
        middle = None if self._is_categorical else table.frame[column].fill_nan(None).median()
        self._origin = float(cast(float, middle or 0.0))
        self._n_missing = 0

    def add(self, predictions: Predictions) -> None:
        # A covariate may act on the outcome directly, and the errors must be free of it.
        predictions = predictions.without_covariates()
        batch, units, size = predictions.batch, predictions.rows.units, len(self._memberships)
        values, names = self._values(predictions)
        values = units.constant(values, f"the outcome {self._column!r}")
        weights = units.add_up(predictions.unit_weights[:, None])[:, 0]
        firsts = np.unique(units.of_rows, return_index=True)[1]
        weights *= ~batch.held[firsts]
        groups = predictions.bins[firsts]
        memberships = predictions.memberships[firsts].T if self._is_corrected else ()
        for sums, own in zip(self._memberships, memberships, strict=False):
            sums += np.bincount(groups, weights * own, size)
        is_seen = ~np.isnan(values) & (weights > 0)
        self._n_missing += int((weights > 0).sum() - is_seen.sum())
        groups, weights, values = groups[is_seen], weights[is_seen], values[is_seen]
        if self._design:
            labels = np.array(names)[values.astype(np.intp)] if self._is_categorical else values
            self._seen.append((batch.rows.start + firsts[is_seen], groups, weights, labels))
        self._n_unflagged += self._is_categorical or not np.isin(values, (0, 1)).all()

        def summed(terms: Floats) -> Floats:
            return np.array([np.bincount(groups, weights**power * terms, size) for power in (1, 2)])

        for code in np.unique(values).astype(int).tolist() if self._is_categorical else ():
            self._levels[names[code]] = self._levels.get(names[code], 0) + summed(values == code)
            if len(self._levels) > MOST_CATEGORIES:
                raise InputError(
                    f"The outcome {self._column!r} has more than {MOST_CATEGORIES} categories. "
                    "Merge some, or make it numbers."
                )
        for power in range(3):
            self._moments[:, power] += summed((values - self._origin) ** power)

    def result(
        self, row_weight: float, has_sampling_weights: bool, confusions: Floats | None
    ) -> Distal:
        """With a sandwich covariance, to which the error of the model's `confusions` is added."""
        k, levels = self._n_groups, self._ordered_levels() if self._is_categorical else None
        counts, firsts = self._sums(levels, 1, row_weight)[:2]
        weights = self._corrections()
        totals, width = counts @ weights, firsts.shape[1]
        told = self._n_missing, self._is_corrected, not self._n_unflagged
        # Without the correction, a group that has no value spoils no other.
        if not ((totals > 0).all() if self._is_corrected else totals.any()):
            unknown = np.full((k, width), np.nan)
            return Distal(self._column, levels, unknown, unknown, Wald(), (), *told)
        is_known = totals > 0
        weights = weights[:, is_known] / totals[is_known]
        means = weights.T @ firsts
        # With sampling weights, a row adds its weight squared to the variance.
        counts, firsts, squares = self._sums(levels, 1 + has_sampling_weights, row_weight)
        variances = (weights**2).T @ squares - 2 * means * ((weights**2).T @ firsts)
        variances += means**2 * (counts @ weights**2)[:, None]
        shifts = np.zeros((1, *means.shape)) if confusions is None else _shifts(confusions, means)
        variances += (shifts**2).mean(0)
        test, pairs, dof = Wald(), [], self._design.dof if self._design else math.inf
        if means.size <= _MOST_TESTED:
            shifts = shifts.reshape(len(shifts), -1)
            covariance = shifts.T @ shifts / len(shifts)
            if self._design:
                covariance += self._by_design(self._design, weights / row_weight, means, levels)
                variances = covariance.diagonal().reshape(means.shape)
            else:
                covariance += _covariance(weights, means, counts, firsts, squares)
            known, identity = np.flatnonzero(is_known).tolist(), np.eye(len(means))
            test = _wald(np.diff(identity, axis=0), means, covariance, bool(levels), dof)
            for a, b in combinations(range(len(known) * (len(known) <= _MOST_PAIRED)), 2):
                contrast = identity[[a]] - identity[[b]]
                each = np.kron(contrast, np.eye(width))
                errors = np.sqrt((each @ covariance @ each.T).diagonal().clip(0))
                p_value = _wald(contrast, means, covariance, bool(levels), dof).p_value
                pairs.append(Pair((known[a], known[b]), means[a] - means[b], errors, p_value))
        shown = np.full((2, k, width), np.nan)
        shown[:, is_known] = (
            means + self._origin,
            variances.clip(0) ** 0.5,
        )
        return Distal(self._column, levels, shown[0], shown[1], test, pairs, *told)

    def _by_design(
        self, design: Design, weights: Floats, means: Floats, levels: Sequence[str] | None
    ) -> Floats:
        """The covariance of the means, from each row's influence on them."""
        rows, groups, masses, labels = map(np.concatenate, zip(*self._seen, strict=True))
        values = np.equal.outer(labels, levels) if levels else labels[:, None] - self._origin
        influences = (masses[:, None] * weights[groups])[..., None] * (values[:, None] - means)
        deviations = design.of_rows(rows).deviations(influences.reshape(len(rows), -1))
        return deviations.T @ deviations

    def _corrections(self) -> Floats:
        """(assigned groups, k) what a row counts for in each true group."""
        if not self._is_corrected:
            return np.eye(len(self._memberships), self._n_groups)
        errors = self._memberships / np.maximum(self._memberships.sum(1, keepdims=True), 1e-300)
        inverse = np.linalg.inv(errors) if np.linalg.cond(errors) < _SINGULAR else 0 * errors
        return np.asarray(inverse[:, : self._n_groups])

    def _ordered_levels(self) -> tuple[str, ...]:
        given = filter(self._levels.__contains__, self._order)
        return tuple(dict.fromkeys([*given, *sort_categories(self._levels)]))

    def _sums(
        self, levels: Sequence[str] | None, power: int, row_weight: float
    ) -> tuple[Floats, Floats, Floats]:
        """Of 1, the outcome or its indicators, and their squares, by this power of the weights."""
        counts, sums, squares = self._moments[power - 1] / row_weight**power
        if not levels:
            return counts, sums[:, None], squares[:, None]
        firsts = np.column_stack([self._levels[x][power - 1] for x in levels]) / row_weight**power
        return counts, firsts, firsts

    def _values(self, predictions: Predictions) -> tuple[Floats, Sequence[str]]:
        """Numbers, or positions among the names."""
        table = predictions.batch.table
        if not self._is_categorical:
            is_typo = self._fence is not None and strays(table, self._fence)
            return np.where(is_typo, np.nan, table.numbers([self._column])[:, 0]), []
        table.check([self._column])
        found, positions = Column.of(table.frame[self._column]).factors
        names = sort_categories(found)
        return find_codes(found, names)[positions], names


def _shifts(confusions: Floats, means: Floats) -> Floats:
    """(refits, k, width) how the means follow each refit's table of errors.

    A refit depends on the fitted columns alone, and the sandwich is of the outcome's noise given
    those. So their variances add (Bakk, Oberski and Vermunt, 2014).
    """
    tables = confusions / np.maximum(confusions.sum(2, keepdims=True), 1e-300)
    return np.asarray(np.linalg.pinv(tables[1:]) @ tables[0] @ means - means)


def _covariance(
    weights: Floats, means: Floats, counts: Floats, firsts: Floats, squares: Floats
) -> Floats:
    """(k width, k width) of the means. No row has two indicators, so their products are 0."""

    def paired(sums: Floats) -> Floats:
        """(k, k, columns)."""
        return np.dstack([weights.T @ (weights * own[:, None]) for own in sums.T])

    crossed = np.einsum("cda,db->cadb", paired(firsts), means)
    covariance = np.einsum("cda,ab->cadb", paired(squares), np.eye(means.shape[1]))
    covariance += np.einsum("cd,ca,db->cadb", paired(counts[:, None])[..., 0], means, means)
    return np.asarray(covariance - crossed - crossed.transpose(2, 3, 0, 1)).reshape(means.size, -1)


def _wald(contrasts: Floats, means: Floats, covariance: Floats, add_up: bool, dof: float) -> Wald:
    """That contrasts among the groups are zero. Of proportions that `add_up`, one is redundant."""
    width = means.shape[1]
    each = np.kron(contrasts, np.eye(width - add_up, width))
    return Wald.of(each @ means.ravel(), each @ covariance @ each.T, dof)


def diagnose_outcome(outcome: Distal, unit: str) -> Iterator[str]:
    name = short(outcome.column)
    if np.isnan(outcome.means).all():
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
