"""The likelihood of rows that a candidate was not fitted to."""

from dataclasses import replace

import numpy as np

from miscela import policy
from miscela.arrays import Floats
from miscela.data.blocks import select
from miscela.fitting.candidates import Key
from miscela.fitting.sample import Sample
from miscela.fitting.selection.ascent import ascend
from miscela.fitting.selection.table import Table


def cross_validate(table: Table, sample: Sample) -> dict[Key, float]:
    """The mean held-out log-likelihood of a row, for each candidate that all folds could fit.

    Each fold is searched afresh: an optimum found on all the rows has seen the held-out ones.
    """
    totals = dict.fromkeys(table.listed(), 0.0)
    for held in _deal(sample, table.context.rng):
        weights = sample.weights - held
        kept = np.flatnonzero(weights > 1e-9 * sample.weights)
        training = replace(sample, block=select(sample.block._replace(weights=weights), kept))
        ascend(fold := table.on(table.search.on(training)))
        totals = {key: total for key, total in totals.items() if fold.of(key)}
        for key in totals:
            run = fold.search.resume(fold.of(key)[0].run)
            # Scored with the floor, so that a spike earns nothing from held-out ties.
            totals[key] += held @ run.model.assign(run.params, False, sample.block).log_density
    return {key: float(total / sample.weights.sum()) for key, total in totals.items()}


def _deal(sample: Sample, rng: np.random.Generator) -> Floats:
    """(folds, n) weights. The repeats that a weight stands for are dealt out like any rows."""
    repeats = np.maximum(np.rint(sample.weights), 1).astype(np.int64)
    counts = rng.multinomial(repeats, np.full(policy.FOLDS, 1 / policy.FOLDS))
    dealt: Floats = counts.T * (sample.weights / repeats)
    return dealt
