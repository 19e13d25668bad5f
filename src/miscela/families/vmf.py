"""Von Mises-Fisher components, for the directions of rows such as embeddings."""

# mypy: no-warn-return-any

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from miscela import policy
from miscela.arrays import Array, Floats, Integers
from miscela.covariance import structure_named
from miscela.data.columns import Columns
from miscela.diagnostics import Status
from miscela.errors import CollapseError, InputError
from miscela.families.base import Degeneracy
from miscela.families.degeneracy import NO_SPREAD, flat_limit
from miscela.families.family import Family
from miscela.families.gaussian import GaussianFamily
from miscela.families.rounding import rounding_variance
from miscela.fields import SUM_TOLERANCE, Fields
from miscela.kernels import e_step
from miscela.kernels.devices import namespace, to_device, to_host
from miscela.kernels.directions import directions_of, with_scales
from miscela.kernels.mixing import Block, Mixing, Totals

_LEAST_FLOOR, _MOST_FLOOR = 1e-9, 1e-2  # of 1 − cos; rows on a few far points have no rounding
_LEAST_SHORTFALL = 1e-14  # of a mean length from one: less is rounding error
_OVERSHOOT = 1e-9
_SERIES_REACH, _SERIES_TERMS = 500.0, 400  # past this, Debye's expansion is good to 1e-14
# The polynomials u_i(t) / tⁱ of that expansion, in t² (DLMF 10.41.10), the highest power first.
_DEBYE = (
    np.array([-5, 3]) / 24,
    np.array([385, -462, 81]) / 1152,
    np.array([-425425, 765765, -369603, 30375]) / 414720,
    np.array([185910725, -446185740, 349922430, -94121676, 4465125]) / 39813120,
)
_NEARLY_GAUSSIAN = 1e3  # κ / d, past which the spread along the mean would be lost by cancelling
_MOST_SOLVER_STEPS = 20
_ANGLES, _REACH = 8192, 40  # steps and spreads over which a tail is integrated


class Caps(NamedTuple):
    directions: Floats
    """(k, d) μ, of length one."""
    concentrations: Floats
    """(k,) κ."""


class Resultants(NamedTuple):
    sums: Floats
    """(k, d) Σ responsibility · direction."""
    counts: Floats
    """(k,) Σ responsibility, over the rows that have a direction."""


