"""What cannot be exported says so, by name."""

import sys

import numpy as np
import pytest
from export.exported import centres, rows
from models.specimens import SPECIMENS

import miscela
from miscela.families.registry import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::miscela.FitWarning")

EXPORTS = {
    "onnx": lambda model: model.to_onnx(),
    "sql": lambda model: model.to_sql("data"),
    "sklearn": lambda model: model.to_sklearn(),
}


def assert_refused(model, message, targets=EXPORTS):
    for target in targets:
        with pytest.raises(miscela.InputError, match=message):
            EXPORTS[target](model)


@pytest.mark.parametrize("family", sorted(set(FAMILIES) - {"gaussian", "categorical", "ordinal"}))
def test_other_families(family):
    X = np.random.default_rng(0).poisson(5, (60, 2)) + 1.0
    model = miscela.Mixture(1, families=family).fit(X).model_
    assert_refused(model, f"The {family.replace('_', ' ')} family, of column 0, cannot")


def test_categories_go_only_to_sql():
    assert_refused(SPECIMENS["categorical"].model, "column 'c0'.* SQL", ["onnx", "sklearn"])


def test_labels_of_other_types():
    X, groups = rows(60)
    days = groups.astype("datetime64[D]")
    model = miscela.DiscriminantAnalysis().fit(X, days).model_
    assert_refused(model, "Only labels that are all text", ["onnx", "sql"])


@pytest.mark.parametrize(("extra", "package"), [("onnx", "onnx"), ("sql", "sqlglot")])
def test_a_missing_extra_gives_the_command_that_installs_it(extra, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"miscela.export.{extra}", raising=False)
    assert_refused(centres([[0.0]]), f'pip install "{package}>=', [extra])
