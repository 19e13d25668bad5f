"""Sets of rows with clear space between them.

The usual prior for a component's covariance is that of all the data. With many columns it is so
costly to move away from that the bound can be highest with distant groups in one component.
"""

import numpy as np

from miscela import policy
from miscela.arrays import Floats, Integers
from miscela.fitting.search.starts import nearest
from miscela.fitting.search.views import Views

FEWEST_ROWS = 10


def separated_sets(views: Views, groups: Integers) -> Integers:
    """Join the groups of a fine partition, except where they stand apart."""
    from scipy.sparse.csgraph import connected_components

    large = np.flatnonzero(np.bincount(groups, views.sample.weights) >= FEWEST_ROWS)
    if len(large) < 2:
        return np.zeros(len(groups), np.intp)
    view, weights = views.scaled_within(groups), views.sample.weights
    members = [np.flatnonzero(groups == group) for group in large]
    centres = np.array([np.average(view[own], 0, weights[own]) for own in members])
    squares, spreads, errors = map(
        np.array, zip(*(_reach(view[own], weights[own], centres) for own in members), strict=True)
    )
    # Both sides are a distance times the distance between the centres, less its sampling error.
    is_near = squares - errors - errors[:, None] <= policy.SEPARATED * (spreads + spreads.T)
    separated: Integers = connected_components(is_near, directed=False)[1][nearest(view, centres)]
    return separated


def _reach(rows: Floats, weights: Floats, centres: Floats) -> tuple[Floats, Floats, float]:
    """Squared distances to the centres, spreads towards them, and the own centre's variance."""
    centre = np.average(rows, 0, weights)
    offsets, ways = rows - centre, centres - centre
    spreads = np.sqrt(np.average((offsets @ ways.T) ** 2, 0, weights))
    error = np.average(offsets**2, 0, weights).sum() / weights.sum()
    return (ways**2).sum(1), spreads, float(error)
