"""Tables that a sample cannot show: many groups, rare ones, and sparse matrices."""

import tracemalloc
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score as ari

import miscela
from miscela import Clustering, InputError


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_hundreds_of_spots_among_strays(rng, tmp_path):
    centres = np.column_stack(np.divmod(rng.permutation(25**2)[:300], 25))
    truth = np.append(np.repeat(range(300), rng.integers(15, 60, 300)), [-1] * 1000)
    rows = rng.normal(centres[truth], 0.04)
    rows[truth < 0] = rng.uniform(-0.5, 24.5, (1000, 2))
    found = miscela.cluster(rows, effort="quick", noise=True, report=tmp_path / "spots.html")
    given = found.assign()
    groups = given["group"].to_numpy()
    assert found.to_dict()["n_groups"] == 300
    assert ari(truth[truth >= 0], groups[truth >= 0]) > 0.99
    assert np.mean(groups[truth < 0] == -1) > 0.9
    assert given.columns == ["x0", "x1", "group", "uncertainty"]
    assert str(found).count("\n") < 130
    assert (tmp_path / "spots.html").stat().st_size < 7e6  # of which 4.7 are the plotting library


def test_many_topics_have_a_small_model_of_spheres(rng):
    truth = np.arange(2400) % 80
    rows = rng.normal(rng.normal(size=(80, 64))[truth], 0.6)
    found = miscela.cluster(rows / np.linalg.norm(rows, axis=1, keepdims=True), effort="quick")
    assert ari(truth, found.assign()["group"]) > 0.99
    text = found.model.dumps()
    assert '"variances"' in text
    assert_array_equal(miscela.loads(text).predict(rows), found.assign()["group"])


def test_a_rare_group_is_found_among_all_the_rows_in_any_order_and_source(rng, tmp_path):
    import dask.dataframe as dd

    truth = np.repeat(range(3), [50_000, 30_000, 12])
    table = pd.DataFrame(rng.normal(10 * np.eye(4)[truth], 0.7) * [1e3, 1, 1e-3, 1]).add_prefix("m")
    shuffled = table.sample(frac=1, random_state=0)
    shuffled.to_parquet(path := tmp_path / "rows.parquet", index=False)
    expected = miscela.cluster(table, effort="quick")
    assert_array_equal(expected.assign()["group"], truth)
    assert [truth[each].tolist() for each in expected.to_dict()["exemplars"]] == [
        [g] * 3 for g in range(3)
    ]
    for source in miscela.stream(path), dd.from_pandas(shuffled, npartitions=3, sort=False):
        model = miscela.cluster(source, effort="quick").model
        assert_array_equal(model.predict(table), truth)
    assert len(miscela.cluster(table, effort="quick", min_size=13).model.weights) == 2


@pytest.mark.parametrize("d", [1, 2, 6])
def test_the_far_tail_of_many_rows_is_no_group(rng, d):
    assert len(miscela.cluster(rng.standard_t(3, (60_000, d)), effort="quick").model.weights) == 1


def test_a_column_that_is_constant_in_a_streams_first_rows_is_fitted(rng):
    import dask.dataframe as dd

    table = pd.DataFrame({"a": rng.normal(size=200), "b": ["north"] * 150 + ["south"] * 50, "c": 1})
    assert miscela.cluster(dd.from_pandas(table, npartitions=4)).model.columns == ["a", "b"]


class AnnData(NamedTuple):
    """All that is read of one. The package itself would hold pandas back a version."""

    X: Any
    obs: pd.DataFrame
    var_names: list[str]

    @property
    def shape(self):
        return self.X.shape


def words(rng, n, width):
    truth = np.arange(n) % 3
    chances = 1 / np.arange(10, width + 10) * rng.lognormal(0, 1, (3, width))
    used = [rng.choice(width, (n // 3, 60), p=each / each.sum()) for each in chances]
    places = np.repeat(range(n), 60), np.stack(used, 1).ravel()
    return sparse.coo_array((np.ones(60 * n), places), (n, width)).tocsr(), truth


def test_a_wide_sparse_matrix_is_never_dense_as_a_whole(rng):
    counts, truth = words(rng, 900, 200_000)
    tracemalloc.start()
    found = miscela.cluster(counts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(counts.shape) / 4
    groups = found.assign()["group"]
    assert ari(truth, groups) > 0.95
    assert "2,000 of 200,000 columns" in " ".join(str(found).split())
    assert_array_equal(miscela.loads(found.model.dumps()).predict(counts), groups)
    assert_array_equal(found.model.predict(counts[:3].toarray()), groups[:3])
    estimator = Clustering(random_state=0).fit(counts)
    assert_array_equal(estimator.predict(counts[:3].toarray()), groups[:3])
    assert_array_equal(estimator.labels_, groups)


def test_an_anndata_is_fitted_by_its_genes_and_compared_with_its_cells(rng, tmp_path):
    counts, truth = words(rng, 240, 100)
    genes = ["id", "year", *(f"gene{at}" for at in range(98))]
    known = pd.DataFrame({"kind": np.array([*"abc"])[truth]}, [f"cell{at}" for at in range(240)])
    cells = AnnData(counts, known, genes)
    found = miscela.cluster(cells, out=tmp_path / "cells.csv")
    assert found.model.columns == genes
    assert "closely match kind" in " ".join(str(found).split())
    assert found.assign().columns[:3] == ["row_name", "kind", "group"]
    assert pd.read_csv(tmp_path / "cells.csv")["row_name"].tolist() == [*known.index]
    assert_array_equal(
        found.model.predict(AnnData(counts[:, ::-1], known, genes[::-1])), found.assign()["group"]
    )
    assert miscela.cluster(cells, columns=genes[5:50]).model.columns == genes[5:50]
    with pytest.raises(InputError, match="Only cluster takes"):
        miscela.fit(cells)
