"""Ordered categories, such as ratings, in columns that are independent within each component."""

# mypy: no-warn-return-any

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.domains import RANK
from miscela.errors import InputError
from miscela.families.base import check_counts
from miscela.families.categorical import CategoricalFamily
from miscela.fields import Fields
from miscela.kernels.memberships import log_softmax
from miscela.kernels.mixing import Block

_START_STEPS = 4
_RIDGE = 1e-11  # of a column's count, since adding the same to every logit changes nothing
_LONGEST_STEP = 4.0  # in the logarithm of the odds of neighbouring categories
_HALVINGS = 12


class Ordinals(NamedTuple):
    probabilities: Floats
    """(k, Σ n_categories), as `Categoricals` has them."""
    logits: Floats
    """Their logarithms, give or take a constant for each component and column."""


class OrdinalFamily(CategoricalFamily):
    """The adjacent-category logit model: log P_k(c + 1) / P_k(c) = α_c + β_k in each column.

    The categories are scored 0, 1, 2, ... (Goodman, 1979). A component costs one parameter for
    each column, however many categories it has. Each M-step is one step of Newton's method.
    """

    name, title, domain, since_format = "ordinal", "ordinal", RANK, 3
    _stored, _read = "logits", staticmethod(Fields.numbers)

    def update(self, components: Any, stats: Floats, counts: Floats) -> Any:
        check_counts(counts, stats)
        return self._improved(components.logits, np.maximum(stats.T, 0) + self.pseudo_count)

    def start(self, block: Block, responsibilities: Floats) -> Any:
        counts = super().start(block, responsibilities).probabilities
        counts *= responsibilities.sum(0)[:, None] + 1e-9
        components = self._from_logits(np.tile(np.log(counts.sum(0)), (len(counts), 1)))
        for _ in range(_START_STEPS):
            components = self._improved(components.logits, counts)
        return components

    def count_parameters(self, n_components: int) -> int:
        return sum(size + n_components - 2 for size in self.n_categories if size > 1)

    def embed(self, block: Block) -> Floats:
        return np.asarray(block.rows, np.float64)

    def parameters(self, components: Any) -> dict[str, Floats]:
        """β, less that of the first component."""
        slopes = [np.diff(own[:, :2]).sum(1) for own in self._by_column(components.logits)]
        return {"slope": np.column_stack([each - each[0] for each in slopes])}

    @classmethod
    def _of(cls, tables: list[Floats]) -> tuple[Self, Any]:
        family = cls(tuple(table.shape[1] for table in tables))
        return family, family._from_logits(np.hstack(tables))

    def _lacks(self, wanted: str) -> InputError:
        return InputError(
            "An ordinal column holds categories, so it has no cdf, quantile or cutoffs. "
            "Its distribution is in the model's `probabilities`."
        )

    def _from_logits(self, logits: Floats) -> Ordinals:
        probabilities = np.empty(logits.shape)
        for places in self._places:
            probabilities[:, places] = np.exp(log_softmax(logits[:, places]))
        return Ordinals(probabilities, logits)

    def _improved(self, logits: Floats, counts: Floats) -> Ordinals:
        logits = logits.copy()
        for places in self._places:
            logits[:, places] = _newton_step(log_softmax(logits[:, places]), counts[:, places])
        return self._from_logits(logits)

    @cached_property
    def _places(self) -> list[Integers]:
        """For each number of categories, the (columns, categories) places of those with so many."""
        sizes, starts = np.array(self.n_categories), self._offsets[:-1]
        return [starts[sizes == size, None] + np.arange(size) for size in np.unique(sizes)]


def _newton_step(logs: Floats, counts: Floats) -> Array:
    """(k, columns, categories) log probabilities that fit these counts better, column by column."""
    scores = np.arange(logs.shape[2])
    chances, totals = np.exp(logs), counts.sum(2, keepdims=True)
    expected, ridges = totals * chances, _RIDGE * totals.sum(0) + 1e-300
    residuals, offsets = counts - expected, scores - (chances @ scores)[..., None]
    # Each β meets only the α, so those are eliminated first. What is left for the α is a diagonal
    # less two outer products for each component, which takes memory only linear in the answers.
    cross = expected * offsets
    own = (cross * offsets).sum(2, keepdims=True) + ridges
    pulls = (residuals * offsets).sum(2, keepdims=True) / own
    factors = np.concatenate([np.sqrt(totals) * chances, cross / np.sqrt(own)])
    intercepts = _solve(expected.sum(0) + ridges, factors, (residuals - cross * pulls).sum(0))
    steps = intercepts + (pulls - (cross * intercepts).sum(2, keepdims=True) / own) * scores
    longest = abs(np.diff(steps)).max((0, 2), initial=_LONGEST_STEP)
    steps *= (_LONGEST_STEP / longest)[:, None]
    slack = 1e-14 * totals.sum((0, 2))
    for _ in range(_HALVINGS):
        moved = log_softmax(logs + steps)
        if not (is_worse := (counts * (moved - logs)).sum((0, 2)) < -slack).any():
            return moved
        steps[:, is_worse] /= 2
    return np.where(is_worse[:, None], logs, moved)


def _solve(diagonal: Floats, factors: Floats, target: Floats) -> Array:
    """For each column, x in (diag(diagonal) − Σ f fᵀ) x = target, by Woodbury's identity."""
    scaled = (factors / diagonal).swapaxes(0, 1)
    inner = np.eye(len(factors)) - scaled @ factors.transpose(1, 2, 0)
    along = np.linalg.solve(inner, scaled @ target[..., None])
    return target / diagonal + (along * scaled).sum(1)
