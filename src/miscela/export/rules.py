"""How a model assigns a row, in plain arrays."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.errors import InputError
from miscela.families.categorical import CategoricalFamily
from miscela.families.forms import Form
from miscela.families.gaussian import GaussianFamily, Gaussians
from miscela.families.ordinal import OrdinalFamily
from miscela.families.product import Factor
from miscela.kernels.categorical import LEAST_PROBABILITY
from miscela.kernels.gaussian.factor import FactorAxes
from miscela.kernels.gaussian.job import LOG_ROOT_TWO_PI
from miscela.kernels.gaussian.shapes import FARTHEST
from miscela.kernels.mixing import Mixing

if TYPE_CHECKING:
    from miscela.clustering.hierarchy import Hierarchy


class NearestCentre(NamedTuple):
    columns: Columns
    centres: Array
    """(k, d)."""
    is_cosine: bool


class GaussianTerm(NamedTuple):
    """The log densities `constants + Σ_observed cell_constants − δ²/2` of some columns.

    With y = W (x − μ), δ² is |y|². Under factors it is |y − Aᵀz|² + |z|², where z = B y.
    """

    positions: tuple[int, ...]
    means: Floats
    """(k, d)."""
    whiteners: Floats
    """W: lower triangular (k, d, d), or the (k, d) diagonals."""
    constants: Floats
    """(k,)."""
    cell_constants: Floats
    """(k, d)."""
    is_tied: bool = False
    loadings: Floats | None = None
    """(k, q, d) A."""
    scorers: Floats | None = None
    """(k, q, d) B."""

    @classmethod
    def of(
        cls, positions: tuple[int, ...], family: GaussianFamily, components: Gaussians
    ) -> "GaussianTerm":
        means, (_, whiteners, log_dets, _), _ = components
        (k, d), loadings, scorers = means.shape, None, None
        if family.structure.is_low_rank:
            _, loadings, uncertainties = FactorAxes.of(whiteners)
            whiteners, scorers = whiteners[:, 0], uncertainties * loadings
        elif not family.structure.is_diagonal:
            whole, cells = np.broadcast_to(whiteners, (k, d, d)), np.full((k, d), -LOG_ROOT_TWO_PI)
            return cls(positions, means, whole, log_dets, cells, len(whiteners) < k)
        logs = np.log(whiteners)
        constants = np.zeros(k) if loadings is None else log_dets - logs.sum(1)
        cells = logs - LOG_ROOT_TWO_PI
        return cls(positions, means, whiteners, constants, cells, False, loadings, scorers)

    @property
    def dense_whiteners(self) -> Array:
        """(k, d, d), lower triangular, with any factors taken in."""
        if self.whiteners.ndim == 3:
            return self.whiteners
        roots = identity = np.eye(len(self.positions))
        if self.loadings is not None:
            # R of [I; A] has RᵀR = I + AᵀA, which is the covariance of the scaled rows.
            uppers = (np.linalg.qr(np.vstack([identity, own])).R for own in self.loadings)
            roots = np.linalg.inv([np.sign(x.diagonal())[:, None] * x for x in uppers]).mT
        return roots * self.whiteners[:, None]

    @property
    def covariances(self) -> Array:
        # Of an upper triangle no rows are exchanged, so the inverse keeps its zeros and its digits.
        roots = np.linalg.inv(self.dense_whiteners.mT)
        return roots.mT @ roots

    @property
    def units(self) -> Floats:
        """(d,) about the least spread that a component has in each column."""
        return np.asarray(1 / abs(self.whiteners).reshape(-1, len(self.positions)).max(0))

    @property
    def is_diagonal(self) -> bool:
        """Whether columns are independent, so that a missing one just drops out."""
        return self.whiteners.ndim == 2 and self.loadings is None


class ClassLabels(NamedTuple):
    labels: Array
    owners: Integers
    """(k,) the position of each component's class."""

    @property
    def are_mixtures(self) -> bool:
        return len(self.owners) > len(self.labels)

    def plain_labels(self) -> list[Any]:
        """For a target that has only text, numbers and booleans."""
        labels = python_values(self.labels)
        kinds = {*map(type, labels)}
        is_huge = kinds == {int} and max(map(abs, labels)) >= 2**63 - 1
        if is_huge or len(kinds) > 1 or not kinds <= {str, int, float, bool}:
            raise InputError(
                "Only labels that are all text, all 64-bit numbers or all booleans can be "
                f"exported, not {labels[-1]!r}. Convert them, and fit again."
            )
        return labels


