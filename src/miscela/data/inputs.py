"""From whatever a user passes as `X` to rows."""

from collections.abc import Collection
from typing import Any, Literal

import numpy as np

from miscela.data.columns import Columns
from miscela.data.memory import MemoryRows
from miscela.data.rows import Rows


def as_rows(
    X: Any,
    weights: Any = None,
    labels: Any = None,
    *,
    columns: Columns | None = None,
    categorical: Collection[str | int] | Literal["auto"] = (),
    n_jobs: int | None = None,
) -> Rows:
    """Check `X` and wrap it, without copying more than a block at a time.

    `columns` are a fitted model's: a table is matched to them by name, and its categories
    get their codes. Without them, the `categorical` columns (names or positions; "auto" for
    text and booleans) are coded in sorted order, and text anywhere else is an error.
    """
    if isinstance(X, Rows):
        return X
    return MemoryRows(
        np.asarray(X),
        None if weights is None else np.asarray(weights, np.float64),
        None if labels is None else np.asarray(labels, np.int64),
        columns,
        n_jobs,
    )
