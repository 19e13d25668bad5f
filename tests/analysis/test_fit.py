import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import miscela

MEASUREMENTS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
ADDED = ["group", "p_0", "p_1", "p_2", "uncertainty", "log_density"]


def test_picks_the_measurements_and_says_why_not_the_rest(three_groups):
    found = three_groups.to_dict()
    assert found["columns"] == MEASUREMENTS
    assert found["skipped"]["year"] == "years"
    assert set(found["skipped"]) == {"species", "island", "sex", "year"}
    assert "year (years)" in " ".join(str(three_groups).split())


def test_assigned_rows_follow_bayes_rule(three_groups, penguins):
    rows, model = three_groups.assign(), three_groups.model
    assert rows.columns == pl.read_csv(penguins).columns + ADDED
    assert rows.height == 344
    assert rows["year"].dtype == pl.Int64
    rows = rows.drop_nulls(MEASUREMENTS)
    joint = model.weights * np.column_stack(
        [
            stats.multivariate_normal(mean, covariance).pdf(rows[MEASUREMENTS].to_numpy())
            for mean, covariance in zip(model.means, model.covariances, strict=True)
        ]
    )
    shares = joint / joint.sum(1, keepdims=True)
    np.testing.assert_allclose(rows[ADDED[1:4]].to_numpy(), shares, atol=1e-9)
    np.testing.assert_allclose(rows["uncertainty"], 1 - shares.max(1), atol=1e-9)
    np.testing.assert_allclose(rows["log_density"], np.log(joint.sum(1)))
    assert rows["group"].to_list() == shares.argmax(1).tolist()
    found = three_groups.to_dict()
    assert found["log_likelihood"] == pytest.approx(np.log(joint.sum(1)).sum())
    assert found["uncertain"]["n_rows"] == (shares.max(1) < 0.8).sum()


def test_text_columns_are_compared_with_the_groups(three_groups):
    rows, compared = three_groups.assign(), three_groups.to_dict()["comparisons"]
    assert compared[0]["column"] == "species"
    for each in compared:
        known = rows.drop_nulls([each["column"], "p_0"])
        expected = adjusted_rand_score(known[each["column"]], known["group"])
        assert each["agreement"] == pytest.approx(expected)


def test_a_frame_comes_back_as_its_own_kind(pair):
    frame = pair.to_pandas().set_index(np.arange(300) * 7).rename(columns={"side": "group"})
    rows = miscela.fit(frame, k=2, covariance="full").assign()
    assert isinstance(rows, pd.DataFrame)
    assert rows.index.equals(frame.index)
    assert rows["input_group"].equals(frame["group"].rename("input_group"))
    assert adjusted_rand_score(rows["input_group"], rows["group"]) == 1
    assert list(frame.columns) == ["a", "b", "group"]
    arrow = miscela.fit(pair.to_arrow(), k=2, covariance="full").assign()
    assert arrow.column("group").to_pylist() == rows["group"].tolist()
    array = miscela.fit(pair["a", "b"].to_numpy(), k=2, covariance="full")
    assert array.model.predict(pair["a", "b"].to_numpy()).tolist() == rows["group"].tolist()


def test_one_group_is_no_evidence_of_groups():
    analysis = miscela.fit(np.random.default_rng(1).normal(size=200), k="1-3")
    assert "no evidence of groups" in str(analysis)
    assert analysis.to_dict()["runner_up"]["n_components"] > 1


def test_heights_are_two_overlapping_groups(examples):
    found = miscela.fit(examples / "heights.csv", k="1-3").to_dict()
    assert found["n_components"] == 2
    assert found["icl_choice"]["n_components"] == 1
    assert any("overlap" in warning for warning in found["warnings"])
    (low,), (high,) = found["means"]
    (cutoff,) = [point for point in found["cutoffs"] if low < point < high]
    lower, upper = map(stats.norm, (low, high), np.ravel(found["spreads"]))
    confusion = np.dot(found["weights"], [lower.sf(cutoff), upper.cdf(cutoff)])
    assert found["overlaps"][0]["confusion"] == pytest.approx(confusion, abs=0.015)


def test_groups_apart_draw_no_warning(pair):
    assert miscela.fit(pair, k=2, covariance="full").warnings == []


