"""Any family, for units of several rows, and with shares that depend on the units' covariates.

A unit is what belongs to a group: a subject, or else a row. The engine sees a table with one
column, the units' numbers, so it samples, weighs and searches them as it does any rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.families.base import Degeneracy
from miscela.kernels import e_step, memberships
from miscela.kernels.memberships import log_softmax
from miscela.kernels.mixing import Assignment, Block, Mixing, Totals
from miscela.objectives.conditional.newton import RIDGE, Curvature, Reach
from miscela.objectives.conditional.wrapper import WrappingFamily


class PanelData(NamedTuple):
    block: Block
    """The units' rows, each unit's together."""
    bounds: Integers | None
    """(m + 1,) where each unit's rows begin; None if each is one row."""
    covariates: Floats | None
    """(m, q) the design of the shares."""

    def of(self, units: Block) -> "PanelData":
        """The part that these units make up."""
        numbers = units.rows[:, 0].astype(np.intp)
        if not (numbers[1:] - numbers[:-1] == 1).all():
            chosen: Any = numbers
        elif len(numbers) == self.n_units:
            return self
        else:
            chosen = slice(numbers[0], numbers[-1] + 1)
        rows, bounds = chosen, None
        if self.bounds is not None:
            firsts = self.bounds[numbers]
            sizes = self.bounds[numbers + 1] - firsts
            bounds = np.append(0, np.cumsum(sizes))
            rows = np.arange(bounds[-1]) + np.repeat(firsts - bounds[:-1], sizes)
        covariates = None if self.covariates is None else self.covariates[chosen]
        return PanelData(self.block._replace(rows=self.block.rows[rows]), bounds, covariates)

    @property
    def n_units(self) -> int:
        return len(self.block.rows) if self.bounds is None else len(self.bounds) - 1

    def add_up(self, of_rows: Floats) -> Floats:
        return of_rows if self.bounds is None else np.add.reduceat(of_rows, self.bounds[:-1])

    def spread(self, of_units: Floats) -> Floats:
        bounds = self.bounds
        return of_units if bounds is None else of_units.repeat(bounds[1:] - bounds[:-1], 0)


class PanelComponents(NamedTuple):
    own: Any
    """The family's."""
    logits: Floats | None
    """(k, q): a unit's shares are softmax(logits @ covariates)."""


class PanelSums(NamedTuple):
    own: Any
    counts: Floats
    """(k,) of rows, where the mixture counts units."""
    logits: Curvature | None
    """(kq,) and (kq, kq)."""