@dataclass(frozen=True, eq=False)
class VonMisesFisherFamily(Family[Caps]):
    """f(x) = κ^ν exp(κ μᵀx) / ((2π)^(ν+1) I_ν(κ)), with ν = d/2 − 1, over the unit sphere.

    The mixture is that of Banerjee, Dhillon, Ghosh and Sra (2005). Each row is scaled to length
    one. A row of zeros has no direction, and counts as a row with nothing observed.

    The floor shortens every row by the 1 − cos that its rounding stands for, in the E-step and the
    M-step alike, so EM stays monotone and a spike on tied rows has nothing to gain.
    """

    name, title = "vmf", "von Mises-Fisher"
    stored_options = ("floor", "floored")
    legend = "Rows are scaled to length 1, and show the mean (standard deviation)."
    is_directional = is_robust = spares_categories = True

    n_columns: int
    floor: float = _LEAST_FLOOR
    floored: bool = False

    @classmethod
    def for_data(cls, columns: Columns, sample: Block) -> Self:
        if len(columns) < 2:
            raise InputError("The vmf family needs at least two columns, to give a direction.")
        rows = directions_of(sample.rows)
        if np.isnan(rows).all():
            raise InputError("The rows are all zeros, so they have no direction.")
        floor = np.clip(rounding_variance(rows).sum() / 2, _LEAST_FLOOR, _MOST_FLOOR)
        return cls(len(columns), float(floor), floored=True)

    def expect(self, components: Caps, mixing: Mixing, block: Block) -> tuple[Totals, Resultants]:
        rows = _measured(block)
        totals, responsibilities = e_step.expect(self._at(components, *rows), mixing, block)
        return totals, _resultants(*rows, responsibilities)

    def log_densities(self, components: Caps, block: Block) -> Array:
        return self._at(components, *_measured(block))

    def statistics(self, components: Caps, block: Block, responsibilities: Array) -> Resultants:
        return _resultants(*_measured(block), responsibilities)

    def update(self, components: Caps, stats: Resultants, counts: Floats) -> Caps:
        lengths = np.linalg.norm(stats.sums, axis=1)
        if (lengths > stats.counts * (1 + _OVERSHOOT) + _OVERSHOOT * counts.sum()).any():
            raise CollapseError("A component's mean is longer than its rows.")
        has_rows = stats.counts > 1e-100 * counts.sum()
        points = (has_rows & (lengths > 0))[:, None]
        old = components.directions / np.linalg.norm(components.directions, axis=1, keepdims=True)
        directions = np.where(points, stats.sums / np.where(points, lengths[:, None], 1), old)
        means = self._length * lengths / np.where(has_rows, stats.counts, 1)
        found = concentrations_for(self.n_columns, np.minimum(means, 1 - _LEAST_SHORTFALL))
        return Caps(directions, np.where(has_rows, found, abs(components.concentrations)))

    def start(self, block: Block, responsibilities: Floats) -> Caps:
        k = responsibilities.shape[1]
        uniform = Caps(np.ones((k, self.n_columns)), np.zeros(k))
        stats = self.statistics(uniform, block, responsibilities)
        return self.update(uniform, stats, responsibilities.sum(0))

    def count_parameters(self, n_components: int) -> int:
        return n_components * self.n_columns

    def movement(self, before: Caps, after: Caps) -> Floats:
        """The change in κμ, times the spreads across and along the mean."""
        _, across, along = self._moments(before)
        old, new = before.concentrations, after.concentrations
        turn = (after.directions - before.directions) * (old * np.sqrt(across))[:, None]
        return np.column_stack((turn, (new - old) * np.sqrt(along)))

    def draw(self, components: Caps, groups: Integers, rng: np.random.Generator) -> Floats:
        """Wood's (1994) rejection method for the cosine, and an even turn about the mean."""
        m, concentrations = self.n_columns - 1, components.concentrations[groups]
        b = m / (2 * concentrations + np.hypot(2 * concentrations, m))
        centres = 2 * b / (1 + b)  # here and below as 1 − cos, which keeps its digits
        falls, left = np.empty(len(groups)), np.arange(len(groups))
        while len(left):
            z, own, centre = rng.beta(m / 2, m / 2, len(left)), b[left], centres[left]
            fall = falls[left] = 2 * own * z / (1 - (1 - own) * z)
            ratios = (centre + fall - centre * fall) / (centre * (2 - centre))
            log_chances = concentrations[left] * (centre - fall) + m * np.log(ratios)
            left = left[log_chances < -rng.standard_exponential(len(left))]
        means = components.directions[groups]
        rows = rng.standard_normal(means.shape)
        rows -= np.vecdot(rows, means)[:, None] * means
        rows *= np.sqrt(np.maximum(falls * (2 - falls), 0) / np.vecdot(rows, rows))[:, None]
        return rows + (1 - falls)[:, None] * means

    def expectations(self, components: Caps) -> Floats:
        lengths = mean_lengths(self.n_columns, components.concentrations)
        return lengths[:, None] * components.directions

    def embed(self, block: Block) -> Floats:
        return self.as_modelled(np.asarray(block.rows, np.float64))

    def as_modelled(self, rows: Floats) -> Floats:
        return directions_of(rows)

    @property
    def compares_columns(self) -> bool:
        return True

    @property
    def is_for_wide_data(self) -> bool:
        return True

    def without_floor(self) -> Self:
        return replace(self, floored=False) if self.floored else self

    def narrowness(self, components: Caps) -> float:
        return float(self._narrowness(components).max())

    def degeneracies(self, components: Caps, counts: Floats) -> list[Degeneracy]:
        narrow = np.flatnonzero(self._narrowness(components) > flat_limit(self.floored))
        if len(counts) == 1 and self.narrowness(components) <= policy.SINGULAR:
            every = tuple(range(self.n_columns))
            return [Degeneracy(0, None, NO_SPREAD, 0.0, every) for _ in narrow]
        reason = "is a spike: its rows share one direction, or are too few to have a spread"
        # What each row gains by the narrowness, against the largest component.
        peaks = log_peaks(self.n_columns, components.concentrations)
        gains = np.where(counts < policy.SMALL, peaks - peaks[counts.argmax()], 0)
        penalties = counts * np.maximum(gains, policy.TIE_PENALTY)
        return [Degeneracy(at, Status.COLLAPSED, reason, penalties[at]) for at in narrow.tolist()]

    def encode(self, components: Caps) -> dict[str, Any]:
        return components._asdict()

    @classmethod
    def decode(cls, fields: Fields, n_components: int, columns: Columns) -> tuple[Self, Caps]:
        directions = fields.numbers("directions", n_components, len(columns))
        lengths = np.hypot.reduce(directions, axis=1)
        if len(columns) < 2 or (abs(lengths - 1) > SUM_TOLERANCE).any():
            raise fields.complaint("directions", "must have length 1, in two or more columns")
        concentrations = fields.positive("concentrations", n_components, or_zero=True)
        return cls(len(columns)), Caps(directions, concentrations)

    def attributes(self, components: Caps) -> dict[str, Any]:
        return components._asdict()

    def variances(self, components: Caps) -> Floats:
        _, across, along = self._moments(components)
        shares = components.directions**2
        return across[:, None] * np.maximum(1 - shares, 0) + along[:, None] * shares

    def covariances(self, components: Caps) -> Floats:
        return self._covariances(components, np.arange(self.n_columns))

    def marginal(self, components: Caps, kept: Integers) -> tuple[Self, Caps]:
        if len(kept) < self.n_columns:
            raise InputError(
                "The vmf family has no marginal or conditional: a part of a direction is not von "
                "Mises-Fisher. Keep all its columns, or look at a sample."
            )
        return self, components._replace(directions=components.directions.take(kept, axis=1))

    def outline(self, components: Caps, kept: Integers) -> tuple[Family[Any], Any]:
        """A Gaussian with the same means and covariances."""
        if len(kept) == self.n_columns:
            return self.marginal(components, kept)
        matrices = self._covariances(components, kept)
        means, structure = (
            self.expectations(components)[:, kept],
            structure_named("full", len(kept)),
        )
        return GaussianFamily.of(structure, means, structure.compact(matrices, means[:, 0]))

    def surprises(
        self, components: Caps, block: Block, groups: Integers, counts: Floats | None
    ) -> Floats:
        """From the chance of a wider angle to the mean."""
        rows, scales = map(to_host, _measured(block))
        chords = np.linalg.norm(rows * scales[:, None] - components.directions[groups], axis=1)
        angles, surprises = 2 * np.arcsin(np.minimum(chords / 2, 1)), np.empty(len(rows))
        for group in np.unique(groups).tolist():
            grid, tails = _log_tails(self.n_columns, components.concentrations[group])
            surprises[groups == group] = -np.interp(
                angles[groups == group], grid, tails, right=-np.inf
            )
        return np.where(scales > 0, surprises, np.nan)[:, None]

    def _at(self, components: Caps, rows: Array, scales: Array) -> Array:
        xp, (directions, concentrations) = namespace(rows), components
        slopes = to_device(directions.T * (self._length * concentrations), rows)
        levels = to_device(log_peaks(self.n_columns, concentrations) - concentrations, rows)
        return rows @ slopes * scales[:, None] + xp.sign(scales)[:, None] * levels

    @property
    def _length(self) -> float:
        return 1 - self.floor * self.floored

    def _narrowness(self, components: Caps) -> Floats:
        shortfalls = 1 - mean_lengths(self.n_columns, components.concentrations)
        return self.floor / np.maximum(shortfalls, _LEAST_SHORTFALL)

    def _moments(self, components: Caps) -> tuple[Floats, Floats, Floats]:
        """(k,) the mean's length A, and the variances across it, A / κ, and along it, A′."""
        d, concentrations = self.n_columns, np.maximum(components.concentrations, 1e-100)
        lengths = mean_lengths(d, concentrations)
        across = lengths / concentrations
        is_tight = concentrations > _NEARLY_GAUSSIAN * d
        limit = (d - 1) / 2 * across / concentrations
        along = np.where(is_tight, limit, 1 - lengths**2 - (d - 1) * across)
        return lengths, across, along

    def _covariances(self, components: Caps, kept: Integers) -> Floats:
        _, across, along = (each[:, None, None] for each in self._moments(components))
        directions = components.directions[:, kept]
        shares = directions[:, :, None] * directions[:, None]
        return across * (np.eye(len(kept)) - shares) + along * shares


