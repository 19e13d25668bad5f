"""The result of k-means: centres that know their columns."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from miscela.arrays import Array, Floats
from miscela.covariance import expand
from miscela.data.columns import Columns
from miscela.data.inputs import as_rows
from miscela.data.rows import Rows
from miscela.errors import InputError
from miscela.fields import Fields
from miscela.kernels import nearest
from miscela.kernels.mixing import Assignment, Block
from miscela.kernels.nearest import ClusterTotals
from miscela.models.display import Overview
from miscela.models.model import Grouping, Score
from miscela.words import counted, total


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
    """

    _kind, _has_memberships = "kmeans", False
    _score = Score("inertia", "mean_squared_distance", "squared distance", "Squared distances", -1)

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        spreads: ArrayLike,
        schema: Columns | None = None,
    ) -> None:
        single = np.asarray(means).dtype == np.float32
        arrays = (
            np.array(weights, np.float64),
            np.array(means, np.float32 if single else np.float64, order="C"),
            np.array(spreads, np.float64),
        )
        shapes = [array.shape for array in arrays]
        if len(shapes[1]) != 2 or 0 in shapes[1] or shapes != [shapes[1][:1], *[shapes[1]] * 2]:
            raise InputError(
                f"Weights, means and spreads need shapes (k,), (k, d) and (k, d), not {shapes}."
            )
        if not all(np.isfinite(array).all() for array in arrays):
            raise InputError("Weights, means and spreads must be finite.")
        self._schema = Columns.numbered(shapes[1][1]) if schema is None else schema
        if len(self._schema) != shapes[1][1]:
            raise InputError(f"There are {len(self._schema)} names for {shapes[1][1]} columns.")
        for array in arrays:
            array.flags.writeable = False
        self._weights, self._means, self._deviations = arrays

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

    def predict(self, X: Any) -> Array:
        """The index of each row's nearest centre, of shape (n,)."""
        return self._rows(X).map(partial(nearest.nearest, self._means))

    def distances(self, X: Any) -> Array:
        """The distance from each row to each centre, of shape (n, k)."""
        return self._rows(X).map(partial(nearest.distances, self._means))

    def distance(self, X: Any) -> Array:
        """The distance from each row to its nearest centre, of shape (n,)."""
        return self._rows(X).map(partial(_distance, self._means))

    def inertia(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """The weighted sum of squared distances from the rows to their nearest centres."""
        data = self._rows(X, sample_weight)
        return data.sum(partial(_inertia, self._means)) if data.census.n_used else 0.0

    def _rows(self, X: Any, weights: ArrayLike | None = None) -> Rows:
        return as_rows(X, weights, columns=self._schema, sparse=True, one_column=True)

    _spreads = spreads

    @property
    def _covariances(self) -> Floats:
        return expand(self.spreads**2, len(self.weights))

    def _marginal(self, kept: Sequence[int]) -> Self:
        means, spreads = self.means[:, kept], self.spreads[:, kept]
        return type(self)(self.weights, means, spreads, self._schema.select(kept))

    def _cutoffs(self) -> Floats | None:
        centres = np.unique(self.means)
        return (centres[:-1] + centres[1:]) / 2 if len(self._schema) == 1 else None

    def _evaluate(self, rows: Rows, with_memberships: bool) -> Assignment:
        groups, distances = self.predict(rows).astype(np.int64), self.distance(rows).astype(float)
        return Assignment(groups, distances**2, np.ones(len(groups)), np.empty((len(groups), 0)))

    def _outputs(self, assignment: Assignment) -> dict[str, Array]:
        return {"distance": np.sqrt(assignment.log_density)}

    def _sentences(self, figures: Mapping[str, Any]) -> Iterator[str]:
        yield "K-means, which gives each row to the nearest centre."
        yield f"The sum of squared distances is {total(figures['inertia'])}."

    def _encode(self) -> dict[str, Any]:
        return {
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
        return cls(weights, means, fields.positive("spreads", *shape, or_zero=True), columns)

    def _overview(self) -> Overview:
        k, d = self._means.shape
        title = f"Centres of {counted(k, 'cluster')} in {counted(d, 'column')} (k-means)"
        headings = ("cluster", "weight")
        return Overview.of(title, headings, range(k), self.weights, self.means, self._schema)


def centres_from(means: Array, totals: ClusterTotals, schema: Columns) -> Centres:
    """The model that has these centres, with shares and spreads from sums about them."""
    return Centres(totals.counts / totals.counts.sum(), means, totals.spreads, schema)


def _distance(means: Array, block: Block) -> Array:
    return nearest.errors(means, block) ** 0.5


def _inertia(means: Array, block: Block) -> float:
    return float(nearest.totals(means, block).squares.sum())
