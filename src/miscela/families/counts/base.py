"""What follows from a family's probabilities of counts: typicality, tails and cut-offs."""

# mypy: no-warn-return-any

from abc import abstractmethod
from typing import Any

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.domains import COUNT
from miscela.families.base import Components
from miscela.families.crossings import changes_of_winner
from miscela.families.family import IndependentFamily, Spectrum
from miscela.kernels.mixing import Block, Mixing

REACH, LONG_TAIL = 40, 200  # spreads, and counts beyond them, until nothing is left of a tail
_GRID = 2_000  # counts that are enough to stand for all of them


class CountFamily(IndependentFamily[Components]):
    domain, since_format = COUNT, 3

    @abstractmethod
    def tails(self, components: Components, counts: Floats) -> tuple[Floats, Floats]:
        """For one column and (n, 1) counts, the (n, k) chances of at most and of more than each."""

    def nearer_tails(self, components: Components, points: Floats) -> tuple[Array, Floats]:
        below, above = self.tails(components, np.floor(np.clip(points, 0, 1e18)))
        below = np.where(points < 0, 0.0, below)
        with np.errstate(divide="ignore"):
            return below > 0.5, np.log(np.where(below > 0.5, above, below))

    def embed(self, block: Block) -> Floats:
        """Spreads grow with the mean, so that counts are compared by their ratios."""
        return np.log1p(block.rows, dtype=np.float64)

    def surprises(
        self, components: Components, block: Block, groups: Integers, counts: Floats | None
    ) -> Floats:
        surprises = np.full(block.rows.shape, np.nan)
        for group in np.unique(groups).tolist():
            for column, values in enumerate(block.rows.T):
                rows = np.flatnonzero((groups == group) & ~np.isnan(values))
                family, own = self._alone(components, group, column)
                peak = family._log_chances(own, family._grid(own)).max()
                surprises[rows, column] = np.maximum(
                    peak - family._log_chances(own, values[rows]), 0
                )
        return surprises

    def spectra(self, components: Components, group: int) -> list[Spectrum]:
        spectra = []
        for column in range(self.n_columns):
            family, own = self._alone(components, group, column)
            logs = family._log_chances(own, grid := family._grid(own))
            chances = np.exp(logs) * np.gradient(grid)
            spectra.append(Spectrum(logs.max() - logs, chances / chances.sum()))
        return spectra

    def crossings(self, components: Components, mixing: Mixing) -> Floats:
        """Halfway between the two counts on either side of each crossing."""

        def log_densities(block: Block) -> Array:
            return self.log_densities(components, Block(np.floor(block.rows)))

        return changes_of_winner(log_densities, mixing, self._grid(components)) - 0.5

    def _alone(self, components: Components, group: int, column: int) -> tuple[Any, Components]:
        return self.marginal(self.select(components, np.array([group])), np.array([column]))

    def _log_chances(self, components: Components, counts: Floats) -> Floats:
        return self.log_densities(components, Block(counts[:, None], has_missing=True))[:, 0]

    def _bulk(self, components: Components) -> tuple[Floats, Floats]:
        """(k, d) means and variances of the counts, less any that are zero by structure."""
        return self.expectations(components), self.variances(components)

    def _grid(self, components: Components) -> Floats:
        """For one column, rising counts: all the small ones, and enough of the others."""
        means, variances = (np.maximum(each[:, 0], 1e-12) for each in self._bulk(components))
        reach = REACH * np.sqrt(variances)
        ends = means + reach + REACH * variances / means + LONG_TAIL
        near = np.linspace(np.maximum(means - reach, 0), means + reach, _GRID)
        return np.unique(np.append(near, np.geomspace(1, ends + 1, _GRID) - 1).round())
