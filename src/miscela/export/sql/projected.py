"""A cluster model as formulas: code the row, fill its gaps, project it, and score each Gaussian."""

import math
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from miscela.export.formulas import Formula, apply, where
from miscela.export.rules import ProjectedRule
from miscela.export.sql.cells import read
from miscela.export.sql.dialects import SqlDialect
from miscela.export.sql.formulas import (
    apart,
    directions,
    filled,
    first_of,
    flushed,
    greatest,
    is_gap,
    odds_of,
    offsets,
    picked,
    products,
    squared_length,
    stored,
    total,
    winner,
)

if TYPE_CHECKING:
    from miscela.clustering.model import GroupModel
    from miscela.clustering.space import Space

_TINY, _NEGLIGIBLE, _LARGEST = 1e-300, 1e-120, 1e308


def leaf_and_memberships(rule: ProjectedRule, dialect: SqlDialect) -> tuple[Formula, list[Any]]:
    """The leaf after the last stands for noise and for a row that has no value.

    Any membership in the noise is last. A row with an infinite value gets only nulls.
    """
    model, k, no_leaf = rule.model, rule.model.root.n_groups, len(rule.model.groups)
    cells, seen = read(rule.columns, dialect, 0, _LARGEST, takes_unseen=True)
    own = _memberships(model.root, cells)
    leaf, shares, noise = stored(winner(own, [*range(k), no_leaf])), own[:k], own[k:]
    for leaves, division in model.divisions:
        # Side by side, the divisions could need more columns than an engine allows.
        own = _memberships(division, [Formula("After", cell, leaf) for cell in cells])
        leaf = stored(where(Formula("In", leaf, *leaves), winner(own, count(len(shares))), leaf))
        divided = _tamed(total(shares[at] for at in leaves))
        shares = [0.0 if at in leaves else each for at, each in enumerate(shares)]
        shares += [divided * _tamed(each) for each in own]
    pooled = [
        total(shares[at] for at in np.flatnonzero(model.groups == x)) for x in range(model.n_groups)
    ]
    leaf = stored(first_of([(seen > 0, leaf), (seen <= 0, no_leaf)]))
    return leaf, [where(seen > 0, each, None) for each in pooled + noise]


def _memberships(model: "GroupModel", cells: list[Formula]) -> list[Any]:
    """In each of the model's groups, and last in any noise."""
    space, parts = model.space, model.components
    points = products(flushed(space.axes.T), _from_donors(space, _coded(space, cells)))
    if space.is_directional:
        points = [each * len(points) ** 0.5 for each in directions(points)]
    centred = offsets([*map(stored, points)], parts.means)
    if parts.are_spheres:
        squares = parts.whiteners**2 * total(x**2 for x in centred)
    else:
        squares = total(x**2 for x in products(flushed(parts.whiteners), centred))
    scores = apart(parts.log_peaks - 0.5 * squares, len(parts.means))
    odds = odds_of(scores, greatest(scores), model.owners, model.n_groups + model.has_noise)
    mass = total(odds)
    return [stored(each / mass) for each in odds]


def _coded(space: "Space", cells: list[Formula]) -> list[Formula]:
    """Less the centre, with null for a gap."""
    from miscela.clustering.space import SCALINGS

    scaling, numbers = SCALINGS[space.scaling], [cells[at] for at in space.numeric]
    if scaling.takes_roots:
        numbers = [apply("Sqrt", _clipped(each, 0)) for each in numbers]
    if scaling.has_unit_rows:
        numbers = directions([*map(_tamed, numbers)])
    for at, origin in zip(space.logged, space.origins, strict=True):
        numbers[at] = apply("Log", _clipped(numbers[at] - origin, _TINY))
    flags = [
        where(is_gap(cells[at]), None, first_of([(code, 1)], 0, of=cells[at]))
        for at, code in space.levels
    ]
    angles = [cells[at] * (math.tau / x) for at, x in zip(space.cyclic, space.periods, strict=True)]
    circles = [apply(name, each) for name in ("Cos", "Sin") for each in angles]
    coded = map(_tamed, [*map(_clipped, numbers, *space.bounds), *flags, *circles])
    each = zip(coded, space.scales, space.centre, strict=True)
    return [stored(value * scale - centre) for value, scale, centre in each]


def _from_donors(space: "Space", coded: list[Formula]) -> list[Formula]:
    """With the gaps filled from the donor that is nearest in the other columns."""
    donors = flushed(space.donors - space.centre)
    nearness = where(is_gap(stored(total(coded))), -1 * squared_length(offsets(coded, donors)), 0)
    donor = stored(winner(apart(nearness, len(donors)), count()))
    return [stored(filled(x, picked(donor, own))) for x, own in zip(coded, donors.T, strict=True)]


def _clipped(value: Formula, low: float, high: float = math.inf) -> Any:
    """GREATEST would turn a null into the bound."""
    branches = (value < low, low), (value > high, high)
    return first_of(((test, bound) for test, bound in branches if math.isfinite(bound)), value)


def _tamed(value: Any) -> Formula:
    """PostgreSQL raises an error where a product underflows."""
    return where(abs(value) < _NEGLIGIBLE, 0, value)
