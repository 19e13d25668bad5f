"""Graphs run in ONNX Runtime, against the library."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from export.exported import DENSITIES, FITS, assert_close, centres, fitted, rows, with_gaps
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import miscela

pytestmark = pytest.mark.filterwarnings("ignore::miscela.FitWarning")

OWN_GAPS = "cosine", "factor"  # each has a test of its own for those


def run(model, X):
    graph, options = model.to_onnx(), onnxruntime.SessionOptions()
    onnx.checker.check_model(graph, full_check=True)
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        graph.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"X": X}), strict=True))


def assert_same(model, X):
    found = run(model, X)
    assert found.pop("label").tolist() == model.predict(X).tolist()
    if hasattr(model, "log_density"):
        assert_close(found.pop("log_density"), model.log_density(X))
        assert_close(found.pop("probabilities"), model.predict_proba(X))
    assert not found


@pytest.mark.parametrize("shift", [0.0, 1e9])
@pytest.mark.parametrize("name", FITS)
def test_every_row_gets_the_librarys_answer(name, shift):
    X = rows(seed=1, shift=shift)[0]
    X[:5] += 300
    assert_same(fitted(name, shift), X if name in OWN_GAPS else np.vstack([X, with_gaps(X)]))


def test_gaps_under_factors_whose_noise_is_near_zero():
    """The library keeps only seven digits here, so SciPy is the judge."""
    model, X = fitted("factor"), with_gaps(rows(80, seed=1)[0])[:-1]
    assert model.noise_variances.min() < 1e-6
    expected = [
        logsumexp(
            [
                multivariate_normal(mean[seen], matrix[np.ix_(seen, seen)]).logpdf(row[seen])
                for mean, matrix in zip(model.means, model.covariances, strict=True)
            ],
            b=model.weights,
        )
        for row, seen in zip(X, ~np.isnan(X), strict=True)
    ]
    found = run(model, X)
    assert_close(found["log_density"], expected)
    assert found["label"].tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("name", ["VVV", "VVI", "factor", "linear", "kmeans", "cosine"])
@pytest.mark.parametrize("n_rows", [0, 1])
def test_a_batch_may_be_tiny(name, n_rows):
    model, X = fitted(name), rows()[0]
    assert run(model, X[:n_rows])["label"].tolist() == model.predict(X)[:n_rows].tolist()


def test_one_column_and_a_group_of_no_weight():
    model = miscela.gaussian_mixture([0.0, 0.4, 0.6], [0, 1, 2], [1, 0.5, 2])
    assert_same(model, np.array([[-3.0], [0.0], [1.0], [np.nan], [40.0]]))


def test_a_row_without_a_direction():
    model = centres([[0.0, 1.0], [1.0, 0.0]], metric="cosine")
    assert_same(model, np.array([[0, 0], [np.nan, np.nan], [3e-200, 1e-200], [3e200, 1e200]]))
    assert run(model, np.array([[np.nan, 1.0], [1.0, 0.0]]))["label"].tolist() == [-1, 1]


@pytest.mark.parametrize(
    ("name", "no_label"),
    {"VVV": -1, "kmeans": -1, "linear": "", "two classes": -1, "quadratic": -2}.items(),
)
def test_infinity_gets_no_group_and_spares_the_other_rows(name, no_label):
    model, X = fitted(name), rows(3)[0]
    expected = model.predict(X).tolist()
    X[1, 2] = -np.inf
    found = run(model, X)
    assert found["label"].tolist() == [expected[0], no_label, expected[2]]
    if name in DENSITIES:
        assert np.isnan(found["log_density"]).tolist() == [False, True, False]
        assert np.isnan(found["probabilities"][1]).all()


def test_the_graph_names_its_columns_and_has_one_input():
    graph = fitted("VVV").to_onnx()
    assert [(each.name, each.type.tensor_type.elem_type) for each in graph.graph.input] == [
        ("X", onnx.TensorProto.DOUBLE)
    ]
    assert json.loads(graph.metadata_props[0].value) == fitted("VVV").columns
