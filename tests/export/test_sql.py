"""Queries run in DuckDB, SQLite and PostgreSQL, against the library."""

import math
import sqlite3

import duckdb
import numpy as np
import polars as pl
import psycopg
import pytest
import sqlglot
from export.exported import (
    FITS,
    KMEANS,
    NAMES,
    WORDS,
    assert_close,
    centres,
    fitted,
    frame,
    rows,
    with_gaps,
)
from sqlglot import exp

import miscela
from miscela.export.sql.dialects import dialect_named

pytestmark = pytest.mark.filterwarnings("ignore::miscela.FitWarning")

AWKWARD = [
    "it's",
    'say "no"',
    "back\\slash\\",
    "two\n  lines\r\n",
    "`tick`",
    "x'); DROP TABLE data; --",
    "/* open",
    "%s ? :name $1 {{a}}",
    "größe 😀",
    "a.b",
    "x0",
    "select",
    " padded ",
    "miscela_rows",
    "stage_1",
]


def columns_of(X, names=NAMES):
    return dict(zip(names, np.transpose(X).tolist(), strict=True))


def assert_same(engine, model, table, answered=None):
    """`answered` says which rows must have the library's answer. The others must be null."""
    has_density = hasattr(model, "log_density")
    outputs = ["group", "log_density", "p_0"] if has_density else ["group", "distance"]
    found = engine.apply(model, outputs=outputs)
    assert list(found) == ["id", *table, *outputs]
    answered = np.full(len(found["id"]), True) if answered is None else np.array(answered)
    for name in outputs:
        assert [cell is not None for cell in found[name]] == answered.tolist()
        found[name] = [cell for cell in found[name] if cell is not None]
    kept = pl.DataFrame(table, strict=False).filter(answered)
    assert found["group"] == model.predict(kept).tolist()
    if has_density:
        assert_close(found["log_density"], model.log_density(kept))
        assert_close(found["p_0"], model.predict_proba(kept)[:, 0])
    else:
        assert_close(found["distance"], model.distance(kept))


def check(engine, model, table, answered=None, types=None):
    engine.load(table, types=types)
    assert_same(engine, model, table, answered)


@pytest.mark.parametrize("shift", [0.0, 1e9])
@pytest.mark.parametrize("name", FITS)
def test_every_row_gets_the_librarys_answer(engine, name, shift):
    X = rows(60, seed=1, shift=shift)[0]
    X[:5] += 300
    check(engine, fitted(name, shift), columns_of(X))


@pytest.mark.parametrize("gap", [None, math.nan])
@pytest.mark.parametrize(
    ("name", "drops_out"),
    [
        *((name, True) for name in ("VVI", "diagonal noise", "naive", "kmeans")),
        *((name, False) for name in ("VVV", "factor", "noise", "class mixtures", "cosine")),
    ],
)
def test_a_gap_gives_the_librarys_answer_or_null(engine, name, drops_out, gap):
    X = with_gaps(rows(60, seed=1)[0])
    is_seen = ~np.isnan(X)
    table = columns_of(np.where(is_seen, X, gap))
    answered = is_seen.any(1) if drops_out else is_seen.all(1)
    check(engine, fitted(name), table, answered, dict.fromkeys(NAMES, "DOUBLE PRECISION"))


@pytest.mark.parametrize("name", ["VVV", "VVI", "factor", "diagonal noise", *KMEANS])
def test_extreme_values_raise_no_error(engine, name):
    X = rows(6, seed=1)[0]
    X[:, 1] = math.inf, -math.inf, 1e300, 5e-324, -1e-200, 1e6
    check(engine, fitted(name), columns_of(X), [False] * 3 + [True] * 3)


def test_tiny_parameters_and_a_group_of_no_weight(engine):
    matrix = [[1, 1e-200], [1e-200, 2]]
    means = [[0, 0], [1e-250, 0], [3, 1e-300]]
    model = miscela.gaussian_mixture([0, 0.4, 0.6], means, [matrix] * 3, ["a", "b"])
    check(engine, model, {"a": [0.0, 1e-180, 3.0, 1e-3], "b": [0.0, 0.0, 1e-170, 0.0]})


def test_a_direction_may_have_any_length_but_zero(engine):
    model = centres([[0.0, 1.0], [1.0, 0.0]], ["a", "b"], metric="cosine")
    table = {"a": [0.0, 3e-200, 3e100, 1e-300], "b": [0.0, 1e-200, 1e100, 1e100]}
    check(engine, model, table, [False, True, True, True])


