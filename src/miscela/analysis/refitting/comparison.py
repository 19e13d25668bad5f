"""The groups of two models of the same columns, side by side."""

import math
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.data.categories import find_codes
from miscela.models.model import Grouping
from miscela.report.findings import GroupMove, Movement, Shift
from miscela.words import listed, short

_MOST_NAMED = 5
_WITHIN = 2.5  # standard deviations; the halves of a Gaussian lie 0.8 from its mean
_ADJOINING = 3.5  # its halves lie 2.7 of their own apart, and those of an even spread 3.5
_UNIT_OF_SHARES = 0.5  # Cohen's h that counts as a standard deviation
_WIDER = 1.5  # in the variance within groups


class _Pair(NamedTuple):
    """A numeric column, or one category, in the earlier model and the later."""

    column: str
    category: str | None
    values: Floats
    """(2, k) means, or the category's shares."""
    spreads: Floats

    def shift(self, group: int) -> Shift:
        (before, after), spreads = self.values[:, group].tolist(), self.spreads[:, group].tolist()
        if self.category is None:
            unit = next((x for x in spreads if 0 < x < math.inf), abs(after - before) or 1.0)
            size = (after - before) / unit
        else:
            size = 2 * (math.asin(math.sqrt(after)) - math.asin(math.sqrt(before)))
        return Shift(self.column, self.category, before, after, size, *spreads)


def _pairs(earlier: Grouping, later: Grouping) -> Iterator[_Pair]:
    means = np.array([earlier.means, later.means], np.float64)
    spreads = np.array([earlier._spreads, later._spreads])
    old_tables, new_tables = earlier._tables, later._tables
    for at, column in enumerate(later.columns):
        old, new = earlier._schema.categories[at], later._schema.categories[at]
        if old is None or new is None:
            yield _Pair(column, None, means[..., at], spreads[..., at])
            continue
        names = [*new, *_lacking(old, new)]
        shares = np.zeros((len(names), 2, len(later.weights)))
        shares[find_codes(old, names).astype(np.intp), 0] = old_tables[at].T
        shares[: len(new), 1] = new_tables[at].T
        for name, own in zip(names, shares.clip(0, 1), strict=True):
            yield _Pair(column, name, own, np.sqrt(own * (1 - own)))


def _lacking(names: tuple[str, ...], known: tuple[str, ...]) -> list[str]:
    return [*compress(names, np.isnan(find_codes(names, known)))]


def matching(earlier: Grouping, later: Grouping, shared: Floats) -> Integers:
    """For each earlier group, a later one: with most of its rows, and else so that they move least.

    `shared` is the (earlier, later) number of rows that are in both.
    """
    from scipy.optimize import linear_sum_assignment

    costs, is_heir = _distances(earlier, later), shared > shared.sum(1, keepdims=True) / 2
    is_heir &= shared > shared.sum(0) / 2
    return np.asarray(linear_sum_assignment(costs - is_heir * (costs.sum() + 1))[1])


def has_widened(earlier: Grouping, later: Grouping) -> bool:
    """Whether the groups spread more in some column, as they do if one has taken in another."""
    spreads = np.array([earlier._spreads, later._spreads])
    before, after = later.weights @ np.where(np.isfinite(spreads).all(0), spreads, 0) ** 2
    return bool((after > _WIDER * before).any())


def deserted(earlier: Grouping, later: Grouping) -> set[int]:
    """The earlier groups that have no successor, if the later ones only divide up the others."""
    live = np.flatnonzero(later.weights)
    nearest = _distances(earlier, later).argmin(0)[live]
    are_pieces = np.equal.outer(nearest, nearest)
    gaps = np.where(are_pieces, _reaches(later, later)[np.ix_(live, live)], np.inf)
    np.fill_diagonal(gaps, np.inf)
    is_outside = _reaches(earlier, later).min(0)[live] > _WITHIN
    if is_outside.any() or (gaps.min(0)[are_pieces.sum(0) > 1] > _ADJOINING).any():
        return set()
    return {*range(len(later.weights))}.difference(nearest.tolist())


def _reaches(earlier: Grouping, later: Grouping) -> Floats:
    """(earlier, later) the largest shift in any column, in the earlier's standard deviations."""
    found = np.zeros((len(earlier.weights),) * 2)
    for _, category, values, spreads in _pairs(earlier, later):
        units = np.nan_to_num(spreads[0, :, None], posinf=0) + 1e-9 * abs(values).max() + 1e-300
        if category is not None:
            values, units = 2 * np.arcsin(np.sqrt(values)), np.array(_UNIT_OF_SHARES)
        found = np.maximum(found, abs(np.subtract.outer(*values)) / units)
    return found


def _distances(earlier: Grouping, later: Grouping) -> Floats:
    """(earlier, later). Squares give the same matching if a column shifts as a whole."""
    costs = np.zeros((len(earlier.weights),) * 2)
    for _, category, values, spreads in _pairs(earlier, later):
        spreads = np.nan_to_num(spreads, posinf=0)
        variance = values[0].var() + (spreads[0] ** 2).mean() if category is None else 0.5
        for before, after in values, spreads:
            costs += np.subtract.outer(before, after) ** 2 / (variance or 1.0)
    return costs


def movement(earlier: Grouping, later: Grouping, flows: Floats, unlike: float) -> Movement:
    """`flows` are the rows that go from each earlier group to each later, with noise last."""
    pairs, moves = list(_pairs(earlier, later)), []
    for group, n_rows in enumerate(flows[:-1].sum(1).tolist()):
        before, after = earlier.weights.item(group), later.weights.item(group)
        kept = flows.item(group, group) / n_rows if n_rows else math.nan
        shifts = [pair.shift(group) for pair in pairs] if after else []
        moves.append(GroupMove(group, before, after, kept, not after, shifts))
    return Movement(moves, float(flows.trace() / flows.sum()), unlike)


def changed_categories(earlier: Grouping, later: Grouping) -> Iterator[str]:
    known = zip(later.columns, earlier._schema.categories, later._schema.categories, strict=True)
    for column, old, new in known:
        if old and new and (added := _lacking(new, old)):
            yield f"New in {short(column)}, and fitted like the others: {_shown(added)}."
        if old and new and (gone := _lacking(old, new)):
            yield f"No longer in {short(column)}, and so not in the new model: {_shown(gone)}."


def _shown(categories: list[str]) -> str:
    return listed((repr(short(name)) for name in categories), _MOST_NAMED)
