"""Gaussian components as distributions."""

from typing import Any, ClassVar, Self

import numpy as np

from miscela import covariance
from miscela.arrays import Array, Floats, Integers
from miscela.covariance import STRUCTURES, Structure, structure_named
from miscela.data.columns import Columns
from miscela.errors import CollapseError, InputError
from miscela.families.gaussian import GaussianFamily, Gaussians
from miscela.kernels import gaussian as kernel
from miscela.kernels.mixing import Block, Mixing
from miscela.models.document import Fields
from miscela.models.laws.law import Law

_ASYMMETRY = 1e-6  # in units of correlation: what single-precision arithmetic leaves behind
_SAME_VARIANCE = 1e-12
# Only proportion between matrices, and being diagonal, survive the loss of some columns.
_LASTING_STRUCTURES = {"EVI": "VVI"} | {
    name: name for name in ("EII", "VII", "EEI", "VEI", "VVI", "EEE", "VEE")
}


class GaussianLaw(Law):
    """N(μ_k, Σ_k). `matrices` are in the structure's compact form."""

    name = "gaussian"
    discrete = False
    family_type: ClassVar[type[GaussianFamily]] = GaussianFamily

    family: GaussianFamily
    components: Gaussians

    def __init__(
        self, structure: Structure, means: Floats, matrices: Floats, dofs: Floats | None = None
    ) -> None:
        if matrices.ndim == 3:
            matrices = np.triu(matrices) + np.triu(matrices, 1).mT
        # Factoring afresh makes a loaded model the same, bit for bit, as the one that was saved.
        factors = covariance.factorize(matrices, len(means))
        self.family = self.family_type(structure, means.shape[1])
        dofs = None if dofs is None else np.array(dofs, np.float64)
        self.components = Gaussians(np.array(means, np.float64, order="C"), factors, dofs)

    def __reduce__(self) -> tuple[Any, ...]:
        means, covariances, dofs = self.components
        return type(self), (self.family.structure, means, covariances.matrices, dofs)

    @classmethod
    def of(cls, family: GaussianFamily, components: Gaussians) -> Self:
        means, covariances, dofs = components
        return cls(family.structure, means, covariances.matrices, dofs)

    @classmethod
    def checked(
        cls, structure: Structure, means: Floats, matrices: Floats, dofs: Floats | None = None
    ) -> Self:
        """From matrices that came from outside."""
        if matrices.ndim == 3:
            spreads = np.sqrt(abs(np.einsum("kii->ki", matrices)))
            allowed = _ASYMMETRY * spreads[:, :, None] * spreads[:, None, :]
            for group in np.nonzero(abs(matrices / 2 - matrices.mT / 2) > allowed / 2)[0]:
                raise InputError(f"The covariance matrix of group {group} is not symmetric.")
        try:
            return cls(structure, means, matrices, dofs)
        except CollapseError as error:
            raise InputError(
                f"The covariance matrix of group {error.component or 0} is not positive definite."
            ) from None

    @classmethod
    def decode(cls, fields: Fields, n_components: int, columns: Columns) -> Self:
        return cls.checked(*cls._decode_ellipsoids(fields, n_components, len(columns)))

    @staticmethod
    def _decode_ellipsoids(fields: Fields, k: int, d: int) -> tuple[Structure, Floats, Floats]:
        names = STRUCTURES if d > 1 else ("E", "V")
        structure = structure_named(fields.choice("covariance_type", names), d)
        means = fields.numbers("means", k, d)
        if structure.form == "diagonal":
            return structure, means, fields.positive("variances", k, d)
        if structure.form == "tied":
            return structure, means, fields.numbers("covariance", d, d)[None]
        return structure, means, fields.numbers("covariances", k, d, d)

    def encode(self) -> dict[str, Any]:
        structure, matrices = self.family.structure, self.components.covariances.matrices
        key = {"diagonal": "variances", "tied": "covariance", "full": "covariances"}[structure.form]
        return {
            "covariance_type": structure.name,
            "means": self.components.means.tolist(),
            key: (matrices[0] if structure.form == "tied" else matrices).tolist(),
        }

    @property
    def covariances(self) -> Floats:
        return covariance.expand(self.components.covariances.matrices, len(self.components.means))

    @property
    def traits(self) -> dict[str, Any]:
        return {"covariance_type": self.family.structure.name}

    def marginal(self, kept: Integers) -> Self:
        means, (matrices, *_), dofs = self.components
        matrices = matrices[:, kept] if matrices.ndim == 2 else matrices[:, kept[:, None], kept]
        return self._narrowed(means[:, kept], matrices, dofs)

    def condition(self, kept: Integers, given: Integers, values: Floats) -> Self:
        return self._narrowed(*self._regress(kept, given, values))

    def impute(self, block: Block, memberships: Array) -> Array:
        return kernel.impute(self.family.shapes(self.components), block, memberships)

    def surprises(self, block: Block, groups: Integers) -> Floats:
        distances = self._distances(block)[np.arange(len(groups)), groups]
        n_seen = np.sum(~np.isnan(block.rows), axis=1)
        with np.errstate(divide="ignore"):
            surprises = -np.log(self._beyond(distances, np.maximum(n_seen, 1), groups))
        return np.where(n_seen > 0, surprises, np.nan)[:, None]

    def nearer_tails(self, points: Floats) -> tuple[Array, Floats]:
        means, spreads = self._on_line
        with np.errstate(over="ignore"):
            return points > means, self._log_tails(-abs(points - means) / spreads)

    def crossings(self, mixing: Mixing) -> Floats:
        means, spreads = self._on_line
        peaks = mixing.log_weights + self.log_densities(Block(means[:, None])).diagonal()
        radii = spreads * self._radii(peaks - mixing.log_noise)
        first, second = np.triu_indices(len(means), 1)
        # In the first group's standard units, the second has this mean and variance.
        shift = (means[second] - means[first]) / spreads[first]
        ratio = (spreads[second] / spreads[first]) ** 2
        roots = self._roots(first, second, shift, ratio, peaks[first] - peaks[second])
        between = means[first] + spreads[first] * roots
        return np.concatenate([between.ravel(), means - radii, means + radii])

    def _beyond(self, distances: Floats, n_seen: Integers, groups: Integers) -> Array:
        """The probability of a squared Mahalanobis distance at least this large."""
        from scipy.special import chdtrc

        return chdtrc(n_seen, distances)

    def _log_tails(self, standardised: Floats) -> Array:
        from scipy.special import log_ndtr

        return log_ndtr(standardised)

    def _radii(self, drops: Floats) -> Floats:
        """How many spreads from its peak each log density has fallen by this much."""
        return np.sqrt(2 * drops)

    def _roots(
        self, first: Integers, second: Integers, shift: Floats, ratio: Floats, lead: Floats
    ) -> Floats:
        """(roots, pairs) solutions of lead - z²/2 + (z - shift)²/(2 ratio) = 0."""
        square = np.where(abs(1 - ratio) < _SAME_VARIANCE, 0.0, 1 - ratio)
        constant = shift**2 + 2 * ratio * lead
        root = np.sqrt(ratio * (shift**2 - 2 * square * lead))
        # The quadratic formula in the form that never subtracts.
        larger = shift + np.copysign(root, shift)
        return np.array([larger / square, constant / larger])

    def _regress(self, kept: Integers, given: Integers, values: Floats) -> tuple[Floats, Floats]:
        """μ₂ + L₂₁L₁₁⁻¹(x₁ - μ₁) and L₂₂L₂₂ᵀ, from the Cholesky factor with x₁ first."""
        means, (matrices, *_), _ = self.components
        if matrices.ndim == 2:
            return means[:, kept], matrices[:, kept]
        order, p = np.concatenate([given, kept]), len(given)
        factors = np.linalg.cholesky(matrices[:, order[:, None], order])
        whitened = np.linalg.solve(factors[:, :p, :p], (values - means[:, given])[:, :, None])
        shifts, rest = factors[:, p:, :p] @ whitened, factors[:, p:, p:]
        return means[:, kept] + shifts[:, :, 0], rest @ rest.mT

    def _narrowed(
        self, means: Floats, matrices: Floats, dofs: Floats | None = None, rescaled: bool = False
    ) -> Self:
        """A law over no more columns than this one. `rescaled` says that volumes now vary."""
        name, (k, d) = self.family.structure.name, means.shape
        if d < self.family.n_columns:
            name = _LASTING_STRUCTURES.get(name, "VVV")
        if d == 1:
            matrices = np.broadcast_to(matrices.reshape(-1, 1), (k, 1))
        structure = structure_named("V" + name[1:] if rescaled else name, d)
        return type(self)(structure, means, matrices, dofs)

    def _distances(self, block: Block) -> Array:
        return kernel.distances(self.family.shapes(self.components), block)

    @property
    def _on_line(self) -> tuple[Floats, Floats]:
        """(k,) means and spreads of the only column."""
        return self.components.means[:, 0], np.sqrt(self.components.covariances.matrices[:, 0])
