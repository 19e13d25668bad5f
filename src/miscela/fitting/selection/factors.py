"""Which numbers of factors to try: a few, then doubled while that pays, then those between."""

from collections.abc import Collection

from miscela import policy
from miscela.covariance import Structure
from miscela.fitting.build import ModelBuilder


def first_structures(builder: ModelBuilder) -> list[Structure]:
    """All of them, unless the number of factors is left open."""
    most = max(builder.settings.ranks, default=policy.FIRST_AUTO_FACTORS)
    return [each for each in builder.structures if each.n_factors <= most]


def further_structures(
    builder: ModelBuilder, leader: Structure, tried: Collection[Structure]
) -> list[Structure]:
    """The next to try, given the best so far. None once both its neighbours have lost to it."""
    offered = {each.n_factors: each for each in builder.structures if each.n_factors}
    q, known = leader.n_factors, {each.n_factors for each in tried}
    below = max((each for each in known if each < q), default=0)
    above = min((each for each in known if each > q), default=None)
    wanted = (below + q) // 2, min(2 * q, max(offered)) if above is None else (q + above + 1) // 2
    return [offered[each] for each in wanted if each in offered and each not in known]
