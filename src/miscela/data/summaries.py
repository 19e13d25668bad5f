"""Facts about all the rows that a `sum` over blocks can gather, since they have a `+`."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.data.blocks import is_sparse, to_host
from miscela.kernels.devices import fetch, namespace
from miscela.kernels.mixing import Block


@dataclass(frozen=True)
class Ranges:
    """Each column's least and greatest value."""

    low: Floats
    high: Floats

    @staticmethod
    def of(block: Block) -> "Ranges":
        rows = block.rows
        if is_sparse(rows):
            low, high = rows.min(axis=0).toarray(), rows.max(axis=0).toarray()
        elif not isinstance(rows, np.ndarray):
            xp = namespace(rows)
            low = xp.min(xp.where(xp.isnan(rows), math.inf, rows), axis=0)
            low, high = fetch((low, xp.max(xp.where(xp.isnan(rows), -math.inf, rows), axis=0)))
        else:
            # NumPy is slow down narrow columns, so several rows are laid side by side.
            wide = rows.reshape(-1, math.gcd(len(rows), 256), rows.shape[1])
            low, high = (pick.reduce(pick.reduce(wide)) for pick in (np.fmin, np.fmax))
        return Ranges(low.astype(np.float64).ravel(), high.astype(np.float64).ravel())

    def __add__(self, other: "Ranges") -> "Ranges":
        return Ranges(np.fmin(self.low, other.low), np.fmax(self.high, other.high))


@dataclass(frozen=True)
class Examples:
    """How often each label occurs, and where its first `limit` rows are."""

    limit: int
    n_rows: int
    counts: Counter[int]
    positions: dict[int, Integers]

    @staticmethod
    def of(limit: int, block: Block) -> "Examples":
        labels = to_host(block.labels)
        known = np.unique(labels[labels >= 0]).tolist()
        runs = {label: np.flatnonzero(labels == label) for label in known}
        counts = Counter({label: len(run) for label, run in runs.items()})
        firsts: dict[int, Integers] = {label: run[:limit].copy() for label, run in runs.items()}
        return Examples(limit, len(labels), counts, firsts)

    def __add__(self, later: "Examples") -> "Examples":
        counts, positions = self.counts + later.counts, dict(self.positions)
        for label, found in later.positions.items():
            earlier = positions.get(label, found[:0])
            positions[label] = np.append(earlier, found + self.n_rows)[: self.limit]
        return Examples(self.limit, self.n_rows + later.n_rows, counts, positions)

    def rare(self, sample_size: int) -> Integers:
        """Rows of the labels that a uniform sample would hold fewer than `limit` of."""
        found = [
            self.positions[label]
            for label, count in self.counts.items()
            if count * sample_size < self.limit * self.n_rows
        ]
        return np.sort(np.concatenate([np.empty(0, np.intp), *found]))
