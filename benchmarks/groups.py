"""Find the groups in tables with known classes, beside methods that also choose their number.

uv run python benchmarks/groups.py FOLDER --folds DIRECTORY [--seeds 3] [--peers] [--tables]
    [--steer] [--jobs 2]

FOLDER holds index.csv, with each table's `name`, `kind` and `family`, and data/NAME.csv.gz, whose
last column is `label`. Their licences keep the tables out of this repository. Columns of the index
named `ari_METHOD` are shown as recorded; --peers runs scikit-learn's methods instead. The score is
the adjusted Rand index over the rows that have a label.

--steer also answers ten questions truly, then with one wrong, and labels three rows of each class.

The chooser has learned from these tables. With --folds, which training/learn.py writes, each table
is clustered by a chooser that has seen none of its family. Only those figures are fair.
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import page
import pandas as pd
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.mixture import GaussianMixture

from miscela import cluster
from miscela.clustering import chooser


def unseeing(folds, family):
    """The chooser that was learned without this family."""
    if folds is None:
        return chooser.shipped()
    fold = json.loads((folds / "folds.json").read_text())[family]
    return chooser.Chooser.of(json.loads((folds / f"{fold}.json").read_text()))


def standardise(frame):
    numbers = frame.select_dtypes("number")
    scaled = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
    X = pd.get_dummies(frame.assign(**scaled)).to_numpy(float)
    return PCA(min(50, len(X)), random_state=0).fit_transform(X) if X.shape[1] > 50 else X


def kmeans_silhouette(X):
    fits = [KMeans(k, n_init=3, random_state=0).fit_predict(X) for k in range(2, 13)]
    return max(fits, key=lambda labels: silhouette_score(X, labels))


def gmm_bic(X):
    fits = [
        GaussianMixture(k, covariance_type=structure, random_state=0).fit(X)
        for k in range(1, 10)
        for structure in ("spherical", "diag", "tied", "full")
    ]
    return min(fits, key=lambda fit: fit.bic(X)).predict(X)


def hdbscan(X):
    return HDBSCAN(copy=True).fit_predict(X)


def answered(found, truth, wrong=None):
    """After ten answers, of which this one is wrong, and the seconds that each step took."""
    unknown, seconds = np.flatnonzero(truth < 0), []
    for turn in range(10):
        start = time.perf_counter()
        i, j = found.question(avoid=unknown)
        is_together = (truth[i] == truth[j]) != (turn == wrong)
        found = found.steer(**{"together" if is_together else "apart": [(i, j)]})
        seconds.append(time.perf_counter() - start)
    return found, seconds


def labelled(frame, truth, rng):
    known = np.full(len(truth), None)
    for group in range(truth.max() + 1):
        known[rng.permutation(np.flatnonzero(truth == group))[:3]] = f"class {group}"
    return cluster(frame.copy().assign(known=known), labels="known")


def score(path, model, *options):
    with mock.patch.object(chooser, "shipped", return_value=model):
        return measure(path, *options)


def measure(path, seeds, run_peers, steer):
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    truth = pd.factorize(frame.pop("label"))[0]

    def ari(labels):
        return adjusted_rand_score(truth[truth >= 0], labels[truth >= 0])

    def groups(found):
        return found.assign()["group"].to_numpy()

    start = time.perf_counter()
    analyses = [cluster(frame, seed=seed) for seed in range(seeds)]
    answers = [*map(groups, analyses)]
    record = {
        "seconds": (time.perf_counter() - start) / seeds,
        "one_group": np.mean([not labels.any() for labels in answers]),
        "miscela": np.mean([ari(labels) for labels in answers]),
        "confidence": np.mean([found.to_dict()["confidence"] for found in analyses]),
    }
    first, n_others = analyses[0], min(len(analyses[0].to_dict()["alternatives"]), 2)
    offered = first, *map(first.alternative, range(n_others))
    record["best of three"] = max(ari(groups(each)) for each in offered)
    if steer:
        rng = np.random.default_rng(0)
        found, seconds = answered(first, truth)
        record["ten answers"], record["step"] = ari(groups(found)), np.median(seconds)
        record["one wrong"] = ari(groups(answered(first, truth, rng.integers(10))[0]))
        record["three labels"] = ari(groups(labelled(frame, truth, rng)))
    for peer in (kmeans_silhouette, gmm_bic, hdbscan) if run_peers else ():
        with warnings.catch_warnings(action="ignore"):
            record[peer.__name__] = ari(peer(standardise(frame)))
    return record


def show(scores, title):
    rows = [[name, *(f"{value:.3f}" for value in row)] for name, row in scores.iterrows()]
    print(page.table([title, *scores.columns], rows), end="\n\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--folds", type=Path, help="of choosers for cross-validation")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--peers", action="store_true", help="run the peers")
    parser.add_argument("--tables", action="store_true", help="show every table")
    parser.add_argument("--steer", action="store_true", help="with answers, and with labels")
    parser.add_argument("--jobs", type=int, default=1, help="processes, which spoil the times")
    options = parser.parse_args()

    index = pd.read_csv(options.folder / "index.csv", index_col="name")
    paths = [options.folder / "data" / f"{name}.csv.gz" for name in index.index]
    models = [unseeing(options.folds, family) for family in index["family"]]
    pairs = zip(paths, models, strict=True)
    each = (joblib.delayed(score)(*x, options.seeds, options.peers, options.steer) for x in pairs)
    scores = pd.DataFrame(joblib.Parallel(options.jobs)(each), index.index)
    steps = scores.pop("step") if options.steer else None
    seconds, one_group = scores.pop("seconds"), scores.pop("one_group")
    if not options.peers:
        # Leave out the methods that were told the number of classes, or that skipped tables.
        recorded = index.filter(regex="^ari_(?!.*true_k)").dropna(axis=1)
        scores = scores.join(recorded.rename(columns=lambda name: name.removeprefix("ari_")))

    if options.tables:
        show(scores, "table")
    means = scores.groupby(index["kind"], sort=False).mean()
    means.loc["all but shape"] = scores[index["kind"] != "shape"].mean()
    if "tuned_on" in index:
        for is_tuned, own in scores[index["kind"] != "shape"].groupby(index["tuned_on"]):
            means.loc[f"{len(own)} with tuned_on {is_tuned}"] = own.mean()
    show(means, "kind")
    print(f"Called one group: {one_group.sum():g} of {len(index)} tables.")
    print(f"Seconds: median {seconds.median():.1f}, most {seconds.max():.1f}.")
    if options.steer:
        print(f"Seconds for a step: median {steps.median():.2f}, most {steps.max():.2f}.")


if __name__ == "__main__":
    main()
