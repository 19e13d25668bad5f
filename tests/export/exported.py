"""Models of every kind that can be exported, and rows to try them on."""

from functools import cache

import numpy as np
import polars as pl

import miscela
from miscela.data.columns import Columns
from miscela.models.centres import Centres

STRUCTURES = "EII VII EEI VEI EVI VVI EEE VEE EVE VVE EEV VEV EVV VVV".split()  # noqa: SIM905
NAMES = ["a", "b", "c", "d", "e"]
WORDS = np.array(["ant", "bee", "o'wasp"])


def rows(n=300, seed=0, shift=0.0):
    """Three groups that overlap, in correlated columns of unequal scale, and their numbers."""
    shapes, rng = np.random.default_rng(0), np.random.default_rng(seed)
    means, mixers = shapes.normal(0, 1.5, (3, 5)), shapes.normal(0, 0.5, (3, 5, 5)) + np.eye(5)
    groups = np.resize([0, 1, 2, 1, 2, 1], n)  # unequal, or an empty row would be a tie
    X = means[groups] + np.einsum("ni,nij->nj", rng.normal(size=(n, 5)), mixers[groups])
    return X * [1, 10, 0.1, 1, 3] + shift, groups


def frame(X, names=NAMES):
    return pl.DataFrame(X, schema=names, orient="row")


def with_gaps(X):
    """The last row has nothing left."""
    X = np.where(np.random.default_rng(2).random(X.shape) < 0.15, np.nan, X)
    X[-1] = np.nan
    return X


def _mixture(**settings):
    return lambda X, _: miscela.GaussianMixture(3, random_state=0, **settings).fit(X)


def _classifier(label, **settings):
    return lambda X, groups: miscela.DiscriminantAnalysis(**settings).fit(X, label(groups))


MIXTURES = {name: _mixture(covariance_type=name) for name in STRUCTURES} | {
    "factor": _mixture(covariance_type="factor", n_factors=2),
    "noise": _mixture(noise=True),
    "diagonal noise": _mixture(covariance_type="diag", noise=True),
    "one group": lambda X, _: miscela.GaussianMixture(1).fit(X),
    "bayesian": lambda X, _: miscela.BayesianGaussianMixture(n_components=3, random_state=0).fit(X),
}
CLASSIFIERS = {
    "linear": _classifier(WORDS.take, covariance_type="tied"),
    "two classes": _classifier(lambda groups: groups == 1, covariance_type="tied"),
    "quadratic": _classifier(lambda groups: 5 * groups - 1, covariance_type="full"),
    "naive": _classifier(lambda groups: 2.0 * groups, covariance_type="diag"),
    "class mixtures": _classifier(
        WORDS.take, covariance_type="full", n_components=2, random_state=0
    ),
}
KMEANS = {
    "kmeans": lambda X, _: miscela.KMeans(4, random_state=0).fit(X),
    "cosine": lambda X, _: miscela.KMeans(4, metric="cosine", random_state=0).fit(X),
}
DENSITIES = MIXTURES | CLASSIFIERS
FITS = DENSITIES | KMEANS


@cache
def fitted(name, shift=0.0):
    X, groups = rows(shift=shift)
    return FITS[name](frame(X), groups).model_


def centres(means, names=None, **settings):
    means = np.asarray(means)
    schema = names and Columns(tuple(names), (None,) * len(names))
    weights = np.full(len(means), 1 / len(means))
    return Centres(weights, means, np.ones(means.shape), schema, **settings)


def assert_close(found, expected):
    np.testing.assert_allclose(np.array(found, float), expected, rtol=1e-12, atol=1e-9)
