"""Any family, for rows whose group follows a Markov chain (Baum and others, 1970).

The engine sees a table with one column, the rows' numbers. Where a sample of them is broken, a new
chain begins. The mixture's own weights are then only the groups' shares of the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from miscela import policy
from miscela.arrays import Floats, Integers, Mask
from miscela.families.base import check_counts
from miscela.kernels.chains import LEAST_CHANCE, Chains, Smoothed
from miscela.kernels.mixing import Assignment, Block, Mixing, Totals
from miscela.objectives.conditional.wrapper import WrappingFamily

_BLUR = 0.05  # of starting chances, since EM cannot raise one that is zero
_RULED_OUT = -1e300


class Series(NamedTuple):
    """Rows in the order of their subjects, and then of time."""

    block: Block
    begins: Mask
    waits: Integers
    """As `Chains.of` takes them."""

    def of(self, numbered: Block) -> tuple[Block, Chains]:
        """The part that these rows make up."""
        numbers, weights = numbered.rows[:, 0], numbered.weights
        is_cut = np.append(numbers[0] > 0, numbers[1:] - numbers[:-1] != 1)
        is_run = not is_cut[1:].any()
        chosen = slice(int(numbers[0]), int(numbers[-1]) + 1) if is_run else numbers.astype(np.intp)
        if weights is not None:
            is_cut[1:] |= weights[1:] != weights[:-1]
        begins = self.begins[chosen]
        chains = Chains.of(begins | is_cut, self.waits[chosen] * (begins | ~is_cut))
        return self.block._replace(rows=self.block.rows[chosen]), chains


class ChainComponents(NamedTuple):
    own: Any
    """The family's."""
    chances: Floats
    """(k + 1, k) of moving from each group to each, and last of beginning in each."""


class ChainSums(NamedTuple):
    own: Any
    moves: Floats
    """Counts, laid out as the chances are."""


@dataclass(frozen=True, eq=False)
class ChainFamily(WrappingFamily[ChainComponents]):
    """p(rows) = Σ_path π(path_1) Π_t A(path_t-1, path_t) Π_t f_path_t(row_t)."""

    series: Series
    pseudo_count: float = policy.PSEUDO_COUNT
    """The floor, as for categories."""
    holds_chances: bool = False

    def expect(
        self, components: ChainComponents, mixing: Mixing, block: Block
    ) -> tuple[Totals, ChainSums]:
        rows, (memberships, logs, moves) = self._smoothed(components, block, block.weights)
        log_likelihood = logs.sum() if block.weights is None else logs @ block.weights
        totals = Totals(float(log_likelihood), np.ones(len(logs)) @ memberships, 0.0)
        return totals, ChainSums(self.inner.statistics(components.own, rows, memberships), moves)

    def assign(
        self, components: ChainComponents, mixing: Mixing, block: Block, with_memberships: bool
    ) -> Assignment:
        memberships, logs, _ = self._smoothed(components, block, None)[1]
        groups = memberships.argmax(1)
        certainty = memberships[np.arange(len(groups)), groups]
        return Assignment(groups, logs, certainty, memberships if with_memberships else None)

    def log_densities(self, components: ChainComponents, block: Block) -> Floats:
        return np.asarray(self.inner.log_densities(components.own, self.series.of(block)[0]))

    def statistics(
        self, components: ChainComponents, block: Block, responsibilities: Floats
    ) -> ChainSums:
        """As if a row's group told nothing more of the next's than its memberships do."""
        rows, chains = self.series.of(block)
        own = self.inner.statistics(components.own, rows, responsibilities)
        return ChainSums(own, _moves(chains, responsibilities))

    def update(
        self, components: ChainComponents, stats: ChainSums, counts: Floats
    ) -> ChainComponents:
        check_counts(counts, stats.moves)
        chances = components.chances
        if not self.holds_chances:
            chances = _normalised(stats.moves.clip(0) + self.pseudo_count)
        return ChainComponents(self.inner.update(components.own, stats.own, counts), chances)

    def start(self, block: Block, responsibilities: Floats) -> ChainComponents:
        rows, chains = self.series.of(block)
        chances = _blurred(_normalised(_moves(chains, responsibilities)))
        return ChainComponents(self.inner.start(rows, responsibilities), chances)

    def count_parameters(self, n_components: int) -> int:
        """The first row's chances take the place of the mixture's weights."""
        return self.inner.count_parameters(n_components) + n_components * (n_components - 1)

    def movement(self, before: ChainComponents, after: ChainComponents) -> Floats:
        changes = 2 * (np.sqrt(abs(after.chances)) - np.sqrt(abs(before.chances)))
        firsts = changes[-1:].T * self._share_of_firsts**0.5
        return np.hstack((self.inner.movement(before.own, after.own), changes[:-1], firsts))

    def embed(self, block: Block) -> Floats:
        return self.inner.embed(self.series.of(block)[0])

    def select(self, components: ChainComponents, order: Integers) -> ChainComponents:
        """A group that is taken twice shares its chances with its twin."""
        own, chances = components
        kept = _normalised(chances[np.append(order, -1)][:, order] / np.bincount(order)[order])
        is_renumbered = len(order) == chances.shape[1]
        return ChainComponents(
            self.inner.select(own, order), kept if is_renumbered else _blurred(kept)
        )

    def penalty(self, components: ChainComponents) -> float:
        logs = np.log(np.maximum(components.chances, LEAST_CHANCE))
        return self.inner.penalty(components.own) + self.pseudo_count * float(logs.sum())

    def without_floor(self) -> Self:
        unfloored = super().without_floor()
        return replace(unfloored, pseudo_count=0.0) if self.pseudo_count else unfloored

    @property
    def slowness(self) -> int:
        return 2 * self.inner.slowness

    @cached_property
    def _share_of_firsts(self) -> float:
        return float(self.series.begins.mean())

    def _smoothed(
        self, components: ChainComponents, block: Block, weights: Floats | None
    ) -> tuple[Block, Smoothed]:
        rows, chains = self.series.of(block)
        table = np.asarray(self.inner.log_densities(components.own, rows))
        if block.labels is not None:
            labels = block.labels[:, None]
            table = np.where(
                (labels < 0) | (labels == np.arange(table.shape[1])), table, _RULED_OUT
            )
        return rows, chains.smooth(table, components.chances, weights)


def _moves(chains: Chains, responsibilities: Floats) -> Floats:
    """Rough counts, from the memberships of neighbouring rows."""
    is_first = chains.is_first if chains.places is None else chains.is_first[chains.places]
    sources = _normalised(responsibilities[:-1]) * ~is_first[1:, None]
    return np.vstack((sources.T @ responsibilities[1:], is_first @ responsibilities))


def _normalised(counts: Floats) -> Floats:
    counts = counts + LEAST_CHANCE
    return np.asarray(counts / counts.sum(1, keepdims=True))


def _blurred(chances: Floats) -> Floats:
    return np.asarray(chances + _BLUR * (1 / chances.shape[1] - chances))
