"""What the chooser is told of each proposal, and of the table."""

from collections.abc import Iterator

import numpy as np

from miscela.arrays import Array, Floats, Mask
from miscela.clustering.measures import APARTNESS, MEASURES, PROBED
from miscela.clustering.partitions import count_groups, members, numbered_on
from miscela.clustering.peaks import dimension
from miscela.clustering.proposals import METHODS
from miscela.clustering.space import standard_scores
from miscela.clustering.survey import Pool, Survey
from miscela.clustering.views import VIEWS, are_two_valued

Named = Iterator[tuple[str, Array]]

_MOST_COLUMNS = 100
_PAIRS = 4000


def of_table(survey: Survey) -> dict[str, float]:
    space, (n, d) = survey.spaces[0], survey.rows.shape
    numbers, points = survey.rows[:, space.numeric], survey.proposers[0].points
    return {
        "rows": np.log(n),
        "columns": np.log(len(set(space.sources))),
        "dimension": np.log(dimension(survey.proposers[0].shape.near)),
        "in a plane": points.shape[1] <= 3,
        "on a line": points.shape[1] == 1,
        "first axis": points[:, 0].var() / points.var(0).sum() * space.explained,
        "two-valued": are_two_valued(space.code(survey.rows)).mean(),
        "skewed": len(space.logged) / d,
        "whole": (numbers % 1 == 0).all(0).sum() / d,
        "zeros": (numbers == 0).sum() / (n * d),
        "units": np.log1p(np.log(numbers.std(0)).std() if numbers.size else 0),
        "repeats": 1 - len(survey.sample.distinct) / n,
        "gaps": np.isnan(survey.sample.distinct).mean(),
    }


def of_proposals(survey: Survey, pool: Pool) -> dict[str, Array]:
    """(m,) for each of the pool's proposals. A flag says where it came from."""
    partitions, spaces, methods = pool.origins.T
    shared = *_sizes(pool), *_columns(survey, pool), *_divisions(pool)
    found = {name: values[partitions] for name, values in shared}
    for name, values in _measures(survey, pool):
        found[name] = values.mean(1)[partitions]
        found[f"{name} in its space"] = values[partitions, spaces]
        if name in ("silhouette", "cut", "mean gap", "ICL"):
            found[f"{name} at its highest"] = values.max(1)[partitions]
            found[f"{name} at its lowest"] = values.min(1)[partitions]
    found |= {f"by {name}": methods == at for at, name in enumerate(METHODS)}
    found |= {f"in {name}": np.array(survey.views)[spaces] == name for name in VIEWS}
    return found | dict(_support(pool))


def _measures(survey: Survey, pool: Pool) -> Named:
    """(u, spaces) each. The likelihoods also give ICL, less that of the best partition."""
    found = dict(zip(MEASURES, np.moveaxis(pool.measured.whole, 2, 0), strict=True))
    n, k = len(survey.rows), pool.counts[:, None]
    d = np.minimum([each.points.shape[1] for each in survey.proposers], survey.gauges.dimensions)
    criteria = []
    for name, size in ("tied likelihood", 1 + d), ("own likelihood", (d + 1) * (d + 2) / 2):
        criteria.append(n * found[name] - (k - 1) * size * np.log(n) / 2)
        found[name] = np.arcsinh(2 * found[name])
    for name, values in ("tied ICL", criteria[0]), ("ICL", np.maximum(*criteria)):
        found[name] = np.arcsinh((values - values.max(0)) / np.sqrt(n) * 2)
    yield from found.items()


def _sizes(pool: Pool) -> Named:
    (groups, starts), k = numbered_on(pool.partitions), pool.counts
    shares = np.bincount(groups.ravel()) / groups.shape[1]
    yield "groups", np.log(k)
    yield "two groups", k == 2
    yield "effective groups", -np.log(np.add.reduceat(shares**2, starts))
    yield "evenness", -np.add.reduceat(shares * np.log(shares), starts) / np.log(k)
    yield "smallest group", np.log(np.minimum.reduceat(shares, starts) * k)
    yield "largest group", np.maximum.reduceat(shares, starts)


def _columns(survey: Survey, pool: Pool) -> Named:
    """How much of each coded column's variance lies between the groups, beyond chance."""
    coded = survey.spaces[0].code(survey.rows)
    shares = between_shares(coded[:, :: coded.shape[1] // _MOST_COLUMNS + 1], pool)
    yield "mean column", shares.mean(1)
    yield "best column", shares.max(1)
    yield "median column", np.median(shares, 1)


def between_shares(coded: Floats, pool: Pool) -> Floats:
    """(u, columns)."""
    (groups, starts), k = numbered_on(pool.partitions), pool.counts[:, None]
    flags = members(groups, count_groups(groups))
    between = np.add.reduceat((flags @ standard_scores(coded)) ** 2 / flags.sum(1)[:, None], starts)
    return (between - k + 1) / (len(coded) - k + 1)


def _divisions(pool: Pool) -> Named:
    """How plainly any proposal parts the pairs of rows that this one joins, and that it parts."""
    n = min(pool.partitions.shape[1], PROBED)
    steps, first = np.divmod(np.arange(min(_PAIRS, n * (n // 2))), n)
    second = (first + steps + 1) % n
    parts = pool.partitions[:, first] != pool.partitions[:, second]
    joins = (~parts).astype(np.float32)
    n_joined = joins.sum(1)
    for name, own in zip(APARTNESS, pool.measured.apartness.swapaxes(0, 1), strict=True):
        plainness = np.where(parts, np.maximum(own[:, first], own[:, second]), own.min()).max(0)
        for kind, values in (name, plainness), (f"clear {name}", np.tanh(plainness.clip(0) ** 2)):
            joined = joins @ values
            yield f"{kind} joined", joined / np.maximum(n_joined, 1)
            yield f"{kind} parted", (values.sum() - joined) / np.maximum(len(first) - n_joined, 1)


def _support(pool: Pool) -> Named:
    """How far other methods and other spaces find the same partition."""
    partitions, spaces, methods = pool.origins.T
    rand, counts = pool.agreements[:, partitions], pool.counts[partitions]
    runs, run = np.unique(pool.origins[:, 1:], axis=0, return_inverse=True)
    closest = np.column_stack([rand[:, run == at].max(1) for at in range(len(runs))])[partitions]
    in_space, by_method = spaces[:, None] == runs[:, 0], methods[:, None] == runs[:, 1]

    def mean(values: Floats, mask: Mask) -> Floats:
        return np.asarray(((values * mask).sum(1) + 0.5) / (mask.sum(1) + 1))

    yield "consensus", rand.mean(1)[partitions]
    yield "consensus at its count", mean(rand[partitions], counts[:, None] == counts)
    yield "other methods", mean(closest, in_space & ~by_method)
    yield "other spaces", mean(closest, ~in_space & by_method)
    yield "other methods and spaces", mean(closest, ~in_space & ~by_method)
    yield "near copies", mean(closest.clip(0) ** 8, ~(in_space & by_method))
