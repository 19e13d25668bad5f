"""Gaps, labels, outliers and columns of every kind."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.metrics import adjusted_rand_score

from miscela import FitWarning, GaussianMixture, InputError, Mixture, StudentMixture


@pytest.fixture(scope="module")
def penguins(examples):
    return pd.read_csv(examples / "penguins.csv").dropna(subset="body_mass_g")


def measurements(penguins):
    return penguins.filter(regex="_mm|_g").to_numpy()


def test_penguins_are_found_with_many_cells_blank(penguins):
    X, agreements = measurements(penguins), []
    for seed in range(10):
        blanked = np.where(np.random.default_rng(seed).random(X.shape) < 0.15, np.nan, X)
        groups = GaussianMixture(3, random_state=seed).fit_predict(blanked)
        agreements.append(adjusted_rand_score(penguins.species, groups))
    assert np.median(agreements) >= 0.8


@pytest.mark.parametrize("seed", range(3))
def test_three_labelled_birds_of_each_species_name_the_rest(penguins, seed):
    species, rng = np.unique(penguins.species, return_inverse=True)[1], np.random.default_rng(seed)
    labels = np.full(len(species), -1)
    for code in range(3):
        labels[rng.choice(np.flatnonzero(species == code), 3, replace=False)] = code
    fit = GaussianMixture(3, random_state=seed).fit(measurements(penguins), labels=labels)
    assert np.mean(fit.predict(measurements(penguins)) == species) >= 0.97


@pytest.mark.parametrize("robust", [GaussianMixture(2, noise=True), StudentMixture(2)])
def test_scattered_outliers_leave_the_means_alone(robust):
    rng = np.random.default_rng(0)
    inliers = rng.normal(size=(400, 2)) + np.repeat([[0, 0], [6, 0]], 200, 0)
    fit = robust.set_params(random_state=0).fit(np.vstack([inliers, rng.uniform(-40, 60, (20, 2))]))
    assert_allclose(fit.means_, [[0, 0], [6, 0]], atol=0.25)
    assert (fit.predict([[40, 40]]) == -1).item() == robust.noise


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(0)
    group = rng.random(600) < 0.4
    table = {
        "age": rng.normal(30 + 20 * group, 6),
        "visits": rng.poisson(1 + 5 * group),
        "plan": np.where(rng.random(600) < 0.2 + 0.6 * group, "gold", rng.choice(["a", "b"], 600)),
        "owner": (rng.random(600) < 0.3 + 0.5 * group).astype(int),
    }
    return pd.DataFrame(table), group


def test_mixed_columns_have_the_likelihood_of_their_product(survey):
    table, group = survey
    fit = Mixture(2, families={"visits": "poisson"}, random_state=0).fit(table)
    assert list(fit.families_.values()) == ["gaussian", "poisson", "categorical", "categorical"]
    terms = stats.norm.logpdf(table[["age"]], fit.means_[:, 0], fit.covariances_[:, 0, 0] ** 0.5)
    terms += stats.poisson.logpmf(table[["visits"]], fit.rates_["visits"])
    for column in ("plan", "owner"):
        terms += np.log([fit.probabilities_[column][str(cell)] for cell in table[column]])
    assert fit.log_likelihood_ == pytest.approx(special.logsumexp(terms, 1, fit.weights_).sum())
    assert fit.n_parameters_ == 1 + 2 * (2 + 1 + 2 + 1)
    assert np.mean(fit.predict(table) == group) > 0.95


def test_the_number_of_groups_is_chosen_for_mixed_columns_in_any_frame(survey):
    fit = Mixture(range(1, 5), families={"visits": "poisson"}, random_state=0)
    assert fit.fit(pl.from_pandas(survey[0])).n_components_ == 2


def test_an_unseen_category_counts_as_missing(survey):
    fit = Mixture(2, random_state=0).fit(survey[0])
    with pytest.warns(FitWarning, match="'tin' in column 'plan'"):
        unseen = fit.predict_proba(survey[0].assign(plan="tin"))
    assert_allclose(unseen, fit.predict_proba(survey[0].assign(plan=None)))


@pytest.mark.parametrize(
    ("families", "change", "message"),
    [
        ({"visits": "poisson"}, {"visits": -1}, "column 'visits'.*whole numbers from 0"),
        ({"age": "poisson"}, {}, "column 'age'.*whole numbers from 0"),
        ({"plan": "gaussian"}, {}, "column 'plan'"),
        ({"height": "gaussian"}, {}, "no column 'height'"),
        ("beta", {}, "Unknown family 'beta'"),
    ],
)
def test_a_family_that_does_not_suit_is_refused(survey, families, change, message):
    with pytest.raises(InputError, match=message):
        Mixture(2, families=families).fit(survey[0].assign(**change))
