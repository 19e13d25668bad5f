"""A model as an object: the containers that it takes, its immutability and its display."""

import copy
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from models.specimens import FULL, MEANS, SPECIMENS, WEIGHTS
from numpy.testing import assert_allclose, assert_array_equal

from miscela import FitWarning, InputError, gaussian_mixture

GAUSSIAN, MIXED = SPECIMENS["gaussian"], SPECIMENS["mixed"]
every_library = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, dict])


@every_library
def test_columns_match_by_name_and_others_are_ignored(make):
    codes = MIXED.codes(10, gaps=0.2)
    shuffled = {"note": ["text"] * 10, **dict(reversed(MIXED.table(codes).items()))}
    assert_allclose(MIXED.model.log_density(make(shuffled)), MIXED.log_density(codes))
    del shuffled["g3"]
    with pytest.raises(InputError, match="lacks the model's column 'g3'"):
        MIXED.model.predict(make(shuffled))


@every_library
def test_imputing_changes_only_the_gaps_of_a_table(make):
    table = {"note": ["a", None] * 5, **MIXED.table(MIXED.codes(10, gaps=0.3))}
    given, expected = make(table), MIXED.model.impute(table)
    filled = MIXED.model.impute(given)
    assert type(filled) is type(given)
    for name in MIXED.names:
        assert np.asarray(filled[name]).tolist() == expected[name].tolist()
        assert pd.isna(np.asarray(given[name])).sum() == pd.isna(table[name]).sum()
    assert pd.isna(np.asarray(filled["note"])).sum() == 5


def test_imputing_keeps_a_data_frames_index_and_types():
    frame = pd.DataFrame(MIXED.table(MIXED.codes(6)), index=list("uvwxyz"))
    frame = frame.astype({"c0": "category", "g1": "float32", "p2": "Int64", "p6": int})
    frame.loc["w", ["c0", "g1", "p2"]] = None
    filled = MIXED.model.impute(frame)
    assert not filled.isna().any(axis=None)
    assert filled.dtypes.drop("p2").equals(frame.dtypes.drop("p2"))
    pd.testing.assert_frame_equal(filled.drop("w"), frame.drop("w"), check_dtype=False)


def test_imputing_an_array_or_a_vector_gives_a_copy_of_its_shape():
    complete = GAUSSIAN.codes(4)
    assert not np.shares_memory(GAUSSIAN.model.impute(complete), complete)
    line = gaussian_mixture([0.5, 0.5], [0, 4], 1)
    assert_array_equal(line.impute([1.0, np.nan]), [1, 2])
    assert line.impute(pd.Series([1.0, None], [7, 9])).to_dict() == {7: 1, 9: 2}


def test_an_unseen_category_counts_as_missing_but_is_not_overwritten():
    model = SPECIMENS["categorical"].model
    with pytest.warns(FitWarning, match="has not seen 'pink'"):
        memberships = model.predict_proba({"c0": ["pink", None], "c1": ["no", "no"]})
    assert_array_equal(*memberships)
    with pytest.warns(FitWarning):
        assert list(model.impute({"c0": ["pink", None], "c1": ["no"] * 2})["c0"]) == [
            "pink",
            "blue",
        ]


def test_no_rows_give_no_answers(specimen):
    model, nothing = specimen.model, np.empty((0, len(specimen.kinds)))
    assert model.predict(nothing).shape == model.typicality(nothing).shape == (0,)
    assert model.predict_proba(nothing).shape == (0, 3 + specimen.noisy)


def test_many_blocks_in_single_precision_agree_with_double():
    rows = GAUSSIAN.codes(70_000, gaps=1e-5).astype(np.float32)
    for method in ("log_density", "typicality", "impute"):
        answer = getattr(GAUSSIAN.model, method)
        assert_allclose(answer(rows), answer(rows.astype(float)), rtol=1e-4, atol=1e-5)


def test_dask_collections_stay_lazy():
    dask_array, dask_frame = (pytest.importorskip(f"dask.{x}") for x in ("array", "dataframe"))
    rows, model = GAUSSIAN.codes(40, gaps=0.2), GAUSSIAN.model
    for method in ("predict_proba", "typicality", "impute"):
        answer = getattr(model, method)
        assert_allclose(answer(dask_array.from_array(rows, (15, 3))).compute(), answer(rows))
    frame = dask_frame.from_pandas(pd.DataFrame(GAUSSIAN.table(rows)), npartitions=2)
    assert_allclose(model.impute(frame).compute(), model.impute(rows))


def test_a_model_cannot_be_changed():
    weights, means = WEIGHTS.copy(), MEANS.copy()
    model = gaussian_mixture(weights, means, FULL)
    weights[:], means[:] = 0, 0
    model.columns.append("extra")
    for name in ("weights", "means", "covariances"):
        with pytest.raises(ValueError, match="read-only"):
            getattr(model, name)[0] = 0
        with pytest.raises(AttributeError):
            setattr(model, name, 0)
    assert len(model.columns) == 3
    assert_allclose(model.log_density(GAUSSIAN.codes(5)), GAUSSIAN.log_density(GAUSSIAN.codes(5)))


def test_copies_and_pickles_predict_the_same(specimen, tmp_path):
    model, table = specimen.model, specimen.table(specimen.codes(9, gaps=0.2))
    joblib.dump(model, tmp_path / "model.joblib")
    mapped = joblib.load(tmp_path / "model.joblib", mmap_mode="r")
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), mapped):
        assert_array_equal(twin.predict_proba(table), model.predict_proba(table))


def test_the_display_names_the_families_and_shows_categories():
    title, header, first, *_ = repr(MIXED.model).splitlines()
    assert title == "Mixture of 3 groups in 7 columns (gaussian, categorical, poisson, VVV)"
    assert header.split()[:4] == ["group", "weight", "c0", "g1"]
    assert first.split()[:5] == ["0", "0.5", "blue", "0", "0.5"]


def test_users_text_stays_text():
    model = gaussian_mixture([1], [[0, 0]], 1, ["<script>x</script>", "a\x1b[2J\nb"])
    assert "<script>" not in model._repr_html_()
    assert "&lt;script&gt;x&lt;/script&gt;" in model._repr_html_()
    assert r"a\x1b[2J\nb" in repr(model)


def test_predicting_imports_no_heavy_library():
    code = (
        "import sys, miscela, numpy; miscela.load;"
        "miscela.gaussian_mixture([1], [0], 1).predict(numpy.ones(1));"
        "print([x for x in ('scipy.special', 'sklearn', 'polars', 'pandas') if x in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
