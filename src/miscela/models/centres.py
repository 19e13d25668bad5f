"""The result of k-means: centres that know their columns."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from miscela.arrays import Array, Floats
from miscela.data.columns import Columns
from miscela.data.inputs import as_rows
from miscela.data.rows import Rows
from miscela.errors import InputError
from miscela.kernels import nearest
from miscela.kernels.mixing import Block
from miscela.kernels.nearest import ClusterTotals
from miscela.models.display import Overview, counted
from miscela.models.document import Fields
from miscela.models.model import FittedModel


class Centres(FittedModel):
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

    _kind = "kmeans"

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
        self._weights, self._means, self._spreads = arrays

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
        return self._spreads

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

    def __reduce__(self) -> tuple[Any, ...]:
        return Centres, (self._weights, self._means, self._spreads, self._schema)

    def _encode(self) -> dict[str, Any]:
        return {
            "weights": self._weights.tolist(),
            "precision": self._means.dtype.name,
            "means": self._means.tolist(),
            "spreads": self._spreads.tolist(),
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
    """The model that has these centres, with shares and spreads from a tally about them."""
    return Centres(totals.counts / totals.counts.sum(), means, totals.spreads, schema)


def _distance(means: Array, block: Block) -> Array:
    return nearest.errors(means, block) ** 0.5


def _inertia(means: Array, block: Block) -> float:
    return float(nearest.totals(means, block).squares.sum())
