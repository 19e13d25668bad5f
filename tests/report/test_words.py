import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from miscela.words import exact, listed, percent, rounding_for, short, visible


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[31mred", r"\x1b[31mred"),
        ("two\nlines\x9b", r"two\nlines\x9b"),
        ("back\u202ewards", r"back\u202ewards"),
        ("half\ud800", r"half\ud800"),
        ("größe\xa0身長 می\u200cرود", "größe\xa0身長 می\u200cرود"),
    ],
)
def test_only_characters_that_act_are_spelt_out(text, shown):
    assert visible(text) == shown


def test_long_names_stay_distinct_at_their_ends():
    first, second = (short(f"{'question_' * 9}{number}", 30) for number in (1, 2))
    assert first != second
    assert len(first) == 30


def test_a_share_is_never_rounded_to_none_or_all():
    assert list(map(percent, [0, 0.001, 0.5, 0.999, 1])) == ["0%", "<1%", "50%", ">99%", "100%"]


def test_a_long_list_says_how_many_it_leaves_out():
    assert [listed("abcde"[:n], 3) for n in (1, 2, 3, 5)] == [
        "a",
        "a and b",
        "a, b and c",
        "a, b and 3 more",
    ]


@given(st.floats(-1e6, 1e6), st.integers(-30, 30), st.floats(1, 9.9))
def test_rounding_is_finer_than_the_spread_in_any_units(standardised, exponent, digits):
    spread = digits * 10.0**exponent
    value = standardised * spread
    assert float(rounding_for([spread, 0, math.nan])(value)) == pytest.approx(
        value, abs=spread / 19
    )


def test_a_cell_is_shown_as_it_was_typed():
    cells = [57.0, 123456789.25, 1 / 3, None]
    assert list(map(exact, cells)) == ["57", "123456789.25", "0.333333", "missing"]


def test_half_a_percent_is_not_rounded_away():
    assert [percent(2 / 400), percent(398 / 400)] == ["<1%", ">99%"]
