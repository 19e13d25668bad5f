"""What the plain passes need in order to work on any array-API array, where it lies."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from miscela.arrays import Array
from miscela.errors import InputError
from miscela.kernels.mixing import Block

_TILE_VALUES = 2**21


def namespace(array: Array) -> Any:
    if isinstance(array, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def to_device(values: Array, like: Array) -> Array:
    """A NumPy array, as float64 on the device of another array."""
    xp = namespace(like)
    return xp.asarray(values, dtype=xp.float64, device=like.device, copy=True)


def to_host(array: Array) -> Array:
    if isinstance(array, np.ndarray):
        return array
    # PyTorch and CuPy by their own means: only their latest releases export to another device.
    if hasattr(array, "cpu"):
        check_readable(array)
        array = array.detach().cpu()
        return (array.float() if "bfloat" in str(array.dtype) else array).numpy()  # NumPy has none.
    return array.get() if hasattr(array, "get") else np.from_dlpack(array, device="cpu").copy()


def check_readable(tensor: Array) -> None:
    if tensor.is_meta or tensor.is_sparse:
        raise InputError("A meta or sparse tensor has no dense values to read. Give a dense one.")


def tiles(block: Block, values_per_row: int) -> Iterator[tuple[slice, Block]]:
    """At least one part of the block, each small enough to bound the working memory."""
    n_rows, step = block.rows.shape[0], max(1, _TILE_VALUES // values_per_row)
    for start in range(0, max(n_rows, 1), step):
        at = slice(start, min(start + step, n_rows))
        weights, labels = (None if part is None else part[at] for part in block[1:3])
        yield at, Block(block.rows[at, :], weights, labels, block.has_missing)
