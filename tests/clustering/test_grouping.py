import json

import numpy as np
import pytest
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from miscela import Clustering, InputError
from miscela.budget import Budget
from miscela.clustering import GroupSearch, storage
from miscela.clustering.subgroups import subdivide
from miscela.fields import Fields


def reload(model, rows):
    text = json.dumps(storage.encode(model), allow_nan=False, default=np.ndarray.tolist)
    return storage.decode(Fields(json.loads(text)), rows.shape[1], model.n_groups)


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


GROUPED = {
    "blobs": blobs,
    "skewed": skewed,
    "missing values": with_missing,
    "wide": wide,
    "moons": lambda rng: make_moons(400, noise=0.06, random_state=0),
    "circles": lambda rng: make_circles(500, noise=0.04, factor=0.5, random_state=0),
    "one column": lambda rng: stack(rng.normal(0, 1, (150, 1)), rng.normal(7, 1, (100, 1))),
    "unequal": lambda rng: blobs(rng, (500, 60, 12), d=3, spread=10),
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
    "empty columns": lambda rng: np.column_stack([rng.normal(size=99), np.full(99, np.nan)]),
    "one row": lambda rng: np.ones((1, 3)),
    "three rows": lambda rng: rng.normal(size=(3, 3)),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def table():
    return mixed(np.random.default_rng(0))[0]


@pytest.fixture(scope="module")
def found(table):
    return GroupSearch(table, categorical=range(3))


@pytest.mark.parametrize("name", GROUPED)
def test_finds_the_groups(name, rng):
    rows, truth = GROUPED[name](rng)
    best = GroupSearch(rows).best
    assert best.n_groups == truth.max() + 1
    assert adjusted_rand_score(truth, best.model.predict(rows)) > 0.9


@pytest.mark.parametrize("name", SINGLE)
def test_one_population_is_one_group(name, rng):
    rows = SINGLE[name](rng)
    grouping = GroupSearch(rows)
    assert grouping.evidence is None
    assert grouping.best.model.predict_proba(rows) == pytest.approx(np.ones((len(rows), 1)))
    assert grouping.stability(grouping.best).tolist() == [1]
    assert (grouping.points @ grouping.map_axes(grouping.best)).shape[1] == 2
    assert 1 not in grouping.alternatives
    assert not reload(grouping.best.model, rows).predict(rows).any()


def test_categories_make_groups_only_if_they_go_together(rng):
    truth, noise = rng.integers(3, size=300), rng.integers(3, size=(300, 8))
    assert GroupSearch(noise, categorical=range(8)).best.n_groups == 1
    rows = np.where(rng.random(noise.shape) < 0.7, truth[:, None], noise)
    assert adjusted_rand_score(truth, GroupSearch(rows, categorical=range(8)).best.labels) > 0.9


@pytest.mark.parametrize("categorical", [[0, 1], [1]], ids=["category", "flag"])
@pytest.mark.parametrize("name", ["blobs", "moons"])
def test_unrelated_categories_split_nothing(name, categorical, rng):
    rows, truth = GROUPED[name](rng)
    rows = np.column_stack([rng.integers([2, 3], size=(len(rows), 2)), rows])
    best = GroupSearch(rows, categorical=categorical).best
    assert adjusted_rand_score(truth, best.labels) > 0.9


def test_a_category_that_shifts_the_numbers_a_little_splits_nothing(rng):
    rows, truth = blobs(rng, (150, 100, 100), d=4, spread=8)
    sex = rng.integers(2, size=(len(rows), 1))
    best = GroupSearch(np.hstack([sex, rows + sex]), categorical=[0]).best
    assert adjusted_rand_score(truth, best.labels) > 0.95


def test_one_population_with_unrelated_categories_is_one_group(rng):
    rows = np.hstack([rng.integers([2, 4], size=(300, 2)), SINGLE["gaussian"](rng)])
    assert GroupSearch(rows, categorical=[0, 1]).best.n_groups == 1


def test_a_lone_category_can_be_regrouped_into_its_levels(rng):
    codes = rng.integers(3, size=100)
    level = GroupSearch(codes[:, None], categorical=[0]).level(3)
    assert adjusted_rand_score(codes, level.labels) == 1


def test_a_wide_gap_does_not_hide_a_valley(rng):
    centres = [[0, 0, 0, 0], [2.5, 2.5, 2.5, 2.5], [30, 30, 30, 30]]
    rows, truth = stack(*(rng.normal(centre, 1, (100, 4)) for centre in centres))
    grouping = GroupSearch(rows)
    assert adjusted_rand_score(truth, grouping.best.labels) > 0.9
    assert grouping.stability(grouping.best).min() > 0.75
    assert 2 in grouping.alternatives


@pytest.mark.parametrize("name", ["gaussian", "uniform", "heavy tails"])
def test_a_group_without_a_valley_stays_whole(name, rng):
    points = SINGLE[name](rng)
    assert not subdivide(points, np.zeros(len(points), np.intp), False, Budget())[1]


@pytest.mark.parametrize("k", [None, 7])
def test_order_units_and_codes_of_columns_do_not_matter(table, found, rng, k):
    changed = table * [1, 1, 1, 1e6, 1e-6, 2.54, 1.8, 7] + [0, 0, 0, 0, 0, -9, 32, 1]
    changed[:, 0] = (changed[:, 0] + 1) % 3
    order = rng.permutation(8)
    again = GroupSearch(changed[:, order], categorical=np.flatnonzero(order < 3).tolist())
    first, second = (each.level(k) if k else each.best for each in (found, again))
    assert np.array_equal(first.labels, second.labels)


def test_a_stored_model_predicts_the_labels(table, found):
    model = reload(found.best.model, table)
    assert np.array_equal(model.predict(table)[found.positions], found.best.labels)
    assert model.predict_proba(table) == pytest.approx(found.best.model.predict_proba(table))


def test_any_new_row_has_memberships(found):
    rows = np.array([np.full(8, np.nan), np.full(8, 1e300), np.full(8, -1e300)])
    assert found.best.model.predict_proba(rows).sum(1) == pytest.approx(1)


@pytest.mark.parametrize("k", [1, 2, 3, 13, 45])
def test_regroups_to_any_number_largest_first(found, k):
    sizes = np.bincount(found.level(k).labels)
    assert len(sizes) == found.level(k).n_groups == k
    assert (np.diff(sizes) <= 0).all()


@pytest.mark.parametrize("n", [2, 5, 10, 11, 17])
def test_a_tiny_table_regroups_down_to_its_rows(n, rng):
    grouping = GroupSearch(rng.normal(size=(n, 2)))
    for k in (2, n):
        assert grouping.level(k).n_groups == len(grouping.stability(grouping.level(k))) == k


def test_true_groups_are_stabler_than_their_pieces(rng):
    found = GroupSearch(blobs(rng)[0])
    assert found.stability(found.best).min() > 0.9
    assert found.stability(found.level(10)).mean() < 0.8


def test_alternatives_hold_the_other_level_of_nested_groups(rng):
    centres = [[0, 0], [0, 7], [25, 25], [25, 32], [50, 0], [50, 7]]
    grouping = GroupSearch(stack(*(rng.normal(centre, 1, (50, 2)) for centre in centres))[0])
    assert {3, 6} <= {grouping.best.n_groups, *grouping.alternatives}
    assert adjusted_rand_score(np.arange(300) // 100, grouping.level(3).labels) == 1


def test_exemplars_are_rows_of_their_group_even_from_a_sample(rng):
    rows, truth = blobs(rng, (3000, 2000, 1000))
    grouping = GroupSearch(rows, budget=Budget("quick"))
    labels = grouping.best.model.predict(rows)
    assert adjusted_rand_score(truth, labels) > 0.95
    exemplars = grouping.exemplars(grouping.best)
    assert [labels[each].tolist() for each in exemplars] == [[0] * 3, [1] * 3, [2] * 3]


def test_the_map_is_an_orthogonal_projection(found):
    axes = found.map_axes(found.best)
    assert axes.T @ axes == pytest.approx(np.eye(2))


def test_rows_without_weight_make_no_group(rng):
    rows, truth = blobs(rng)
    weights = (truth < 2) * rng.uniform(1, 3, len(rows))
    assert GroupSearch(rows, weights=weights).best.n_groups == 2


def test_heavy_rows_are_not_groups(rng):
    weights = rng.integers(1, 50, 200)
    assert GroupSearch(rng.normal(size=(200, 2)), weights=weights).best.n_groups == 1


def test_a_frequency_table_counts_as_its_rows(rng):
    values = np.concatenate([rng.normal(0, 1.5, 200), rng.normal(9, 1.5, 150)]).round()
    values, counts = np.unique(values, return_counts=True)
    assert GroupSearch(values[:, None], weights=counts).best.n_groups == 2


def test_cosine_ignores_the_length_of_a_row(rng):
    rows, truth = blobs(rng, spread=8)
    grouping = GroupSearch(rows * rng.lognormal(0, 2, (200, 1)), metric="cosine")
    assert adjusted_rand_score(truth, grouping.best.labels) > 0.95


def test_says_what_it_chose(found, rng):
    assert "an indicator for each category" in found.space.describe("abcdefgh")
    assert any("predict" in step for step in found.space.describe("abcdefgh"))
    assert not any(
        "predict" in step for step in GroupSearch(wide(rng)[0]).space.describe("x" * 400)
    )
    rows = np.column_stack([rng.normal(size=200), rng.lognormal(size=200)])
    assert GroupSearch(rows).space.describe(["age", "income"])[0] == "logarithm of income"
    rows = wide(rng)[0]
    assert GroupSearch(rows).space.scaling == "shared"
    assert GroupSearch(rows / np.linalg.norm(rows, axis=1)[:, None]).space.scaling == "cosine"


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
        GroupSearch(np.repeat(np.eye(2), 10, axis=0)).level(3)
