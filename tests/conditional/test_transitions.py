import json
import pickle

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logsumexp
from scipy.stats import norm

import miscela
from miscela import InputError, plots

MOVES = np.array([[0.85, 0.15], [0.3, 0.7]])
PANEL = {"columns": "x", "subject": "id", "transitions": "wave", "covariance": "V"}


def panel(n=200, waves=5, gap=3.0, seed=0):
    rng, states = np.random.default_rng(seed), np.empty((n, waves), int)
    states[:, 0] = rng.random(n) < 0.4
    for wave in range(1, waves):
        states[:, wave] = rng.random(n) < MOVES[states[:, wave - 1], 1]
    who, wave = np.indices(states.shape).reshape(2, -1)
    return pl.DataFrame(
        {"id": who, "wave": wave, "x": rng.normal(gap * states.ravel()), "state": states.ravel()}
    )


def likelihood(table, **options):
    return miscela.fit(table, 2, **PANEL | options).to_dict()["log_likelihood"]


@pytest.fixture(scope="module")
def found():
    return miscela.fit(panel(), 2, **PANEL)


@pytest.mark.parametrize("at", range(4))
def test_the_reference_cases_reach_their_maxima(shared, at):
    cases = json.loads((shared / "reference/transitions.json").read_text())["cases"]
    case = [*(cases.values() if isinstance(cases, dict) else cases)][at]
    options = {
        "columns": case["categorical"] + case["gaussian"],
        "covariance": "V" if case["gaussian"] else None,
    }
    family = dict.fromkeys(case["categorical"], "categorical")
    record = miscela.fit(
        shared / "reference" / case["file"], case["k"], family=family, **PANEL | options
    ).to_dict()
    assert record["log_likelihood"] == pytest.approx(case["loglik"], abs=0.01)
    assert record["n_parameters"] == case["n_params"]
    assert record["initial"] == pytest.approx(case["params"]["initial"], abs=1e-3)
    assert np.ravel(record["transitions"]) == pytest.approx(
        np.ravel(case["params"]["transitions"]), abs=1e-3
    )


def test_the_maximum_and_its_errors_are_those_of_a_plain_likelihood(found):
    values = panel()["x"].to_numpy().reshape(-1, 5)

    def cost(p):
        chances = np.log(np.column_stack([expit(-p[:3]), expit(p[:3])]))
        each = norm.logpdf(values[..., None], p[3:5], np.exp(p[5:]))
        forward = chances[2] + each[:, 0]
        for wave in range(1, 5):
            forward = logsumexp(forward[:, :, None] + chances[:2], 1) + each[:, wave]
        return -logsumexp(forward, 1).sum()

    best, record = minimize(cost, [-1, 1, 0, 0, 3, 0, 0]), found.to_dict()
    steps = 1e-3 * np.eye(7)
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    hessian = [
        [sum(s * t * cost(best.x + s * a + t * b) for s, t in signs) for a in steps] for b in steps
    ]
    errors = (
        np.sqrt(np.linalg.inv(np.array(hessian) / 4e-6).diagonal()[:3])
        * expit(best.x[:3])
        * expit(-best.x[:3])
    )
    assert record["log_likelihood"] == pytest.approx(-best.fun, abs=1e-4)
    assert np.array([*record["transition_errors"], record["initial_errors"]])[
        :, 1
    ] == pytest.approx(errors, rel=0.01)


def test_rows_may_come_in_any_order_and_keep_it(found):
    table = panel().with_row_index().sample(fraction=1, shuffle=True, seed=0)
    assigned = miscela.fit(table, 2, **PANEL).assign()
    assert assigned["index"].equals(table["index"])
    assert assigned.sort("index")["p_0"].to_numpy() == pytest.approx(
        found.assign()["p_0"].to_numpy(), abs=1e-4
    )
    assert (assigned["path"] == table["state"]).mean() > 0.93
    assert (found.model.path(table) == assigned["path"].to_numpy()).all()


def test_a_skipped_wave_is_an_empty_row_however_the_waves_are_written():
    table = panel().with_columns(skips=(pl.col("wave") == 2) & (pl.col("id") % 2 == 0))
    empty, absent = (
        table.with_columns(x=pl.when(~pl.col("skips")).then("x")),
        table.filter(~pl.col("skips")),
    )
    wanted, wave = likelihood(empty), pl.col("wave")
    spellings = wave, wave**2 / 2, pl.format("T{}", 4 * wave), pl.date(2020 + wave, 3, 1)
    for each in spellings:
        assert likelihood(absent.with_columns(wave=each)) == pytest.approx(wanted, abs=1e-4)
    joined = absent.with_columns(wave=wave.rank().over("id"))
    assert abs(likelihood(joined) - wanted) > 0.1


