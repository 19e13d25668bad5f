"""Reading the groups, their rules, and carrying them to new rows."""

import numpy as np
import polars as pl
import pytest
from make_customers import customers
from numpy.testing import assert_array_equal
from typer.testing import CliRunner

import miscela
from miscela import InputError
from miscela.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::miscela.FitWarning")

TABLE, NEXT = customers(0, 800)[0], customers(1, 800, drift=0.08)[0]
TOPICS = [["credit card", "limit"], ["flight", "boarding"], ["recipe", "oven"]]


def groups_of(found):
    return np.asarray(found.assign()["group"])


def prose(found):
    return " ".join(str(found).split())


def texts(n=240):
    rng = np.random.default_rng(0)
    truth, common = np.arange(n) % 3, ["please", "tell", "me", "the", "about", "my", "a", "now"]
    said = [
        f"{rng.choice(common)} {TOPICS[x][0]} {' '.join(rng.choice(common, 4))} "
        + TOPICS[x][1] * (at % 2)
        for at, x in enumerate(truth)
    ]
    vectors = rng.normal(rng.normal(size=(3, 70))[truth], 0.5)
    return pl.DataFrame({"query": said, "embedding": vectors.tolist()}), truth


@pytest.fixture(scope="module")
def segments():
    found = miscela.cluster(TABLE, exclude="region", outcomes=["churn"], unusual=0.01)
    return found.rename({0: "Loyal"})


@pytest.mark.parametrize("options", [None, {"method": "kmeans", "k": 3, "columns": "embedding"}])
def test_texts_are_described_by_their_keywords(options):
    table, truth = texts()
    found = miscela.fit(table, **options) if options else miscela.cluster(table)
    keywords, groups = found.to_dict()["keywords"], groups_of(found)
    for topic, wanted in enumerate(TOPICS):
        assert keywords[groups[topic]][:2] == wanted
        assert ", ".join(wanted) in prose(found)
    assert "embedding[" not in str(found)
    assert "Fitted embedding (70 numbers)." in prose(found)
    if not options:
        typical = found.to_dict()["exemplars"][0][0]
        assert table["query"][typical].strip() in prose(found)
        assert truth[typical] == truth[groups == 0][0]


def test_of_two_columns_of_text_the_user_names_one():
    table = texts()[0].with_columns(reply=pl.format("we will see to {}", pl.int_range(pl.len())))
    assert "keywords" not in miscela.cluster(table, 3).to_dict()
    assert miscela.cluster(table, 3, text="query").to_dict()["text"] == "query"


def test_an_outcome_is_each_segments_own_rate(segments):
    rows = segments.assign().group_by("group").agg(pl.col("churn").mean(), pl.len()).sort("group")
    (_, rates, sizes), found = rows.to_numpy().T, segments.to_dict()["outcomes"]["churn"]
    assert found["means"] == pytest.approx(rates)
    assert found["standard_errors"] == pytest.approx(np.sqrt(rates * (1 - rates) / sizes))
    assert f"0 (Loyal) {rates[0]:.1%}" in prose(segments)


def test_the_summary_has_flags_as_percentages_and_repeats_on_one_line(segments):
    lines = str(segments).splitlines()
    (coupon,) = (line for line in lines if line.startswith("coupon"))
    assert coupon.count("%") == 4
    assert sum(line.startswith("basket") for line in lines) == 1
    assert "basket (like basket_usd)" in prose(segments)


@pytest.mark.parametrize("options", [{"covariance": "full", "unusual": 0.1}, {"method": "kmeans"}])
def test_what_an_earlier_run_added_is_not_fitted(options):
    rows = TABLE["recency", "basket"][:200]
    once = miscela.fit(rows, 2, **options).rename({0: "a", 1: "b"}).assign()
    again = miscela.cluster(once, 3)
    assert again.model.columns == rows.columns
    assert "distance" in miscela.cluster(rows.with_columns(distance="basket"), 2).model.columns


def test_the_summary_names_every_fitted_column():
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(40, 20)))
    assert f"Fitted {', '.join(table.columns[:-1])} and column_19." in prose(miscela.cluster(table))


def test_unusual_rows_are_as_rare_as_stated_and_far_ones_are_among_them(segments):
    assert 0.002 < np.mean(segments.model.typicality(customers(2, 5000)[0]) < 0.01) < 0.03
    # Age sets no segment apart, and the last row has the orders of one and the recency of another.
    odd = TABLE[:3].with_columns(
        age=pl.Series([140.0, 40, 40]),
        recency=pl.Series([20.0, 1e5, 160]),
        orders=pl.Series([9, 2, 40]),
    )
    assert miscela.loads(segments.model.dumps()).typicality(odd).max() < 1e-3
    assert segments.assign()["unusual"].sum() == segments.to_dict()["unusual"]["n_rows"]


@pytest.mark.parametrize("most", [None, 4])
def test_a_few_rules_place_next_months_rows_about_as_they_say(segments, most, tmp_path):
    rules = segments.rules(most)
    placed = np.mean(rules.predict(NEXT[rules.columns]) == segments.model.predict(NEXT))
    assert 4 <= rules.n_rules <= (most or 12)
    assert placed > 0.9
    assert rules.fidelity == pytest.approx(placed, abs=0.03)
    assert str(rules).count("\n") == rules.n_rules + 2
    rules.save(path := tmp_path / "rules.json")
    assert str(miscela.load(path)) == str(rules)