@dataclass(frozen=True, eq=False)
class PanelFamily(WrappingFamily[PanelComponents]):
    """p(unit) = Σ_k π_k(z) Π_rows f_k(row).

    With covariates the mixture's own weights are only the mean shares, and the logits rule.
    """

    panel: PanelData
    ridge: float = RIDGE
    holds_logits: bool = False
    holds_own: bool = False

    def expect(
        self, components: PanelComponents, mixing: Mixing, block: Block
    ) -> tuple[Totals, PanelSums]:
        panel = self.panel.of(block)
        log_densities = self._log_densities(components, panel)
        if panel.covariates is None or components.logits is None:
            totals, responsibilities = e_step.expect(log_densities, mixing, block)
            return totals, self._sums(components, panel, responsibilities)
        scores, even = panel.covariates @ components.logits.T, _even(components.logits)
        totals, responsibilities = e_step.expect(log_densities + scores, even, block)
        normaliser, shares = e_step.expect(scores, even, block._replace(labels=None))
        curvature = _curvature(panel.covariates, responsibilities, shares, block.weights)
        return (
            totals._replace(log_likelihood=totals.log_likelihood - normaliser.log_likelihood),
            self._sums(components, panel, responsibilities)._replace(logits=curvature),
        )

    def assign(
        self, components: PanelComponents, mixing: Mixing, block: Block, with_memberships: bool
    ) -> Assignment:
        panel = self.panel.of(block)
        joint = self._log_densities(components, panel)
        if panel.covariates is not None and components.logits is not None:
            joint = joint + log_shares(components.logits, panel.covariates)
            mixing = _even(components.logits)
        return memberships.assign(joint, mixing, block, with_memberships)

    def log_densities(self, components: PanelComponents, block: Block) -> Floats:
        return self._log_densities(components, self.panel.of(block))

    def statistics(
        self, components: PanelComponents, block: Block, responsibilities: Floats
    ) -> PanelSums:
        """Without those of the logits, which only `expect` gathers."""
        return self._sums(components, self.panel.of(block), responsibilities)

    def update(
        self, components: PanelComponents, stats: PanelSums, counts: Floats
    ) -> PanelComponents:
        own, logits = components
        if logits is not None and stats.logits and not self.holds_logits:
            steps: Floats = self.curvature(logits, stats.logits).step().reshape(len(logits), -1)
            contrasts = (steps[:, None] - steps).reshape(len(steps) ** 2, -1)
            logits = logits + steps * self._reach.safe_shares(contrasts).min()
        own = own if self.holds_own else self.inner.update(own, stats.own, stats.counts)
        return PanelComponents(own, logits)

    def curvature(self, logits: Floats, sums: Curvature) -> Curvature:
        return sums.with_prior(logits.ravel(), self.ridge)

    def start(self, block: Block, responsibilities: Floats) -> PanelComponents:
        panel, logits = self.panel.of(block), None
        if panel.covariates is not None:
            logits = flat_logits(responsibilities.sum(0) + 1e-12, panel.covariates.shape[1])
        own = self.inner.start(panel.block, panel.spread(responsibilities))
        return PanelComponents(own, logits)

    def count_parameters(self, n_components: int) -> int:
        """The intercepts of the logits are the mixture's weights."""
        covariates = self.panel.covariates
        n_slopes = 0 if covariates is None else (n_components - 1) * (covariates.shape[1] - 1)
        return self.inner.count_parameters(n_components) + n_slopes

    def movement(self, before: PanelComponents, after: PanelComponents) -> Floats:
        own = self._mean_size**0.5 * self.inner.movement(before.own, after.own)
        if before.logits is None or after.logits is None:
            return own  # type: ignore[no-any-return]
        steps = (after.logits - before.logits)[:, 1:]
        return np.concatenate((own, steps - steps.sum(0) / len(steps)), axis=1)

    def embed(self, block: Block) -> Floats:
        """The mean of each unit's rows."""
        panel = self.panel.of(block)
        points = self.inner.embed(panel.block)
        counts = panel.add_up(1.0 - np.isnan(points))
        return panel.add_up(np.nan_to_num(points)) / np.where(counts > 0, counts, np.nan)

    def select(self, components: PanelComponents, order: Integers) -> PanelComponents:
        own, logits = components
        logits = None if logits is None else logits[order] - logits[order].mean(0)
        return PanelComponents(self.inner.select(own, order), logits)

    def penalty(self, components: PanelComponents) -> float:
        own, logits = components
        squares = 0.0 if logits is None else float((logits**2).sum())
        return self.inner.penalty(own) - self.ridge / 2 * squares

    @property
    def slowness(self) -> int:
        return round(self.inner.slowness * self._mean_size)

    def degeneracies(self, components: PanelComponents, counts: Floats) -> list[Degeneracy]:
        return self.inner.degeneracies(components.own, counts * self._mean_size)

    def _log_densities(self, components: PanelComponents, panel: PanelData) -> Floats:
        return panel.add_up(self.inner.log_densities(components.own, panel.block))

    def _sums(
        self, components: PanelComponents, panel: PanelData, responsibilities: Floats
    ) -> PanelSums:
        of_rows = panel.spread(responsibilities)
        own = self.inner.statistics(components.own, panel.block, of_rows)
        return PanelSums(own, np.ones(len(of_rows)) @ of_rows, None)

    @cached_property
    def _mean_size(self) -> float:
        return len(self.panel.block.rows) / self.panel.n_units

    @cached_property
    def _reach(self) -> Reach:
        assert self.panel.covariates is not None
        return Reach.of(self.panel.covariates)


def log_shares(logits: Floats, covariates: Floats) -> Floats:
    """(m, k)."""
    return log_softmax(covariates @ logits.T)


def flat_logits(counts: Floats, n_terms: int) -> Floats:
    """(k, q) with no slopes, under which every unit's shares are in proportion to the counts."""
    logs = np.log(counts)
    return np.outer(logs - logs.mean(), np.eye(1, n_terms))


def _even(logits: Floats) -> Mixing:
    return Mixing(np.zeros(len(logits)))


def _curvature(
    covariates: Floats, responsibilities: Floats, shares: Floats, weights: Floats | None
) -> Curvature:
    """Of the multinomial logit. Both (m, k) arrays have been multiplied by the weights."""
    (m, k), q = shares.shape, covariates.shape[1]
    terms = np.ascontiguousarray(covariates.T)
    products = (np.ascontiguousarray(shares.T)[:, None] * terms).reshape(k * q, m)
    information = -(products if weights is None else products / weights) @ products.T
    every = np.arange(k)
    information.reshape(k, q, k, q)[every, :, every] += (products @ covariates).reshape(k, q, q)
    return Curvature(((responsibilities - shares).T @ covariates).ravel(), information)
