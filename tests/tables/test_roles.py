import datetime

import numpy as np
import pytest

from miscela.errors import InputError
from miscela.tables import choose_columns, read_table, time_order

N = 60
rng = np.random.default_rng(0)
REAL = rng.normal(size=N)
SPARSE = rng.choice(9000, N, replace=False) + 1000
DAYS = [datetime.date(2023, 12, 1) + datetime.timedelta(int(day)) for day in rng.permutation(N)]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("mass", rng.integers(1990, 2010, N)),
        ("reading", np.sort(SPARSE)),
        ("height_cm", np.arange(140, 140 + N)),
        ("number_of_rooms", rng.integers(1, 12, N)),
        ("body mass index", rng.integers(18, 35, N)),
        ("uric acid", SPARSE),
        ("time", rng.gamma(3, size=N)),
        ("years", rng.integers(0, 40, N)),
        ("cost per year", rng.integers(1900, 2100, N)),
        ("steps_per_day", SPARSE),
    ],
)
def test_measurements_are_kept(name, values):
    assert choose_columns(read_table({"x": REAL, name: values})).used == ("x", name)


@pytest.mark.parametrize(
    ("name", "values", "reason", "is_comparable"),
    [
        ("n", np.arange(N), "row number", False),
        ("n", np.delete(np.arange(N + 2), [5, 30]), "row number", False),
        ("n", rng.permutation(N), "row number", False),
        ("CustomerID", SPARSE, "identifier", False),
        ("subject", np.arange(N) // 3, "identifier", False),
        ("Sample No.", SPARSE, "identifier", False),
        ("area", [f"{value // 7:05}" for value in SPARSE], "identifier", False),
        ("Birth year", rng.integers(2000, 2010, N), "years", True),
        ("Month", rng.integers(1, 13, N), "dates", False),
        ("seen", DAYS, "dates", False),
        *[
            ("seen", [day.strftime(form) for day in DAYS], "dates", False)
            for form in ("%F", "%d/%m/%Y", "%d.%m.%y", "%d %b %Y", "%Y%m%d", "%FT%TZ")
        ],
        ("time", 1_700_000_000 + SPARSE, "dates", False),
        ("site", np.full(N, 3.5), "same", False),
        ("place", np.arange(N) % 10 + 1, "a row number", False),
        ("gap", np.full(N, np.nan), "empty", False),
        ("smoker", rng.integers(0, 2, N), "flag", True),
        ("variety", rng.integers(1, 4, N), "codes", True),
        ("class", rng.integers(0, 10, N), "categories", True),
        ("sex", rng.choice(["f", "m"], N), "categories", True),
        ("comment", [f"bird {index}" for index in range(N)], "text", False),
    ],
)
def test_the_rest_is_set_aside(name, values, reason, is_comparable):
    choice = choose_columns(read_table({"x": REAL, name: values}))
    assert choice.used == ("x",)
    assert reason in choice.skipped[name]
    assert (name in choice.comparable) == is_comparable


@pytest.mark.parametrize("levels", [[0, 1], [1, 2, 3, 4, 5], ["yes", "no"]])
def test_tables_without_measurements_are_fitted_as_categories(levels):
    answers = np.random.default_rng(1).choice(levels, (3, N))
    choice = choose_columns(read_table({"id": SPARSE, **dict(zip("abc", answers, strict=True))}))
    assert choice.used == choice.categorical == ("a", "b", "c")


def test_rating_scales_count_when_they_are_most_of_the_table():
    ratings = dict(zip("abc", np.random.default_rng(2).integers(1, 6, (3, N)), strict=True))
    assert choose_columns(read_table({"x": REAL, **ratings})).used == ("x", "a", "b", "c")


def test_nothing_to_fit():
    with pytest.raises(InputError, match="'id' is an identifier"):
        choose_columns(read_table({"id": SPARSE}))


def test_named_and_reserved_columns(examples):
    table = read_table(examples / "penguins.csv")
    choice = choose_columns(table, [" YEAR", "sex"], reserved=["Species"])
    assert (choice.used, choice.categorical) == (("year", "sex"), ("sex",))
    assert choice.comparable == ("island",)
    assert len(choose_columns(table, reserved=["body_mass_g"]).used) == 3
    for names, message in [
        (["bill_lenght_mm"], "nearest: 'bill_length_mm'"),
        (["sex", "Sex"], "more than once"),
        (["species"], "another job"),
    ]:
        with pytest.raises(InputError, match=message):
            choose_columns(table, names, reserved=["species"])
    with pytest.raises(InputError, match="could be any of"):
        choose_columns(read_table({"ab": REAL, "AB": REAL}), ["Ab"])
    with pytest.raises(InputError, match="line 2, column 'sex': 'male' is not a number"):
        table.numbers(["sex"])


@pytest.mark.parametrize(
    "form",
    [
        *("%F", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%d-%b-%y"),
        *("%B %d, %Y", "%Y%m%d", "%F %R", "%FT%T.250Z", "%FT%T+02:00", "%m/%d/%Y %I:%M %p"),
    ],
)
def test_time_order(form):
    table = read_table({"seen": [day.strftime(form) for day in DAYS]})
    assert time_order(table, "seen").tolist() == sorted(range(N), key=DAYS.__getitem__)


def test_doubtful_times():
    table = read_table({"a": ["01/02/2024", "02/01/2024"], "b": ["9:30", "soon"], "c": [1, None]})
    assert time_order(table, "a", day_first=True).tolist() == [1, 0]
    assert time_order(table, "a", day_first=False).tolist() == [0, 1]
    for column, message in [("a", "--day-first"), ("b", "row 1.*'soon'"), ("c", "row 1 has no")]:
        with pytest.raises(InputError, match=message):
            time_order(table, column)
