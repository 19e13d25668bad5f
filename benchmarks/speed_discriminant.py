"""Default discriminant analysis, beside scikit-learn's estimator of the same model."""

from functools import partial

import numpy as np
import page
from speed_cases import Case, apart, fastest

_SIZES = {  # rows, columns and classes, with the greatest share of its time that we aim for
    (200_000, 8, 3): 0.5,
    (200_000, 8, 16): 0.5,
    (50_000, 40, 5): 0.5,
    (2_000, 10, 3): 1,
    (500, 4, 2): 1,
}
_PEERS = {"full": "QuadraticDiscriminantAnalysis", "tied": "LinearDiscriminantAnalysis"}


def fits(options):
    rows = []
    for size, aim in _SIZES.items():
        for model in _PEERS:
            case = Case(model, "float64", *size).scaled(options.scale)
            (ours, found), (theirs, expected) = (
                apart(_fit, case, is_ours, threads=options.threads) for is_ours in (True, False)
            )
            if abs(found - expected).max() > 1e-8:
                raise RuntimeError(f"The two libraries disagree on {case}.")
            verdict = page.judged(f"{ours / theirs:.2f} (aim {aim})", ours / theirs <= aim)
            rows.append([case, page.duration(ours), page.duration(theirs), verdict])
    return page.table(["Work", "miscela", "scikit-learn", "Share of its time"], rows)


def _fit(case, is_ours, threads):
    """The time of a fit, and its probabilities for some rows."""
    from sklearn import discriminant_analysis

    import miscela

    rows, means = case.draw()
    classes = np.argmin(np.vecdot(means, means) - 2 * rows @ means.T, axis=1)
    if is_ours:
        estimator = miscela.DiscriminantAnalysis(case.model, n_jobs=threads)
    else:
        estimator = getattr(discriminant_analysis, _PEERS[case.model])()
    estimator.fit(rows, classes)  # may compile
    seconds, fitted = fastest(partial(estimator.fit, rows, classes), 0.5)
    return seconds, fitted.predict_proba(rows[:1000])
