"""First guesses at which rows belong together."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import TypeAlias

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.data.blocks import select
from miscela.fitting.kmeans import partition, seed_centres
from miscela.fitting.kmeans.search import random_centres
from miscela.fitting.sample import Sample
from miscela.fitting.search.subspaces import subspace_partition
from miscela.fitting.search.views import Views
from miscela.kernels import nearest as kernel
from miscela.kernels.mixing import Block
from miscela.objectives.mixture import MixtureEM, MixtureParams

Start: TypeAlias = Callable[[MixtureEM], MixtureParams]
"""Makes starting parameters for a model, or raises `CollapseError`."""

_MOST_MEMBERSHIPS = 2**20


def at(params: MixtureParams) -> Start:
    return lambda _: params


def from_memberships(sample: Sample, memberships: Floats) -> Start:
    return lambda model: model.start(sample.block, memberships)


def from_groups(sample: Sample, groups: Integers, k: int) -> Start:
    if (labels := sample.block.labels) is not None:
        groups = _honour_labels(groups, labels, sample.weights, k)
    if len(groups) * k > _MOST_MEMBERSHIPS:
        return partial(_start_without_matrix, sample.block, groups, k)
    return lambda model: model.start(sample.block, _memberships_of(groups, k))


def fresh(views: Views, k: int, rng: np.random.Generator) -> Iterator[Start]:
    """Starts of several kinds, the most dependable first, and endless unless only one makes sense.

    The same groups give the same start, so that its run need not be made again.
    """
    sample, labels = views.sample, views.sample.block.labels
    if k == 1 or len(sample) <= k or (labels is not None and labels.min() >= 0):
        yield from_groups(sample, np.arange(len(sample)) % k, k)
        return
    if labels is not None and labels.max() == k - 1:
        memberships = np.where(labels[:, None] < 0, 1 / k, _memberships_of(labels % k, k))
        yield from_memberships(sample, memberships)
    made: dict[bytes, Start] = {}
    for turn, groups in enumerate(partitions(views, k, rng), 1):
        if (key := unnumbered(groups, k)) not in made:
            made[key] = from_groups(sample, groups, k)
        yield made[key]
        if turn > 3:
            yield _scattered(views, k, rng)


def partitions(views: Views, k: int, rng: np.random.Generator) -> Iterator[Integers]:
    """Without end, k-means in one view after another, and the groups about random rows."""
    weights, first = views.sample.weights, pilot(views, k, rng)
    within = views.reduced(views.scaled_within(first), k)
    yield partition(within, weights, k, rng, search=k > 3)
    yield partition(whitened := views.whitened(1), weights, k, rng, search=False)
    yield first
    others = whitened, within, views.whitened(0.5), views.scaled
    for turn in count():
        if turn % 3:
            yield partition(others[turn % 4], weights, k, rng, search=False)
        else:
            yield nearest(others[turn % 4], random_centres(others[turn % 4], weights, k, rng))


def pilot(views: Views, k: int, rng: np.random.Generator) -> Integers:
    """The groups of one run of k-means."""
    sample = views.sample
    return partition(views.leading(k), sample.weights, min(k, len(sample)), rng, search=False)


def model_specific(
    views: Views, model: MixtureEM, k: int, rng: np.random.Generator
) -> Iterator[Start]:
    """The starts that suit this family alone: in the columns' own units, or along subspaces."""
    sample, family = views.sample, model.family
    if family.compares_columns and 1 < k < len(sample):
        view = views.reduced(views.raw, k)
        yield from_groups(sample, partition(view, sample.weights, k, rng, search=True), k)
    if family.n_factors and 1 < k < len(sample):
        groups = subspace_partition(views.scaled, sample.weights, k, family.n_factors)
        yield from_groups(sample, groups, k)


def plain(views: Views, kind: str, k: int, rng: np.random.Generator) -> Start:
    """One of scikit-learn's `init_params`, on the raw columns."""
    rows, weights = views.raw, views.sample.weights
    groups: Integers
    if len(rows) <= k:
        groups = np.arange(len(rows))
    elif kind == "random":
        groups = rng.permutation(len(rows)) % k
    elif kind == "kmeans":
        groups = partition(rows, weights, k, rng, search=False)
    else:
        draw = seed_centres if kind == "k-means++" else random_centres
        groups = nearest(rows, draw(rows, weights, k, rng))
    return from_groups(views.sample, groups, k)


def nearest(rows: Floats, centres: Floats) -> Integers:
    block = Block(np.ascontiguousarray(rows))
    groups: Integers = kernel.nearest(np.ascontiguousarray(centres), block).astype(np.int64)
    return groups


def unnumbered(groups: Integers, k: int) -> bytes:
    """The same for any numbering of the same groups, among which may be -1."""
    lasts = np.empty(k + 1, np.intp)
    lasts[groups] = np.arange(len(groups))
    return lasts[groups].tobytes()


def step_with_labels(
    block: Block, params: MixtureParams, labels: Integers, model: MixtureEM
) -> MixtureParams:
    """The parameters after one EM step, in which rows with a label keep to it."""
    if block.labels is not None:
        labels = np.where(block.labels >= 0, block.labels, labels)
    return model.maximize(params, model.expect(params, block._replace(labels=labels))[1])


def _scattered(views: Views, k: int, rng: np.random.Generator) -> Start:
    """Each component is fitted to a few rows taken at random, with a trace of all the others.

    Rows that lie close together need not belong together, as where lines cross. Among few enough
    rows, though, there is a fair chance that most are of one group.
    """
    n, most = len(views.sample), 2 * views.model.count_parameters(k) / k
    chosen = rng.permutation(n)[: k * round(1 + most ** rng.random())]
    memberships = np.full((n, k), 0.1 / n)
    memberships[chosen, np.arange(len(chosen)) % k] = 1
    return from_memberships(views.sample, memberships)


def _memberships_of(groups: Integers, k: int) -> Floats:
    """(n, k) indicators. A group without rows shares those of the largest, rather than be empty."""
    memberships: Floats = np.eye(k).take(groups, axis=0)
    sizes = np.bincount(groups, minlength=k)
    if sizes.min() == 0:
        largest = sizes.argmax()
        sharing = np.append(np.flatnonzero(sizes == 0), largest)
        memberships[:, sharing] = memberships[:, [largest]] / len(sharing)
    return memberships


def _start_without_matrix(
    block: Block, groups: Integers, k: int, model: MixtureEM
) -> MixtureParams:
    """Place the components on a few rows of each group, then let all the rows shape them."""
    spaced = np.arange(0, len(groups), -(-len(groups) * k // _MOST_MEMBERSHIPS))
    few = np.union1d(spaced, np.unique(groups, return_index=True)[1])
    placed = model.start(select(block, few), _memberships_of(groups[few], k))
    shaped = step_with_labels(block, placed, groups.astype(np.int64), model)
    return model.weighted(shaped.weights, shaped.components)


def _honour_labels(groups: Integers, labels: Integers, weights: Floats, k: int) -> Integers:
    """Number the groups to agree best with the known labels, then impose those."""
    from scipy.optimize import linear_sum_assignment

    known = labels >= 0
    agreement = np.zeros((k, k))
    np.add.at(agreement, (groups[known], labels[known]), weights[known])
    return np.where(known, labels, linear_sum_assignment(agreement, maximize=True)[1][groups])