class BayesRule(NamedTuple):
    """A row goes where weight × density is greatest."""

    columns: Columns
    mixing: Mixing
    gaussians: GaussianTerm | None
    log_tables: dict[int, Floats]
    """For each categorical column's position, (k, categories) log probabilities."""
    classes: ClassLabels | None = None
    forms: Mapping[int, Form] = {}
    """By position, of the columns that do not show their Gaussians as they are."""
    heap_chances: Mapping[int, Floats] = {}

    @classmethod
    def of(cls, columns: Columns, mixing: Mixing, factors: Sequence[Factor]) -> "BayesRule":
        gaussians, tables = None, {}
        # By exact type, since a subclass has a density of its own.
        for (family, positions), components in factors:
            if type(family) is GaussianFamily and gaussians is None:
                gaussians = GaussianTerm.of(positions, family, components)
            elif type(family) is CategoricalFamily or type(family) is OrdinalFamily:
                for at, table in zip(positions, family.tables(components), strict=True):
                    tables[at] = np.log(np.maximum(table, LEAST_PROBABILITY))
            else:
                name = (family.stored_as or family.name).replace("_", " ")
                raise not_exported(f"The {name} family, of {columns.describe(positions[0])},")
        # No target has a literal for −∞.
        mixing = mixing._replace(log_weights=np.maximum(mixing.log_weights, -FARTHEST))
        return cls(columns, mixing, gaussians, tables)

    @property
    def has_inexact_cells(self) -> bool:
        """Whether a column has a floor, a ceiling or a heap."""
        return any(form.is_limited or form.heap is not None for form in self.forms.values())

    @property
    def has_noise(self) -> bool:
        return self.mixing.log_noise > -math.inf

    @property
    def groups(self) -> list[int]:
        """What each column of memberships stands for."""
        count = len(self.classes.labels if self.classes else self.mixing.log_weights)
        return [*range(count), *[-1] * self.has_noise]

    def only_gaussians(self, target: str) -> GaussianTerm:
        """For a target that takes one array of numbers."""
        check_numeric(self.columns, target)
        assert self.gaussians is not None
        if self.gaussians.positions != tuple(range(len(self.columns))):
            raise not_exported("A part that lists its columns out of order")
        return self.gaussians


class ProjectedRule(NamedTuple):
    """A row is coded and projected, and goes to the group whose Gaussians explain it best."""

    columns: Columns
    model: "Hierarchy"


class Condition(NamedTuple):
    """A number is above `low` and at most `high`, or a category is one of `codes`."""

    position: int
    low: float = -math.inf
    high: float = math.inf
    codes: tuple[int, ...] | None = None
    """Empty if no value meets it, in either kind of column."""
    takes_gaps: bool = False
    had_gaps: bool = False
    """Whether its column had any when the rules were made."""


class Clause(NamedTuple):
    conditions: tuple[Condition, ...]
    group: int
    share: float
    """Of the rows, those that meet it."""
    purity: float
    """Of those, the ones that are of its group."""


class DecisionList(NamedTuple):
    """A row goes to the group of the first clause that it meets."""

    columns: Columns
    clauses: Sequence[Clause]
    n_groups: int


Rule: TypeAlias = NearestCentre | BayesRule | ProjectedRule | DecisionList


def check_numeric(columns: Columns, target: str) -> None:
    for at, categories in enumerate(columns.categories):
        if categories:
            raise InputError(
                f"The categorical {columns.describe(at)} cannot be exported to {target}. "
                "Export the model to SQL."
            )


def python_values(labels: Array) -> list[Any]:
    """Unlike `tolist`, it also converts NumPy's scalars within an array of objects."""
    return [each.item() if isinstance(each, np.generic) else each for each in labels]


def not_exported(subject: str) -> InputError:
    return InputError(
        f"{subject} cannot be exported. Only clusters, k-means, Gaussian mixtures, classifiers "
        "and, to SQL, latent classes and rules can. Save the model, and apply it with miscela."
    )
