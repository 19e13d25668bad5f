"""Starts made from a fit: with a component more, with one fewer, or with some rows moved."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle, islice

import numpy as np

from miscela.arrays import Floats, Integers, Mask
from miscela.covariance.axes import principal_axes
from miscela.fitting.run import Run
from miscela.fitting.sample import Sample
from miscela.fitting.search.cuts import MOST_AXES, best_cuts
from miscela.fitting.search.starts import Start, from_memberships, step_with_labels
from miscela.fitting.search.views import Views
from miscela.kernels.mixing import Assignment
from miscela.objectives.mixture import MixtureEM, MixtureParams

_NARROW = 40  # columns; with more, finding only the leading axes is quicker than finding all
_KEPT, _MOVED = (0.4, 0.25), 0.15  # shares of the rows in a perturbation
_TRACE = 1e-6  # of every row stays on each side, so that no component starts out empty
_OUTERMOST = 1.5  # spreads from a group's middle, at which it may be cut
_FEWEST_ROWS, _CENTRES = 4, 24


def splits(views: Views, model: MixtureEM, params: MixtureParams) -> Iterator[Start]:
    """Each component cut in two, the one whose rows look least Gaussian first."""
    k, block = len(params.weights), views.sample.block
    groups = model.assign(params, False, block).groups
    statistics, leaves = split_statistics(views, model, groups, k)
    for component in np.argsort(-statistics, kind="stable")[: np.count_nonzero(statistics)]:
        twins = model.select(params, np.append(np.arange(k), component))
        labels = np.where(groups == component, np.where(leaves, k, component), -1)
        yield partial(step_with_labels, block, twins, labels)


def removals(
    sample: Sample, model: MixtureEM, params: MixtureParams, first: Sequence[int] = ()
) -> Iterator[MixtureParams]:
    """Parameters with one component fewer: without each of `first`, and then the least needed."""
    labels, every = sample.block.labels, np.arange(len(params.weights))
    losses = removal_losses(model.assign(params, False, sample.block), sample, params)
    losses[[*first]] = -np.inf
    for component in np.argsort(losses, kind="stable"):
        if labels is None or component > labels.max():
            yield model.select(params, every[every != component])


def swaps(views: Views, run: Run) -> Iterator[Start]:
    """Each removal with each split, in order of the sum of their ranks."""
    opened: list[Iterator[Start]] = []
    for reduced in _distinct_removals(views.sample, run):
        opened.append(splits(views, run.model, reduced))
        for each in opened:
            yield from islice(each, 1)


def newcomers(
    views: Views, model: MixtureEM, params: MixtureParams, rng: np.random.Generator
) -> Iterator[Start]:
    """Without end, a further component on rows drawn at random.

    They are one side of a group, or those about a row that fits badly, or those about any row.
    """
    sample, points = views.sample, views.scaled
    (n, d), k = points.shape, len(params.weights)
    _, log_densities, _, memberships = model.assign(params, True, sample.block)
    before, lengths = np.asarray(memberships)[:, :k], np.vecdot(points, points)
    transfers = np.eye(1, k + 1, k) - np.eye(k, k + 1)  # from each group to the new one
    idle = before @ (np.eye(k, k + 1) + _TRACE * transfers)
    transfers *= 1 - 2 * _TRACE

    def taking(rows: Mask, groups: slice = slice(None)) -> Start:
        taken = before[:, groups] * rows[:, None]
        return from_memberships(sample, idle + taken.dot(transfers[groups]))

    def about(centres: Integers, fewest: float, most: float) -> Start:
        """The rows about that centre where they are densest, beside what the fit expects."""
        last = min(int(fewest * (most / fewest) ** rng.random()), n) - 1
        squares = lengths - (2 * points[centres]).dot(points.T)  # `@` is slow on one column
        edges = np.partition(squares, last)[:, last]
        radii = np.maximum(edges + lengths[centres], 1e-12)
        best = (d / 2 * np.log(radii) + log_densities[centres]).argmin()
        return taking(squares[best] <= edges[best] + 1e-9)

    shares = before.T + 1e-300
    shares /= shares.sum(1, keepdims=True)
    for misfit in cycle(log_densities.argsort()[:, None]):
        for group in rng.permutation(k)[:3].tolist():
            scores, own = points.dot(rng.normal(size=d)), shares[group]
            scores -= own.dot(scores)
            cut = _OUTERMOST * rng.random() * rng.random() * own.dot(scores * scores) ** 0.5
            yield taking(scores >= cut, slice(group, group + 1))
        yield about(misfit, 1, _FEWEST_ROWS * d)
        yield about(rng.integers(n, size=_CENTRES), _FEWEST_ROWS, max(n / (k + 1), _FEWEST_ROWS))


def perturbations(views: Views, run: Run, rng: np.random.Generator) -> Iterator[Start]:
    """Without end: most rows left out, a few put anywhere, or one component made afresh.

    Where rows are few for the parameters, each shapes its component enough to be held by it, and
    every way to place a few uncertain rows is an optimum of its own.
    """
    sample, k = views.sample, len(run.counts)
    memberships, n = memberships_in(run, sample)[1], len(sample)
    renewals = cycle(newcomers(views, run.model, x, rng) for x in _distinct_removals(sample, run))
    for kept in cycle(_KEPT):
        yield from_memberships(sample, memberships * np.where(rng.random((n, 1)) < kept, 1, 1e-3))
        for renewal in islice(renewals, 1):
            yield next(renewal)
        moved, shuffled = np.flatnonzero(rng.random(n) < _MOVED), memberships.copy()
        shuffled[moved] = np.eye(k)[rng.integers(k, size=len(moved))]
        yield from_memberships(sample, shuffled)
        for renewal in islice(renewals, 1):
            yield next(renewal)


def memberships_in(run: Run, sample: Sample) -> tuple[Integers, Floats]:
    """Each row's group, and its (n, k) memberships, which leave out any noise."""
    groups, _, _, memberships = run.model.assign(run.params, True, sample.block)
    return groups, np.ascontiguousarray(np.asarray(memberships)[:, : len(run.params.weights)])


