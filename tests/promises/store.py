"""What a release stores, with what that release then made of it.

`python tests/promises/store.py FOLDER [NAME ...]` writes the installed version's pickles and
checkpoints, or only those named. Add a folder under `stored` whenever their form changes, and never
rewrite an old one.
"""

import json
import pickle
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import miscela
from miscela import (
    BayesianGaussianMixture,
    DiscriminantAnalysis,
    GaussianMixture,
    KMeans,
    Mixture,
    StudentMixture,
)


def table(seed):
    rng = np.random.RandomState(seed)  # whose stream NumPy never changes
    classes = rng.randint(3, size=150)
    frame = pd.DataFrame(rng.normal(6.0 * classes[:, None], size=(150, 3)), columns=["a", "b", "c"])
    frame["visits"] = rng.poisson(1 + 4 * classes)
    frame["grade"] = np.array(["low", "mid", "høy"])[(classes + (rng.rand(150) < 0.2)) % 3]
    return frame, classes


def further_columns(seed):
    """Those of the families that the second release added."""
    rng, (frame, classes) = np.random.RandomState(seed + 100), table(seed)
    levels = rng.lognormal(classes, 0.5)
    return frame.assign(
        cost=rng.lognormal(1.5 * classes, 0.4),
        level=["<0.7" if x < 0.7 else f"{x:.2f}" for x in levels],
        rating=1 + rng.binomial(4, 0.2 + 0.3 * classes),
        claims=rng.negative_binomial(3, 1 / (2 + 2 * classes)) * (rng.rand(150) < 0.8),
    )


FRAME, CLASSES = table(0)
X, LATER = FRAME[["a", "b", "c"]], further_columns(1)[:40]
FURTHER_FAMILIES = {
    "lognormal": "level",
    "gamma": "cost",
    "gaussian": "level",
    "ordinal": "rating",
    "negative_binomial": "claims",
    "zero_inflated_poisson": "claims",
    "zero_inflated_negative_binomial": "claims",
}


def estimators():
    seed = {"random_state": 0}
    for name in "full", "tied", "diag", "VVE":
        yield name, GaussianMixture(3, covariance_type=name, **seed).fit(X)
    yield "chosen", GaussianMixture([2, 3, 20], covariance_type=["VII", "VVV"], **seed).fit(X[:60])
    yield "prior-noise", GaussianMixture(3, prior="default", noise=True, **seed).fit(X)
    yield "floored", GaussianMixture(3, **seed).fit(X.assign(c=1.0))
    yield (
        "started",
        GaussianMixture(2, means_init=[[0, 0, 0], [9, 9, 9]], fixed="means", **seed).partial_fit(X),
    )
    yield "batches", GaussianMixture(3, **seed).partial_fit(X[:100]).partial_fit(X[100:])
    yield "student", StudentMixture(3, **seed).fit(X)
    yield "student-batches", StudentMixture(3, dof=5, **seed).partial_fit(X[:30])
    yield "mixed", Mixture(3, families={"visits": "poisson"}, **seed).fit(FRAME)
    yield "bayesian", BayesianGaussianMixture(4, **seed).fit(X)
    yield "kmeans", KMeans([2, 3], **seed).fit(X)
    yield "classifier", DiscriminantAnalysis().fit(X, np.array(["x", "y", "z"])[CLASSES])
    yield "classifier-mixtures", DiscriminantAnalysis(n_components=2, **seed).fit(X, CLASSES > 0)
    if hasattr(miscela, "Clustering"):
        yield "clusters", miscela.Clustering(**seed).fit(FRAME)
        yield "clusters-noise", miscela.Clustering(noise=True, **seed).fit(FRAME)
        yield "factor", GaussianMixture(3, covariance_type="factor", n_factors=1, **seed).fit(X)
        yield "vmf", Mixture(2, families="vmf", **seed).fit(X)
        yield "cosine", KMeans(3, metric="cosine", **seed).fit(X)
        for family, column in FURTHER_FAMILIES.items():
            mixture = Mixture(3, families={column: family}, **seed)
            yield f"with-{family}", mixture.fit(further_columns(0)[["a", column]])
        yield "shrunk", DiscriminantAnalysis("tied", shrinkage="auto").fit(X, CLASSES)
    edited = GaussianMixture(3, **seed).fit(X)
    edited.means_ = edited.means_[::-1].copy()
    yield "edited", edited


def answers(estimator):
    """All that a program can read from an estimator, before and after one more batch."""
    rows = LATER[list(estimator.feature_names_in_)]
    ask = getattr(estimator, "predict_proba", None) or estimator.transform
    found = {
        "attributes": sorted(name for name in vars(estimator) if name[0] != "_"),
        "model": repr(estimator.model_),
        "statuses": [row["status"] for row in getattr(estimator, "selection_", ())],
        "labels": estimator.predict(rows).tolist(),
        "numbers": ask(rows[:5]).ravel().tolist(),
    }
    if hasattr(estimator, "partial_fit"):
        found["numbers"] += estimator.partial_fit(rows).model_.means.ravel().tolist()
    return found


def checkpointed(name, path, seed, max_iter):
    """A few plain steps from a random start, which a resumed fit does not use."""
    given = {"checkpoint": path, "random_state": seed, "max_iter": max_iter, "search": False}
    if name == "kmeans":
        return [KMeans(7, init="random", n_init=1, tol=0, **given).fit(X).inertia_]
    given |= {"init_params": "random", "accelerate": False, "tol": 0}
    if name == "mixed":
        return Mixture(3, families={"visits": "poisson"}, **given).fit(FRAME).lower_bounds_
    kind = StudentMixture if name == "student" else GaussianMixture
    return kind(3, covariance_type=name.replace("student", "tied"), **given).fit(X).lower_bounds_


def with_noise_and_empty_rows(path, max_iter, shift=0.0):
    """`stored/0.1/noise` has what the first release saved of five such iterations."""
    rows = np.vstack([X + shift, np.full((6, 3), np.nan)])
    given = {"means_init": [[-3, -3, -3], [1, 1, 1]], "tol": 0, "accelerate": False}
    return GaussianMixture(2, noise=True, max_iter=max_iter, checkpoint=path, **given).fit(rows)


def resumed(path, scratch):
    return checkpointed(path.stem, shutil.copy(path, scratch), seed=1, max_iter=3)


def store(folder, names):
    folder.mkdir(parents=True)
    expected = {}
    for name, estimator in estimators():
        if names and name not in names:
            continue
        (path := folder / f"{name}.pickle").write_bytes(pickle.dumps(estimator, protocol=4))
        expected[path.name] = answers(estimator)
    for name in "VVE", "diag", "student", "mixed", "kmeans":
        if names and name not in names:
            continue
        checkpointed(name, path := folder / f"{name}.npz", seed=0, max_iter=2)
        with tempfile.TemporaryDirectory() as scratch:
            expected[path.name] = resumed(path, scratch)
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in expected.items())
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    store(Path(sys.argv[1]), sys.argv[2:])
