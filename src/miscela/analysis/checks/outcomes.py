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
from miscela.analysis.job import Job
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

    Those are summed twice: with the rows' weights in the means, and with those in the variances.
    """

    _additive = "_memberships", "_moments", "_levels", "_n_missing", "_n_unflagged"

    def __init__(
        self, job: Job, column: str, n_groups: int, is_corrected: bool, fence: Fence | None
    ) -> None:
        table, size = job.dataset.file.head, n_groups + job.options.noise
        self._column, self._is_categorical = column, holds_categories(table, job.options, column)
        self._order, self._n_groups = table.orders.get(column, ()), n_groups
        self._is_corrected, self._fence, self._row_weight = is_corrected, fence, job.data.row_weight
        self._design, self._seen = job.design, list[tuple[Any, ...]]()
        # With sampling weights, a row adds its weight squared to the variance.
        self._powers = 1, 2 if job.dataset.size_of_sample else 1
        self._memberships, self._moments = np.zeros((size, size)), np.zeros((3, 2, size))
        self._levels: dict[str, Floats] = {}
        middle = None if self._is_categorical else table.frame[column].fill_nan(None).median()
        self._origin = cast(float, middle or 0.0)
        self._n_missing = self._n_unflagged = 0

    def add(self, predictions: Predictions) -> None:
        # A covariate may act on the outcome directly, and the errors must be free of it.
        predictions = predictions.without_covariates()
        batch, units, size = predictions.batch, predictions.rows.units, len(self._memberships)
        values, names = self._values(batch.table)
        values = units.constant(values, f"the outcome {self._column!r}")
        weights = units.add_up(predictions.unit_weights[:, None])[:, 0] / self._row_weight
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
            return np.array([np.bincount(groups, weights**x * terms, size) for x in self._powers])

        for code in np.unique(values).astype(int).tolist() if self._is_categorical else ():
            self._levels[names[code]] = self._levels.get(names[code], 0) + summed(values == code)
            if len(self._levels) > MOST_CATEGORIES:
                raise InputError(
                    f"The outcome {self._column!r} has more than {MOST_CATEGORIES} categories. "
                    "Merge some, or make it numbers."
                )
        self._moments += [summed((values - self._origin) ** power) for power in range(3)]

    def result(self, confusions: Floats | None) -> Distal:
        """With a sandwich covariance, to which the error of the model's `confusions` is added."""
        given = filter(self._levels.__contains__, self._order)
        levels = tuple(dict.fromkeys([*given, *sort_categories(self._levels)])) or None
        # Sums of 1, of the outcome or its indicators, and of their squares.
        counts, firsts, squares = self._moments[..., None]
        if levels:
            firsts = squares = np.dstack([self._levels[x] for x in levels])
        weights = self._corrections()
        totals = counts[0, :, 0] @ weights
        known = np.flatnonzero(totals > 0).tolist()
        shown, errors = np.full((2, self._n_groups, firsts.shape[2]), np.nan)
        told = self._n_missing, self._is_corrected, not self._n_unflagged
        # Without the correction, a group that has no value spoils no other.
        if len(known) < (self._n_groups if self._is_corrected else 1):
            return Distal(self._column, levels, shown, errors, Wald(), (), *told)
        weights = weights[:, known] / totals[known]
        means = weights.T @ firsts[0]
        shifts = 0 * means[None] if confusions is None else _shifts(confusions, means)
        sums = counts[1], firsts[1], squares[1]
        if means.size <= _MOST_TESTED:
            shifts = shifts.reshape(len(shifts), -1)
            covariance = shifts.T @ shifts / len(shifts)
            if self._design:
                covariance += self._by_design(self._design, weights, means, levels)
            else:
                covariance += _covariance(weights, means, *sums)
            variances = covariance.diagonal().reshape(means.shape)
            test, pairs = self._tests(means, covariance, known)
        else:
            n, first, second = ((weights**2).T @ each for each in sums)
            variances = second - 2 * means * first + means**2 * n + (shifts**2).mean(0)
            test, pairs = Wald(), []
        shown[known], errors[known] = means + self._origin, variances.clip(0) ** 0.5
        return Distal(self._column, levels, shown, errors, test, pairs, *told)

    def _tests(
        self, means: Floats, covariance: Floats, groups: list[int]
    ) -> tuple[Wald, list[Pair]]:
        """That these groups are all alike, and that each two are."""
        k, width = means.shape
        dof = self._design.dof if self._design else math.inf

        def tested(contrasts: Floats) -> Wald:
            # Proportions add up to one, so the last is redundant.
            each = np.kron(contrasts, np.eye(width - self._is_categorical, width))
            return Wald.of(each @ means.ravel(), each @ covariance @ each.T, dof)

        identity, pairs = np.eye(k), []
        for a, b in combinations(range(k), 2) if k <= _MOST_PAIRED else ():
            each = np.kron(contrast := identity[a] - identity[b], np.eye(width))
            errors = (each @ covariance @ each.T).diagonal().clip(0) ** 0.5
            pair = groups[a], groups[b]
            pairs.append(Pair(pair, means[a] - means[b], errors, tested(contrast).p_value))
        return tested(np.diff(identity, axis=0)), pairs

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

    def _values(self, table: Table) -> tuple[Floats, Sequence[str]]:
        """Numbers, or positions among the names."""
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
    covariance += np.einsum("cd,ca,db->cadb", paired(counts)[..., 0], means, means)
    return np.asarray(covariance - crossed - crossed.transpose(2, 3, 0, 1)).reshape(means.size, -1)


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
