"""Mini-batch k-means (Sculley, 2010): each centre is the mean of all the rows it has ever won."""

from functools import partial
from typing import NamedTuple

import numpy as np

from miscela.arrays import Array
from miscela.data.rows import Rows
from miscela.fitting.kmeans.directions import DirectionRows
from miscela.fitting.kmeans.fit import check_centres, first_row, fit_kmeans, rows_for
from miscela.fitting.kmeans.settings import KMeansSettings
from miscela.kernels.directions import on_sphere
from miscela.kernels.nearest import ClusterTotals
from miscela.kernels.nearest.stepwise import advance
from miscela.objectives.kmeans import KMeansEM, KMeansParams
from miscela.trees import add


class MiniBatchState(NamedTuple):
    centres: Array
    totals: ClusterTotals
    """All the rows so far, summed about `centres`."""


def begin(batch: Rows, settings: KMeansSettings, rng: np.random.Generator) -> MiniBatchState:
    """Fit the first batch in full, or take one step from a given start."""
    if settings.draws_start or len(settings.candidates) > 1:
        fit = fit_kmeans(batch, settings, rng)
        return MiniBatchState(fit.model.means, fit.totals)
    rows_for(settings, batch).check_fittable()
    k = settings.candidates[0]
    centres = check_centres(settings.init, k, first_row(batch))
    centres = on_sphere(centres) if settings.spherical else centres
    nothing = np.zeros(centres.shape)
    return absorb(
        MiniBatchState(centres, ClusterTotals(np.zeros(k), nothing, nothing, nothing)),
        batch,
        settings.spherical,
    )


def absorb(state: MiniBatchState, batch: Rows, spherical: bool = False) -> MiniBatchState:
    """Add a batch. A centre that has never won a row moves to one of the batch's farthest."""
    if not batch.census.n_used:
        return state
    batch = DirectionRows(batch) if spherical else batch
    _, (totals, farthest) = batch.sum(partial(KMeansEM().expect, KMeansParams.at(state.centres)))
    counts, observed, sums, squares = totals = add(state.totals, totals)
    centres = advance(state.centres, totals, 0 * sums, spherical)[0]
    for cluster, row in zip(np.flatnonzero(counts == 0), farthest.block.rows, strict=False):
        centres[cluster] = np.where(np.isnan(row), centres[cluster], row)
    centres = centres.astype(state.centres.dtype)
    moves = np.subtract(centres, state.centres, dtype=np.float64)
    left = sums - observed * moves
    return MiniBatchState(
        centres, ClusterTotals(counts, observed, left, squares - moves * (sums + left))
    )
