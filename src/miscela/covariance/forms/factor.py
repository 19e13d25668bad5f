"""Factor analysers, Σ_k = Λ_k Λ_kᵀ + Ψ_k, stored as (k, 1 + q, d): Ψ's diagonal, and then Λᵀ.

The model is Ghahramani and Hinton's (1996). `kernels.gaussian.factor` gives the layout of the
whiteners and the second moments. Only `dense` and `precisions` make a d × d matrix.
"""

# mypy: no-warn-return-any

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from miscela import policy
from miscela.arrays import Floats, Integers
from miscela.covariance.axes import principal_axes
from miscela.covariance.decomposition import VARYING
from miscela.covariance.matrices import Covariances, collapse, factorize
from miscela.covariance.structure import Structure
from miscela.fields import Fields
from miscela.kernels.gaussian.factor import FactorAxes, passes

_NEGLIGIBLE = 1e-20  # a share of the count whose sums may have underflowed
_MINOR_SHARE = 1e-3  # of the largest responsibility: such rows do not turn a start's axes
_UNEXPLAINED = 1e-3  # ψ Σ⁻¹_jj: near zero if a column is a factor, but not if it is redundant
_WEAKEST_START = 0.01  # of a column's variance: EM could raise neither part of it from zero


@dataclass(frozen=True)
class FactorAnalyser(Structure):
    name: str = "factor"
    description: str = "in each group, and noise in each column"
    n_factors: int = 1

    is_low_rank, since_format, slowness = True, 2, 4
    kernel = passes
    sharing = VARYING, VARYING, VARYING

    @staticmethod
    def most_identified(n_columns: int) -> int:
        """Ledermann's bound: more factors have more parameters than a whole matrix."""
        return max(int(n_columns + 0.5 - math.sqrt(2 * n_columns + 0.25)), 1)

    @property
    def label(self) -> str:
        return f"{self.name}-{self.n_factors}"

    def count_parameters(self, n_components: int, n_columns: int) -> int:
        """The loadings count only up to a rotation."""
        q, d = self.n_factors, n_columns
        return n_components * min(d + d * q - q * (q - 1) // 2, d * (d + 1) // 2)

    def count_matrices(self, n_components: int) -> int:
        return 0

    def count_dimensions(self, n_columns: int) -> int:
        return self.n_factors + 1

    def estimation_error(
        self, counts: Floats, groups: Integers, d: Integers
    ) -> tuple[Floats, Floats]:
        """Each column is a regression on the factors, and they all share a row's leverage."""
        own, q = np.maximum(counts[groups], 1), self.n_factors
        free = np.maximum(own - q - 1, 3)
        mean = (1 + (q + 1) / free) * (free + q + 1) / (free - 2)
        dof = 2 + 1 / (3 / (free * (d + 2)) + q / free**2)
        return mean * (dof - 2) / dof, dof

    def factorize(self, matrices: Floats, n_components: int) -> Covariances:
        matrices = np.array(matrices, np.float64, order="C")
        whiteners = _whiteners(matrices)
        uncertainties = FactorAxes.of(whiteners).uncertainties
        log_dets = np.log(whiteners[:, 0]).sum(1) + np.log(uncertainties).sum((1, 2)) / 2
        return Covariances(matrices, whiteners, log_dets)

    def start(self, rows: Floats, responsibilities: Floats, added: Floats) -> tuple[Floats, Floats]:
        """Means and matrices from the principal components of each one's standardised rows."""
        k, d = responsibilities.shape[1], rows.shape[1]
        means, matrices = np.empty((k, d)), np.zeros((k, 1 + self.n_factors, d))
        for mean, matrix, own in zip(means, matrices, responsibilities.T, strict=True):
            own = own if own.any() else responsibilities.sum(1)
            members = np.flatnonzero(own >= _MINOR_SHARE * own.max())
            mean[:], variances, scaled = _standardised(rows, members, own[members], added)
            values, axes = principal_axes(scaled, own[members], self.n_factors)
            values, axes = values[::-1], axes.T[::-1]
            rest = max(d - values.sum(), 0) / (d - len(values))
            loadings = np.sqrt(np.maximum(values - rest, _WEAKEST_START))[:, None] * axes
            matrix[0] = variances * np.maximum(1 - (loadings**2).sum(0), _WEAKEST_START)
            matrix[1 : 1 + len(axes)] = loadings * np.sqrt(variances)
        return means, matrices

    def update(
        self,
        means: Floats,
        first: Floats,
        second: Floats,
        scaled_counts: Floats,
        counts: Floats,
        floor: Floats,
        ridge: float,
        previous: Covariances | None,
    ) -> tuple[Floats, Covariances]:
        """Two steps that each raise the likelihood, from the sums of one pass.

        The first is EM with the factors' covariance set free and then absorbed (Liu, Rubin and Wu,
        1998). The second bounds log|Σ| by its tangent in Ψ, which gives ψ² = mean(e²) / Σ⁻¹_jj.
        Where the best ψ is zero, that shrinks it by a steady factor, while EM slows to a crawl.
        """
        assert previous is not None
        is_empty = (counts <= _NEGLIGIBLE * abs(counts).sum()) | (scaled_counts <= 0)
        counts, scaled_counts = (np.where(is_empty, 1.0, each) for each in (counts, scaled_counts))
        old, steps = previous.matrices, first / scaled_counts[:, None]
        scorer, uncertainty = _posterior(_whiteners(old))
        sums = _FactorSums.unpack(second).plus(old, scorer, steps, -scaled_counts)
        sums = _FactorSums(*(each / counts[:, None, None] for each in sums))
        if (added := floor + ridge).any():
            sums = sums.blurred(old, scorer, added)
        values, axes = np.linalg.eigh(sums.scores + uncertainty)
        for index in np.flatnonzero(~(values[:, 0] > 0)).tolist():
            raise collapse(index)
        change = (axes / values[:, None]) @ axes.mT @ (sums.cross - uncertainty @ old[:, 1:])
        squares, slopes = sums.shifted(change).squares[:, 0], old[:, 1:] + change
        squares = np.maximum(squares, 0)
        new = np.empty_like(old)
        new[:, 0] = squares + (slopes * (uncertainty @ slopes)).sum(1)
        new[:, 1:] = (axes * np.sqrt(values)[:, None]) @ axes.mT @ slopes
        least = np.minimum(policy.LEAST_NOISE * self.diagonals(new), old[:, 0])
        new[:, 0] = np.maximum(new[:, 0], least)
        new[is_empty] = old[is_empty]
        precisions = self.precision_diagonals(_whiteners(new))
        new[:, 0] = np.maximum(np.sqrt(squares) / np.sqrt(precisions), least)
        # The least noise matters only where the likelihood has no bound, and the floor must act.
        is_held = (new[:, 0] <= least) & (least * precisions > _UNEXPLAINED) & ~is_empty[:, None]
        if is_held.any() and not added.any():
            raise collapse(int(is_held.any(1).argmax()))
        new[is_empty], steps[is_empty] = old[is_empty], 0
        return means + steps, self.factorize(new, len(new))

    def recentre(
        self, sums: tuple[Floats, Floats, Floats], step: Floats, old: Covariances, new: Covariances
    ) -> Floats:
        """The rows keep their factors, and their residuals follow the new loadings."""
        scaled_counts, first, second = sums
        offsets = first / np.where(scaled_counts > 0, scaled_counts, np.inf)[:, None]
        moved = _FactorSums.unpack(second)
        moved = moved.plus(old.matrices, _posterior(old.whiteners)[0], offsets, -scaled_counts)
        moved = moved.shifted(new.matrices[:, 1:] - old.matrices[:, 1:])
        scorer = _posterior(new.whiteners)[0]
        return moved.plus(new.matrices, scorer, offsets - step, scaled_counts).pack()

    def dense(self, matrices: Floats, n_components: int) -> Floats:
        whole = matrices[:, 1:].mT @ matrices[:, 1:]
        np.einsum("kii->ki", whole)[:] += matrices[:, 0]
        return whole

    def diagonals(self, matrices: Floats) -> Floats:
        return matrices[:, 0] + (matrices[:, 1:] ** 2).sum(1)

    def scaled(self, matrices: Floats, multiples: Floats) -> Floats:
        scaled = matrices * np.sqrt(multiples)[:, None, None]
        scaled[:, 0] = matrices[:, 0] * multiples[:, None]
        return scaled

    def attributes(self, covariances: Covariances) -> dict[str, Any]:
        """The loadings are rotated so that ΛᵀΨ⁻¹Λ is diagonal and falling, and mostly positive."""
        rotation, axes, _ = FactorAxes.of(covariances.whiteners)
        signs = np.where(axes.sum(2, keepdims=True) < 0, -1, 1)
        loadings = signs * rotation.mT @ covariances.matrices[:, 1:]
        return {"loadings": loadings.mT, "noise_variances": covariances.matrices[:, 0]}

    def stack(self, loadings: Floats, noise_variances: Floats) -> Floats:
        """Matrices in this form, from (k, d, q) and (k, d)."""
        return np.concatenate((noise_variances[:, None], loadings.mT), axis=1)

    def whiten(self, whiteners: Floats, offsets: Floats) -> Floats:
        return _whitened(whiteners, FactorAxes.of(whiteners), offsets[:, None])[:, 0]

    def precisions(self, whiteners: Floats) -> tuple[Floats, Floats]:
        noise = whiteners[:, :1] ** -2
        matrices = np.concatenate((noise, whiteners[:, 1:] * np.sqrt(noise)), axis=1)
        whole = factorize(self.dense(matrices, len(matrices)), len(matrices)).whiteners
        return whole.mT @ whole, whole.mT

    def precision_diagonals(self, whiteners: Floats) -> Floats:
        return whiteners[:, 0] ** 2 * FactorAxes.of(whiteners).unexplained

    def count_narrower(self, whiteners: Floats, floor: Floats, limit: float) -> Integers:
        """The negative eigenvalues of Σ − diag(floor) / limit, by Haynsworth's inertia formula."""
        margins, loadings = 1 - whiteners[:, :1] ** 2 * floor / limit, whiteners[:, 1:]
        margins[margins == 0] = np.finfo(np.float64).eps
        core = np.eye(self.n_factors) + (loadings / margins) @ loadings.mT
        return (margins[:, 0] < 0).sum(1) - (np.linalg.eigvalsh(core) < 0).sum(1)

    def relative_variances(self, covariances: Covariances, reference: int) -> Floats:
        """Each column's variance given the others stands in for a principal variance."""
        precisions = self.precision_diagonals(covariances.whiteners)
        return precisions[reference] / precisions

    def movement(self, whiteners: Floats, shift: Floats, change: Floats) -> Floats:
        """W Δμ, W ΔΛ and Σ⁻¹_jj Δψ / √2, which leaves out how Λ and Ψ offset each other."""
        found, both = FactorAxes.of(whiteners), np.concatenate((shift[:, None], change[:, 1:]), 1)
        moves = _whitened(whiteners, found, both)
        noise = 0.5**0.5 * whiteners[:, 0] ** 2 * found.unexplained * change[:, 0]
        return np.concatenate((moves.reshape(len(moves), -1), noise), axis=1)

    def draw(self, matrices: Floats, groups: Integers, rng: np.random.Generator) -> Floats:
        deviations = rng.standard_normal((len(groups), matrices.shape[2]))
        factors = rng.standard_normal((len(groups), self.n_factors))
        for group in np.unique(groups):
            members, matrix = groups == group, matrices[group]
            noise = deviations[members] * np.sqrt(matrix[0])
            deviations[members] = noise + factors[members] @ matrix[1:]
        return deviations

    def marginal(self, matrices: Floats, kept: Integers) -> Floats:
        return matrices[:, :, kept]

    def regress(
        self, matrices: Floats, kept: Integers, given: Integers, offsets: Floats
    ) -> tuple[Floats, Floats]:
        """The given cells move and narrow the factors, and leave the noise as it is."""
        whiteners, rest = _whiteners(matrices[:, :, given]), matrices[:, :, kept]
        identities = np.tile(np.eye(self.n_factors), (len(matrices), 1, 1))
        # With [Aᵀ; I] = QR, the factors' covariance is R⁻¹R⁻ᵀ, and R⁻¹ is the foot of Q.
        basis = np.linalg.qr(np.concatenate((whiteners[:, 1:].mT, identities), axis=1))[0]
        rest[:, 1:] = basis[:, len(given) :].mT @ rest[:, 1:]
        scores = (whiteners[:, :1] * offsets[:, None]) @ basis[:, : len(given)]
        return (scores @ rest[:, 1:])[:, 0], rest

    def encode(self, matrices: Floats) -> dict[str, Any]:
        return {"loadings": matrices[:, 1:].mT, "noise_variances": matrices[:, 0]}

    def decode(
        self, fields: Fields, n_components: int, n_columns: int
    ) -> tuple["FactorAnalyser", Floats]:
        loadings = fields.numbers("loadings", n_components, n_columns, None)
        if loadings.shape[2] >= n_columns:
            raise fields.complaint("loadings", "must have fewer factors than columns")
        noise = fields.positive("noise_variances", n_components, n_columns)
        return FactorAnalyser(n_factors=loadings.shape[2]), self.stack(loadings, noise)


class _FactorSums(NamedTuple):
    """Of the expected factors z and the residuals e = x − μ − Λz."""

    squares: Floats
    """(k, 1, d) Σ e²."""
    cross: Floats
    """(k, q, d) Σ z eᵀ."""
    scores: Floats
    """(k, q, q) Σ z zᵀ."""

    @classmethod
    def unpack(cls, second: Floats) -> "_FactorSums":
        d = second.shape[2] - second.shape[1] + 1
        return cls(second[:, :1, :d], second[:, 1:, :d], second[:, 1:, d:])

    def pack(self) -> Floats:
        return np.block([[self.squares, 0 * self.scores[:, :1]], [self.cross, self.scores]])

    def plus(
        self, matrices: Floats, scorer: Floats, offsets: Floats, weights: Floats
    ) -> "_FactorSums":
        """With one more row in each component, at these (k, d) offsets and of these weights."""
        z = scorer @ offsets[:, :, None]
        e, weights = offsets[:, None] - z.mT @ matrices[:, 1:], weights[:, None, None]
        squares, cross, scores = self
        return _FactorSums(
            squares + weights * e * e, cross + weights * z * e, scores + weights * z * z.mT
        )

    def blurred(self, matrices: Floats, scorer: Floats, variances: Floats) -> "_FactorSums":
        """With independent errors of these (d,) variances in a unit weight of rows."""
        loadings, pulls = matrices[:, 1:], scorer * variances
        scores = pulls @ scorer.mT
        cross = pulls - scores @ loadings
        squares = variances - (loadings * (pulls + cross)).sum(1, keepdims=True)
        return _FactorSums(self.squares + squares, self.cross + cross, self.scores + scores)

    def shifted(self, change: Floats) -> "_FactorSums":
        """With residuals about loadings that are greater by this much."""
        cross = self.cross - self.scores @ change
        squares = self.squares - (change * (self.cross + cross)).sum(1, keepdims=True)
        return _FactorSums(squares, cross, self.scores)


def _whiteners(matrices: Floats) -> Floats:
    with np.errstate(all="ignore"):
        scales = 1 / np.sqrt(matrices[:, :1])
        whiteners = np.concatenate((scales, matrices[:, 1:] * scales), axis=1)
        is_valid = np.isfinite(np.vecdot(whiteners, whiteners)).all(1) & (scales > 0).all((1, 2))
    if not is_valid.all():
        raise collapse(int(is_valid.argmin()))
    return whiteners


def _posterior(whiteners: Floats) -> tuple[Floats, Floats]:
    """The (k, q, d) map from x − μ to the expected factors, and their (k, q, q) covariance."""
    rotation, loadings, uncertainties = FactorAxes.of(whiteners)
    shrunk = rotation * uncertainties.mT
    return shrunk @ loadings * whiteners[:, :1], shrunk @ rotation.mT


def _whitened(whiteners: Floats, found: FactorAxes, offsets: Floats) -> Floats:
    """W x for (k, m, d) offsets, with W = (I + AᵀA)^-½ Ψ^-½."""
    (_, loadings, uncertainties), scaled = found, offsets * whiteners[:, :1]
    return scaled - scaled @ loadings.mT * (uncertainties / (1 + uncertainties**0.5)).mT @ loadings


def _standardised(
    rows: Floats, members: Integers, weights: Floats, added: Floats
) -> tuple[Floats, Floats, Floats]:
    """The members' means and variances, and their standard scores with 0 in the gaps."""
    own, shares = rows[members].astype(np.float64), weights / weights.sum()
    missing = np.isnan(own)
    own[missing] = 0
    seen = shares @ ~missing
    means = shares @ own / np.where(seen > 0, seen, 1)
    own -= means
    own[missing] = 0
    variances = shares @ own**2 / np.where(seen > 0, seen, 1)
    if not seen.all():  # borrowed from the other rows
        unseen = np.ma.masked_invalid(rows[:, seen == 0])
        means[seen == 0], variances[seen == 0] = unseen.mean(0).filled(0), unseen.var(0).filled(0)
    variances += added
    own /= np.sqrt(np.where(variances > 0, variances, 1))
    return means, variances, own
