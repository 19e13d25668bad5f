"""Whatever forms a default fit chooses, its exports give the library's answers."""

import numpy as np
import onnxruntime
import pytest
from forms_tables import CHANGES, analysed, table

import miscela

pytestmark = pytest.mark.filterwarnings("ignore::miscela.FitWarning")


def new_rows(kind):
    """With some that lie far out, or beyond a limit, or where a logarithm has no value."""
    rows = table(kind, seed=1, n=120)[0].to_numpy(writable=True)
    rows[:4] += [[-200, 0, 0], [300, 300, 0], [0, -90, 20], [0, 0, 60]]
    return rows


@pytest.mark.parametrize("kind", CHANGES)
def test_sql(engine, kind):
    model, rows = analysed(kind).model, new_rows(kind)
    engine.load(dict(zip("abc", rows.T.tolist(), strict=True)))
    found = engine.apply(model, outputs=["group", "log_density"])
    assert found["group"] == model.predict(rows).tolist()
    assert found["log_density"] == pytest.approx(model.log_density(rows), rel=1e-7)


@pytest.mark.parametrize("kind", CHANGES)
def test_onnx_with_gaps(kind):
    model, rows = analysed(kind).model, new_rows(kind)
    rows[np.random.default_rng(0).random(rows.shape) < 0.1] = np.nan
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    labels, memberships, log_densities = session.run(None, {"X": rows})
    assert labels.tolist() == model.predict(rows).tolist()
    np.testing.assert_allclose(memberships, model.predict_proba(rows), atol=1e-7)
    np.testing.assert_allclose(log_densities, model.log_density(rows), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("kind", ["skew", "long tail below"])
def test_scikit_learn(kind):
    model, rows = analysed(kind).model, table(kind, seed=1)[0].to_pandas()
    found = model.to_sklearn().predict_proba(rows)
    np.testing.assert_allclose(found, model.predict_proba(rows), atol=1e-9)


def test_scikit_learn_has_no_floor():
    with pytest.raises(miscela.InputError, match="a floor"):
        analysed("limits").model.to_sklearn()