def test_weights_are_repeats(pair):
    counted = pair.with_columns(n=np.arange(300) % 3 + 1)
    weighted = miscela.fit(counted, k=2, covariance="full", weights="n").to_dict()
    repeated = miscela.fit(pair[np.repeat(np.arange(300), counted["n"])], k=2, covariance="full")
    assert weighted["columns"] == ["a", "b"]
    assert weighted["bic"] == pytest.approx(repeated.to_dict()["bic"])
    np.testing.assert_allclose(weighted["means"], repeated.model.means, atol=1e-6)


def test_known_labels_name_the_groups_and_are_kept(pair):
    known = pl.Series([None] * 300, dtype=pl.String).scatter(range(20), pair["side"][:20])
    known[0] = "right"  # though it lies on the left
    analysis = miscela.fit(pair.with_columns(known=known), k=2, covariance="full", labels="known")
    rows = analysis.assign()
    assert rows["group_name"][1:].equals(pair["side"][1:])
    assert rows.select("group", "p_1", "group_name").row(0) == (1, 1.0, "right")


def test_noise_rows_are_group_minus_one(pair):
    rng = np.random.default_rng(2)
    junk = pl.DataFrame({"a": rng.uniform(-20, 30, 30), "b": rng.uniform(10, 25, 30)})
    data = pl.concat([pair["a", "b"], junk.with_columns(b=junk["b"] * rng.choice([-1, 1], 30))])
    rows = miscela.fit(data, k=2, covariance="full", noise=True).assign()
    assert (rows["group"][300:] == -1).all()
    np.testing.assert_allclose(rows["p_0", "p_1", "p_noise"].sum_horizontal(), 1)


def test_a_sure_member_can_be_unusual(pair):
    pair[4, "a"], pair[4, "b"] = -3.5, 4.0
    analysis = miscela.fit(pair, k=2, covariance="full", unusual=0.001)
    rows = analysis.assign()
    assert rows["uncertainty"][4] < 1e-6
    assert rows["unusual"][4]
    assert rows["unusual"].equals(rows["typicality"] < 0.001)
    assert analysis.to_dict()["unusual"]["rows"][0]["place"] == "row 4"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"columns": "a,side"}, {"a": "gaussian", "side": "categorical"}),
        ({"family": "student"}, dict.fromkeys(["a", "b", "visits"], "student")),
        ({"family": "poisson"}, {"visits": "poisson"}),
        ({"family": "categorical"}, {"side": "categorical"}),
        ({"family": "visits=poisson"}, {"a": "gaussian", "b": "gaussian", "visits": "poisson"}),
    ],
)
def test_families(pair, options, expected):
    data = pair.with_columns(visits=np.random.default_rng(3).poisson([3, 30] * 150))
    analysis = miscela.fit(data, k=2, covariance="full", **options)
    assert analysis.model.families == expected
    json.dumps(analysis.to_dict(), allow_nan=False)


def test_a_name_may_hold_a_comma(pair):
    data = pair.rename({"a": "mass, g"})
    assert miscela.fit(data, 1, columns="b,mass, g").model.columns == ["b", "mass, g"]


def test_a_number_is_a_name_before_it_is_a_position():
    rows = np.random.default_rng(0).normal(size=(30, 3))
    assert miscela.fit(rows, 1, columns=[1]).model.columns == ["x1"]
    assert miscela.fit(pd.DataFrame(rows, columns=[1, 2, 3]), 1, columns=[1]).model.columns == ["1"]


def test_kmeans_gives_the_nearest_centre_and_warns_of_units(penguins):
    analysis = miscela.fit(penguins, k=3, method="kmeans")
    rows = analysis.assign().drop_nulls(MEASUREMENTS)
    offsets = rows[MEASUREMENTS].to_numpy()[:, None] - analysis.model.means
    distances = np.linalg.norm(offsets, axis=2)
    assert rows["group"].to_list() == distances.argmin(1).tolist()
    np.testing.assert_allclose(rows["distance"], distances.min(1))
    assert "'body_mass_g' varies so much more" in analysis.warnings[0]


