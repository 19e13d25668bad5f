"""Ways in which a kind of model does not suit the data that it was fitted to."""

import math
from collections.abc import Iterator
from itertools import compress

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from miscela.analysis.checks.columns import MOST_NAMED, hidden_by_limits, repeats, rows_behind
from miscela.analysis.checks.families import (
    OVERDISPERSED,
    diagnose_families,
    diagnose_responses,
)
from miscela.arrays import Floats
from miscela.data.rows import Rows
from miscela.domains import COUNT
from miscela.families.counts.negative_binomial import NegativeBinomialFamily
from miscela.kernels.mixing import Block
from miscela.models.density import Density
from miscela.models.model import Grouping
from miscela.report.findings import Outcome
from miscela.tables.table import listing
from miscela.words import listed

_DOMINANT = 0.9  # of the squared distances
_WIDEST = 0.6  # of a range: no values within it have a standard deviation above half of it
_MOST_PARAMETERS, _MOST_GROUPS = 500, 20


def diagnose_model(outcome: Outcome, sample: Block, data: Rows) -> Iterator[str]:
    """Sentences, from a sample of the fitted rows."""
    model, density, predictors = outcome.model, outcome.model._density, outcome.model._predictors
    yield from hidden_by_limits(model, sample, data)
    # Responses may repeat where their predictors differ, or within a subject.
    # To clusters, which have no score, repeats add weight but no evidence.
    if model._is_scored and not predictors:
        yield from repeats(sample.rows, data.census.n_used)
    if not model._has_memberships:
        yield from _dominance(model)
        return
    if outcome.levels:
        return
    modelled = sample._replace(rows=model._as_modelled(sample.rows))
    # A subject's repeated counts tell groups from slices.
    if density and not (predictors.subject or predictors.time):
        yield from _overdispersion(density, modelled, rows_behind(sample, data))
    yield from diagnose_families(model, sample, data)
    if outcome.effects and predictors.given:
        yield from diagnose_responses(outcome.effects.model, outcome.effects.shown)
    if density and not predictors and np.count_nonzero(model.weights) > 1:
        yield from _too_wide(model, modelled, data)
        if not data.census.n_labelled:
            yield from _unidentified(density)


def _too_wide(model: Grouping, sample: Block, data: Rows) -> Iterator[str]:
    """A group with few values in a column takes its spread there from a regression on the rest."""
    is_free = [each.has_covariance or each.is_directional for each in model._families]
    needed = np.where(is_free, model._spreads[model.weights > 0].max(0) / _WIDEST, 0)

    def too_narrow(ranges: Floats) -> list[str]:
        return [*compress(model.columns, (ranges > 0) & (ranges < needed))]

    # The sample may settle it, where the ranges of all the rows take a pass.
    seen = np.ma.masked_invalid(sample.rows).ptp(0).filled(0)
    if names := too_narrow(seen) and too_narrow(np.ptp(data.ranges, 0)):
        yield (
            f"In {listing(names, MOST_NAMED)}, a group is wider than all the values allow: it "
            "has too few there to go by. Distrust its figures, or try a simpler --covariance."
        )


def _unidentified(density: Density) -> Iterator[str]:
    """Latent classes are identified if the patterns' probabilities have a Jacobian of full rank.

    Counting is not enough: three classes of four yes-or-no items fail (Goodman, 1974).
    """
    sizes = [len(each or ()) for each in density.columns.categories]
    if not all(sizes):
        return
    k = int(np.count_nonzero(density.weights))
    n_parameters, n_patterns = density.family.count_parameters(k) + k - 1, math.prod(sizes)
    rank = n_patterns - 1
    if n_parameters <= rank:
        is_constrained = n_parameters < k * (1 + sum(sizes) - len(sizes)) - 1
        if is_constrained or n_parameters > _MOST_PARAMETERS or n_patterns > 20 * n_parameters:
            return
        rank = _jacobian_rank(k, sizes)
    if rank < n_parameters:
        yield (
            f"{k} classes have {n_parameters} parameters, and these columns can pin down only "
            f"{rank}. Many quite different answers fit equally well, so the shares and "
            "probabilities mean little. Fit fewer classes, or more columns."
        )


