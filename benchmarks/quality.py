"""How good the default fit is, and how far its seed decides it.

uv run python benchmarks/quality.py FOLDER [--seeds 4] [--save FILE] [--against FILE]

FOLDER is that of groups.py. Each of its real tables is fitted with no options, once for each seed.
Generated tables add small fits with a given number of groups, covariates and regressions. --save
keeps the results, and --against sets them beside those that another version saved.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import miscela

_SAME = 0.1  # in BIC: a fit this near the best that any seed found is at the same optimum
_MOST_SPAN = 0.01  # of BIC over the seeds, for each cell of the table
_EACH_KIND = 8


def real_tables(folder, kinds):
    index = pd.read_csv(folder / "index.csv").query("kind != 'shape'")
    for entry in index.itertuples():
        if (kind := "tuned" if entry.tuned_on else "unseen") in kinds:
            path = folder / "data" / f"{entry.name}.csv.gz"
            frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
            yield kind, entry.name, frame.drop(columns="label"), frame["label"], {}


def latent_classes(rng):
    k, n, d = rng.integers(3, 6), rng.integers(150, 800), rng.integers(5, 11)
    truth = rng.choice(k, n, p=rng.dirichlet(np.full(k, 4)))
    chances = rng.dirichlet(np.ones(rng.integers(2, 4)), (k, d)).cumsum(2)
    answers = (rng.random((n, d, 1)) > chances[truth]).sum(2)
    return pd.DataFrame(answers).add_prefix("q"), truth, {"k": int(k), "family": "categorical"}


def gaussians(rng):
    k, n, d = rng.integers(3, 7), rng.integers(150, 600), rng.integers(2, 6)
    truth = rng.choice(k, n, p=rng.dirichlet(np.full(k, 4)))
    shapes = rng.normal(size=(k, d, d)) / np.sqrt(d) + np.eye(d) / 2
    noise = np.einsum("nij,nj->ni", shapes[truth], rng.normal(size=(n, d)))
    rows = pd.DataFrame(1.5 * rng.normal(size=(k, d))[truth] + noise).add_prefix("x")
    return rows, truth, {"k": int(k), "covariance": "full"}


def covariates(rng):
    k, n, d = rng.integers(2, 5), rng.integers(300, 1000), rng.integers(2, 5)
    z = rng.normal(size=(n, 2))
    truth = (z @ rng.normal(size=(2, k)) + rng.gumbel(size=(n, k))).argmax(1)
    rows = pd.DataFrame(rng.normal(2 * rng.normal(size=(k, d))[truth])).add_prefix("x")
    return rows.assign(z0=z[:, 0], z1=z[:, 1]), truth, {"covariates": ["z0", "z1"]}


def regressions(rng):
    k, n, p = rng.integers(2, 5), rng.integers(200, 800), rng.integers(1, 4)
    truth, x = rng.integers(k, size=n), rng.normal(size=(n, p))
    lines = 1.5 * rng.normal(size=(k, p + 1))[truth]
    y = lines[:, 0] + (lines[:, 1:] * x).sum(1) + rng.normal(0, rng.uniform(0.3, 1, k)[truth])
    rows = pd.DataFrame(x).add_prefix("x")
    return rows.assign(y=y), truth, {"columns": ["y"], "given": [*rows]}


_GENERATED = {each.__name__: each for each in (latent_classes, gaussians, covariates, regressions)}


def generated_tables(kinds):
    for kind in filter(kinds.__contains__, _GENERATED):
        for number in range(_EACH_KIND):
            yield kind, f"{kind} {number}", *_GENERATED[kind](np.random.default_rng(number))


def measure(frame, truth, options, seed):
    began = time.perf_counter()
    found = miscela.fit(frame, seed=seed, **options)
    seconds, record = time.perf_counter() - began, found.to_dict()
    known, groups = pd.notna(truth), found.assign()["group"]
    return {
        "cells": len(frame) * len(found.model.columns),
        "choice": f"{record['n_components']} {record['covariance_type'] or ''}".strip(),
        "bic": record["bic"],
        "ari": adjusted_rand_score(pd.factorize(truth)[0][known], groups[known]),
        "seconds": seconds,
    }


def run(tables, seeds):
    for kind, name, frame, truth, options in tables:
        for seed in seeds:
            yield {"kind": kind, "name": name, "seed": seed, **measure(frame, truth, options, seed)}


def by_table(fits, best):
    """`best` is the lowest BIC of each table in any version."""
    fits = fits.assign(missed=fits["bic"] > fits["name"].map(best) + _SAME)
    tables = fits.groupby(["kind", "name"], sort=False)
    means, cells = tables[["missed", "ari", "seconds"]].mean(), tables["cells"].first()
    excess = tables["bic"].mean() - best[cells.index.get_level_values("name")].to_numpy()
    span = tables["bic"].max() - tables["bic"].min()
    choices = tables["choice"].agg(lambda each: ", ".join(each.unique()))
    return means.assign(excess=excess / cells, span=span / cells, choices=choices)


def summary(tables):
    kinds = tables.groupby("kind", sort=False)
    return (
        kinds[["missed", "excess", "ari"]]
        .mean()
        .assign(
            widest=kinds["span"].max(),
            too_wide=kinds["span"].agg(lambda spans: (spans > _MOST_SPAN).sum()),
            seconds=kinds["seconds"].sum(),
        )
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--kinds", default=",".join(["tuned", "unseen", *_GENERATED]))
    parser.add_argument("--names", help="only these tables")
    parser.add_argument("--save", type=Path)
    parser.add_argument("--against", type=Path)
    options = parser.parse_args()
    kinds, names = options.kinds.split(","), options.names and options.names.split(",")
    tables = [*real_tables(options.folder, kinds), *generated_tables(kinds)]
    tables = [each for each in tables if not names or each[1] in names]
    miscela.warm_up()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    fits = pd.DataFrame(run(tables, seeds))
    if options.save:
        options.save.write_text(fits.to_json(orient="records", double_precision=6))
    versions = {"this": fits}
    if options.against:
        other = pd.DataFrame(json.loads(options.against.read_text()))
        versions["other"] = other[other["name"].isin(fits["name"])]
    best = pd.concat(versions).groupby("name")["bic"].min()
    results = {version: by_table(own, best) for version, own in versions.items()}
    print(pd.concat(results, axis=1).to_string(float_format="{:.3f}".format), end="\n\n")
    print(pd.concat({x: summary(own) for x, own in results.items()}).round(4).to_string())


if __name__ == "__main__":
    main()
