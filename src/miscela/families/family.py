"""What a named family offers beyond fitting: it is chosen, saved, described and queried."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.covariance import expand
from miscela.data.columns import Columns
from miscela.domains import REAL, Domain
from miscela.errors import InputError
from miscela.families.base import Components, EMFamily
from miscela.fields import Fields
from miscela.kernels.mixing import Block, Mixing
from miscela.trees import map_leaves


class Spectrum(NamedTuple):
    """The values that a discrete cell's surprise can take, and their probabilities."""

    surprises: Floats
    chances: Floats


@dataclass(frozen=True, eq=False)
class Family(EMFamily[Components]):
    """Blocks and positions refer to the family's own columns."""

    name: ClassVar[str]
    """Its key in the registry, in settings and in model files."""
    stored_as: ClassVar[str | None] = None
    """Its key in model files, if it stands in for another family and goes by that one's name."""
    title: ClassVar[str]
    """As in "a Poisson mixture"."""
    legend: ClassVar[str] = "Measurements show the mean (standard deviation)."
    domain: ClassVar[Domain] = REAL
    since_format: ClassVar[int] = 2
    """The first version of the model file to know it, so that older releases ask for an upgrade."""
    has_covariance: ClassVar[bool] = False
    """Whether `covariance_type` applies, as it does to `GaussianFamily` and its subclasses."""
    has_free_spread: ClassVar[bool] = True
    """False if the spread follows from the mean, and so is not worth showing."""
    is_directional: ClassVar[bool] = False
    """Whether it models only the direction of its columns, and so needs all of them."""
    is_robust: ClassVar[bool] = False
    """Whether it is there to take far values, which are then not left out as typos."""
    spares_categories: ClassVar[bool] = False
    """Whether categorical columns stay so when it is asked for in general."""
    takes_censored: ClassVar[bool] = False
    """Whether it can be fitted to the cells that `censoring` describes."""
    stored_options: ClassVar[tuple[str, ...]] = ()
    """The fields that a pickle keeps beside the model. Pickles hold these names, so they stay."""

    @classmethod
    def for_data(cls, columns: Columns, sample: Block) -> Self:
        """Ready to fit. A family with a covariance is built by `fitting.continuous` instead."""
        raise NotImplementedError

    @property
    def format_version(self) -> int:
        """The oldest model file that can hold it."""
        return self.since_format

    @property
    def reads_censored(self) -> bool:
        """Whether it is ready for such cells, as it stands."""
        return self.takes_censored

    def fitted(self, components: Components) -> tuple[Self, Components]:
        """Copies, with nothing left of how they were fitted."""
        return self.without_floor(), map_leaves(lambda x: np.array(x, float, order="C"), components)

    def options(self) -> dict[str, Any]:
        """What `fitted` leaves out, as plain data: with it, a pickled fit can go on."""
        return {key: getattr(self, key) for key in self.stored_options}

    def with_options(self, options: dict[str, Any]) -> Self:
        """The inverse of `options`. Those of an earlier release may be more, or fewer."""
        return replace(self, **{key: options[key] for key in self.stored_options if key in options})

    @abstractmethod
    def encode(self, components: Components) -> dict[str, Any]:
        """The members of this part of a model file. They may hold arrays."""

    @classmethod
    @abstractmethod
    def decode(cls, fields: Fields, n_components: int, columns: Columns) -> tuple[Self, Components]:
        """The inverse of `encode`, checking all that it reads."""

    @abstractmethod
    def variances(self, components: Components) -> Floats:
        """(k, d)."""

    def covariances(self, components: Components) -> Floats:
        """(k, d, d)."""
        variances = self.variances(components)
        return expand(variances, len(variances))

    def attributes(self, components: Components) -> dict[str, Any]:
        """Values for those of a model's attributes that only this family has."""
        return {}

    def parameters(self, components: Components) -> dict[str, Floats]:
        """(k, d) values under the field's names, where means and spreads are not the usual ones."""
        return {}

    @abstractmethod
    def marginal(self, components: Components, kept: Integers) -> tuple[Self, Components]: ...

    def outline(self, components: Components, kept: Integers) -> "tuple[Family[Any], Any]":
        """For pictures: the marginal, or something like it if the family has none."""
        return self.marginal(components, kept)

    def as_modelled(self, rows: Floats) -> Floats:
        """The rows on the scale of `expectations` and `draw`."""
        return rows

    def condition(
        self, components: Components, kept: Integers, given: Integers, values: Floats
    ) -> tuple[Self, Components]:
        """Each component given some cells: its marginal, if columns are independent."""
        return self.marginal(components, kept)

    def impute(self, components: Components, block: Block, memberships: Array) -> Array:
        """The rows with their missing values filled, given (n, k) memberships."""
        means = memberships @ self.expectations(components)
        return np.where(np.isnan(block.rows), means, block.rows)

    @classmethod
    def offers(cls, method: str) -> bool:
        """Whether it has one of the optional methods below."""
        return getattr(cls, method) is not getattr(Family, method)

    def surprises(
        self, components: Components, block: Block, groups: Integers, counts: Floats | None
    ) -> Floats:
        """(n, terms) as `typicality` defines them, with NaN for a term that is not observed.

        `counts` are the (k,) rows that the components were estimated from, if that matters.
        """
        raise self._lacks("typicality")

    def needs_counts(self, counts: Floats) -> bool:
        """Whether estimates from so few rows would make new rows seem unusual."""
        return False

    def spectra(self, components: Components, group: int) -> list[Spectrum]:
        """In a discrete domain, the distribution of each term of `surprises` within a group."""
        raise self._lacks("typicality")

    def nearer_tails(self, components: Components, points: Floats) -> tuple[Array, Floats]:
        """For one column and (n, 1) points, two (n, k) arrays.

        They say whether a point is past a component's median, and give log P(X > x) if it is and
        log P(X ≤ x) if it is not.
        """
        raise self._lacks("cdf or quantile")

    def crossings(self, components: Components, mixing: Mixing) -> Floats:
        """For one column, all points where two weighted densities cross. May hold NaN."""
        raise self._lacks("cutoffs")

    def _lacks(self, wanted: str) -> InputError:
        return InputError(f"The {self.name} family has no {wanted}.")


FamilyType: TypeAlias = type[Family[Any]]


@dataclass(frozen=True)
class IndependentFamily(Family[Components]):
    """Columns that are independent within a component, so that each parameter is (k, d)."""

    n_columns: int
    n_parameters: ClassVar[int] = 1
    """For one column of one component."""

    @classmethod
    def for_data(cls, columns: Columns, sample: Block) -> Self:
        return cls(len(columns))

    def count_parameters(self, n_components: int) -> int:
        return n_components * self.n_columns * self.n_parameters

    def encode(self, components: Components) -> dict[str, Any]:
        return dict(components._asdict())  # type: ignore[attr-defined]

    def marginal(self, components: Components, kept: Integers) -> tuple[Self, Components]:
        own = map_leaves(lambda values: values.take(kept, axis=1), components)
        return replace(self, n_columns=len(kept)), own
