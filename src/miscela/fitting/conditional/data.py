"""Rows with their predictors, arranged and whitened for fitting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from miscela.arrays import Floats, Integers, Mask
from miscela.data.columns import Columns
from miscela.data.memory import MemoryRows
from miscela.data.rows import Rows
from miscela.data.source import block_bounds
from miscela.errors import InputError
from miscela.fitting.inference.design import Design
from miscela.kernels.mixing import Block
from miscela.models.conditional import Observations, Predictors
from miscela.models.conditional.population import Population
from miscela.models.predictors import are_whole
from miscela.objectives.conditional.growth import CrossProducts
from miscela.objectives.conditional.panel import PanelData, flat_logits
from miscela.tables.table import listing

MOST_TERMS = 200
_COLLINEAR = 1e-7  # of a term's spread, left over by the terms before it
_TAIL, _REACH = 0.1, 100  # a share of the rows; multiples of the range of the others
_VALUES_FOR_A_ROW = 15  # about, in its design and its memberships


class Whitened(NamedTuple):
    """A design whose terms, but for the intercept, have mean 0, variance 1 and no correlation."""

    design: Floats
    basis: Floats
    """(p, p): coefficients in the columns' own units are basis @ those of the design."""

    @classmethod
    def of(cls, design: Floats, weights: Floats, terms: Sequence[str], option: str) -> Self:
        if len(terms) > min(MOST_TERMS, len(design) - 1):
            raise InputError(
                f"{option} makes {len(terms):,} terms, and there can be at most {MOST_TERMS}, and "
                f"fewer than the {len(design):,} values to fit. Leave some columns out."
            )
        for at in np.flatnonzero(np.ptp(design[:, 1:], axis=0) == 0)[:1]:
            raise InputError(
                f"{terms[at + 1]!r} is the same in every fitted row, so it has no effect that can "
                f"be estimated. Leave it out of {option}."
            )
        # Beside one far value, all the others would be next to a constant.
        low, high = np.quantile(design, [_TAIL, 1 - _TAIL], axis=0)
        reach = np.where(high > low, _REACH * (high - low), np.inf)
        shares, near = weights / weights.sum(), design.clip(low - reach, high + reach)
        means = np.append(0, shares @ near[:, 1:])
        spreads = np.sqrt(shares @ (near - means) ** 2)
        scaled = (near - means) / spreads
        triangle = np.asarray(np.linalg.qr(scaled * np.sqrt(shares)[:, None], mode="r"))
        for at in np.flatnonzero(abs(triangle.diagonal()) < _COLLINEAR)[:1]:
            parts = abs(np.linalg.solve(triangle[:at, :at], triangle[:at, at]))
            others = [terms[each] for each in np.flatnonzero(parts > 1e-4 * parts.max()).tolist()]
            raise InputError(
                f"{terms[at]!r} follows from {listing(others)}, so their effects cannot be told "
                f"apart. Leave one of them out of {option}."
            )
        inverse = np.linalg.inv(triangle * np.sign(triangle.diagonal())[:, None])
        basis = inverse / spreads[:, None]
        basis[0] -= means @ basis
        return cls((design - means) / spreads @ inverse, basis)


class UnitRows(MemoryRows):
    """The units' numbers, in blocks whose own values let a pass stay in the cache."""

    def __init__(self, weights: Floats, unit_size: int) -> None:
        numbers = np.arange(len(weights), dtype=np.float64)[:, None]
        super().__init__(numbers, None if (weights == 1).all() else weights)
        self._unit_size = unit_size

    def _cut(self) -> list[slice]:
        return block_bounds(self.n_rows, self._unit_size)


