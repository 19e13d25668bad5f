"""`miscela.cluster`, the command and the estimator, as their users meet them."""

import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.utils.estimator_checks import parametrize_with_checks

import miscela
from miscela import Clustering, InputError, plots

RNG = np.random.default_rng(0)
TRUTH = RNG.permutation(np.repeat(range(3), [150, 100, 50]))
TABLE = pd.DataFrame(
    {
        "id": np.arange(300),
        "income": RNG.lognormal(9 + 2 * TRUTH, 0.25),
        "age": RNG.normal(np.array([30, 60, 45])[TRUTH], 3),
        "visits": RNG.poisson(np.array([30, 3, 80])[TRUTH]),
        "plan": np.array(["basic", "gold", "trial"])[TRUTH],
        "class": np.array(["x", "y", "z"])[TRUTH],
    }
)
TABLE.loc[::17, "age"] = np.nan
USED = ["income", "age", "visits", "plan"]


@pytest.fixture(scope="module")
def found():
    return miscela.cluster(TABLE)


def test_a_mixed_table_gives_its_groups_described_in_its_own_units(found):
    rows, record = found.assign(), found.to_dict()
    assert_array_equal(rows["group"], TRUTH)
    assert list(rows)[len(list(TABLE)) :] == ["group", "p_0", "p_1", "p_2", "uncertainty"]
    assert (record["n_groups"], record["columns"]) == (3, USED)
    assert record["skipped"]["class"] == "known classes"
    by_group = TABLE.groupby(TRUTH)[USED[:3]]
    assert_allclose(np.array(record["means"])[:, :3], by_group.mean())
    assert_allclose(np.array(record["spreads"])[:, :3], by_group.std(ddof=0))
    assert min(record["stability"]) > 0.9
    assert record["confidence"] > 0.85
    assert [TRUTH[each].tolist() for each in record["exemplars"]] == [[0] * 3, [1] * 3, [2] * 3]
    summary = " ".join(str(found).split())
    for said in (
        f"The confidence is {found.to_dict()['confidence']:.2f}",
        "plan = gold in 100%",
        "high visits",
        "closely match class",
    ):
        assert said in summary
    assert not found.warnings


def test_the_model_predicts_saves_and_loads(found, tmp_path):
    found.model.save(path := tmp_path / "model.json")
    assert json.loads(path.read_text())["format_version"] >= 3  # for its baseline
    for model in found.model, miscela.load(path), pickle.loads(pickle.dumps(found.model)):
        assert_array_equal(model.predict(TABLE.iloc[:, ::-1]), found.assign()["group"])
        assert_allclose(model.predict_proba(TABLE), found.assign().filter(like="p_"), atol=1e-12)
        assert repr(model) == repr(found.model)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (r'"numeric": \[\d', '"numeric": [9', "positions that exist"),
        (r'"scales": \[', '"scales": [1, ', "scales must be an array"),
        (r'"groups": \[[^]]*', '"groups": [0, 0, 0', "groups must"),
    ],
)
def test_a_damaged_model_file_is_refused(found, tmp_path, old, new, complaint):
    found.model.save(path := tmp_path / "model.json")
    path.write_text(re.sub(old, new, path.read_text()))
    with pytest.raises(InputError, match=complaint):
        miscela.load(path)


def test_regroup_gives_what_k_gives_and_leaves_the_first_answer(found):
    for k in 1, 2, 5:
        other = found.regroup(k)
        assert other.to_dict()["n_groups"] == other.assign()["group"].nunique() == k
        assert other.to_dict()["alternatives"][0]["n_groups"] == 3
    assert other.assign().equals(miscela.cluster(TABLE, k=5).assign())
    assert other.regroup(3).assign().equals(found.assign())
    assert miscela.cluster(TABLE, k="2-4").to_dict()["n_groups"] == 3


def test_each_alternative_is_what_the_record_says_and_differs_from_the_others(found):
    listed, seen = found.to_dict()["alternatives"], [found.assign()["group"]]
    assert len(listed) == 3
    for at, entry in enumerate(listed):
        other = found.alternative(at)
        assert {key: other.to_dict()[key] for key in entry} == entry
        assert entry["confidence"] < found.to_dict()["confidence"]
        assert max(ari(each, other.assign()["group"]) for each in seen) < 0.9
        seen.append(other.assign()["group"])
    assert other.alternative(0).assign().equals(found.assign())
    with pytest.raises(InputError, match="no alternative 3"):
        found.alternative(3)


def test_the_order_and_units_of_the_columns_do_not_matter(found):
    changed = TABLE.assign(income=TABLE.income / 1e3, age=TABLE.age * 12).iloc[:, ::-1]
    assert_array_equal(miscela.cluster(changed).assign()["group"], found.assign()["group"])


def test_one_skewed_population_is_one_group_and_a_fit_that_slices_it_points_here():
    values = np.random.default_rng(0).lognormal(size=500)
    assert "no evidence of groups" in str(miscela.cluster(values))
    assert "miscela cluster" in " ".join(str(miscela.fit(values, family="gaussian")).split())
    assert "miscela cluster" not in " ".join(str(miscela.fit(TABLE[["age"]], "1-4")).split())


