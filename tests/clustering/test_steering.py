"""Hints, questions and edits."""

import io
import pickle
import re

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score as ari
from typer.testing import CliRunner

import miscela
from miscela import InputError
from miscela.cli import app


def groups_of(found):
    return np.asarray(found.assign()["group"])


def two_ways(n=400, seed=0):
    """Columns a and b part the rows in one way, and c and d in another."""
    rng = np.random.default_rng(seed)
    first, second = rng.integers(2, size=(2, n))
    rows = rng.normal(4.5 * np.c_[first, first, second, second])
    return pl.DataFrame(rows, schema=list("abcd")), first, second


def blobs(k=4, n=400):
    rng = np.random.default_rng(0)
    truth = rng.permutation(n) % k
    return rng.normal(12 * np.eye(k)[truth]), truth


@pytest.fixture(scope="module")
def crossed():
    table, *truths = two_ways()
    return miscela.cluster(table), truths


@pytest.fixture(scope="module")
def plain():
    rows, truth = blobs()
    return miscela.cluster(rows), rows, truth


@pytest.mark.parametrize("wanted", [0, 1])
@pytest.mark.parametrize("wrong", [None, 2])
def test_ten_answers_lead_to_the_grouping_that_is_meant(crossed, wanted, wrong):
    found, truth, asked = crossed[0], crossed[1][wanted], []
    for turn in range(10):
        asked += (pair := found.question())
        is_together = (truth[pair[0]] == truth[pair[1]]) != (turn == wrong)
        found = found.steer(**{"together" if is_together else "apart": [pair]})
    assert ari(truth, groups_of(found)) > 0.97
    assert len(set(asked)) == 20
    assert len(found.to_dict()["unhonoured"]) == (wrong is not None)
    assert crossed[0].to_dict()["n_groups"] == 4


def test_steering_gives_what_the_options_give_and_its_command_says_so(crossed):
    found, (first, second) = crossed
    pairs = [np.flatnonzero((first == x) & (second == y))[0] for x in (0, 1) for y in (0, 1)]
    steered = found.steer(together=[pairs[:2]]).steer(together=[pairs[2:]])
    given = miscela.cluster(two_ways()[0], together=np.reshape(pairs, (2, 2)))
    assert ari(first, groups_of(given)) > 0.97
    assert_array_equal(groups_of(steered), groups_of(given))
    assert steered._findings.command == given._findings.command


def test_hints_may_name_rows_outside_the_sample():
    table, first, _ = two_ways(6000)
    pairs = np.random.default_rng(0).integers(6000, size=(16, 2))
    is_same = np.equal(*first[pairs].T)
    found = miscela.cluster(table, together=pairs[is_same], apart=pairs[~is_same], effort="quick")
    assert ari(first, groups_of(found)) > 0.97


def test_a_wrong_hint_among_ten_is_listed_and_does_no_harm(plain):
    found, _, truth = plain
    own = [np.flatnonzero(truth == group) for group in range(4)]
    wrong = sorted([int(own[0][20]), int(own[1][20])])
    steered = found.steer(together=[*(own[at % 4][[at, at + 10]] for at in range(9)), wrong])
    assert ari(truth, groups_of(steered)) == 1
    assert steered.to_dict()["unhonoured"] == [{"kind": "together", "rows": wrong}]
    assert "rows {} and {} together".format(*wrong) in " ".join(str(steered).split())


def test_a_single_hint_is_taken_at_its_word_and_a_later_answer_replaces_it(plain):
    found, _, truth = plain
    pair = (truth == 0).argmax(), (truth == 1).argmax()
    joined = found.steer(together=[pair])
    assert ari(truth.clip(1), groups_of(joined)) == 1
    assert ari(truth, groups_of(joined.steer(apart=[pair]))) == 1


@pytest.mark.parametrize("wanted", [0, 1])
def test_a_few_labels_choose_the_grouping_and_name_its_groups(wanted):
    table, *truths = two_ways()
    known = [["no", "yes"][x] if at < 14 else None for at, x in enumerate(truths[wanted])]
    found = miscela.cluster(table.with_columns(known=pl.Series(known)), labels="known")
    assert found.model.group_names == ["no", "yes"]
    assert np.mean(groups_of(found) == truths[wanted]) > 0.99
    assert miscela.loads(found.model.dumps()).group_names == ["no", "yes"]


