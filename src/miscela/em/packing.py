"""Trees as flat vectors, so that one matrix product can combine several of them."""

from typing import Any

import numpy as np

from miscela.arrays import Floats
from miscela.em.change import is_real
from miscela.trees import leaves, with_leaves


class Packing:
    """Where each floating-point leaf of a tree lies in a vector. Other leaves are left out."""

    def __init__(self, tree: Any) -> None:
        self.spans: list[slice] = []
        self._places: list[int] = []
        self.size = 0
        for place, leaf in enumerate(leaves(tree)):
            if is_real(leaf):
                self._places.append(place)
                self.spans.append(slice(self.size, self.size + getattr(leaf, "size", 1)))
                self.size = self.spans[-1].stop

    def pack(self, tree: Any) -> Floats:
        found = leaves(tree)
        return np.concatenate([found[place] for place in self._places], axis=None, dtype=np.float64)

    def unpack(self, vector: Floats, like: Any) -> Any:
        """`like`, with the vector's values in leaves of the same types and shapes."""
        found = leaves(like)
        for place, span in zip(self._places, self.spans, strict=True):
            leaf = found[place]
            if isinstance(leaf, np.ndarray):
                found[place] = vector[span].reshape(leaf.shape).astype(leaf.dtype, copy=False)
            else:
                found[place] = type(leaf)(vector[span.start])
        return with_leaves(like, found)
