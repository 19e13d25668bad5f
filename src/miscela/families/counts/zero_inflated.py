"""Counts of which some are zero by structure, whatever the component (Lambert, 1992)."""

# mypy: no-warn-return-any

from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.families.base import check_counts
from miscela.families.counts.base import CountFamily
from miscela.families.counts.negative_binomial import NegativeBinomialFamily
from miscela.families.poisson import PoissonFamily
from miscela.fields import Fields
from miscela.kernels.mixing import Block
from miscela.trees import add

_LEAST_CHANCE = 1e-12  # stands in for zero, so that EM can leave the boundary
_START_SHARE = 0.5  # of the zeros


class Inflated(NamedTuple):
    counts: Any
    """The components of the counts that are not structural zeros."""
    zeros: Floats
    """(k, d) chances of a structural zero, the same in every row."""


class InflatedSums(NamedTuple):
    counts: Any
    structural: Floats
    """(1, d) the expected number of structural zeros."""
    seen: Floats
    """(1, d) the number of cells."""


class ZeroInflatedFamily(CountFamily[Inflated]):
    """f(x) = Π_j (z_j [x_j = 0] + (1 - z_j) g_kj(x_j)), where g is another family's."""

    legend = "Zero-inflated counts show the mean, with the structural zeros."
    inflates: ClassVar[type[CountFamily[Any]]]

    def log_densities(self, components: Inflated, block: Block) -> Array:
        is_zero, chances = block.rows == 0, _chances(components)
        total = self._plain.log_densities(components.counts, _without(block, is_zero))
        total += is_zero @ np.log(chances + self._chance_zeros(components))
        return total + (block.rows > 0) @ np.log1p(-chances)

    def statistics(
        self, components: Inflated, block: Block, responsibilities: Array
    ) -> InflatedSums:
        is_zero, chances = block.rows == 0, _chances(components)
        zeros, by_chance = is_zero.T @ responsibilities, self._chance_zeros(components)
        each = zeros / (chances + by_chance)
        counts = add(
            self._plain.statistics(components.counts, _without(block, is_zero), responsibilities),
            self._plain.statistics(components.counts, self._lone_zeros, each * by_chance),
        )
        seen = responsibilities.sum(1) @ ~np.isnan(block.rows)
        return InflatedSums(counts, (each * chances).sum(1)[None], seen[None])

    def update(self, components: Inflated, stats: InflatedSums, counts: Floats) -> Inflated:
        check_counts(counts, stats.structural, stats.seen - stats.structural)
        zeros = (stats.structural / np.maximum(stats.seen, 1e-300)).clip(0, 1)
        own = self._plain.update(components.counts, stats.counts, counts)
        return Inflated(own, zeros.repeat(len(counts), 0))

    def start(self, block: Block, responsibilities: Floats) -> Inflated:
        weights = responsibilities.sum(1)
        seen = np.maximum(weights @ ~np.isnan(block.rows), 1e-300)
        zeros = _START_SHARE * (weights @ (block.rows == 0)) / seen
        own = self._plain.start(_without(block, block.rows == 0), responsibilities)
        return Inflated(own, np.tile(zeros, (responsibilities.shape[1], 1)))

    def count_parameters(self, n_components: int) -> int:
        return self._plain.count_parameters(n_components) + self.n_columns

    def movement(self, before: Inflated, after: Inflated) -> Floats:
        zeros = 2 * (np.sqrt(abs(after.zeros)) - np.sqrt(abs(before.zeros)))
        return np.hstack((self._plain.movement(before.counts, after.counts), zeros))

    def reorder(self, stats: InflatedSums, order: Integers) -> InflatedSums:
        return stats._replace(counts=self._plain.reorder(stats.counts, order))

    def recentre(self, stats: InflatedSums, old: Inflated, new: Inflated) -> InflatedSums:
        return stats._replace(counts=self._plain.recentre(stats.counts, old.counts, new.counts))

    def embed(self, block: Block) -> Floats:
        """Zeros count as gaps. A component that began on them alone would stay there."""
        return self._plain.embed(_without(block, block.rows == 0))

    def draw(self, components: Inflated, groups: Integers, rng: np.random.Generator) -> Floats:
        counts = self._plain.draw(components.counts, groups, rng)
        return counts * (rng.random(counts.shape) >= components.zeros[groups])

    def expectations(self, components: Inflated) -> Floats:
        return (1 - components.zeros) * self._plain.expectations(components.counts)

    def variances(self, components: Inflated) -> Floats:
        means, variances = self._bulk(components)
        return (1 - components.zeros) * (variances + components.zeros * means**2)

    def attributes(self, components: Inflated) -> dict[str, Any]:
        return self._plain.attributes(components.counts)

    def parameters(self, components: Inflated) -> dict[str, Floats]:
        own = self._plain.parameters(components.counts) or {"mean": self._bulk(components)[0]}
        return own | {"zero_probability": components.zeros}

    def encode(self, components: Inflated) -> dict[str, Any]:
        return self._plain.encode(components.counts) | {"zero_probabilities": components.zeros[0]}

    @classmethod
    def decode(cls, fields: Fields, n_components: int, columns: Columns) -> tuple[Self, Inflated]:
        counts = cls.inflates.decode(fields, n_components, columns)[1]
        zeros = fields.positive("zero_probabilities", len(columns), or_zero=True)
        if zeros.max() > 1:
            raise fields.complaint("zero_probabilities", "must not be above 1")
        return cls(len(columns)), Inflated(counts, np.tile(zeros, (n_components, 1)))

    def tails(self, components: Inflated, counts: Floats) -> tuple[Floats, Floats]:
        zeros, (below, above) = components.zeros[:, 0], self._plain.tails(components.counts, counts)
        return zeros + (1 - zeros) * below, (1 - zeros) * above

    def _bulk(self, components: Inflated) -> tuple[Floats, Floats]:
        return self._plain.expectations(components.counts), self._plain.variances(components.counts)

    def _chance_zeros(self, components: Inflated) -> Floats:
        """(d, k) the probability of a zero that is not structural."""
        logs = self._plain.log_densities(components.counts, self._lone_zeros)
        return (1 - _chances(components)) * np.exp(logs)

    @cached_property
    def _plain(self) -> CountFamily[Any]:
        return self.inflates(self.n_columns)

    @cached_property
    def _lone_zeros(self) -> Block:
        """For each column, a row that has a zero there and nothing else."""
        return Block(np.where(np.eye(self.n_columns), 0.0, np.nan), has_missing=True)


class ZeroInflatedPoissonFamily(ZeroInflatedFamily):
    name, title = "zero_inflated_poisson", "zero-inflated Poisson"
    inflates, has_free_spread = PoissonFamily, False


class ZeroInflatedNegativeBinomialFamily(ZeroInflatedFamily):
    name, title = "zero_inflated_negative_binomial", "zero-inflated negative binomial"
    legend = "Zero-inflated counts show the mean (standard deviation), with the structural zeros."
    inflates, is_robust = NegativeBinomialFamily, True


def _chances(components: Inflated) -> Floats:
    """(d, 1)."""
    return components.zeros[0, :, None].clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)


def _without(block: Block, unwanted: Array) -> Block:
    return Block(np.where(unwanted, np.nan, block.rows), has_missing=True)
