"""Gaussian components with any covariance structure."""

# mypy: no-warn-return-any

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from miscela import censoring
from miscela.arrays import Array, Floats, Integers
from miscela.covariance import STRUCTURES, Covariances, Entrywise, Structure
from miscela.covariance.cholesky import WIDE
from miscela.covariance.forms import narrowed, stored_structures
from miscela.covariance.prior import ConjugatePrior
from miscela.data.columns import Columns
from miscela.em.compiled.program import Program
from miscela.errors import CollapseError, InputError
from miscela.families.base import Degeneracy
from miscela.families.compiled.gaussian import GaussianProgram
from miscela.families.degeneracy import Rules, count_flat_directions, flat_limit, narrow_components
from miscela.families.family import Family
from miscela.fields import Fields
from miscela.kernels.gaussian import Moments, Shapes, censored
from miscela.kernels.mixing import Assignment, Block, Mixing, Totals

_LEAST_COUNT = 1e-300
_CENSORED_SLOWNESS = 20
_SAME_VARIANCE = 1e-12
_Z_OF_1_IN_100 = 2.326


class Gaussians(NamedTuple):
    means: Floats
    covariances: Covariances
    dofs: Floats | None = None
    """Only Student's t has these; its `covariances` are then scale matrices."""


@dataclass(frozen=True, eq=False)
class GaussianFamily(Family[Gaussians]):
    """N(μ_k, Σ_k), optionally with a variance floor against collapse.

    With D = diag(floor), the floor adds D to each covariance estimate and -tr(Σ⁻¹D)/2 to each
    log density. That is EM's bound for values spread over their rounding cells, so it keeps
    EM monotone, follows each column's units, and gives a spike on tied values nothing to gain.
    """

    name, title, since_format = "gaussian", "Gaussian", 1
    has_covariance = takes_censored = True
    stored_options: ClassVar[tuple[str, ...]] = (
        "floor", "floored", "ridge", "prior",
        "fixed_means", "fixed_covariances", "n_flat_directions", "censored",
    )  # fmt: skip
    settings: ClassVar[tuple[str, ...]] = ()
    """Those of a fit's settings that are further fields of a subclass."""

    structure: Structure
    n_columns: int
    floor: Floats | None = None
    """(d,) rounding variances. They judge `degeneracies` even when `floored` is false."""
    floored: bool = False
    ridge: float = 0.0
    prior: ConjugatePrior | None = None
    fixed_means: bool = False
    fixed_covariances: bool = False
    n_flat_directions: int = 0
    """Directions in which the data as a whole has no spread, so no component is to blame."""
    censored: bool = False
    """Whether blocks may hold censored cells, which would take a pass of its own to find out."""
    _identities: dict[int, Covariances] = field(default_factory=dict, init=False, repr=False)
    _programs: dict[Any, Program | None] = field(default_factory=dict, init=False, repr=False)

    def expect(self, components: Gaussians, mixing: Mixing, block: Block) -> tuple[Totals, Moments]:
        return self._kernel.expect(self.shapes(components), mixing, self._precise(block))

    def assign(
        self, components: Gaussians, mixing: Mixing, block: Block, with_memberships: bool
    ) -> Assignment:
        return self._kernel.assign(self.shapes(components), mixing, block, with_memberships)

    def log_densities(self, components: Gaussians, block: Block) -> Array:
        return self._kernel.log_densities(self.shapes(components), block)

    def statistics(self, components: Gaussians, block: Block, responsibilities: Array) -> Moments:
        return self._kernel.moments(self.shapes(components), self._precise(block), responsibilities)

    def embed(self, block: Block) -> Floats:
        return np.asarray(censoring.at_limits(block.rows), np.float64)

    def shapes(self, components: Gaussians) -> Shapes:
        """The components as the kernels take them."""
        means, (_, whiteners, log_scales, _), dofs = components
        if self.floored:
            log_scales = (
                log_scales - self.structure.precision_diagonals(whiteners) @ self.added_floor / 2
            )
        return Shapes(means, whiteners, log_scales, dofs)

    def update(self, components: Gaussians, stats: Moments, counts: Floats) -> Gaussians:
        return self._estimate(components, stats, counts, self.fixed_means, self.fixed_covariances)

    def start(self, block: Block, responsibilities: Floats) -> Gaussians:
        if self.censored:
            return replace(self, censored=False).start(_beyond_limits(block), responsibilities)
        counts, added = responsibilities.sum(0), self.added_floor + self.ridge
        if own := self.structure.start(block.rows, responsibilities, added):
            return self.from_stored(*own)
        if block.has_missing:
            # Independent columns fill the gaps neutrally before any covariance is known.
            means, variances = _observed_moments(block.rows, responsibilities)
            neutral = self.entrywise.independent(
                variances + self.added_floor + _LEAST_COUNT, counts
            )
        else:
            means = responsibilities.T @ block.rows / (counts + _LEAST_COUNT)[:, None]
            neutral = self._identity(len(counts))
        stats = self.structure.kernel.moments(
            Shapes(means, neutral.whiteners, neutral.log_dets), block, responsibilities
        )
        return self._estimate(Gaussians(means, neutral), stats, counts)

    def from_arrays(self, means: Floats, matrices: Floats, weights: Floats) -> Gaussians:
        """Components with these means and (k, d, d) matrices, which must have the structure."""
        return self.from_stored(means, self.entrywise.compact(matrices, weights))

    def from_stored(self, means: Floats, matrices: Floats) -> Gaussians:
        """Components with these means, and matrices in the structure's form."""
        factors = self.structure.factorize(matrices, len(means))
        return Gaussians(np.array(means, float, order="C"), factors)

    def count_parameters(self, n_components: int) -> int:
        means = n_components * self.n_columns
        covariances = self.structure.count_parameters(n_components, self.n_columns)
        return means * (not self.fixed_means) + covariances * (not self.fixed_covariances)

    def movement(self, before: Gaussians, after: Gaussians) -> Floats:
        matrices, whiteners, *_ = before.covariances
        shift, change = after.means - before.means, after.covariances.matrices - matrices
        return self.structure.movement(whiteners, shift, change)

    def draw(self, components: Gaussians, groups: Integers, rng: np.random.Generator) -> Floats:
        return components.means[groups] + self.structure.draw(
            components.covariances.matrices, groups, rng
        )

    def expectations(self, components: Gaussians) -> Floats:
        return components.means

    def select(self, components: Gaussians, order: Integers) -> Gaussians:
        means, covariances, dofs = components
        covariances = self.structure.select(covariances, order)
        return Gaussians(means[order], covariances, None if dofs is None else dofs[order])

    def recentre(self, stats: Moments, old: Gaussians, new: Gaussians) -> Moments:
        step = new.means - old.means
        second = self.structure.recentre(stats[:3], step, old.covariances, new.covariances)
        first = stats.first - stats.scaled_counts[:, None] * step
        return stats._replace(first=first, second=second)

    def penalty(self, components: Gaussians) -> float:
        if self.prior is None:
            return 0.0
        return self.prior.log_density(self.entrywise, components.means, components.covariances)

    @property
    def monotone(self) -> bool:
        return self.ridge == 0 and not self.censored  # where the E-step is nearly exact

    @property
    def reads_censored(self) -> bool:
        return self.censored

    @property
    def compares_columns(self) -> bool:
        return self.structure.is_spherical

    @property
    def is_for_wide_data(self) -> bool:
        return self.structure.is_low_rank

    @property
    def format_version(self) -> int:
        return max(self.since_format, self.structure.since_format)

    @property
    def n_factors(self) -> int:
        return self.structure.n_factors

    @property
    def slowness(self) -> int:
        return self.structure.slowness * (_CENSORED_SLOWNESS if self.censored else 1)

    def without_floor(self) -> Self:
        return self._unfloored if self.floored else self

    @cached_property
    def _unfloored(self) -> Self:
        return replace(self, floored=False)

    def update_cost(self, n_components: int) -> int:
        cubes = self.structure.count_matrices(n_components) * self.n_columns**3
        return cubes * (2 if not cubes or self.structure.plain else 12)

    def program(self, n_components: int, block: Block) -> Program | None:
        key = n_components, block.has_missing
        if key not in self._programs:
            self._programs[key] = self._compile(*key)
        return self._programs[key]

    def _compile(self, k: int, has_missing: bool) -> Program | None:
        structure, floor = self.structure, self.floor
        is_constrained = self.prior or self.fixed_means or self.fixed_covariances or self.censored
        if type(self) is not GaussianFamily or is_constrained or floor is None:
            return None
        if not isinstance(structure, Entrywise) or (
            structure.count_matrices(k) and len(floor) >= WIDE
        ):
            return None
        floors = self.added_floor, floor, self.ridge
        return GaussianProgram(Gaussians, structure, k, *floors, has_missing, self._rules)

    def __getstate__(self) -> dict[str, Any]:
        """A program holds addresses, which mean nothing in another process."""
        return vars(self) | {"_programs": {}}

    def narrowness(self, components: Gaussians) -> float:
        if self.floor is None or self.fixed_covariances:
            return 0.0
        precisions = self.structure.precision_diagonals(components.covariances.whiteners)
        return float((precisions * self.floor).max())

    def count_flat_directions(self, components: Gaussians) -> Integers:
        assert self.floor is not None
        whiteners = components.covariances.whiteners
        return count_flat_directions(
            self.structure, whiteners, self.floor, flat_limit(self.floored)
        )

    def degeneracies(self, components: Gaussians, counts: Floats) -> list[Degeneracy]:
        if self.floor is None or self.fixed_covariances:
            return []
        means, covariances, _ = components
        return narrow_components(
            self.structure, means, covariances, counts, self.floor, self._rules
        )

    @classmethod
    def of(
        cls, structure: Structure, means: Floats, matrices: Floats, dofs: Floats | None = None
    ) -> tuple[Self, Gaussians]:
        """Factoring afresh makes a loaded model the same as the saved one, bit for bit."""
        factors = structure.factorize(structure.symmetrized(matrices), len(means))
        dofs = None if dofs is None else np.array(dofs, np.float64)
        return cls(structure, means.shape[1]), Gaussians(
            np.array(means, float, order="C"), factors, dofs
        )

    @classmethod
    def checked(
        cls, structure: Structure, means: Floats, matrices: Floats
    ) -> tuple[Self, Gaussians]:
        """From matrices that came from outside."""
        structure.check(matrices)
        try:
            return cls.of(structure, means, matrices)
        except CollapseError as error:
            raise InputError(
                f"The covariance matrix of group {error.component or 0} is not positive definite."
            ) from None

    def fitted(self, components: Gaussians) -> tuple[Self, Gaussians]:
        means, covariances, dofs = components
        return self.of(self.structure, means, covariances.matrices, dofs)

    def options(self) -> dict[str, Any]:
        return super().options() | {"prior": self.prior and tuple(self.prior)}

    def with_options(self, options: dict[str, Any]) -> Self:
        prior = options["prior"] and ConjugatePrior(*options["prior"])
        return super().with_options(options | {"prior": prior})

    def encode(self, components: Gaussians) -> dict[str, Any]:
        matrices = self.structure.encode(components.covariances.matrices)
        return {"covariance_type": self.structure.name, "means": components.means, **matrices}

    @classmethod
    def decode(cls, fields: Fields, n_components: int, columns: Columns) -> tuple[Self, Gaussians]:
        k, d = n_components, len(columns)
        known = stored_structures(d)
        named, means = known[fields.choice("covariance_type", known)], fields.numbers("means", k, d)
        structure, matrices = named.decode(fields, k, d)
        return cls.checked(structure, means, matrices)

    def variances(self, components: Gaussians) -> Floats:
        diagonals = self.structure.diagonals(components.covariances.matrices)
        return np.broadcast_to(diagonals, components.means.shape)

    def covariances(self, components: Gaussians) -> Floats:
        return self.structure.dense(components.covariances.matrices, len(components.means))

    def attributes(self, components: Gaussians) -> dict[str, Any]:
        own = self.structure.attributes(components.covariances)
        names = {"covariance_type": self.structure.name, "label": self.structure.label}
        return {**names, "dofs": components.dofs, **own}

    def marginal(self, components: Gaussians, kept: Integers) -> tuple[Self, Gaussians]:
        means, covariances, dofs = components
        matrices = self.structure.marginal(covariances.matrices, kept)
        return self._narrowed(means[:, kept], matrices, dofs)

    def condition(
        self, components: Gaussians, kept: Integers, given: Integers, values: Floats
    ) -> tuple[Self, Gaussians]:
        return self._narrowed(*self._regress(components, kept, given, values))

    def impute(self, components: Gaussians, block: Block, memberships: Array) -> Array:
        return self.structure.kernel.impute(self.shapes(components), block, memberships)

    def distances(self, components: Gaussians, block: Block) -> Array:
        """(n, k) squared Mahalanobis distances."""
        return self.structure.kernel.distances(self.shapes(components), block)

    def surprises(
        self, components: Gaussians, block: Block, groups: Integers, counts: Floats | None
    ) -> Floats:
        if censoring.has_censored(block.rows):
            block = self._most_ordinary(components, block, groups)
        distances = self.distances(components, block)[np.arange(len(groups)), groups]
        n_seen = np.sum(~np.isnan(block.rows), axis=1)
        d = np.maximum(n_seen, 1)
        scale, dof = np.ones(len(d)), np.full(len(d), np.inf)
        if counts is not None:
            scale, dof = self.structure.estimation_error(counts, groups, d)
        own = np.inf if components.dofs is None else components.dofs[groups]
        with np.errstate(divide="ignore"):
            surprises = -np.log(_beyond(distances / scale, d, np.divide(1, 1 / dof + 1 / own)))
        return np.where(n_seen > 0, surprises, np.nan)[:, None]

    def _most_ordinary(self, components: Gaussians, block: Block, groups: Integers) -> Block:
        """With each censored cell as near to what its row's other cells suggest as it can be."""
        limits, sides = censoring.at_limits(block.rows), censoring.sides(block.rows)
        exact = Block(censoring.exact_only(block.rows), has_missing=True)
        guesses = self.impute(components, exact, np.eye(len(components.means))[groups])
        return block._replace(rows=np.where(sides * (guesses - limits) > 0, guesses, limits))

    def for_censored(self, components: Gaussians) -> tuple[Self, Gaussians]:
        """The same components, ready for censored cells, which need whole matrices."""
        if not self.structure.is_low_rank:
            return replace(self, censored=True), components
        family, whole = self.of(STRUCTURES["VVV"], components.means, self.covariances(components))
        return family.for_censored(whole)

    def needs_counts(self, counts: Floats) -> bool:
        """If twice the promised 1% of new rows would be flagged."""
        d, k = self.n_columns, len(counts)
        scale, dof = self.structure.estimation_error(counts, np.arange(k), np.full(k, d))
        # Wilson and Hilferty's percentile and tail, which spare every fit the import of SciPy.
        limit = (1 - 2 / (9 * d) + _Z_OF_1_IN_100 * (2 / (9 * d)) ** 0.5) / np.cbrt(scale)
        z = (limit * (1 - 2 / (9 * dof)) - 1 + 2 / (9 * d)) / np.sqrt(
            2 / 9 * (1 / d + limit**2 / dof)
        )
        return bool(counts @ [math.erfc(each / 2**0.5) / 2 for each in z] > 0.02 * counts.sum())

    def nearer_tails(self, components: Gaussians, points: Floats) -> tuple[Array, Floats]:
        means, spreads = components.means[:, 0], np.sqrt(self.variances(components)[:, 0])
        with np.errstate(over="ignore"):
            return points > means, self._log_tails(components, -abs(points - means) / spreads)

    def crossings(self, components: Gaussians, mixing: Mixing) -> Floats:
        means, spreads = components.means[:, 0], np.sqrt(self.variances(components)[:, 0])
        peaks = (
            mixing.log_weights + self.log_densities(components, Block(means[:, None])).diagonal()
        )
        radii = spreads * self._radii(components, peaks - mixing.log_noise)
        first, second = np.triu_indices(len(means), 1)
        # In the first group's standard units, the second has this mean and variance.
        shift = (means[second] - means[first]) / spreads[first]
        ratio = (spreads[second] / spreads[first]) ** 2
        roots = self._roots(components, first, second, shift, ratio, peaks[first] - peaks[second])
        between = means[first] + spreads[first] * roots
        return np.concatenate([between.ravel(), means - radii, means + radii])

    def _log_tails(self, components: Gaussians, standardised: Floats) -> Array:
        from scipy.special import log_ndtr

        return log_ndtr(standardised)

    def _radii(self, components: Gaussians, drops: Floats) -> Floats:
        """How many spreads from its peak each log density has fallen by this much."""
        return np.sqrt(2 * drops)

    def _roots(
        self,
        components: Gaussians,
        first: Integers,
        second: Integers,
        shift: Floats,
        ratio: Floats,
        lead: Floats,
    ) -> Floats:
        """(roots, pairs) solutions of lead - z²/2 + (z - shift)²/(2 ratio) = 0."""
        square = np.where(abs(1 - ratio) < _SAME_VARIANCE, 0.0, 1 - ratio)
        constant = shift**2 + 2 * ratio * lead
        root = np.sqrt(ratio * (shift**2 - 2 * square * lead))
        # The quadratic formula in the form that never subtracts.
        larger = shift + np.copysign(root, shift)
        return np.array([larger / square, constant / larger])

    def _regress(
        self, components: Gaussians, kept: Integers, given: Integers, values: Floats
    ) -> tuple[Floats, Floats]:
        means, (matrices, *_), _ = components
        shifts, matrices = self.structure.regress(matrices, kept, given, values - means[:, given])
        return means[:, kept] + shifts, matrices

    def _narrowed(
        self, means: Floats, matrices: Floats, dofs: Floats | None = None, rescaled: bool = False
    ) -> tuple[Self, Gaussians]:
        """Over no more columns than this family. `rescaled` says that volumes now vary."""
        is_part = means.shape[1] < self.n_columns
        structure, matrices = narrowed(self.structure, matrices, means, is_part, rescaled)
        return self.of(structure, means, matrices, dofs)

    def _estimate(
        self,
        components: Gaussians,
        stats: Moments,
        counts: Floats,
        keep_means: bool = False,
        keep_covariances: bool = False,
    ) -> Gaussians:
        means, covariances, dofs = components
        if self.prior:
            stats, counts = self.prior.augment(self.entrywise, means, stats, counts)
        scaled_counts, first, second, _ = stats
        if keep_means:
            first = np.zeros_like(means)
        if keep_covariances:
            return Gaussians(
                means + first / (scaled_counts + _LEAST_COUNT)[:, None], covariances, dofs
            )
        sums = means, first, second, scaled_counts, counts, self.added_floor, self.ridge
        return Gaussians(*self.structure.update(*sums, covariances), dofs)

    def _identity(self, n_components: int) -> Covariances:
        if n_components not in self._identities:
            ones = np.ones((n_components, self.n_columns))
            self._identities[n_components] = self.entrywise.independent(ones, ones[:, 0])
        return self._identities[n_components]

    def _precise(self, block: Block) -> Block:
        # Single-precision sums are too coarse for a variance that sits at the floor.
        if self.floored and isinstance(block.rows, np.ndarray) and block.rows.itemsize < 8:
            return block._replace(rows=block.rows.astype(np.float64))
        return block

    @property
    def _kernel(self) -> Any:
        return censored if self.censored else self.structure.kernel

    @cached_property
    def entrywise(self) -> Entrywise:
        """The structure, for priors and given matrices, which are refused with any other form."""
        assert isinstance(self.structure, Entrywise)
        return self.structure

    @cached_property
    def _rules(self) -> Rules:
        span = self.structure.count_dimensions(self.n_columns)
        own_shapes = self.structure.has_own_shapes and self.prior is None
        return flat_limit(self.floored), span, self.n_flat_directions, own_shapes

    @cached_property
    def added_floor(self) -> Floats:
        return self.floor if self.floored and self.floor is not None else np.zeros(self.n_columns)