def test_fidelity_is_of_rows_that_the_rules_have_not_seen():
    rows = np.random.default_rng(0).normal(size=(200, 30))
    found = miscela.fit(rows, 4, method="kmeans")
    rules, new = found.rules(40), np.random.default_rng(1).normal(size=(5000, 30))
    placed = np.mean(rules.predict(new) == found.model.predict(new))
    assert rules.fidelity == pytest.approx(placed, abs=0.1)


def test_rules_use_round_numbers_categories_and_gaps():
    rng = np.random.default_rng(0)
    kind, size = rng.choice(["a", "b", "c"], 300), rng.choice([1.0, 1000.0], 300)
    known = np.where(kind == "c", "c", np.where(size > 1, "large", "small"))
    size = np.where(
        (known == "large") & (rng.random(300) < 0.3), np.nan, rng.normal(size, size / 20)
    )
    table = pl.DataFrame({"size": size, "kind": kind, "known": known}, nan_to_null=True)
    rules = miscela.fit(table, columns="size,kind", labels="known").rules()
    assert (rules.n_rules, rules.fidelity) == (3, 1)
    assert_array_equal(np.take(rules.group_names, rules.predict(table)), known)
    assert "size > 400 (or missing)" in str(rules)


def test_the_command_line_saves_rules_and_applies_them(tmp_path):
    TABLE.write_csv(data := tmp_path / "rows.csv")
    run, saved = CliRunner().invoke, str(tmp_path / "rules.json")
    for _ in range(2):  # The second run replaces the first's file.
        assert "held-out rows" in run(app, ["cluster", str(data), "--rules", saved]).stdout
    assert "cannot be scored" in run(app, ["score", saved, str(data)]).stderr
    printed = pl.read_csv(run(app, ["predict", saved, str(data)]).stdout.encode())
    assert_array_equal(printed["group"], miscela.load(saved).predict(TABLE))
    assert "CASE" in run(app, ["export", saved, "--to", "sql"]).stdout


def test_a_refit_keeps_groups_numbers_and_names_and_says_how_they_moved(segments):
    earlier = segments.split(1).merge(2, 3)
    later = miscela.cluster(NEXT, start=miscela.loads(earlier.model.dumps()))
    record = later.to_dict()
    assert record["rows_kept"] == pytest.approx(
        np.mean(groups_of(later) == earlier.model.predict(NEXT))
    )
    assert record["rows_kept"] > 0.9
    assert later.model.group_names == earlier.model.group_names
    (basket,) = (x for x in record["movement"][0]["shifts"] if x["column"] == "basket")
    assert basket["after"] / basket["before"] == pytest.approx(1.08, abs=0.04)
    assert not later.warnings


def test_a_group_and_a_category_may_go_and_come_back(segments):
    own = (segments.model.predict(NEXT) != 1) & (NEXT["channel"] != "app").to_numpy()
    less = miscela.cluster(NEXT.filter(own), start=segments)
    assert less.model.weights[1] == 0
    assert "Group 1 has vanished" in " ".join(less.warnings)
    assert less.to_dict()["rows_kept"] > 0.95
    again = miscela.cluster(TABLE, start=miscela.loads(less.model.dumps()))
    assert np.mean(groups_of(again) == groups_of(segments)) > 0.95


@pytest.mark.parametrize(
    ("verb", "options"),
    [(miscela.cluster, {}), (miscela.fit, {}), (miscela.fit, {"method": "kmeans"})],
)
@pytest.mark.parametrize("n_new", [60, 250])
def test_rows_of_a_new_kind_are_told_and_take_no_groups_number(verb, options, n_new):
    rng = np.random.default_rng(0)
    old, usual = rng.normal(np.repeat([[0, 0], [6, 0], [3, 6]], 150, 0), size=(2, 450, 2))
    earlier = verb(old, 3, **options)
    later = verb(np.vstack([usual, rng.normal([40, 30], 1, (n_new, 2))]), start=earlier)
    assert np.mean(groups_of(later)[:450] == earlier.model.predict(usual)) > 0.97
    assert later.to_dict()["rows_unlike"] == pytest.approx(n_new / (450 + n_new), abs=0.01)
    assert "fit none of the earlier groups" in " ".join(later.warnings)


@pytest.mark.parametrize("options", [{"covariance": "EII"}, {"method": "kmeans"}])
def test_a_refit_does_not_drift_into_another_grouping(options):
    rng = np.random.default_rng(0)
    earlier = miscela.fit(rng.normal(0, [2, 1.8], (2000, 2)), 2, **options)
    turned = rng.normal(0, [1, 2], (2000, 2))
    later = miscela.fit(turned, start=earlier)
    assert np.mean(groups_of(later) == earlier.model.predict(turned)) > 0.75
    assert "another grouping" in " ".join(later.warnings)


def test_each_verb_refits_its_own_models(segments):
    with pytest.raises(InputError, match="made by `miscela cluster`"):
        miscela.fit(NEXT, start=segments)
    with pytest.raises(InputError, match="made by `miscela fit`"):
        miscela.cluster(NEXT, start=miscela.fit(TABLE, 1, columns="basket"))
