"""The sums of each class's complete rows, from which any covariance structure follows."""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from miscela.arrays import Array, Floats
from miscela.data.rows import Rows
from miscela.families.gaussian import GaussianFamily
from miscela.kernels import classes as kernel
from miscela.kernels.classes import ClassSums
from miscela.kernels.gaussian import Moments
from miscela.objectives.mixture import MixtureEM, MixtureParams, MixtureStats

Shrinkage: TypeAlias = float | Literal["auto"] | None

_ROUND_OFF = 8 * float(np.finfo(np.float64).eps)


class Scatter(NamedTuple):
    """All that Gaussians at the classes' means need to know of the rows."""

    counts: Floats
    means: Floats
    second: Floats
    """Σ w (x − μ)(x − μ)ᵀ, in the shape of a structure's whiteners."""

    @property
    def stats(self) -> MixtureStats:
        counts, means, second = self
        return MixtureStats(counts, 0.0, Moments(counts, 0 * means, second, 0 * counts))

    def log_likelihood(self, family: GaussianFamily, params: MixtureParams) -> float:
        """What a pass over the rows would give."""
        counts, means, second = self
        _, whiteners, log_scales, _ = family.shapes(params.components)
        white = whiteners @ second if second.ndim == 3 else whiteners * second
        peaks = log_scales - means.shape[1] / 2 * math.log(2 * math.pi)
        at_peaks = counts @ (MixtureEM(family).mixing(params).log_weights + peaks)
        return float(at_peaks - np.vdot(white, whiteners) / 2)

    def reduced(self, shape: tuple[int, ...]) -> Self:
        """From each class's matrix to their sum or their diagonals, if that is the shape."""
        if len(shape) == 2:
            return self._replace(second=self.second.diagonal(0, 1, 2).copy())
        return self._replace(second=self.second.sum(0, keepdims=True)) if shape[0] == 1 else self


@dataclass(frozen=True, eq=False)
class Scatters:
    """One pass for the means, and one for each shape of second moments that is asked for."""

    data: Rows
    n_classes: int
    _found: dict[tuple[int, ...], Scatter] = field(default_factory=dict, init=False)

    @cached_property
    def about_zero(self) -> ClassSums:
        """For the counts and means. Squares summed about any other point would lose digits."""
        zeros = np.zeros((self.n_classes, len(self.data.columns)))
        return self.data.sum(partial(kernel.sums, zeros, zeros.shape))

    def shaped(self, shape: tuple[int, ...]) -> Scatter:
        if whole := self._found.get(self._whole_shape):
            return whole.reduced(shape)
        if shape not in self._found:
            centres = self.about_zero.first / self.about_zero.counts[:, None]
            counts, first, second = self.data.sum(partial(kernel.sums, centres, shape))
            # The centres are the means but for rounding, which matters in a constant column.
            excess = first / np.sqrt(counts)[:, None]
            stacked = excess.reshape(len(second), -1, excess.shape[1])
            second = second - (excess**2 if second.ndim == 2 else stacked.mT @ stacked)
            self._found[shape] = Scatter(counts, centres + first / counts[:, None], second)
        return self._found[shape]

    def shrunk(self, shape: tuple[int, ...], shrinkage: Shrinkage) -> Scatter:
        """A number is the share of a sphere of the same trace in each matrix."""
        if shrinkage == "auto":
            return self._ledoit_wolf.reduced(shape)
        counts, means, second = scatter = self.shaped(shape)
        if not shrinkage:
            return scatter
        return Scatter(counts, means, (1 - shrinkage) * second + shrinkage * _spheres(second))

    @property
    def _whole_shape(self) -> tuple[int, int, int]:
        return self.n_classes, len(self.data.columns), len(self.data.columns)

    @cached_property
    def _ledoit_wolf(self) -> Scatter:
        """Each class's matrix, shrunk as Ledoit and Wolf (2004) find best.

        The columns are standardised within each class. A constant one keeps its units.
        """
        counts, means, second = self.shaped(self._whole_shape)
        variances = second.diagonal(0, 1, 2) / counts[:, None]
        spreads = np.sqrt(np.where(variances > (_ROUND_OFF * means) ** 2, variances, 1))
        units = counts[:, None, None] * spreads[:, :, None] * spreads[:, None]
        correlations = second / units
        sphere = _spheres(correlations)
        fourth = self.data.sum(partial(kernel.fourth_powers, means, 1 / spreads)) / counts
        # The squared error of the estimate, and its squared distance from the sphere.
        error = (fourth - (correlations**2).sum((1, 2))) / (counts / self.data.row_weight)
        distance = ((correlations - sphere) ** 2).sum((1, 2))
        shares = np.clip(error, 0, distance) / np.where(distance > 0, distance, 1)
        return Scatter(counts, means, second + shares[:, None, None] * (sphere * units - second))


def _spheres(matrices: Floats) -> Array:
    """With the same traces as these matrices, or these diagonals."""
    if matrices.ndim == 2:
        return matrices.mean(1, keepdims=True)
    return matrices.diagonal(0, 1, 2).mean(1)[:, None, None] * np.eye(matrices.shape[1])