def _beyond_limits(block: Block) -> Block:
    """With made-up values for censored cells, spread out so that they cannot make a spike."""
    limits, sides = censoring.at_limits(block.rows), censoring.sides(block.rows)
    depths = np.random.default_rng(0).random(limits.shape) * np.nanstd(limits, 0)
    return block._replace(rows=limits + sides * depths)


def _observed_moments(rows: Floats, responsibilities: Floats) -> tuple[Floats, Floats]:
    """(k, d) means and variances of the observed cells, with a trace of every row in each."""
    seen = ~np.isnan(rows)
    filled = np.where(seen, rows, 0.0)
    origin = filled.sum(0) / np.maximum(seen.sum(0), 1)
    filled = (filled - origin) * seen
    shares = responsibilities.T + 1e-6 * responsibilities.mean(1)
    counts = shares @ seen.astype(np.float64) + _LEAST_COUNT
    means, squares = shares @ filled / counts, shares @ (filled * filled) / counts
    # That trace keeps each variance far above what this subtraction can lose.
    return origin + means, np.maximum(squares - means * means, 0.0)


def _beyond(distances: Floats, d: Integers, dofs: Floats) -> Array:
    """P(d · F(d, dof) ≥ distance), which is χ² where the degrees of freedom are infinite."""
    from scipy.special import chdtrc, fdtrc

    return chdtrc(d, distances) if np.isinf(dofs).all() else fdtrc(d, dofs, distances / d)