def test_groups_that_no_label_names_are_found_too():
    rows, truth = blobs()
    known = [f"class {x}" if at < 20 and x < 2 else None for at, x in enumerate(truth)]
    table = pl.DataFrame(rows).with_columns(known=pl.Series(known))
    found = miscela.cluster(table, labels="known")
    assert ari(truth, groups_of(found)) == 1
    assert_array_equal(groups_of(found)[truth < 2], truth[truth < 2])
    assert miscela.cluster(table, 3, labels="known").to_dict()["n_groups"] == 3
    merged = found.rename({0: "first"}).merge("first", "class 1")
    assert ari(truth.clip(1), groups_of(merged)) == 1
    assert merged.model.group_names == ["first", None, None]


@pytest.mark.parametrize("verb", [miscela.cluster, miscela.fit])
def test_an_excluded_column_is_compared_with_the_groups(verb):
    table, first, _ = two_ways()
    table = table.with_columns(side=pl.Series(np.where(first, "left", "right")))
    found = verb(table, exclude=["b", "c", "d", "side"], effort="quick")
    assert found.model.columns == ["a"]
    strengths = {x["column"]: x["cramers_v"] for x in found.to_dict()["comparisons"]}
    assert min(strengths["b"], strengths["side"]) > 0.8 > 0.2 > max(strengths["c"], strengths["d"])


def test_importance_chooses_between_groupings_and_zero_is_exclusion():
    table, first, second = two_ways()
    for names, truth in ("ab", first), ("cd", second):
        found = miscela.cluster(table, importance=dict.fromkeys(names, 3))
        assert ari(truth, groups_of(found)) > 0.97
    without = miscela.cluster(table, exclude="c,d")
    assert miscela.cluster(table, importance="a=1,c=0,d=0").model.dumps() == without.model.dumps()


def test_edits_change_only_what_they_name_even_for_new_rows(crossed):
    found = crossed[0].rename({1: "kept", 3: "last"})
    edited = found.split(2, 3).merge(0, "kept")
    assert edited.model.group_names == ["kept", None, "last", None, None]
    assert found.model.group_names == [None, "kept", None, "last"]
    # Most of these lie between the groups, where a refitted boundary would show.
    new = np.random.default_rng(0).normal(2.2, 1.5, (5000, 4))
    before = found.model.predict(new)
    for model in edited.model, miscela.loads(edited.model.dumps()):
        after = model.predict(new)
        assert_array_equal(after[before != 2], np.array([0, 0, -1, 2])[before[before != 2]])
        assert set(after[before == 2]) == {1, 3, 4}
        assert model.predict_proba(new).sum(1) == pytest.approx(1)
    assert_array_equal(groups_of(edited), edited.model.predict(two_ways()[0]))
    assert edited.model.weights == pytest.approx(np.bincount(groups_of(edited)) / 400)
    assert "Group 2   last, " in str(edited)


def test_an_edit_moves_no_row_that_a_label_holds_against_the_model():
    rows, truth = blobs(3, 150)
    known = ["abc"[x] if at < 15 else None for at, x in enumerate(truth)]
    known[0] = "abc"[(own := (truth[0] + 1) % 3)]
    found = miscela.cluster(pl.DataFrame(rows).with_columns(known=pl.Series(known)), labels="known")
    before, other = groups_of(found), (truth[0] + 2) % 3
    assert found.to_dict()["unhonoured"] == [{"kind": "label", "rows": [0]}]
    assert_array_equal(groups_of(found.split(other))[before != other], before[before != other])
    assert ari(before == truth[0], groups_of(found.merge(own, other))) == 1


def test_a_hint_that_holds_leaves_a_given_number_of_groups_plain():
    rows, truth = blobs(3, 150)
    steered = miscela.cluster(rows).regroup(2).steer(together=[np.flatnonzero(truth == 0)[:2]])
    assert len(set(zip(truth, groups_of(steered), strict=True))) == 3


