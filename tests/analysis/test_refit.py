"""`start=` keeps the groups' numbers and names, and says how they moved."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import miscela
from miscela import InputError

CENTRES = np.array([[0.0, 0.0], [1.0, 10.0], [10.0, 3.0]])
METHODS = pytest.mark.parametrize("method", ["mixture", "kmeans"])


def month(sizes=(300, 200, 100), centres=CENTRES, seed=1):
    truth = np.arange(len(sizes)).repeat(sizes)
    a, b = np.random.default_rng(seed).normal(centres[truth]).T
    return pl.DataFrame({"a": a, "b": b}), truth


def first(method="mixture", **options):
    shape = {"covariance": "full"} if method == "mixture" else {}
    return miscela.fit(month(seed=0)[0], 3, method=method, **shape | options).model


def says(analysis, words):
    return any(words in warning for warning in analysis.warnings)


@METHODS
def test_groups_keep_their_numbers_where_a_new_fit_would_sort_them_anew(method, tmp_path):
    (model := first(method)).save(tmp_path / "model.json")
    rows, truth = month((100, 200, 300), CENTRES + np.array([[2, 0], [0, 0], [0, 0]]))
    assert (miscela.fit(rows, 3, method=method).assign()["group"] != truth).any()
    for start in model, tmp_path / "model.json":
        refit = miscela.fit(rows.select("b", "a", extra=pl.col("b") ** 2), start=start)
        assert_array_equal(refit.assign()["group"], truth)
        assert not refit.warnings
    moves = refit.to_dict()["movement"]
    assert_allclose([move["share_before"] for move in moves], model.weights)
    assert_allclose([move["share_after"] for move in moves], refit.model.weights)
    shift = moves[0]["shifts"][0]
    assert (shift["column"], shift["after"]) == ("a", refit.model.means[0, 0])
    assert shift["size"] == pytest.approx(2, abs=0.3)
    assert "50.0% to 16.7%" in str(refit)
    assert f"({shift['size']:+.1f} sd)" in str(refit)
    assert "50.0% to 16.7%" in refit._repr_html_()


def drawn(kind, seed):
    rng, side = np.random.default_rng(seed), np.arange(400) % 2
    level = np.array([2.0, 25.0])[side, None] * np.ones(3)
    answers = np.array(["low", "some", "high"])[rng.binomial(2, level / 27)]
    values = {
        "student": lambda: level + rng.standard_t(3, level.shape),
        "lognormal": lambda: level * rng.lognormal(0, 0.3, level.shape),
        "gamma": lambda: rng.gamma(level * 3),
        "poisson": lambda: rng.poisson(level),
        "negative_binomial": lambda: rng.poisson(rng.gamma(8, level / 8)),
        "zero_inflated_poisson": lambda: rng.poisson(level) * (rng.random(level.shape) > 0.1),
        "categorical": lambda: answers,
        "ordinal": lambda: answers,
        "vmf": lambda: rng.normal(8 * np.eye(3)[side]),
        "gaussian": lambda: rng.normal(level),
    }[kind]()
    return pl.DataFrame(values, schema=["a", "b", "c"])


KINDS = [
    *({"family": name} for name in ("student", "lognormal", "gamma", "poisson", "vmf")),
    *({"family": name} for name in ("negative_binomial", "zero_inflated_poisson", "categorical")),
    {"family": "ordinal", "order": "low,some,high"},
    {"covariance": "factor", "n_factors": 1},
    {"covariance": "tied"},
    {"covariance": "VEV"},
    {"noise": True},
]


@pytest.mark.parametrize("options", KINDS, ids=str)
def test_every_kind_of_mixture_is_refitted_as_what_it_is(options):
    family = options.get("family", "gaussian")
    options = {"covariance": "diag", "columns": "a,b,c"} | options
    model = miscela.fit(drawn(family, 0), 2, **options).model
    rows = drawn(family, 1)
    refit, fresh = miscela.fit(rows, start=model), miscela.fit(rows, 2, **options)
    for name in "families", "n_parameters":
        assert refit.to_dict()[name] == fresh.to_dict()[name]
    assert refit.to_dict()["log_likelihood"] > fresh.to_dict()["log_likelihood"] - 0.5
    assert np.mean(refit.model.predict(rows) == model.predict(rows)) > 0.95


@pytest.mark.parametrize("options", KINDS, ids=str)
def test_a_group_of_any_kind_can_vanish(options, tmp_path):
    family = options.get("family", "gaussian")
    options = {"covariance": "diag", "columns": "a,b,c"} | options
    model = miscela.fit(drawn(family, 0), 2, **options).model
    rows = drawn(family, 1)
    rows = rows.filter(model.predict(rows) == 1)
    refit = miscela.fit(rows, start=model, save=tmp_path / "m.json")
    assert says(refit, "Group 0 has vanished")
    loaded = miscela.load(tmp_path / "m.json")
    assert loaded.weights[0] == 0
    assert_allclose(loaded.log_density(rows).sum(), refit.to_dict()["log_likelihood"])


@METHODS
def test_a_group_that_vanishes_keeps_its_place_and_can_come_back(method, tmp_path):
    model, (rows, truth) = first(method), month((300, 0, 100))
    refit = miscela.fit(rows, start=model, report=tmp_path / "report.html")
    assert_array_equal(refit.assign()["group"], truth)
    assert says(refit, "Group 1 has vanished")
    assert [move["vanished"] for move in refit.to_dict()["movement"]] == [False, True, False]
    assert_array_equal(refit.model.means[1], model.means[1])
    rows, truth = month(seed=2)
    assert_array_equal(miscela.fit(rows, start=refit).assign()["group"], truth)


@pytest.mark.parametrize("options", [{"method": "kmeans"}, {"covariance": "EII"}], ids=str)
@pytest.mark.parametrize("absent", range(3))
def test_an_absent_group_takes_no_half_of_a_neighbour_that_the_shape_suits_badly(options, absent):
    def slanted(sizes, seed):
        rows, truth = month(sizes, 3 * CENTRES, seed)
        along = np.random.default_rng(seed + 10).normal(0, 1 + truth)
        return rows.with_columns(pl.all() + along), truth

    model = miscela.fit(slanted((900, 600, 300), 0)[0], 3, **options).model
    rows, truth = slanted(np.where(np.arange(3) == absent, 0, 600), 1)
    refit = miscela.fit(rows, start=model)
    assert_array_equal(refit.assign()["group"], truth)
    assert says(refit, f"Group {absent} has vanished")


@METHODS
def test_a_small_group_that_moves_past_a_neighbour_has_not_vanished(method):
    rows, truth = month((600, 400, 30), np.array([*CENTRES[:2], [1.0, 25.0]]))
    refit = miscela.fit(rows, start=first(method))
    assert refit.model.weights.min() > 0
    assert len({*zip(refit.assign()["group"], truth, strict=True)}) == 3


@METHODS
def test_a_group_that_only_dwindles_stays(method):
    rows, truth = month((600, 12, 300))
    assert_array_equal(miscela.fit(rows, start=first(method)).assign()["group"], truth)


@METHODS
def test_groups_that_all_move_far_are_found_again_with_a_warning(method):
    rows, truth = month(centres=CENTRES + 60)
    refit = miscela.fit(rows, start=first(method))
    assert_array_equal(refit.assign()["group"], truth)
    assert says(refit, "may not be the same group")


@pytest.mark.parametrize("k", [10, 40])
def test_segments_of_a_continuum_are_not_cut_anew_for_rows_of_the_same_kind(k):
    old, *months = np.random.default_rng(0).normal(size=(5, 2000, 3))
    model = miscela.fit(old, k, method="kmeans").model
    for rows in months:
        later = miscela.fit(rows, start=model).model
        assert np.mean(later.predict(rows) == model.predict(rows)) >= 0.75


@METHODS
def test_a_group_that_parts_in_two_does_not_hand_a_half_to_one_that_has_gone(method):
    rows, truth = month((300, 300, 100), np.array([[0.0, -2.2], [0.0, 2.2], CENTRES[2]]))
    refit = miscela.fit(rows, start=first(method))
    assert np.mean(refit.assign()["group"].to_numpy() == np.where(truth < 2, 0, 2)) > 0.99
    assert says(refit, "Group 1 has vanished")


def test_names_are_kept():
    rows, truth = month(seed=0)
    names = pl.Series(["zeta", "alpha", "mu"])
    model = miscela.fit(rows.with_columns(kind=names[truth]), labels="kind").model
    rows, truth = month()
    refit = miscela.fit(rows, start=model)
    assert refit.to_dict()["group_names"] == refit.model.group_names == ["alpha", "mu", "zeta"]
    assert refit.assign()["group_name"].to_list() == names[truth].to_list()


def test_categories_may_come_and_go():
    def with_plans(seed, plans):
        rows, truth = month(seed=seed)
        return rows.with_columns(plan=pl.Series(plans)[truth]), truth

    old, _ = with_plans(0, ["basic", "gold", "trial"])
    model = miscela.fit(old, 3, columns="a,b,plan", covariance="diag").model
    rows, truth = with_plans(1, ["annual", "basic", "trial"])
    refit = miscela.fit(rows, start=model)
    assert_array_equal(refit.assign()["group"], truth)
    assert_allclose(refit.model.probabilities["plan"]["annual"], [1, 0, 0], atol=1e-6)
    assert says(refit, "New in plan, and fitted like the others: 'annual'")
    assert says(refit, "No longer in plan, and so not in the new model: 'gold'")


def test_a_stream_weights_gaps_and_other_names_for_the_columns(tmp_path):
    rows, _ = month()
    rows = rows.select(x=pl.col("a").shift(1), y="b", n=pl.int_range(600) % 3)
    rows.write_parquet(tmp_path / "rows.parquet")
    options = {"columns": "x,y", "weights": "n"}
    refit = miscela.fit(tmp_path / "rows.parquet", start=first(), stream=True, **options)
    fresh = miscela.fit(rows, 3, covariance="full", **options)
    assert_allclose(refit.model.means, fresh.model.means, atol=1e-3)


def test_an_estimator_can_be_the_start_and_intervals_follow_its_numbers():
    rows, truth = month()
    fitted = miscela.GaussianMixture(3, means_init=CENTRES[::-1]).fit(rows.to_numpy())
    refit = miscela.fit(rows, 3, covariance="VVV", start=fitted, intervals=True)
    assert_array_equal(refit.assign()["group"], 2 - truth)
    shares = [x for x in refit.to_dict()["intervals"]["estimates"] if x["quantity"] == "share"]
    assert_allclose([each["value"] for each in shares], [1 / 6, 2 / 6, 3 / 6], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"k": 2}, "has 3 groups.*Leave out -k"),
        ({"covariance": "diag"}, "has the covariance VVV"),
        ({"family": "student"}, "has no student column"),
        ({"family": {"a": "gamma"}}, "has the gaussian family for 'a'"),
        ({"noise": True}, "has no noise"),
        ({"method": "kmeans"}, "cannot start from a mixture"),
        ({"columns": "a"}, "The model takes 'a', 'b'"),
        ({"start": 3}, "must be a fitted model"),
        *(
            ({name: "a"}, f"--start cannot be combined with --{name}")
            for name in ("labels", "given")
        ),
        ({"lrt": True}, "--start cannot be combined with --lrt"),
    ],
)
def test_what_contradicts_the_model_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        miscela.fit(month()[0], **{"start": first()} | options)


def test_other_kinds_of_model_are_refused_by_name():
    rows, truth = month()
    with pytest.raises(InputError, match="made by `miscela fit`"):
        miscela.cluster(rows, start=first())
    with pytest.raises(InputError, match="not a 'classifier' model"):
        miscela.fit(rows, start=miscela.DiscriminantAnalysis().fit(rows, truth))
    with pytest.raises(InputError, match="no column 'b'"):
        miscela.fit(rows.drop("b"), start=first())


def test_a_warning_that_numbers_only_the_remaining_groups_says_so():
    start = miscela.gaussian_mixture([0.3, 0.4, 0.3], [-20, 0, 20], [1, 1, 1], columns="x")
    values = np.append(np.random.default_rng(0).normal(size=200), np.full(100, 20.0))
    vanished, collapsed, *_ = miscela.fit({"x": values}, start=start).warnings
    assert vanished.startswith("Group 0 has vanished")
    assert collapsed.startswith("Group 1 ")
    assert collapsed.endswith("(This counts only the groups that remain, from 0.)")
