"""Columns that tell nothing of the classes: left out of the fit, and put back into its model."""

from functools import partial
from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats, Integers, Mask
from miscela.covariance import structure_named
from miscela.data.mapped import MappedRows
from miscela.data.rows import Rows
from miscela.families.gaussian import GaussianFamily
from miscela.families.rounding import rounding_variance
from miscela.fitting.diagnostics import name_columns
from miscela.fitting.discriminant.classes import Classes
from miscela.kernels.devices import take_columns
from miscela.kernels.mixing import Block
from miscela.models.classifier import Classifier
from miscela.models.mixture import MixtureModel
from miscela.objectives.mixture import MixtureEM, MixtureParams

_ROUND_OFF, _UNEXPLAINED, _NOISE = 1e-12, 1e-9, 1e-6  # shares of a column's variance


class Surplus(NamedTuple):
    """Each is, in every class, its centre plus its slopes times the others' offsets plus noise."""

    data: Rows
    is_surplus: Mask
    centres: Floats
    noises: Floats
    slopes: Floats | None = None
    """(d, d), with 1 for each column on itself. Constants have none."""

    @property
    def kept(self) -> Integers:
        return np.flatnonzero(~self.is_surplus)

    @property
    def log_likelihood(self) -> float:
        seen = 1 - self.data.census.n_missing / self.data.census.n_used
        peaks = -seen * np.log(2 * np.pi * self.noises) / 2
        return self.data.total_weight * float(peaks[self.is_surplus].sum())

    @property
    def warning(self) -> str:
        named = name_columns(self.data.columns, np.flatnonzero(self.is_surplus).tolist())
        return (
            f"The covariance of the data is singular (in {named}). A column that is constant, or "
            "follows from the others, plays no part in the fit."
        )

    def widened(self, model: Classifier) -> Classifier:
        density, name = model._density, "EEE" if model._is_linear else "VVV"
        own = density.components.covariances.matrices
        is_diagonal = own.ndim == 2 and self.slopes is None
        structure = structure_named(name[:2] + "I" if is_diagonal else name, len(self.centres))
        matrices = structure.from_diagonals(np.tile(self.noises, (len(own), 1)))
        places = np.ix_(np.arange(len(own)), *[self.kept] * (matrices.ndim - 1))
        matrices[places] = own.reshape(matrices[places].shape)
        means = np.tile(self.centres, (len(density.weights), 1))
        means[:, self.kept] = density.means
        if self.slopes is not None:
            means = self.centres + (means - self.centres) @ self.slopes.T
            matrices = self.slopes @ matrices @ self.slopes.T
        family, components = GaussianFamily.of(structure, means, matrices)
        params = MixtureParams(density.weights, components)
        mixture = MixtureModel(MixtureEM(family), params, self.data.columns, density.counts)
        return Classifier(mixture, model.classes, model.group_classes)


def constant_columns(data: Rows) -> Surplus | None:
    low, high = data.ranges
    if not 0 < (low == high).sum() < len(low):
        return None
    return Surplus(data, low == high, low, rounding_variance(low[None]))


def dependent_columns(classes: Classes) -> Surplus | None:
    """Those that follow from earlier ones, if there are enough complete rows to tell."""
    data, d = classes.data, len(classes.data.columns)
    if data.census.n_missing.any() or not 1 < d < data.census.n_used - len(classes.names):
        return None
    counts, means, within = classes.scatter
    offsets = means - (centres := np.average(means, 0, counts))
    total = (within[0] + counts * offsets.T @ offsets) / counts.sum()
    variances = total.diagonal()
    try:
        left = np.linalg.cholesky(total + np.diag(_ROUND_OFF * variances)).diagonal() ** 2
    except np.linalg.LinAlgError:  # All are constant, or the sums are too coarse to tell.
        return None
    if not (follows := left < _UNEXPLAINED * variances).any():
        return None
    slopes, among = np.eye(d), total[~follows]
    slopes[np.ix_(follows, ~follows)] = np.linalg.solve(among[:, ~follows], among[:, follows]).T
    return Surplus(data, follows, centres, _NOISE * variances, slopes)


def some_columns(data: Rows, kept: Integers) -> Rows:
    census = data.census._replace(n_missing=data.census.n_missing[kept])
    return MappedRows(data, partial(_taken, kept), data.columns.select(kept), census)


def _taken(kept: Integers, block: Block) -> Block:
    return block._replace(rows=take_columns(block.rows, kept))