def test_a_split_finds_the_groups_within(plain):
    found, _, truth = plain
    assert ari(truth, groups_of(found.merge(0, 1, 2).split(0, 3))) == 1


def test_a_hint_keeps_an_edit_and_the_names(plain):
    found, _, truth = plain
    edited = found.merge(0, 1).rename({0: "both"})
    labels = groups_of(edited)
    steered = edited.steer(apart=[((labels == 1).argmax(), (labels == 2).argmax())])
    assert_array_equal(groups_of(steered), labels)
    assert steered.model.group_names == edited.model.group_names
    other = found.rename({3: "last"}).regroup(5)
    assert (other.assign()["group_name"] == "last").sum() in (0, (truth == 0).sum())


@pytest.mark.parametrize(
    "options", [{}, {"method": "kmeans"}, {"columns": "a", "given": "b"}, {"covariates": "d"}]
)
def test_any_fit_can_be_renamed(options):
    found = miscela.fit(two_ways()[0], 2, effort="quick", **options)
    named = found.rename({1: "Second"})
    assert "1 (Second)" in str(named)
    assert "Second" not in str(found)
    assert_array_equal(named.assign()["group_name"].is_not_null(), groups_of(found) == 1)
    for model in miscela.loads(named.model.dumps()), pickle.loads(pickle.dumps(named.model)):
        assert model.group_names == named.to_dict()["group_names"] == [None, "Second"]


def test_the_command_asks_and_writes_what_the_answers_lead_to(tmp_path, monkeypatch):
    table, _, second = two_ways()
    table.write_csv(path := tmp_path / "rows.csv")
    typed = iter(["perhaps", "Don't know"])

    def answer():
        i, j = map(int, re.findall(r"position (\d+)", shown.getvalue())[-2:])
        return next(typed, "Y" if second[i] == second[j] else "no")

    monkeypatch.setattr("sys.stderr", shown := io.StringIO())
    monkeypatch.setattr("builtins.input", answer)
    found = miscela.cluster(path, ask=9, out=tmp_path / "out.csv")
    assert ari(second, pl.read_csv(tmp_path / "out.csv")["group"]) > 0.97
    assert len(re.findall("--together|--apart", found._findings.command)) == 8


def test_the_answers_may_end_early(tmp_path):
    two_ways()[0].write_csv(path := tmp_path / "rows.csv")
    done = CliRunner().invoke(app, ["cluster", str(path), "--ask", "5"], input="n\n")
    assert done.exit_code == 0
    assert done.stderr.count("Question") == 2
    assert "honour 1 hint" in done.stdout


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda x: x.steer(together=[(1, 400)]), "no row 400"),
        (lambda x: x.steer(apart=[(1, 1)]), "with itself"),
        (lambda x: x.steer(apart=[(1, 2, 3)]), "pairs of rows"),
        (lambda x: x.steer(apart=[(-1, 2)]), "pairs of rows"),
        (lambda x: x.steer([(1, 2)], [(2, 1)]), "both --together and --apart"),
        (lambda x: x.question(["a"]), "list of rows"),
        (lambda x: miscela.cluster(blobs()[0], by="x0", together=[(0, 1)]), "combined with --by"),
        (lambda x: miscela.cluster("-", ask=1), "needs a file"),
        (lambda x: x.split(4), "no group 4"),
        (lambda x: x.split(0, 1), "from 2"),
        (lambda x: x.split(0, 80), "too few for 80"),
        (lambda x: x.merge(1, 1), "two or more"),
        (lambda x: x.rename({0: "a", 1: "a"}), "both be named"),
        (lambda x: x.rename({0: 3}), "must be some text"),
        (lambda x: miscela.cluster(blobs()[0], importance={"x0": -1}), "from 0"),
        (lambda x: miscela.cluster(blobs()[0], exclude="x9"), "x9"),
        (lambda x: miscela.cluster(blobs()[0], start=x, apart=[(0, 1)]), "cannot be combined"),
    ],
)
def test_what_cannot_be_done_is_refused(plain, call, complaint):
    with pytest.raises(InputError, match=complaint):
        call(plain[0])