def test_visits_off_the_schedule_make_no_waves_for_the_others():
    wanted, wave, who = likelihood(panel()), pl.col("wave"), pl.col("id")
    for times in pl.date(2020 + wave, 3, 1 + who % 2), 6 * wave + ((who == 7) & (wave > 0)):
        assert likelihood(panel().with_columns(wave=times)) == pytest.approx(wanted, abs=1e-4)
    series = panel(1, 120).with_columns(month=100 * (wave // 12 + 1990) + wave % 12 + 1)
    alone = [likelihood(series, subject=None, transitions=x) for x in ("wave", "month")]
    assert alone[0] == pytest.approx(alone[1], abs=1e-4)


def test_a_typo_tells_its_neighbours_no_more_than_a_gap():
    found = [
        miscela.fit(panel().with_columns(x=pl.col("x").replace(panel()["x"][7], cell)), 2, **PANEL)
        for cell in (None, 5000.0)
    ]
    gap, typo = (each.assign()["p_0"].to_numpy() for each in found)
    assert typo == pytest.approx(gap, abs=1e-4)


def test_weights_count_as_copies_of_a_subject():
    table = panel(80).with_columns(w=1 + pl.col("id") % 2)
    copies = pl.concat([table, table.filter(w=2).with_columns(pl.col("id") + 100)])
    assert likelihood(table, weights="w") == pytest.approx(likelihood(copies), abs=1e-4)


def test_a_long_series_tells_apart_groups_that_overlap():
    table = panel(1, 12_000, gap=2.0)
    found = miscela.fit(table, "1-3", columns="x", transitions="wave", covariance="E")
    record = found.to_dict()
    assert record["n_components"] == 2
    assert (abs(record["transitions"] - MOVES) < 3 * np.array(record["transition_errors"])).all()
    assert record["log_likelihood"] == pytest.approx(found.model.log_density(table).sum())
    assert len(plots.transitions(found).lines) == 1
    assert found.model.sample(5, seed=0)["wave"].to_list() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("family", ["poisson", "student", "ordinal"])
def test_other_families_find_the_moves(family):
    table = panel(400)
    table = table.with_columns(x=np.random.default_rng(0).poisson(4 + 12 * table["state"]))
    model = miscela.fit(table, 2, **PANEL | {"family": family, "covariance": None}).model
    assert model.transitions == pytest.approx(MOVES, abs=0.06)


def test_a_model_is_stored_and_its_samples_give_it_back(found, tmp_path):
    model, table = found.model, panel(seed=1)
    for copy in miscela.loads(model.dumps()), pickle.loads(pickle.dumps(model)):
        assert (copy.predict_proba(table) == model.predict_proba(table)).all()
    again = miscela.fit(model.sample(15_000, seed=0), 2, **PANEL).model
    assert again.transitions == pytest.approx(model.transitions, abs=0.025)
    assert again.initial == pytest.approx(model.initial, abs=0.03)
    found.report(tmp_path / "page.html")
    assert "To group 1" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (pl.col("wave").clip(1), {}, "of subject 0 have the same wave"),
        (pl.col("wave"), {"subject": None}, "name the --subject"),
        (pl.when(pl.col("wave") != 3).then("wave"), {}, "Row 3 .* has no known wave"),
        (pl.col("wave").replace_strict(range(5), [*"edcba"]), {}, "no plain order in time"),
        (
            pl.col("wave"),
            {"covariates": "state"},
            "--transitions cannot be combined with --covariates",
        ),
        (pl.format("T-{}", "wave"), {}, "no plain order in time"),
        (pl.format("{} of {}", "wave", 9 - pl.col("wave")), {}, "no plain order in time"),
        (pl.col("wave").replace(2, -9999), {}, "no known wave"),
        (pl.duration(days="wave"), {}, "Make it numbers"),
        (pl.col("wave"), {"lrt": True}, "--transitions cannot be combined with --lrt"),
        (pl.col("wave"), {"subject": "row"}, "No subject has two rows"),
    ],
)
def test_what_cannot_be_fitted_is_refused(change, options, message):
    with pytest.raises(InputError, match=message):
        likelihood(panel(30).with_columns(wave=change).with_row_index("row"), **options)
