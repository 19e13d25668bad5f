"""Cluster models and rules in three SQL engines and in ONNX, against the library."""

from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
import sqlglot
from make_customers import customers
from numpy.testing import assert_allclose, assert_array_equal

import miscela
from miscela.clustering.hierarchy import Hierarchy
from miscela.clustering.modelling import Labelled, fit_model
from miscela.clustering.reach import Reach
from miscela.clustering.views import VIEWS, Kinds, fit_views
from miscela.models.clusters import Clusters

pytestmark = pytest.mark.filterwarnings("ignore::miscela.FitWarning")

NAMES = [*"abcde"]
NUMERIC = [*VIEWS, "cosine", "cyclic", "spheres", "noise", "edited", "constant"]


def amounts(seed, n=300):
    rng = np.random.default_rng(seed)
    truth = np.arange(n) % 3
    return rng.lognormal(1.5 * np.eye(3, 5)[truth] + 1, 0.6), truth


@cache
def model_of(name):
    """In each kind of space, whichever the chooser would take."""
    rows, truth = amounts(0)
    table = pl.DataFrame(rows, schema=NAMES)
    if name == "constant":
        return miscela.cluster(table * 0, columns=NAMES).model
    if name in ("noise", "edited"):
        found = miscela.cluster(table, 3, noise=True, effort="quick")
        edited = found.merge(0, 2).split(0, 3).split(2) if name == "edited" else found
        return edited.rename({1: "it's"}).model
    kinds = Kinds(periods={4: 24.0} if name == "cyclic" else {})
    kinds = kinds._replace(metric="cosine") if name == "cosine" else kinds
    spaces = dict(fit_views(rows, kinds, np.random.default_rng(0)))
    root = fit_model(Labelled(spaces.get(name, spaces["standard"]), rows, truth, np.ones(300)))
    if name == "spheres":
        variances = np.einsum("kii->k", root.components.covariances)
        root = replace(root, components=root.components._replace(covariances=variances))
    other = model_of("noise")
    return Clusters(Hierarchy.of(root), other._profile, other._schema, Reach.assumed(root))


def new_rows():
    rng, rows = np.random.default_rng(1), amounts(1, 240)[0]
    rows[:60] = rng.lognormal(2, 1.5, (60, 5))
    rows[rng.random(rows.shape) < 0.12] = np.nan
    rows[:5] = np.array([np.nan, 0, -3, 1e9, 1e-200])[:, None]
    rows[5, 0] = 5e-324
    return rows


def as_lists(table):
    return {name: table[name].to_list() for name in table.columns}


@pytest.mark.parametrize("name", NUMERIC)
def test_sql_gives_every_row_its_group(engine, name):
    model, rows = model_of(name), new_rows()
    cells = np.where(np.isnan(rows) & (np.arange(len(rows)) % 2 == 0)[:, None], None, rows)
    engine.load(
        dict(zip(NAMES, cells.T.tolist(), strict=True)),
        types=dict.fromkeys(NAMES, "DOUBLE PRECISION"),
    )
    found = engine.apply(model, outputs=["group", "p_0"])
    assert found["group"] == model.predict(rows).tolist()
    assert_allclose(found["p_0"][1:], model.predict_proba(rows)[1:, 0], atol=1e-8)


@pytest.mark.parametrize("name", NUMERIC)
def test_onnx_gives_every_row_its_group(name):
    model, rows = model_of(name), new_rows()
    onnx.checker.check_model(graph := model.to_onnx(), full_check=True)
    labels, shares = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": rows})
    assert_array_equal(labels, model.predict(rows))
    assert_allclose(shares[1:], model.predict_proba(rows)[1:], atol=1e-8)


@cache
def segments():
    rng, table = np.random.default_rng(0), customers(0, 600)[0].drop("customer_id")
    table = table.with_columns(
        pl.col("coupon") > 0, orders=pl.when(pl.Series(rng.random(600) < 0.9)).then("orders")
    )
    return miscela.cluster(table, effort="quick").split(0).rename({0: "Loyal", 2: "'; --"})


@pytest.mark.parametrize("as_rules", [False, True])
def test_sql_takes_categories_that_are_missing_or_new(engine, as_rules):
    rng, table = np.random.default_rng(0), customers(1, 300)[0].drop("customer_id")
    table = table.with_columns(pl.col("coupon") > 0, pl.col("channel").replace("shop", "phone"))
    table = table.select(
        pl.when(pl.Series((rng.random(300) < 0.85) | (np.arange(300) == 0))).then(name)
        for name in table.columns
    )
    model = segments().rules(30) if as_rules else segments().model
    engine.load(as_lists(table), types={"age": "DOUBLE PRECISION"})
    found, groups = engine.apply(model, outputs=["group", "group_name"]), model.predict(table)
    assert found["group"] == groups.tolist()
    assert found["group_name"] == [model.group_names[group] for group in groups]


@pytest.mark.parametrize("dialect", ["spark", "bigquery"])
def test_the_other_dialects_parse(dialect):
    for model in segments().model, segments().rules():
        assert (
            sqlglot.parse_one(model.to_sql("data", dialect), dialect).named_selects[-1] == "group"
        )


def test_what_a_target_cannot_hold_is_refused():
    with pytest.raises(miscela.InputError, match="categorical column 'coupon'"):
        segments().model.to_onnx()
    with pytest.raises(miscela.InputError, match="Export them to SQL"):
        segments().rules().to_onnx()
    with pytest.raises(miscela.InputError, match="no such model"):
        segments().model.to_sklearn()


def test_sql_gives_the_memberships_between_groups_that_were_split(engine):
    rows = np.random.default_rng(0).normal(np.repeat([0, 30, 60, 90], 50)[:, None], 1, (200, 2))
    model = miscela.cluster(pl.DataFrame(rows, NAMES[:2]), 2, effort="quick").split(0, 2).model
    across = np.random.default_rng(1).uniform(0, 90, (400, 2))
    engine.load(dict(zip(NAMES, across.T.tolist(), strict=False)))
    found = engine.apply(model, outputs=["p_0", "uncertainty"])
    assert_allclose(found["p_0"], model.predict_proba(across)[:, 0], atol=1e-8)
    own = model.predict_proba(across)[range(400), model.predict(across)]
    assert_allclose(found["uncertainty"], 1 - own, atol=1e-8)
