"""Groups that are too rare for a sample to show.

They are sought among the rows of the whole table that lie farthest from every component. A tail
always has such rows, so a group must also lie beyond a *moat* that holds next to none.
"""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter
from typing import TypeAlias

import numpy as np

from miscela.arrays import Floats, Integers, Mask
from miscela.clustering.axes import principal_axes
from miscela.clustering.blocks import by_blocks
from miscela.clustering.gaussians import nearest
from miscela.clustering.islands import MOST_GROUPS, NEAR, islands_among
from miscela.clustering.modelling import Labelled, fit_model
from miscela.clustering.partitions import centroids, count_groups, group_means, rows_by_group
from miscela.clustering.sampling import Draw, tie_widths
from miscela.clustering.space import Space
from miscela.clustering.views import are_two_valued

Farthest: TypeAlias = Callable[[Callable[[Floats], Floats], int], Floats]
"""From a score of rows and a count, to so many of the table's rows with the highest scores."""

_MOST_REMOTE, _REMOTE_SHARE = 3000, 0.1
_MOST_DIMENSIONS, _MOST_PARTS = 30, 4
# In standard deviations from a rare group's middle: its shore, the far side of its moat, and the
# least distance to a component.
_SHORE, _MOAT, _APART = 3.5, 6.5, 8.5
# Of the group's own rows.
_MOST_IN_MOAT = 0.1
_MOAT_WIDTH = 1.5  # of its radius


class _Ruler:
    """Puts the measurements in standard deviations within a model's components."""

    def __init__(self, labelled: Labelled) -> None:
        space = fit_model(labelled, _MOST_PARTS).space
        coded = space.complete(labelled.rows[:_MOST_REMOTE])
        offsets = coded - space.donors[nearest(coded, space.donors)]
        # A rare answer to a yes-or-no question, or one step of a rounded column, is not far.
        self.columns = np.flatnonzero(~are_two_valued(coded[:, : len(space.numeric)]))
        steps = np.median(tie_widths(coded[:, self.columns]), 0)
        self.spreads = np.maximum(offsets[:, self.columns].std(0), steps / 2) + 1e-9
        self.space, self.centres = space, space.donors[:, self.columns] / self.spreads

    def code(self, rows: Floats) -> Floats:
        return self.space.fill(self.space.code_unclipped(rows))

    def points(self, rows: Floats) -> Floats:
        return np.asarray(self.code(rows).take(self.columns, 1) / self.spreads)

    def homes(self, rows: Floats) -> Integers:
        return nearest(self.points(rows), self.centres)

    def remoteness(self, rows: Floats) -> Floats:
        points = self.points(rows)
        offsets = points - self.centres[nearest(points, self.centres)]
        return np.asarray(np.vecdot(offsets, offsets))


class _Clump:
    """Measured by medians, since strays climb an island too.

    Attributes
    ----------
    home, distance, axis : the nearest component, how far it is, and the unit vector from it.
    spread : along the axis, and at least that of the components.
    """

    def __init__(self, points: Floats, centres: Floats) -> None:
        self.middle = np.median(points, 0)
        self.home = nearest(self.middle[None], centres)[0]
        way, offsets = self.middle - centres[self.home], points - self.middle
        self.distance = np.linalg.norm(way) + 1e-9
        self.axis = way / self.distance
        self.spread = max(1.0, 1.48 * np.median(abs(offsets @ self.axis)))
        self.radius = np.median(np.linalg.norm(offsets, axis=1)) + _SHORE * self.spread

    def holds(self, points: Floats) -> Mask:
        is_near = np.linalg.norm(self.middle - points, axis=1) < self.radius
        return np.asarray(is_near & ((self.middle - points) @ self.axis < _SHORE * self.spread))

    def moat_holds(self, points: Floats) -> Mask:
        """From its shore at least half way to the component, since a far tail is thin anyway."""
        depths = (self.middle - points) @ self.axis
        aside = np.linalg.norm(self.middle - points - np.outer(depths, self.axis), axis=1)
        is_between = (depths > _SHORE * self.spread) & (
            depths < max(_MOAT * self.spread, self.distance / 2)
        )
        return np.asarray(is_between & (aside < _MOAT_WIDTH * self.radius))


