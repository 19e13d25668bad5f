"""How well two partitions of the same rows agree."""

import numpy as np

from miscela.arrays import Floats


def adjusted_rand(counts: Floats) -> float:
    """Hubert and Arabie's (1985) index, from the contingency table of two partitions."""
    sizes = counts, counts.sum(1), counts.sum(0), counts.sum(keepdims=True)
    return float(adjusted_for_chance(*(pairs_within(each).sum() for each in sizes)))


def pairs_within(sizes: Floats) -> Floats:
    """The number of pairs of rows in a group of each size."""
    return sizes * (sizes - 1) / 2


def adjusted_for_chance(both: Floats, first: Floats, second: Floats, n_pairs: float) -> Floats:
    """The index, from the pairs of rows that both partitions and that each keeps together.

    The arguments broadcast. Two partitions that could not differ, such as two of one group, get 1.
    """
    chance = first * second / max(n_pairs, 1)
    room = (first + second) / 2 - chance
    return np.asarray(np.divide(both - chance, room, out=np.ones_like(room), where=room > 0))
