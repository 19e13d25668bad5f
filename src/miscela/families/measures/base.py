"""A curve with a centre and a variance for each column, on the values' scale or their logarithms'.

A censored cell counts by the probability beyond its limit, and EM puts the expected statistics of
such a value in its place (Dempster, Laird and Rubin, 1977).
"""

# mypy: no-warn-return-any

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple, Self

import numpy as np

from miscela import censoring
from miscela.arrays import Array, Floats, Integers
from miscela.covariance import STRUCTURES
from miscela.data.columns import Columns
from miscela.errors import CollapseError
from miscela.families.base import Degeneracy, check_counts
from miscela.families.crossings import changes_of_winner
from miscela.families.degeneracy import flat_limit, narrow_components
from miscela.families.family import IndependentFamily
from miscela.families.rounding import least_steps, rounding_variance
from miscela.fields import Fields
from miscela.kernels.mixing import Block, Mixing

_INDEPENDENT = STRUCTURES["VVI"]
_TRACE = 1e-6  # of every row in every starting component, so that none lacks a column
_START_BLUR = 0.1  # of a column's variance, for a starting component that is all censored
LARGEST_LOG = 340.0
"""Of a number whose square is still finite."""
_SPREADS = np.sinh(np.linspace(-14, 14, 1401))  # fine near a centre, and out to 600,000 spreads


class Curves(NamedTuple):
    centres: Floats
    """(k, d)."""
    variances: Floats
    """(k, d)."""


class CurveSums(NamedTuple):
    """(k, d) sums of responsibilities, over the rows that have the column."""

    counts: Floats
    first: Floats
    """Times a term that is near the offset from the centre, where that is small."""
    second: Floats
    """Times a term that is near its square."""


class _Cells(NamedTuple):
    """The exact or the censored cells of one column, on the family's scale."""

    column: int
    rows: slice | Integers
    points: Floats
    is_above: Array | None = None


