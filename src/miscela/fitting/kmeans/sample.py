"""The rows on which starts are drawn and searched."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from miscela.arrays import Array, Floats
from miscela.data.blocks import is_sparse, select, weights_of
from miscela.data.merging import merge_equal_rows
from miscela.data.rows import Rows
from miscela.data.worst import Worst
from miscela.fitting.kmeans.search import ROWS_PER_CLUSTER, seed_centres
from miscela.kernels.mixing import Block
from miscela.kernels.nearest import errors, nearest, totals

_USUAL_ROWS = 2**13
_FEWEST_ROWS_PER_CLUSTER = 32
_MOST_BYTES = 40 * 2**20  # and at times there are two copies
_FAR_ROWS = 256
_WIDEST_DENSE = 256  # sparse rows with more columns are searched in a projection


@dataclass(frozen=True)
class KMeansSample:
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


def draw_sample(data: Rows, k: int, rng: np.random.Generator) -> KMeansSample:
    """All of small data; of large data, rows drawn evenly, with the most remote rows besides."""
    like, n_columns = data.take(np.arange(0)).rows, len(data.columns)
    if is_sparse(like) and n_columns > _WIDEST_DENSE:
        width = min(2 * k + 10, _WIDEST_DENSE)
        rows, weights, _, _ = _even_sample(data, k, 16 * width, rng)
        return KMeansSample(Block(_project(rows, width, rng), weights), rows)
    block = _even_sample(data, k, n_columns * like.dtype.itemsize, rng)
    if is_sparse(like):
        block = block._replace(rows=block.rows.toarray())
    if len(block.rows) < data.census.n_used:
        block = _with_remote_rows(block, data, k, rng)
    block = merge_equal_rows(block)
    # Rows are offered to other clusters in turn, and in sorted order that finds fewer optima.
    return KMeansSample(select(block, rng.permutation(len(block.rows))))


def sample_size(k: int, row_bytes: int) -> int:
    size = min(max(_USUAL_ROWS, ROWS_PER_CLUSTER * k), _MOST_BYTES // row_bytes)
    return max(size, _FEWEST_ROWS_PER_CLUSTER * k)


def _even_sample(data: Rows, k: int, row_bytes: int, rng: np.random.Generator) -> Block:
    block = data.sample(sample_size(k, row_bytes), rng)
    return block._replace(weights=weights_of(block), labels=None)


def _with_remote_rows(block: Block, data: Rows, k: int, rng: np.random.Generator) -> Block:
    """A handful of far rows can deserve a centre, and an even sample is likely to miss them."""
    assert block.weights is not None
    few = slice(None, None, max(len(block.rows) // (_FEWEST_ROWS_PER_CLUSTER * k), 1))
    misfit = partial(errors, seed_centres(_filled(block)[few], block.weights[few], k, rng))
    remote = data.sum(partial(Worst.of, misfit, _FAR_ROWS))
    return remote.among(block, misfit, data.census.n_used / len(block.rows))


def _filled(block: Block) -> Array:
    if not block.has_missing:
        return block.rows
    _, observed, sums, _ = totals(np.zeros_like(block.rows[:1]), block)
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
