"""From settings to the model that EM fits, for each number of components and structure."""

from dataclasses import dataclass, field
from functools import cached_property

from miscela.covariance import STRUCTURES, Structure, structure_named
from miscela.covariance.forms import structures_named
from miscela.covariance.forms.diagonal import Diagonal
from miscela.data.columns import Columns
from miscela.data.rows import Rows
from miscela.families.family import FamilyType
from miscela.families.gaussian import GaussianFamily
from miscela.families.product import Part, joined
from miscela.families.registry import stored_families
from miscela.fitting.columns import count_covarying, families_of
from miscela.fitting.continuous import Continuous, own_columns
from miscela.fitting.sample import Sample
from miscela.fitting.settings import Settings
from miscela.objectives.mixture import MixtureEM

_NO_STRUCTURE = Diagonal("III", "no continuous column")


def structures_to_try(settings: Settings, columns: Columns) -> dict[Structure, str | None]:
    """Each distinct structure, with the name that the user gave it."""
    n_columns = count_covarying(families_of(settings, columns))
    chosen: dict[Structure, str | None] = {}
    for name in settings.structure_names:
        if name == "auto":
            for usual in (structure_named(each, n_columns) for each in STRUCTURES):
                chosen.setdefault(usual, usual.name)
        else:
            for structure in structures_named(name, n_columns, settings.ranks):
                chosen.setdefault(structure, name)
    return chosen if n_columns else {_NO_STRUCTURE: None}


@dataclass(frozen=True, eq=False)
class ModelBuilder:
    """Makes models with the variance floor, which comes off when a fit is finished."""

    settings: Settings
    data: Rows
    sample: Sample
    _made: dict[Structure, GaussianFamily] = field(default_factory=dict, init=False)

    def model(self, n_components: int, structure: Structure) -> MixtureEM:
        continuous, parts = self._continuous, self._other_parts
        if continuous.positions:
            gaussians = continuous.with_prior(self._gaussians(structure), n_components)
            parts = (Part(gaussians, continuous.positions), *parts)
        hard, fixed_weights = self.settings.assignment == "hard", "weights" in self.settings.held
        return MixtureEM(
            joined(parts), continuous.noise_density, hard, fixed_weights, continuous.noise_box
        )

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
        columns = self.data.columns
        return tuple(
            Part(family.for_data(columns.select(own), own_columns(self.sample.block, own)), own)
            for family, own in self._positions.items()
            if not family.has_covariance
        )

    @cached_property
    def _positions(self) -> dict[FamilyType, tuple[int, ...]]:
        families = families_of(self.settings, self.data.columns)
        return {
            family: tuple(at for at, own in enumerate(families) if own is family)
            for family in stored_families().values()
            if family in families
        }