@dataclass(frozen=True)
class MeasureFamily(IndependentFamily[Curves]):
    """With the floor, a value counts as spread over its rounding cell, as in `GaussianFamily`."""

    since_format, n_parameters = 3, 2
    takes_censored = spares_categories = True
    stored_options = ("floor", "floored", "steps", "flat_columns", "shares_variance")
    is_logged: ClassVar[bool] = True

    floor: tuple[float, ...] = ()
    """Each column's rounding variance, on the family's scale."""
    steps: tuple[float, ...] = ()
    """On a log scale, each column's last digit, which rounds small values the most."""
    flat_columns: tuple[int, ...] = ()
    """Those in which all the data has no spread, so that no component is to blame."""
    floored: bool = False
    shares_variance: bool = False

    @abstractmethod
    def _log_densities(self, offsets: Floats, variances: Floats) -> Floats:
        """On the family's scale, at these offsets from the centre."""

    @abstractmethod
    def _log_tails(self, offsets: Floats, variances: Floats, is_above: Array) -> Floats:
        """Log probabilities of lying below, or above, these offsets."""

    @abstractmethod
    def _terms(self, offsets: Floats) -> tuple[Floats, Floats]:
        """Those of `CurveSums`."""

    @abstractmethod
    def _expected_terms(
        self, offsets: Floats, variances: Floats, is_above: Array
    ) -> tuple[Floats, Floats]:
        """Of values that lie beyond these offsets."""

    @abstractmethod
    def _moved(self, sums: CurveSums, shifts: Floats) -> CurveSums:
        """The same sums about centres that have moved by this much."""

    @abstractmethod
    def _best_shifts(self, mean_first: Floats) -> Floats: ...

    @abstractmethod
    def _best_variances(self, mean_second: Floats) -> Floats:
        """Given sums about the best centres."""

    @classmethod
    def for_data(cls, columns: Columns, sample: Block) -> Self:
        values = censoring.exact_only(sample.rows)
        values = np.where(cls.domain.outside(values), np.nan, values)  # A pass will refuse these.
        points = cls._scaled(values)
        floor = rounding_variance(points)
        steps = tuple(least_steps(values).tolist()) if cls.is_logged else ()
        is_flat = np.ma.masked_invalid(points).var(0).filled(0) < floor
        flat = tuple(np.flatnonzero(is_flat).tolist())
        return cls(len(columns), tuple(floor.tolist()), steps, flat, floored=True)

    def log_densities(self, components: Curves, block: Block) -> Array:
        total = np.zeros((len(components.centres), len(block.rows)))
        for cells in self._cells(block):
            offsets, variances = _standing(components, cells)
            if cells.is_above is not None:
                total[:, cells.rows] += self._log_tails(offsets, variances, cells.is_above)
                continue
            terms = self._log_densities(offsets, variances)
            if self.floored:
                terms -= self._rounding(cells.column, cells.points) / (2 * variances)
            total[:, cells.rows] += terms - cells.points if self.is_logged else terms
        return np.ascontiguousarray(total.T)

    def statistics(self, components: Curves, block: Block, responsibilities: Array) -> CurveSums:
        sums = np.zeros((3, *components.centres.shape))
        every = np.ascontiguousarray(responsibilities.T)
        for cells in self._cells(block):
            (offsets, variances), shares = _standing(components, cells), every[:, cells.rows]
            if cells.is_above is not None:
                first, second = self._expected_terms(offsets, variances, cells.is_above)
            else:
                first, second = self._terms(offsets)
                if self.floored:
                    second += self._rounding(cells.column, cells.points)
            own = shares.sum(1), (shares * first).sum(1), (shares * second).sum(1)
            sums[:, :, cells.column] += own
        return CurveSums(*sums)

    def update(self, components: Curves, stats: CurveSums, counts: Floats) -> Curves:
        check_counts(counts, stats.counts)
        is_seen = stats.counts > 1e-200
        seen = np.where(is_seen, stats.counts, np.inf)
        shifts = self._best_shifts(stats.first / seen)
        second = self._moved(stats, shifts).second
        squares = second.sum(0) / stats.counts.sum(0) if self.shares_variance else second / seen
        squares = np.where(is_seen | self.shares_variance, squares, 1.0)
        if self.floored:
            squares = np.maximum(squares, self.floor)
        if not squares.min() > 0:
            raise CollapseError("A component has collapsed onto one value.")
        variances = self._best_variances(squares)
        variances = np.where(is_seen | self.shares_variance, variances, components.variances)
        return Curves(components.centres + shifts, variances)

    def start(self, block: Block, responsibilities: Floats) -> Curves:
        """From limits as if they were values, so wider wherever those pile up."""
        shares = responsibilities + _TRACE * responsibilities.mean(1, keepdims=True)
        values = block._replace(rows=censoring.at_limits(block.rows))
        points = np.ma.masked_invalid(self._scaled(values.rows))
        counts = np.maximum(shares.T @ ~np.isnan(values.rows), 1e-300)
        rough = Curves(shares.T @ points.filled(0) / counts, np.ones(counts.shape))
        sums = self.statistics(rough, values, shares)
        blur = (
            _START_BLUR * points.var(0).filled(0) * (shares.T @ censoring.is_censored(block.rows))
        )
        return self.update(rough, sums._replace(second=sums.second + blur), shares.sum(0))

    def count_parameters(self, n_components: int) -> int:
        return self.n_columns * (n_components + (1 if self.shares_variance else n_components))

    def movement(self, before: Curves, after: Curves) -> Floats:
        shifts = (after.centres - before.centres) / np.sqrt(before.variances)
        return np.hstack((shifts, (after.variances / before.variances - 1) / 2**0.5))

    def recentre(self, stats: CurveSums, old: Curves, new: Curves) -> CurveSums:
        return self._moved(stats, new.centres - old.centres)

    def embed(self, block: Block) -> Floats:
        return self._scaled(censoring.at_limits(block.rows))

    def without_floor(self) -> Self:
        return replace(self, floored=False) if self.floored else self

    def narrowness(self, components: Curves) -> float:
        if not self.floor:
            return 0.0
        return float((self._rounding(slice(None), components.centres) / components.variances).max())

    def degeneracies(self, components: Curves, counts: Floats) -> list[Degeneracy]:
        if not self.floor:
            return []
        covariances = _INDEPENDENT.factorize(components.variances, len(counts))
        floors = self._rounding(slice(None), components.centres)
        span = _INDEPENDENT.count_dimensions(self.n_columns)
        rules = flat_limit(self.floored), span, len(self.flat_columns), False
        return narrow_components(
            _INDEPENDENT, components.centres, covariances, counts, floors, rules
        )

    def fitted(self, components: Curves) -> tuple[Self, Curves]:
        return type(self)(self.n_columns), super().fitted(components)[1]

    @classmethod
    def decode(cls, fields: Fields, n_components: int, columns: Columns) -> tuple[Self, Curves]:
        shape = n_components, len(columns)
        curves = Curves(fields.numbers("centres", *shape), fields.positive("variances", *shape))
        return cls(len(columns)), curves

    def surprises(
        self, components: Curves, block: Block, groups: Integers, counts: Floats | None
    ) -> Floats:
        """By both tails. A censored cell is as ordinary as the most ordinary value it allows."""
        surprises = np.full(block.rows.shape, np.nan)
        for column, rows, points, is_above in self._cells(block):
            centres, variances = (each[groups[rows], column] for each in components)
            tails = partial(self._log_tails, points - centres, variances)
            if is_above is None:
                log_tails = np.minimum(tails(np.False_), tails(np.True_))
            else:
                log_tails = tails(is_above)
            surprises[rows, column] = np.maximum(-np.log(2) - log_tails, 0)
        return surprises

    def nearer_tails(self, components: Curves, points: Floats) -> tuple[Array, Floats]:
        with np.errstate(all="ignore"):
            scaled = self._scaled(np.maximum(points, self.domain.lowest))
            offsets, variances = scaled - components.centres.T, components.variances.T
            below, above = (self._log_tails(offsets, variances, x) for x in (np.False_, np.True_))
        is_end = np.isinf(offsets)
        is_past = np.where(is_end, offsets > 0, below > above)
        return is_past, np.where(is_end, -np.inf, np.minimum(below, above))

    def crossings(self, components: Curves, mixing: Mixing) -> Floats:
        grid = np.unique(components.centres + np.sqrt(components.variances) * _SPREADS)
        grid = np.exp(grid[abs(grid) < LARGEST_LOG]) if self.is_logged else grid
        return changes_of_winner(partial(self.log_densities, components), mixing, grid)

    @classmethod
    def _scaled(cls, values: Array) -> Floats:
        return np.log(values, dtype=np.float64) if cls.is_logged else np.asarray(values, np.float64)

    def _cells(self, block: Block) -> Iterator[_Cells]:
        rows, any_censored = block.rows, censoring.has_censored(block.rows)
        points = self._scaled(censoring.at_limits(rows).T)
        for column, own in enumerate(points):
            if not (any_censored or block.has_missing):
                yield _Cells(column, slice(None), own)
                continue
            is_censored = censoring.is_censored(rows[:, column])
            exact, beyond = map(np.flatnonzero, (~(is_censored | np.isnan(own)), is_censored))
            yield _Cells(column, exact, own[exact])
            if len(beyond):
                yield _Cells(column, beyond, own[beyond], censoring.is_above(rows[beyond, column]))

    def _rounding(self, column: int | slice, points: Floats) -> Floats:
        """The variance of a value that is spread evenly over its rounding cell, at these points."""
        floor = np.array(self.floor[column])
        if not self.is_logged:
            return floor
        return np.maximum(
            floor, np.exp(2 * np.minimum(np.log(self.steps[column]) - points, 0)) / 12
        )


def _standing(components: Curves, cells: _Cells) -> tuple[Floats, Floats]:
    """(k, n) offsets of the cells from the centres, and (k, 1) variances."""
    centres, variances = components
    return cells.points - centres[:, cells.column, None], variances[:, cells.column, None]