@dataclass(frozen=True, eq=False)
class ConditionalData:
    """What a fit is made from. Rows that lack a predictor, or every response, are left out."""

    columns: Columns
    predictors: Predictors
    observations: Observations
    design: Design | None = None
    """Of the observations."""
    is_stepwise: bool = False
    """Whether the groups are found without the covariates, which a row then need not have."""
    baseline: int = 0
    """As it was asked for."""

    def baseline_among(self, n_groups: int) -> int:
        """The last group stands in for one that a fit does not have."""
        return min(self.baseline, n_groups - 1)

    @cached_property
    def kept(self) -> Integers:
        """The rows that count, each unit's together."""
        used = np.flatnonzero(self._counts)
        return used[np.argsort(self.observations.units.of_rows[used], kind="stable")]

    @cached_property
    def fitted(self) -> Observations:
        """Those rows, with each unit's covariates in all of its own."""
        predictors, rows = self.predictors, self.observations
        values, units = rows.predictors.copy(), rows.units
        for at in map(predictors.columns.position, predictors.covariates):
            values[:, at] = units.constant(values[:, at], "a covariate")[units.of_rows]
        return rows._replace(predictors=values).of_rows(self.kept)

    @cached_property
    def population(self) -> Population:
        """Of those of them that have every predictor."""
        complete = np.flatnonzero(self.predictors.is_complete(self.fitted))
        return Population.of(self.fitted.of_rows(complete), self.predictors)

    @cached_property
    def design_of_units(self) -> Design | None:
        if self.design is None:
            return None
        units = self.fitted.units.constant(
            self.design.units[self.kept], "the sampling unit or the stratum"
        )
        return self.design._replace(units=units.astype(np.intp))

    def even_logits(self, shares: Floats) -> Floats:
        """Those that give every unit these shares."""
        return flat_logits(shares + 1e-300, len(self.predictors.terms(self.predictors.covariates)))

    def pictured(self, size: int, rng: np.random.Generator) -> Observations:
        """About so many rows: all those of some units."""
        rows, units = self.fitted, self.fitted.units
        is_shown = rng.permutation(units.size) < size * units.size / len(rows.weights)
        return rows.of_rows(np.flatnonzero(is_shown[units.of_rows]))

    @cached_property
    def units(self) -> Rows:
        """The units' numbers and weights: the engine's data."""
        return self._numbered(self._unit_weights)

    @cached_property
    def responses(self) -> Rows:
        return MemoryRows(self.fitted.responses, self.fitted.weights, columns=self.columns)

    @cached_property
    def units_with_covariates(self) -> Rows:
        is_whole = are_whole(self.predictors.unit_design(self.fitted))
        return self._numbered(self._unit_weights * is_whole)

    @cached_property
    def terms(self) -> list[str]:
        """Of the regressions."""
        return self.predictors.terms(self.predictors.given)

    @cached_property
    def given(self) -> Whitened | None:
        if not self.predictors.given:
            return None
        design = self.predictors.row_design(self.fitted)
        return Whitened.of(design, self.fitted.weights, self.terms, "--given")

    @cached_property
    def covariates(self) -> Whitened | None:
        """A unit that lacks one has a design of zeros."""
        if not (names := self.predictors.covariates):
            return None
        design, terms = self.predictors.unit_design(self.fitted), self.predictors.terms(names)
        weights, is_whole = self._unit_weights, are_whole(design)
        whitened = Whitened.of(design[is_whole], weights[is_whole], terms, "--covariates")
        design[is_whole], design[~is_whole] = whitened.design, 0
        return whitened._replace(design=design)

    @cached_property
    def block(self) -> Block:
        rows = np.ascontiguousarray(self.fitted.responses)
        return Block(rows, has_missing=bool(np.isnan(rows).any()))

    @cached_property
    def panel(self) -> PanelData:
        units, bounds, covariates = self.fitted.units, None, self.covariates
        if units.size < len(units.of_rows):
            bounds = np.searchsorted(units.of_rows, np.arange(units.size + 1))
        return PanelData(
            self.block, bounds, covariates.design if covariates and not self.is_stepwise else None
        )

    @cached_property
    def products(self) -> CrossProducts:
        assert self.given
        assert self.panel.bounds is not None
        return CrossProducts.of(self.fitted.responses, self.given.design, self.panel.bounds[:-1])

    def _numbered(self, weights: Floats) -> Rows:
        n_rows, width = self.fitted.responses.shape
        return UnitRows(weights, n_rows * (_VALUES_FOR_A_ROW + width) // len(weights))

    @cached_property
    def _unit_weights(self) -> Floats:
        return self.fitted.units.constant(self.fitted.weights, "the weight")

    @cached_property
    def _counts(self) -> Mask:
        predictors, rows = self.predictors, self.observations
        counts = predictors.has_density(rows) & (rows.weights > 0)
        if not (is_complete := counts & predictors.has_covariates(rows)).any():
            raise InputError(
                f"No row has a response together with all of {listing(predictors.columns.names)}."
            )
        return counts if self.is_stepwise else is_complete
