"""What EM needs from one kind of component, for all k components together."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.diagnostics import Status
from miscela.errors import CollapseError
from miscela.kernels import e_step, memberships
from miscela.kernels.mixing import Assignment, Block, Mixing, Totals
from miscela.trees import map_leaves

if TYPE_CHECKING:
    from miscela.em.compiled.program import Program

Components = TypeVar("Components")

OVERSHOOT = 1e-6
"""Of the total count: a sum that is negative by less is on the boundary."""


class Degeneracy(NamedTuple):
    """A component that describes an accident of the sample rather than a group."""

    component: int
    status: Status | None
    """Collapsed or spurious. None is no fault of the fit: all the data is as narrow."""
    reason: str
    """Completes the sentence "Component 2 ..."."""
    penalty: float = 0.0
    """The log-likelihood that the component owes to being too narrow."""
    columns: tuple[int, ...] = ()
    """Those in which it is narrow, if that can be told."""


class EMFamily(ABC, Generic[Components]):
    """Immutable. Its components are a named tuple of arrays with k rows each."""

    @abstractmethod
    def log_densities(self, components: Components, block: Block) -> Array:
        """(n, k) log densities of the cells that each row has."""

    @abstractmethod
    def statistics(self, components: Components, block: Block, responsibilities: Array) -> Any:
        """Additive statistics, given (n, k) memberships times the rows' weights."""

    @abstractmethod
    def update(self, components: Components, stats: Any, counts: Floats) -> Components:
        """The M-step. Raises `CollapseError` if the statistics allow no valid answer."""

    @abstractmethod
    def start(self, block: Block, responsibilities: Floats) -> Components:
        """Components for the given weighted memberships, with nothing else to go on."""

    @abstractmethod
    def count_parameters(self, n_components: int) -> int: ...

    @abstractmethod
    def movement(self, before: Components, after: Components) -> Floats:
        """(k, p) changes in each component's parameters, in units of its own spread."""

    @abstractmethod
    def draw(self, components: Components, groups: Integers, rng: np.random.Generator) -> Floats:
        """(n, d) new rows, one from each of the given components."""

    @abstractmethod
    def expectations(self, components: Components) -> Floats:
        """(k, d) typical values: means, or the likeliest code of a categorical column."""

    def expect(self, components: Components, mixing: Mixing, block: Block) -> tuple[Totals, Any]:
        """The E-step for a block. A family with a fused kernel overrides this and `assign`."""
        totals, responsibilities = e_step.expect(
            self.log_densities(components, block), mixing, block
        )
        return totals, self.statistics(components, block, responsibilities)

    def assign(
        self, components: Components, mixing: Mixing, block: Block, with_memberships: bool
    ) -> Assignment:
        log_densities = self.log_densities(components, block)
        return memberships.assign(log_densities, mixing, block, with_memberships)

    def embed(self, block: Block) -> Floats:
        """Coordinates in which similar rows lie close together, for starts. May hold NaN."""
        return np.asarray(block.rows, np.float64)

    def select(self, components: Components, order: Integers) -> Components:
        """Some of the components, in this order."""
        return map_leaves(lambda values: values[order], components)

    def reorder(self, stats: Any, order: Integers) -> Any:
        """Statistics for all the components in this order. Those that all share have one row."""
        return map_leaves(lambda sums: sums[order] if len(sums) > 1 else sums, stats)

    def recentre(self, stats: Any, old: Components, new: Components) -> Any:
        """Statistics gathered under `old`, in the form that `update` expects with `new`."""
        return stats

    def penalty(self, components: Components) -> float:
        """The log prior density, which EM raises along with the log-likelihood."""
        return 0.0

    @property
    def monotone(self) -> bool:
        """False if `update` does not maximise the objective, as with a ridge."""
        return True

    @property
    def compares_columns(self) -> bool:
        """Whether the fit depends on the columns' units, so that starts should keep them."""
        return False

    @property
    def is_for_wide_data(self) -> bool:
        """Whether it needs no d × d matrix, so that starts and attributes should make none."""
        return False

    @property
    def n_factors(self) -> int:
        """How many directions of its own each component lies along, which starts can look for."""
        return 0

    @property
    def slowness(self) -> int:
        """The time that a pass takes for each parameter, against the compiled Gaussian one."""
        return 1

    def update_cost(self, n_components: int) -> int:
        """About the multiplications of an M-step, in the units of a pass's."""
        return 0

    def program(self, n_components: int, block: Block) -> "Program | None":
        """Its steps for the compiled loop, if it has any that suit such a block."""
        return None

    def without_floor(self) -> Self:
        """This family without the floor that keeps it from collapsing; itself if it has none."""
        return self

    def narrowness(self, components: Components) -> float:
        """The most that the rounding of the values exceeds a component's variance, as a ratio."""
        return 0.0

    def degeneracies(self, components: Components, counts: Floats) -> list[Degeneracy]:
        return []


def check_counts(counts: Floats, *sums: Floats) -> None:
    """Refuse sums that an extrapolation made negative, unless they are on the boundary."""
    if min(each.min() for each in sums) < -OVERSHOOT * counts.sum():
        raise CollapseError("A component has a negative count.")
