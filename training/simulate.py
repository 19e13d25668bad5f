"""Made-up tables with known groups, and with only one, for the chooser to learn from."""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist, pdist


class Table(NamedTuple):
    rows: np.ndarray
    #: Each row's group, or -1 for a row that has none.
    truth: np.ndarray
    categorical: tuple = ()
    weights: np.ndarray | None = None
    periods: tuple = ()


def between(rng, low, high):
    """Uniform in the logarithm."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def whole(rng, low, high):
    return int(between(rng, low, max(low, high) + 1))


def labels(rng, n, k, fewest=4):
    """Of even or uneven sizes."""
    shares = rng.dirichlet(np.full(k, rng.choice([1.5, 5, 50])))
    fewest = min(fewest, n // k)
    return np.repeat(np.arange(k), fewest + rng.multinomial(n - fewest * k, shares))


def mixing(rng, d, strength):
    """A linear map whose axes' lengths differ by about exp(strength)."""
    turns = np.linalg.qr(rng.normal(size=(2, d, d)))[0]
    return turns[0] * np.exp(strength * rng.normal(size=d)) @ turns[1]


def scatter(rng, n, d):
    """Round noise of unit variance, usually Gaussian."""
    kind = rng.choice(["normal", "heavy", "skewed", "flat"], p=[0.65, 0.12, 0.15, 0.08])
    if kind == "heavy":
        dof = rng.uniform(3, 8)
        return rng.normal(size=(n, d)) / np.sqrt(rng.chisquare(dof, (n, 1)) / (dof - 1))
    if kind == "skewed":
        shape = rng.uniform(1.5, 6)
        return (rng.gamma(shape, size=(n, d)) - shape) / np.sqrt(shape)
    return rng.uniform(-1.73, 1.73, (n, d)) if kind == "flat" else rng.normal(size=(n, d))


