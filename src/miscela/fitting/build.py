"""From settings to the model that EM fits, for each number of components and structure."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from miscela.covariance import STRUCTURES, Structure, structure_named
from miscela.data.columns import Columns
from miscela.data.rows import Rows
from miscela.families.categorical import CategoricalFamily
from miscela.families.family import Family
from miscela.families.gaussian import GaussianFamily
from miscela.families.poisson import PoissonFamily
from miscela.families.product import Part, ProductFamily
from miscela.fitting.columns import families_of
from miscela.fitting.continuous import Continuous
from miscela.fitting.sample import Sample
from miscela.fitting.selection.candidates import Candidate
from miscela.fitting.settings import Settings
from miscela.objectives.mixture import MixtureEM

_NO_STRUCTURE = Structure("III", "no continuous column")
_PSEUDO_COUNT = 0.01


def structures_to_try(settings: Settings, columns: Columns) -> dict[Structure, str | None]:
    """Each distinct structure, with the name that the user gave it."""
    n_columns = families_of(settings.families, columns).count("gaussian")
    chosen: dict[Structure, str | None] = {}
    for name in settings.structure_names:
        if name == "auto":
            for structure in (structure_named(each, n_columns) for each in STRUCTURES):
                chosen.setdefault(structure, structure.name)
        else:
            chosen.setdefault(structure_named(name, n_columns), name)
    return chosen if n_columns else {_NO_STRUCTURE: None}


@dataclass(frozen=True, eq=False)
class ModelBuilder:
    """Makes guarded models. The guard comes off when a fit is finished."""

    settings: Settings
    data: Rows
    sample: Sample

    def model(self, n_components: int, structure: Structure) -> MixtureEM:
        continuous, parts = self._continuous, self._discrete_parts
        if continuous.positions:
            gaussians = continuous.with_prior(self._gaussians[structure], n_components)
            parts = (Part(gaussians, continuous.positions), *parts)
        family: Family[Any] = parts[0].family if len(parts) == 1 else ProductFamily(parts)
        hard, fixed_weights = self.settings.assignment == "hard", "weights" in self.settings.held
        return MixtureEM(
            family, continuous.noise_density, hard, fixed_weights, continuous.noise_box
        )

    def candidate(self, n_components: int, structure: Structure) -> Candidate:
        """What is known of a candidate before it is fitted."""
        n_parameters = self.model(n_components, structure).count_parameters(n_components)
        name, weight = self.structures[structure], self.data.total_weight
        return Candidate(n_components, structure, name, n_parameters, weight, "not fitted")

    def can_fit(self, n_components: int, structure: Structure) -> bool:
        """False if there are too few rows to span the matrices, unless nothing else is left."""
        n_rows, n_columns = self.data.census.n_used, len(self._continuous.positions)
        is_last_resort = n_components == self.counts[0] and all(
            each.form != "diagonal" for each in self.structures
        )
        if structure.form == "diagonal" or self.settings.prior is not None or is_last_resort:
            return n_components <= n_rows
        return (
            n_components + n_columns * (n_components if structure.has_own_shapes else 1) <= n_rows
        )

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
    def _continuous(self) -> Continuous:
        return Continuous(self.settings, self.data, self.sample, self._positions_of("gaussian"))

    @cached_property
    def _gaussians(self) -> dict[Structure, GaussianFamily]:
        return {structure: self._continuous.family(structure) for structure in self.structures}

    @cached_property
    def _discrete_parts(self) -> tuple[Part, ...]:
        columns, parts = self.data.columns, []
        if coded := self._positions_of("categorical"):
            sizes = tuple(len(columns.categories[at] or ()) for at in coded)
            parts.append(Part(CategoricalFamily(sizes, _PSEUDO_COUNT), coded))
        if counted := self._positions_of("poisson"):
            parts.append(Part(PoissonFamily(tuple(map(columns.describe, counted))), counted))
        return tuple(parts)

    def _positions_of(self, family: str) -> tuple[int, ...]:
        families = families_of(self.settings.families, self.data.columns)
        return tuple(at for at, own in enumerate(families) if own == family)
