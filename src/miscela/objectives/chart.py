"""Coordinates for a mixture of free Gaussians, in which `em.scoring` takes its steps."""

import math
from functools import cached_property, partial
from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.data.rows import Rows
from miscela.data.threads import add_up
from miscela.errors import CollapseError
from miscela.families.gaussian import GaussianFamily

_DRAWS_PER_PARAMETER = 7
_FEWEST_DRAWS = 4_000
_BATCHES = 4
_DAMPING, _LEAST_DAMPING = 0.25, 1e-4
_SINGLE = float(np.finfo(np.float32).eps)
_WIDEST = 1e8  # in such units, the kernels leave single precision


class GaussianChart:
    """For each component, the change in the expected 1, z and (z zᵀ − I) / √2 of its rows.

    z is a row in the component's own standard units, and each change is over √π. These are EM's
    own statistics, so a straight step can keep the mean and covariance of the whole mixture, as
    the slow directions do. The parameters are those of `objectives.mixture`.
    """

    def __init__(self, family: GaussianFamily, n_components: int, row_cost: int) -> None:
        self._family, self.row_cost = family, row_cost
        self._lower = rows, columns = np.tril_indices(family.n_columns)
        self._scales = np.where(rows == columns, 0.5**0.5, 1.0)
        self._shape = n_components, 1 + family.n_columns + len(rows)
        size = n_components * self._shape[1]
        n_draws = max(_DRAWS_PER_PARAMETER * size, _FEWEST_DRAWS)
        self._batch_size = int(n_draws / (_BATCHES * n_components)) + 1
        self.information_cost = n_draws * size * (size + 200) / 5

    def step(self, before: Any, after: Any) -> Floats:
        old, new = before.components, after.components
        whiteners, d = old.covariances.whiteners, self._family.n_columns
        growth = after.weights / np.maximum(before.weights, np.finfo(float).tiny)
        shifts = whiteners @ (new.means - old.means)[:, :, None]
        changes = whiteners @ (new.covariances.matrices - old.covariances.matrices) @ whiteners.mT
        step = np.empty(self._shape)
        step[:, 0] = growth - 1
        step[:, 1 : d + 1] = shifts[:, :, 0]
        step[:, d + 1 :] = (changes + shifts * shifts.mT)[:, *self._lower] * self._scales
        step[:, 1:] *= growth[:, None]
        step *= np.sqrt(before.weights)[:, None]
        return step.ravel()

    def moved(self, params: Any, step: Floats) -> Any:
        (means, covariances, _), d = params.components, self._family.n_columns
        own = step.reshape(self._shape) / np.sqrt(params.weights)[:, None]
        growth = 1 + own[:, 0]
        if not (growth > 0).all():
            raise CollapseError("A component has a negative weight.")
        own /= growth[:, None]
        shifts, changes = own[:, 1 : d + 1, None], np.empty((len(own), d, d))
        changes[:, *self._lower] = changes.mT[:, *self._lower] = own[:, d + 1 :] / self._scales
        roots = np.linalg.inv(covariances.whiteners)
        matrices = covariances.matrices + roots @ (changes - shifts * shifts.mT) @ roots.mT
        components = self._family.from_stored(
            means + (roots @ shifts)[:, :, 0], (matrices + matrices.mT) / 2
        )
        weights = params.weights * growth
        return params._replace(weights=weights / weights.sum(), components=components)

    def information(self, params: Any, data: Rows) -> Floats:
        """The Fisher information, from rows that the mixture itself draws.

        Each component draws as many, so that a small one is measured as well as a large one. The
        fewer of the data's rows it has for each parameter, the more the Hessian strays from this
        expectation, and so the more is added to the diagonal.
        """
        matrix, complete = add_up(partial(self._add_scores, params), self._noise, data.threads)
        (k, width), counts = self._shape, params.weights * data.census.n_used
        # With the groups known, it would be the identity. Most of the draws' noise shows there too.
        values, axes = np.linalg.eigh(complete)
        corrections = (axes / np.sqrt(values)[:, None] @ axes.mT).astype(matrix.dtype)
        for _ in range(2):
            matrix = (corrections @ matrix.reshape(k, width, -1)).reshape(matrix.shape).T.copy()
        damping = _DAMPING * width / (counts + width) + _LEAST_DAMPING
        matrix[np.diag_indices_from(matrix)] += np.repeat(damping, width)
        return matrix

    def single_precision_error(self, params: Any, n_rows: int) -> float:
        """Rounding a whitener moves every row alike, while the rows' own errors average out."""
        means, covariances, _ = params.components
        reach = np.sqrt(self._family.variances(params.components)) + abs(means) / n_rows**0.5
        if not 1 / _WIDEST < reach.min() <= reach.max() < _WIDEST:
            return math.inf
        errors = _SINGLE * abs(covariances.whiteners) @ reach[:, :, None]
        return float(np.sqrt(self._shape[1] * params.weights @ errors.max((1, 2)) ** 2))

    @cached_property
    def _noise(self) -> list[Floats]:
        """The same in every fit: it only steers, and leaves the optimum where it is."""
        shape = _BATCHES, self._shape[0], self._family.n_columns, self._batch_size
        return list(np.random.default_rng(0).standard_normal(shape))

    def _add_scores(self, params: Any, noise: Floats) -> tuple[Floats, Floats]:
        """Σ s sᵀ over one batch of draws, each weighted by the rows that it stands for.

        With it comes each component's own, as it would be if the draws' groups were known.
        """
        means, (_, whiteners, log_scales, _), _ = params.components
        weights, d = params.weights[:, None] + np.finfo(float).tiny, self._family.n_columns
        draws = np.hstack(means[:, :, None] + np.linalg.inv(whiteners) @ noise)
        standard = whiteners @ (draws - means[:, :, None])
        logs = log_scales[:, None] - np.einsum("kjn,kjn->kn", standard, standard) / 2
        densities = np.exp(logs - logs.max(0))
        mixed, drawn = (weights * densities).sum(0), densities.sum(0) * _BATCHES * self._batch_size
        factors, memberships = np.sqrt(densities / drawn), weights * densities / mixed
        # Products of tiny numbers would be subnormal, and a hundred times slower.
        is_near = factors > _SINGLE
        standard = np.where(is_near[:, None], standard, 0).astype(np.float32)
        scores = np.empty((*self._shape, draws.shape[1]), np.float32)
        scores[:, 0] = factors * is_near
        scores[:, 1 : d + 1] = firsts = scores[:, :1] * standard
        for row, last in enumerate(d + np.cumsum(np.arange(1, d + 1))):
            np.multiply(firsts[:, row, None], standard[:, :row], out=scores[:, last - row : last])
            scores[:, last] = (firsts[:, row] * standard[:, row] - scores[:, 0]) * 0.5**0.5
        complete = (scores @ scores.mT).astype(np.float64)
        scores *= np.sqrt(memberships * (memberships > _SINGLE), dtype=np.float32)[:, None]
        flat: Floats = scores.reshape(-1, draws.shape[1])  # type: ignore[assignment]
        return flat @ flat.T, complete