def centres(rng, k, d):
    """Of which the nearest two lie 1 apart."""
    found = rng.normal(size=(1, d))
    for _ in range(k - 1):
        tried = rng.normal(size=(3 + k // 4, d)) if d > 3 else rng.uniform(-2, 2, (3 + k // 4, d))
        found = np.vstack([found, tried[cdist(tried, found).min(1).argmax()]])
    return found / pdist(found).min()


def answers(values, rng, n_levels):
    cuts = np.sort(
        rng.normal(0, 0.25, n_levels - 1) + np.linspace(-1.5, 1.5, n_levels + 1)[1:-1] * 1.4
    )
    return 1.0 + np.digitize((values - values.mean(0)) / values.std(0), cuts)


def draw_categories(rng, chances):
    return (rng.random((len(chances), 1)) > chances.cumsum(1)[:, :-1]).sum(1)


def draw_counts(rng, logs, depth):
    """From each row's logarithms of shares, with uneven totals and some overdispersion."""
    shares = np.exp(logs + rng.choice([0, 0.3, 0.8]) * rng.normal(size=logs.shape))
    totals = depth * np.exp(rng.uniform(0, 1.1) * rng.normal(size=(len(logs), 1)))
    return 1.0 * rng.poisson(shares / shares.sum(1, keepdims=True) * totals)


# Tables with groups.


def ellipses(rng, n):
    d, k = whole(rng, 1, 24), min(whole(rng, 2, 10), n // 4)
    truth, informative = labels(rng, n, k), whole(rng, min(d, 1 + (k > 3)), d)
    spreads = np.exp(rng.choice([0, 0.25, 0.7]) * rng.normal(size=k))
    middles = np.zeros((k, d))
    apart = between(rng, 3.2, 9 if n > 40 else 25) * np.sort(spreads)[-2:].mean()
    middles[:, :informative] = centres(rng, k, informative) * apart
    rows, own = scatter(rng, n, d) * spreads[truth, None], rng.choice([0, 0, 0.3, 0.6])
    for group in range(k):
        rows[truth == group] @= mixing(rng, d, own) * np.exp(-own / 2)
    rows += middles[truth]
    if rng.random() < 0.6:
        rows @= mixing(rng, d, rng.choice([0.2, 0.6, 1.2]))
    if d > 1 and rng.random() < 0.25:
        # Size varies most, and the groups differ in shape.
        rows += rng.normal(size=(n, 1)) * rng.uniform(0.5, 1.5, d) * between(rng, 1, 5) * rows.std()
    return dressed(rng, Table(rows, truth))


def kin(rng, n):
    """Groups in families. Either level may be the wanted one, though more often the finer."""
    n, d, k = max(n, 80), whole(rng, 2, 10), whole(rng, 2, 5)
    families = np.arange(k).repeat(np.append(2, rng.integers(1, 4, k - 1)))
    apart, truth = between(rng, 4, 9), labels(rng, n, len(families))
    middles = centres(rng, k, d)[families] * between(rng, 3, 7)
    for family in np.flatnonzero(np.bincount(families) > 1):
        middles[families == family] += centres(rng, (families == family).sum(), d)
    rows = scatter(rng, n, d) + apart * middles[truth]
    return dressed(rng, Table(rows, families[truth] if rng.random() < 0.3 else truth), warps=False)


def slants(rng, n):
    """Correlated ellipses that differ in the directions of least variance."""
    n, k = max(n, whole(rng, 150, 1000)), whole(rng, 2, 5)
    d, truth = whole(rng, 2, min(20, n // 20)), labels(rng, n, k, 15)
    rows, few = rng.normal(size=(n, d)), rng.integers(1, min(k, d))
    rows[:, :few] += centres(rng, k, few)[truth] * between(rng, 4, 9)
    return Table(rows * np.geomspace(1, between(rng, 4, 40), d) @ mixing(rng, d, 0), truth)


def spreads(rng, n):
    """Tight groups beside or within wide ones."""
    n, d, k = max(n, whole(rng, 60, 600)), whole(rng, 2, 16), whole(rng, 2, 4)
    truth, widths = labels(rng, n, k), between(rng, 2.5, 6) ** -rng.permutation(k).clip(0, 2)
    middles = centres(rng, k, d) * rng.uniform(0 if d > 3 else 0.8, 2.5)
    rows = middles[truth] + widths[truth, None] * rng.normal(size=(n, d))
    return Table(rows @ mixing(rng, d, rng.choice([0, 0.6])), truth)


def many(rng, n):
    """Many plain groups."""
    n = max(n, whole(rng, 200, 1500))
    d, k = rng.choice([2, 2, 3, 5, 10, 20]), whole(rng, 12, n // 10)
    truth, widths = labels(rng, n, k, 7), rng.uniform(rng.uniform(0.4, 1), 1, (k, 1))
    rows = centres(rng, k, d)[truth] * between(rng, 5, 30) + widths[truth] * rng.normal(size=(n, d))
    if rng.random() < 0.3:
        rows *= np.exp(2 * rng.normal(size=d))
    return with_strays(rng, Table(rows, truth), rng.choice([0, 0, 0.05, 0.15]))


def topics(rng, n):
    """Embeddings of unit length, in topics that share themes, each with variations of its own."""
    n = max(n, whole(rng, 150, 1500))
    d, k = whole(rng, 48, 256), whole(rng, 3, n // 12)
    truth, themes = labels(rng, n, k, 8), rng.uniform(0.2, 0.8) * rng.normal(size=(k // 6 + 1, d))
    middles = themes[rng.integers(len(themes), size=k)] + rng.normal(size=(k, d))
    rows = middles[truth] + between(rng, 0.6, 0.5 * d**0.27) * rng.normal(
        size=(n, d)
    ) * rng.uniform(0.7, 1.3, (n, 1))
    variations = rng.uniform(0, 0.55) * rng.normal(size=(k, 4, d))
    rows += np.einsum("ni,nid->nd", rng.normal(size=(n, 4)), variations[truth])
    is_stray = rng.random(n) < rng.choice([0, 0.1])
    rows[is_stray], truth[is_stray] = rows.std() * rng.normal(size=(is_stray.sum(), d)), -1
    rows = rows @ mixing(rng, d, rng.uniform(0, 0.5)) + rng.uniform(0, 1) * rng.normal(size=d)
    return Table(rows / np.linalg.norm(rows, axis=1, keepdims=True), truth)


def intensities(rng, n):
    """Wide, with groups in some of the columns, and factors that all groups share."""
    n, d, k = np.clip(n, 24, 300), whole(rng, 50, 400), whole(rng, 2, 6)
    truth, share = labels(rng, n, k), between(rng, 0.05, 0.5)
    effects = rng.normal(size=(k, d)) * (rng.random((k, d)) < share)
    effects *= between(rng, 4.5, 12) / np.sqrt(share * d) * (d / n) ** 0.25
    factors = rng.normal(size=(n, 4)) @ rng.normal(0, rng.uniform(0, 0.25), (4, d))
    logs = (effects[truth] + factors + rng.normal(size=(n, d))) * rng.lognormal(-0.7, 0.3, d)
    logs += rng.normal(7, 1.5, d) + rng.choice([0, 0.3]) * rng.normal(size=(n, 1))
    return Table(np.exp(logs) if rng.random() < 0.5 else logs, truth)


def counts(rng, n):
    n, d, k = max(n, 40), whole(rng, 6, 400), whole(rng, 2, 8)
    truth, effects = labels(rng, n, k), rng.normal(0, rng.uniform(0.8, 2), (k, d))
    effects *= rng.random((k, d)) < max(rng.uniform(0.1, 0.5), 5 / d)
    logs = (rng.uniform(0.5, 1.5) * rng.normal(size=d) + effects)[truth]
    return Table(draw_counts(rng, logs, between(rng, 25, 3000)), truth)


def classes(rng, n):
    """Latent classes, with some measurements beside the answers."""
    n, k, d = max(n, 60), whole(rng, 2, 6), whole(rng, 4, 30)
    truth, sharpness, most = labels(rng, n, k), between(rng, 0.25, 1), rng.choice([2, 3, 6])
    columns = []
    for _ in range(d):
        chances = rng.dirichlet(np.full(rng.integers(2, most + 1), sharpness), k)
        columns.append(draw_categories(rng, chances[truth if rng.random() < 0.8 else 0 * truth]))
    measured = rng.choice([0, 0, 2, 5])
    numbers = rng.normal(rng.normal(0, 2, (k, measured))[truth])
    return with_gaps(rng, Table(np.column_stack([*columns, numbers]), truth, tuple(range(d))))


def figure(rng, n, d):
    """One group of some shape, about 1 in radius."""
    kind, along = rng.choice(["blob", "disc", "arc", "ring", "bar", "box"]), rng.random(n)
    if kind == "blob":
        return rng.normal(0, 0.35, (n, d)) @ mixing(rng, d, 0.25)
    if kind == "box":
        return rng.uniform(-0.8, 0.8, (n, d)) * rng.uniform(0.4, 1, d)
    radii = np.sqrt(rng.random(n)) if kind == "disc" else 1
    angles = 2 * np.pi * along * (rng.uniform(0.3, 0.65) if kind == "arc" else 1)
    points = np.zeros((n, d))
    points[:, 0], points[:, 1] = radii * np.cos(angles), radii * np.sin(angles)
    if kind == "bar":
        points[:, 0], points[:, 1] = 2 * along - 1, 0
    return (points + rng.normal(0, rng.uniform(0.02, 0.1), (n, d))) @ mixing(rng, d, 0)


def figures(rng, n):
    """Shapes that are put as close as they can lie with a gap between."""
    n, d = max(n, whole(rng, 200, 900)), rng.choice([2, 2, 2, 3])
    truth, gap = labels(rng, n, whole(rng, 2, 7), 30), rng.uniform(0.08, 0.45)
    rows = np.empty((0, d))
    for size in np.bincount(truth):
        points, way = figure(rng, size, d) * between(rng, 0.4, 2.5), rng.normal(size=d)
        while len(rows) and cdist(points, rows).min() < gap:
            points += 0.1 * way / np.linalg.norm(way)
        rows = np.vstack([rows, points])
    return with_flags(rng, with_strays(rng, Table(rows, truth), rng.choice([0, 0, 0, 0.04])))


def nestled(rng, n):
    """Solid shapes, some of them bent, that touch or nearly do."""
    n, k = max(n, whole(rng, 180, 800)), whole(rng, 2, 5)
    truth, rows = labels(rng, n, k, n // (2 * k)), np.empty((0, 2))
    for size in np.bincount(truth):
        points = rng.random(size) ** rng.uniform(0.5, 0.75) * np.exp(2j * np.pi * rng.random(size))
        stretch, bend = between(rng, 1, 2.5), rng.choice([0, 1]) * rng.uniform(0.5, 1.5)
        points = np.c_[points.real * stretch, points.imag / stretch + bend * points.real**2]
        points = points @ mixing(rng, 2, 0) * np.sqrt(size / 100) * rng.uniform(0.8, 1.25)
        way, gap = mixing(rng, 2, 0)[0], rng.uniform(0.12, 0.3)
        while len(rows) and cdist(points, rows).min() < gap:
            points += 0.05 * way
        rows = np.vstack([rows, points])
    return with_flags(rng, Table(rows, truth))


def windings(rng, n):
    """Moons, rings and spirals that wrap around each other."""
    n, kind = max(n, whole(rng, 200, 900)), rng.choice(["moons", "rings", "spirals"])
    k = 2 if kind == "moons" else rng.integers(2, 4)
    truth = labels(rng, n, k, n // (2 * k))
    along = rng.random(n) if rng.random() < 0.5 else np.arange(n) * 0.618034 % 1
    if kind == "moons":
        points = np.exp(1j * np.pi * along) * (1 - 2 * truth) + truth * (1 + 0.5j)
    elif kind == "rings":
        points = np.exp(2j * np.pi * along) * (truth + rng.choice([0, 0.5, 1])) * 0.6
    else:
        angles = np.pi * (0.5 + rng.uniform(1, 2.5) * along**0.7)
        points = angles * np.exp(1j * (angles + 2 * np.pi * truth / k)) * k / 12
    rows = rng.normal(np.c_[points.real, points.imag], rng.uniform(0.01, 0.085))
    return with_flags(rng, Table(rows, truth))


# Tables with one group.


def margin(rng, scores, kind):
    """A column of some distribution, from normal scores."""
    ranks = stats.norm.cdf(scores).clip(1e-9, 1 - 1e-9)
    return {
        "normal": lambda: scores,
        "lognormal": lambda: np.exp(rng.uniform(0.3, 1.5) * scores),
        "gamma": lambda: stats.gamma.ppf(ranks, between(rng, 0.6, 5)),
        "uniform": lambda: ranks,
        "beta": lambda: stats.beta.ppf(ranks, *rng.uniform(1, 6, 2)),
        "heavy": lambda: stats.t.ppf(ranks, rng.uniform(2, 6)),
        "rounded": lambda: np.round(scores * between(rng, 0.8, 6)),
        "rating": lambda: answers(scores, rng, rng.integers(4, 8)),
        "poisson": lambda: stats.poisson.ppf(ranks, between(rng, 0.5, 20)),
        "overdispersed": lambda: stats.nbinom.ppf(
            ranks, between(rng, 0.7, 5), rng.uniform(0.05, 0.5)
        ),
        "floor": lambda: scores.clip(rng.uniform(-1.5, -0.3)),
    }[kind]()


MARGINS = "normal lognormal gamma uniform beta heavy rounded rating poisson overdispersed floor"


def correlated(rng, n, d):
    """Normal scores that are independent, share some factors, or are mixed at random."""
    scores, kind = rng.normal(size=(n, d)), rng.choice(3)
    if kind == 1:
        loadings = rng.normal(rng.choice([0, 2]), 1, (whole(rng, 1, 4), d)) * between(rng, 0.2, 1.2)
        scores += rng.normal(size=(n, len(loadings))) @ loadings
    elif kind == 2:
        scores @= mixing(rng, d, rng.uniform(0.2, 1))
    return (scores - scores.mean(0)) / scores.std(0)


def copula(rng, n):
    scores = correlated(rng, n, whole(rng, 1, 20) if rng.random() < 0.88 else whole(rng, 30, 500))
    kinds = rng.choice(
        MARGINS.split() + ["normal"] * 2, len(scores.T) if rng.random() < 0.35 else 1
    )
    pairs = zip(scores.T, np.resize(kinds, len(scores.T)), strict=True)
    rows = np.column_stack([margin(rng, *pair) for pair in pairs])
    return dressed(rng, Table(rows, np.zeros(n, int)), warps=False)


def funnel(rng, n):
    """The spread grows with the level, or differs from row to row."""
    d, kind = rng.choice([2, whole(rng, 2, 12)]), rng.choice(4, p=[0.2, 0.35, 0.25, 0.2])
    scores, level = (
        correlated(rng, n, d),
        margin(rng, rng.normal(size=n), rng.choice(["lognormal", "gamma", "uniform"])),
    )
    if kind == 0:
        rows = scores / np.sqrt(rng.chisquare(rng.uniform(2, 8), (n, 1)))
    elif kind == 1:
        rows = np.c_[
            level, level[:, None] * (rng.choice([0, 1]) + rng.uniform(0.1, 0.5) * scores[:, 1:])
        ]
    elif kind == 2:
        rows = np.c_[
            scores[:, 0], np.exp(rng.uniform(0.3, 1) * scores[:, :1]) * rng.normal(size=(n, d - 1))
        ]
    else:
        rows = level[:, None] * np.exp(rng.uniform(0.1, 0.6) * scores)
    return dressed(rng, Table(rows, np.zeros(n, int)), warps=False)


def wedge(rng, n):
    """A few columns whose spread is in proportion to an evenly spread level."""
    n, d = max(n, whole(rng, 100, 800)), rng.choice([2, 2, 3, 4])
    level = rng.beta(*rng.uniform(1, rng.choice([1, 2.5]), 2), (n, 1)) + rng.choice([0, 0.05, 0.15])
    others = rng.choice([0, between(rng, 1, 6)]) + rng.normal(size=(n, d - 1))
    return dressed(rng, Table(level * np.c_[np.ones(n), others], np.zeros(n, int)), warps=False)


def solid(rng, n):
    """Shares, an evenly filled ball, or noise that is mixed or bent."""
    d, kind = whole(rng, 2, 10), rng.choice(["shares", "shares", "ball", "mixed", "bent"])
    rows = scatter(rng, n, d) @ mixing(rng, d, rng.uniform(0, 0.7))
    if kind == "shares":
        rows = rng.dirichlet(between(rng, 1, 10) * rng.uniform(1, rng.choice([1, 4]), d + 1), n)
    elif kind == "ball":
        rows = rng.normal(size=(n, d))
        rows *= rng.random((n, 1)) ** (1 / d) / np.linalg.norm(rows, axis=1, keepdims=True)
    elif kind == "bent":
        rows = rng.normal(size=(n, d))
        rows[:, 1] += rng.uniform(0.2, 1) * rows[:, 0] ** 2
    return with_gaps(rng, Table(rows, np.zeros(n, int)))


def alike(rng, n):
    """Counts with the same shares, unrelated categories, or embeddings of one topic."""
    kind, truth = rng.choice(["counts", "counts", "categories", "embedding"]), np.zeros(n, int)
    if kind == "counts":
        logs = np.tile(rng.uniform(0.3, 1.5) * rng.normal(size=whole(rng, 3, 300)), (n, 1))
        return Table(draw_counts(rng, logs, between(rng, 25, 3000)), truth)
    if kind == "embedding":
        d = whole(rng, 48, 256)
        rows = rng.normal(size=(n, d)) @ mixing(rng, d, rng.uniform(0, 0.7)) + rng.normal(size=d)
        return Table(rows / np.linalg.norm(rows, axis=1, keepdims=True), truth)
    chances = (rng.dirichlet(np.full(whole(rng, 2, 5), 4)) for _ in range(whole(rng, 1, 15)))
    columns = [draw_categories(rng, np.tile(each, (n, 1))) for each in chances]
    numbers = correlated(rng, n, rng.choice([1, 2, 3, 6]))[:, : rng.choice([0, 6, 6])]
    return with_gaps(
        rng, Table(np.column_stack([*columns, numbers]) * 1.0, truth, tuple(range(len(columns))))
    )


# What real tables do to their numbers.


def with_gaps(rng, table):
    if rng.random() > 0.15 or table.rows.shape[1] < 2:
        return table
    is_gap = rng.random(table.rows.shape) < rng.uniform(0.03, 0.25)
    is_gap[is_gap.all(1)] = False
    return table._replace(rows=np.where(is_gap, np.nan, table.rows))


def with_flags(rng, table):
    """Now and then, with categories that have nothing to do with the groups."""
    if rng.random() > 0.2:
        return table
    n, d = table.rows.shape
    codes = np.column_stack(
        [rng.integers(each, size=n) for each in [2, 3, 4][: rng.integers(1, 4)]]
    )
    categorical = tuple(range(d + rng.integers(2), d + codes.shape[1]))
    return Table(np.c_[table.rows, codes], table.truth, categorical)


def with_strays(rng, table, share):
    rows, count = table.rows, int(share * len(table.rows))
    strays = rng.uniform(rows.min(0), rows.max(0), (count, rows.shape[1]))
    return Table(np.vstack([rows, strays]), np.append(table.truth, np.full(count, -1)))


def dressed(rng, table, warps=True):
    """With some of: skew, rounding, strays, typos, units, useless columns, weights and gaps."""
    table = with_strays(rng, table, rng.uniform(0.02, 0.15) * (warps and rng.random() < 0.12))
    rows, (n, d) = table.rows.copy(), table.rows.shape
    spreads = np.maximum(rows.std(0), 1e-9)
    if warps and rng.random() < 0.25:
        rows = np.where(
            rng.random(d) < 0.7,
            np.exp((rows - rows.mean(0)) / spreads * rng.uniform(0.3, 1.2)),
            rows,
        )
    elif warps and rng.random() < 0.2:
        rows = np.round(rows / spreads * between(rng, 1.2, 10))
    if rng.random() < 0.08:
        rows[rng.integers(n, size=2), rng.integers(d, size=2)] += between(rng, 6, 50) * rows.std()
    if rng.random() < 0.5:
        rows = (rows - rows.min(0) * rng.choice([0, 1.5])) * np.exp(2 * rng.normal(size=d))
    extra, categorical, periods = rng.choice(4, p=[0.72, 0.12, 0.11, 0.05]), (), ()
    if extra == 1:
        rows = np.c_[rows, rng.normal(size=(n, whole(rng, 1, d + 3))) * rows.std()]
    elif extra == 2:
        rows, categorical = np.c_[rows, rng.integers(whole(rng, 2, 5), size=(n, 2))], (d, d + 1)
    elif extra == 3:
        middles = rng.uniform(0, 24, table.truth.max() + 1)[table.truth]
        hours = rng.normal(middles, rng.choice([1, 2.5, 24])).round(rng.choice([0, 3])) % 24
        rows, periods = np.c_[rows, hours], ((d, 24),)
    weights = rng.lognormal(0, rng.uniform(0.2, 1), n) if rng.random() < 0.08 else None
    if weights is not None and rng.random() < 0.5:
        weights = np.ceil(weights)
    return with_gaps(rng, Table(rows, table.truth, categorical, weights, periods))


# How many tables of each kind the chooser learns from.
GROUPED = {
    ellipses: 370,
    kin: 70,
    slants: 60,
    spreads: 80,
    many: 45,
    topics: 55,
    intensities: 50,
    counts: 60,
    classes: 70,
    figures: 130,
    nestled: 60,
    windings: 70,
}
SINGLE = {copula: 560, funnel: 320, wedge: 100, solid: 190, alike: 250}
KINDS = {make.__name__: make for make in GROUPED | SINGLE}


def simulate(rng, kind):
    low, high = [(8, 40), (40, 600), (600, 2000)][rng.choice(3, p=[0.1, 0.8, 0.1])]
    return KINDS[kind](rng, whole(rng, low, high))
