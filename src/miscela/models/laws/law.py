"""What a fitted mixture needs from one kind of component, beyond what fitting does."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.errors import InputError
from miscela.families.family import Family
from miscela.kernels.mixing import Block, Mixing
from miscela.models.document import Fields


class Spectrum(NamedTuple):
    """The values that a discrete cell's surprise can take, and their probabilities."""

    surprises: Floats
    chances: Floats


class Law(ABC):
    """All k components of one family over some columns, with nothing left of how they were fitted.

    Blocks and column positions refer to the law's own columns.
    """

    name: ClassVar[str]
    """The family's name in settings and in model files."""
    discrete: ClassVar[bool]
    coded: ClassVar[bool] = False
    """Whether its columns hold the codes of categories."""

    family: Family[Any]
    components: Any

    @abstractmethod
    def __reduce__(self) -> tuple[Any, ...]:
        """Through the constructor: joblib and Dask return arrays that kernels cannot take."""

    @classmethod
    @abstractmethod
    def of(cls, family: Any, components: Any) -> Self:
        """From the result of a fit. The arrays are copied."""

    @classmethod
    @abstractmethod
    def decode(cls, fields: Fields, n_components: int, columns: Columns) -> Self:
        """The inverse of `encode`, checking all that it reads."""

    @abstractmethod
    def encode(self) -> dict[str, Any]:
        """The members of this part of a model file."""

    @property
    @abstractmethod
    def covariances(self) -> Floats:
        """(k, d, d)."""

    @property
    @abstractmethod
    def traits(self) -> dict[str, Any]:
        """Values for those of a model's attributes that only this family has."""

    @abstractmethod
    def marginal(self, kept: Integers) -> Self: ...

    def condition(self, kept: Integers, given: Integers, values: Floats) -> Self:
        """Each component's law given some cells: its marginal, if columns are independent."""
        return self.marginal(kept)

    @abstractmethod
    def impute(self, block: Block, memberships: Array) -> Array:
        """The rows with their gaps filled, given (n, k) memberships."""

    @abstractmethod
    def surprises(self, block: Block, groups: Integers) -> Floats:
        """(n, terms) as `typicality` defines them, with NaN for a term that is not observed."""

    def spectra(self, group: int) -> list[Spectrum]:
        """For a discrete law, the distribution of each term of `surprises` within a group."""
        raise NotImplementedError

    def nearer_tails(self, points: Floats) -> tuple[Array, Floats]:
        """For one column and (n, 1) points, two (n, k) arrays.

        They say whether a point is past a component's median, and give log P(X > x) if it is and
        log P(X ≤ x) if it is not.
        """
        raise self._unordered()

    def crossings(self, mixing: Mixing) -> Floats:
        """For one column, all points where two weighted densities cross. May hold NaN."""
        raise self._unordered()

    def log_densities(self, block: Block) -> Array:
        return self.family.log_densities(self.components, block)

    def _unordered(self) -> InputError:
        return InputError(
            f"A {self.name} column has no order, so it has no cdf, quantile or cutoffs. "
            "Its distribution is in the model's `probabilities`."
        )


class Part(NamedTuple):
    """A law and its positions among a model's columns. Within a group, parts are independent."""

    positions: Integers
    law: Law

    def cut(self, block: Block) -> Block:
        """The law's own columns."""
        return block._replace(rows=np.ascontiguousarray(block.rows[:, self.positions]))
