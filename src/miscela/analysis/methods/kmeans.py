"""K-means, with the number of clusters chosen by the gap statistic."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from miscela import policy
from miscela.analysis.checks.suitability import dominance
from miscela.analysis.methods.method import Method, Outcome
from miscela.data.rows import Rows
from miscela.families.family import FamilyType
from miscela.families.gaussian import GaussianFamily
from miscela.fitting.kmeans import KMeansSettings, fit_kmeans
from miscela.models.centres import Centres
from miscela.report.findings import Choice, Convergence


class KMeansMethod(Method):
    verb, family = "kmeans", GaussianFamily
    refused = ("covariance", "family", "criterion", "noise", "labels", "intervals", "unusual")
    refusal = "applies to mixtures, not to k-means."

    def fit(self, data: Rows, families: Mapping[str, FamilyType]) -> Outcome:
        counts = [k for k in self._counts(data) or policy.AUTO_COUNTS if k <= data.census.n_used]
        metric = self.options.metric.replace("auto", "euclidean")
        settings = KMeansSettings(
            counts, checkpoint=self.options.checkpoint, metric=metric, budget=self.budget
        )
        if self.start:
            settings = replace(settings, init=self.start.model.means[self.start.groups])
        fit = fit_kmeans(data, settings, self.rng, self.progress)
        chosen = fit.selection[counts.index(len(fit.model.weights))]
        others = (each for each in fit.selection if each is not chosen)
        runner_up = max(others, key=lambda each: each["gap"], default=None)
        choice = Choice(chosen, fit.selection, "gap", runner_up, is_open=len(counts) > 1)
        convergence = Convergence(fit.converged, fit.trace)

        def prefers_fewer() -> bool:
            if not self.budget.allows(f"fewer than {counts[0]} clusters"):
                return False
            fewer = KMeansSettings([1, counts[0]], budget=self.budget)
            return len(fit_kmeans(data, fewer, self.rng.spawn(1)[0]).model.weights) == 1

        k = len(fit.model.weights)  # the fit itself warns at the top of the range
        edges = self._at_edge(k, counts, data, prefers_fewer) if k < counts[-1] else []
        return Outcome(
            fit.model,
            choice,
            convergence,
            [*fit.warnings, *edges],
            lambda _: dominance(fit.model),
            cost=_cost(fit.model, data.total_weight / data.row_weight) if self.start else math.nan,
        )


def _cost(model: Centres, n_rows: float) -> float:
    """The BIC of the partition as axis-aligned Gaussians, after Pelleg and Moore (2000)."""
    variances, shares = model.weights @ model.spreads**2, model.weights[model.weights > 0]
    variances += 1e-12 * variances.max() + 1e-300
    for_each_row = np.log(variances).sum() - 2 * shares @ np.log(shares)
    return float(n_rows * for_each_row + len(shares) * (len(variances) + 1) * math.log(n_rows))