def split_statistics(
    views: Views, model: MixtureEM, groups: Integers, k: int
) -> tuple[Floats, Mask]:
    """How far from Gaussian each group looks, and which rows lie beyond their group's best cut.

    The statistic is about twice the log-likelihood that a split would gain.
    """
    view = views.raw if model.family.compares_columns else views.scaled_within(groups % (k + 1))
    weights = views.sample.weights
    if view.shape[1] > _NARROW:
        view = _on_own_axes(view, weights, groups, k)
    return best_cuts(np.ascontiguousarray(view), weights, groups, k)


def removal_losses(assignment: Assignment, sample: Sample, params: MixtureParams) -> Floats:
    """(k,) the log-likelihood that would be lost if the others took a component's rows.

    A row loses -log(1 - r), which is about r unless it is a member, and gains as the other
    components' weights grow by 1 / (1 - π).
    """
    certainty, weights, shares = assignment.certainty, sample.weights, params.weights
    beyond_share = weights * (-np.log(np.maximum(1 - certainty, 1e-15)) - certainty)
    size = len(shares) + 1
    of_members = np.bincount(assignment.groups % size, beyond_share, size)[:-1]
    losses: Floats = of_members + weights.sum() * (shares + np.log(np.maximum(1 - shares, 1e-15)))
    return losses


def _distinct_removals(sample: Sample, run: Run) -> Iterator[MixtureParams]:
    """A lone component gets all the rows, whichever of two is left."""
    return islice(removals(sample, run.model, run.params), 1 if len(run.counts) == 2 else None)


def _on_own_axes(view: Floats, weights: Floats, groups: Integers, k: int) -> Floats:
    """Each row along the leading principal axes of its component."""
    scores = np.zeros((len(view), MOST_AXES))
    for component in range(k):
        if len(members := np.flatnonzero(groups == component)) > 1:
            own = weights[members]
            centred = view[members] - own @ view[members] / own.sum()
            axes = principal_axes(centred, own, MOST_AXES)[1]
            scores[members, : axes.shape[1]] = centred @ axes
    return scores
