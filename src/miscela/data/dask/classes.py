"""Known classes in a Dask series, which must not part from the rows that they go with."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from miscela.arrays import Array
from miscela.data.dask import partitions


def gather(y: Any, weights: Any) -> tuple[Array, Any]:
    """The classes and their weights in memory, in one order, though perhaps not the rows'."""
    if not partitions.are_parallel([y, weights]):
        if np.ndim(weights):
            partitions.check_ordered([y, weights], "weights")
        return np.asarray(y), weights
    parts = partitions.compute(partitions.side_by_side([y, weights]), None)
    classes, gathered = (np.concatenate(each) for each in zip(*parts, strict=True))
    return classes, gathered


def positions(X: Any, y: Any, classes: Array) -> Any:
    """Each row's place among the classes, or -1. Lazily where its order would not repeat."""
    if partitions.are_parallel([X, y]) and partitions.is_shuffled(y):
        return y.map_partitions(partial(_as_series, classes), meta=("labels", np.int64))
    partitions.check_ordered([X, y], "classes")
    return _find(classes, np.asarray(y))


def _as_series(classes: Array, part: Any) -> Any:
    return pd.Series(_find(classes, part.to_numpy()), part.index, name="labels")


def _find(classes: Array, values: Array) -> Array:
    return pd.Index(classes).get_indexer(values.ravel()).astype(np.int64)
