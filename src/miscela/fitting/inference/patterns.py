"""How well latent classes reproduce the table of response patterns, and its two-way margins."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.kernels import categorical as kernel
from miscela.kernels.mixing import Block
from miscela.models.mixture import MixtureModel

MOST_CATEGORIES = 500
"""In all the columns together."""
_MOST_CELLS = 2**53
_MOST_COMPLETIONS = 100_000  # of the patterns with gaps
_MOST_ITERATIONS, _SETTLED = 3_000, 1e-7


class GoodnessOfFit(NamedTuple):
    g_squared: float
    chi_squared: float
    df: int
    is_sparse: bool
    """Whether there are too few rows to a pattern for either to follow the χ² distribution."""


class Residual(NamedTuple):
    """Of two columns. It is about 1 or less if they are independent within the classes."""

    pair: tuple[str, str]
    pearson: float
    df: int
    bvr: float


@dataclass(frozen=True, eq=False)
class Patterns:
    """Rows of codes, with NaN for a gap. The columns are a model's categorical ones."""

    codes: Floats
    counts: Floats
    names: tuple[str, ...]
    sizes: list[int]

    def goodness(self, model: MixtureModel, n_parameters: int) -> GoodnessOfFit | None:
        """For a model that has no other columns, and distinct rows.

        With gaps G² is Fuchs's (1982), and there is no χ².
        """
        n_cells, n = math.prod(self.sizes), float(self.counts.sum())
        if n_cells > _MOST_CELLS or math.isnan(self._saturated):
            return None
        logs = model._density.log_density(Block(self.codes, has_missing=True))
        g_squared = max(2 * (self._saturated - float(self.counts @ logs)), 0.0)
        chi_squared = math.nan
        if not np.isnan(self.codes).any():
            chi_squared = max(float(self.counts**2 @ np.exp(-logs) / n - n), 0.0)
        return GoodnessOfFit(g_squared, chi_squared, n_cells - 1 - n_parameters, n < 5 * n_cells)

    def residuals(self, model: MixtureModel) -> list[Residual]:
        """Each pair's is from the rows that have both columns."""
        probabilities = np.hstack([table for _, table in sorted(model._tables.items())])
        observed, starts = self._margins, self._offsets[:-1]

        def by_pair(cells: Floats) -> Floats:
            return np.add.reduceat(np.add.reduceat(cells, starts, 0), starts, 1)

        totals = by_pair(observed).repeat(self.sizes, 0).repeat(self.sizes, 1)
        expected = totals * ((probabilities.T * model.weights) @ probabilities)
        pearsons = by_pair((observed - expected) ** 2 / np.maximum(expected, 1e-300)).tolist()
        return [
            Residual((self.names[a], self.names[b]), pearsons[a][b], df, pearsons[a][b] / df)
            for a, b in combinations(range(len(self.sizes)), 2)
            if (df := (self.sizes[a] - 1) * (self.sizes[b] - 1))
        ]

    @cached_property
    def _offsets(self) -> Integers:
        return np.cumsum([0, *self.sizes])

    @cached_property
    def _margins(self) -> Floats:
        """Every two-way table, with the categories of all the columns end to end."""
        margins = [
            kernel.count(self._offsets, self.codes, (own == np.arange(size)) * self.counts[:, None])
            for own, size in zip(self.codes.T[:, :, None], self.sizes, strict=True)
        ]
        return np.hstack(margins)

    @cached_property
    def _saturated(self) -> float:
        """The greatest log-likelihood of any distribution, or NaN if that is too much to find."""
        counts, n, is_gap = self.counts, self.counts.sum(), np.isnan(self.codes)
        if not is_gap.any():
            return float(counts @ np.log(counts / n))
        if np.where(is_gap, np.array(self.sizes, float), 1).prod(1).sum() > _MOST_COMPLETIONS:
            return math.nan
        rows, cells = self._completions()
        chances, before = np.full(cells.max() + 1, 1 / (cells.max() + 1)), -math.inf
        for _ in range(_MOST_ITERATIONS):
            likelihoods = np.bincount(rows, chances[cells])
            if (after := float(counts @ np.log(likelihoods))) - before < _SETTLED * n**0.5:
                return after
            chances *= np.bincount(cells, (counts / likelihoods)[rows]) / n
            before = after
        return math.nan

    def _completions(self) -> tuple[Integers, Integers]:
        """Each row with each complete pattern that it could be. Those are numbered from 0."""
        rows, cells = np.arange(len(self.codes)), np.zeros(len(self.codes), np.int64)
        for codes, size in zip(self.codes.T, self.sizes, strict=True):
            own = codes[rows, None]
            kept, values = np.nonzero(np.isnan(own) | (own == np.arange(size)))
            rows, cells = rows[kept], cells[kept] * size + values
        return rows, np.unique(cells, return_inverse=True)[1]
