"""The rows on which starts are drawn and searched."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from miscela.arrays import Array, Floats
from miscela.data.blocks import is_sparse
from miscela.data.rows import Rows
from miscela.fitting.kmeans.search import seed_centres
from miscela.kernels.mixing import Block
from miscela.kernels.nearest import errors, nearest, tally
from miscela.models.kmeans import Farthest

_FEWEST_ROWS = 2**13
_ROWS_PER_CLUSTER = 256
_MOST_VALUES = 2**23
_FAR_ROWS = 256
_WIDEST_DENSE = 256  # sparse rows with more columns are searched in a projection


@dataclass(frozen=True)
class Sample:
    """Dense weighted rows that stand for the data."""

    block: Block
    sparse_rows: Array | None = None
    """The wide sparse rows of which `block` is a projection, if it is one."""

    @cached_property
    def filled(self) -> Array:
        """The rows with column means in their gaps, so that any of them can be a centre."""
        return _filled(self.block)

    def lift(self, centres: Array) -> Array:
        """From centres for the sample to centres for the data."""
        if self.sparse_rows is None:
            return centres
        shares = np.zeros((len(centres), len(self.block.rows)))
        shares[nearest(centres, self.block), np.arange(shares.shape[1])] = self.block.weights
        shares /= np.maximum(shares.sum(1, keepdims=True), np.finfo(float).tiny)
        return np.ascontiguousarray(shares @ self.sparse_rows, self.sparse_rows.dtype)


def draw_sample(data: Rows, k: int, rng: np.random.Generator) -> Sample:
    """All of small data; of large data, rows drawn evenly, with the most remote rows besides."""
    n_columns = len(data.columns)
    affordable = max(_MOST_VALUES // min(n_columns, 4 * _WIDEST_DENSE), 16 * k)
    block = data.sample(max(_FEWEST_ROWS, min(_ROWS_PER_CLUSTER * k, affordable)), rng)
    rows = block.rows
    weights = np.ones(rows.shape[0]) if block.weights is None else block.weights
    if is_sparse(rows) and n_columns > _WIDEST_DENSE:
        return Sample(Block(_project(rows, min(2 * k + 10, _WIDEST_DENSE), rng), weights), rows)
    block = Block(rows.toarray() if is_sparse(rows) else rows, weights, None, block.has_gaps)
    if len(weights) < data.census.n_used:
        block = _with_remote_rows(block, data, k, rng)
    return Sample(_distinct(block))


def _with_remote_rows(block: Block, data: Rows, k: int, rng: np.random.Generator) -> Block:
    """A handful of far rows can deserve a centre, and an even sample is likely to miss them."""
    assert block.weights is not None
    pilot = seed_centres(_filled(block), block.weights, k, rng)
    remote = data.sum(partial(_farthest, pilot))
    near = errors(pilot, block) < remote.squared.min(initial=np.inf) * (1 - 1e-9)
    scale = data.census.n_used / len(block.rows)
    rows = np.concatenate((block.rows[near], remote.rows), dtype=block.rows.dtype)
    weights = np.concatenate((block.weights[near] * scale, remote.weights))
    return Block(rows, weights, None, bool(np.isnan(rows).any()))


def _farthest(centres: Array, block: Block) -> Farthest:
    return Farthest.of(centres, block, nearest(centres, block), _FAR_ROWS)


def _distinct(block: Block) -> Block:
    """Merge equal rows and sort them, so that neither order nor weights for repeats matter."""
    rows = np.ascontiguousarray(block.rows)
    keys = rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize)))[:, 0]
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return Block(rows[first], np.bincount(inverse, block.weights), None, block.has_gaps)


def _filled(block: Block) -> Array:
    if not block.has_gaps:
        return block.rows
    _, observed, sums, _ = tally(np.zeros_like(block.rows[:1]), block)
    means: Floats = sums / np.where(observed > 0, observed, 1)
    return np.where(np.isnan(block.rows), means.astype(block.rows.dtype), block.rows)


def _project(rows: Array, width: int, rng: np.random.Generator) -> Floats:
    """Coordinates on the leading singular vectors, by subspace iteration (Halko et al., 2011)."""
    basis = np.linalg.qr(rows @ rng.standard_normal((rows.shape[1], width)))[0]
    for _ in range(2):
        basis = np.linalg.qr(rows @ (rows.T @ basis))[0]
    loadings = rows.T @ basis
    squares, axes = np.linalg.eigh(loadings.T @ loadings)
    return np.ascontiguousarray(basis @ axes * np.sqrt(np.maximum(squares, 0)))
