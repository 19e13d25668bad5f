"""Everything that a user can choose about a mixture fit, checked once."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from miscela import policy
from miscela.arrays import Floats
from miscela.covariance.forms import is_factor
from miscela.errors import InputError, check_choice, check_counts, check_number, check_whole
from miscela.files import AnyPath
from miscela.models.forms import NO_FORMS, Forms
from miscela.objectives.mixture import MixtureEM, MixtureParams

CRITERIA = ("bic", "icl", "aic", "heldout")
INITS = ("kmeans", "k-means++", "random", "random_from_data")
FIXABLE = ("weights", "means", "covariances")


class GivenStart(NamedTuple):
    """Starting values from the user. Any may be absent."""

    weights: Floats | None = None
    means: Floats | None = None
    covariances: Floats | None = None
    """(k, d, d)."""
    dofs: Floats | None = None
    noise_weight: float | None = None
    stored: Floats | None = None
    """In place of `covariances`, matrices in the form of a low-rank structure."""

    @property
    def is_warm(self) -> bool:
        """Whether this is where an earlier fit ended: no argument gives a noise weight."""
        return self.noise_weight is not None


@dataclass(frozen=True)
class Settings:
    """The arguments of `GaussianMixture` and its relatives, under the same names."""

    n_components: int | Iterable[int] | str = 1
    covariance_type: str | Sequence[str] = "full"
    criterion: str = "bic"
    reg_covar: float | str = "auto"
    tol: Any = "auto"
    param_tol: float | None = None
    max_iter: int = 10_000
    accelerate: bool = True
    search: bool = True
    n_init: int = 1
    init_params: str = "kmeans"
    assignment: str = "soft"
    prior: str | Mapping[str, Any] | None = None
    noise: bool | float = False
    fixed: str | Collection[str] | None = None
    dof: float | str = "estimate"
    """For Student's t."""
    families: str | Mapping[Any, str] = "auto"
    """Where it does not name a column: categorical if the rows say so, and else Gaussian."""
    start: GivenStart | None = None
    resume: Callable[[MixtureEM, Forms], MixtureParams] | None = None
    """Makes the one start, from the groups of an earlier model."""
    checkpoint: AnyPath | None = None
    n_factors: int | Iterable[int] | str = "auto"
    forms: Forms = NO_FORMS
    """Of Gaussian columns. Only `miscela.fit` has any."""
    weight_unit: float = 1.0
    """What the user's weights were divided by."""

    def __post_init__(self) -> None:
        check_choice("criterion", self.criterion, CRITERIA)
        check_choice("init_params", self.init_params, INITS)
        check_choice("assignment", self.assignment, ("soft", "hard"))
        for name in self.held:
            check_choice("Each entry of fixed", name, FIXABLE)
        check_number("reg_covar", self.reg_covar, "auto")
        check_number("tol", self.tol, "auto")
        check_number("param_tol", self.param_tol, None)
        check_number("noise", self.noise, False)
        check_number("dof", self.dof, "estimate", positive=True)
        check_whole("max_iter", self.max_iter, 0)
        check_whole("n_init", self.n_init, 1)
        _counts_in("n_factors", self.n_factors)
        if not self.counts or not self.structure_names:
            raise InputError("n_components and covariance_type each need at least one value.")

    @cached_property
    def counts(self) -> tuple[int, ...]:
        """The numbers of components to try first, rising."""
        return _counts_in("n_components", self.n_components) or policy.AUTO_COUNTS

    @property
    def open_ended(self) -> bool:
        """Whether to go past the last count for as long as the largest wins."""
        return _is_auto(self.n_components)

    @cached_property
    def structure_names(self) -> tuple[str, ...]:
        names = self.covariance_type
        return (
            tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
        )

    @cached_property
    def ranks(self) -> tuple[int, ...]:
        """The numbers of factors to choose among, rising; none if they are left open."""
        return _counts_in("n_factors", self.n_factors)

    @property
    def has_factors(self) -> bool:
        return any(map(is_factor, self.structure_names))

    @cached_property
    def held(self) -> frozenset[str]:
        return frozenset([self.fixed] if isinstance(self.fixed, str) else self.fixed or ())

    def for_run(self, name: str) -> "Settings":
        """For one of several runs, which need a checkpoint each."""
        if self.checkpoint is None:
            return self
        path = Path(self.checkpoint)
        return replace(self, checkpoint=path.with_stem(f"{path.stem}-{name}"))

    @property
    def allows_floor(self) -> bool:
        """Whether a fit that collapses falls back on the variance floor."""
        return isinstance(self.reg_covar, str)


def _counts_in(name: str, value: Any) -> tuple[int, ...]:
    """None, if they are left open."""
    return () if _is_auto(value) else check_counts(name, value, ", several of them, or 'auto'")


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"
