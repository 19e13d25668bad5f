"""The summary names a family where the data plainly calls for it, and only there."""

import re

import numpy as np
import pytest

import miscela

N = 600


def inflated(rng, counts):
    return counts * (rng.random(N) > 0.3)


def advised(table, k, **options):
    summary = " ".join(str(miscela.fit(table, k, **options)).split())
    return set(re.findall(r"--family (?:\w+=)?(\w+)", summary))


@pytest.mark.parametrize(
    ("draw", "k", "family", "expected"),
    [
        (lambda rng: rng.negative_binomial(2, 0.05, N), 1, "poisson", "negative_binomial"),
        (lambda rng: inflated(rng, rng.poisson(6, N)), "1-3", "poisson", "zero_inflated_poisson"),
        (
            lambda rng: inflated(rng, rng.negative_binomial(8, 0.3, N)),
            1,
            "negative_binomial",
            "zero_inflated_negative_binomial",
        ),
    ],
)
def test_a_plain_case_is_named(draw, k, family, expected):
    assert advised({"x": draw(np.random.default_rng(0))}, k, family=family) == {expected}


def test_a_battery_of_ratings_is_named():
    rng = np.random.default_rng(0)
    table = {f"q{at}": rng.integers(1, 6, N) for at in range(4)}
    assert advised(table, 1) == {"ordinal"}
    assert not advised(table, 1, family="categorical")


@pytest.mark.parametrize("seed", range(3))
def test_ordinary_data_raises_no_alarm(seed):
    rng = np.random.default_rng(seed)
    small = rng.random(N) < 0.15
    assert not advised({"x": rng.poisson(1 + 9 * small)}, "1-3", family="poisson")
    assert not advised({"x": rng.negative_binomial(1, 0.3, N)}, 1, family="negative_binomial")


@pytest.mark.parametrize("name", ["penguins", "heights", "wine"])
def test_nor_do_the_examples(examples, name):
    assert not advised(examples / f"{name}.csv", 2, covariance="diag")
