"""From settings to the model that EM fits, for each number of components and structure."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.covariance import STRUCTURES, Structure, expand, factorize, structure_named
from miscela.data.rows import Rows
from miscela.errors import CollapseError, InputError
from miscela.families.gaussian import GaussianFamily
from miscela.families.narrowness import count_flat_directions
from miscela.families.prior import ConjugatePrior
from miscela.families.resolution import rounding_variance
from miscela.fitting.criteria import Candidate
from miscela.fitting.runs import finish
from miscela.fitting.sample import Sample
from miscela.fitting.settings import Settings
from miscela.models.mixture import MixtureEM

_PRIOR_KEYS = ("shrinkage", "mean", "dof", "scale")
_DEFAULT_SHRINKAGE = 0.01


def structures_to_try(settings: Settings, n_columns: int) -> dict[Structure, str]:
    """Each distinct structure, with the name that the user gave it."""
    chosen: dict[Structure, str] = {}
    for name in settings.structure_names:
        if name == "auto":
            for structure in (structure_named(each, n_columns) for each in STRUCTURES):
                chosen.setdefault(structure, structure.name)
        else:
            chosen.setdefault(structure_named(name, n_columns), name)
    return chosen


@dataclass(frozen=True, eq=False)
class Recipe:
    """Makes guarded models. The guard comes off when a fit is finished."""

    settings: Settings
    data: Rows
    sample: Sample

    def model(self, n_components: int, structure: Structure) -> MixtureEM:
        family = self._families[structure]
        if self.settings.prior is not None:
            family = replace(family, prior=self._prior(n_components, structure), guarded=False)
        hard, fixed_weights = self.settings.assignment == "hard", "weights" in self.settings.held
        return MixtureEM(family, self._noise_density, hard, fixed_weights, self._noise_box)

    def candidate(self, n_components: int, structure: Structure) -> Candidate:
        """What is known of a candidate before it is fitted."""
        n_parameters = self.model(n_components, structure).count_parameters(n_components)
        name, weight = self.structures[structure], self.data.total_weight
        return Candidate(n_components, structure, name, n_parameters, weight, "not fitted")

    def can_fit(self, n_components: int, structure: Structure) -> bool:
        """False if some component would certainly have too few rows for its own matrix."""
        own_matrix = structure.name in ("EVV", "VVV") and self.settings.prior is None
        rows_for_each = len(self.data.columns) + 1 if own_matrix and n_components > 1 else 1
        return n_components * rows_for_each <= self.data.census.n_used

    @cached_property
    def counts(self) -> list[int]:
        """Leaves out those that are fewer than the known labels need."""
        fewest = self.data.census.highest_label + 1
        if self.settings.open_ended:
            counts = [count + max(fewest - 1, 0) for count in self.settings.counts]
            return [count for count in counts if count <= self.data.census.n_used]
        return [count for count in self.settings.counts if count >= fewest]

    @cached_property
    def structures(self) -> dict[Structure, str]:
        return structures_to_try(self.settings, len(self.data.columns))

    @cached_property
    def _families(self) -> dict[Structure, GaussianFamily]:
        return {structure: self._family(structure) for structure in self.structures}

    def _family(self, structure: Structure) -> GaussianFamily:
        settings, n_columns = self.settings, len(self.data.columns)
        options: dict[str, Any] = {
            "ridge": 0.0 if settings.guards else float(settings.reg_covar),
            "fixed_means": "means" in settings.held,
            "fixed_covariances": "covariances" in settings.held,
            "n_flat_directions": self._count_flat_directions(structure),
        }
        if settings.dof is None:
            return GaussianFamily(structure, n_columns, self._floor, True, **options)
        from miscela.families.student import StudentFamily  # imports SciPy

        dof = None if isinstance(settings.dof, str) else float(settings.dof)
        return StudentFamily(structure, n_columns, self._floor, True, **options, dof=dof)

    @cached_property
    def _floor(self) -> Floats:
        return rounding_variance(self.sample.block.rows)

    def _count_flat_directions(self, structure: Structure) -> int:
        census, n_columns = self.data.census, len(self.data.columns)
        if census.n_labelled == census.n_used:
            return n_columns  # no component can gain by narrowing in on its favourite rows
        family = GaussianFamily(structure, n_columns, self._floor, guarded=True)
        whole = family.start(self.sample.block, self.sample.weights[:, None])
        return int(count_flat_directions(whole.covariances.whiteners, self._floor, True)[0])

    @cached_property
    def _overall(self) -> tuple[Floats, Floats]:
        """The mean and covariance of all the data."""
        n_columns = len(self.data.columns)
        structure = structure_named("full", n_columns)
        model = _Unlabelled(GaussianFamily(structure, n_columns, self._floor, guarded=True))
        start = model.start(self.sample.block, np.ones((len(self.sample), 1)))
        means, covariances, _ = finish(model, start, self.data, Settings()).params.components
        return means[0], expand(covariances.matrices, 1)[0]

    def _prior(self, n_components: int, structure: Structure) -> ConjugatePrior:
        """Fraley and Raftery's (2007) defaults, for whatever the user left out."""
        given, d = self._given_prior, len(self.data.columns)
        mean = given["mean"] if "mean" in given else self._overall[0]
        if "scale" in given:
            scale = given["scale"]
        else:
            count = self.data.total_weight / min(self.data.mean_weight, 1.0)
            scale = self._overall[1] * count / max(count - 1, 1) / n_components ** (2 / d)
            scale = np.trace(scale) / d * np.eye(d) if structure.form == "diagonal" else scale
        shrinkage, dof = given.get("shrinkage", _DEFAULT_SHRINKAGE), given.get("dof", d + 2)
        return ConjugatePrior(float(shrinkage), mean, float(dof), scale)

    @cached_property
    def _given_prior(self) -> dict[str, Floats]:
        prior, d = self.settings.prior, len(self.data.columns)
        if isinstance(prior, str) and prior == "default":
            return {}
        if not isinstance(prior, Mapping) or not set(prior) <= set(_PRIOR_KEYS):
            raise InputError(
                f"prior must be None, 'default' or a dict with any of {_PRIOR_KEYS}, not {prior!r}."
            )
        given = {key: np.asarray(value, np.float64) for key, value in prior.items()}
        if "scale" in given and given["scale"].shape in ((), (d,)):
            given["scale"] = given["scale"] * np.eye(d)
        if "mean" in given and given["mean"].ndim == 0:
            given["mean"] = np.full(d, given["mean"])
        for key, value in given.items():
            shape = {"mean": (d,), "scale": (d, d)}.get(key, ())
            if value.shape != shape or not np.isfinite(value).all() or (not shape and value < 0):
                wanted = f"finite, of shape {shape}" if shape else "a number from 0"
                raise InputError(f"The prior's {key} must be {wanted}.")
        if "scale" in given and not is_positive_definite(given["scale"][None]):
            raise InputError("The prior's scale must be symmetric and positive definite.")
        return given

    @cached_property
    def _noise_box(self) -> tuple[Floats, Floats] | None:
        if not self.settings.noise:
            return None
        low, high = self.data.ranges
        return low, np.maximum(high, low + np.sqrt(12 * self._floor))

    @cached_property
    def _noise_density(self) -> float:
        """One over the volume of the smaller of two boxes: along the columns or the main axes."""
        if not isinstance(self.settings.noise, bool):
            return float(self.settings.noise)
        if not self.settings.noise:
            return 0.0
        assert self._noise_box is not None
        low, high = self._noise_box
        steps = np.sqrt(12 * self._floor)
        log_volume = np.log(high - low).sum()
        rows, _, _, has_gaps = self.sample.block
        if self.sample.is_whole and not has_gaps:
            axes = np.linalg.eigh(self._overall[1]).eigenvectors
            sides = np.maximum(np.ptp(rows @ axes, axis=0), np.sqrt(steps**2 @ axes**2))
            log_volume = min(log_volume, np.log(sides).sum())
        return math.exp(-log_volume)


class _Unlabelled(MixtureEM):
    def expect(self, params: Any, block: Any) -> Any:
        return super().expect(params, block._replace(labels=None))


def is_positive_definite(matrices: Floats) -> bool:
    """Whether all of (k, d, d) matrices are symmetric and positive definite, in any units."""
    try:
        factorize(matrices, len(matrices))
    except CollapseError:
        return False
    spreads = np.sqrt(np.einsum("kii->ki", matrices))
    asymmetry = np.abs(matrices - matrices.mT) / (spreads[:, :, None] * spreads[:, None, :])
    return bool(asymmetry.max() < 1e-5)
