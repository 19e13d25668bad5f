"""First guesses at which rows belong together."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.covariance.axes import principal_axes
from miscela.families.rounding import column_steps
from miscela.fitting.kmeans import partition, seed_centres
from miscela.fitting.kmeans.search import random_centres
from miscela.fitting.search.cuts import group_means
from miscela.kernels import nearest as kernel
from miscela.kernels.mixing import Block

_TAIL = 0.01  # share of each column that is pulled in, so that outliers do not set its scale
_WIDE_AXES = 20  # whitening more would let the noise drown the groups
_KEPT_AXES = 32


@dataclass(frozen=True, eq=False)
class Starts:
    """Partitions of some rows. All but `plain` are unchanged by the units of the columns."""

    embedding: Floats
    weights: Floats
    is_wide: bool = False

    def varied(self, k: int, rng: np.random.Generator) -> Iterator[Integers]:
        """Endless partitions of several kinds, the most dependable first."""
        if len(self.weights) <= k:
            yield np.arange(len(self.weights))
            return
        short = self.pilot(k, rng)
        within = self.reduced(self.scaled_within(short), k)
        yield partition(within, self.weights, k, rng, search=k > 3)
        yield partition(self._whitened, self.weights, k, rng, search=False)
        yield short
        for turn in count():
            view = (self._whitened, within, self._half_whitened, self.scaled)[turn % 4]
            if turn % 3:
                yield partition(view, self.weights, k, rng, search=False)
            else:
                yield nearest(view, random_centres(view, self.weights, k, rng))

    def pilot(self, k: int, rng: np.random.Generator) -> Integers:
        view = self._reduced_scaled if k <= _KEPT_AXES else self.scaled
        return partition(view, self.weights, min(k, len(self.weights)), rng, search=False)

    def reduced(self, view: Floats, k: int) -> Floats:
        """Many columns on their leading axes, which span k-means's centres at far less cost."""
        if k > _KEPT_AXES or min(view.shape) <= 3 * _KEPT_AXES:
            return view
        centred = view - self._shares @ view
        return centred @ principal_axes(centred, self.weights, _KEPT_AXES)[1]

    @cached_property
    def _reduced_scaled(self) -> Floats:
        return self.reduced(self.scaled, 1)

    def plain(self, kind: str, k: int, rng: np.random.Generator) -> Integers:
        """One of scikit-learn's `init_params`, on the raw columns."""
        if len(self.weights) <= k:
            return np.arange(len(self.weights))
        if kind == "random":
            return rng.permutation(len(self.weights)) % k
        if kind == "kmeans":
            return partition(self.raw, self.weights, k, rng, search=False)
        if kind == "k-means++":
            return nearest(self.raw, seed_centres(self.raw, self.weights, k, rng))
        return nearest(self.raw, random_centres(self.raw, self.weights, k, rng))

    def scaled_within(self, groups: Integers) -> Floats:
        """The columns in units of their spread within groups, where round groups look round."""
        means, _ = group_means(self.raw, self.weights, groups, int(groups.max()) + 1)
        residuals = self.raw - means[groups]
        view: Floats = self.raw / np.maximum(self._spread(residuals), self._steps / 2)
        return view

    @cached_property
    def raw(self) -> Floats:
        """Centred on the median, which also stands in for what is missing."""
        missing = np.isnan(self.embedding)
        middles = np.maximum((~missing).sum(0) - 1, 0) // 2  # NaN sorts last
        medians = np.take_along_axis(np.sort(self.embedding, axis=0), middles[None], axis=0)
        return np.where(missing, 0.0, self.embedding - medians)

    @cached_property
    def scaled(self) -> Floats:
        ordered, tail = np.sort(self.raw, axis=0), int(_TAIL * len(self.raw))
        low, high = ordered[tail], ordered[-1 - tail]
        margin = np.maximum(high - low, self._steps)
        clipped = np.clip(self.raw, low - margin, high + margin)
        clipped -= self._shares @ clipped
        view: Floats = clipped / np.maximum(self._spread(clipped), self._steps / 2)
        return view

    @cached_property
    def _whitened(self) -> Floats:
        scores, spreads = self._principal_components
        return scores / spreads

    @cached_property
    def _half_whitened(self) -> Floats:
        """A compromise that suits correlated columns (Scrucca and Raftery, 2015)."""
        scores, spreads = self._principal_components
        return scores / np.sqrt(spreads)

    @cached_property
    def _principal_components(self) -> tuple[Floats, Floats]:
        if self.scaled.shape[1] == 1:
            return self.scaled, np.ones(1)
        most = _WIDE_AXES if self.is_wide else None
        variances, axes = principal_axes(self.scaled, self.weights, most)
        return self.scaled @ axes, np.sqrt(np.maximum(variances, 1e-6))

    @cached_property
    def _shares(self) -> Floats:
        shares: Floats = self.weights / self.weights.sum()
        return shares

    @cached_property
    def _steps(self) -> Floats:
        return column_steps(self.embedding)

    def _spread(self, deviations: Floats) -> Floats:
        return np.sqrt(self._shares @ (deviations * deviations))


def nearest(rows: Floats, centres: Floats) -> Integers:
    block = Block(np.ascontiguousarray(rows))
    groups: Integers = kernel.nearest(np.ascontiguousarray(centres), block).astype(np.int64)
    return groups


def memberships_of(groups: Integers, k: int) -> Floats:
    """(n, k) indicators. A group without rows shares those of the largest, rather than be empty."""
    memberships: Floats = np.eye(k).take(groups, axis=0)
    sizes = np.bincount(groups, minlength=k)
    if sizes.min() == 0:
        largest = sizes.argmax()
        sharing = np.append(np.flatnonzero(sizes == 0), largest)
        memberships[:, sharing] = memberships[:, [largest]] / len(sharing)
    return memberships


def unnumbered(groups: Integers, k: int) -> bytes:
    """The same for any numbering of the same groups, among which may be -1."""
    lasts = np.empty(k + 1, np.intp)
    lasts[groups] = np.arange(len(groups))
    return lasts[groups].tobytes()


def honour_labels(groups: Integers, labels: Integers, weights: Floats, k: int) -> Integers:
    """Number the groups to agree best with the known labels, then impose those."""
    from scipy.optimize import linear_sum_assignment

    known = labels >= 0
    agreement = np.zeros((k, k))
    np.add.at(agreement, (groups[known], labels[known]), weights[known])
    return np.where(known, labels, linear_sum_assignment(agreement, maximize=True)[1][groups])
