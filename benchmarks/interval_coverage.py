"""How often the 95% intervals of coefficients and BCH means hold the true value.

    python benchmarks/interval_coverage.py [REPLICATES [DESIGN ...]]

It fails unless each kind of interval covers from 92 to 98% of the time.
"""

import sys
from collections import defaultdict

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

import miscela

ITEMS = [f"item{at}" for at in range(6)]


def answers(chances, groups, rng):
    return dict(zip(ITEMS, (rng.random((len(groups), 6)) < chances[groups]).T, strict=True))


def fit(table, groups, **options):
    """The record, and for each fitted group the true one."""
    k = groups.max() + 1
    analysis = miscela.fit(table, k, effort="quick", **options)
    shared = analysis.model.predict_proba(table).T @ np.eye(k)[groups]
    return analysis.to_dict(), linear_sum_assignment(shared, maximize=True)[1]


def coefficients(record, order, logits=None, lines=None):
    """Whether each interval covers. Shares are against the group that was fitted as 0."""
    truths = [] if logits is None else [logits[order[1:]] - logits[order[0]]]
    truths += [] if lines is None else [lines[order]]
    for each, truth in zip(record["coefficients"], np.concatenate(truths, None), strict=True):
        kind = "shares" if each["response"] == "share" else "regressions"
        covers = each["low"] is not None and each["low"] <= truth <= each["high"]
        group = order[each["group"]]
        yield kind, (each["term"], None if kind == "shares" else group), covers


def latent_classes(rng):
    logits, z = np.array([[0, 0, 0], [-0.8, 0.8, 0.5]]), np.c_[np.ones(500), rng.normal(size=500)]
    z = np.c_[z, rng.random(500) < 0.5]
    groups = (z @ logits.T + rng.gumbel(size=(500, 2))).argmax(1)
    items = answers(np.array([[0.25] * 6, [0.75] * 6]), groups, rng)
    table = pl.DataFrame(items | {"age": z[:, 1], "sex": np.where(z[:, 2], "m", "f")})
    return coefficients(*fit(table, groups, columns=ITEMS, covariates="age,sex"), logits)


def crossing_lines(rng):
    lines, x = np.array([[0, 1], [1, -1]]), rng.uniform(-3, 3, 300)
    groups = (rng.random(300) < 0.4).astype(int)
    y = rng.normal(lines[groups, 0] + lines[groups, 1] * x, 1 - 0.3 * groups)
    return coefficients(*fit(pl.DataFrame({"x": x, "y": y}), groups, given="x"), lines=lines)


def poisson_lines(rng):
    lines, x = np.array([[0, 0.5], [1.8, -0.3]]), rng.normal(size=400)
    groups = (rng.random(400) < 0.4).astype(int)
    table = pl.DataFrame(
        {"x": x, "y": rng.poisson(np.exp(lines[groups, 0] + lines[groups, 1] * x))}
    )
    return coefficients(*fit(table, groups, given="x", family="poisson"), lines=lines)


def logistic_growth(rng):
    lines, logits = np.array([[-1.5, 0], [-0.5, 0.6]]), np.array([[0, 0], [-0.5, 0.8]])
    z, who, time = rng.normal(size=250), np.repeat(np.arange(250), 6), np.tile(np.arange(6), 250)
    groups = (rng.random(250) < expit(logits[1, 0] + logits[1, 1] * z)).astype(int)[who]
    y = rng.random(len(who)) < expit(lines[groups, 0] + lines[groups, 1] * time)
    table = pl.DataFrame({"y": y, "wave": time, "z": z[who], "who": who})
    options = {"columns": "y", "given": "wave", "covariates": "z", "subject": "who"}
    return coefficients(*fit(table, groups, **options), logits, lines)


def distal_means(rng):
    means, groups = np.array([0, 0.5, 1]), rng.choice(3, 1_000, p=[0.5, 0.3, 0.2])
    chances = np.array([[0.85] * 6, [0.85] * 3 + [0.15] * 3, [0.15] * 6])
    table = pl.DataFrame(answers(chances, groups, rng) | {"pay": rng.normal(means[groups])})
    record, order = fit(table, groups, columns=ITEMS, outcomes="pay")
    found = record["outcomes"]["pay"]
    for group, mean, error in zip(order, found["means"], found["standard_errors"], strict=True):
        yield "BCH means", group, abs(mean - means[group]) <= 1.96 * error


DESIGNS = {
    design.__name__: design
    for design in (latent_classes, crossing_lines, poisson_lines, logistic_growth, distal_means)
}


def main(n_replicates, names):
    print(f"{'Design':<18}{'Intervals':<14}{'Cover':>6}  Least and most for one parameter")
    passes = True
    for design in (DESIGNS[name] for name in names):
        hits = defaultdict(lambda: defaultdict(list))
        for rng in np.random.default_rng(0).spawn(n_replicates):
            for kind, parameter, covers in design(rng):
                hits[kind][parameter].append(covers)
        for kind, own in hits.items():
            rates = np.mean([*own.values()], axis=1)
            passes &= 0.92 <= rates.mean() <= 0.98
            spread = f"{rates.min():.1%} to {rates.max():.1%}"
            print(f"{design.__name__:<18}{kind:<14}{rates.mean():>6.1%}  {spread}", flush=True)
    return passes


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 300, sys.argv[2:] or DESIGNS))
