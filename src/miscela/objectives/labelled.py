"""A Gaussian for each class, from rows whose classes are all known."""

from dataclasses import dataclass

import numpy as np

from miscela.families.gaussian import GaussianFamily
from miscela.kernels.gaussian import Moments
from miscela.kernels.mixing import Block, Mixing
from miscela.objectives.mixture import MixtureEM, MixtureParams, MixtureStats


@dataclass(frozen=True, eq=False)
class LabelledEM(MixtureEM):
    """Each row meets its own component only, so a pass costs no more for more classes."""

    family: GaussianFamily

    def expect(self, params: MixtureParams, block: Block) -> tuple[float, MixtureStats]:
        if not isinstance(block.rows, np.ndarray):
            return super().expect(params, block)
        assert block.labels is not None
        log_weights, (means, covariances, _) = self.mixing(params).log_weights, params.components
        log_likelihood, counts = 0.0, np.zeros(len(means))
        first, second = np.zeros(means.shape), np.zeros(covariances.matrices.shape)
        # NumPy sorts short integers in linear time.
        order = np.argsort(block.labels.astype(np.min_scalar_type(len(means))), kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(block.labels[order])) + 1):
            label = block.labels[members[:1]]
            rows = block.rows.take(members, axis=0).astype(np.float64, copy=False)
            weights = None if block.weights is None else block.weights[members]
            totals, moments = self.family.expect(
                self.family.select(params.components, label),
                Mixing(log_weights[label]),
                Block(rows, weights, None, block.has_missing),
            )
            log_likelihood += totals.log_likelihood
            counts[label], first[label] = totals.counts, moments.first
            second[label % len(second)] += moments.second
        return log_likelihood, MixtureStats(counts, 0.0, Moments(counts, first, second, 0 * counts))
