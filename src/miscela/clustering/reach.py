"""How far the groups' own rows reach, by which a row is typical or unusual.

A row's *remoteness* adds two squared distances: from the nearest component, which knows how the
columns go together, and from the nearest mean in the columns themselves, which the space may have
dropped. A scaled χ² distribution is matched to two quantiles of it, so that a few far rows do not
hide themselves.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from miscela.arrays import Floats
from miscela.clustering.gaussians import nearest
from miscela.clustering.model import GroupModel
from miscela.clustering.partitions import squared_distances
from miscela.clustering.views import are_two_valued
from miscela.words import NOISE

_MATCHED = np.array([0.5, 0.95])
_DOFS = np.geomspace(0.5, 20_000, 500)
_SIZE_PRIOR = 10  # rows


class Reach(NamedTuple):
    #: (p,) what each coded numeric column is multiplied by: 0 for one with only two values.
    scales: Floats
    #: (t,) the relative variance about each of the space's donors.
    variances: Floats
    dof: float
    unit: float

    @staticmethod
    def assumed(model: GroupModel) -> "Reach":
        """For a model that was stored without one: its components are taken at their word."""
        space = model.space
        return Reach(np.zeros(len(space.numeric)), np.ones(len(space.donors)), len(space.axes.T), 1)

    @staticmethod
    def of(model: GroupModel, rows: Floats) -> "Reach":
        space, p = model.space, len(model.space.numeric)
        coded = space.fill(space.code(rows))
        homes = nearest(coded, space.donors)
        squares = (coded - space.donors[homes])[:, :p] ** 2
        floors = 1e-6 * coded[:, :p].var(0) + 1e-12
        scales = ~are_two_valued(space.code(rows)[:, :p]) / np.sqrt(squares.mean(0) + floors)
        sizes, t = squares @ scales**2 / max(np.count_nonzero(scales), 1), len(space.donors)
        variances = np.bincount(homes, sizes, t) + _SIZE_PRIOR
        rough = Reach(scales, variances / (np.bincount(homes, None, t) + _SIZE_PRIOR), 1, 1)
        middle, high = np.quantile(rough.remoteness(model, rows), _MATCHED) + 1e-9
        known = special.chdtri(_DOFS[:, None], 1 - _MATCHED)
        at = abs(np.log(known[:, 1] / known[:, 0] * middle / high)).argmin()
        return rough._replace(dof=float(_DOFS[at]), unit=float(high / known[at, 1]))

    def typicality(self, model: GroupModel, rows: Floats) -> Floats:
        """(n,) the share of the groups' own rows that are more remote."""
        return np.asarray(special.chdtrc(self.dof, self.remoteness(model, rows) / self.unit))

    def remoteness(self, model: GroupModel, rows: Floats) -> Floats:
        space, p = model.space, len(self.scales)
        logs = model.components.coefficients()[model.owners != NOISE]
        means = model.components.terms(model.components.means[model.owners != NOISE])
        peaks, donors, found = (logs * means.T).sum(1), space.donors[:, :p] * self.scales, []
        for block in model.blocks(rows):
            coded = space.fill(space.code_unclipped(block).clip(-1e50, 1e50))
            inside = 2 * (peaks - model.components.terms(space.project(coded)).T @ logs.T)
            apart = squared_distances(coded[:, :p] * self.scales, donors) / self.variances
            found.append(inside.min(1).clip(0) + apart.min(1))
        return np.concatenate(found)