def _jacobian_rank(k: int, sizes: list[int]) -> int:
    """At a random point, where it is as high as anywhere."""
    rng, patterns = np.random.default_rng(0), np.indices(sizes).reshape(len(sizes), -1)
    # (levels, patterns): which answer each pattern has in each column.
    has = np.vstack([np.eye(size)[:, codes] for size, codes in zip(sizes, patterns, strict=True)])
    joint = np.exp(rng.normal(size=(k, len(has))) / 2 @ has)
    slopes = np.vstack(has * (joint / joint.sum(0))[:, None])
    return int(np.linalg.matrix_rank(slopes)) - 1  # less the direction that changes the total


def _overdispersion(density: Density, sample: Block, weights: Floats) -> Iterator[str]:
    """Counts whose spread follows from their mean are cut into slices if they spread more."""
    families = enumerate(density.families)
    kept = [at for at, family in families if family.domain is COUNT and not family.has_free_spread]
    if not kept:
        return
    counts, names = sample.rows[:, kept], [density.columns.names[at] for at in kept]
    responsibilities = density.memberships(sample._replace(labels=None)) * weights[:, None]
    inflated = all("zero_probability" in density.parameters.get(at, ()) for at in kept)
    advice = f"Try --family {'zero_inflated_' * inflated}negative_binomial."
    if sliced := _slices(density, kept, counts, responsibilities):
        yield (
            f"In {listing(names, MOST_NAMED)}, groups {listed(map(str, sliced))} are described as "
            "well by one population whose counts are overdispersed (negative binomial). They may "
            f"be slices of it rather than groups. {advice}"
        )
        return
    shares, means = density.group_weights, density.means[:, kept]
    implied = shares @ (density.variances[:, kept] + (means - shares @ means) ** 2)
    seen = np.ma.masked_invalid(counts)
    variances = np.ma.average((seen - np.ma.average(seen, 0, weights)) ** 2, 0, weights)
    if wider := [
        *compress(names, variances > implied * (OVERDISPERSED + 10 / weights.sum() ** 0.5))
    ]:
        yield (
            f"The counts in {listing(wider, MOST_NAMED)} spread more "
            "than the model allows: they are overdispersed (negative binomial), or there are "
            f"more groups. {advice}"
        )


def _slices(
    density: Density, kept: list[int], counts: Floats, responsibilities: Floats
) -> list[int]:
    """The longest run of groups, by their means, that a negative binomial matches in BIC."""
    if len(density.weights) > _MOST_GROUPS:
        return []
    block, rival = Block(np.ascontiguousarray(counts)), NegativeBinomialFamily(len(kept))
    joint = density.marginal(np.array(kept)).log_joint(block)
    means, spreads = (np.delete(x, kept, 1) for x in (density.means, np.sqrt(density.variances)))
    order = np.argsort(np.sqrt(density.means[:, kept]).sum(1))
    order = order[density.weights[order] > 0]  # A refit's may have vanished.
    runs = (x for length in range(len(order), 1, -1) for x in sliding_window_view(order, length))
    for run in runs:
        if not (np.ptp(means[run], 0) < spreads[run].mean(0)).all():
            continue  # other columns tell these groups apart
        weights = responsibilities[:, run].sum(1)
        mixed = np.logaddexp.reduce(joint[:, run], axis=1) - np.log(density.weights[run].sum())
        # A start already has a single component near its best.
        single = rival.log_densities(rival.start(block, weights[:, None]), block)[:, 0]
        gain = weights @ (mixed - single)
        saved = (len(run) - 2) * len(kept) + len(run) - 1
        if 2 * gain < saved * math.log(responsibilities.sum()):
            return sorted(run)
    return []


def _dominance(model: Grouping) -> Iterator[str]:
    """K-means takes the columns in their own units, so the largest can drown the others."""
    within = model.weights @ model._spreads**2
    variances = within + model.weights @ (model.means - model.weights @ model.means) ** 2
    widest = int(variances.argmax())
    # Groups that lie apart along one column are no fault of its units.
    if len(within) > 1 and min(x[widest] / (x.sum() or 1) for x in (variances, within)) > _DOMINANT:
        yield (
            f"Column {model.columns[widest]!r} varies so much more than the others that it decides "
            "the groups nearly alone. Put the columns on one scale, or fit a mixture, for which "
            "units do not matter."
        )