def test_whole_numbers_and_single_precision_are_read_as_doubles(engine):
    model = centres([[2e18, 0.5], [2e18 + 4096, 0.25]], ["a", "b"])
    table = {"a": [2 * 10**18 + 1, 2 * 10**18 + 4001], "b": [0.5, 0.375]}
    check(engine, model, table, types={"b": "REAL"})


def test_text_among_numbers_is_never_read_as_zero(engine):
    model = centres([[0.0, 0.0], [5.0, 5.0]], ["a", "b"])
    engine.load({"a": ["4.5", "", "n/a", "<0.5"], "b": [4.0] * 4})
    if engine.dialect == "sqlite":
        assert engine.apply(model)["group"] == [1, None, None, None]
    else:
        with pytest.raises((duckdb.ConversionException, psycopg.DataError)):
            engine.apply(model)


def test_a_lacking_column_is_an_error(engine):
    engine.load({"a": [1.0]})
    with pytest.raises((duckdb.Error, psycopg.Error, sqlite3.Error), match=r'\bb"?\b'):
        engine.apply(centres([[0.0, 0.0]], ["a", "b"]))


@pytest.mark.parametrize(("k", "d"), [(2, 1010), (1010, 1)])
def test_sizes_beyond_the_engines_depth_of_expressions(engine, k, d):
    rng, names = np.random.default_rng(0), [f"c{at}" for at in range(d)]
    model, X = centres(rng.normal(size=(k, d)), names), rng.integers(-2, 3, (4, d))
    engine.load(columns_of(X, names), types=dict.fromkeys(names, "SMALLINT"))
    assert engine.apply(model)["group"] == model.predict(X).tolist()


def survey(n=240):
    rng, (X, groups) = np.random.default_rng(3), rows(n)
    answers = [(groups + (rng.random(n) < 0.25)) % 3 for _ in range(4)]
    return {
        "word": WORDS[answers[0]].tolist(),
        "count": answers[1].tolist(),
        "level": (answers[2] / 2).tolist(),
        "agrees": (answers[3] == 1).tolist(),
        "a": X[:, 0].tolist(),
        "b": X[:, 1].tolist(),
    }


@pytest.mark.parametrize("n_columns", [4, 6])
@pytest.mark.parametrize("family", ["categorical", "ordinal"])
def test_latent_classes_in_columns_of_any_type(engine, family, n_columns):
    table = dict(list(survey().items())[:n_columns])
    families = dict.fromkeys(["word", "level", "agrees"], "categorical") | {"count": family}
    model = miscela.Mixture(3, families=families, random_state=0).fit(pl.DataFrame(table)).model_
    table = {name: cells[:40] for name, cells in table.items()}
    table["word"][1] = table["count"][2] = table["agrees"][3] = None
    table["word"][4], table["count"][5] = "unseen", 7
    check(engine, model, table, [at not in (4, 5) for at in range(40)])


@pytest.fixture(scope="module")
def awkward():
    rng = np.random.default_rng(0)
    table = {name: rng.choice([*AWKWARD, ""], 120).tolist() for name in AWKWARD}
    return miscela.Mixture(2, random_state=0).fit(pl.DataFrame(table)).model_, table


def test_names_and_categories_stay_text(engine, awkward):
    check(engine, *awkward)


@pytest.mark.parametrize("name", [*AWKWARD, "__SQLGLOT__LB__"])
def test_the_table_the_labels_and_the_new_columns_stay_text(engine, name):
    X, labels = np.array([[0.0], [0.1], [5.0], [5.2]]), [name, name, "other", "other"]
    model = miscela.DiscriminantAnalysis().fit(frame(X, ["v"]), labels).model_
    engine.load({"v": X[:, 0].tolist()}, name)
    assert engine.apply(model, [name], outputs={"group": name})[name] == labels