def test_rows_with_no_value_or_no_weight_do_not_count():
    padded = pd.concat([TABLE[USED].assign(w=1), TABLE[USED][:20].assign(w=0, age=500)])
    padded = padded.reset_index(drop=True).reindex(range(330)).fillna({"w": 1})
    found = miscela.cluster(padded, weights="w")
    assert_allclose(found.model.weights, np.bincount(TRUTH) / 300)
    assert_array_equal(found.assign()["group"][320:], -1)
    assert_array_equal(found.model.predict(padded), found.assign()["group"])


def test_a_few_heavy_rows_do_not_hide_the_groups():
    weighted = TABLE[USED].assign(w=np.where(TABLE.index == 0, 1e4, 1))
    assert ari(TRUTH, miscela.cluster(weighted, weights="w").assign()["group"]) > 0.95


def test_the_analysis_is_pickled_and_refuses_plots_that_it_has_nothing_for(found):
    assert str(pickle.loads(pickle.dumps(found)).regroup(2)) == str(found.regroup(2))
    for plot in plots.selection, plots.trace:
        with pytest.raises(InputError, match="This plot needs"):
            plot(found)


def test_a_column_of_embeddings_counts_as_its_numbers():
    vectors = RNG.normal(size=(3, 64))[TRUTH] + RNG.normal(size=(300, 64))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    table = pl.DataFrame(
        {"text": [f"doc {at}" for at in range(300)], "embedding": vectors.tolist()}
    )
    found = miscela.cluster(table)
    assert "cosine" in str(found)
    assert found.assign().columns[:3] == ["text", "embedding", "group"]
    assert ari(TRUTH, found.assign()["group"]) == 1
    for same in table, table.to_pandas(), table.to_arrow():
        assert_array_equal(found.model.predict(same), found.assign()["group"])
    assert ari(TRUTH, Clustering(random_state=0).fit_predict(table["embedding"].to_frame())) == 1


def test_streams_and_dask_frames_give_the_groups_of_a_table_in_memory(tmp_path):
    import dask.dataframe as dd

    rows, truth = make_moons(6000, noise=0.06, random_state=0)
    table = pd.DataFrame(rows, columns=["a", "b"])
    table.to_parquet(path := tmp_path / "moons.parquet")
    expected, lazy = miscela.cluster(table), dd.from_pandas(table, npartitions=3)
    groups = expected.assign()["group"]
    assert ari(truth, groups) > 0.99
    for source in miscela.stream(path), lazy:
        found = miscela.cluster(source)
        assert_array_equal(found.assign()["group"], groups)
        assert found.to_dict()["exemplars"] == expected.to_dict()["exemplars"]
    assert_array_equal(np.asarray(Clustering(random_state=0).fit(lazy).labels_), groups)


@pytest.mark.parametrize("columns", [USED, ["age"], ["age", "income"], ["plan", "class"]], ids=str)
def test_the_report_opens_with_a_map(columns, tmp_path):
    table = TABLE[columns].add_prefix("<b>$")
    found = miscela.cluster(table, columns=list(table), report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.index("<img") < page.index("The groups</h2>")
    assert ("Other groupings" in page) == bool(found.to_dict()["alternatives"])
    assert "<b>" not in page + found._repr_html_()
    assert plots.profiles(found).has_data()


def test_the_command_writes_what_predict_then_repeats(tmp_path):
    def run(*words):
        command = [sys.executable, "-m", "miscela", *words]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout

    TABLE.to_csv(tmp_path / "in.csv", index=False)
    record = json.loads(run("cluster", "in.csv", "--json", "--out", "out.csv", "--save", "m.json"))
    assert record["n_groups"] == 3
    assert run("predict", "m.json", "in.csv") == (tmp_path / "out.csv").read_text()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"covariance": "full"}, "option of fit"),
        ({"metric": "manhattan"}, "--metric must be"),
        ({"family": {"visits": "poisson"}}, "which columns are categorical"),
        ({"k": 301}, "at least as many rows"),
        ({"min_size": 0}, "--min-size must be"),
        ({"min_size": 301}, "only 300 rows"),
        ({"min_size": 0.3, "k": 4}, "too few rows for 4 groups"),
        ({"cyclic": "age"}, "its period"),
        ({"cyclic": {"age": -1}}, "above 0"),
        ({"cyclic": {"plan": 3}}, "has categories"),
        ({"cyclic": {"age": 9}, "columns": ["income"]}, "not among the columns to fit"),
    ],
)
def test_what_does_not_apply_is_refused(options, complaint):
    with pytest.raises(InputError, match=complaint):
        miscela.cluster(TABLE, **options)


def test_fit_does_not_load_what_only_cluster_needs():
    code = (
        "import sys, miscela; miscela.fit([1.0, 2, 4, 7], 1); "
        "print(*[name for name in sys.modules if 'cluster' in name and 'scipy' in name])"
    )
    assert not subprocess.check_output([sys.executable, "-c", code], text=True).strip()


def test_the_estimator_agrees_with_the_function(found):
    fit = Clustering(random_state=0).fit(TABLE[USED])
    assert_array_equal(fit.labels_, found.assign()["group"])
    assert_allclose(fit.stability_, found.to_dict()["stability"])
    assert b"miscela." not in pickle.dumps(fit)
    assert Clustering(2).fit_predict(TABLE[USED]).max() == 1


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [Clustering(random_state=0)],
    expected_failed_checks=lambda _: {
        f"check_estimator_sparse_{kind}": "the check takes any `predict_proba` for a classifier's"
        for kind in ("array", "matrix")
    },
)
def test_the_estimator_keeps_scikit_learns_conventions(estimator, check):
    check(estimator)
