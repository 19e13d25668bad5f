"""How much a search and a selection try, at each `effort`. Work is counted in multiplications."""

from typing import NamedTuple

from miscela.budget import Budget


class Effort(NamedTuple):
    search_work: float
    """For one pass from each start in the search of one candidate."""
    fewest_starts: int
    most_starts: int
    perturbations: float
    """A multiple of the usual number."""
    contenders: int
    """The leading candidates, which lend their groups to others and get all the rows."""
    searched: int
    """Those of them that get the full search."""
    exhaustive_work: float
    """For one pass of every candidate. Up to this, none is left out for being behind."""
    candidate_work: float
    """For one pass of a structure that only borrows its start. Beyond this it is left out."""
    shared_angles: int
    """Shared axes are fitted if they have no more parameters than this, or than there are rows."""

    @staticmethod
    def of(budget: Budget) -> "Effort":
        return budget.pick(_QUICK, _NORMAL, _THOROUGH)


_QUICK = Effort(1e6, 1, 4, 0.1, 1, 1, 0, 1e8, 0)
_NORMAL = Effort(6e6, 2, 48, 1, 4, 2, 6e7, 6e8, 600)
_THOROUGH = Effort(6e7, 6, 192, 4, 12, 12, 2.4e9, 2e10, 5_000)
