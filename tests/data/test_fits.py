"""The estimators give one answer, wherever the rows are."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import miscela
from miscela import GaussianMixture, InputError, KMeans, Mixture, StudentMixture
from miscela.tables import TableStream

pytestmark = [
    pytest.mark.usefixtures("small_pieces"),
    pytest.mark.filterwarnings("ignore:The fit did not converge"),
]

COLUMNS = list("abc")
UNEVEN = (0, 1, 1099, 0, 1150, 750, 0)
START = 2 * np.eye(3)
STEPS = {"tol": 0, "max_iter": 4}


def mapped(table, folder):
    np.save(folder / "rows.npy", table.to_numpy(order="c"))
    return np.load(folder / "rows.npy", mmap_mode="r")


def parquet_folder(table, folder):
    for at, part in enumerate([table[:0], table[:7], table[7:7], table[7:]]):
        part.write_parquet(folder / f"{at}.parquet")
    return miscela.stream(folder)


def csv_file(table, folder):
    table.write_csv(folder / "rows.csv")
    return miscela.stream(folder / "rows.csv")


def dask_array(table, folder):
    return da.from_array(table.to_numpy(), (UNEVEN, table.width))


def dask_frame(table, folder):
    frame = dd.from_pandas(table.to_pandas(), npartitions=3)
    return dd.concat([frame.map_partitions(lambda part: part[:0]), frame])


SOURCES = [mapped, parquet_folder, csv_file, dask_array, dask_frame]


def assert_same_mixture(found, expected):
    for name in ("weights_", "means_", "covariances_"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=0, atol=1e-9)
    assert found.log_likelihood_ == pytest.approx(expected.log_likelihood_, rel=1e-12)


@pytest.mark.parametrize("is_plain", [True, False], ids=["plain", "gaps, weights and labels"])
@pytest.mark.parametrize("source", SOURCES)
def test_from_one_start_a_mixture_agrees_with_memory(source, is_plain, survey, tmp_path):
    table = survey[COLUMNS].fill_nan(0.0) if is_plain else survey[COLUMNS]
    extras = {} if is_plain else {"sample_weight": survey["w"], "labels": survey["label"]}
    X, rows = source(table, tmp_path), table.to_numpy()
    found, expected = (
        GaussianMixture(3, means_init=START, random_state=0, **STEPS).fit(each, **extras)
        for each in (X, rows)
    )
    assert_same_mixture(found, expected)
    assert_allclose(found.predict_proba(X), expected.predict_proba(rows), atol=1e-9)
    assert found.bic(X) == pytest.approx(expected.bic(rows), rel=1e-12)


@pytest.mark.parametrize("source", SOURCES)
def test_from_one_start_k_means_agrees_with_memory(source, survey, tmp_path):
    X, rows = source(survey[COLUMNS], tmp_path), survey[COLUMNS].to_numpy()
    found, expected = (
        KMeans(3, init=START, **STEPS).fit(each, sample_weight=survey["w"]) for each in (X, rows)
    )
    assert_allclose(found.cluster_centers_, expected.cluster_centers_, rtol=0, atol=1e-9)
    assert found.inertia_ == pytest.approx(expected.inertia_, rel=1e-12)
    assert_array_equal(found.labels_, expected.labels_)
    assert_allclose(found.transform(X), expected.transform(rows), atol=1e-9)


@pytest.mark.parametrize(
    "make",
    [
        lambda **seed: GaussianMixture([2, 3], covariance_type=["EII", "VVE"], **STEPS, **seed),
        lambda **seed: GaussianMixture(3, prior="default", noise=True, **STEPS, **seed),
        lambda **seed: StudentMixture(3, **STEPS, **seed),
    ],
    ids=["selection", "prior and noise", "student"],
)
@pytest.mark.parametrize("source", [parquet_folder, dask_array])
def test_from_one_seed_other_models_agree_with_memory(source, make, survey, tmp_path):
    table = survey[COLUMNS]
    found, expected = (make(random_state=0).fit(X) for X in (source(table, tmp_path), table))
    assert_allclose(found.means_, expected.means_, rtol=0, atol=1e-7)
    assert found.log_likelihood_ == pytest.approx(expected.log_likelihood_, rel=1e-10)


@pytest.mark.parametrize("source", [csv_file, dask_frame])
def test_mixed_columns_agree_with_memory(source, survey, tmp_path):
    table = survey[["a", "kind", "b"]]
    found, expected = (
        Mixture(3, random_state=0, **STEPS).fit(X) for X in (source(table, tmp_path), table)
    )
    assert found.log_likelihood_ == pytest.approx(expected.log_likelihood_, rel=1e-10)


@pytest.mark.parametrize("source", [mapped, parquet_folder, dask_array])
def test_the_search_sees_all_of_sorted_data(source, tmp_path):
    sizes = [2000, 900, 94, 6]
    groups = np.repeat(np.arange(4), sizes)
    x = np.random.default_rng(0).normal(50.0 * groups)
    X = source(pl.DataFrame({"x": x}), tmp_path)
    means = np.bincount(groups, x) / sizes
    assert_allclose(GaussianMixture(4, random_state=0).fit(X).means_[:, 0], means, atol=1e-9)
    assert_allclose(KMeans(4, random_state=0).fit(X).cluster_centers_[:, 0], means, atol=1e-9)


def test_a_group_too_small_for_the_first_sample_is_found():
    rng = np.random.default_rng(0)
    weights, factors = rng.dirichlet(np.full(16, 2.0)), rng.normal(size=(16, 8, 8)) / 8**0.5
    covariances = factors @ factors.mT + 0.2 * np.eye(8)
    truth = miscela.gaussian_mixture(weights, 2 * rng.normal(size=(16, 8)), covariances)
    X = truth.sample(30_000, seed=0)
    assert GaussianMixture(16, random_state=0).fit(X).log_likelihood_ > truth.log_density(X).sum()


def test_a_stream_is_read_no_more_often_than_it_must_be(survey, tmp_path, monkeypatch):
    X, passes, read = parquet_folder(survey[COLUMNS], tmp_path), [], TableStream.batches
    monkeypatch.setattr(TableStream, "batches", lambda *given: passes.append(1) or read(*given))
    GaussianMixture(3, random_state=0, **STEPS).fit(X)
    # To count, for two samples, for rare rows, for the start, for each step, and to assess.
    assert len(passes) == 5 + STEPS["max_iter"] + 1


def test_dask_predictions_wait_until_they_are_asked_for(survey):
    def note(chunk):
        read.append(len(chunk))
        return chunk

    rows, read = survey[COLUMNS].to_numpy(), []
    X = da.from_array(rows, (1000, 3)).map_blocks(note, meta=np.empty((0, 0)))
    mixture = GaussianMixture(3, means_init=START, **STEPS).fit(rows)
    kmeans = KMeans(3, init=START).fit(rows)
    methods = [mixture.predict, mixture.predict_proba, mixture.score_samples, mixture.model_.impute]
    for method in (*methods, kmeans.predict, kmeans.transform):
        lazy, expected = method(X), method(rows)
        assert (lazy.shape, lazy.dtype, read) == (expected.shape, expected.dtype, [])
        assert_allclose(lazy[:5].compute(), expected[:5])
        assert read == [1000]
        read.clear()


@pytest.mark.parametrize("estimator", [GaussianMixture(2), KMeans(2)])
def test_data_that_cannot_be_passed_over_again_is_refused(estimator, survey, tmp_path):
    table = survey[COLUMNS]
    with pytest.raises(InputError, match=r"only once.*partial_fit"):
        estimator.fit(table.iter_slices(100))
    X = parquet_folder(table, tmp_path)
    table[:50].write_parquet(tmp_path / "3.parquet")
    with pytest.raises(InputError, match=r"3\.parquet changed"):
        estimator.fit(X)
    table.rename({"b": "z"}).write_parquet(tmp_path / "4.parquet")
    with pytest.raises(InputError, match=r"4\.parquet has other columns.*lacks 'b' and adds 'z'"):
        estimator.fit(miscela.stream(tmp_path))