def log_peaks(d: int, concentrations: Floats) -> Floats:
    """The log density at the mean direction."""
    return -d / 2 * math.log(2 * math.pi) - _log_bessel(d / 2 - 1, concentrations)


def mean_lengths(d: int, concentrations: Floats) -> Floats:
    """A(κ) = I_{d/2}(κ) / I_{d/2−1}(κ), the length of the mean."""
    log_ratio = _log_bessel(d / 2, concentrations) - _log_bessel(d / 2 - 1, concentrations)
    exact = concentrations * np.exp(log_ratio)
    # Amos's (1974) bounds meet as κ grows, where the difference above loses its digits.
    low, high = (
        concentrations / ((d - 1) / 2 + np.hypot(concentrations, (d + side) / 2))
        for side in (1, -1)
    )
    return np.clip(exact, low, high)


def concentrations_for(d: int, lengths: Floats) -> Floats:
    """Solve A(κ) = length. Banerjee's approximate inverse is corrected by its own error."""

    def approximate(lengths: Floats) -> Floats:
        lengths = np.maximum(lengths, 1e-100)
        return lengths * (d - lengths**2) / ((1 - lengths) * (1 + lengths))

    concentrations = target = approximate(lengths)
    for _ in range(_MOST_SOLVER_STEPS):
        reached = mean_lengths(d, concentrations)
        concentrations = concentrations * target / approximate(reached)
        if (abs(reached - lengths) <= 1e-12 * lengths * (1 - lengths) + 1e-13).all():
            break
    return concentrations


