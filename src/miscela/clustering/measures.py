"""How well each partition fits each space, by the usual measures of cluster validity."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from miscela.arrays import Array, Floats, Integers
from miscela.clustering.gaussians import moments, quadratic_terms, shrink
from miscela.clustering.graph import Neighbours
from miscela.clustering.partitions import members, numbered_on, squared_distances
from miscela.clustering.peaks import log_densities

#: How far one group stands apart from the others. Each is about 0 where that is in doubt.
APARTNESS = ("gap", "valley", "neck", "prominence")
#: Of a partition as a whole.
MEASURES = (
    "silhouette",
    "worst silhouette",
    "explained variance",
    "collinear centres",
    "tied likelihood",
    "own likelihood",
    "cut",
    "close cut",
    "dense cut",
    "modularity",
    *(f"{how} {name}" for how in ("mean", "least", "total") for name in APARTNESS),
)
#: The first rows, which stand for all where a measure is dear.
PROBED = 400

_ANCHORS = 128
_DIMENSIONS = 8
_LINKS, _CLOSE_LINKS = 8, 2


class Measured(NamedTuple):
    """Of m partitions."""

    #: (m, spaces, MEASURES).
    whole: Floats
    #: (m, APARTNESS, PROBED) of each row's group, in the space where it is greatest.
    apartness: Array


class Gauges:
    """Measures partitions of points that are in random order, in several spaces at once.

    Attributes
    ----------
    dimensions : how many of each space's leading axes the Gaussian measures see.
    """

    def __init__(self, spaces: Sequence[tuple[Floats, Neighbours]]) -> None:
        self.dimensions = d = min(_DIMENSIONS, max(points.shape[1] for points, _ in spaces))
        self._graphs = [(near.positions[:, :_LINKS], log_densities(near)) for _, near in spaces]
        leading, columns = np.zeros((len(spaces), len(spaces[0][0]), d)), []
        for own, (points, _) in zip(leading, spaces, strict=True):
            own[:, : points.shape[1]] = points[:, :d] - points[:, :d].mean(0)
            own /= np.sqrt(np.mean(own**2))
            distances = np.sqrt(squared_distances(points, points[:_ANCHORS]))
            columns += [quadratic_terms(own).T, distances]
        self._columns, self._leading = np.hstack(columns), leading[:, :PROBED].astype(np.float32)

    def measure(self, partitions: Integers) -> Measured:
        """Of (m, n) partitions."""
        counts, n = partitions.max(1) + 1, partitions.shape[1]
        groups, starts = numbered_on(partitions)
        shares, n_spaces = np.bincount(groups.ravel()) / n, len(self._graphs)
        whole = np.empty((len(partitions), n_spaces, MEASURES.index("modularity") + 1))
        apart = np.empty((len(shares), n_spaces, len(APARTNESS)))
        for k in np.unique(counts).tolist():
            own = starts[counts == k, None] + np.arange(k)
            whole[counts == k, :, :6], apart[own, :, :2] = self._by_sums(partitions[counts == k], k)
        for at, graph in enumerate(self._graphs):
            whole[:, at, 6:], apart[:, at, 2:] = _by_graph(*graph, partitions, groups, starts)
        # With weights of √share, a clear division is a gain however small the part.
        summaries = (
            np.add.reduceat(apart * shares[:, None, None], starts),
            np.minimum.reduceat(apart, starts),
            np.arcsinh(np.add.reduceat(apart * np.sqrt(shares)[:, None, None], starts)),
        )
        apartness = apart.max(1).astype(np.float32)[groups[:, :PROBED]].swapaxes(1, 2)
        return Measured(np.concatenate([whole, *summaries], 2), apartness)

    def _by_sums(self, labels: Integers, k: int) -> tuple[Floats, Floats]:
        """The first six MEASURES, and (m, k, spaces, 2) the gaps and valleys."""
        (m, n), d, labels = labels.shape, self.dimensions, labels.astype(np.intp)
        flags = members(numbered_on(labels)[0], m * k)
        sums = (flags @ self._columns).reshape(m, k, len(self._graphs), -1)
        terms, distances = np.split(sums.swapaxes(1, 2), [(d + 1) * (d + 2) // 2], 3)
        sizes, means, scatter = moments(terms, d)
        pooled, shares = scatter.sum(2) / n, sizes / n
        between = (means * shares[..., None]).swapaxes(2, 3) @ means
        spread = np.linalg.eigvalsh(between)
        total, tied = (shrink(n * each, np.array(n), each) for each in (pooled + between, pooled))
        own = shrink(scatter, sizes, pooled[:, :, None])
        # The classification likelihood for each row, over that of one Gaussian.
        base = np.linalg.slogdet(total)[1] / 2 + (shares * np.log(shares)).sum(2)
        whole = (
            *_silhouettes(distances, terms[..., :1], labels),
            spread.sum(2) / d,
            spread[..., -1] / np.maximum(spread.sum(2), 1e-12),
            base - np.linalg.slogdet(tied)[1] / 2,
            base - (shares * np.linalg.slogdet(own)[1]).sum(2) / 2,
        )
        apart = self._along_discriminants(labels, sizes, means, tied, own)
        return np.stack(whole, 2), np.stack(apart, 3).swapaxes(1, 2)

    def _along_discriminants(
        self, labels: Integers, sizes: Floats, means: Floats, tied: Floats, own: Floats
    ) -> tuple[Floats, Floats]:
        """(m, spaces, k) the gap and the valley between each group and its nearest."""
        m, n_spaces, k, d = means.shape
        turned = means @ np.linalg.inv(tied)
        products = turned @ means.swapaxes(2, 3)
        lengths = np.einsum("mskk->msk", products)
        apart = lengths[..., None] + lengths[:, :, None] - 2 * products
        apart[..., np.arange(k), np.arange(k)] = np.inf
        other = (*np.ogrid[:m, :n_spaces, :1][:2], apart.argmin(3))
        lines, squares = turned[other] - turned, np.maximum(apart.min(3), 1e-9)
        near, far = (
            np.sqrt(((each @ lines[..., None])[..., 0] * lines).sum(3)) + 1e-9
            for each in (own, own[other])
        )
        unbiased = np.maximum(squares - d * (1 / sizes + 1 / sizes[other]), 0)
        # The halves of a uniform group lie 1.73 times the sum of their deviations apart.
        gaps = np.log((0.5 + (np.sqrt(unbiased * squares) / (near + far)).clip(0, 6)) / 2.23)

        # A row's place is 0 at its group's mean, and 1 at the boundary.
        lines = (lines / (squares * near / (near + far))[..., None]).astype(np.float32)
        groups = np.arange(m * n_spaces).reshape(m, -1, 1) * k + labels[:, None, :PROBED]
        places = np.einsum("msnd,snd->msn", lines.reshape(-1, d)[groups], self._leading)
        places -= (lines * means).sum(3).ravel()[groups]
        outer, inner = (
            np.bincount(groups.ravel(), each.ravel(), sizes.size).reshape(sizes.shape)
            for each in (places > 2 / 3, abs(places) < 1 / 3)
        )
        return gaps, 0.7 - np.sqrt(np.minimum((2 * outer + 0.5) / (inner + 1), 2))


def _silhouettes(sums: Floats, sizes: Floats, labels: Integers) -> tuple[Floats, Floats]:
    """The mean width (Rousseeuw, 1987), and the mean of the worst tenth of the rows."""
    own = labels[:, None, None, : sums.shape[3]]
    counts = np.take_along_axis(sizes, own, 2)[:, :, 0]
    means = sums / sizes
    inside = np.take_along_axis(means, own, 2)[:, :, 0] * counts / np.maximum(counts - 1, 1)
    np.put_along_axis(means, own, np.inf, 2)
    outside = means.min(2)
    widths = (outside - inside) / (np.maximum(inside, outside) + 1e-12) * (counts > 1)
    return widths.mean(2), np.sort(widths)[..., : widths.shape[2] // 10 + 1].mean(2)


def _by_graph(
    near: Integers, heights: Floats, partitions: Integers, groups: Integers, starts: Integers
) -> tuple[Floats, Floats]:
    """(m, 4) the measures of the edges that are cut, and each group's neck and prominence."""
    n, columns, groups = len(near), np.ascontiguousarray(partitions.T), groups.ravel()
    is_cut = [(columns[each] != columns).view(np.uint8) for each in near.T]
    cut = np.ascontiguousarray(np.sum(is_cut, 0, np.uint8).T) / np.float32(len(is_cut))
    close = np.mean([each.sum(0) for each in is_cut[:_CLOSE_LINKS]], 0) / n
    density = (heights.argsort().argsort() + 1.0) ** 2
    sizes = np.bincount(groups)
    others, chance = 1 - sizes / n, np.add.reduceat((sizes / n) ** 2, starts)
    cuts = cut.mean(1), close, cut @ density / density.sum()
    whole = *(np.sqrt(each / (1 - chance)) for each in cuts), 1 - cuts[0] - chance

    # Through a uniform group, the edges that are cut grow as the root of the rows.
    necks = -np.log(0.15 + 2 * (np.bincount(groups, cut.ravel()) + 0.25) / np.sqrt(sizes * others))
    peaks, passes = np.full((2, len(sizes)), -np.inf)
    np.maximum.at(peaks, groups, np.tile(heights, len(cut)))
    np.maximum.at(passes, groups, (heights + np.log(np.minimum(3 * cut, 1) + 1e-9)).ravel())
    prominences = np.arcsinh((peaks - passes).clip(0, 6)) - 1.3
    return np.column_stack(whole), np.column_stack([necks, prominences])