def with_rare_groups(labelled: Labelled, draw: Draw, farthest: Farthest, fewest: int) -> Labelled:
    """With any rare groups after the others. One of those that they replace is left empty."""
    (space, rows, labels, weights), k = labelled, count_groups(labelled.labels)
    # A few rows of a sample may stand for several rare groups, so they are looked at again.
    is_seen = (np.bincount(labels)[labels] >= NEAR) | (draw.n_rows < 2 * len(rows))
    if len(draw.rows) < 4 * NEAR or not is_seen.any():
        return labelled
    if not len((ruler := _Ruler(labelled.only(is_seen))).columns):
        return labelled
    size = min(max(round(_REMOTE_SHARE * draw.n_rows), 2 * NEAR), _MOST_REMOTE, len(draw.rows))
    remote = np.random.default_rng(0).permutation(farthest(ruler.remoteness, size))
    far = ruler.points(remote)
    clumps = _beyond_moats(ruler, far, draw, fewest)[: MOST_GROUPS - k]
    if not clumps:
        return labelled

    def holding(points: Floats) -> Mask:
        return np.array([clump.holds(points) for clump in clumps])

    is_rare = by_blocks(lambda own: holding(ruler.points(own)).max(0), rows)
    is_usual = ~is_rare & (group_means(labels, is_rare) <= 0.5)[labels]
    new, taken = holding(far).nonzero()
    if not space.keeps_columns:
        space = _widened(labelled, ruler, clumps)
    space = replace(space, donors=ruler.space.donors, is_directional=False)
    return Labelled(
        space.reaching(centroids(ruler.code(remote[taken]), new)),
        np.vstack([rows[is_usual], remote[taken]]),
        np.append(labels[is_usual], k + new),
        np.append(weights[is_usual], np.full(len(new), weights.mean())),
    )


def _widened(labelled: Labelled, ruler: _Ruler, clumps: list[_Clump]) -> Space:
    """The space may have dropped the very directions in which the clumps lie."""
    space, rows, labels, _ = labelled
    axes, points = np.zeros((len(space.scales), len(clumps))), space.transform(rows)
    axes[ruler.columns] = np.transpose([clump.axis / ruler.spreads for clump in clumps])
    axes = np.hstack([space.axes, axes * (points - centroids(points, labels)[labels]).std()])
    turn, lengths, _ = np.linalg.svd(axes, full_matrices=False)
    return replace(space, axes=(turn * lengths)[:, lengths > 1e-9 * lengths[0]])


def _beyond_moats(ruler: _Ruler, remote: Floats, draw: Draw, fewest: int) -> list[_Clump]:
    if len(remote) <= NEAR:
        return []
    centred = remote - remote.mean(0)
    points = centred @ principal_axes(centred, _MOST_DIMENSIONS)
    points = np.random.default_rng(0).normal(points, 0.1)  # The noise settles ties.
    islands = rows_by_group(islands_among(points, fewest)[0])
    clumps = sorted(
        (_Clump(remote[own], ruler.centres) for own in islands), key=attrgetter("distance")
    )
    homes, worth = by_blocks(ruler.homes, draw.rows), draw.worth / draw.weights
    found: list[_Clump] = []
    for clump in (each for each in clumps if each.distance > _APART * each.spread):
        own, size = np.flatnonzero(homes == clump.home), clump.holds(remote).sum()
        usual = ruler.points(draw.rows[own])
        is_apart = worth[own] @ clump.moat_holds(usual) <= _MOST_IN_MOAT * size
        if is_apart and size >= fewest and not any(x.holds(clump.middle[None])[0] for x in found):
            found.append(clump)
            # Its rows may lie in the moat of a farther one.
            worth[own[clump.holds(usual)]] = 0
    return found
