"""The result of k-means: centres that know their columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from miscela.arrays import Array, Floats, Integers, Mask
from miscela.data.columns import Columns
from miscela.data.inputs import as_rows
from miscela.data.rows import Rows
from miscela.errors import InputError, check_choice
from miscela.export.rules import NearestCentre
from miscela.fields import Fields
from miscela.kernels import nearest
from miscela.kernels.devices import namespace
from miscela.kernels.directions import directions_of, unit_rows, with_direction
from miscela.kernels.mixing import Assignment, Block
from miscela.kernels.nearest import ClusterTotals
from miscela.models.model import Grouping, Score, frozen
from miscela.models.predictors import Observations
from miscela.words import total

_Kernel: TypeAlias = Callable[[Array, Block], Array]

METRICS = ("euclidean", "cosine")
_FAR = 3.5  # standard deviations
_UNIT = 1e-5  # how far from 1 single precision can leave a length


class Centres(Grouping):
    """Cluster centres, each of which claims the rows nearest to it.

    The model is immutable and holds no training rows. A table is matched to its columns by name.
    Distances are Euclidean, over the cells that are not missing. A tie goes to the first cluster,
    and so does a row with nothing observed.

    Parameters
    ----------
    weights : array-like of shape (k,)
        Each cluster's share of the rows.
    means : array-like of shape (k, d)
        The centres. They are kept in float32 if they come so.
    spreads : array-like of shape (k, d)
        The root mean square distance from each centre, in each column.
    schema : Columns, optional
        The columns. By default they have no names.
    metric : {"euclidean", "cosine"}, default="euclidean"
        Under "cosine", rows and centres are scaled to length 1 first, so a distance is
        √(2 − 2 cos). A row of zeros then counts as one with nothing observed.
    """

    _kind, _noun, _has_memberships = "kmeans", ("cluster",), False
    _score = Score("inertia", "mean_squared_distance", "squared distance", "Squared distances", -1)

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        spreads: ArrayLike,
        schema: Columns | None = None,
        *,
        metric: str = "euclidean",
    ) -> None:
        check_choice("metric", metric, METRICS)
        self._metric, self._is_cosine = metric, metric == "cosine"
        means = np.asarray(means)
        means = np.asarray(means, np.float32 if means.dtype == np.float32 else float, order="C")
        # Users of the estimator can replace its centres.
        if means.ndim != 2 or not means.size or not np.isfinite(means).all():
            raise InputError("The centres must be finite numbers, in an array of shape (k, d).")
        self._schema = schema or Columns.numbered(means.shape[1])
        if len(self._schema) != means.shape[1]:
            raise InputError(f"There are {len(self._schema)} names for {means.shape[1]} columns.")
        # Centres that have length 1 stay as they are, so that a saved model comes back the same.
        if self._is_cosine and (abs(np.hypot.reduce(means, 1) - 1) > _UNIT).any():
            means, has_direction = unit_rows(Block(means))
            if not has_direction.all():
                raise InputError("Under the cosine metric no centre can be all zeros.")
        self._means = frozen(means)
        self._weights, self._deviations = (frozen(np.asarray(x, float)) for x in (weights, spreads))

    @property
    def weights(self) -> Floats:
        """Each cluster's share of the training weight, of shape (k,)."""
        return self._weights

    @property
    def means(self) -> Array:
        """The centres, of shape (k, d)."""
        return self._means

    @property
    def spreads(self) -> Floats:
        """Each cluster's standard deviation in each column, of shape (k, d)."""
        return self._deviations

    @property
    def metric(self) -> str:
        """Either "euclidean" or "cosine"."""
        return self._metric

    def predict(self, X: Any) -> Array:
        """The index of each row's nearest centre, of shape (n,)."""
        return self._ask(nearest.nearest, X)

    def distances(self, X: Any) -> Array:
        """The distance from each row to each centre, of shape (n, k)."""
        return self._ask(nearest.distances, X)

    def distance(self, X: Any) -> Array:
        """The distance from each row to its nearest centre, of shape (n,)."""
        return self._ask(_distance, X)

    def inertia(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """The weighted sum of squared distances from the rows to their nearest centres."""
        data = self._rows(X, sample_weight)
        if not data.census.n_used:
            return 0.0
        return float(data.sum(partial(_inertia, self._is_cosine, self._means)))

    def _ask(self, kernel: _Kernel, X: Any) -> Array:
        kernel = partial(_by_direction, kernel) if self._is_cosine else kernel
        return self._rows(X).map(partial(kernel, self._means))

    def _rule(self) -> NearestCentre:
        return NearestCentre(self._schema, self._means, self._is_cosine)

    def _as_modelled(self, rows: Floats) -> Floats:
        return directions_of(rows) if self._is_cosine else rows

    @property
    def _version(self) -> int:
        return 2 if self._is_cosine else 1

    def _rows(self, X: Any, weights: ArrayLike | None = None) -> Rows:
        return as_rows(X, weights, columns=self._schema, sparse=True, one_column=True)

    _spreads = spreads

    def _marginal(self, kept: Sequence[int]) -> Grouping:
        means, spreads, metric = self.means, self.spreads, self._metric
        if self._is_cosine and not len(kept) == len(self._schema) == 2:
            # Beyond a circle, a centre stands clear of its rows. Their mean lies among them.
            shortfalls = (spreads**2).sum(1, keepdims=True) / 2 * means
            means, metric = means - shortfalls, "euclidean"
            spreads = np.sqrt(np.maximum(spreads**2 - shortfalls**2, 0))
        schema = self._schema.select(kept)
        return Centres(self.weights, means[:, kept], spreads[:, kept], schema, metric=metric)

    def _refit_options(self) -> dict[str, Any]:
        return {"verb": "kmeans", "metric": self._metric}

    def _among(self, earlier: Self, groups: Integers) -> Self:
        weights = np.zeros(len(earlier.weights))
        means, spreads = np.array(earlier.means, float), np.array(earlier.spreads)
        weights[groups], means[groups], spreads[groups] = self.weights, self.means, self.spreads
        model = type(self)(weights, means, spreads, self._schema, metric=self._metric)
        return model._named(earlier._group_names)

    def _are_unlike(self, rows: Rows) -> Mask:
        radii = np.hypot.reduce(self.spreads, 1)
        radii = np.maximum(radii, np.average(radii, weights=self.weights))
        # A χ variable's tail, whose dimension may be as low as that of one column.
        variances = self.weights @ self.spreads**2
        share = variances.max() / (variances.sum() or 1)
        return np.asarray(self.distance(rows) > radii[self.predict(rows)] * (1 + _FAR * share**0.5))

    def _cutoffs(self) -> Floats | None:
        centres = np.unique(self.means)
        return (centres[:-1] + centres[1:]) / 2 if len(self._schema) == 1 else None

    def _evaluate(self, rows: Rows, with_memberships: bool) -> Assignment:
        groups, distances = self.predict(rows).astype(np.int64), self.distance(rows).astype(float)
        return Assignment(groups, distances**2, np.ones(len(groups)), np.empty((len(groups), 0)))

    def _outputs(self, assignment: Assignment, rows: Observations) -> dict[str, Array]:
        return {"distance": np.sqrt(assignment.log_density)}

    def _sentences(self, figures: Mapping[str, Any]) -> Iterator[str]:
        if self._is_cosine:
            yield "Cosine k-means, which scales rows to length 1 and gives each the nearest centre."
        else:
            yield "K-means, which gives each row to the nearest centre."
        yield f"The sum of squared distances is {total(figures['inertia'])}."

    def _record(self) -> dict[str, Any]:
        return {"metric": self._metric} if self._is_cosine else {}

    def _encode(self) -> dict[str, Any]:
        return self._record() | {
            "weights": self._weights,
            "precision": self._means.dtype.name,
            "means": self._means,
            "spreads": self._deviations,
        }

    @classmethod
    def _decode(cls, fields: Fields, columns: Columns) -> Self:
        if any(columns.categories):
            raise fields.complaint("columns", "must have no categories")
        weights = fields.shares("weights", None)
        shape = len(weights), len(columns)
        precision = fields.choice("precision", ("float32", "float64"))
        with np.errstate(over="ignore"):
            means = fields.numbers("means", *shape).astype(precision)
        metric = fields.choice("metric", METRICS) if "metric" in fields else "euclidean"
        spreads = fields.positive("spreads", *shape, or_zero=True)
        return cls(weights, means, spreads, columns, metric=metric)

    def _title(self) -> str:
        return f"Centres of {self._size} ({'cosine ' * self._is_cosine}k-means)"


def centres_from(means: Array, totals: ClusterTotals, schema: Columns, metric: str) -> Centres:
    """The model that has these centres, with shares and spreads from sums about them."""
    return Centres(
        totals.counts / totals.counts.sum(), means, totals.spreads, schema, metric=metric
    )


def _distance(means: Array, block: Block) -> Array:
    return nearest.errors(means, block) ** 0.5


def _by_direction(kernel: _Kernel, means: Array, block: Block) -> Array:
    """A row without a direction gets 0, as a row with nothing observed does."""
    rows, has_direction = unit_rows(block)
    found = kernel(means, Block(rows))
    is_kept = has_direction if found.ndim == 1 else has_direction[:, None]
    return namespace(found).where(is_kept, found, 0)


def _inertia(is_cosine: bool, means: Array, block: Block) -> Array:
    block = with_direction(block) if is_cosine else block
    return nearest.totals(means, block).inertia
