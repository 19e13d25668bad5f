"""How far the groups' own rows reach, by which a row is typical or unusual.

A row's *remoteness* adds two squared distances: from the nearest component, which knows how the
columns go together, and from the nearest mean in the columns themselves, which the space may have
dropped. A scaled χ² distribution is matched to two quantiles of it, so that a few far rows do not
hide themselves.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from miscela.arrays import Floats
from miscela.clustering.blocks import by_blocks
from miscela.clustering.gaussians import nearest
from miscela.clustering.model import Ellipsoids, GroupModel
from miscela.clustering.views import are_two_valued
from miscela.words import NOISE

_MATCHED = np.array([0.5, 0.95])
_DOFS = np.geomspace(0.5, 20_000, 500)
_SIZE_PRIOR, _MEASURED = 10, 5000  # rows


class _Nearest:
    """Gives each point's squared Mahalanobis distance from the nearest of some components."""

    def __init__(self, components: Ellipsoids) -> None:
        self._terms, self._squares = components.terms, -2 * components.coefficients()
        self._squares[:, 0] -= np.vecdot(self._squares, components.terms(components.means).T)

    def __call__(self, points: Floats) -> Floats:
        squares = by_blocks(
            lambda own: (self._squares @ self._terms(own)).min(0), points, max(self._squares.shape)
        )
        return squares.clip(0)


@dataclass(frozen=True, eq=False)
class Reach:
    model: GroupModel
    #: (p,) what each coded numeric column is multiplied by: 0 for one with only two values.
    scales: Floats
    #: (t,) the relative variance about each of the space's donors.
    variances: Floats
    dof: float
    unit: float = 1.0

    @staticmethod
    def assumed(model: GroupModel) -> "Reach":
        """For a model that was stored without one: its components are taken at their word."""
        space = model.space
        return Reach(
            model, np.zeros(len(space.numeric)), np.ones(len(space.donors)), len(space.axes.T)
        )

    @staticmethod
    def of(model: GroupModel, rows: Floats) -> "Reach":
        """From the first of these rows, but for any noise."""
        space, p, rows = model.space, len(model.space.numeric), rows[:_MEASURED]
        if model.has_noise and (is_grouped := model.predict(rows) != NOISE).any():
            rows = rows[is_grouped]
        coded = space.complete(rows)
        homes = nearest(coded, space.donors)
        squares = (coded - space.donors[homes])[:, :p] ** 2
        floors = 1e-6 * coded[:, :p].var(0) + 1e-12
        scales = ~are_two_valued(space.code(rows)[:, :p]) / np.sqrt(squares.mean(0) + floors)
        sizes, t = squares @ scales**2 / max(np.count_nonzero(scales), 1), len(space.donors)
        variances = np.bincount(homes, sizes, t) + _SIZE_PRIOR
        rough = Reach(model, scales, variances / (np.bincount(homes, None, t) + _SIZE_PRIOR), 1)
        middle, high = np.quantile(by_blocks(rough._remoteness, rows), _MATCHED) + 1e-9
        known = special.chdtri(_DOFS[:, None], 1 - _MATCHED)
        at = abs(np.log(known[:, 1] / known[:, 0] * middle / high)).argmin()
        return replace(rough, dof=float(_DOFS[at]), unit=float(high / known[at, 1]))

    def typicality(self, rows: Floats) -> Floats:
        """(n,) the share of the groups' own rows that are more remote."""
        return np.asarray(special.chdtrc(self.dof, by_blocks(self._remoteness, rows) / self.unit))

    def _remoteness(self, rows: Floats) -> Floats:
        space, (to_component, to_mean) = self.model.space, self._distances
        coded = space.fill(space.code_unclipped(rows).clip(-1e50, 1e50))
        numbers = coded[:, : len(self.scales)] * self.scales
        return to_component(space.project(coded)) + to_mean(numbers)

    @cached_property
    def _distances(self) -> tuple[_Nearest, _Nearest]:
        grouped = self.model.only(self.model.owners != NOISE)
        means = grouped.space.donors[:, : len(self.scales)] * self.scales
        spheres = Ellipsoids(np.ones(len(means)), means, self.variances)
        return _Nearest(grouped.components), _Nearest(spheres)
