import numpy as np
import polars as pl
import pytest

import miscela
from miscela.analysis.typos import find_fences
from miscela.data.memory import MemoryRows


@pytest.fixture
def heights():
    values = np.random.default_rng(0).normal(170, 9, 200).round(1)
    values[56] = 57
    return values


def test_a_typo_is_named_and_left_out_but_still_assigned(heights, tmp_path):
    pl.DataFrame({"height": heights}).write_csv(path := tmp_path / "heights.csv")
    analysis = miscela.fit(path, k="1-3")
    (warning,) = analysis.warnings
    assert "line 58: height is 57" in warning
    others = np.delete(heights, 56)
    np.testing.assert_allclose(analysis.model.means, [[others.mean()]])
    np.testing.assert_allclose(analysis.model.covariances, [[[others.var()]]])
    assert analysis.assign()["log_density"].arg_min() == 56


def test_a_kept_typo_does_not_become_a_group_unremarked(heights):
    analysis = miscela.fit(heights, k=2, keep_typos=True)
    assert analysis.to_dict()["total_weight"] == 200
    assert "row 56: x0 is 57" in analysis.warnings[0]
    assert "Group 0 is only row 56" in analysis.warnings[-1]


def test_typos_on_both_sides_do_not_hide_each_other(heights):
    ordinary = np.delete(heights, [3, 4, 56])
    heights[[3, 4]] = 1700, 17
    (fence,) = find_fences(MemoryRows(heights[:, None]))
    assert (fence.low, fence.high) == (ordinary.min(), ordinary.max())


def test_a_value_that_many_rows_share_is_no_typo(heights):
    assert find_fences(MemoryRows(heights[:, None], np.where(heights == 57, 1, 2)))
    assert not find_fences(MemoryRows(heights[:, None], np.where(heights == 57, 20, 1)))


@pytest.mark.parametrize("law", ["normal", "exponential", "lognormal", "poisson"])
def test_ordinary_tails_are_left_alone(law):
    draw = getattr(np.random.default_rng(1), law)
    assert sum(bool(find_fences(MemoryRows(draw(size=(200, 1))))) for _ in range(100)) <= 1
