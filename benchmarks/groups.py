"""Find the groups in tables with known classes, beside methods that also choose their number.

uv run python benchmarks/groups.py FOLDER [--seeds 3] [--peers] [--tables]

FOLDER holds index.csv, with each table's `name` and `kind`, and data/NAME.csv.gz, whose last column
is `label`. Their licences keep the tables out of this repository. Columns of the index named
`ari_METHOD` are shown as recorded; --peers runs scikit-learn's methods instead. The score is the
adjusted Rand index over the rows that have a label.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import page
import pandas as pd
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.mixture import GaussianMixture

from miscela import cluster


def miscela(frame, seed):
    return cluster(frame, seed=seed).assign()["group"].to_numpy()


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


def score(path, seeds, run_peers):
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    truth = pd.factorize(frame.pop("label"))[0]

    def ari(labels):
        return adjusted_rand_score(truth[truth >= 0], labels[truth >= 0])

    start = time.perf_counter()
    answers = [miscela(frame, seed) for seed in range(seeds)]
    record = {
        "seconds": (time.perf_counter() - start) / seeds,
        "one_group": np.mean([not labels.any() for labels in answers]),
        "miscela": np.mean([ari(labels) for labels in answers]),
    }
    for peer in (kmeans_silhouette, gmm_bic, hdbscan) if run_peers else ():
        with warnings.catch_warnings(action="ignore"):
            record[peer.__name__] = ari(peer(standardise(frame)))
    return record


def show(scores, title):
    rows = [[name, *(f"{value:.2f}" for value in row)] for name, row in scores.iterrows()]
    print(page.table([title, *scores.columns], rows), end="\n\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--peers", action="store_true", help="run the peers")
    parser.add_argument("--tables", action="store_true", help="show every table")
    options = parser.parse_args()

    index = pd.read_csv(options.folder / "index.csv", index_col="name")
    paths = [options.folder / "data" / f"{name}.csv.gz" for name in index.index]
    scores = pd.DataFrame([score(p, options.seeds, options.peers) for p in paths], index.index)
    seconds, one_group = scores.pop("seconds"), scores.pop("one_group")
    if not options.peers:
        # Leave out the methods that were told the number of classes, or that skipped tables.
        recorded = index.filter(regex="^ari_(?!.*true_k)").dropna(axis=1)
        scores = scores.join(recorded.rename(columns=lambda name: name.removeprefix("ari_")))

    if options.tables:
        show(scores, "table")
    means = scores.groupby(index["kind"], sort=False).mean()
    means.loc["all but shape"] = scores[index["kind"] != "shape"].mean()
    show(means, "kind")
    print(f"Called one group: {one_group.sum():g} of {len(index)} tables.")
    print(f"Seconds: median {seconds.median():.1f}, most {seconds.max():.1f}.")


if __name__ == "__main__":
    main()
