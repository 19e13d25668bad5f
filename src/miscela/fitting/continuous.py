"""The family of a fit that has a covariance matrix, with all that it takes from the data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from miscela import censoring
from miscela.arrays import Floats
from miscela.covariance import Structure, expand, is_positive_definite, structure_named
from miscela.covariance.prior import ConjugatePrior
from miscela.data.blocks import weights_of
from miscela.data.rows import Rows
from miscela.errors import InputError
from miscela.families.gaussian import GaussianFamily, Gaussians
from miscela.families.rounding import finest_variance, rounding_variance
from miscela.fitting.finish import finish
from miscela.fitting.sample import Sample
from miscela.fitting.settings import Settings
from miscela.kernels.mixing import Block
from miscela.objectives.mixture import MixtureEM, MixtureParams, MixtureStats

_DEFAULT_SHRINKAGE = 0.01
_SETTLING_STEPS = 30  # factors have no closed form, and take this long to close in on a flat column


@dataclass(frozen=True, eq=False)
class Continuous:
    """The continuous columns of some data."""

    settings: Settings
    data: Rows
    sample: Sample
    positions: tuple[int, ...]
    kind: type[GaussianFamily] = GaussianFamily
    _flat_directions: dict[tuple[int, int], int] = field(default_factory=dict, init=False)

    def family(self, structure: Structure) -> GaussianFamily:
        """With the variance floor, and as yet without a prior."""
        settings, n_columns = self.settings, len(self.positions)
        options: dict[str, Any] = {
            "ridge": 0.0 if settings.allows_floor else float(settings.reg_covar),
            "fixed_means": "means" in settings.held,
            "fixed_covariances": "covariances" in settings.held,
            "n_flat_directions": self._count_flat_directions(structure),
            "censored": not self.data.columns.censored.isdisjoint(self.positions),
        }
        options |= {name: getattr(settings, name) for name in self.kind.settings}
        return self.kind(structure, n_columns, self._floor_for(structure), True, **options)

    def with_prior(self, family: GaussianFamily, n_components: int) -> GaussianFamily:
        """Fraley and Raftery's (2007) defaults stand in for whatever the user left out."""
        if self.settings.prior is None:
            return family
        given, d = self._given_prior, len(self.positions)
        mean = given["mean"] if "mean" in given else self._overall[0]
        if "scale" in given:
            scale = given["scale"]
        else:
            count = self.data.total_weight / self.data.row_weight
            scale = self._overall[1] * count / max(count - 1, 1) / n_components ** (2 / d)
            if family.structure.is_diagonal:
                scale = np.trace(scale) / d * np.eye(d)
        shrinkage, dof = given.get("shrinkage", _DEFAULT_SHRINKAGE), given.get("dof", d + 2)
        prior = ConjugatePrior(float(shrinkage), mean, float(dof), scale)
        return replace(family, prior=prior, floored=False)

    def one_group(self, structure: Structure) -> Gaussians:
        """The Gaussian of all the data, with the variance floor if it needs it."""
        family = GaussianFamily(structure, len(self.positions), self._floor, True)
        model = _OneGroup(family, positions=self.positions)
        start = model.start(self._block, np.ones((len(self._block.rows), 1)))
        gaussians: Gaussians = finish(model, start, self.data, Settings()).params.components
        return gaussians

    @cached_property
    def noise_box(self) -> tuple[Floats, Floats] | None:
        if not self.settings.noise:
            return None
        low, high = self.data.ranges
        return low, np.maximum(high, low + np.sqrt(12 * self._floor))

    @cached_property
    def noise_density(self) -> float:
        """One over the volume of the smaller of two boxes: along the columns or the main axes."""
        if self.noise_box is None or not isinstance(self.settings.noise, bool):
            return float(self.settings.noise)
        low, high = self.noise_box
        steps = np.sqrt(12 * self._floor)
        log_volume = np.log(high - low).sum()
        if self.sample.is_whole and not (self._block.has_missing or self.settings.has_factors):
            axes = np.linalg.eigh(self._overall[1]).eigenvectors
            sides = np.maximum(np.ptp(self._block.rows @ axes, axis=0), np.sqrt(steps**2 @ axes**2))
            log_volume = min(log_volume, np.log(sides).sum())
        return math.exp(-log_volume)

    @cached_property
    def _block(self) -> Block:
        block = own_columns(self.sample.with_rare_values(self.data).block, self.positions)
        return block._replace(rows=censoring.at_limits(block.rows))

    @cached_property
    def _floor(self) -> Floats:
        floor = rounding_variance(self._block.rows)
        rows, weights = self.sample.block.rows, self.sample.weights
        for own, at in enumerate(self.positions):
            if (form := self.settings.forms[at]).coarseness:
                is_exact = ~np.isnan(censoring.exact_only(rows[:, at]))
                blur = form.blur(form.shown(rows[is_exact, at]), weights[is_exact])
                floor[own] = max(floor[own], blur)
        return floor

    @cached_property
    def _finer_floor(self) -> Floats:
        return np.minimum(self._floor, finest_variance(self._block.rows))

    def _floor_for(self, structure: Structure) -> Floats:
        return self._finer_floor if structure.is_low_rank else self._floor

    def _count_flat_directions(self, structure: Structure) -> int:
        """One group is the same model in all structures that give it as many parameters."""
        key = structure.count_parameters(1, len(self.positions)), structure.n_factors
        if key not in self._flat_directions:
            self._flat_directions[key] = self._find_flat_directions(structure)
        return self._flat_directions[key]

    def _find_flat_directions(self, structure: Structure) -> int:
        census, n_columns = self.data.census, len(self.positions)
        if census.n_labelled == census.n_used:
            return n_columns  # no component can gain by narrowing in on its favourite rows
        family = GaussianFamily(structure, n_columns, self._floor_for(structure), floored=True)
        weights = weights_of(self._block)[:, None]
        whole = family.start(self._block, weights)
        for _ in range(_SETTLING_STEPS * structure.is_low_rank):
            whole = family.update(
                whole, family.statistics(whole, self._block, weights), weights.sum(0)
            )
        return int(family.count_flat_directions(whole)[0])

    @cached_property
    def _overall(self) -> tuple[Floats, Floats]:
        """The mean and covariance of all the data."""
        means, covariances, _ = self.one_group(structure_named("full", len(self.positions)))
        return means[0], expand(covariances.matrices, 1)[0]

    @cached_property
    def _given_prior(self) -> dict[str, Floats]:
        prior, d = self.settings.prior, len(self.positions)
        if isinstance(prior, str) and prior == "default":
            return {}
        shapes = {"shrinkage": (), "mean": (d,), "dof": (), "scale": (d, d)}
        if not isinstance(prior, Mapping) or not set(prior) <= set(shapes):
            raise InputError(
                f"prior must be None, 'default' or a dict with any of {tuple(shapes)}, "
                f"not {prior!r}."
            )
        given = {key: np.asarray(value, np.float64) for key, value in prior.items()}
        if "scale" in given and given["scale"].shape in ((), (d,)):
            given["scale"] = given["scale"] * np.eye(d)
        if "mean" in given and given["mean"].ndim == 0:
            given["mean"] = np.full(d, given["mean"])
        for key, value in given.items():
            shape = shapes[key]
            if value.shape != shape or not np.isfinite(value).all() or (not shape and value < 0):
                wanted = f"finite, of shape {shape}" if shape else "a number from 0"
                raise InputError(f"The prior's {key} must be {wanted}.")
        if "scale" in given and not is_positive_definite(given["scale"][None]):
            raise InputError("The prior's scale must be symmetric and positive definite.")
        return given


@dataclass(frozen=True, eq=False)
class _OneGroup(MixtureEM):
    """Sees the continuous columns of every row, whatever its label."""

    positions: tuple[int, ...] = ()

    def expect(self, params: MixtureParams, block: Block) -> tuple[float, MixtureStats]:
        return super().expect(params, own_columns(block, self.positions))


def own_columns(block: Block, positions: tuple[int, ...]) -> Block:
    rows = block.rows
    if len(positions) < rows.shape[1]:
        rows = rows.take(positions, axis=1)
    return block._replace(rows=rows, labels=None)
