"""Starts with one component more, made in compiled code, since a test needs some ten thousand."""

import math
from typing import Final

import numpy as np

from miscela.arrays import Floats
from miscela.kernels.helpers import helper
from miscela.kernels.jit import jit

_KEPT: Final = 1e-6  # of every row stays on each side, so that no component starts out empty
_OUTERMOST: Final = 1.5  # spreads from a group's middle, at which it may be cut
_FEWEST_ROWS: Final = 3.0


@jit
def standardised(points: Floats) -> Floats:
    """With gaps at the mean."""
    n, d = points.shape
    scaled = np.empty((n, d))
    for column in range(d):
        count = total = squares = 0.0
        for row in range(n):
            if not math.isnan(points[row, column]):
                count, total = count + 1, total + points[row, column]
        for row in range(n):
            offset = points[row, column] - total / count
            scaled[row, column] = 0.0 if math.isnan(offset) else offset
            squares += scaled[row, column] ** 2
        for row in range(n):
            scaled[row, column] /= math.sqrt(squares / n) + 1e-300
    return scaled


@jit
def newcomers(
    points: Floats, before: Floats, misfit: int, directions: Floats, chances: Floats
) -> Floats:
    """(starts, n, k + 1) memberships, in which some rows have left `before` for a new group.

    The first k starts cut a side off each group, across `directions`. The next takes the rows about
    `misfit`, and any others those about a random row. Each start uses two uniform `chances`.
    """
    (n, k), d = before.shape, points.shape[1]
    starts, scores = np.empty((len(chances), n, k + 1)), np.empty(n)
    for start in range(len(chances)):
        place, size = chances[start, 0], chances[start, 1]
        if start < k:
            mean, spread = _project(points, directions[start], before, start, scores)
            cut = mean + _OUTERMOST * place * size * spread
        else:
            centre = misfit if start == k else int(place * n)
            for row in range(n):
                scores[row] = 0.0
                for column in range(d):
                    scores[row] -= (points[row, column] - points[centre, column]) ** 2
            fewest, most = (1.0, _FEWEST_ROWS * d) if start == k else (_FEWEST_ROWS, n / k)
            cut = _highest(scores, fewest * (most / fewest) ** size)
        for row in range(n):
            share = before[row, start] if start < k else 1.0
            leaving = min(max(share * (scores[row] >= cut), _KEPT), 1 - _KEPT)
            starts[start, row, k] = leaving
            for group in range(k):
                own = before[row, group]
                taken = leaving * (group == start) if start < k else leaving * own
                starts[start, row, group] = max(own - taken, _KEPT * own)
    return starts


@helper
def _project(
    points: Floats, direction: Floats, memberships: Floats, group: int, scores: Floats
) -> tuple[float, float]:
    """Fill in the scores, and return their mean and spread in the group."""
    count, total, squares = 1e-300, 0.0, 0.0
    for row in range(len(points)):
        score, share = 0.0, memberships[row, group]
        for column in range(len(direction)):
            score += points[row, column] * direction[column]
        scores[row] = score
        count, total, squares = count + share, total + share * score, squares + share * score**2
    return total / count, math.sqrt(max(squares / count - (total / count) ** 2, 0.0))


@helper
def _highest(scores: Floats, count: float) -> float:
    """A cut that about so many of these scores reach, all of which are at most zero."""
    low, high = 0.0, 0.0
    for score in scores:
        low = min(low, score)
    for _ in range(30):
        middle, reached = (low + high) / 2, 0
        for at in range(len(scores)):
            reached += scores[at] >= middle
        low, high = (middle, high) if reached >= int(count) else (low, middle)
        if reached == int(count):
            break
    return low
