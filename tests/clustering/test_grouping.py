"""Tables whose right answer is plain."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score as ari

import miscela
from miscela import Clustering, InputError


def fit(rows, k="auto", weights=None, categorical=(), **options):
    if len(categorical):
        rows = pd.DataFrame(rows).astype(dict.fromkeys(categorical, str)).add_prefix("x")
    return Clustering(k, random_state=0, **options).fit(rows, sample_weight=weights)


def stack(*parts):
    return np.concatenate(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])


def blobs(rng, sizes=(90, 60, 50), d=5, spread=6):
    return stack(*(rng.normal(spread * np.eye(d)[i], 1, (n, d)) for i, n in enumerate(sizes)))


def skewed(rng):
    rows, truth = blobs(rng)
    return np.exp(rows / 2) * [1, 10, 100, 1e-3, 1e4], truth


def with_missing(rng):
    rows, truth = stack(*(rng.normal(centre, 1, (100, 8)) for centre in rng.normal(0, 4, (3, 8))))
    return np.where(rng.random(rows.shape) < 0.2, np.nan, rows), truth


def wide(rng):
    shifts = rng.normal(size=(3, 400)) * (rng.random((3, 400)) < 0.3)
    return stack(*(rng.normal(shift, 1, (25, 400)) for shift in shifts))


def mixed(rng):
    rows, truth = skewed(rng)
    codes = np.where(rng.random((200, 3)) < 0.8, truth[:, None], rng.integers(3, size=(200, 3)))
    return np.column_stack([codes, rows.round(4)]), truth


def thin(rng):
    rows, truth = stack(*(rng.normal(x * np.eye(8)[0], 1, (150, 8)) for x in (0, 6, 12)))
    return rows * np.geomspace(0.1, 10, 8) @ np.linalg.qr(rng.normal(size=(8, 8)))[0], truth


def counts(rng, k=3):
    shares, truth = rng.dirichlet(np.ones(40), k), np.arange(240) % k
    return rng.poisson(shares[truth] * rng.lognormal(6, 0.9, (240, 1))), truth


GROUPED = {
    "blobs": blobs,
    "skewed": skewed,
    "missing values": with_missing,
    "wide": wide,
    "moons": lambda rng: make_moons(400, noise=0.06, random_state=0),
    "circles": lambda rng: make_circles(500, noise=0.04, factor=0.5, random_state=0),
    "one column": lambda rng: stack(rng.normal(0, 1, (150, 1)), rng.normal(7, 1, (100, 1))),
    "unequal": lambda rng: blobs(rng, (500, 60, 12), d=3, spread=10),
    "thin direction": thin,
    "unlike spreads": lambda rng: stack(*(rng.normal(0, x, (200, 10)) for x in (0.3, 4))),
    "uneven totals": counts,
    "ten rows": lambda rng: blobs(rng, (5, 5), d=2, spread=20),
    "45 groups": lambda rng: stack(*rng.normal(rng.uniform(-12, 12, (45, 1, 8)), 1, (45, 12, 8))),
    "rare": lambda rng: blobs(rng, (300, 300, 10), d=6, spread=12),
}
SINGLE = {
    "gaussian": lambda rng: rng.normal(size=(300, 1)) + rng.normal(size=(300, 4)),
    "lognormal": lambda rng: np.exp(rng.normal(size=(300, 1)) + rng.normal(size=(300, 3))),
    "uniform": lambda rng: rng.random((300, 2)),
    "heavy tails": lambda rng: rng.normal(size=(300, 3)) / np.sqrt(rng.chisquare(3, (300, 1))),
    "counts": lambda rng: rng.poisson(0.7, (300, 3)),
    "coin flips": lambda rng: rng.integers(2, size=(300, 3)),
    "wide noise": lambda rng: rng.normal(size=(40, 300)),
    "missing values": lambda rng: np.where(
        rng.random((300, 4)) < 0.3, np.nan, SINGLE["gaussian"](rng)
    ),
    "constant": lambda rng: np.ones((30, 2)),
    "funnel": lambda rng: rng.random((400, 1)) * np.c_[np.ones(400), rng.normal(size=400)],
    "shares": lambda rng: rng.dirichlet([2, 3, 4], 300),
    "uneven totals": lambda rng: counts(rng, 1)[0],
    "each row five times": lambda rng: np.repeat(rng.normal(size=(100, 3)), 5, 0),
    "one row": lambda rng: np.ones((1, 3)),
    "three rows": lambda rng: rng.normal(size=(3, 3)),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def table():
    return mixed(np.random.default_rng(0))[0]


@pytest.mark.parametrize("name", GROUPED)
def test_finds_the_groups_and_its_file_gives_them_too(name, rng):
    rows, truth = GROUPED[name](rng)
    found = fit(rows)
    assert found.n_clusters_ == truth.max() + 1
    assert ari(truth, found.labels_) > 0.9
    assert np.array_equal(miscela.loads(found.model_.dumps()).predict(rows), found.labels_)


@pytest.mark.parametrize("name", SINGLE)
def test_one_population_is_one_group(name, rng):
    rows = SINGLE[name](rng)
    found = fit(rows[~np.isnan(rows).all(1)])
    assert found.predict_proba(rows) == pytest.approx(np.ones((len(rows), 1)))
    assert found.confidence_ > 0.5
    assert 1 not in found.alternatives_
    assert miscela.loads(found.model_.dumps()).predict(rows).max() == 0


def test_categories_make_groups_only_if_they_go_together(rng):
    truth, noise = rng.integers(3, size=300), rng.integers(3, size=(300, 8))
    assert fit(noise, categorical=range(8)).n_clusters_ == 1
    rows = np.where(rng.random(noise.shape) < 0.7, truth[:, None], noise)
    assert ari(truth, fit(rows, categorical=range(8)).labels_) > 0.9


@pytest.mark.parametrize("categorical", [[0, 1], [1]], ids=["category", "flag"])
@pytest.mark.parametrize("name", ["blobs", "moons"])
def test_unrelated_categories_split_nothing(name, categorical, rng):
    rows, truth = GROUPED[name](rng)
    rows = np.column_stack([rng.integers([2, 3], size=(len(rows), 2)), rows])
    assert ari(truth, fit(rows, categorical=categorical).labels_) > 0.9


def test_a_category_that_shifts_the_numbers_a_little_splits_nothing(rng):
    rows, truth = blobs(rng, (150, 100, 100), d=4, spread=8)
    sex = rng.integers(2, size=(len(rows), 1))
    assert ari(truth, fit(np.hstack([sex, rows + sex]), categorical=[0]).labels_) > 0.95


def test_one_population_with_unrelated_categories_is_one_group(rng):
    rows = np.hstack([rng.integers([2, 4], size=(300, 2)), SINGLE["gaussian"](rng)])
    assert fit(rows, categorical=[0, 1]).n_clusters_ == 1


def test_a_lone_category_can_be_regrouped_into_its_levels(rng):
    codes = rng.integers(3, size=100)
    assert ari(codes, fit(codes[:, None], 3, categorical=[0]).labels_) == 1


def test_a_wide_gap_does_not_hide_a_valley(rng):
    centres = [[0, 0, 0, 0], [2.5, 2.5, 2.5, 2.5], [30, 30, 30, 30]]
    rows, truth = stack(*(rng.normal(centre, 1, (100, 4)) for centre in centres))
    found = fit(rows)
    assert ari(truth, found.labels_) > 0.9
    assert 2 in found.alternatives_


@pytest.mark.parametrize("k", ["auto", 7])
def test_the_order_of_the_rows_does_not_matter(rng, k):
    rows = blobs(rng, spread=2.5)[0].round()
    rows[rng.random(rows.shape) < 0.05] = np.nan
    order = rng.permutation(len(rows))
    assert np.array_equal(fit(rows, k).labels_[order], fit(rows[order], k).labels_)


def test_weights_are_the_same_as_repeats_and_their_scale_does_not_matter(rng):
    rows, weights = blobs(rng, spread=2.5)[0], rng.integers(1, 5, 200)
    weighted = fit(rows, weights=weights).labels_
    assert np.array_equal(fit(np.repeat(rows, weights, 0)).predict(rows), weighted)
    assert np.array_equal(fit(rows, weights=weights / 1024).labels_, weighted)


def test_any_new_row_has_memberships(table):
    rows = np.array([np.full(8, np.nan), np.full(8, 1e300), np.full(8, -1e300)])
    assert fit(table).predict_proba(rows).sum(1) == pytest.approx(1)


@pytest.mark.parametrize("k", [1, 2, 3, 13, 45, 150])
def test_gives_any_number_of_groups_largest_first(table, k):
    sizes = np.bincount(fit(table, k, categorical=range(3)).labels_)
    assert len(sizes) == k
    assert (np.diff(sizes) <= 0).all()


@pytest.mark.parametrize("n", [2, 5, 10, 11, 17])
def test_a_tiny_table_regroups_down_to_its_rows(n, rng):
    rows = rng.normal(size=(n, 2))
    for k in (2, n):
        found = fit(rows, k)
        assert len(set(found.labels_)) == len(found.stability_) == k


def test_true_groups_are_stabler_and_surer_than_their_pieces(rng):
    rows = blobs(rng)[0]
    true, pieces = fit(rows), fit(rows, 10)
    assert true.stability_.min() > 0.9
    # The confidence is calibrated on real tables, in which even plain groups need not be classes.
    assert true.confidence_ > 0.85
    assert max(pieces.stability_.mean(), pieces.confidence_) < 0.8


def test_alternatives_hold_the_other_level_of_nested_groups(rng):
    centres = [[0, 0], [0, 7], [25, 25], [25, 32], [50, 0], [50, 7]]
    rows = stack(*(rng.normal(centre, 1, (50, 2)) for centre in centres))[0]
    found = fit(rows)
    assert {3, 6} <= {found.n_clusters_, *found.alternatives_}
    assert ari(np.arange(300) // 100, fit(rows, 3).labels_) == 1


def test_rows_without_weight_make_no_group(rng):
    rows, truth = blobs(rng)
    assert fit(rows, weights=(truth < 2) * rng.uniform(1, 3, len(rows))).n_clusters_ == 2


def test_heavy_rows_are_not_groups(rng):
    assert fit(rng.normal(size=(200, 2)), weights=rng.integers(1, 50, 200)).n_clusters_ == 1


def test_weights_can_make_groups_of_even_rows(rng):
    values = rng.uniform(-3, 9, (600, 1))
    weights = np.exp(-((values - [0, 6]) ** 2) / 2).sum(1)
    assert fit(values, weights=weights).n_clusters_ == 2


def test_a_frequency_table_counts_as_its_rows(rng):
    values = np.concatenate([rng.normal(0, 1.5, 200), rng.normal(9, 1.5, 150)]).round()
    values, repeats = np.unique(values, return_counts=True)
    assert fit(values[:, None], weights=repeats).n_clusters_ == 2


def test_cosine_ignores_the_length_of_a_row(rng):
    rows, truth = blobs(rng, spread=8)
    assert ari(truth, fit(rows * rng.lognormal(0, 2, (200, 1)), metric="cosine").labels_) > 0.95


@pytest.mark.parametrize(("min_size", "k"), [(None, 3), (12, 3), (13, 2), (0.05, 2), (0.6, 1)])
def test_no_group_is_smaller_than_min_size(rng, min_size, k):
    assert fit(blobs(rng, (150, 150, 12), spread=12)[0], min_size=min_size).n_clusters_ == k


def test_a_group_may_wrap_around_a_cyclic_column(rng):
    truth = np.arange(300) % 2
    table = pd.DataFrame(
        {"hour": rng.normal(12 * truth, 1.2).round() % 24, "spend": rng.normal(size=300)}
    )
    found = miscela.cluster(table, cyclic="hour=24")
    assert ari(truth, found.assign()["group"]) == 1
    hours = found.model.means[:, 0]
    assert abs((hours + 6) % 12 - 6).max() < 0.3
    assert found.model.spreads[:, 0] == pytest.approx(1.2, abs=0.2)
    model = miscela.loads(found.model.dumps())
    assert np.array_equal(
        model.predict(table.assign(hour=table.hour - 48)), found.assign()["group"]
    )
    assert "--cyclic hour=24" in miscela.cluster(table, 3, columns=[*table]).warnings[0]


@pytest.mark.parametrize("d", [2, 8])
def test_noise_takes_the_strays_and_no_others(rng, d):
    rows, truth = blobs(rng, (200, 150), d, spread=14)
    rows, truth = np.vstack([rows, rng.uniform(-20, 35, (50, d))]), np.append(truth, [-1] * 50)
    found = miscela.cluster(rows, noise=True)
    groups, shares = found.assign()["group"], found.to_dict()
    assert np.mean(groups.to_numpy() == truth) > 0.97
    assert shares["noise"] == pytest.approx(np.mean(groups.to_numpy() == -1))
    assert shares["noise"] + sum(shares["weights"]) == pytest.approx(1)
    assert "are noise" in str(found)
    assert np.array_equal(miscela.loads(found.model.dumps()).predict(rows), groups)
    assert fit(rows[:350], noise=True).labels_.min() == 0


def test_a_model_holds_no_row(rng):
    rows = blobs(rng)[0]
    rows[:5] += 9 * np.eye(5)
    core = fit(rows).model_._core.root
    stored = core.space.donors, core.components.means
    for own, given in zip(stored, (core.space.code(rows), core.space.transform(rows)), strict=True):
        assert np.linalg.norm(own[:, None] - given, axis=2).min() > 1e-3


@pytest.mark.parametrize(
    ("rows", "weights", "metric", "message"),
    [
        (np.ones((0, 2)), None, "auto", "empty"),
        (np.array([[1], [np.inf]]), None, "auto", "infinit"),
        (np.full((2, 2), np.nan), None, "auto", "every value is missing"),
        (np.eye(2), np.array([1, -1]), "auto", "weight"),
        (np.eye(2), None, "manhattan", "metric"),
    ],
)
def test_refuses_bad_input(rows, weights, metric, message):
    with pytest.raises(InputError, match=message):
        Clustering(metric=metric).fit(rows, sample_weight=weights)


def test_refuses_more_groups_than_different_rows():
    with pytest.raises(InputError, match="from 1 to 2"):
        fit(np.repeat(np.eye(2), 10, axis=0), 3)
