"""How the groups relate to a column that was not fitted."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from miscela.agreement import adjusted_rand
from miscela.analysis.checks.accumulators import Accumulator
from miscela.analysis.predictions import Predictions
from miscela.arrays import Array, Floats
from miscela.data.categories import name_of, sort_categories
from miscela.fitting.inference.design import Design
from miscela.report.findings import Comparison
from miscela.tables.roles import MOST_CATEGORIES
from miscela.words import rounding_for


class Crosstab(Accumulator):
    """With `cuts`, a column of numbers is compared by the ranges between them."""

    _additive = ("_counts",)

    def __init__(
        self, column: str, n_groups: int, design: Design | None, cuts: Sequence[float] = ()
    ) -> None:
        self._design, self._seen = design, list[tuple[Array, ...]]()
        self._column, self._n_groups, self._cuts = column, n_groups, cuts
        self._ranges = [f"up to {cut:.12g}" for cut in cuts] + [f"over {x:.12g}" for x in cuts[-1:]]
        self._counts: defaultdict[str, Floats] = defaultdict(partial(np.zeros, n_groups))

    def add(self, predictions: Predictions) -> None:
        if len(self._counts) > MOST_CATEGORIES:
            return  # A stream has shown further down that this is no column of categories.
        values, weights = predictions.batch.table.frame[self._column], predictions.unit_weights
        if self._cuts:
            # NaN comes after infinity.
            ranges = np.searchsorted([*self._cuts, math.inf], values.cast(pl.Float64).to_numpy())
            values = pl.Series([*self._ranges, None]).gather(ranges)
        for level in values.drop_nulls().unique().head(MOST_CATEGORIES + 1):
            name, own = str(name_of(level)), weights * values.eq_missing(level).to_numpy()
            self._counts[name] += predictions.by_group(own)[: self._n_groups]
            if self._design:
                at = np.flatnonzero(own)
                rows, names = predictions.batch.rows.start + at, np.full(len(at), name, object)
                self._seen.append((rows, predictions.bins[at], own[at], names))

    def result(self, row_weight: float, unit: float) -> Comparison | None:
        """`row_weight` counts as one independent row. A weight of 1 is `unit` in the table."""
        levels = [x for x in sort_categories(self._counts, self._ranges) if self._counts[x].any()]
        if not 1 < len(levels) <= len(self._counts) <= MOST_CATEGORIES:
            return None
        counts = np.column_stack([self._counts[level] for level in levels])
        if self._design:
            row_weight = max(self._weight_of_a_row(self._design, levels, counts), row_weight)
        rows = counts / row_weight
        return Comparison(
            self._column, levels, counts * unit, adjusted_rand(rows), *association(rows)
        )

    def _weight_of_a_row(self, design: Design, levels: Sequence[str], counts: Floats) -> float:
        """By the cells' mean design effect: Rao and Scott's (1981) first-order correction."""
        rows, groups, weights, names = map(np.concatenate, zip(*self._seen, strict=True))
        design, total, variance = design.of_rows(rows), counts.sum(), 0.0
        shares, of_levels = counts.sum(1) / total, counts.sum(0) / total
        residuals = (
            (np.equal.outer(names, levels) - of_levels) * weights[:, None] / np.sqrt(of_levels)
        )
        for group in np.flatnonzero(shares):
            own = ((groups == group) - shares[group])[:, None] / shares[group] ** 0.5
            variance += (design.deviations(residuals * own) ** 2).sum()
        return float(variance / total / max((np.count_nonzero(shares) - 1) * (len(levels) - 1), 1))


def quartiles_of(values: pl.Series) -> list[float]:
    """Rounded, as far as they then stay apart."""
    numbers = values.cast(pl.Float64).to_numpy()
    if not len(numbers := numbers[np.isfinite(numbers)]):
        return []
    quartiles = np.quantile(numbers, [0.25, 0.5, 0.75], method="lower")
    show = rounding_for([np.ptp(quartiles) / 2])
    return sorted({float(show(each)) for each in quartiles})


def association(counts: Floats) -> tuple[float, float]:
    """Cramér's V less what chance gives, and the p-value of Pearson's χ² test.

    Tables with many small cells do not follow the χ² distribution. So the statistic is referred to
    a gamma distribution with its exact mean and variance under permutation (Haldane, 1940).
    """
    from scipy.special import gammaincc

    counts = counts[counts.any(1)][:, counts.any(0)]
    n, (r, c) = float(counts.sum()), counts.shape
    if min(r, c) < 2 or n <= max(r, c, 3):
        return 0.0, 1.0
    rows, columns = counts.sum(1), counts.sum(0)
    expected = np.outer(rows, columns) / n
    statistic = float(((counts - expected) ** 2 / expected).sum())
    sigma, tau = ((n * (1 / sums).sum() - len(sums) ** 2) / (n - 2) for sums in (rows, columns))
    nu, mu = ((size - 1) * (n - size) / (n - 1) for size in (r, c))
    mean = n * (r - 1) * (c - 1) / (n - 1)
    variance = 2 * n / (n - 3) * (nu - sigma) * (mu - tau) + n**2 / (n - 1) * sigma * tau
    if variance < 1e-9 * mean:  # every permutation gives the same
        return 0.0, 1.0
    v = math.sqrt(max(statistic - mean, 0) / (n * (min(r, c) - 1) - mean))
    return v, float(gammaincc(mean**2 / variance, statistic * mean / variance))
