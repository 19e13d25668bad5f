"""A raced selection beside one that fits every candidate, and what effort and time change."""

import itertools
import json
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import miscela
from miscela import budget
from miscela.fitting import effort
from miscela.fitting.search.search import Search

pytestmark = pytest.mark.filterwarnings("ignore::miscela.FitWarning")


def groups_of(structure, n=600, d=5, k=3, seed=0):
    rng = np.random.default_rng(seed)
    truth, rows = rng.integers(k, size=n), rng.normal(size=(n, d))
    volume, shape, orientation = structure
    if shape != "I":
        spreads = np.geomspace(0.3, 2, d)
        rows *= np.array([np.roll(spreads, g * (shape == "V")) for g in range(k)])[truth]
    if orientation != "I":
        axes = np.linalg.qr(rng.normal(size=(k, d, d)))[0]
        rows = np.einsum("ni,nij->nj", rows, axes[truth * (orientation == "V")])
    rows *= 1 + 0.6 * truth[:, None] * (volume == "V")
    return rows + 7 * rng.normal(size=(k, d))[truth], truth


@pytest.fixture
def ticks(monkeypatch):
    """A clock that moves on a second whenever it is read."""
    seconds = itertools.count()
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: next(seconds)))


@pytest.fixture
def raced(monkeypatch):
    monkeypatch.setattr(effort, "_NORMAL", effort._NORMAL._replace(exhaustive_work=0))


def record(rows, **options):
    return miscela.fit(rows, **options).to_dict()


@pytest.mark.parametrize("structure", ["EII", "VEI", "EVI", "EEE", "VEE", "VVE", "EEV", "VEV"])
def test_a_race_has_the_winner_of_the_whole_table(structure, request):
    rows, _ = groups_of(structure)
    whole = record(rows, k="1-6")
    request.getfixturevalue("raced")
    race = record(rows)
    assert (race["n_components"], race["covariance_type"]) == (3, structure)
    assert race["bic"] == pytest.approx(whole["bic"], abs=0.01)
    assert sum(each["status"] == "converged" for each in race["selection"]) < 25


def test_a_race_goes_past_nine_groups_and_says_why_it_left_others_out(raced):
    rows, truth = groups_of("EII", n=1300, k=13)
    found = miscela.fit(rows)
    assert adjusted_rand_score(truth, found.model.predict(rows)) > 0.98
    unfitted = [x for x in found.to_dict()["selection"] if x["log_likelihood"] is None]
    assert unfitted
    assert all(each["status"].startswith("screened out: ") for each in unfitted)


def test_a_race_finishes_each_number_that_was_asked_for(raced):
    rows = record(groups_of("EEE")[0], k="1-8")["selection"]
    assert {x["n_components"] for x in rows if x["status"] == "converged"} == set(range(1, 9))


def test_one_group_keeps_its_plainest_name_in_a_race(raced):
    found = record(groups_of("EEE", k=1)[0])
    assert (found["n_components"], found["covariance_type"]) == (1, "EEE")


def test_a_far_outlier_does_not_hide_the_groups_from_a_race(raced):
    rows, truth = groups_of("VVV")
    rows[0] = 500
    found = miscela.fit(rows, keep_typos=True)
    assert adjusted_rand_score(truth[1:], found.model.predict(rows[1:])) > 0.98


@pytest.mark.parametrize("level", budget.EFFORTS)
def test_a_seeded_fit_repeats_whatever_the_clock_and_the_threads(level, ticks):
    rows, truth = groups_of("VVI", n=300, d=3)
    first = miscela.fit(rows, k="1-4", effort=level, n_jobs=1)
    again = miscela.fit(rows, k="1-4", effort=level, n_jobs=2, time_limit=1e9)
    assert adjusted_rand_score(truth, first.model.predict(rows)) > 0.95
    records = [each.to_dict() | {"command": ""} for each in (first, again)]
    assert json.dumps(records[0]) == json.dumps(records[1])


def test_more_effort_finds_a_better_optimum_among_many():
    tables, options = np.random.default_rng(0).uniform(size=(4, 300, 4)), {"covariance": "full"}
    quick, thorough = (
        sum(record(rows, k=6, effort=each, **options)["log_likelihood"] for rows in tables)
        for each in ("quick", "thorough")
    )
    assert thorough > quick + 4


@pytest.mark.parametrize("is_raced", [False, True])
@pytest.mark.parametrize("time_limit", [0.5, 4, 9, 20, 40])
def test_out_of_time_a_selection_gives_its_best_so_far(time_limit, is_raced, ticks, request):
    if is_raced:
        request.getfixturevalue("raced")
    rows, _ = groups_of("VVV", n=200, d=3, k=6)
    found = miscela.fit(rows, time_limit=time_limit)
    assert sum("Not tried: " in each for each in found.to_dict()["warnings"]) == 1
    assert found.to_dict()["log_likelihood"] == pytest.approx(found.model.log_density(rows).sum())
    assert found.to_dict()["n_components"] >= min(time_limit // 4, 3)


@pytest.mark.parametrize("options", [{}, {"method": "kmeans"}], ids=str)
def test_out_of_time_one_group_is_not_called_the_best(options, ticks):
    found = miscela.fit(groups_of("VVV")[0], time_limit=0.5, **options)
    assert str(found).startswith("Only one group could be tried")


def test_out_of_time_one_model_gets_one_start(ticks):
    found = record(groups_of("VVV")[0], k=3, covariance="full", time_limit=0.5)
    assert any("further starts" in each for each in found["warnings"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effort": "hard"}, "quick, normal, thorough"),
        ({"time_limit": 0}, "above 0"),
        ({"time_limit": float("nan")}, "above 0"),
        ({"n_jobs": 0}, "other than 0"),
    ],
)
def test_a_bad_budget_is_refused(options, message):
    with pytest.raises(miscela.InputError, match=message):
        miscela.fit(np.eye(4), **options)


def test_a_search_that_ends_early_loses_nothing(monkeypatch):
    verdicts, judge = [], Search._leaves_no_doubt
    for seed in range(30):
        rows, _ = groups_of("VII", n=300, d=1 + seed % 5, k=2 + seed % 3, seed=seed)
        mixture = miscela.GaussianMixture(2 + seed % 4 // 2, random_state=seed)
        monkeypatch.setattr(
            Search,
            "_leaves_no_doubt",
            lambda *given: verdicts.append(judge(*given)) or verdicts[-1],
        )
        early = mixture.fit(rows).log_likelihood_
        monkeypatch.setattr(Search, "_leaves_no_doubt", lambda *_: False)
        assert not verdicts[-1] or early > mixture.fit(rows).log_likelihood_ - 0.01
    assert set(verdicts) == {False, True}


def test_shared_axes_with_more_angles_than_rows_are_left_out(raced):
    def statuses(n):
        rows = record(groups_of("VVE", n=n, d=36, k=2)[0], k="1-2")["selection"]
        return [x["status"] for x in rows if x["covariance_type"] == "VVE"]

    assert "too few rows for shared axes" in statuses(620)[-1]
    assert statuses(640)[-1] == "converged"
