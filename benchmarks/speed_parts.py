"""A thousand small fits in one call, beside a loop over scikit-learn."""

from functools import partial

import numpy as np
import page
from speed_cases import apart, timed

_PARTS, _ROWS, _GROUPS = 1_000, 200, 2
_CASES = {
    "1 column": (1, {"covariance": "full"}),
    "1 column, with the shape chosen too": (1, {}),
    "3 columns": (3, {"covariance": "full"}),
    "3 columns, quick": (3, {"covariance": "full", "effort": "quick"}),
}


def parts(options):
    n_parts, rows = max(round(_PARTS * options.scale), 10), []
    for name, (n_columns, keywords) in _CASES.items():
        (ours, our_score), (theirs, their_score) = (
            apart(fit, n_parts, n_columns, threads=options.threads)
            for fit in (partial(_in_one_call, keywords), _in_a_loop)
        )
        verdict = page.judged(f"{ours / theirs:.2f} (aim 1)", ours <= theirs)
        gain = f"{(our_score - their_score) / n_parts:+.2f}"
        rows.append([name, page.duration(ours), page.duration(theirs), verdict, gain])
    work = f"{n_parts:,} parts of {_ROWS} rows, k = {_GROUPS}"
    return page.table([work, "miscela", "scikit-learn", "Share of its time", "Gain a part"], rows)


def _table(n_parts, n_columns):
    import pandas as pd

    rng, n_rows = np.random.default_rng(0), n_parts * _ROWS
    stores = np.arange(n_rows) % n_parts
    centres = rng.normal(0, 3, (n_parts, _GROUPS, n_columns))
    values = rng.normal(centres[stores, rng.integers(_GROUPS, size=n_rows)])
    return pd.DataFrame(values).add_prefix("x").assign(store=stores)


def _in_one_call(keywords, n_parts, n_columns, threads):
    """The time, and the total log-likelihood."""
    import miscela

    fit = partial(miscela.fit, k=_GROUPS, by="store", n_jobs=threads, **keywords)
    fit(_table(50, n_columns))
    table = _table(n_parts, n_columns)
    seconds, found = timed(partial(fit, table))
    scores = (found[store].model.log_density(rows).sum() for store, rows in table.groupby("store"))
    return seconds, sum(scores)


def _in_a_loop(n_parts, n_columns, threads):
    from sklearn.mixture import GaussianMixture

    def loop(table):
        arrays = (rows.to_numpy()[:, :-1] for _, rows in table.groupby("store"))
        return [(GaussianMixture(_GROUPS, random_state=0).fit(x), x) for x in arrays]

    loop(_table(50, n_columns))
    seconds, found = timed(partial(loop, _table(n_parts, n_columns)))
    return seconds, sum(fitted.score_samples(rows).sum() for fitted, rows in found)
