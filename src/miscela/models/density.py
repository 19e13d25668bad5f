"""The arithmetic of a fitted mixture, on blocks of coded rows. It knows no column names."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.errors import InputError
from miscela.kernels.devices import to_device
from miscela.kernels.mixing import Assignment, Block, Mixing
from miscela.models import laws
from miscela.models.document import Fields
from miscela.models.laws.law import Part
from miscela.models.typicality import typicality

_TINY = float(np.finfo(np.float64).tiny)


class Noise(NamedTuple):
    """A component whose density is everywhere that of a uniform distribution over a box."""

    weight: float
    widths: Floats
    """(d,) the box's sides, which give the density over any of the columns."""

    @property
    def log_density(self) -> float:
        return -float(np.log(self.widths).sum())


class Density:
    """p(x) = Σ_k π_k Π_parts f_k(x[part]) + π_0 · noise density."""

    def __init__(self, weights: Floats, parts: Sequence[Part], noise: Noise | None = None) -> None:
        self.weights, self.parts, self.noise = np.array(weights, np.float64), tuple(parts), noise
        self.family, self.components = laws.join(parts)
        with np.errstate(divide="ignore"):
            self.mixing = Mixing(np.log(self.weights))
        if noise:
            # Noise of weight zero still has its column of memberships.
            log_noise = math.log(max(noise.weight, _TINY)) + noise.log_density
            self.mixing = self.mixing._replace(log_noise=log_noise, log_ranges=np.log(noise.widths))

    def __reduce__(self) -> tuple[Any, ...]:
        return Density, (self.weights, self.parts, self.noise)

    @classmethod
    def decode(cls, fields: Fields, columns: Columns) -> "Density":
        noise = None
        if not fields.is_null("noise"):
            record = fields.record("noise")
            weight = float(record.positive("weight", or_zero=True))
            noise = Noise(weight, record.positive("widths", len(columns)))
        weights = fields.shares("weights", None, others=noise.weight if noise else 0.0)
        if not weights.any():
            raise fields.complaint("weights", "must not all be zero")
        unclaimed = {name: position for position, name in enumerate(columns.names)}
        parts = []
        for record in fields.records("parts"):
            law = laws.LAWS_BY_NAME[record.choice("family", laws.LAWS_BY_NAME)]
            names = record.distinct("columns", str)
            if not set(names) <= set(unclaimed):
                raise record.complaint("columns", "must be columns that no other part has")
            positions = [unclaimed.pop(name) for name in names]
            own = columns.select(positions)
            if any((categories is not None) != law.coded for categories in own.categories):
                having = "have" if law.coded else "have no"
                raise record.complaint("columns", f"must {having} categories")
            parts.append(Part(np.array(positions), law.decode(record, len(weights), own)))
        for name in unclaimed:
            raise fields.complaint("parts", f"leaves out the column {name[:60]!r}")
        return cls(weights, parts, noise)

    def encode(self, columns: Columns) -> dict[str, Any]:
        noise = self.noise
        return {
            "weights": self.weights.tolist(),
            "noise": noise and {"weight": noise.weight, "widths": noise.widths.tolist()},
            "parts": [
                {"family": law.name, "columns": columns.select(positions).names, **law.encode()}
                for positions, law in self.parts
            ],
        }

    @property
    def group_weights(self) -> Floats:
        """The weights among the rows that are not noise."""
        return self.weights / float(self.weights.sum())

    def assign(self, with_memberships: bool, block: Block) -> Assignment:
        return self.family.assign(self.components, self.mixing, block, with_memberships)

    def groups(self, block: Block) -> Array:
        return self.assign(False, block).groups

    def log_density(self, block: Block) -> Array:
        return self.assign(False, block).log_density

    def memberships(self, block: Block) -> Array:
        return self.assign(True, block).memberships

    def log_joint(self, block: Block) -> Array:
        log_densities = self.family.log_densities(self.components, block)
        return log_densities + to_device(self.mixing.log_weights, log_densities)

    def typicality(self, block: Block) -> Floats:
        return typicality(self.parts, block, self._among_groups(block, False).groups)

    def impute(self, block: Block) -> Array:
        if not block.has_missing:
            return block.rows
        memberships = self._among_groups(block, True).memberships
        rows = np.empty_like(block.rows)
        for part in self.parts:
            rows[:, part.positions] = part.law.impute(part.cut(block), memberships)
        return rows

    def draw(self, n_rows: int, rng: np.random.Generator) -> tuple[Floats, Integers]:
        groups = rng.choice(len(self.weights), n_rows, p=self.group_weights)
        return self.family.draw(self.components, groups, rng), groups

    def marginal(self, kept: Integers) -> "Density":
        """Over these columns, in this order."""
        parts = [
            Part(positions, part.law.marginal(own))
            for part in self.parts
            for positions, own in [_overlap(part, kept)]
            if len(own)
        ]
        noise = self.noise and Noise(self.noise.weight, self.noise.widths[kept])
        return Density(self.weights, parts, noise)

    def condition(self, kept: Integers, given: Integers, values: Floats) -> "Density":
        shares = self.marginal(given).memberships(Block(values[None]))[0]
        weights = shares[: len(self.weights)]
        if not weights.any():
            raise InputError("These values are too far from every group to condition on.")
        parts = []
        for part in self.parts:
            (positions, own), (among_given, own_given) = _overlap(part, kept), _overlap(part, given)
            if len(own) and len(own_given):
                law = part.law.condition(own, own_given, values[among_given])
                parts.append(Part(positions, law))
            elif len(own):
                parts.append(Part(positions, part.law.marginal(own)))
        noise = self.noise and Noise(float(shares[-1]), self.noise.widths[kept])
        return Density(weights, parts, noise)

    def _among_groups(self, block: Block, with_memberships: bool) -> Assignment:
        mixing = Mixing(self.mixing.log_weights)
        return self.family.assign(self.components, mixing, block, with_memberships)


def _overlap(part: Part, columns: Integers) -> tuple[Integers, Integers]:
    """Where the columns that both have are: among `columns`, and within the part."""
    _, among, within = np.intersect1d(columns, part.positions, return_indices=True)
    order = np.argsort(among)
    return among[order], within[order]
