"""A family that the package has never heard of: all that it takes is a class and an entry."""

import json
import pickle
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import miscela
from miscela.domains import Domain
from miscela.families.family import IndependentFamily
from miscela.families.registry import FAMILIES


class Exponentials(NamedTuple):
    means: np.ndarray


class ExponentialFamily(IndependentFamily):
    name, title = "exponential", "exponential"
    legend = "Waiting times show the mean."
    domain = Domain("waiting time", "waiting times", rule="from 0 up", outside=lambda x: x < 0)
    has_free_spread = False

    def log_densities(self, components, block):
        cells = -block.rows[:, None] / components.means - np.log(components.means)
        return np.nansum(cells, axis=2)

    def statistics(self, components, block, responsibilities):
        seen = ~np.isnan(block.rows)
        return responsibilities.T @ np.nan_to_num(block.rows), responsibilities.T @ seen

    def update(self, components, stats, counts):
        return Exponentials(np.maximum(stats[0], 1e-12) / np.maximum(stats[1], 1e-12))

    def start(self, block, responsibilities):
        return self.update(None, self.statistics(None, block, responsibilities), None)

    def movement(self, before, after):
        return after.means / before.means - 1

    def draw(self, components, groups, rng):
        return rng.exponential(components.means[groups])

    def expectations(self, components):
        return components.means

    def variances(self, components):
        return components.means**2

    @classmethod
    def decode(cls, fields, n_components, columns):
        return cls(len(columns)), Exponentials(fields.positive("means", n_components, len(columns)))


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FAMILIES, "exponential", ExponentialFamily)


MEANS = np.array([[1.0, 2.0], [30.0, 80.0]])
RNG = np.random.default_rng(0)
GROUPS = RNG.integers(2, size=800)
TABLE = pd.DataFrame(RNG.exponential(MEANS[GROUPS]), columns=["wait", "stay"])
TABLE["height"] = RNG.normal(160 + 20 * GROUPS, 5)
TIMES = TABLE[["wait", "stay"]]


def test_it_fits_through_the_estimator_with_scipys_likelihood():
    fit = miscela.Mixture([1, 2, 3], families="exponential", random_state=0).fit(TIMES)
    assert (fit.n_components_, fit.n_parameters_) == (2, 5)
    assert_allclose(fit.means_, MEANS, rtol=0.15)
    densities = stats.expon.pdf(TIMES.to_numpy()[:, None], scale=fit.means_).prod(2)
    assert fit.log_likelihood_ == pytest.approx(np.log(densities @ fit.weights_).sum())


def test_it_joins_other_families_with_missing_values_and_survives_a_pickle():
    table = TABLE.mask(np.random.default_rng(1).random(TABLE.shape) < 0.1)
    families = dict.fromkeys(TIMES, "exponential")
    fit = miscela.Mixture(2, families=families, random_state=0).fit(table)
    assert fit.families_ == families | {"height": "gaussian"}
    assert np.mean(fit.predict(table) == GROUPS) > 0.97
    assert not fit.model_.impute(table).isna().any().any()
    copy = pickle.loads(pickle.dumps(fit))
    assert_array_equal(copy.partial_fit(table[:50]).means_, fit.partial_fit(table[:50]).means_)


@pytest.mark.parametrize("columns", [["wait"], ["wait", "stay"]])
def test_it_is_summarised_reported_saved_and_loaded(tmp_path, columns):
    saved, report = tmp_path / "model.json", tmp_path / "report.html"
    options = {"family": "exponential", "holdout": 0.2, "save": saved, "report": report}
    found = miscela.fit(TABLE, k="1-2", columns=columns, **options)
    for shown in " ".join(str(found).split()), report.read_text():
        assert "exponential mixture" in shown
        assert ExponentialFamily.legend in shown
    assert found.to_dict()["families"] == dict.fromkeys(columns, "exponential")
    assert_array_equal(miscela.load(saved).predict_proba(TABLE), found.model.predict_proba(TABLE))


def test_only_its_files_are_of_a_newer_format(tmp_path, monkeypatch):
    versions = []
    for family in "gaussian", "exponential":
        miscela.Mixture(families=family).fit(TIMES).model_.save(path := tmp_path / "model.json")
        versions.append(json.loads(path.read_text())["format_version"])
    assert versions == [1, 2]
    path.write_text(path.read_text().replace('"format_version": 2', '"format_version": 99'))
    with pytest.raises(miscela.InputError, match="Upgrade miscela"):
        miscela.load(path)


def test_its_domain_is_checked_wherever_rows_come_in():
    fit = miscela.Mixture(2, families="exponential", random_state=0).fit(TIMES)
    wrong = TIMES.assign(stay=-TIMES.stay)
    for method in fit.predict, fit.partial_fit, fit.fit:
        with pytest.raises(miscela.InputError, match=r"column 'stay'.* must be from 0 up"):
            method(wrong)
    with pytest.raises(miscela.InputError, match="is not a waiting time"):
        miscela.fit(wrong, family={"stay": "exponential"})


def test_what_it_does_not_define_is_refused_by_name():
    model = miscela.Mixture(2, families="exponential", random_state=0).fit(TIMES).model_
    with pytest.raises(miscela.InputError, match="The exponential family has no typicality"):
        model.typicality(TIMES)
    with pytest.raises(miscela.InputError, match="The exponential family has no cutoffs"):
        model.marginal("wait").cutoffs()


def test_an_unknown_name_is_an_error():
    with pytest.raises(miscela.InputError, match=r"Unknown family 'weibul'.*'exponential'"):
        miscela.Mixture(families="weibul").fit(TIMES)
    with pytest.raises(miscela.InputError, match=r"exponential, not 'weibul'"):
        miscela.fit(TIMES, family="weibul")
