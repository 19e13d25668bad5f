"""Whether the bootstrap test and the profile plot's intervals keep their promises.

    python benchmarks/inference.py [level] [coverage] [--tables N]

`level` fails if a true number of groups is rejected at 5% more or less often than chance explains.
`coverage` fails unless the 95% intervals of each kind hold the truth from 92 to 98% of the time.
"""

import argparse
import sys
from collections import defaultdict
from functools import partial

import numpy as np
import page
import polars as pl
from scipy.optimize import linear_sum_assignment
from scipy.stats import binomtest

import miscela

MEANS = np.array([[0, 0, 0, 0], [2, 2, 1, 0], [0, 2, 3, 2]], float)
CHANCES = np.array([[0.1, 0.2, 0.15, 0.3, 0.2, 0.1], [0.8, 0.9, 0.7, 0.85, 0.6, 0.75]])
EXTREMES = np.array([[0.03] * 6, [0.97] * 3 + [0.05] * 3, [0.95, 0.8, 0.9, 0.97, 0.7, 0.85]])
SHARES = {1: [1.0], 2: [0.6, 0.4], 3: [0.5, 0.3, 0.2]}


def profiles(means, n, rng):
    groups = rng.choice(len(means), n, p=SHARES[len(means)])
    return pl.DataFrame(rng.normal(means[groups])), groups


def classes(chances, n, rng, gaps=0.0):
    groups = rng.choice(len(chances), n, p=SHARES[len(chances)])
    answers = rng.random((n, chances.shape[1])) < chances[groups]
    cells = np.where(rng.random(answers.shape) < gaps, np.nan, answers)
    return pl.DataFrame(cells).fill_nan(None).cast(pl.Int64), groups


LEVELS = {
    "1 group in one column, equal variances": (partial(profiles, np.zeros((1, 1)), 200), "E"),
    "2 groups in one column, equal variances": (partial(profiles, np.c_[[0, 3.0]], 200), "E"),
    "1 group in one column, free variances": (partial(profiles, np.zeros((1, 1)), 200), "V"),
    "1 group in two columns, full covariances": (partial(profiles, np.zeros((1, 2)), 200), "VVV"),
    "2 classes of six items, with gaps": (partial(classes, CHANCES, 300, gaps=0.05), "auto"),
}
COVERAGES = {
    "3 profiles of four columns": (profiles, MEANS, 400, "EEI"),
    "2 classes of six items, with gaps": (partial(classes, gaps=0.05), CHANCES, 400, "auto"),
    "3 classes with probabilities near 0 and 1": (classes, EXTREMES, 400, "auto"),
}


def level(n_tables):
    for name, (draw, covariance) in LEVELS.items():
        n_rejected = 0
        for seed in range(n_tables):
            table, groups = draw(np.random.default_rng(seed))
            options = {"covariance": covariance, "effort": "quick", "seed": seed}
            fit = miscela.fit(table, groups.max() + 2, lrt=True, **options)
            n_rejected += (fit.to_dict()["fit_table"][0]["lrt_p"] or 1) <= 0.05
        is_met = binomtest(n_rejected, n_tables, 0.05).pvalue > 0.01
        yield f"{name}: rejected", f"{n_rejected / n_tables:.1%}", is_met


def coverage(n_tables):
    for name, (draw, truth, n, covariance) in COVERAGES.items():
        covered, k = defaultdict(list), len(truth)
        for seed in range(n_tables):
            table, groups = draw(truth, n, np.random.default_rng(seed))
            options = {"covariance": covariance, "effort": "quick", "seed": seed}
            fit = miscela.fit(table, k, intervals=True, **options)
            shared = fit.model.predict_proba(table).T @ np.eye(k)[groups]
            order = linear_sum_assignment(shared, maximize=True)[1]
            for each in fit.to_dict()["intervals"]["estimates"]:
                group, kind = order[each["group"]], each["quantity"]
                if kind == "share":
                    value = SHARES[k][group]
                elif kind == "mean" or each["category"] == "1":
                    value = truth[group, table.columns.index(each["column"])]
                else:
                    continue
                covered[kind].append(each["low"] <= value <= each["high"])
        for kind, outcomes in covered.items():
            share = np.mean(outcomes)
            yield f"{name}: a {kind} is covered", f"{share:.1%}", 0.92 <= share <= 0.98


def main():
    sections = {"level": level, "coverage": coverage}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help="level or coverage; both by default")
    parser.add_argument("--tables", type=int, default=200, help="simulated for each case")
    options, is_sound = parser.parse_args(), True
    for section in options.sections or sections:
        for what, figure, is_met in sections[section](options.tables):
            print(what, page.judged(figure, is_met), flush=True)
            is_sound &= is_met
    sys.exit(not is_sound)


if __name__ == "__main__":
    main()
