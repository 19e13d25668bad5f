"""The likelihood of rows that a candidate was not fitted to."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from miscela import policy
from miscela.arrays import Floats
from miscela.covariance import Structure
from miscela.data.blocks import select
from miscela.fitting.sample import Sample
from miscela.fitting.search.search import CAREFUL
from miscela.fitting.selection.grid import Grid
from miscela.fitting.selection.race import CandidateKey


def cross_validate(
    grid: Grid, sample: Sample, counts: Sequence[int], structures: Sequence[Structure]
) -> dict[CandidateKey, float]:
    """The mean held-out log-likelihood of a row, for each candidate that all folds could fit.

    Each fold is searched afresh: an optimum found on all the rows has seen the held-out ones.
    """
    totals = {CandidateKey(k, structure): 0.0 for k in counts for structure in structures}
    for held in _deal(sample, grid.rng):
        training = _with_weights(sample, sample.weights - held)
        fold = replace(grid, search=replace(grid.search, sample=training))
        fold.fill(counts, structures)
        totals = {key: total for key, total in totals.items() if key in fold.best}
        for key in totals:
            run = fold.search.resume(fold.best[key], CAREFUL)
            # Scored with the floor, so that a spike earns nothing from held-out ties.
            totals[key] += held @ run.model.assign(run.params, False, sample.block).log_density
    return {key: float(total / sample.weights.sum()) for key, total in totals.items()}


def _deal(sample: Sample, rng: np.random.Generator) -> Floats:
    """(folds, n) weights. The repeats that a weight stands for are dealt out like any rows."""
    repeats = np.maximum(np.rint(sample.weights), 1).astype(np.int64)
    counts = rng.multinomial(repeats, np.full(policy.FOLDS, 1 / policy.FOLDS))
    dealt: Floats = counts.T * (sample.weights / repeats)
    return dealt


def _with_weights(sample: Sample, weights: Floats) -> Sample:
    kept = np.flatnonzero(weights > 1e-9 * sample.weights)
    return replace(sample, block=select(sample.block._replace(weights=weights), kept))
