"""Arithmetic on many rows, a block at a time.

Its intermediate arrays then stay in the cache, where those of a whole draw would each need fresh
memory. The blocks depend only on the shapes, so results do not depend on the number of threads.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from numpy.typing import NDArray

from miscela.arrays import Array
from miscela.data.rows import map_blocks
from miscela.data.source import in_steps
from miscela.data.threads import serial_blas

_VALUES, _FEWEST_ROWS = 2**18, 64

threads = ContextVar("threads", default=1)
"""Only a search has more than one, since a pass over a table has already shared out its rows."""


@contextmanager
def on_threads(count: int) -> Iterator[None]:
    token = threads.set(count)
    try:
        with serial_blas:
            yield
    finally:
        threads.reset(token)


def by_blocks(
    function: Callable[[Array], NDArray[Any]], rows: Array, width: int = 1
) -> NDArray[Any]:
    """`function(rows)`, where each row has its own results, and needs `width` values on the way."""
    blocks = in_steps(len(rows), max(_VALUES // max(width, rows.shape[1]), _FEWEST_ROWS))
    return map_blocks(lambda own: function(rows[own]), blocks or [slice(0)], threads.get())