def _log_bessel(order: float, x: Floats) -> Floats:
    """log(I_ν(x) e⁻ˣ / x^ν), which is moderate where I_ν itself overflows or underflows."""
    radii = np.hypot(order, x)
    found, near = np.empty(len(x)), radii < _SERIES_REACH
    if near.any():
        steps = np.arange(1, _SERIES_TERMS)
        with np.errstate(under="ignore"):
            series = np.cumprod(x[near, None] ** 2 / (4 * steps * (steps + order)), axis=1).sum(1)
        found[near] = np.log1p(series) - x[near] - order * math.log(2) - math.lgamma(order + 1)
    if not near.all():
        radii, x = radii[~near], x[~near]
        series, squares = np.zeros(len(x)), (order / radii) ** 2
        for coefficients in reversed(_DEBYE):
            series = (series + np.polyval(coefficients, squares)) / radii
        leading = order**2 / (radii + x) - order * np.log(order + radii)
        found[~near] = leading - np.log(2 * math.pi * radii) / 2 + np.log1p(series)
    return found


def _log_tails(d: int, concentration: float) -> tuple[Floats, Floats]:
    """Angles θ, and log P(angle > θ), from the density exp(κ cos θ) sin^(d−2) θ."""
    reach = math.pi / 2 * (math.sqrt(d) + _REACH) / math.sqrt(max(concentration, 1))
    edges = np.linspace(0, min(reach, math.pi), _ANGLES + 1)
    middles = (edges[:-1] + edges[1:]) / 2
    logs = (d - 2) * np.log(np.sin(middles)) - 2 * concentration * np.sin(middles / 2) ** 2
    tails = np.logaddexp.accumulate(logs[::-1])[::-1]
    return edges[:-1], tails - tails[0]


def _measured(block: Block) -> tuple[Array, Array]:
    """In double precision, since a large κ would multiply the rounding of single."""
    xp = namespace(block.rows)
    return with_scales(block._replace(rows=xp.astype(block.rows, xp.float64, copy=False)))


def _resultants(rows: Array, scales: Array, responsibilities: Array) -> Resultants:
    sums = (responsibilities * scales[:, None]).T @ rows
    return Resultants(sums, namespace(rows).sign(scales) @ responsibilities)
