"""The arithmetic of a fitted mixture, on blocks of coded rows."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from miscela import censoring
from miscela.arrays import Array, Floats, Integers
from miscela.data.columns import Columns
from miscela.errors import InputError
from miscela.families.family import Family, FamilyType
from miscela.families.gaussian import GaussianFamily
from miscela.families.measures.lognormal import LognormalFamily
from miscela.families.product import Factor, Part, ProductFamily, check_cells, check_exact, joined
from miscela.families.registry import stored_families
from miscela.fields import Fields
from miscela.kernels import memberships
from miscela.kernels.devices import is_on_device, refuse_on_device, to_device, to_host
from miscela.kernels.mixing import Assignment, Block, Mixing
from miscela.models.forms import NO_FORMS, Forms
from miscela.models.typicality import typicality
from miscela.trees import map_leaves


class Noise(NamedTuple):
    """A component whose density is everywhere that of a uniform distribution over a box."""

    weight: float
    widths: Floats
    """(d,) the box's sides, which give the density over any of the columns."""

    @property
    def log_density(self) -> float:
        return -float(np.log(self.widths).sum())


class Density:
    """p(x) = Σ_k π_k Π_parts f_k(x[part]) + π_0 · noise density.

    It has copies of the components, and nothing of how they were fitted. `counts` are the (k,) rows
    that each was fitted to, if so few that typicality allows for it. Where columns have `forms`,
    the factors describe the values behind those.
    """

    def __init__(
        self,
        weights: Floats,
        factors: Iterable[Factor],
        columns: Columns,
        noise: Noise | None = None,
        counts: Floats | None = None,
        forms: Forms = NO_FORMS,
    ) -> None:
        self.weights, self.columns, self.noise = np.array(weights, np.float64), columns, noise
        self.factors = [factor(at, *family.fitted(own)) for (family, at), own in factors]
        self.counts, self.forms = counts, forms
        self.parts, each = zip(*self.factors, strict=True)
        self.family = joined(self.parts)
        self.components: Any = each if isinstance(self.family, ProductFamily) else each[0]
        with np.errstate(divide="ignore"):
            self.mixing = Mixing(np.log(self.weights))
        if noise:
            # Noise of weight zero still has its column of memberships.
            log_noise = math.log(max(noise.weight, sys.float_info.min)) + noise.log_density
            self.mixing = self.mixing._replace(log_noise=log_noise, log_ranges=np.log(noise.widths))

    def __reduce__(self) -> tuple[Any, ...]:
        # Dask hands its workers arrays that the kernels cannot take until they are copied.
        members = self.weights, self.factors, self.columns, self.noise, self.counts, self.forms
        return Density, members

    def with_weights(self, weights: Floats, noise: Noise | None) -> "Density":
        return Density(weights, self.factors, self.columns, noise, self.counts, self.forms)

    @property
    def latent(self) -> "Density":
        """Of the values behind the forms."""
        return Density(self.weights, self.factors, self.columns) if self.forms else self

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
        factors, known, k = [], stored_families(), len(weights)
        for record in fields.records("parts"):
            family = known[record.choice("family", known)]
            names = record.distinct("columns", str)
            if not set(names) <= set(unclaimed):
                raise record.complaint("columns", "must be columns that no other part has")
            positions = [unclaimed.pop(name) for name in names]
            own = columns.select(positions)
            if any(
                (categories is not None) != family.domain.is_coded for categories in own.categories
            ):
                having = "have" if family.domain.is_coded else "have no"
                raise record.complaint("columns", f"must {having} categories")
            factors.append(factor(positions, *family.decode(record, k, own)))
        for name in unclaimed:
            raise fields.complaint("parts", f"leaves out the column {name[:60]!r}")
        counts = fields.positive("counts", k, or_zero=True) if "counts" in fields else None
        forms = NO_FORMS
        if "forms" in fields and not noise:
            gaussian = (at for (family, at), _ in factors if type(family) is GaussianFamily)
            allowed = {columns.names[at]: at for at in next(gaussian, ())}
            forms = Forms.decode(fields.record("forms"), allowed, k)
        return cls(weights, factors, columns, noise, counts, forms)

    def encode(self) -> dict[str, Any]:
        parts = [
            {"family": family.stored_as or family.name, "columns": self.columns.select(at).names}
            | family.encode(own)
            for (family, at), own in self.factors
        ]
        own = {
            "weights": self.weights,
            "noise": self.noise and self.noise._asdict(),
            "parts": parts,
        }
        own |= {} if self.counts is None else {"counts": self.counts}
        return own | {"forms": self.forms.encode(self.columns)} if self.forms else own

    @property
    def group_weights(self) -> Floats:
        """The weights among the rows that are not noise."""
        return self.weights / float(self.weights.sum())

    @property
    def families(self) -> list[FamilyType]:
        """Each column's."""
        found = {at: type(family) for family, columns in self.parts for at in columns}
        return [
            LognormalFamily if self.forms[at].is_lognormal else found[at] for at in sorted(found)
        ]

    @property
    def means(self) -> Floats:
        return self._moments[0] if self.forms else self.family.expectations(self.components)

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        return self.forms.moments((latent := self.latent).means, latent.variances)

    @property
    def variances(self) -> Floats:
        if self.forms:
            return self._moments[1]
        variances = np.empty((len(self.weights), len(self.columns)))
        for (family, at), own in self.factors:
            variances[:, at] = family.variances(own)
        return variances

    @property
    def covariances(self) -> Floats:
        matrices = np.zeros((len(self.weights), len(self.columns), len(self.columns)))
        for (family, at), own in self.factors:
            matrices[:, np.array(at)[:, None], at] = family.covariances(own)
        return self.forms.covariances(self.latent.means, matrices) if self.forms else matrices

    def attribute(self, name: str) -> Any:
        """As the family that has it gives it, or None."""
        found = (part.family.attributes(own).get(name) for part, own in self.factors)
        return next((value for value in found if value is not None), None)

    def column_attributes(self, name: str) -> Iterator[tuple[int, Floats]]:
        """Each column that has it, and its value there."""
        for (family, at), own in self.factors:
            yield from zip(at, family.attributes(own).get(name, ()), strict=False)

    @property
    def parameters(self) -> dict[int, dict[str, Floats]]:
        """For each column whose family names any, their (k,) values."""
        found = {}
        for (family, columns), own in self.factors:
            if named := family.parameters(own):
                for within, at in enumerate(columns):
                    found[at] = {name: values[:, within] for name, values in named.items()}
        for at, form in self.forms.columns.items():
            if form.is_lognormal:
                found[at] = form.on_log_scale(
                    self.latent.means[:, at], self.latent.variances[:, at]
                )
        return dict(sorted(found.items()))

    def offers(self, method: str) -> bool:
        return all(part.family.offers(method) for part in self.parts)

    def assign(self, with_memberships: bool, block: Block, with_noise: bool = True) -> Assignment:
        mixing = self.mixing if with_noise else Mixing(self.mixing.log_weights)
        if self.forms or censoring.has_censored(block.rows):
            return memberships.assign(self.log_densities(block), mixing, block, with_memberships)
        check_cells(self.parts, self.columns, block)
        return self.family.assign(self.components, mixing, block, with_memberships)

    def groups(self, block: Block) -> Array:
        return self.assign(False, block).groups

    def log_density(self, block: Block) -> Array:
        return self.assign(False, block).log_density

    def memberships(self, block: Block) -> Array:
        return self.assign(True, block).memberships

    def log_joint(self, block: Block) -> Array:
        log_densities = self.log_densities(block)
        return log_densities + to_device(self.mixing.log_weights, log_densities)

    def typicality(self, block: Block) -> Floats:
        if is_on_device(block.rows):  # SciPy has the tail probabilities only for the host.
            on_host = Block(to_host(block.rows), has_missing=block.has_missing)
            placed: Floats = to_device(self.typicality(on_host), block.rows)
            return placed
        groups = self.assign(False, block, with_noise=False).groups
        if not self.forms:
            return typicality(self.factors, block, groups, self.counts)
        found = typicality(self.factors, self.forms.hidden(block)[0], groups, self.counts)
        return np.where(np.isnan(found) & ~np.isnan(block.rows).all(1), 1.0, found)  # all at heaps

    def impute(self, block: Block) -> Array:
        if not block.has_missing:
            return block.rows
        shares: Array = self.assign(True, block, with_noise=False).memberships
        rows = np.empty_like(block.rows)
        for part, own in self.factors:
            if forms := self.forms.of_columns(np.array(part.columns)):
                cells, matrices = part.cut(block), part.family.covariances(own)
                rows[:, part.columns] = forms.impute(own.means, matrices, cells, shares)
            else:
                rows[:, part.columns] = part.family.impute(own, part.cut(block), shares)
        return rows

    def draw(self, n_rows: int, rng: np.random.Generator) -> tuple[Floats, Integers]:
        groups = rng.choice(len(self.weights), n_rows, p=self.group_weights)
        return self.draw_from(groups, rng), groups

    def draw_from(self, groups: Integers, rng: np.random.Generator) -> Floats:
        return self.forms.shown(self.family.draw(self.components, groups, rng), groups, rng)

    def marginal(self, kept: Integers) -> "Density":
        """Over these columns, in this order."""
        return self._narrowed(kept, lambda part, own, within: part.family.marginal(own, within))

    def outline(self, kept: Integers) -> "Density":
        """The marginal, with a stand-in for any family that has none."""
        return self._narrowed(kept, lambda part, own, within: part.family.outline(own, within))

    def among(self, earlier: "Density", groups: Integers) -> "Density":
        """In the places of some components of an earlier density, whose others get no weight.

        Those keep their parameters, or where the columns are coded anew, copy the largest's.
        """
        if len(groups) == (k := len(earlier.weights)):
            return self
        order, weights = np.full(k, self.weights.argmax()), np.zeros(k)
        order[groups], weights[groups] = np.arange(len(groups)), self.weights
        before = {earlier._layout(part): own for part, own in earlier.factors}

        def merged(new: Floats, old: Floats) -> Floats:
            if new.shape != old.shape or len(new) != k or (old == old[0]).all():  # It is shared.
                return new
            return np.where((weights > 0).reshape(k, *[1] * (new.ndim - 1)), new, old)

        factors = []
        for part, fitted in self.factors:
            own = part.family.select(fitted, order)
            factors.append((part, map_leaves(merged, own, before.get(self._layout(part), own))))
        counts = None if self.counts is None else self.counts[order]
        return Density(
            weights, factors, self.columns, self.noise, counts, self.forms.of_groups(order)
        )

    def _layout(self, part: Part) -> tuple[Any, ...]:
        forms = tuple(self.forms[at] for at in part.columns)
        return type(part.family), part.columns, self.columns.select(part.columns).categories, forms

    def as_modelled(self, rows: Floats) -> Floats:
        modelled = np.array(censoring.at_limits(rows))
        for family, at in self.parts:
            if family.is_directional:
                modelled[:, at] = family.as_modelled(modelled[:, at])
        return modelled

    def condition(self, kept: Integers, given: Integers, values: Floats) -> "Density":
        shares = self.marginal(given).memberships(Block(values[None]))[0]
        weights = shares[: len(self.weights)]
        if not weights.any():
            raise InputError("These values are too far from every group to condition on.")
        # A value at a heap says no more than which groups are likely.
        values = censoring.at_limits(
            self.forms.of_columns(given).hidden(Block(values[None]))[0].rows[0]
        )
        given, values = given[~np.isnan(values)], values[~np.isnan(values)]

        def narrow(part: Part, own: Any, within: Integers) -> Any:
            among_given, known = _overlap(part, given)
            if len(known):
                return part.family.condition(own, within, known, values[among_given])
            return part.family.marginal(own, within)

        noise = self.noise and self.noise._replace(weight=float(shares[-1]))
        return self.with_weights(weights, noise)._narrowed(kept, narrow)

    def _narrowed(self, kept: Integers, narrow: Callable[[Part, Any, Integers], Any]) -> "Density":
        """`narrow` gives a part's family and components over some positions within it."""
        factors = []
        for part, own in self.factors:
            positions, within = _overlap(part, kept)
            if len(within):
                factors.append(factor(positions, *narrow(part, own, within)))
        noise = self.noise and self.noise._replace(widths=self.noise.widths[kept])
        columns, forms = self.columns.select(kept), self.forms.of_columns(kept)
        return Density(self.weights, factors, columns, noise, self.counts, forms)

    def log_densities(self, block: Block) -> Array:
        check_cells(self.parts, self.columns, block)
        if not self.forms:
            return self._latent_log_densities(block)
        refuse_on_device(block, "Columns with forms")
        declared = tuple(at for at, form in self.forms.columns.items() if form.is_lognormal)
        check_cells([Part(LognormalFamily(len(declared)), declared)], self.columns, block)
        hidden, logs = self.forms.hidden(block)
        logs = logs.sum(1, keepdims=True) + self.forms.log_chances(block.rows)
        return self._latent_log_densities(hidden) + logs

    def _latent_log_densities(self, block: Block) -> Array:
        if not censoring.has_censored(block.rows):
            return self.family.log_densities(self.components, block)
        if self.noise:
            raise InputError("Censored cells cannot be combined with a noise component.")
        exact = [part for part in self.parts if not part.family.takes_censored]
        check_exact(exact, self.columns, block)
        return sum(_with_censored(part.family, own, part.cut(block)) for part, own in self.factors)


def _with_censored(family: Family[Any], components: Any, block: Block) -> Array:
    if isinstance(family, GaussianFamily) and censoring.has_censored(block.rows):
        family, components = family.for_censored(components)
    return family.log_densities(components, block)


def factor(columns: Iterable[int], family: Family[Any], components: Any) -> Factor:
    return Part(family, tuple(map(int, columns))), components


def _overlap(part: Part, columns: Integers) -> tuple[Integers, Integers]:
    """Where the columns that both have are: among `columns`, and within the part."""
    _, among, within = np.intersect1d(columns, part.columns, return_indices=True)
    order = np.argsort(among)
    return among[order], within[order]
