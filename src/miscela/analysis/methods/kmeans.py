"""K-means, with the number of clusters chosen by the gap statistic."""

import math
from dataclasses import replace

import numpy as np

from miscela import policy
from miscela.analysis.job import Job
from miscela.analysis.methods.method import Method, at_edge
from miscela.families.gaussian import GaussianFamily
from miscela.fitting.kmeans import KMeansSettings, fit_kmeans
from miscela.models.centres import Centres
from miscela.report.findings import Choice, Convergence, Outcome


def fit(job: Job) -> Outcome:
    options, data, context, start = job.options, job.data, job.context, job.start
    counts = [k for k in job.counts() or policy.AUTO_COUNTS if k <= data.census.n_used]
    metric, budget = options.metric.replace("auto", "euclidean"), context.budget
    settings = KMeansSettings(counts, checkpoint=options.checkpoint, metric=metric, budget=budget)
    if start:
        settings = replace(settings, init=start.model.means[start.groups])
        settings = replace(settings, max_iter=1, search=False) if start.is_one_step else settings
    found = fit_kmeans(data, settings, context.rng, context.progress)
    k = len(found.model.weights)
    chosen = found.selection[counts.index(k)]
    others = (each for each in found.selection if each is not chosen)
    runner_up = max(others, key=lambda each: each["gap"], default=None)

    def prefers_fewer() -> bool:
        if not budget.allows(f"fewer than {counts[0]} clusters"):
            return False
        fewer = KMeansSettings([1, counts[0]], budget=budget)
        return len(fit_kmeans(data, fewer, context.rng.spawn(1)[0]).model.weights) == 1

    # The fit itself warns at the top of the range.
    edges = at_edge(k, counts, data, prefers_fewer) if k < counts[-1] else []
    return Outcome(
        found.model,
        Choice(chosen, found.selection, "gap", runner_up, is_open=len(counts) > 1),
        Convergence(found.converged, found.trace),
        [*found.warnings, *edges],
        cost=_cost(found.model, data.total_weight / data.row_weight) if start else math.nan,
    )


def _cost(model: Centres, n_rows: float) -> float:
    """The BIC of the partition as axis-aligned Gaussians, after Pelleg and Moore (2000)."""
    variances, shares = model.weights @ model.spreads**2, model.weights[model.weights > 0]
    variances += 1e-12 * variances.max() + 1e-300
    for_each_row = np.log(variances).sum() - 2 * shares @ np.log(shares)
    return float(n_rows * for_each_row + len(shares) * (len(variances) + 1) * math.log(n_rows))


METHOD = Method(fit, family=GaussianFamily)
