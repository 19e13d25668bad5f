"""From settings to the model that EM fits, for each number of components and structure."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from miscela import policy
from miscela.covariance import STRUCTURES, Entrywise, Structure, structure_named
from miscela.covariance.forms import structures_named
from miscela.covariance.forms.diagonal import Diagonal
from miscela.data.columns import Columns
from miscela.data.rows import Rows
from miscela.diagnostics import Status
from miscela.families.family import Family, FamilyType
from miscela.families.gaussian import GaussianFamily
from miscela.families.measures.censored import CensoredGaussianFamily
from miscela.families.product import Part, joined
from miscela.families.registry import stored_families
from miscela.fitting.columns import count_covarying, families_of
from miscela.fitting.continuous import Continuous, own_columns
from miscela.fitting.sample import Sample
from miscela.fitting.selection.candidates import Candidate
from miscela.fitting.settings import Settings
from miscela.objectives.mixture import MixtureEM

_NO_STRUCTURE = Diagonal("III", "no continuous column")


def structures_to_try(settings: Settings, columns: Columns) -> dict[Structure, str | None]:
    """Each distinct structure, with the name that the user gave it."""
    families = families_of(settings.families, columns)
    n_covarying = count_covarying(families)
    # Censored columns have no matrix, but E or V still says whether groups share their variance.
    n_columns = n_covarying or int(CensoredGaussianFamily in families)
    chosen: dict[Structure, str | None] = {}
    for name in settings.structure_names:
        if name == "auto":
            for usual in (structure_named(each, n_columns) for each in STRUCTURES):
                chosen.setdefault(usual, usual.name)
        else:
            for structure in structures_named(name, n_columns, settings.ranks):
                chosen.setdefault(structure, name)
    if n_covarying and settings.only in chosen:
        return {settings.only: chosen[settings.only]}
    return chosen if n_covarying else {_NO_STRUCTURE: None}


@dataclass(frozen=True, eq=False)
class ModelBuilder:
    """Makes models with the variance floor, which comes off when a fit is finished."""

    settings: Settings
    data: Rows
    sample: Sample
    _made: dict[Structure, GaussianFamily] = field(default_factory=dict, init=False)
    _models: dict[tuple[int, Structure], MixtureEM] = field(default_factory=dict, init=False)

    def model(self, n_components: int, structure: Structure) -> MixtureEM:
        if (model := self._models.get(key := (n_components, structure))) is None:
            model = self._models.setdefault(key, self._model(*key))
        return model

    def _model(self, n_components: int, structure: Structure) -> MixtureEM:
        continuous, parts = self._continuous, self._other_parts
        if continuous.positions:
            gaussians = continuous.with_prior(self._gaussians(structure), n_components)
            parts = (Part(gaussians, continuous.positions), *parts)
        hard, fixed_weights = self.settings.assignment == "hard", "weights" in self.settings.held
        return MixtureEM(
            joined(parts), continuous.noise_density, hard, fixed_weights, continuous.noise_box
        )

    @cached_property
    def count_parameters(self) -> Callable[[int, Structure], int]:
        models = self.model
        return cache(lambda k, structure: models(k, structure).count_parameters(k))

    def candidate(self, n_components: int, structure: Structure) -> Candidate:
        """What is known of a candidate before it is fitted."""
        n_parameters = self.count_parameters(n_components, structure)
        name, weight = self.structures[structure], self.data.total_weight
        return Candidate(n_components, structure, name, n_parameters, weight, Status.NOT_CONVERGED)

    def can_fit(self, n_components: int, structure: Structure) -> bool:
        """False if there are too few rows to span the matrices, unless nothing else is left."""
        n_rows, n_columns = self.data.census.n_used, len(self._continuous.positions)
        is_last_resort = n_components == self.counts[0] and not any(
            each.is_diagonal or 0 < each.n_factors < structure.n_factors for each in self.structures
        )
        if structure.is_diagonal or self.settings.prior is not None or is_last_resort:
            return n_components <= n_rows
        span = structure.count_dimensions(n_columns)
        return n_components + span * (n_components if structure.has_own_shapes else 1) <= n_rows

    def count_shared_angles(self, structure: Structure) -> int:
        """The parameters of axes that components of different shapes share, if it has any."""
        is_turned = isinstance(structure, Entrywise) and structure.keeps_axes
        return math.comb(len(self._continuous.positions), 2) * is_turned

    @cached_property
    def counts(self) -> list[int]:
        """Leaves out those that are fewer than the known labels need."""
        fewest = self.data.census.highest_label + 1
        if self.settings.open_ended:
            counts = [count + max(fewest - 1, 0) for count in self.settings.counts]
            return [count for count in counts if count <= self.data.census.n_used]
        return [count for count in self.settings.counts if count >= fewest]

    @cached_property
    def structures(self) -> dict[Structure, str | None]:
        return structures_to_try(self.settings, self.data.columns)

    @cached_property
    def first_structures(self) -> list[Structure]:
        """Those that a selection begins with: all, unless the number of factors is left open."""
        most = max(self.settings.ranks, default=policy.FIRST_AUTO_FACTORS)
        return [each for each in self.structures if each.n_factors <= most]

    @cached_property
    def _continuous(self) -> Continuous:
        for family, positions in self._positions.items():
            if issubclass(family, GaussianFamily):
                return Continuous(self.settings, self.data, self.sample, positions, family)
        return Continuous(self.settings, self.data, self.sample, ())

    def _gaussians(self, structure: Structure) -> GaussianFamily:
        """Made on first use, since most numbers of factors are never tried."""
        if structure not in self._made:
            self._made.setdefault(structure, self._continuous.family(structure))
        return self._made[structure]

    @cached_property
    def _other_parts(self) -> tuple[Part, ...]:
        return tuple(
            Part(self._for_data(family, own), own)
            for family, own in self._positions.items()
            if not family.has_covariance
        )

    def _for_data(self, kind: FamilyType, own: tuple[int, ...]) -> Family[Any]:
        family = kind.for_data(self.data.columns.select(own), own_columns(self.sample.block, own))
        if isinstance(family, CensoredGaussianFamily) and self._shares_covariance:
            return replace(family, shares_variance=True)
        return family

    @property
    def _shares_covariance(self) -> bool:
        """Whether every structure that was asked for gives all the components one matrix."""
        names, d = self.settings.structure_names, max(len(self._continuous.positions), 1)
        if "auto" in names or self.settings.has_factors:
            return False
        asked = (structure_named(name, d) for name in names)
        return all(each.count_parameters(2, d) == each.count_parameters(1, d) for each in asked)

    @cached_property
    def _positions(self) -> dict[FamilyType, tuple[int, ...]]:
        families = families_of(self.settings.families, self.data.columns)
        return {
            family: tuple(at for at, own in enumerate(families) if own is family)
            for family in stored_families().values()
            if family in families
        }
