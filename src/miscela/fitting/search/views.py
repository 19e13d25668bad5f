"""A sample's rows as points, in the several scalings that starts and moves are made in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.covariance.axes import principal_axes
from miscela.families.rounding import column_steps
from miscela.fitting.sample import Sample
from miscela.fitting.search.cuts import group_means
from miscela.objectives.mixture import MixtureEM

_TAIL = 0.01  # share of each column that is pulled in, so that outliers do not set its scale
_WIDE_AXES = 20  # whitening more would let the noise drown the groups
_KEPT_AXES = 32


@dataclass(frozen=True, eq=False)
class Views:
    """Each is (n, d), with no gaps. All but `raw` are unchanged by the units of the columns."""

    sample: Sample
    model: MixtureEM
    """Any of those that are fitted, since all place the rows alike."""

    @cached_property
    def raw(self) -> Floats:
        """Centred on the median, which also stands in for what is missing."""
        missing = np.isnan(self._points)
        middles = np.maximum((~missing).sum(0) - 1, 0) // 2  # NaN sorts last
        medians = np.take_along_axis(np.sort(self._points, axis=0), middles[None], axis=0)
        return np.where(missing, 0.0, self._points - medians)

    @cached_property
    def scaled(self) -> Floats:
        """In standard deviations, with far values pulled in."""
        ordered, tail = np.sort(self.raw, axis=0), int(_TAIL * len(self.raw))
        low, high = ordered[tail], ordered[-1 - tail]
        margin = np.maximum(high - low, self._steps)
        clipped = np.clip(self.raw, low - margin, high + margin)
        clipped -= self._shares @ clipped
        return clipped / np.maximum(self._spread(clipped), self._steps / 2)

    def scaled_within(self, groups: Integers) -> Floats:
        """In units of the spread within groups, where round groups look round."""
        means, _ = group_means(self.raw, self.sample.weights, groups, int(groups.max()) + 1)
        residuals = self.raw - means[groups]
        return self.raw / np.maximum(self._spread(residuals), self._steps / 2)

    def whitened(self, power: float) -> Floats:
        """Principal components over this power of their spreads (Scrucca and Raftery, 2015)."""
        scores, spreads = self._principal_components
        return scores / spreads**power

    def leading(self, k: int) -> Floats:
        """`scaled`, on enough of its axes for k groups."""
        return self._leading if k <= _KEPT_AXES else self.scaled

    def reduced(self, view: Floats, k: int) -> Floats:
        """Many columns on their leading axes, which span k-means's centres at far less cost."""
        if k > _KEPT_AXES or min(view.shape) <= 3 * _KEPT_AXES:
            return view
        centred = view - self._shares @ view
        return centred @ principal_axes(centred, self.sample.weights, _KEPT_AXES)[1]

    @cached_property
    def _leading(self) -> Floats:
        return self.reduced(self.scaled, 1)

    @cached_property
    def _principal_components(self) -> tuple[Floats, Floats]:
        if self.scaled.shape[1] == 1:
            return self.scaled, np.ones(1)
        most = _WIDE_AXES if self.model.family.is_for_wide_data else None
        variances, axes = principal_axes(self.scaled, self.sample.weights, most)
        return self.scaled @ axes, np.sqrt(np.maximum(variances, 1e-6))

    @cached_property
    def _points(self) -> Floats:
        return self.model.family.embed(self.sample.block)

    @cached_property
    def _shares(self) -> Floats:
        shares: Floats = self.sample.weights / self.sample.weights.sum()
        return shares

    @cached_property
    def _steps(self) -> Floats:
        return column_steps(self._points)

    def _spread(self, deviations: Floats) -> Floats:
        return np.sqrt(self._shares @ (deviations * deviations))
