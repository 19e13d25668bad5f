"""What people share holds no row and no folder."""

import json
import pickle
import re

import numpy as np
import polars as pl
import pytest
from forms_tables import analysed, table

import miscela

pytestmark = pytest.mark.filterwarnings("ignore::miscela.FitWarning")


def numbers_in(model):
    return np.array(re.findall(r"-?\d+\.\d+", model.dumps()), float)


@pytest.mark.parametrize("subject", [None, "who"])
def test_a_model_holds_no_value_of_a_covariate(subject):
    salaries = np.random.default_rng(0).lognormal(10.5, 0.3, 80).round(2).repeat(5)
    rows = table("skew")[0].with_columns(salary=salaries, who=np.arange(400) // 5)
    model = miscela.fit(rows, 2, columns="c", covariates="salary", subject=subject).model
    assert not np.isin(salaries, numbers_in(model)).any()
    assert model.sample(5000, 0)["salary"].mean() == pytest.approx(salaries.mean(), rel=0.03)


@pytest.mark.parametrize("kind", ["skew", "long tail below"])
def test_forms_hold_no_value(kind):
    values, stored = table(kind)[0].to_numpy().ravel(), numbers_in(analysed(kind).model)
    assert not np.isclose(values[:, None], np.append(stored, 1000 * stored), 1e-9, 0).any()


def test_a_pickle_after_partial_fit_holds_no_row():
    rows = table("skew")[0].to_numpy()
    stored = pickle.dumps(miscela.GaussianMixture(2, random_state=0).partial_fit(rows))
    assert not any(value.tobytes() in stored for value in rows[:, 0])
    assert pickle.loads(stored).partial_fit(rows).n_components_ == 2


@pytest.mark.parametrize("verb", [miscela.fit, miscela.cluster])
@pytest.mark.parametrize("name", ["1.csv", "*.csv"])
def test_a_report_and_a_record_name_no_folder(verb, name, tmp_path):
    (folder := tmp_path / "northwind").mkdir()
    rows = table("skew")[0].with_columns(c=pl.when(pl.row_index() == 3).then(9e3).otherwise("c"))
    for part, own in enumerate(rows.iter_slices(200), 1):
        own.write_csv(folder / f"{part}.csv")
    found = verb(folder / name, 2, save=folder / "model.json", report=folder / "page.html")
    shared = (folder / "page.html").read_text("utf-8") + json.dumps(found.to_dict())
    assert name in shared
    assert "northwind" not in shared
