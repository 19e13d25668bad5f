"""Von Mises-Fisher mixtures, against SciPy, closed forms and the reference values."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats
from sklearn.metrics import adjusted_rand_score

import miscela
from miscela import InputError
from miscela.families.vmf import (
    Caps,
    VonMisesFisherFamily,
    concentrations_for,
    log_peaks,
    mean_lengths,
)
from miscela.kernels.mixing import Block


def simulated(n, d, concentrations, seed=0):
    rng = np.random.default_rng(seed)
    means = stats.uniform_direction(d).rvs(len(concentrations), random_state=rng)
    pairs = zip(means, concentrations, strict=True)
    rows = np.vstack([stats.vonmises_fisher(*pair).rvs(n, random_state=rng) for pair in pairs])
    order = rng.permutation(len(rows))
    return rows[order], np.repeat(np.arange(len(means)), n)[order]


def mixture(k=2):
    return miscela.Mixture(k, families="vmf", random_state=0)


ROWS, GROUPS = simulated(150, 5, [20, 60])
LENGTHS = np.random.default_rng(0).lognormal(0, 1, (300, 1))


@pytest.fixture(scope="module")
def fit():
    return mixture().fit(ROWS)


def test_the_reference_likelihood(shared):
    case = json.loads((shared / "reference" / "models.json").read_text())["vmf_wine"]
    found = mixture(3).fit(pd.read_csv(shared / "reference" / case["file"])[case["columns"]])
    assert found.n_parameters_ == case["n_params"]
    assert found.log_likelihood_ == pytest.approx(case["loglik"], abs=1e-5)
    assert_allclose(np.sort(found.concentrations_), np.sort(case["params"]["kappa"]), rtol=1e-4)


@pytest.mark.parametrize("d", [2, 3, 13, 384, 1500])
def test_the_normaliser_is_scipys_wherever_that_is_finite(d):
    concentrations = np.logspace(-3, 8, 60)
    scaled, above = (special.ive(d / 2 + step, concentrations) for step in (-1, 0))
    concentrations, scaled, above = (x[above > 1e-290] for x in (concentrations, scaled, above))
    wanted = (d / 2 - 1) * np.log(concentrations) - d / 2 * np.log(2 * np.pi) - np.log(scaled)
    assert_allclose(log_peaks(d, concentrations), wanted, rtol=1e-12)
    assert_allclose(mean_lengths(d, concentrations), above / scaled, rtol=1e-11)


@pytest.mark.parametrize(("d", "concentration"), [(384, 0), (384, 1), (4096, 50), (4096, 900)])
def test_the_density_integrates_to_one_where_the_bessel_function_underflows(d, concentration):
    rim = np.log(2) + (d - 1) / 2 * np.log(np.pi) - special.gammaln((d - 1) / 2)
    peak = rim + log_peaks(d, np.array([concentration], float))[0]
    angles = np.linspace(0.01, 3.13, 20_001)
    logs = peak + concentration * (np.cos(angles) - 1) + (d - 2) * np.log(np.sin(angles))
    assert integrate.trapezoid(np.exp(logs), angles) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("d", [2, 3, 384, 5000])
def test_the_concentration_is_recovered_from_the_mean_length(d):
    concentrations = np.logspace(-6, 9, 46)
    found = concentrations_for(d, mean_lengths(d, concentrations))
    assert_allclose(found, concentrations, rtol=1e-6)


def test_one_component_is_scipys_fit():
    direction, concentration = stats.vonmises_fisher.fit(ROWS)
    found = mixture(1).fit(ROWS)
    assert_allclose(found.directions_[0], direction)
    assert found.concentrations_[0] == pytest.approx(concentration, rel=1e-9)
    wanted = stats.vonmises_fisher(direction, concentration).logpdf(ROWS)
    assert_allclose(found.score_samples(ROWS), wanted, atol=1e-8)


def test_lengths_do_not_matter_and_rows_without_one_count_nowhere(fit):
    rows = np.vstack([ROWS * LENGTHS**40, np.zeros(5), np.full(5, np.nan)])
    found = mixture().fit(rows)
    assert found.log_likelihood_ == pytest.approx(fit.log_likelihood_, abs=1e-5)
    assert_allclose(found.predict_proba(rows[-2:]), [found.weights_] * 2)
    assert np.isnan(found.model_.typicality(rows[-2:])).all()


def test_embeddings_in_single_precision():
    rows, groups = simulated(200, 384, [150, 400, 3000])
    found = mixture(range(1, 6)).fit(rows.astype(np.float32))
    assert adjusted_rand_score(groups, found.predict(rows)) == 1
    assert_allclose(np.sort(found.concentrations_), [150, 400, 3000], rtol=0.05)
    assert "covariances_" not in vars(found)


@pytest.mark.parametrize(("d", "concentration"), [(2, 0), (2, 3), (3, 1e9), (5, 8), (384, 200)])
def test_samples_have_the_moments_and_even_typicality(d, concentration):
    family, groups = VonMisesFisherFamily(d), np.zeros(10_000, int)
    caps = Caps(np.eye(1, d), np.array([concentration], float))
    rows = family.draw(caps, groups, np.random.default_rng(0))
    assert_allclose(np.linalg.norm(rows, axis=1), 1)
    theirs = stats.vonmises_fisher(caps.directions[0], max(concentration, 1e-6))
    assert stats.ks_2samp(rows[:, 0], theirs.rvs(5000, random_state=0)[:, 0]).pvalue > 0.001
    spreads = np.sqrt(family.variances(caps)[0])
    assert (abs(rows.mean(0) - family.expectations(caps)[0]) < 0.05 * spreads).all()
    assert_allclose(rows.std(0), spreads, rtol=0.05)
    chances = np.exp(-family.surprises(caps, Block(rows), groups, None)[:, 0])
    assert stats.kstest(chances, "uniform").pvalue > 0.001


def test_typicality_on_the_ordinary_sphere_has_a_closed_form():
    rows = simulated(50, 3, [6])[0]
    model = mixture(1).fit(rows).model_
    (concentration,), cosines = model.concentrations, rows @ model.directions[0]
    wanted = np.expm1(concentration * (cosines + 1)) / np.expm1(2 * concentration)
    assert_allclose(model.typicality(rows), wanted, rtol=1e-5)


def test_tied_rows_are_a_spike_with_a_warning():
    with pytest.warns(miscela.FitWarning, match="share one direction"):
        found = mixture().fit(np.vstack([ROWS[GROUPS == 0], -ROWS[GROUPS == 0][[0] * 40]]))
    assert np.isfinite(found.log_likelihood_)


def test_rows_of_one_direction_get_the_floor_and_a_warning():
    with pytest.warns(miscela.FitWarning, match="next to no spread"):
        mixture(1).fit(LENGTHS * ROWS[0])


def test_files_pickles_and_batches(fit, tmp_path):
    fit.model_.save(path := tmp_path / "model.json")
    assert json.loads(path.read_text())["format_version"] == 2
    assert_array_equal(miscela.load(path).log_density(ROWS), fit.score_samples(ROWS))
    rows, online = simulated(5000, 5, [20, 60])[0], mixture()
    for batch in np.split(rows, 20):
        online = pickle.loads(stored := pickle.dumps(online.partial_fit(batch)))
    assert b"miscela." not in stored
    assert online.score(rows) == pytest.approx(mixture().fit(rows).score(rows), abs=1e-3)


@pytest.mark.parametrize("d", [2, 3, 12])
def test_an_analysis_reports_on_the_directions(d, tmp_path):
    rows = simulated(150, d, [30, 90], seed=1)[0] * LENGTHS
    options = {"holdout": 0.3, "unusual": 0.01, "report": tmp_path / "report.html"}
    found = miscela.fit(rows, k="1-3", family="vmf", **options)
    text = " ".join(str(found).split())
    assert "von Mises-Fisher mixture" in text
    assert "look like them in every column" in text
    assert "Concentration" in options["report"].read_text()
    assert len(found.to_dict()["concentrations"]) == 2


def test_refusals(fit):
    gapped = np.where(np.eye(300, 5), np.nan, ROWS)
    for method in mixture().fit, fit.predict:
        with pytest.raises(InputError, match="has no direction"):
            method(gapped)
    with pytest.raises(InputError, match="all zeros"):
        mixture().fit(0 * ROWS)
    with pytest.raises(InputError, match="at least two columns"):
        mixture().fit(ROWS[:, :1])
    with pytest.raises(InputError, match="vmf family has no marginal"):
        fit.model_.marginal([0, 1])
    with pytest.raises(InputError, match="vmf family has no marginal or conditional"):
        fit.model_.condition({0: 0.5})