@pytest.mark.parametrize("dialect", ["spark", "bigquery"])
def test_the_other_dialects_parse_with_their_text_intact(dialect, awkward):
    query = sqlglot.parse_one(awkward[0].to_sql("lake.my rows", dialect), dialect)
    # Reading BigQuery, sqlglot splits a name at its dots.
    paths = ([part.name for part in node.parts] for node in query.find_all(exp.Column))
    assert {".".join(path[1:]) for path in paths if path[1:]} == {*AWKWARD, "*"}
    assert {node.name for node in query.find_all(exp.Literal) if node.is_string} >= {
        *AWKWARD,
        "",
    } - {" padded "}
    steps = {node.alias for node in query.find_all(exp.CTE)}
    tables = [(node.db, node.name) for node in query.find_all(exp.Table) if node.name not in steps]
    assert tables == [("lake", "my rows")]


@pytest.mark.parametrize("dialect", ["spark", "bigquery"])
@pytest.mark.parametrize("name", ["VVV", "factor", "diagonal noise", "class mixtures", *KMEANS])
def test_the_other_dialects_mean_the_same_once_translated(duck, dialect, name):
    model, data = fitted(name), frame(rows(30, seed=1)[0]).with_row_index()
    # DuckDB spells a whole row as the name of its table.
    text = model.to_sql("translated", dialect).replace("STRUCT(*)", "miscela_rows")
    (query,) = sqlglot.transpile(text, dialect, "duckdb")
    duck.register("translated", data)
    assert [row[-1] for row in sorted(duck.execute(query).fetchall())] == model.predict(
        data
    ).tolist()


def test_named_groups_noise_and_uncertainty(engine):
    model, X = fitted("noise")._named(["first", "it's second"]), rows(30, seed=1)[0]
    X[0] += 300
    engine.load(columns_of(X))
    found = engine.apply(model, outputs=["group_name", "p_noise", "uncertainty"])
    names = {0: "first", 1: "it's second", 2: None, -1: None}
    assert set(model.predict(X)) == set(names)
    assert found["group_name"] == [names[group] for group in model.predict(X)]
    assert_close(found["p_noise"], model.predict_proba(X)[:, -1])
    assert_close(found["uncertainty"], 1 - model.predict_proba(X).max(1))


@pytest.mark.parametrize(
    ("names", "settings", "message"),
    [
        (["a"], {"dialect": "oracle"}, "duckdb, postgres, sqlite, spark and bigquery"),
        (["a"], {"outputs": "log_density"}, "no output 'log_density'. It has group and distance"),
        (["a"], {"outputs": {"group": "x", "distance": "X"}}, "Two outputs are named"),
        (["a"], {"table": "a..b"}, "must be some text"),
        (["a"], {"table": None}, "table must be a name"),
        (["a", "A"], {}, "DuckDB cannot tell"),
        (["n" * 63 + "a", "n" * 63 + "b"], {"dialect": "postgresql"}, "PostgreSQL cannot tell"),
        (["nul\0"], {}, "cannot take"),
        (["${env:HOME}"], {"dialect": "spark"}, "Spark cannot take"),
        ([f"c{at}" for at in range(1664)], {"dialect": "postgres"}, "allows 1,664"),
    ],
)
def test_what_an_engine_would_misread_is_refused(names, settings, message):
    with pytest.raises(miscela.InputError, match=message):
        centres(np.zeros((1, len(names))), names).to_sql(**{"table": "data"} | settings)


def test_an_output_that_a_column_of_the_model_would_hide_is_warned_of():
    with pytest.warns(miscela.FitWarning, match="--outputs group=other"):
        centres(np.zeros((1, 2)), ["a", "Group"]).to_sql("data")


def test_codes_may_be_held_as_decimals(engine):
    table = {"count": survey()["count"]}
    model = miscela.Mixture(1, families="categorical").fit(pl.DataFrame(table)).model_
    engine.load(table, types={"count": "DECIMAL(18, 3)"})
    found = engine.apply(model, outputs="log_density")["log_density"]
    assert_close(found, model.log_density(pl.DataFrame(table)))


def test_a_long_query_for_bigquery_loses_its_indentation_and_is_then_refused(monkeypatch):
    model, dialect = fitted("VVV"), dialect_named("bigquery")
    indented = model.to_sql("data", "bigquery")
    monkeypatch.setattr(dialect, "most_bytes", len(indented) - 1)
    compact = model.to_sql("data", "bigquery")
    assert "".join(compact.split()) == "".join(indented.split())
    assert len(compact) < len(indented)
    monkeypatch.setattr(dialect, "most_bytes", len(compact) - 1)
    with pytest.raises(miscela.InputError, match="BigQuery takes"):
        model.to_sql("data", "bigquery")
