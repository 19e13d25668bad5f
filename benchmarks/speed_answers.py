"""Default mixtures: small fits in a loop, and whole tables with no options."""

from functools import partial

import numpy as np
import page
from speed_cases import apart, fastest, timed

_SMALL = [(200, 1, 2, 8), (200, 1, 2, 4), (200, 1, 2, 2), (500, 1, 2, 4), (200, 2, 2, 4)]
"""Rows, columns, groups, and the distance from one group to the next in standard deviations."""
_N_SMALL = 40
_WIDE = [(1_000, 30, 0.0), (1_000, 30, 0.1), (5_000, 50, 0.0), (2_000, 200, 0.0)]
_SHAPES = "round", "one shape", "own shapes"
_GROUPS, _SEPARATION = 4, 8


def small(options):
    rows = []
    for n, d, k, distance in _SMALL:
        (ours, our_scores), (theirs, their_scores) = (
            apart(_small_fits, n, d, k, distance, is_ours, threads=options.threads)
            for is_ours in (True, False)
        )
        share, least = ours / theirs, (our_scores - their_scores).min()
        rows.append(
            [
                f"{n} × {d}, k = {k}, {distance} apart",
                page.duration(ours),
                page.duration(theirs),
                page.judged(f"{share:.2f} (aim 1)", share <= 1),
                page.judged(f"{least:+z.2f}", least > -0.005),
            ]
        )
    return page.table(["Work", "miscela", "scikit-learn", "Share of its time", "Least gain"], rows)


def _small_fits(n, d, k, distance, is_ours, threads):
    """The mean time over tables, and each one's log-likelihood."""
    from sklearn import mixture

    import miscela

    rng = np.random.default_rng(0)
    tables = rng.normal(size=(_N_SMALL, n, d))
    tables += distance / d**0.5 * rng.integers(k, size=(_N_SMALL, n, 1))
    library = miscela.GaussianMixture if is_ours else mixture.GaussianMixture
    seconds, fits = fastest(lambda: [library(k, random_state=0).fit(rows) for rows in tables])
    return seconds / _N_SMALL, n * np.array([x.score(y) for x, y in zip(fits, tables, strict=True)])


def wide(options):
    rows, loops = [], {}
    for n, d, gaps in _WIDE:
        n = max(round(n * options.scale), 5 * d)
        for shape in _SHAPES:
            if not gaps:
                loops[shape] = apart(_loop, n, d, shape, threads=options.threads)
            theirs, their_bic = loops[shape]
            ours, record = apart(_fit_wide, n, d, shape, gaps, threads=options.threads)
            share, aim, gain = ours / theirs, 2 if gaps else 1, their_bic - record["bic"]
            rows.append(
                [
                    f"{n:,} × {d}, {shape}" + (f", {gaps:.0%} gaps" if gaps else ""),
                    _choice(record),
                    page.duration(ours),
                    page.duration(theirs),
                    page.judged(f"{share:.2f} (aim {aim})", share <= aim),
                    "" if gaps else page.judged(f"{gain:+,.0f}", gain >= 0),
                ]
            )
    header = ["Table", "Choice", "miscela", "The loop", "Share of its time", "Gain in BIC"]
    return page.table(header, rows)


def _draw(n, d, shape):
    rng = np.random.default_rng(0)
    groups, rows = rng.integers(_GROUPS, size=n), rng.normal(size=(n, d))
    mixing = np.eye(d) + 0.7 * rng.normal(size=(_GROUPS, d, d)) / d**0.5
    for group in range(_GROUPS if shape != "round" else 0):
        rows[groups == group] @= mixing[group if shape == "own shapes" else 0]
    return rows + _SEPARATION / (2 * d) ** 0.5 * rng.normal(size=(_GROUPS, d))[groups]


def _loop(n, d, shape, threads):
    from sklearn.mixture import GaussianMixture

    rows = _draw(n, d, shape)
    GaussianMixture(2).fit(rows[:50, :2])
    return timed(
        lambda: min(
            GaussianMixture(k, covariance_type=name, random_state=0).fit(rows).bic(rows)
            for k in range(1, 10)
            for name in ("spherical", "diag", "tied", "full")
        )
    )


def _fit_wide(n, d, shape, gaps, threads):
    rows = _draw(n, d, shape)
    rows[np.random.default_rng(1).random(rows.shape) < gaps] = np.nan
    return _fit(rows, threads)


def tables(options):
    """Needs --tables, a folder laid out as for groups.py."""
    if not options.tables:
        return None
    found = apart(_fit_tables, options.tables, threads=options.threads)
    found.sort(key=lambda each: each[2], reverse=True)
    rows = [
        [name, "{:,} × {:,}".format(*shape), choice, page.judged(page.duration(t), t <= 10)]
        for name, shape, t, choice in found[:5]
    ]
    rows.append([f"Median of {len(found)}", "", "", page.duration(found[len(found) // 2][2])])
    return page.table(["Slowest tables", "Size", "Choice", "Time"], rows)


def _fit_tables(folder, threads):
    import pandas as pd

    found = []
    for name in pd.read_csv(folder / "index.csv")["name"]:
        frame = pd.read_csv(folder / "data" / f"{name}.csv.gz").drop(columns="label")
        seconds, record = _fit(frame, threads)
        found.append((name, frame.shape, seconds, _choice(record)))
    return found


def _fit(table, threads):
    """The time of a second call, since the first loads or compiles what it needs."""
    import miscela

    fit = partial(miscela.fit, table, n_jobs=threads)
    fit(effort="quick")
    seconds, analysis = timed(fit)
    return seconds, analysis.to_dict()


def _choice(record):
    return f"{record['covariance_type'] or ''} {record['n_components']}".strip()
