"""Gaussian components with any covariance structure."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from miscela import covariance
from miscela.arrays import Array, Floats, Integers
from miscela.covariance import Covariances, Structure
from miscela.covariance.prior import ConjugatePrior
from miscela.families.degeneracy import floor_ratios, narrow_components
from miscela.families.family import Degeneracy, Family
from miscela.kernels import gaussian as kernel
from miscela.kernels.gaussian import Moments, Shapes
from miscela.kernels.mixing import Assignment, Block, Mixing, Totals

_LEAST_COUNT = 1e-300


class Gaussians(NamedTuple):
    means: Floats
    covariances: Covariances
    dofs: Floats | None = None
    """Only Student's t has these; its `covariances` are then scale matrices."""


@dataclass(frozen=True, eq=False)
class GaussianFamily(Family[Gaussians]):
    """N(μ_k, Σ_k), optionally guarded against collapse.

    With D = diag(floor), the guard adds D to each covariance estimate and -tr(Σ⁻¹D)/2 to each
    log density. That is EM's bound for values spread over their rounding cells, so it keeps
    EM monotone, follows each column's units, and gives a spike on tied values nothing to gain.
    """

    structure: Structure
    n_columns: int
    floor: Floats | None = None
    """(d,) rounding variances. They judge `degeneracies` even when `floored` is false."""
    floored: bool = False
    ridge: float = 0.0
    prior: ConjugatePrior | None = None
    fixed_means: bool = False
    fixed_covariances: bool = False
    n_flat_directions: int = 0
    """Directions in which the data as a whole has no spread, so no component is to blame."""
    _identities: dict[int, Covariances] = field(default_factory=dict, init=False, repr=False)

    def expect(self, components: Gaussians, mixing: Mixing, block: Block) -> tuple[Totals, Moments]:
        return kernel.expect(self.shapes(components), mixing, self._precise(block))

    def assign(
        self, components: Gaussians, mixing: Mixing, block: Block, with_memberships: bool
    ) -> Assignment:
        return kernel.assign(self.shapes(components), mixing, block, with_memberships)

    def log_densities(self, components: Gaussians, block: Block) -> Array:
        return kernel.log_densities(self.shapes(components), block)

    def statistics(self, components: Gaussians, block: Block, responsibilities: Array) -> Moments:
        return kernel.moments(self.shapes(components), self._precise(block), responsibilities)

    def shapes(self, components: Gaussians) -> Shapes:
        """The components as the kernels take them."""
        means, (_, whiteners, log_scales, _), dofs = components
        if self.floored:
            traces = (whiteners * whiteners).reshape(len(whiteners), -1) @ self._half_floors
            log_scales = log_scales - traces
        return Shapes(means, whiteners, log_scales, dofs)

    def update(self, components: Gaussians, stats: Moments, counts: Floats) -> Gaussians:
        return self._estimate(components, stats, counts, self.fixed_means, self.fixed_covariances)

    def start(self, block: Block, responsibilities: Floats) -> Gaussians:
        counts = responsibilities.sum(0)
        if block.has_missing:
            # Independent columns fill the gaps neutrally before any covariance is known.
            means, variances = _observed_moments(block.rows, responsibilities)
            neutral = self._independent(variances + self._added_floor + _LEAST_COUNT, counts)
        else:
            means = responsibilities.T @ block.rows / (counts + _LEAST_COUNT)[:, None]
            neutral = self._identity(len(counts))
        stats = kernel.moments(
            Shapes(means, neutral.whiteners, neutral.log_dets), block, responsibilities
        )
        return self._estimate(Gaussians(means, neutral), stats, counts)

    def from_arrays(self, means: Floats, matrices: Floats, weights: Floats) -> Gaussians:
        """Components with these means and (k, d, d) matrices, which must have the structure."""
        compact = covariance.compact(self.structure, matrices, weights)
        return Gaussians(
            np.array(means, float, order="C"), covariance.factorize(compact, len(means))
        )

    def count_parameters(self, n_components: int) -> int:
        means = n_components * self.n_columns
        covariances = self.structure.count_parameters(n_components, self.n_columns)
        return means * (not self.fixed_means) + covariances * (not self.fixed_covariances)

    def movement(self, before: Gaussians, after: Gaussians) -> Floats:
        """W Δμ and W ΔΣ Wᵀ / √2, where W whitens the earlier component."""
        whiteners = before.covariances.whiteners
        shift = after.means - before.means
        change = after.covariances.matrices - before.covariances.matrices
        if whiteners.ndim == 2:
            return np.concatenate((whiteners * shift, 0.5**0.5 * whiteners**2 * change), axis=1)
        moves = np.empty((len(shift), self.n_columns + 1, self.n_columns))
        moves[:, 0] = (whiteners @ shift[:, :, None])[:, :, 0]
        moves[:, 1:] = 0.5**0.5 * whiteners @ change @ whiteners.mT
        return moves.reshape(len(shift), -1)

    def draw(self, components: Gaussians, groups: Integers, rng: np.random.Generator) -> Floats:
        return components.means[groups] + self._deviations(components, groups, rng)

    def expectations(self, components: Gaussians) -> Floats:
        return components.means

    def select(self, components: Gaussians, order: Integers) -> Gaussians:
        means, (matrices, whiteners, log_dets, axes), dofs = components
        each = slice(None) if self.structure.form == "tied" else order
        covariances = Covariances(matrices[each], whiteners[each], log_dets[order], axes)
        return Gaussians(means[order], covariances, None if dofs is None else dofs[order])

    def recentre(self, stats: Moments, old: Gaussians, new: Gaussians) -> Moments:
        step = new.means - old.means
        first = stats.first - stats.scaled_counts[:, None] * step
        if self.structure.form == "diagonal":
            change = (stats.first + first) * step
        else:
            change = stats.first[:, :, None] * step[:, None] + step[:, :, None] * first[:, None]
        if self.structure.form == "tied":
            change = change.sum(0, keepdims=True)
        return stats._replace(first=first, second=stats.second - change)

    def penalty(self, components: Gaussians) -> float:
        if self.prior is None:
            return 0.0
        return self.prior.log_density(self.structure, components.means, components.covariances)

    @property
    def monotone(self) -> bool:
        return self.ridge == 0

    @property
    def compares_columns(self) -> bool:
        return self.structure.name in ("EII", "VII")

    def without_floor(self) -> Self:
        return replace(self, floored=False) if self.floored else self

    def narrowness(self, components: Gaussians) -> float:
        if self.floor is None or self.fixed_covariances:
            return 0.0
        return float(floor_ratios(components.covariances.whiteners, self.floor).max())

    def degeneracies(self, components: Gaussians, counts: Floats) -> list[Degeneracy]:
        if self.floor is None or self.fixed_covariances:
            return []
        means, covariances, _ = components
        own_shapes = self.structure.has_own_shapes and self.prior is None
        return narrow_components(
            means, covariances, counts, self.floor, self.floored, self.n_flat_directions, own_shapes
        )

    def _estimate(
        self,
        components: Gaussians,
        stats: Moments,
        counts: Floats,
        keep_means: bool = False,
        keep_covariances: bool = False,
    ) -> Gaussians:
        means, covariances, dofs = components
        if self.prior:
            stats, counts = self.prior.augment(self.structure, means, stats, counts)
        scaled_counts, first, second, _ = stats
        if keep_means:
            first = np.zeros_like(means)
        if keep_covariances:
            return Gaussians(
                means + first / (scaled_counts + _LEAST_COUNT)[:, None], covariances, dofs
            )
        sums = (means, first, second, scaled_counts, counts)
        allows_floor = (self._added_floor, self.ridge)
        return Gaussians(
            *covariance.update(self.structure, *sums, *allows_floor, covariances), dofs
        )

    def _independent(self, variances: Floats, counts: Floats) -> Covariances:
        if self.structure.form == "diagonal":  # wide data has no room for a square matrix
            return covariance.factorize(variances, len(counts))
        matrices = covariance.compact(
            self.structure, covariance.expand(variances, len(counts)), counts
        )
        return covariance.factorize(matrices, len(counts))._replace(axes=np.eye(self.n_columns))

    def _identity(self, n_components: int) -> Covariances:
        if n_components not in self._identities:
            ones = np.ones((n_components, self.n_columns))
            self._identities[n_components] = self._independent(ones, ones[:, 0])
        return self._identities[n_components]

    def _deviations(
        self, components: Gaussians, groups: Integers, rng: np.random.Generator
    ) -> Floats:
        deviations = rng.standard_normal((len(groups), self.n_columns))
        matrices = components.covariances.matrices
        if matrices.ndim == 2:
            return deviations * np.sqrt(matrices)[groups]
        factors = np.linalg.cholesky(matrices)
        for group in np.unique(groups):
            members = groups == group
            deviations[members] = deviations[members] @ factors[group % len(factors)].T
        return deviations

    def _precise(self, block: Block) -> Block:
        # Single-precision sums are too coarse for a variance that sits at the floor.
        if self.floored and isinstance(block.rows, np.ndarray) and block.rows.itemsize < 8:
            return block._replace(rows=block.rows.astype(np.float64))
        return block

    @cached_property
    def _added_floor(self) -> Floats:
        return self.floor if self.floored and self.floor is not None else np.zeros(self.n_columns)

    @cached_property
    def _half_floors(self) -> Floats:
        """Lines up with the flattened entries of one whitener."""
        repeats = 1 if self.structure.form == "diagonal" else self.n_columns
        return np.tile(self._added_floor / 2, repeats)


def _observed_moments(rows: Floats, responsibilities: Floats) -> tuple[Floats, Floats]:
    """(k, d) means and variances of the observed cells, with a trace of every row in each."""
    seen = ~np.isnan(rows)
    filled = np.where(seen, rows, 0.0)
    responsibilities = responsibilities + 1e-6 * responsibilities.mean(1, keepdims=True)
    counts = responsibilities.T @ seen + _LEAST_COUNT
    means = responsibilities.T @ filled / counts
    squares = [
        own @ ((filled - mean) * seen) ** 2
        for own, mean in zip(responsibilities.T, means, strict=True)
    ]
    return means, np.array(squares) / counts
