"""Linear regressions with random effects: y = X β_k + Z L v + e, where v ~ N(0, I).

A subject enters only through the cross-products of its design and response, so a pass costs the
same however many rows it has. The coefficients take a step of generalised least squares, and L one
of parameter-expanded EM (Liu, Rubin and Wu, 1998), which stays quick where a variance is zero.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.errors import CollapseError
from miscela.families.base import Degeneracy
from miscela.kernels.mixing import Block
from miscela.objectives.conditional.regression import LEAST_COUNT, RegressionFamily

_STARTING_STEPS = 3
_NO_VARIANCE = 1e-4  # of the residuals'


class Growth(NamedTuple):
    """`Regressions`, with the random effects that all the groups share."""

    coefficients: Floats
    variances: Floats
    slopes: Floats
    loadings: Floats
    """(k, d, q, q) L, the same for every group."""

    @property
    def is_on_boundary(self) -> bool:
        least = np.linalg.svd(self.loadings[0], compute_uv=False)[:, -1]
        return bool((least**2 < _NO_VARIANCE * self.variances.mean(0)).any())


class GrowthSums(NamedTuple):
    """`RegressionSums`, with those of the regression of the residuals on Z ⊗ v."""

    gradient: Floats
    information: Floats
    squares: Floats
    exposure: Floats
    pulls: Floats
    """(k, d, q²)."""
    normal: Floats
    """(k, d, q², q²)."""
    spreads: Floats
    """(k, d, q, q) Σ v vᵀ."""


class CrossProducts(NamedTuple):
    rows: Floats
    """(m, d (p + 1)²): for each subject and response, those of [X, y - X pooled]."""
    pooled: Floats
    """(d, p) the coefficients of one regression through all the rows."""

    @classmethod
    def of(cls, responses: Floats, design: Floats, firsts: Integers) -> Self:
        sums, pooled = [], []
        for y in responses.T:
            is_seen = ~np.isnan(y)
            pooled.append(np.linalg.lstsq(design[is_seen], y[is_seen])[0])
            both = np.where(is_seen[:, None], np.column_stack([design, y - design @ pooled[-1]]), 0)
            sums += [np.add.reduceat(both * column[:, None], firsts) for column in both.T]
        return cls(np.hstack(sums), np.array(pooled))


class _Response(NamedTuple):
    """One response of m subjects. With M = σ² I + LᵀZᵀZ L, `root` is such that M⁻¹ = rootᵀ root."""

    products: Floats
    """(p + 1, p + 1, m)."""
    variances: Floats
    """(k, 1), or (1, 1) if shared, which then goes for the next three too."""
    log_dets: Floats
    root: Floats
    """(k, q, q, m)."""
    explained: Floats
    """(k, q, p + 1, m) root LᵀZᵀ [X, y]."""
    contrasts: Floats
    """(k, p + 1), which turn [X, y] into residuals."""
    moments: Floats
    """(k, p + 1, m) [X, y]ᵀ residuals."""

    @property
    def squares(self) -> Floats:
        return np.asarray(self.contrasts[:, None] @ self.moments)[:, 0]

    @property
    def scores(self) -> Floats:
        """(k, q, 1, m) root LᵀZᵀ residuals."""
        return self.contrasts[:, None, None] @ self.explained


@dataclass(frozen=True, eq=False, kw_only=True)
class GrowthFamily(RegressionFamily):
    """Blocks hold the `rows` of `CrossProducts`. Responses and their effects are independent."""

    pooled: Floats
    names: Sequence[str]
    """Of the random terms."""
    random: Floats
    """(p, q) Z = X random, with orthonormal columns."""
    rows_for_a_subject: float

    def log_densities(self, components: Any, block: Block) -> Floats:
        total = 0.0
        for own, floor in zip(self._solved(components, block), self._added_floor, strict=True):
            n_rows = own.products[0, 0]
            squares = own.squares - (own.scores[:, :, 0] ** 2).sum(1) + floor * n_rows
            logs = n_rows * np.log(2 * math.pi * own.variances) + own.log_dets
            total -= (logs + squares / own.variances) / 2
        return np.ascontiguousarray(np.transpose(total))

    def statistics(self, components: Any, block: Block, responsibilities: Floats) -> Any:
        weights = np.ascontiguousarray(responsibilities.T)
        each = [self._sums(own, weights) for own in self._solved(components, block)]
        return GrowthSums(*(np.stack(sums, 1) for sums in zip(*each, strict=True)))

    def update(self, components: Any, stats: Any, counts: Floats) -> Any:
        coefficients, variances, _, loadings = components
        if not self.holds_coefficients:
            coefficients = coefficients + self.curvature(components, stats).step(self.n_common)
        precisions = 1 / variances[..., None, None]
        try:
            pulls = (stats.pulls[..., None] * precisions).sum(0)
            fitted = np.linalg.solve((stats.normal * precisions).sum(0), pulls)
            expansion = np.linalg.cholesky(stats.spreads.sum(0) / counts.sum())
        except np.linalg.LinAlgError:
            raise CollapseError("The random effects cannot be told apart.") from None
        gains = (fitted * (2 * stats.pulls[..., None] - stats.normal @ fitted)).sum((2, 3))
        slopes = np.trace(stats.information, 0, 2, 3) / self.n_terms
        return Growth(
            coefficients,
            self._variances(stats.squares - gains, stats.exposure),
            abs(slopes / (counts[:, None] + LEAST_COUNT)),
            fitted.reshape(expansion.shape) @ expansion + 0 * loadings,
        )

    def start(self, block: Block, responsibilities: Floats) -> Any:
        """From the pooled regression, with half its residual variance put down to subjects."""
        k, q, products = responsibilities.shape[1], self.random.shape[1], self._products(block)
        half = products[:, -1, -1].sum(1) / products[:, 0, 0].sum(1).clip(1) / 2
        variances = np.tile(half + self._added_floor + LEAST_COUNT, (k, 1))
        loadings = np.sqrt(variances / q)[..., None, None] * np.eye(q)
        components = Growth(np.tile(self.pooled, (k, 1, 1)), variances, variances, loadings)
        for _ in range(_STARTING_STEPS):
            sums = self.statistics(components, block, responsibilities)
            components = self.update(components, sums, responsibilities.sum(0))
        return components

    def count_parameters(self, n_components: int) -> int:
        q = len(self.names)
        return super().count_parameters(n_components) + len(self.links) * q * (q + 1) // 2

    def movement(self, before: Any, after: Any) -> Floats:
        old, new = (each.loadings @ each.loadings.swapaxes(2, 3) for each in (before, after))
        errors = before.variances[..., None] / self.rows_for_a_subject
        scales = np.sqrt(np.diagonal(old, 0, 2, 3) + errors)
        changes = (new - old) / (2**0.5 * scales[..., None] * scales[..., None, :])
        return np.hstack((super().movement(before, after), changes.reshape(len(old), -1)))

    def embed(self, block: Block) -> Floats:
        """The mean pull of each subject's rows on the pooled coefficients."""
        products = self._products(block)
        pulls = products[:, :-1, -1] / products[:, :1, 0].clip(1)
        return np.ascontiguousarray(pulls.reshape(-1, len(block.rows)).T)

    def degeneracies(self, components: Any, counts: Floats) -> list[Degeneracy]:
        return super().degeneracies(components, counts * self.rows_for_a_subject)

    @property
    def monotone(self) -> bool:
        """Each of the two steps is taken as if the other were not."""
        return self.holds_coefficients

    @property
    def slowness(self) -> int:
        return 4 * len(self.names)

    def _products(self, block: Block) -> Floats:
        """(d, p + 1, p + 1, m), so that the innermost loops are long."""
        size = self.n_terms + 1
        return np.ascontiguousarray(block.rows.T).reshape(len(self.links), size, size, -1)

    def _solved(self, components: Growth, block: Block) -> Iterator[_Response]:
        """By Cholesky's elimination, for all the subjects at once."""
        k, q = len(components.variances), self.random.shape[1]
        identity = np.eye(q)[..., None]
        for at, products in enumerate(self._products(block)):
            variances = components.variances[: 1 if self.shares_variances else k, at, None]
            factor = (self.random @ components.loadings[0, at]).T
            crossed = np.tensordot(factor, products[:-1], 1)
            table = np.empty((len(variances), q, 2 * q + len(products), products.shape[2]))
            table[:, :, :q] = factor @ crossed[:, :-1] + identity * variances[..., None, None]
            table[:, :, q : 2 * q], table[:, :, 2 * q :] = identity, crossed
            log_dets = -q * np.log(variances)
            for row in range(q):
                pivots = np.maximum(table[:, row, row], variances)
                log_dets = log_dets + np.log(pivots)
                table[:, row] /= np.sqrt(pivots)[:, None]
                table[:, row + 1 :] -= table[:, row, row + 1 : q, None] * table[:, row, None]
            contrasts = np.hstack(
                (self.pooled[at] - components.coefficients[:, at], np.ones((k, 1)))
            )
            parts = table[:, :, q : 2 * q], table[:, :, 2 * q :]
            moments = np.tensordot(contrasts, products, 1)
            yield _Response(products, variances, log_dets, *parts, contrasts, moments)

    def _sums(self, own: _Response, weights: Floats) -> GrowthSums:
        """For one response, given (k, m) responsibilities."""
        (k, m), q, root = weights.shape, self.random.shape[1], own.root
        explained = (own.explained * weights[:, None, None]) @ own.explained.swapaxes(2, 3)
        generalised = np.tensordot(weights, own.products, (1, 2)) - explained.sum(1)
        effects = (root * own.scores).sum(1)
        doubts = (root[:, :, :, None] * root[:, :, None]).sum(1) * own.variances[..., None, None]
        seconds = (effects[:, :, None] * effects[:, None] + doubts) * weights[:, None, None]
        designs = self.random.T @ np.tensordot(self.random.T, own.products[:-1, :-1], 1)
        normal = designs.reshape(-1, m) @ seconds.reshape(k, -1, m).swapaxes(1, 2)
        pulls = (self.random.T @ own.moments[:, :-1] * weights[:, None]) @ effects.swapaxes(1, 2)
        return GrowthSums(
            np.vecdot(generalised[:, :-1], own.contrasts[:, None]),
            generalised[:, :-1, :-1],
            np.vecdot(own.squares, weights),
            weights @ own.products[0, 0],
            pulls.reshape(k, -1),
            normal.reshape(k, q, q, q, q).swapaxes(2, 3).reshape(k, q * q, -1),
            seconds.sum(3),
        )
