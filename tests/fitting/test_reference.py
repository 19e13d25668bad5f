"""Values from mclust, norm and poLCA, on data that cannot ship with the project."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from miscela import GaussianMixture, Mixture

pytestmark = pytest.mark.filterwarnings("ignore::miscela.FitWarning")


@pytest.fixture(scope="module")
def reference(shared):
    def load(name, *keys):
        entry = json.loads((shared / "reference" / f"{name}.json").read_text())
        for key in keys:
            entry = entry[key]
        table = pd.read_csv(shared / "reference" / entry["file"])
        return entry, table.drop(index=entry.get("dropped_rows", []))

    return load


def start_at(parameters, k):
    weights = np.array(parameters["weights"][:k])
    return {
        "weights_init": weights / weights.sum(),
        "means_init": parameters["means"],
        "precisions_init": np.linalg.inv(parameters["covariances"]),
    }


@pytest.mark.parametrize("name", ["faithful", "iris", "diabetes", "galaxies"])
def test_every_structure_reaches_mclusts_optimum_from_its_partition(reference, name):
    entry, table = reference("em_from_partition", name)
    X, k = table[entry["columns"]], entry["k"]
    for structure, expected in entry["fits"].items():
        settings = {"covariance_type": structure, "reg_covar": 0}
        first = GaussianMixture(k, **settings).fit(X, labels=entry["partition"])
        start = start_at(
            {name: getattr(first, f"{name}_") for name in ("weights", "means", "covariances")}, k
        )
        fit = GaussianMixture(k, **settings, **start).fit(X)
        target = expected["loglik" if expected["trusted"] else "loglik_independent"]
        assert fit.log_likelihood_ == pytest.approx(target, abs=1e-4), structure
        assert fit.n_parameters_ == expected["n_params"], structure


@pytest.mark.parametrize("name", ["iris", "galaxies"])
def test_a_selection_matches_or_beats_mclusts_table(reference, name):
    entry, table = reference("bic_tables", name)
    search = GaussianMixture(range(1, 10), covariance_type="auto", reg_covar=0, random_state=0)
    rows = search.fit(table[entry["columns"]]).selection_
    ours = {(row["covariance_type"], row["n_components"]): row["log_likelihood"] for row in rows}
    sound = [cell for cell in entry["cells"] if (cell["min_rel_eigenvalue"] or 0) > 1e-6]
    matched = [ours[cell["model"], cell["k"]] >= cell["loglik"] - 0.01 for cell in sound]
    assert np.mean(matched) >= 0.95


@pytest.mark.parametrize("name", ["airquality", "penguins"])
def test_gaps_give_norms_estimate(reference, name):
    entry, table = reference("missing", name)
    fit = GaussianMixture().fit(table[entry["columns"]])
    assert fit.log_likelihood_ == pytest.approx(entry["loglik"], abs=1e-3)
    assert fit.n_parameters_ == entry["n_params"]
    assert_allclose(fit.means_[0], entry["mean"], rtol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_latent_classes_match_polca(reference, seed):
    entry, table = reference("latent_class", "carcinoma")
    for expected in entry["fits"]:
        fit = Mixture(expected["k"], random_state=seed).fit(table[entry["columns"]])
        assert fit.log_likelihood_ >= expected["loglik"] - 1e-3
        assert fit.n_parameters_ == expected["n_params"]


@pytest.mark.parametrize("name", ["iris", "diabetes", "banknote"])
@pytest.mark.parametrize("structure", ["EEE", "VVV"])
def test_some_labels_match_mclust(reference, name, structure):
    entry, table = reference("discriminant", "classification", name)
    train = table.iloc[entry["train_rows"]]
    codes = np.unique(train[entry["label_column"]], return_inverse=True)[1]
    labels = np.where(entry["labelled_mask"], codes, -1)
    mixture = GaussianMixture(len(entry["classes"]), covariance_type=structure, random_state=0)
    mixture.fit(train[entry["columns"]], labels=labels)
    expected = entry["semi_supervised"][structure]
    assert mixture.log_likelihood_ >= expected["loglik_independent"] - 1e-3
    assert mixture.n_parameters_ == expected["n_params"]


def test_noise_matches_mclust(reference):
    entry, table = reference("discriminant", "noise")
    fit = GaussianMixture(2, noise=True, random_state=0).fit(table[entry["columns"]])
    assert fit.model_.noise_density == pytest.approx(entry["noise_density"])
    assert fit.log_likelihood_ == pytest.approx(entry["loglik"], abs=1e-3)
    assert fit.n_parameters_ == entry["n_params"]


def test_the_prior_matches_mclust(reference):
    entry, table = reference("discriminant", "prior")
    fit = GaussianMixture(3, prior="default", random_state=0).fit(table[entry["columns"]])
    assert fit.log_likelihood_ == pytest.approx(entry["loglik"], abs=1e-3)


def test_weights_match_mclust(reference):
    entry, table = reference("discriminant", "weighted")
    start = {"means_init": entry["means"], "precisions_init": np.linalg.inv(entry["covariances"])}
    same, searched = (
        GaussianMixture(3, random_state=0, **given).fit(
            table[entry["columns"]], sample_weight=entry["sample_weight"]
        )
        for given in (start, {})
    )
    assert same.log_likelihood_ == pytest.approx(entry["loglik_weighted_sum"], abs=1e-3)
    assert searched.log_likelihood_ > same.log_likelihood_ - 1e-3
