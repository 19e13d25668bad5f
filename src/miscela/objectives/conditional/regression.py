"""Components in which each response is a regression on the same design."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from miscela import policy
from miscela.arrays import Floats, Integers, Mask
from miscela.diagnostics import Status
from miscela.errors import CollapseError
from miscela.families.base import Degeneracy, EMFamily
from miscela.kernels.mixing import Block
from miscela.objectives.conditional.links import Link
from miscela.objectives.conditional.newton import RIDGE, Curvature, Reach

_STARTING_STEPS = 2
LEAST_COUNT = 1e-300


class Regressions(NamedTuple):
    coefficients: Floats
    """(k, d, p)."""
    variances: Floats
    """(k, d) of the residuals, and 1 for a response whose link has no variance."""
    slopes: Floats
    """(k, d) the link's mean slope, by which a step in the coefficients is measured."""


class RegressionSums(NamedTuple):
    gradient: Floats
    """(k, d, p), and like `information` not yet divided by the variance."""
    information: Floats
    squares: Floats
    """(k, d) of the residuals."""
    exposure: Floats
    """(k, d) Σ responsibility, over the rows that have the response."""


@dataclass(frozen=True, eq=False)
class RegressionFamily(EMFamily[Regressions]):
    """f(y | x) = Π_j f_j(y_j | x β_kj), over the responses that a row has. Blocks hold `rows`.

    The variance floor works as that of `GaussianFamily` does.
    """

    links: tuple[Link, ...]
    n_terms: int
    shares_variances: bool = False
    floor: Floats | None = None
    """(d,) rounding variances, and 0 for a response whose link has no variance."""
    floored: bool = False
    reach: Reach | None = None
    ridge: float = RIDGE
    holds_coefficients: bool = False
    n_common: int = 0
    """The last terms, whose coefficients all the groups share."""

    def rows(self, responses: Floats, design: Floats) -> Floats:
        """The responses, the design, and each row's constant, which is costly to compute."""
        constants = (link.constant(y) for link, y in zip(self.links, responses.T, strict=True))
        return np.column_stack([responses, design, sum(map(np.nan_to_num, constants))])

    def log_densities(self, components: Regressions, block: Block) -> Floats:
        coefficients, variances, _ = components
        terms, total = self._terms(block), block.rows[:, -1]
        for at, link, y, is_seen in self._responses(block):
            spreads = variances[:, at, None]
            own = link.log_density(y, coefficients[:, at] @ terms, spreads)
            if self.floored:
                own -= self._added_floor[at, None] / (2 * spreads)
            total = total + (own if is_seen is None else own * is_seen).sum(1)
        return np.ascontiguousarray(total.T)

    def statistics(
        self, components: Regressions, block: Block, responsibilities: Floats
    ) -> RegressionSums:
        terms, each = self._terms(block), []
        for at, link, y, is_seen in self._responses(block):
            means = link.mean(components.coefficients[:, at] @ terms)
            each.append(_sums(terms, responsibilities, is_seen, y - means, link.slope(means)))
        return _side_by_side(each)

    def update(self, components: Regressions, stats: RegressionSums, counts: Floats) -> Regressions:
        steps = np.zeros_like(stats.gradient)
        if not self.holds_coefficients:
            steps = self.curvature(components, stats).step(self.n_common)
            for at in np.flatnonzero(~self.has_variance):
                assert self.reach
                shares = self.reach.safe_shares(steps[:, at])[:, None]
                steps[:, at] *= shares.min() if self.n_common else shares
        bent = (stats.information @ steps[..., None])[..., 0]
        squares = stats.squares - (steps * (2 * stats.gradient - bent)).sum(2)
        slopes = abs(stats.information[..., 0, 0] / (stats.exposure + LEAST_COUNT))
        variances = self._variances(squares, stats.exposure)
        return Regressions(components.coefficients + steps, variances, slopes)

    def start(self, block: Block, responsibilities: Floats) -> Regressions:
        """Least squares on the scale of η, and then a few Newton steps."""
        terms, each, centres = self._terms(block), [], list[float]()
        for _, link, y, is_seen in self._responses(block):
            weights = responsibilities.sum(1) * (np.ones_like(y) if is_seen is None else is_seen)
            eta = link.guess(y)
            middles = np.vecdot(eta, weights) / (weights.sum(1) + LEAST_COUNT)
            slopes = link.slope(link.mean(eta))
            each.append(
                _sums(terms, responsibilities, is_seen, slopes * (eta - middles[:, None]), slopes)
            )
            centres += middles.tolist()
        sums = _side_by_side(each)
        curvature = Curvature(*sums[:2]).with_prior(0 * sums.gradient, self.ridge)
        coefficients = curvature.step(self.n_common)
        coefficients[..., 0] += centres
        components = Regressions(coefficients, np.ones_like(sums.squares), sums.exposure)
        for _ in range(1 if self.has_variance.all() else _STARTING_STEPS):
            sums = self.statistics(components, block, responsibilities)
            components = self.update(components, sums, responsibilities.sum(0))
        return components

    def curvature(self, components: Regressions, stats: RegressionSums) -> Curvature:
        """(k, d, p) and (k, d, p, p), of the objective itself."""
        # A linear response has its own units, so the ridge only steadies its step.
        shrunk = components.coefficients * ~self.has_variance[:, None]
        gradient, information = Curvature(*stats[:2]).with_prior(shrunk, self.ridge)
        variances = components.variances[..., None]
        return Curvature(gradient / variances, information / variances[..., None])

    def count_parameters(self, n_components: int) -> int:
        n_variances = int(self.has_variance.sum()) * (1 if self.shares_variances else n_components)
        n_coefficients = n_components * (self.n_terms - self.n_common) + self.n_common
        return len(self.links) * n_coefficients + n_variances

    def movement(self, before: Regressions, after: Regressions) -> Floats:
        scales = np.sqrt(abs(before.slopes / before.variances))[..., None]
        shifts = scales * (after.coefficients - before.coefficients)
        stretches = (after.variances / before.variances - 1) * 0.5**0.5
        return np.concatenate((shifts.reshape(len(shifts), -1), stretches), axis=1)

    def means(self, components: Regressions, design: Floats) -> Floats:
        """(n, k, d) each group's mean responses at these rows of the design."""
        etas = (design @ own.T for own in components.coefficients.swapaxes(0, 1))
        return np.stack([link.mean(eta) for link, eta in zip(self.links, etas, strict=True)], 2)

    def draw(
        self,
        components: Regressions,
        groups: Integers,
        rng: np.random.Generator,
        design: Floats | None = None,
    ) -> Floats:
        """At these rows of the design, or else where all its terms but the intercept are zero."""
        design = np.eye(1, self.n_terms) if design is None else design
        etas = (components.coefficients[groups] * design[:, None]).sum(2)
        paired = zip(self.links, etas.T, components.variances[groups].T, strict=True)
        return np.column_stack([link.draw(link.mean(eta), own, rng) for link, eta, own in paired])

    def expectations(self, components: Regressions) -> Floats:
        return self.means(components, np.eye(1, self.n_terms))[0]  # type: ignore[no-any-return]

    def embed(self, block: Block) -> Floats:
        """Each row's pull on the coefficients of one regression through all the rows."""
        pooled = self.start(block, np.ones((len(block.rows), 1)))
        design = self._design(block)
        residuals = block.rows[:, : len(self.links)] - self.means(pooled, design)[:, 0]
        pulls: Floats = residuals[:, :, None] * design[:, None]
        return pulls.reshape(len(design), -1)

    def penalty(self, components: Regressions) -> float:
        return -self.ridge / 2 * float((components.coefficients[:, ~self.has_variance] ** 2).sum())

    def without_floor(self) -> Self:
        return replace(self, floored=False) if self.floored else self

    def narrowness(self, components: Regressions) -> float:
        return 0.0 if self.floor is None else float((self.floor / components.variances).max())

    def degeneracies(self, components: Regressions, counts: Floats) -> list[Degeneracy]:
        """A line can pass through any p rows, and close by a few more."""
        if self.floor is None or not self.has_variance.any():
            return []
        variances, found = components.variances, []
        is_flat = variances < self.floor * (1 + self.floored)
        ratios = variances / np.maximum(counts @ variances / counts.sum(), self.floor)
        # Such a line gains by where it lies as well as by being narrow.
        penalties = (counts * np.maximum(-np.log(ratios), 0).sum(1) + policy.OUTCLASSED) / 2
        small = max(policy.SMALL, policy.SMALL_FOR_EACH_COLUMN * (self.n_terms + 1))
        is_suspect = counts < np.where(ratios.min(1) < policy.FLAT, small, 2 * (self.n_terms + 1))
        for index, count in enumerate(counts.tolist()):
            if columns := tuple(np.flatnonzero(is_flat[index]).tolist()):
                status = None if is_flat[:, columns].all() else Status.COLLAPSED
                reason = "is a spike: its regression passes exactly through its rows"
                penalty = penalties[index] + policy.TIE_PENALTY * count if status else 0.0
                found.append(Degeneracy(index, status, reason, penalty, columns))
            elif len(counts) > 1 and is_suspect[index] and not self.shares_variances:
                reason = f"has only about {count:.0f} rows, which may lie in line by chance"
                found.append(Degeneracy(index, Status.SPURIOUS, reason, penalties[index]))
        return found

    @cached_property
    def has_variance(self) -> Mask:
        return np.array([link.has_variance for link in self.links])

    @cached_property
    def _added_floor(self) -> Floats:
        return self.floor if self.floored and self.floor is not None else np.zeros(len(self.links))

    def _variances(self, squares: Floats, exposure: Floats) -> Floats:
        if self.shares_variances:
            squares, exposure = squares.sum(0) + 0 * squares, exposure.sum(0)
        estimates = squares / (exposure + LEAST_COUNT) + self._added_floor
        variances = np.where(self.has_variance, estimates, 1.0)
        if not (variances.min() > 0 and exposure.min() >= 0):
            raise CollapseError("A regression passes exactly through its rows. Try fewer groups.")
        return variances

    def _design(self, block: Block) -> Floats:
        design: Floats = block.rows[:, len(self.links) : -1]
        return design

    def _terms(self, block: Block) -> Floats:
        """(p, n), so that the innermost loops are long."""
        return np.ascontiguousarray(self._design(block).T)

    @cached_property
    def _runs(self) -> list[slice]:
        """Of neighbouring responses that have the same link."""
        starts = [
            at for at, link in enumerate(self.links) if not at or link is not self.links[at - 1]
        ]
        return [*map(slice, starts, [*starts[1:], len(self.links)])]

    def _responses(self, block: Block) -> Iterator[tuple[slice, Link, Floats, Floats | None]]:
        """Each run as (responses, n), with zeros in any gaps, and where they were seen."""
        for at in self._runs:
            y, link = np.ascontiguousarray(block.rows[:, at].T), self.links[at.start]
            if block.has_missing:
                is_seen = ~np.isnan(y)
                yield at, link, np.where(is_seen, y, 0.0), is_seen
            else:
                yield at, link, y, None


def _sums(
    terms: Floats,
    responsibilities: Floats,
    is_seen: Floats | None,
    residuals: Floats,
    slopes: Floats,
) -> RegressionSums:
    """For a run of responses, from residuals and slopes that fit the shape (k, responses, n)."""
    weights = np.ascontiguousarray(responsibilities.T)[:, None]
    weights = weights if is_seen is None else weights * is_seen
    pulls = weights * residuals
    information = np.array([(own[:, None] * terms) @ terms.T for own in weights * slopes])
    squares = np.vecdot(pulls, residuals)
    return RegressionSums(pulls @ terms.T, information, squares, weights.sum(2) + 0 * squares)


def _side_by_side(each: list[RegressionSums]) -> RegressionSums:
    return RegressionSums(*(np.concatenate(sums, 1) for sums in zip(*each, strict=True)))
