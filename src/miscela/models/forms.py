"""The columns of a fitted mixture that show their Gaussians in some form."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from miscela import censoring
from miscela.arrays import Floats, Integers
from miscela.data.columns import Columns
from miscela.families.forms import PLAIN, Form
from miscela.fields import Fields
from miscela.kernels.categorical import LEAST_PROBABILITY
from miscela.kernels.mixing import Block
from miscela.words import exact, listed, short

SINCE_FORMAT = 5
_POWERS = {0: "logarithm", 1 / 3: "cube root", 1 / 2: "square root"}


@dataclass(frozen=True, eq=False)
class Forms:
    """False if there are none."""

    columns: Mapping[int, Form] = field(default_factory=dict)
    """By position."""
    chances: Mapping[int, Floats] = field(default_factory=dict)
    """Once they are fitted, for each column that has a heap, its (k,) chances."""

    def __bool__(self) -> bool:
        return bool(self.columns)

    def __getitem__(self, position: int) -> Form:
        return self.columns.get(position, PLAIN)

    @property
    def heaped(self) -> list[int]:
        return [at for at, form in self.columns.items() if form.heap is not None]

    def hidden(self, block: Block) -> tuple[Block, Floats]:
        """The block as the Gaussians see it, and (n, d) log Jacobians."""
        rows, logs = block.rows.astype(np.float64), np.zeros(block.rows.shape)
        for at, form in self.columns.items():
            rows[:, at], logs[:, at] = form.hidden(rows[:, at])
        return block._replace(rows=rows, has_missing=bool(np.isnan(rows).any())), logs

    def flags(self, rows: Floats) -> Floats:
        """(n, heaps) whether each cell is at its column's heap, and NaN for a gap."""
        flags = np.transpose([self[at].at_heap(rows[:, at]) for at in self.heaped])
        return np.where(np.isnan(own := rows[:, self.heaped]), np.nan, flags.reshape(own.shape))

    def log_chances(self, rows: Floats) -> Floats | float:
        """(n, k) of being at the heaps, or off them, as these rows are."""
        if not self.heaped:
            return 0.0
        flags, chances = self.flags(rows), np.array([self.chances[at] for at in self.heaped])
        on, off = np.log(np.maximum([chances, 1 - chances], LEAST_PROBABILITY))
        logs: Floats = (flags == 1) @ on + (flags == 0) @ off
        return logs

    def shown(self, rows: Floats, groups: Integers, rng: np.random.Generator) -> Floats:
        """Rows that were drawn from these groups' Gaussians, as they would be recorded."""
        for at, form in self.columns.items():
            rows[:, at] = form.shown(rows[:, at])
            if form.heap is not None:
                rows[rng.random(len(rows)) < self.chances[at][groups], at] = form.heap
        return rows

    def moments(self, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """In the columns' own units, from those of the Gaussians. Each is (..., k, d)."""
        means, variances = np.array(means), np.array(variances)
        for at, form in self.columns.items():
            mean, variance, _ = form.moments(means[..., at], np.sqrt(variances[..., at]))
            if form.heap is not None:
                chances, gap = self.chances[at], form.heap - mean
                mean, variance = mean + chances * gap, (1 - chances) * (variance + chances * gap**2)
            means[..., at], variances[..., at] = mean, variance
        return means, variances

    def covariances(self, means: Floats, matrices: Floats) -> Floats:
        """(k, d, d) likewise."""
        variances = matrices.diagonal(0, 1, 2)
        spreads = np.sqrt(variances)
        series = np.stack(
            [
                self[at].moments(own, spreads[:, at])[2] * (1 - np.c_[self.chances.get(at, 0.0)])
                for at, own in enumerate(means.T)
            ]
        ).T
        correlations = np.nan_to_num(matrices / (spreads[:, None] * spreads[..., None]))
        shown = sum(
            x[:, None] * x[..., None] * correlations ** (m + 1) for m, x in enumerate(series)
        )
        shown = np.where(matrices != 0, shown, 0.0)
        np.einsum("kii->ki", shown)[:] = self.moments(means, variances)[1]
        return shown

    def impute(self, means: Floats, matrices: Floats, block: Block, memberships: Floats) -> Floats:
        """The rows with conditional means in their gaps. A cell beyond a limit counts as at it."""
        rows, latent = block.rows.copy(), censoring.at_limits(self.hidden(block)[0].rows)
        gappy = np.flatnonzero(np.isnan(rows).any(1))
        patterns, codes = np.unique(np.isnan(latent[gappy]), axis=0, return_inverse=True)
        for code, is_hidden in enumerate(patterns):
            gaps, given = np.flatnonzero(is_hidden), np.flatnonzero(~is_hidden)
            crossed, forms = matrices[:, given[:, None], gaps], self.of_columns(gaps)
            slopes = np.linalg.solve(matrices[:, given[:, None], given], crossed)
            variances = matrices[:, gaps, gaps] - (slopes * crossed).sum(1)
            for own in np.array_split(alike := gappy[codes == code, None], len(alike) // 500 + 1):
                shifts = (latent[own, given] - means[:, None, given]) @ slopes
                centres = np.broadcast_arrays(means[:, gaps] + shifts.swapaxes(0, 1), variances)
                filled = np.einsum("nk,nkd->nd", memberships[own[:, 0]], forms.moments(*centres)[0])
                rows[own, gaps] = np.where(np.isnan(rows[own, gaps]), filled, rows[own, gaps])
        return np.asarray(rows)

    def of_columns(self, kept: Integers) -> "Forms":
        places = {old: new for new, old in enumerate(kept.tolist())}
        return Forms(
            {places[at]: form for at, form in self.columns.items() if at in places},
            {places[at]: own for at, own in self.chances.items() if at in places},
        )

    def of_groups(self, order: Integers) -> "Forms":
        return Forms(self.columns, {at: own[order] for at, own in self.chances.items()})

    def encode(self, columns: Columns) -> dict[str, dict[str, Any]]:
        chances = {at: {"heap_chances": own} for at, own in self.chances.items()}
        return {
            columns.names[at]: x.encode() | chances.get(at, {}) for at, x in self.columns.items()
        }

    @classmethod
    def decode(cls, fields: Fields, allowed: Mapping[str, int], n_components: int) -> Self:
        """`allowed` has the positions of the Gaussian columns."""
        records = {at: fields.record(name) for name, at in allowed.items() if name in fields}
        columns, chances = {at: Form.decode(record) for at, record in records.items()}, {}
        for at in cls(columns).heaped:
            chances[at] = records[at].positive("heap_chances", n_components, or_zero=True)
            if chances[at].max() > 1:
                raise records[at].complaint("heap_chances", "must be at most 1")
        return cls(columns, chances)

    def sentences(self, columns: Columns) -> Iterator[str]:
        """Columns of which the same is true share one. A declared form is the family's to tell."""
        names: dict[str, list[str]] = {}
        for at, form in self.columns.items():
            for words in () if form.is_lognormal else _described(form):
                names.setdefault(words, []).append(short(columns.names[at]))
        if names:
            told = "; ".join(f"{words} in {listed(own)}" for words, own in names.items())
            yield (
                f"It allows for {told}. All figures are in the columns' own units, and "
                "--family gaussian fits the values as they are."
            )


NO_FORMS = Forms()


def _described(form: Form) -> Iterator[str]:
    if warp := form.warp:
        name = _POWERS.get(warp.power, f"power {warp.power:.2g}")
        yield "skew or long tails" if warp.origin else f"skew (by the {name})"
    for name, value in ("floor", form.floor), ("ceiling", form.ceiling), ("heap", form.heap):
        if value is not None and np.isfinite(value):
            yield f"a {name} at {exact(value)}"
    if form.grain:
        yield f"heaps on multiples of {exact(form.grain)}"
