"""Which numbers of factors to try: a few, then doubled while that pays, then those between."""

from collections.abc import Collection

from miscela.covariance import Structure
from miscela.fitting.selection.grid import Grid
from miscela.fitting.selection.race import CandidateKey


def probe_factors(grid: Grid) -> list[CandidateKey]:
    """Close in by short runs, so that no search is spent on the way. Gives the new candidates."""
    known = set(grid.tried)
    while leaders := [key for key in grid.promising(grid.best) if key.structure.n_factors]:
        counts, structures = next_factors(grid, leaders[0], grid.tried)
        if not any(grid.builder.can_fit(leaders[0].n_components, x) for x in structures[1:]):
            break
        grid.forget_offers()
        grid.fill(counts, structures)
    return [key for key in grid.tried if key not in known]


def next_factors(
    grid: Grid, leader: CandidateKey, tried: Collection[CandidateKey]
) -> tuple[list[int], list[Structure]]:
    """Numbers of components, and the leader's structure followed by any that are yet to try.

    There are none once both its neighbours have lost to it. More factors do the work of some
    components, so a doubling is tried with any fewer than the leader has, and with one more.
    """
    offered = {each.n_factors: each for each in grid.builder.structures if each.n_factors}
    k, q = leader.n_components, leader.structure.n_factors
    known = {key.structure.n_factors for key in tried if key.n_components == k}
    below = max((each for each in known if each < q), default=0)
    above = min((each for each in known if each > q), default=None)
    wanted = (below + q) // 2, min(2 * q, max(offered)) if above is None else (q + above + 1) // 2
    further = [offered[each] for each in wanted if each in offered and each not in known]
    counts = sorted({key.n_components for key in tried})
    at = counts.index(k)
    first = 0 if above is None else max(at - 1, 0)
    return counts[first : at + 2], [leader.structure, *further]