def test_a_stream_in_small_batches_gives_the_same_findings(pair, tmp_path, monkeypatch):
    pair[200, "b"] = 500.0
    (folder := tmp_path / "parts").mkdir()
    for number, part in enumerate(pair.with_columns(n=np.arange(300) % 3).iter_slices(130)):
        part.write_parquet(folder / f"{number}.parquet")
    options = {"k": 2, "covariance": "full", "weights": "n", "holdout": 0.2}
    whole = miscela.fit(folder, **options)
    expected, rows = whole.to_dict(), whole.assign()
    assert expected["typos"][0]["place"].endswith("1.parquet, row 71")
    monkeypatch.setattr("miscela.analysis.predictions.BATCH_VALUES", 1)
    for stream in (False, True):
        batched = miscela.fit(folder, stream=stream, **options)
        found = batched.to_dict()
        np.testing.assert_allclose(found["means"], expected["means"], atol=1e-9)
        np.testing.assert_allclose(batched.assign()["log_density"], rows["log_density"])
        assert found["holdout"]["held_score"] == pytest.approx(expected["holdout"]["held_score"])
        for name in ("n_rows", "typos", "comparisons", "warnings"):
            assert found[name] == expected[name]


def test_every_way_of_saving_a_table_gives_the_same_fit(shared):
    def fitted(path, **options):
        return miscela.fit(path, k=3, covariance="full", **options).model.means

    expected = fitted(shared / "files" / "plain.csv")
    assert expected.shape == (3, 3)
    for path in sorted((shared / "files").iterdir()):
        options = {"decimal": ","} if path.name.startswith("ambiguous") else {}
        np.testing.assert_allclose(fitted(path, **options), expected, rtol=1e-9, err_msg=path.name)


def test_a_misspelt_option_gets_a_hint(pair):
    with pytest.raises(TypeError, match="Did you mean 'covariance'"):
        miscela.fit(pair, covariance_type="full")


@pytest.mark.parametrize("option", [{"columns": 0}, {"covariance": 3}, {"covariance": [3]}])
def test_a_number_in_place_of_a_name_is_refused(option, pair):
    with pytest.raises(miscela.InputError, match=next(iter(option))):
        miscela.fit(pair, **option)


def test_too_many_columns_for_full_matrices():
    with pytest.raises(miscela.InputError, match=r"limit of 50,000,000.*--covariance diag"):
        miscela.fit(np.random.default_rng(0).normal(size=(4, 2_400)), covariance="full")


def test_more_columns_than_rows_get_axis_aligned_groups():
    rows = np.random.default_rng(0).normal(size=(20, 30)) + 5 * (np.arange(20) % 2)[:, None]
    analysis = miscela.fit(rows, k=2)
    assert analysis.model.covariance_type.endswith("I")
    assert analysis.assign()["group"].to_list() == [0, 1] * 10


def test_weights_that_are_shares_count_as_the_rows_do(pair):
    found = miscela.fit(pair.with_columns(w=1 / 300), 2, covariance="full", weights="w").to_dict()
    plain = miscela.fit(pair, 2, covariance="full").to_dict()
    assert found["bic"] == pytest.approx(plain["bic"])
    assert found["log_likelihood"] == pytest.approx(plain["log_likelihood"] / 300)
    assert found["comparisons"][0]["agreement"] == pytest.approx(1)


@pytest.mark.parametrize("stream", [False, True])
def test_labels_that_are_group_numbers_stay_as_they_are(pair, tmp_path, stream):
    known = pl.Series([1, None, 1, -1, *[None] * 296])
    pair.with_columns(known=known).write_csv(path := tmp_path / "pair.csv")
    rows = miscela.fit(path, 2, covariance="full", labels="known", stream=stream).assign()
    assert rows["group"].to_list() == [1, 0] * 150


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_changing_a_frame_in_place_does_not_shift_its_groups():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
    analysis = miscela.fit(frame, k=2, method="kmeans")
    before = analysis.assign()
    frame.sort_values("a", inplace=True)
    frame.drop(index=0, inplace=True)
    pd.testing.assert_frame_equal(analysis.assign(), before)


def test_a_model_knows_the_padded_categories_that_it_was_fitted_to():
    rng = np.random.default_rng(0)
    kinds = np.array([["yes ", " no"], [" no", "yes "]])[rng.integers(2, size=60)]
    frame = pl.DataFrame(np.tile(kinds, 2))
    analysis = miscela.fit(frame, k=2)
    assert (analysis.model.predict(frame) == analysis.assign()["group"].to_numpy()).all()
